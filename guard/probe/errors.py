"""How a probe gives up."""


class ProbeError(Exception):
    """The run cannot start or go on. The message is one line for the user, and never holds the key."""


def printable(text: str) -> str:
    """Someone else's text on one line, with nothing in it that a terminal would obey."""
    return "".join(filter(str.isprintable, " ".join(text.split())))
