"""How a command gives up."""


class UsageError(Exception):
    """Wrong usage or unreadable input: one line on stderr, and exit code 2."""
