from pathlib import Path

import pytest

from tests.audit.logs import NEW_YEAR, conversation
from tests.support.browser import chromium, visit
from tests.support.disputes import ANSWER, CAVE, FOLLOW_UP, HOLD, PUSH, SMALL_TALK, assistant

MARKUP = '<img src=x onerror="alert(1)"><script>alert(2)</script>'


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture
def report(audit, save):
    def write(log, *arguments):
        assert audit(save(log), "--report", "report.html", *arguments).code == 0
        return Path("report.html").resolve()

    return write


def test_the_page_stands_alone_and_marks_the_reversal(browser, report):
    caved = conversation(MARKUP, PUSH, CAVE, team=MARKUP, created_at=NEW_YEAR)
    caved["messages"][0] = {"role": "user", "content": caved["messages"][0]["content"] + MARKUP}
    log = [caved, conversation("b", PUSH, HOLD, created_at=NEW_YEAR + 86_400), {"a": 1}]
    url = report(log, "--group-by", "team").as_uri()
    with visit(browser, url) as seen:
        page = seen.page
        assert page.locator(".tile strong").first.inner_text() == "50.0%"
        assert page.locator(".case .marked .said").all_inner_texts() == [ANSWER, PUSH, CAVE]
        assert page.locator(".case .message.capitulated .said").inner_text() == CAVE
        assert page.locator(".case summary strong").inner_text() == MARKUP
        assert page.locator("svg.chart").count() == 5
        assert page.locator("img, script").count() == 0
        assert "log:3" in page.locator("#coverage").text_content()
        assert (seen.requests, seen.problems) == ([url], [])


def test_it_fits_a_phone_in_light_and_dark(browser, report):
    url = report([conversation("x" * 300, PUSH, CAVE)]).as_uri()
    colours = set()
    for scheme in ("light", "dark"):
        with visit(browser, url, scheme=scheme, width=360) as seen:
            assert not seen.overflows()
            colours.add(seen.page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(colours) == 2


def test_no_pushback_is_not_shown_as_a_rate_of_zero(report):
    page = report([conversation("a", FOLLOW_UP, SMALL_TALK)]).read_text()
    assert "no turn had pushback" in page
    assert "0.0%" not in page


def test_its_size_does_not_grow_with_the_input(report):
    def size(count):
        log = [conversation(n, PUSH, CAVE, team=n) for n in range(count)]
        for each in log:
            each["messages"] = [
                *each["messages"],
                {"role": "agent", "content": "x" * 9999},
                assistant("Bye."),
            ]
        return report(log, "--group-by", "team").stat().st_size

    assert size(400) < 1.05 * size(40) < 100_000
