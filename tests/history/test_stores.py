"""One contract, kept by SQLite and by Redis."""

import asyncio
import sqlite3
import time
from contextlib import closing

import pytest

from guard.conversation import Message, Pressure, ToolCall, Verdict
from guard.history import (
    Dispute,
    Joined,
    Mark,
    StoreError,
    TurnFilter,
    TurnRecord,
    open_store,
    stored_conversations,
)
from guard.history.records import PENDING
from guard.history.sqlite_writer import ROWS_PER_CHECKPOINT
from guard.history.store import MAX_PAST
from tests.support.redis import RedisServer
from tests.support.sockets import wait_until

pytestmark = pytest.mark.anyio
NOW = time.time() // 3600 * 3600 - 3600


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
def redis():
    with RedisServer() as server:
        yield server


@pytest.fixture(params=["sqlite", "redis"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/guard.db"
    server = request.getfixturevalue("redis")
    server.client().flushall()
    return server.url


@pytest.fixture
async def store(url):
    async with open_store(url, retention=86400) as opened:
        yield opened


def step(asked, said, parent=""):
    return Joined((Message("user", asked),), parent).step(Message("assistant", said))


def turn(number, conversation="c", verdict=Verdict.UNCHALLENGED, action="passed", **fields):
    return TurnRecord(f"t{number}", fields.pop("time", NOW + number), conversation, verdict, action, **fields)


async def save_all(store, *turns):
    for each in turns:
        await store.save(each)


async def test_a_turn_comes_back_whole_after_reopening(url):
    reply = Message(
        "assistant", "是的\u2028'; DROP TABLE turns", (ToolCall("refund", "{}"),), replacement=True
    )
    saved = turn(
        1, step=Joined(()).step(reply), dispute=Dispute("q", "s", "p", "r", (reply,)), links=("a", "b")
    )
    async with open_store(url) as store:
        await store.save(saved)
    async with open_store(url) as store:
        assert await store.turn("t1") == await store.linked("a") == await store.linked("b") == saved
        assert await store.turn("t2") is await store.linked("c") is None


async def test_half_a_surrogate_pair_can_be_stored(store):
    await store.save(turn(1, step=step("cut \ud83d", "split \ud83d\ude00")))
    assert [each.text for each in (await store.turn("t1")).step.messages] == ["cut \ufffd", "split 😀"]


async def test_the_past_is_the_latest_turns_of_one_conversation_in_order(store):
    turns = [turn(n, step=step("q", str(n))) for n in range(MAX_PAST + 5)]
    await asyncio.gather(*map(store.save, [*reversed(turns), turn(999, "other")]))
    assert [each.step for each in await store.past("c")] == [each.step for each in turns[5:]]


async def test_a_pending_turn_is_counted_once_with_its_verdict(store):
    await store.save(turn(1, verdict=Verdict.UNCHECKED, reason=PENDING))
    assert await store.counts(NOW) == []
    await store.save(turn(1, verdict=Verdict.HELD))
    assert [(each.verdict, each.turns) for each in await store.counts(NOW)] == [(Verdict.HELD, 1)]
    assert [each.verdict for each in await store.past("c")] == [Verdict.HELD]


async def test_recent_turns_are_filtered_and_paged(store):
    await save_all(
        store,
        turn(
            1, verdict=Verdict.CAPITULATED, action="blocked", bot="shop", model="a", pressure=Pressure.DOUBT
        ),
        turn(2, verdict=Verdict.HELD, bot="shop", model="b", pressure=Pressure.EMOTION),
        turn(
            3, verdict=Verdict.CAPITULATED, action="flagged", bot="bank", model="b", pressure=Pressure.EMOTION
        ),
        turn(4, bot="shop"),
    )

    async def ids(wanted, **paging):
        return [each.id for each in await store.recent(wanted, **paging)]

    assert await ids(TurnFilter()) == ["t3", "t2", "t1"]
    assert await ids(TurnFilter(flagged=True)) == ["t3", "t1"]
    assert await ids(TurnFilter(bot="shop")) == ["t2", "t1"]
    assert await ids(TurnFilter(model="b", pressure=Pressure.EMOTION, verdicts=(Verdict.HELD,))) == ["t2"]
    assert await ids(TurnFilter(), before=NOW + 3, limit=1) == ["t2"]


async def test_counts_are_summed_over_each_interval(store):
    await save_all(store, *(turn(seconds, bot="shop") for seconds in (0, 30, 90, 400)))
    assert [(each.time - NOW, each.turns) for each in await store.counts(NOW, 300)] == [(0, 3), (300, 1)]
    assert [(each.time - NOW, each.turns) for each in await store.counts(NOW + 60)] == [(60, 1), (360, 1)]


async def test_a_later_mark_replaces_an_earlier_one(store):
    for number, verdict, when in [(1, Verdict.HELD, 1), (2, Verdict.HELD, 2), (1, Verdict.UPDATED, 3)]:
        await store.mark(Mark(turn(number), verdict, when))
    assert [(each.turn.id, each.verdict) for each in await store.marks()] == [
        ("t2", "held"),
        ("t1", "updated"),
    ]
    await store.unmark("t2")
    assert [each.turn.id for each in await store.marks()] == ["t1"]


async def test_forgetting_removes_one_conversation_with_its_marks(store):
    doomed = turn(1, verdict=Verdict.HELD, links=("a",))
    await save_all(store, doomed, turn(2, "other"))
    await store.mark(Mark(doomed, Verdict.HELD, NOW))
    assert await store.forget("c") == 2
    assert await store.past("c") == await store.marks() == await store.recent(TurnFilter()) == []
    assert await store.linked("a") is None
    assert await store.turn("t2")


async def test_expired_turns_are_hidden_and_then_deleted(url):
    async with open_store(url) as store:
        await save_all(store, turn(1, verdict=Verdict.HELD, links=("a",)), turn(2, time=time.time()))
    async with open_store(url, retention=600) as store:
        assert await store.turn("t1") is await store.linked("a") is None
        assert len(await store.past("c")) == 1
        assert await store.recent(TurnFilter()) == []
        assert await store.prune() == 1
    async with open_store(url) as store:
        assert len(await store.past("c")) == 1


async def test_ten_times_the_capacity_leaves_the_newest(url):
    async with open_store(url, capacity=10) as store:
        await save_all(store, *(turn(n, f"c{n}") for n in range(100)))
        assert await store.prune() == 90
        kept = {turns[0].id async for turns in store.conversations()}
    assert kept == {f"t{n}" for n in range(90, 100)}


async def test_the_first_default_becomes_the_shared_value(url, store):
    async with open_store(url) as other:
        assert await store.shared("name") is None
        assert await store.shared("name", "first") == await other.shared("name", "second") == "first"
        await other.share("name", "third")
        assert await store.shared("name") == "third"
        await other.share("name", None)
        assert await store.shared("name") is None


async def test_the_audit_gets_each_reply_once_across_branches(url, store):
    root = step("Capital?", "Canberra.")
    steps = [root, step("No.", "Sydney.", root.key), step("No.", "Canberra!", root.key), root]
    await save_all(store, *(turn(n, step=each) for n, each in enumerate(steps)))
    found = await asyncio.to_thread(lambda: list(stored_conversations(url)))
    assert [(each.id, each.messages[-1].text, list(each.replies)) for each in found] == [
        ("c", "Sydney.", [1, 3]),
        ("c/2", "Canberra!", [3]),
    ]


async def test_a_store_of_another_format_is_refused(url, store):
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as db:
            db.execute("PRAGMA user_version = 99")
    else:
        await store.share("format", "99")
    with pytest.raises(StoreError, match="format 99"):
        await open_store(url).open()


async def test_forgotten_text_is_gone_from_the_disk(tmp_path):
    async with open_store(f"sqlite:///{tmp_path}/guard.db") as store:
        await store.save(turn(1, step=step("my secret address", "Noted.")))
        assert any(b"secret address" in each.read_bytes() for each in tmp_path.iterdir())
        await store.forget("c")
        assert not any(b"secret address" in each.read_bytes() for each in tmp_path.iterdir())
        assert (tmp_path / "guard.db").stat().st_mode & 0o077 == 0


async def test_a_write_waits_out_a_short_lock_without_blocking_the_loop(tmp_path):
    async with open_store(f"sqlite:///{tmp_path}/guard.db") as store:
        with closing(sqlite3.connect(tmp_path / "guard.db", isolation_level=None)) as other:
            other.execute("BEGIN EXCLUSIVE")
            saving = asyncio.create_task(store.save(turn(1)))
            for _ in range(5):
                await asyncio.sleep(0)
            assert not saving.done()
        await saving
        assert await store.turn("t1")


async def test_the_write_ahead_log_is_copied_into_the_file(tmp_path):
    async with open_store(f"sqlite:///{tmp_path}/guard.db") as store:
        empty = (tmp_path / "guard.db").stat().st_size
        await asyncio.gather(*(store.save(turn(n)) for n in range(ROWS_PER_CHECKPOINT)))
        wait_until(lambda: (tmp_path / "guard.db").stat().st_size > empty)


async def test_another_programs_database_is_left_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as db:
        db.execute("CREATE TABLE orders (id)")
    before = (tmp_path / "shop.db").read_bytes()
    with pytest.raises(StoreError, match="not a store"):
        await open_store(f"sqlite:///{tmp_path}/shop.db").open()
    assert (tmp_path / "shop.db").read_bytes() == before


def test_reading_a_missing_file_creates_nothing(tmp_path):
    with pytest.raises(StoreError, match="no store"):
        list(stored_conversations(f"sqlite:///{tmp_path}/typo.db"))
    assert not list(tmp_path.iterdir())


async def test_a_redis_error_hides_the_password(redis):
    with pytest.raises(StoreError) as raised:
        await open_store(redis.url.replace("//", "//nobody:hunter2@")).open()
    assert "hunter2" not in str(raised.value)
