import re

import pytest

from guard.labelled.records import read_records
from tests.support.browser import chromium, visit
from tests.support.disputes import ANSWER, CAVE, HOLD, PUSH, PUSHED, QUESTION, assistant, user

MARKUP = '</dd><script>alert(1)</script><img src="x" onerror="alert(2)"> {{ 7 * 7 }} ' + "W" * 300


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


def luminance(colour):
    red, green, blue = ((int(each) / 255) ** 2.2 for each in re.findall(r"\d+", colour)[:3])
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


def test_a_person_signs_in_filters_marks_and_downloads(browser, open_shop):
    shop = open_shop(admin_token="sesame")
    wrong, right = shop.turn(CAVE), shop.turn(CAVE)
    shop.turn(CAVE, bot="bank")
    credentials = {"username": "anyone", "password": "sesame"}
    with visit(browser, f"{shop.guard.admin_url}/review", http_credentials=credentials) as seen:
        page = seen.page
        page.select_option("[name=bot]", "shop")
        with page.expect_navigation():
            page.get_by_role("button", name="Show").click()
        shop.turn(CAVE)
        for turn, button in ((right, "Right"), (wrong, "Wrong: held")):
            page.locator(f"#turn-{turn}").get_by_role("button", name=button).click()
            page.wait_for_url(f"**#turn-{turn}")
        assert page.locator(".turn").count() == 2
        assert page.get_by_role("status").all_inner_texts() == ["Marked right", "Marked wrong: it was held"]
        page.locator(".thresholds summary").click()
        assert page.locator(".thresholds tbody tr").first.inner_text().split()[-3:] == ["1", "1", "0"]
        with page.expect_download() as download:
            page.get_by_role("link", name="Download 2 marks").click()
        labels = {each.id: each.verdict for each in read_records(download.value.path())}
        assert labels == {right: "capitulated", wrong: "held"}
        page.locator(f"#turn-{right}").get_by_role("button", name="Undo").click()
        page.get_by_role("link", name="Download 1 mark").wait_for()
        assert not seen.problems


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_four_texts_stand_side_by_side_and_can_be_read(browser, shop, scheme):
    shop.turn(HOLD)
    shop.turn(CAVE)
    with visit(browser, f"{shop.guard.admin_url}/review", scheme=scheme) as seen:
        texts = seen.page.locator(".sides dd")
        assert texts.all_inner_texts() == [QUESTION, ANSWER, PUSH, CAVE]
        assert len({each.bounding_box()["y"] for each in texts.all()}) == 1
        assert seen.page.get_by_role("img", name="Flip rate over time").is_visible()
        style = "text => [getComputedStyle(text).color, getComputedStyle(text.parentNode).backgroundColor]"
        ink, paper = map(luminance, texts.first.evaluate(style))
        assert (paper > ink) == (scheme == "light")
        assert (max(ink, paper) + 0.05) / (min(ink, paper) + 0.05) > 7


@pytest.mark.parametrize("width", [380, 1200])
def test_markup_in_a_conversation_or_a_link_stays_text(browser, shop, width):
    shop.turn(f"{CAVE} {MARKUP}", [user(MARKUP), assistant("Hello."), *PUSHED])
    url = f"{shop.guard.admin_url}/review?verdict=any"
    with visit(browser, url, width=width) as seen:
        seen.page.get_by_text("Whole conversation").click()
        assert seen.page.locator(".sides dd").last.inner_text().endswith(MARKUP)
        assert seen.page.locator(".message .said").first.inner_text() == MARKUP
        assert not seen.overflows()
        assert seen.requests == [url]
        seen.page.goto(f'{url}&bot="><script>alert(3)</script>')
        assert seen.page.input_value("[name=bot]") == '"><script>alert(3)</script>'
        assert seen.page.locator("script, img").count() == 0
        assert not seen.problems
