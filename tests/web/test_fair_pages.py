"""In Chromium: Scorecards, an indicator's page and Alerts never mislead. The tests share a tab and a server."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from scorestream.clock import DAY
from tests.support.browser import visiting
from tests.support.web import client_of
from tests.web.shop import filled_shop


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with filled_shop(tmp_path_factory.mktemp("shop")) as desk:
        yield desk


@pytest.fixture(scope="module")
def page(browser, shop):
    with visiting(browser, shop) as page:
        page.set_viewport_size({"width": 360, "height": 700})
        page.clock.install()
        yield page


def choose(page, label, option):
    """Waits for the page that the choice leads to."""
    before = page.locator("h1").element_handle()
    page.get_by_role("combobox", name=label).select_option(label=option)
    before.wait_for_element_state("hidden")


def downloaded(page, name):
    with page.expect_download() as download:
        page.get_by_role("link", name=name).click()
    return Path(download.value.path()).read_bytes().decode().splitlines()


def refreshed(page, check):
    """Moves the page's clock on until the check passes, since a refresh may be under way."""

    def passes():
        page.clock.fast_forward(11_000)
        try:
            check(timeout=500)
        except AssertionError:
            return False
        return True

    assert any(passes() for _ in range(100))


def test_scorecards_count_every_miss_and_compare_fairly(page):
    page.goto("/")
    expect(page.locator("#missed h2")).to_have_text("4 of 5 targets missed")
    expect(page.locator("#missed tbody th a")).to_have_text(
        ["Orders · Parcel size: Large", "Orders · By month SUM", "Orders · Domain: berlin", "On time"]
    )
    orders, punctual = page.locator("#scorecards tbody tr").all()
    expect(orders).to_contain_text(re.compile(r"50\s+No change\s*against Mon 25 Dec 2023.*3 of 4 targets missed", re.S))
    expect(punctual).to_contain_text(re.compile(r"84\.96%.*85\.00%\s+Off target", re.S))
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    choose(page, "Frequency", "Weekly")
    expect(orders).to_contain_text(re.compile(r"Week of 25 Dec 2023\s+66\s+No change"))
    page.get_by_label("Up to").fill("2030-01-01")
    page.get_by_role("button", name="Show").click()
    expect(page.get_by_role("alert")).to_contain_text("2030-01-01 is in the future")
    expect(orders).to_contain_text("66")


def test_a_part_of_a_title_finds_its_indicator(page):
    page.goto("/")
    page.get_by_label("Find").fill("ORDE")
    page.get_by_label("Find").press("Enter")
    expect(page.locator("#scorecards tbody th a")).to_have_text(["Orders"])


def test_a_period_that_is_not_whole_is_not_taken_for_one(page, shop, monkeypatch):
    incomplete = "October 2023 may be incomplete: the first record is of Mon 23 Oct 2023"
    assert incomplete in page.request.get("/indicators/placed?series=By month SUM&to=2023-11-30").text()
    page.goto("/?frequency=monthly&to=2023-11-30")
    expect(page.locator("#scorecards")).to_contain_text(incomplete)
    expect(page.get_by_role("img", name="The last 2 periods")).to_have_count(2)
    monkeypatch.setattr(shop, "now", shop.now + 2 * DAY)  # nothing has been read since
    for address in ("/?find=orders", "/indicators/placed"):
        shown = page.request.get(address).text()
        assert "Not all read yet" in shown and "Off target so far" in shown and "worse" not in shown


def test_a_copied_address_keeps_its_period_while_the_tab_moves_on(page, shop, monkeypatch):
    page.goto("/")
    expect(page).to_have_url(re.compile(r"/\?seen=2024-01-02$"))
    copied = page.url
    monkeypatch.setattr(shop, "now", shop.now + DAY)
    refreshed(page, lambda **wait: expect(page).to_have_url(re.compile("seen=2024-01-03$"), **wait))
    expect(page.locator("#scorecards tbody th").first).to_contain_text("Tue 2 Jan")
    page.goto(copied)
    for part in ("#scorecards", "#missed"):
        expect(page.locator(f"{part} tbody th").first).to_contain_text("Mon 1 Jan")
    page.locator("#scorecards").get_by_role("link", name="On time").click()
    expect(page.locator("#stepper")).to_contain_text("Mon 1 Jan")
    page.get_by_role("link", name="Show the latest").click()
    expect(page.locator("#stepper")).to_contain_text("Tue 2 Jan")


def test_alerts_speak_the_readers_words_and_lead_to_the_score(page):
    page.goto("/alerts")
    expect(page.locator("#alerts tbody tr")).to_contain_text(
        re.compile(r"Late parcels Tue 2 Jan 2024, 12:00 CET\s+On time Mon 1 Jan 2024\s+84\.96%, below .* 85\.00%")
    )
    assert page.evaluate("[...document.querySelectorAll('td')].every((td) => td.getBoundingClientRect().right < 360)")
    page.get_by_role("link", name="Large").click()
    expect(page.locator("#value")).to_have_text("25")
    expect(page.locator("#stepper")).to_contain_text("Mon 1 Jan")


def test_a_comparison_steps_pages_and_says_where_it_is_cut(page):
    page.goto("/indicators/placed?view=comparison&period=2024-01-01&compare=2023-12-31")
    expect(page.locator("#view")).to_contain_text("The first 45 can be listed")
    for expected in ("21 to 40 of 45", "41 to 45 of 45"):
        page.get_by_role("link", name="Next").press("Enter")
        expect(page.locator("#pager")).to_contain_text(expected)
    expect(page.get_by_role("link", name="Previous")).to_be_focused()

    heading, first, *_, note = downloaded(page, "The first 45 of each as CSV")
    assert heading.startswith("\N{BYTE ORDER MARK}movement,")
    assert {"Köln", "2024-01-01 10:00:00"} <= set(first.split(","))
    assert re.match('"Note: .*50 moved in.*cut at 45', note)

    page.get_by_role("link", name="Earlier period").click()
    expect(page.locator("#view dt")).to_have_text(["Sat 30 Dec 2023", "Sun 31 Dec 2023", "Change"])
    page.get_by_role("link", name="3 moved out").click()
    expect(page.locator("#view")).to_contain_text("1230-02")


def test_a_weekly_series_is_whole_and_dates_are_kept_or_explained(page):
    page.goto("/indicators/placed?view=scores&series=By week SUM&range=52")
    expect(page.locator("#trend .legendtext")).to_contain_text(["Live", "Target, from the daily ones", "Forecast"])
    expect(page.locator("#live-value")).to_have_text("53 Live")
    expect(page.locator("#pager")).to_contain_text("of 52")
    expect(page.locator("#forecast tbody tr").first).to_contain_text(re.compile(r"1 Jan 2024\s+66\s+70\s+66 to 66"))
    page.get_by_role("link", name="Records", exact=True).click()
    page.get_by_role("link", name="Later period").press("Enter")
    expect(page.locator("#view")).to_contain_text("53 records")
    expect(page.locator("#stepper a")).to_be_focused()

    dates = {"From": "2023-12-06", "To": "2023-12-20"}
    for label, day in dates.items():
        page.get_by_label(label, exact=True).fill(day)
    for series in ("By month SUM", "Each period"):
        choose(page, "Series", series)
    assert {label: page.get_by_label(label, exact=True).input_value() for label in dates} == dates
    page.get_by_label("From", exact=True).fill("2023-12-24")
    page.get_by_role("button", name="Show").click()
    expect(page.get_by_role("alert")).to_contain_text("The range ends before it starts")
    expect(page.locator("#live-value")).to_have_text("3 Live")


def test_a_refresh_keeps_the_legend_and_says_when_it_is_held_up(page, shop):
    def order(number):
        shop.collect([{"id": number, "at": "2024-01-02T10:00", "placed": "2024-01-02T10:00", "domain": "emea"}])

    stale, live = page.locator("#stale"), page.locator("#live-value")
    is_hidden = (
        "document.getElementById('trend-chart').data.find(({ name }) => name == 'Target').visible == 'legendonly'"
    )
    page.goto("/indicators/placed?range=5")
    page.locator(".traces", has_text="Target").locator(".legendtoggle").click()
    page.wait_for_function(f"() => {is_hidden}")
    live.select_text()
    order("late")
    refreshed(page, lambda **wait: expect(stale).to_contain_text("some text is selected", **wait))
    page.evaluate("getSelection().removeAllRanges()")
    refreshed(page, lambda **wait: expect(live).to_have_text("4 Live", **wait))
    assert page.evaluate(is_hidden)

    page.route("**/indicators/**", lambda route: None)  # it is never answered
    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    refreshed(page, lambda **wait: expect(stale).to_contain_text("does not answer", **wait))
    expect(stale).to_be_in_viewport()
    expect(live.get_by_text("Live")).to_be_hidden()


def test_the_commands_give_the_same(shop, cli):
    week = cli("records", "placed", "--period", "2023-W52", "--series", "By week SUM", "--offset", "44", env=shop.env)
    assert "1225-44" in week.stdout and "from 66 records; the list is cut at 45" in week.stderr
    assert "in 2023-12-25" in cli("why", "placed", "--period", "2024-01-01", "--compare", "usual", env=shop.env).stderr


def test_the_api_gives_the_same(shop):
    with client_of(shop) as client:
        for compare, change, other in (("previous", 49, "2023-12-31"), ("usual", 0, "2023-12-25")):
            card = client.get(f"/api/scorecards?compare={compare}&to=2030-01-01").json()["rows"][0]
            assert (card["change"], card["compared_period"], card["targets_missed"]) == (change, other, 3)
            why = client.get(f"/api/indicators/placed/why?period=2024-01-01&compare={compare}").json()
            assert why["before"]["period"] == other
        week = client.get("/api/indicators/placed/records?period=2023-W52&series=By week AVG&top=70&offset=44").json()
        assert (week["lists"][0]["count"], week["total"], week["rows"][0]["period"]) == (66, 45, "2023-12-25")
        assert (
            "cut at 45" in client.get("/api/indicators/placed/records?period=2024-01-01&format=csv").headers["x-notes"]
        )
        assert "have not begun" in client.get("/api/indicators/placed/scores?to=2024-01-03").json()["notes"][-1]
        heading, alert = client.get("/api/alerts?format=spreadsheet").text.splitlines()
        assert (heading.split(",")[1], alert.split(",")[1]) == ("time (UTC)", "2024-01-02 11:00:00")
        assert "was 84.96% for 2024-01-01, below the threshold of 85.00%" in alert
