"""Headless Chromium, from PATH, driven by Playwright."""

from contextlib import contextmanager
from dataclasses import dataclass, field

from tests.support.needs import require_module, require_program

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@dataclass
class Visit:
    """A Playwright page, with everything that it asked for and complained about."""

    page: object
    requests: list = field(default_factory=list)
    # Console errors (a breach of the page's content policy is one), uncaught exceptions and dialogs.
    problems: list = field(default_factory=list)

    def overflows(self):
        return self.page.evaluate(
            "document.documentElement.scrollWidth > document.documentElement.clientWidth"
        )


@contextmanager
def chromium():
    """A browser. Playwright runs an event loop in this thread meanwhile, so `asyncio.run` fails inside."""
    program = require_program("chromium")
    with require_module("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET, timeout=120_000)
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def visit(browser, url, *, scheme="light", width=1200, **options):
    """Open `url`; `options` go to Playwright's `new_context`."""
    with browser.new_context(
        color_scheme=scheme, viewport={"width": width, "height": 900}, **options
    ) as context:
        context.set_default_timeout(60_000)
        seen = Visit(context.new_page())
        seen.page.on("request", lambda request: seen.requests.append(request.url))
        seen.page.on("console", lambda line: line.type == "error" and seen.problems.append(line.text))
        seen.page.on("pageerror", lambda error: seen.problems.append(str(error)))
        seen.page.on("dialog", lambda dialog: (seen.problems.append(dialog.message), dialog.dismiss()))
        seen.page.goto(url)
        yield seen
