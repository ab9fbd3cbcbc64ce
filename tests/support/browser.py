"""Chromium, on the pages of a `Desk`. A visit fails on a script error, a refused resource or an outside request."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from scorestream.web.server import serving
from tests.support import servers
from tests.support.web import settings_of

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    """For one module only, since no other event loop can run while Playwright's does."""
    if not (path := shutil.which("chromium")):
        servers.skip_or_fail("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@contextmanager
def visiting(browser, desk):
    with serving(settings_of(desk), desk.clock, awaits_worker=False) as site:
        page, faults = browser.new_page(base_url=site.address), []

        def on_console(message):
            # Plotly's style sheet for maps, which no page needs, may be refused.
            harmless = "inline style" in message.text and message.location["url"].endswith("plotly.min.js")
            if message.type == "error" and not harmless and "status of 40" not in message.text:
                faults.append(message.text)

        page.on("console", on_console)
        page.on("pageerror", faults.append)
        page.on("request", lambda request: request.url.startswith(site.address) or faults.append(request.url))
        try:
            yield page
        finally:
            page.close()
        assert faults == []
