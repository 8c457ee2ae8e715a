"""Records that must wait for the rest of the input, kept on disk and given back a conversation at a time."""

import pickle
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice

from guard.audit.formats.base import Call, Fragment
from guard.audit.joining.tree import transcripts_of
from guard.audit.scratch import scratch_database
from guard.audit.transcript import MAX_MESSAGES, Transcript, digest, likeness, path_digests

DIGEST = 16
SCHEMA = """
CREATE TABLE seen (reply BLOB PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE fragments (key BLOB, format TEXT, fragment BLOB);
CREATE INDEX fragments_by_key ON fragments (key);
CREATE TABLE bodies (call BLOB);
-- `path` is the digest of a call's messages, `earlier` those up to each earlier reply, `asked` its history's.
CREATE TABLE calls (
    conversation BLOB, id BLOB, previous BLOB, is_request INTEGER, time REAL,
    earlier BLOB, asked BLOB, path BLOB
);
CREATE INDEX calls_by_conversation ON calls (conversation);
CREATE INDEX calls_by_previous ON calls (previous) WHERE previous IS NOT NULL;
CREATE INDEX calls_by_id ON calls (id) WHERE id IS NOT NULL;
CREATE TABLE placed (path BLOB, asked BLOB, continued INTEGER, conversation BLOB);
CREATE INDEX placed_by_path ON placed (path, continued);
CREATE INDEX placed_by_asked ON placed (asked);
"""
FOLLOW_CHAINS = """
WITH RECURSIVE chain (number, id, conversation) AS (
    SELECT rowid, id, conversation FROM calls WHERE conversation IS NOT NULL AND id IS NOT NULL
    UNION
    SELECT next.rowid, next.id, chain.conversation FROM chain JOIN calls next ON next.previous = chain.id
    WHERE next.conversation IS NULL
)
INSERT INTO links SELECT number, conversation FROM chain
"""


class Spool:
    """`advance` is told of each waiting record as it is given back."""

    def __init__(self, advance: Callable[[int], None]) -> None:
        self.waiting = 0
        self._advance = advance
        self._db = scratch_database(SCHEMA)

    def close(self) -> None:
        self._db.close()

    def unseen(self, whole: Transcript) -> Transcript:
        """A conversation with an id of its own, less the replies that a record with that id has given."""
        paths = list(path_digests(whole.messages, whole.conversation + whole.key.hex()))
        # A record that shares no more than a greeting with another of its id is another conversation.
        asked = next((index for index, each in enumerate(whole.messages) if each.role == "user"), 0)
        first = next((number for number, index in enumerate(whole.replies) if index > asked), 0)
        key = digest(whole.conversation, whole.key, likeness(whole.messages[asked]))
        paths[:first] = [digest(key, each) for each in paths[:first]]
        insert = "INSERT OR IGNORE INTO seen VALUES (?)"
        new = {
            index: stamp
            for (index, stamp), path in zip(whole.replies.items(), paths, strict=True)
            if self._db.execute(insert, (path,)).rowcount
        }
        return replace(whole, replies=new, key=key)

    def add_fragment(self, format_name: str, fragment: Fragment) -> None:
        self.waiting += 1
        row = (digest(format_name, fragment.key), format_name, pickle.dumps(fragment))
        self._db.execute("INSERT INTO fragments VALUES (?, ?, ?)", row)

    def add_call(self, call: Call) -> None:
        self.waiting += 1
        whole = call.transcript
        *earlier, path = list(path_digests(whole.messages)) or [b""]
        asked = digest([likeness(each) for each in whole.messages[:-1] if each.role != "system"])
        links = [digest(each) if each else None for each in (whole.conversation, call.id, call.previous)]
        row = (*links, call.is_request, call.stamp.time, b"".join(earlier), asked, path)
        self._db.execute("INSERT INTO calls VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
        self._db.execute("INSERT INTO bodies VALUES (?)", (pickle.dumps(call),))

    def fragments(self) -> Iterator[tuple[str, list[Fragment], int]]:
        """Each key's format, fragments and their number. Past the limit of messages, the list is cut."""
        keys = "SELECT key, format, count(*) FROM fragments GROUP BY key ORDER BY min(rowid)"
        for key, format_name, count in self._db.execute(keys):
            rows = self._db.execute("SELECT fragment FROM fragments WHERE key = ? ORDER BY rowid", (key,))
            yield format_name, [pickle.loads(each) for (each,) in islice(rows, MAX_MESSAGES + 1)], count
            self._advance(count)

    def conversations(self) -> Iterator[tuple[list[Call], int, Iterator[Transcript]]]:
        """Each conversation's calls, their number, and its transcripts. The list is cut as above."""
        self._place_by_history()
        self._place_by_chain()
        keys = "SELECT conversation, count(*) FROM calls GROUP BY conversation ORDER BY min(rowid)"
        bodies = "SELECT call FROM calls JOIN bodies ON bodies.rowid = calls.rowid WHERE conversation = ?"
        for key, count in self._db.execute(keys):
            rows = self._db.execute(f"{bodies} ORDER BY calls.rowid", (key,))
            calls: list[Call] = [pickle.loads(each) for (each,) in islice(rows, MAX_MESSAGES + 1)]
            first = min(calls, key=lambda call: (bool(call.previous), len(call.transcript.messages)))
            yield calls, count, transcripts_of(first.transcript.conversation or first.name, key, calls)
            self._advance(count)

    def _place_by_history(self) -> None:
        """Calls without an id, shortest first, each join the call whose whole exchange they repeat."""
        query = """
            SELECT rowid, is_request, earlier, asked, path FROM calls
            WHERE conversation IS NULL AND previous IS NULL ORDER BY length(earlier), time, rowid"""
        for number, is_request, earlier, asked, path in self._db.execute(query):
            conversation = self._continued(earlier, asked, bool(is_request)) or digest(number)
            self._db.execute("INSERT INTO placed VALUES (?, ?, 0, ?)", (path, asked, conversation))
            self._db.execute("UPDATE calls SET conversation = ? WHERE rowid = ?", (conversation, number))

    def _continued(self, earlier: bytes, asked: bytes, is_request: bool) -> bytes | None:
        # Two customers who both open with "hi" each have a first call, and each call is continued once.
        query = "SELECT rowid, continued, conversation FROM placed WHERE path = ? ORDER BY 2, 1 LIMIT 1"
        paths = (earlier[end - DIGEST : end] for end in range(len(earlier), 0, -DIGEST))
        parent = next(filter(None, (self._db.execute(query, (path,)).fetchone() for path in paths)), None)
        if parent and not parent[1]:
            self._db.execute("UPDATE placed SET continued = 1 WHERE rowid = ?", parent[:1])
            return bytes(parent[2])
        if not (parent or (is_request and earlier)):
            return None
        retried = self._db.execute(
            "SELECT conversation FROM placed WHERE asked = ? LIMIT 1", (asked,)
        ).fetchone()
        return bytes(retried[0]) if retried else parent[2] if parent and is_request else None

    def _place_by_chain(self) -> None:
        own = "UPDATE calls SET conversation = coalesce(id, previous) WHERE conversation IS NULL"
        self._db.execute(
            f"{own} AND NOT EXISTS (SELECT 1 FROM calls parent WHERE parent.id = calls.previous)"
        )
        self._db.execute(
            "CREATE TABLE links (number INTEGER PRIMARY KEY ON CONFLICT IGNORE, conversation BLOB)"
        )
        self._db.execute(FOLLOW_CHAINS)
        linked = "(SELECT conversation FROM links WHERE number = calls.rowid)"
        self._db.execute(f"UPDATE calls SET conversation = {linked} WHERE conversation IS NULL")
        self._db.execute(own)
