"""The pages in Chromium. Every test also fails on a script error, a refused resource or an outside request."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import visiting
from tests.support.web import token
from tests.web.desk import MARKUP, SECRET, filled_desk, incident


@pytest.fixture
def page(browser, open_desk):
    with visiting(browser, open_desk) as page:
        yield page


def test_from_the_list_down_to_records_by_keyboard(page):
    def press(role, name):
        page.get_by_role(role, name=name).first.press("Enter")

    page.goto("/")
    card = page.locator("#scorecards").get_by_role("row", name="New incidents")
    expect(card).to_contain_text(re.compile(r"31 May 2024\s+3\s+▲ 3 worse"))
    expect(card).to_contain_text("Off target")
    card.get_by_role("link").press("Enter")
    expect(page.locator("#trend .legendtext")).to_contain_text(["Score", "Live", "Target", "Forecast"])
    press("link", "Network")
    expect(page.locator("#value")).to_have_text("1")
    press("link", "Records")
    expect(page.locator("#view tbody tr")).to_have_text(re.compile("=cmd.*e3"))
    expect(page.get_by_role("link", name="Records", exact=True)).to_be_focused()
    press("link", "Later period")
    expect(page.locator("#view tbody tr")).to_contain_text("e5")

    assert page.url.endswith("/indicators/new?element=team%3Dt1&view=records&period=2024-06-01&seen=2024-06-01")
    page.go_back()
    expect(page.locator("#view tbody tr")).to_contain_text("e3")
    page.get_by_label("Series").select_option("7d running SUM")
    expect(page.locator("#value")).to_have_text("2")
    page.reload()
    expect(page.get_by_label("Series")).to_have_value("7d running SUM")
    expect(page.get_by_role("link", name="Team: Network")).to_be_visible()


def test_record_text_stays_text_and_fits_a_narrow_screen(page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto("/indicators/new?by=priority")
    for view in ("Breakdown", "Matrix", "Records", "Comparison"):
        page.get_by_role("link", name=view, exact=True).click()
        expect(page.get_by_role("link", name=view, exact=True)).to_have_attribute("aria-current", "true")
        expect(page.locator("#view")).to_contain_text(MARKUP)
        assert page.locator("main img, main b").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.goto("/producers")
    expect(page.locator("#chart-1 .legendtext").first).to_have_text(MARKUP)
    page.get_by_label("Find").fill("ZZSEC")
    page.get_by_label("Find").press("Enter")
    expect(page.locator("#figures")).not_to_contain_text(MARKUP)
    expect(page.locator("#figures")).to_contain_text(SECRET)
    for path in ("/", "/operations"):
        page.goto(path)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_withheld_period_is_marked_and_a_click_picks_a_period(page):
    page.goto("/indicators/capped?range=4")
    expect(page.locator("#trend .legendtext")).to_contain_text(["Score", "Live", "Withheld"])
    expect(page.locator("#view")).to_contain_text("max_rows_per_source is 2")
    page.locator("#trend .nsewdrag").first.click(position={"x": 70, "y": 50}, force=True, delay=50)
    expect(page.locator("#stepper")).to_contain_text("29 May")


def test_operations_lead_to_logs_and_dead_letters(page):
    page.goto("/operations")
    expect(page.locator(".notice.warn:visible").first).to_contain_text("max_rows_per_source")
    page.get_by_role("link", name="List them").click()
    page.locator("#letters tbody a").click()
    expect(page.locator("pre")).to_contain_text(f"{SECRET} o'clock")
    page.on("dialog", lambda dialog: dialog.accept())
    with page.expect_event("dialog", lambda dialog: dialog.message == "0 taken in; 1 still cannot be read"):
        page.get_by_role("button", name="Retry all").click()
    page.goto("/operations")
    page.get_by_label("Kind").select_option("collection")
    expect(page.locator("#jobs tbody tr")).to_have_count(2)
    page.get_by_role("link", name="Collection").first.click()
    expect(page.locator("#log tbody tr").first).to_be_visible()


def test_signing_in_live_figures_and_signing_out(browser, tmp_path):
    with filled_desk(tmp_path) as desk, visiting(browser, desk) as page:
        secret = token(desk, "viewer", domains=["emea"])
        page.clock.install()
        page.goto("/indicators/open?view=records")
        for typed in ("wrong", secret):
            page.get_by_label("Token").fill(typed)
            page.get_by_role("button", name="Sign in").click()
        expect(page.locator("#live-value")).to_have_text("4 Live")
        expect(page.locator("#view")).to_contain_text("3 records")
        assert page.get_by_role("link", name="Operations").count() == 0

        desk.collect([incident("e6", "2024-06-01T11:00", "berlin", "t1", "low")])
        page.clock.fast_forward(6000)
        expect(page.locator("#live-value")).to_have_text("5 Live")

        page.get_by_role("button", name="Sign out").click()
        page.goto("/")
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_a_dashboard_is_filtered_by_a_click_and_leads_to_records(page):
    figure, bars = (page.get_by_role("region", name=name, exact=True) for name in ("Open incidents", "By team"))
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto("/dashboards")
    expect(page).to_have_url(re.compile(r"/dashboards/new\?period=2024-05-31$"))
    expect(figure.locator(".score")).to_have_text("4")
    assert page.locator("main img, main header b").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    bars.get_by_role("link", name="Network").press("Enter")
    expect(figure.locator(".score")).to_have_text("2")
    expect(bars.get_by_role("row")).to_have_count(4)  # it keeps its other elements
    page.get_by_role("combobox", name="Priority").select_option("low")
    expect(figure.locator(".score")).to_have_text("1")
    assert page.url.endswith("?period=2024-05-31&element=team%3Dt1&element=priority%3Dlow")
    page.locator(".plot .period").nth(-2).click()
    expect(page.locator("#showing")).to_contain_text(re.compile("30 May 2024 compared with Thu 23 May"))
    page.go_back()
    expect(page.locator("#showing")).to_contain_text("31 May")
    figure.get_by_role("link", name="Records").click()
    expect(page.locator("#view tbody tr")).to_have_text(re.compile("=cmd.*e3"))

    page.goto("/dashboards/new?period=2030-01-01")
    expect(page.get_by_role("alert")).to_contain_text("has not begun")
