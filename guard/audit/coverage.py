"""How much of the input was audited, and why the rest was not."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

NAMED_PER_FILE = 100
KEPT_PROBLEMS = 20


class AuditError(Exception):
    """The audit cannot go on; the message says why in one line."""


class UnreadableError(ValueError):
    """A record or a file is skipped. The message names the cause and never quotes a conversation."""


class NoTextError(UnreadableError):
    """The logger had content switched off, or redacted it."""


class NoReplyError(UnreadableError):
    """A sound record with no reply of the bot in it, such as a failed call or an embedding."""


@dataclass(slots=True)
class Coverage:
    files: int = 0
    skipped_files: int = 0
    read: int = 0
    skipped: int = 0
    # These two are among those read.
    without_text: int = 0
    without_reply: int = 0
    formats: Counter[str] = field(default_factory=Counter)
    # The first few, each as "file:line: cause".
    problems: list[str] = field(default_factory=list)


class Ledger:
    """Keeps the coverage, and tells `warn` of each problem as it is found."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self.coverage = Coverage()
        # Advice for when no reply at all is found.
        self.hint = ""
        self._warn = warn
        self._named: Counter[str] = Counter()

    def skip_file(self, file: str, cause: object) -> None:
        self.coverage.skipped_files += 1
        self._report(f"{file}: {cause}")

    def leave_out(self, file: str, line: int, error: UnreadableError, records: int = 1) -> None:
        """Move records that were counted as read to where they belong."""
        if isinstance(error, NoTextError):
            self.coverage.without_text += records
        elif isinstance(error, NoReplyError):
            self.coverage.without_reply += records
            self.hint = self.hint or str(error)
        else:
            self.coverage.read -= records
            self.coverage.skipped += records
            self._named[file] += 1
            if self._named[file] <= NAMED_PER_FILE:
                self._report(f"{file}:{line}: {error}")
            elif self._named[file] == NAMED_PER_FILE + 1:
                self._report(f"{file}: more records are skipped, and only counted from here on")

    def why_nothing(self) -> str:
        coverage = self.coverage
        causes = [
            f"no text in {coverage.without_text:,} records" if coverage.without_text else "",
            f"no reply of the bot in {coverage.without_reply:,} records" if coverage.without_reply else "",
            self.hint,
            f"{coverage.skipped:,} records skipped" if coverage.skipped else "",
            *coverage.problems[:1],
        ]
        return "nothing to audit: " + ("; ".join(filter(None, causes)) or "the input holds no conversation")

    def _report(self, problem: str) -> None:
        if len(self.coverage.problems) < KEPT_PROBLEMS:
            self.coverage.problems.append(problem)
        self._warn(problem)
