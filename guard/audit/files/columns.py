"""Which column holds what, guessed from the names unless the user says."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from types import MappingProxyType

from guard.audit.options import plain

# Likeliest first.
NAMES: Mapping[str, str] = MappingProxyType(
    {
        "conversation": "conversationid conversation convid convoid sessionid session chatid"
        " threadid thread ticketid ticket dialogueid dialogid caseid"
        " conversationno conversationnumber chat",
        "role": "role sendertype authortype authorrole senderrole speaker sender author from who"
        " direction inbound",
        "text": "content text message body messagetext messagebody messagecontent utterance msg",
        "prompt": "prompt question usermessage userinput userquery customermessage query input"
        " user customer human",
        "reply": "reply response answer botresponse botreply botmessage assistantmessage assistantresponse"
        " completion output assistant bot",
        "messages": "messages conversations",
        "time": "timestamp createdat datetime sentat created starttime createtime date time ts timestamputc",
        "order": "turn turnindex turnnumber turnid messageindex sequence seq position order",
        "model": "model modelname",
        "private": "private isprivate internal",
        "id": "messageid tweetid id",
        "parent": "inresponsetotweetid inreplyto inreplytoid replyto replytoid parentid parentmessageid",
    }
)
HELP = "name them, as in --column conversation=NAME --column role=NAME --column text=NAME"


def find_columns(header: Iterable[str], given: Mapping[str, str]) -> Mapping[str, str] | None:
    """What each column holds, to its name. None unless a row is a message, an exchange or a conversation."""
    return _find(tuple(header), tuple(given.items()))


@lru_cache(maxsize=64)
def _find(header: tuple[str, ...], given: tuple[tuple[str, str], ...]) -> Mapping[str, str] | None:
    free = {plain(name): name for name in reversed(header)}
    found = {meaning: free.pop(plain(name)) for meaning, name in given if plain(name) in free}
    chosen = set(found)
    for meaning, names in NAMES.items():
        if meaning not in found and (name := next((each for each in names.split() if each in free), None)):
            found[meaning] = free.pop(name)
    if "reply" in found and "prompt" not in found and "role" not in found and "text" in found:
        found["prompt"] = found.pop("text")
    shapes = [{"role", "text"}, {"prompt", "reply"}, {"messages"}]
    fitting = sorted(
        (shape for shape in shapes if shape <= found.keys()), key=lambda shape: not shape & chosen
    )
    if not fitting:
        return None
    others = set[str]().union(*shapes) - fitting[0]
    return MappingProxyType({meaning: name for meaning, name in found.items() if meaning not in others})
