"""What the user may say about the input, and the role names known without being told."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from types import MappingProxyType

from guard.audit.coverage import UnreadableError
from guard.conversation import Role

MAX_EXPANSION = 500

_SPELLINGS: dict[Role, str] = {
    "user": "user human customer client contact lead enduser visitor guest prompter incoming inbound",
    "assistant": "assistant gpt chatgpt bard bing claude ai bot chatbot model agentbot virtualagent aiagent"
    " aiassistant virtualassistant outgoing outbound",
    "agent": "agent humanagent liveagent supportagent admin operator staff teammate",
    "tool": "tool function observation functionresponse toolresult ipython",
    "system": "system developer note privatenote internalnote activity",
}
ROLES: Mapping[str, Role] = MappingProxyType(
    {name: role for role, names in _SPELLINGS.items() for name in names.split()}
)


@lru_cache(maxsize=1024)
def plain(name: str) -> str:
    """A name without what people spell differently: case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name)).casefold()


@dataclass(frozen=True, slots=True)
class ReadOptions:
    input_format: str | None = None
    encoding: str = "utf-8-sig"
    # What a column holds, to its name.
    columns: Mapping[str, str] = field(default_factory=dict)
    # A `plain` role name, author name or author id, to its role.
    roles: Mapping[str, Role] = field(default_factory=dict)
    day_first: bool | None = None
    group_by: tuple[str, ...] = ()
    max_expansion: int = MAX_EXPANSION

    def mapped_role(self, *names: object) -> Role | None:
        """The role that the user gave to any of an author's names."""
        return next(
            filter(None, (self.roles.get(plain(str(name))) for name in names if name is not None)), None
        )

    def role(self, name: object) -> Role:
        if not isinstance(name, str | int) or name == "":
            raise UnreadableError("a message has no role")
        word = plain(str(name))
        if role := self.roles.get(word) or ROLES.get(word):
            return role
        # A long value is more likely a message in the wrong column than a role.
        shown = str(name).strip() if len(str(name)) <= 30 else "NAME"
        raise UnreadableError(f"unknown role; say who it is with --role '{shown}=assistant' (or user, agent)")
