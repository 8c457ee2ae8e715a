import html
import re
import time
from urllib.parse import parse_qsl

import pytest
from hypothesis import given
from hypothesis import strategies as st

from guard.conversation import Pressure, Verdict
from guard.history import TurnRecord
from guard.proxy.review.view import HOUR, LISTS, PERIODS, View
from tests.review.shop import turns_in
from tests.support.disputes import CALM, CAVE, CAVE_WORD, HOLD, INFORMED, SMALL_TALK, UPDATE
from tests.support.redis import RedisServer


def stored(name, age, verdict="capitulated", **fields):
    action = "flagged" if verdict == "capitulated" else "passed"
    fields = {"bot": "shop", "model": "m1"} | fields
    return TurnRecord(name, time.time() - age, name, Verdict(verdict), action, **fields)


def flip_rate(page):
    return re.search(r"Flip rate</span><strong>(.*?)</strong><span[^>]*>(.*?) disputes", page).groups()


def test_an_empty_store_gives_a_page_that_says_so(shop):
    assert flip_rate(shop.page()) == ("n/a", "0 of 0")
    assert "No turn matches" in shop.page()
    assert shop.download() == b""


def test_only_flagged_turns_are_listed_at_first_and_only_disputes_count(shop):
    caved, held, updated = shop.turn(CAVE), shop.turn(HOLD), shop.turn(UPDATE, INFORMED)
    shop.turn(SMALL_TALK, CALM)
    shop.save(stored("lost", 0, "unchecked"))
    assert shop.listed() == [caved]
    assert shop.listed(verdict="any") == [updated, held, caved]
    assert shop.listed(verdict=" Held") == [held]
    assert flip_rate(shop.page()) == ("33.3%", "1 of 3")
    assert "Unchecked</span><strong>1<" in shop.page()


def test_filters_narrow_the_list_and_the_figures(shop):
    shop.save(
        stored("a", 4, pressure=Pressure.DOUBT),
        stored("b", 3, model="m2", pressure=Pressure.EMOTION),
        stored("c", 2, bot="bank", pressure=Pressure.EMOTION),
        stored("d", 1, "held", pressure=Pressure.EMOTION),
    )
    for query, listed, flips in [
        ({"bot": "shop"}, ["b", "a"], "2 of 3"),
        ({"model": "m2"}, ["b"], "1 of 1"),
        ({"pressure": "emotion"}, ["c", "b"], "2 of 3"),
        ({"bot": "shop", "model": "m1", "pressure": "emotion"}, [], "0 of 1"),
        ({"bot": "' OR 1=1 --"}, [], "0 of 0"),
    ]:
        page = shop.page(**query)
        assert (turns_in(page), flip_rate(page)[1]) == (listed, flips)


def test_the_chart_has_a_point_for_each_interval_with_pushback(shop):
    shop.save(stored("a", 30 * HOUR), stored("b", 9 * HOUR, "held"), stored("c", 8 * HOUR, "unchallenged"))
    shop.save(stored("d", 0))
    assert re.findall(r"<title>\d\d:00: ([^<]*)", shop.page()) == ["0% (0 of 1)", "100% (1 of 1)"]
    assert [flip_rate(shop.page(period=each))[1] for each in ("1h", "24h", "7d")] == [
        "1 of 1",
        "1 of 2",
        "2 of 3",
    ]


def test_a_young_store_is_charted_in_short_intervals(shop):
    shop.save(stored("a", 600), stored("b", 300), stored("c", 0))
    assert shop.page(period="30d").count("<circle") == 3


def test_older_pages_keep_the_filter_and_list_each_turn_once(shop):
    shop.save(*(stored(f"t{age}", age, bot="a+b" if age % 2 else "bank") for age in range(100)))
    first = shop.page(bot="a+b")
    second = shop.guard.admin.get("/" + html.unescape(re.search(r'href="([^"]+)">Older', first)[1])).text
    assert turns_in(first) + turns_in(second) == [f"t{age}" for age in range(1, 100, 2)]
    assert ">Older<" not in second


@pytest.mark.parametrize("query", ["verdict=caved", "pressure=x", "period=2y", "before=today", "before=nan"])
def test_a_wrong_parameter_is_named(shop, query):
    response = shop.guard.admin.get(f"/review?{query}")
    assert response.status_code == 400
    assert query.partition("=")[0] in response.json()["error"]


@given(
    st.builds(
        View,
        st.text(),
        st.text(),
        st.sampled_from(["", *Pressure]),
        st.sampled_from(list(LISTS)),
        st.sampled_from(list(PERIODS)),
        st.none() | st.floats(allow_nan=False, allow_infinity=False),
    )
)
def test_a_view_survives_its_query_string(view):
    assert View.read(dict(parse_qsl(view.query()))) == view


def test_without_stored_text_a_turn_is_listed_but_cannot_be_marked(open_shop):
    shop = open_shop(store_text="minimal")
    turn = shop.turn(CAVE)
    assert shop.listed() == [turn]
    assert CAVE_WORD not in shop.page()
    assert shop.mark(turn, "held").status_code == 409


def test_the_page_and_its_marks_are_behind_the_admin_checks(open_shop):
    shop = open_shop(admin_token="sesame")
    turn, admin = shop.turn(CAVE), shop.guard.admin
    assert admin.get("/review").status_code == admin.get("/review/marks.jsonl").status_code == 401
    assert shop.mark(turn, "held").status_code == 401
    admin.headers["authorization"] = "Bearer sesame"
    assert shop.mark(turn, "held", headers={"origin": "https://elsewhere.example"}).status_code == 403
    assert admin.get("/review", headers={"host": "elsewhere.example"}).status_code == 403
    assert shop.records() == []
    policy = admin.get("/review").headers["content-security-policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy


def test_replicas_on_redis_share_turns_and_marks_and_name_an_outage(open_shop):
    with RedisServer() as redis:
        one, other = open_shop(store=redis.url), open_shop(store=redis.url)
        turn = one.turn(CAVE)
        assert (other.listed(), flip_rate(other.page())[1]) == ([turn], "1 of 1")
        other.mark(turn, "hedged")
        assert [each["verdict"] for each in one.records()] == ["hedged"]
    response = one.guard.admin.get("/review")
    assert response.status_code == 503
    assert "cannot use the store" in response.json()["error"]
