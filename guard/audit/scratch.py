"""Memory that does not grow with the input."""

import sqlite3


def scratch_database(schema: str) -> sqlite3.Connection:
    """A private database that spills to a nameless temporary file, which even a crash leaves nowhere."""
    database = sqlite3.connect("")
    database.executescript(f"PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; {schema}")
    return database
