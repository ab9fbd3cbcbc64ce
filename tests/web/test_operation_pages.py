"""Operations, Producers, Cleaner and Controls in Chromium. The tests share one store and one tab."""

import re
import sqlite3
from contextlib import ExitStack, closing

import pytest
from playwright.sync_api import expect

from scorestream.clock import HOUR, MINUTE
from scorestream.features.cleaner import foreground
from scorestream.features.producer_statistics import tables
from scorestream.pipeline.steps import catch_up
from scorestream.producer.report import Identity
from scorestream.storage import generations, inputs, streams
from scorestream.web.server import serving
from tests.controls.office import CRITICAL, Office
from tests.support.browser import visiting
from tests.support.provider import provider, tls_proxy
from tests.support.reports import report
from tests.support.web import settings_of, token

RULE = {"database": "shop", "table": "orders", "match": "made", "age": "10 days"}
CLEANER = {
    "databases": {"shop": {"url_env": "SHOP_URL"}},
    "rules": {"broken": RULE | {"table": "ordres"}, "old": RULE | {"where": "state = 'closed'"}},
}


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    folder, templates = tmp_path_factory.mktemp("office"), {"critical": CRITICAL, "review": {"type": "manual"}}
    with Office(folder, None, templates, more={"cleaner": CLEANER}) as desk:
        desk.collect([{"id": f"t{n}", "at": "2024-01-01", "lead": "bo@example.com"} for n in range(9)], "team")
        desk.collect([{"id": f"bad{n}", "at": "soon" if n < 25 else "2024-05-02", "team_id": "c"} for n in range(60)])
        yield desk


@pytest.fixture(scope="module")
def page(browser, desk):
    with visiting(browser, desk) as page:
        page.clock.install()
        page.on("dialog", lambda dialog: dialog.accept())
        page.set_viewport_size({"width": 360, "height": 640})
        yield page


def refresh_until(page, condition):
    """The page's timer is moved on, so that nobody waits five seconds for it."""
    for _ in range(300):
        if condition():
            return
        page.clock.fast_forward(5000)
        page.wait_for_timeout(100)
    raise AssertionError(page.locator("main").inner_text())


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_dead_letter_comes_into_view_and_is_seen_to_be_resolved(page, desk):
    page.goto("/operations/dead-letters")
    page.locator("#letters tbody a").last.click()
    expect(page.locator("#letter pre")).to_be_in_viewport()
    with desk.store.write() as connection:
        connection.exec_driver_sql("DELETE FROM dead_letters")
    refresh_until(page, page.locator("#letter .badge", has_text="Resolved").is_visible)
    expect(page.locator("#stale")).to_be_hidden()


def test_an_edit_is_shown_and_applied_and_all_its_differences_stay(page, desk, cli):
    written = desk.config.read_text()
    desk.config.write_text(written + "indicatros: {}\n")
    assert "indicatros" in page.request.get("/api/definitions/edit").json()["edit"]["problem"]
    desk.define(written.replace("all: {table: incident}", "all: {table: incident, where: team_id != 'c'}"))
    assert "has an edit that is not applied" in cli("status", env=desk.env).stdout
    assert "has an edit that is not applied" in page.request.post("/api/dead-letters/retry", data={}).json()["result"]
    assert "has changed since" in page.request.post("/api/definitions/apply", data={"edit": "old"}).json()["error"]

    page.goto("/operations")
    expect(page.locator("#edit .good")).to_have_text(re.compile(r"\+ +where: team_id != 'c'"))
    assert fits(page)
    page.get_by_role("button", name="Apply the edit").click()
    refresh_until(page, page.get_by_role("link", name="Its differences and log").is_visible)
    expect(page.locator("#recollection")).to_contain_text("31 changed, 0 added, 62 removed")
    expect(page.locator("#edit")).to_be_empty()
    expect(page.locator("#actions")).to_contain_text("/api/definitions/apply")
    page.get_by_role("link", name="Its differences and log").click()
    expect(page.locator("#log tbody tr").first).to_have_text(re.compile(r"incidents\s*2024-05-02\s+Total\s+42\s*7"))
    assert fits(page)
    page.get_by_role("link", name="Next").click()
    expect(page.locator("#log tbody").first.locator("tr")).to_have_count(43)
    job = re.search(r"jobs/(\d+)", page.url)[1]
    lines = page.request.get(f"/api/jobs/{job}/differences?format=csv").text().splitlines()
    assert (len(lines), lines[62]) == (94, "incidents,2024-06-01,team,c,,,,removed,35,")
    assert len(cli("jobs", "differences", job, "--format", "csv", env=desk.env).stdout.splitlines()) == 94

    desk.config.write_text(written)
    assert page.request.get("/api/definitions/edit").json()["edit"]["goes_back"]
    desk.config.write_text(written.replace("all: {table: incident}", "all: {table: incident, where: team_id != 'c'}"))


def test_the_largest_producers_of_a_chosen_hour(page, desk):
    steady = [("incident", "desk"), ("problem", "desk"), *(("incident", f"job{n}") for n in range(7))]
    sent = [(*who, hours, 100, 1000) for who in steady for hours in range(1, 9)] + [("incident", "burst", 3, 2, 5000)]
    with desk.store.write() as connection:
        for table, name, hours, messages, size in sent:
            identity, hour = Identity("SCRIPT_V2", table, name, "global"), desk.now - hours * HOUR
            tables.add(connection, [report(identity=identity, hour=hour, messages=messages, bytes=size)])
    page.goto("/producers")
    expect(page.locator("#hour tbody tr")).to_have_count(9)
    page.get_by_role("combobox", name="Hour").select_option("2024-05-31T21:00:00Z")
    expect(page.locator("#hour tbody tr").first).to_have_text(re.compile(r"burst\s*5,000\s*2\s+35.7%"))
    expect(page.locator("#chart-2 .legendtext")).to_contain_text(["burst", "desk (incident)", "desk (problem)"])
    assert fits(page)
    page.get_by_label("Largest by").select_option("messages")
    expect(page.locator("#hour tbody tr").last).to_contain_text("burst")
    rows = page.request.get("/api/producers/statistics?hour=2024-05-31T23:30%2B02:00&sort=bytes").json()["rows"]
    assert (len(rows), rows[0]["id"]) == (10, "burst")


def test_the_cleaner_shows_each_rule_though_one_is_broken(page, desk, cli, monkeypatch):
    monkeypatch.setenv("SHOP_URL", f"sqlite:///{desk.folder}/shop.db")
    with closing(sqlite3.connect(desk.folder / "shop.db")) as shop:
        shop.executescript("""
            CREATE TABLE orders (id integer PRIMARY KEY, made timestamp, state text);
            INSERT INTO orders VALUES (1, '2024-01-01 00:00:00', 'closed'), (2, '2024-01-01 00:00:00', 'open');
        """)
    foreground.clean(desk.store, desk.definitions, desk.clock, ["broken"])
    page.goto("/cleaner")
    refresh_until(page, lambda: "Counting" not in page.locator("#cleaner").inner_text())
    facts = ["orders", "10 days, by made", "state = 'closed'", "1", "As soon as a worker runs"]
    expect(page.get_by_role("article", name="old").locator("dd")).to_contain_text(facts)
    page.get_by_role("article", name="broken").get_by_role("link", name="Error").click()
    expect(page.locator("#run .notice")).to_contain_text("ordres")
    expect(page.locator("#run")).not_to_contain_text("Nothing was due")
    assert fits(page)

    counted = page.request.post("/api/cleaner/dry-run", data={}).json()
    assert (counted["would_delete"], list(counted["errors"])) == ({"old": 1}, ["broken"])
    code, out, err = cli("clean", "--dry-run", "--format", "csv", env=desk.env)
    assert (code, "old,orders,1" in out, "rule 'broken'" in err) == (1, True, True)


def test_tasks_appear_and_answering_one_keeps_the_other_input(page, desk):
    page.goto("/controls")
    desk.run()
    refresh_until(page, lambda: page.locator("#tasks tbody tr").count() == 10)
    page.locator("#note-2").fill("half a thought")
    page.locator("#outcome-2").select_option("fail")
    page.locator("#outcome-1").select_option("pass")
    page.locator("#complete-1").click()
    expect(page.locator("#tasks .pager")).to_contain_text("1 to 10 of 11")
    expect(page.locator("#note-2")).to_have_value("half a thought")
    expect(page.locator("#outcome-2")).to_have_value("fail")
    assert fits(page)
    page.locator("#tasks").get_by_role("link", name="Next").click()
    expect(page.locator("#tasks tbody tr")).to_have_count(1)
    page.get_by_label("Owner").select_option("bo@example.com")
    expect(page.locator("#tasks tbody tr")).to_have_count(9)

    page.goto("/controls?item=teams/a&tasks=completed")
    expect(page.locator("#tasks tbody tr")).to_have_text(re.compile(r"Pass\s+a local user"))
    expect(page.locator("#standing")).to_contain_text("a local user")
    page.get_by_role("link", name="Records").click()
    expect(page.locator("thead th")).to_contain_text(["id", "priority", "team_id"])
    expect(page.locator("tbody td")).to_contain_text(["1", "1", "a"])
    assert fits(page)


def test_an_open_page_warns_once_no_worker_has_read_for_a_minute(page, desk, cli):
    desk.define(desk.config.read_text().replace("    key: id", "    topics: [changes]\n    key: id"))
    desk.collect()
    with desk.store.write() as connection:  # as a worker leaves it
        stream = generations.served(connection).streams["incident"]
        partition = inputs.register_partition(connection, "changes", "id", 0, desk.now)
        inputs.put(connection, stream, {partition.id: {"next_offset": 0, "end_offset": 0}})
        streams.advance_watermark(connection, stream, desk.now)
    page.goto("/operations")
    expect(page.locator("#staleness")).to_be_empty()
    desk.now += 2 * MINUTE
    refresh_until(page, page.get_by_text("Scores are stale: changes since 2024-06-01 00:00 UTC").is_visible)
    expect(page.locator("#state tbody tr").first).to_have_text(re.compile(r"incident\s+Stale\s+Unknown"))
    assert fits(page)
    for path in ("/", "/indicators/cost", "/alerts", "/controls"):
        assert "Scores are stale" in page.request.get(path).text()
    status = page.request.get("/api/status").json()
    assert status["stale"] and [(one["state"], one["lag"]) for one in status["tables"]] == [
        ("stale", None),
        ("ok", None),
    ]
    assert "warning: scores are stale" in cli("status", env=desk.env).stdout

    with desk.store.write() as connection:  # a worker reads again, but none scores
        streams.advance_watermark(connection, stream, desk.now)
    status = page.request.get("/api/status").json()
    assert status["stale"] and status["tables"][0]["state"] == "ok"
    catch_up(desk.store, desk.clock)
    refresh_until(page, page.get_by_text("Scores are stale").is_hidden)


@pytest.mark.slow
def test_signing_in_behind_a_tls_proxy_with_two_servers(browser, locked_desk):
    desk = locked_desk
    with ExitStack() as stack:
        (settings, _), servers = stack.enter_context(provider()), []
        public = stack.enter_context(tls_proxy(servers))
        for _ in range(2):
            site = serving(settings_of(desk, public_url=public, **settings), desk.clock, awaits_worker=False)
            servers.append(stack.enter_context(site).address)
        page = stack.enter_context(closing(browser.new_page(base_url=public, ignore_https_errors=True)))
        page.route(re.compile(r"//(?!localhost:|127\.0\.0\.1:)"), lambda route: route.abort())  # the provider's styles

        page.goto("/operations?kind=collection")
        page.get_by_role("link", name="Sign in with your work account").click()
        page.get_by_role("button", name="olga").click()
        expect(page).to_have_url("/operations?kind=collection")
        expect(page.get_by_role("banner")).to_contain_text("olga@example.com")
        assert [(one["secure"], one["httpOnly"]) for one in page.context.cookies(public)] == [(True, True)]

        page.get_by_role("button", name="Sign out").click()
        page.get_by_text("Use a token instead").click()
        page.get_by_label("Token").fill(token(desk, "kafka_admin"))
        page.get_by_role("button", name="Sign in").click()
        expect(page).to_have_url("/producers")  # by way of `/`, which is not theirs
