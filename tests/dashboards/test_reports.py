"""Reports as files and by mail."""

import re
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from zipfile import ZipFile

import polars as pl
import pytest

from scorestream.clock import DAY, MINUTE
from scorestream.features.dashboards import agent, mailing, tables
from scorestream.features.dashboards.mailing import Mailer
from scorestream.query.snapshot import Reader
from scorestream.runtime.worker import Worker
from scorestream.storage.database import StoreAway
from tests.dashboards.review import DEFINITIONS, FORMULA, MARKUP, filled, ticket
from tests.support.desk import instant
from tests.support.mail import mailbox
from tests.support.web import settings_of


def test_a_months_report_is_one_file_without_scripts(desk, cli, tmp_path):
    out = tmp_path / "march.html"
    ran = cli("report", "desk", "--period", "2026-03", "--out", out, env=desk.env)
    page = out.read_text(encoding="utf-8")
    assert ran.code == 0 and "<title>Weekly review: March 2026</title>" in page
    assert "March 2026 has ended, but not all of its data has been read" in ran.stderr
    assert "not all of its data has been read" in page and ">Live<" in page
    assert not re.search(r"<script|<link|<img|href=.[/?j]|src=|url\(|@import", page)
    assert "<strong>Ask</strong> &lt;b&gt;Kim" in page and MARKUP not in page


def test_a_filtered_report_holds_nothing_else(desk, cli, tmp_path):
    out = tmp_path / "network.html"
    ran = cli("report", "desk", "--period", "2026-W11", "--element", "group=Network", "--out", out, env=desk.env)
    page = out.read_text(encoding="utf-8")
    assert "Group: Network" in page and "Desk" not in page and "zoe" not in page
    assert "Survey: left out, since it cannot be filtered by group" in ran.stderr


def test_a_tiles_own_elements_tell_a_customer_of_no_other(tmp_path, cli):
    tiles = """    tiles:
      - {indicator: open, elements: {group: [Network, Field]}}
      - {indicator: open, elements: {group: Field}, title: Backlog of Field}
"""
    out = tmp_path / "network.html"
    with filled(tmp_path, DEFINITIONS.partition("    tiles:")[0] + tiles) as desk:
        cli("report", "desk", "--period", "2026-W11", "--element", "group=Network", "--out", out, env=desk.env)
    page = out.read_text(encoding="utf-8")
    assert '<p class="score">2<' in page and "Group: Network." in page and "Field" not in page


def test_a_spreadsheet_has_dates_and_numbers_and_text_stays_text(desk, cli, tmp_path):
    out = tmp_path / "week.xlsx"
    assert cli("report", "desk", "--period", "2026-03-11", "--out", out, env=desk.env).code == 0
    bars = pl.read_excel(out, sheet_name="Open by group", read_options={"header_row": 2})
    assert [(str(day), *rest) for day, *rest in bars["Period", "Group", "Score", "Change", "Status"].rows()] == [
        ("2026-03-09", "Desk", 2, 0, "final"),
        ("2026-03-09", "Network", 2, 2, "final"),
        ("2026-03-09", "Field", 1, 1, "final"),
    ]
    assert bars.schema["Period"] == pl.Date
    records = pl.read_excel(out, sheet_name="New the records", read_options={"header_row": 3})
    assert records.row(0) == ("3", FORMULA, datetime(2026, 3, 9, 9), 1.5)
    assert records["Text"].str.strip_chars().to_list()[1:] == [MARKUP, "<r><t>007</t></r>", "0042"]
    with ZipFile(out) as book:
        assert not any(b"<f>" in book.read(name) for name in book.namelist())
        assert b'formatCode="#,##0.0"' in book.read("xl/styles.xml")  # a share of 25 misses its target of 25.2


@pytest.mark.parametrize(
    ("words", "code", "reason"),
    [
        (("desc", "--out", "a.html"), 2, "did you mean 'desk'"),
        (("desk", "--out", "a.pdf"), 2, ".html or .xlsx"),
        (("desk", "--out", "missing/a.html"), 1, "cannot write"),
    ],
)
def test_a_report_that_cannot_be_written_says_why(desk, cli, tmp_path, monkeypatch, words, code, reason):
    monkeypatch.chdir(tmp_path)
    ran = cli("report", *words, env=desk.env)
    assert (ran.code, reason in ran.stderr, list(tmp_path.iterdir())) == (code, True, [])


MAILED = (
    DEFINITIONS.partition("    tiles:")[0]
    + """
    tiles: [{indicator: open}, {indicator: open, by: group}]
    reports:
      monday:
        channel: mail
        schedule: 0 7 * * 1
        attach: [html, xlsx]
        to:
          - boss@example.com
          - {address: it@zenith.example, domain: zenith}
          - {address: boss@example.com, elements: {group: Network}}
"""
)


@pytest.fixture
def box(monkeypatch):
    with mailbox() as box:
        monkeypatch.setenv("SCORESTREAM_NOTICE_MAIL", f"{box.url}&bcc=archive@example.com")
        yield box


def mail(desk, at=None):
    desk.now = instant(at) if at else desk.now
    Mailer(settings_of(desk), Reader(desk.store, desk.clock)).step()
    with desk.store.read() as connection:
        return tables.latest(connection, 10)


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_a_report_waits_for_its_time_and_its_data_and_goes_once(tmp_path, box, request, database):
    url = request.getfixturevalue("postgres_url") if database == "postgresql" else None
    with filled(tmp_path, MAILED, url) as desk:
        assert mail(desk) == mail(desk, "2026-03-23T06:59") == []
        assert {(one.period, one.problem) for one in mail(desk, "2026-03-23T07:00")} == {
            ("2026-03-16", "its period is still live")
        }
        assert box.mails == []

        desk.now += 5 * MINUTE
        desk.collect([ticket("8", "2026-03-20T09:00", None, 1, "ann"), {"id": "9", "at": "never"}])
        with ThreadPoolExecutor(3) as workers:
            list(workers.map(mail, [desk] * 3))
        assert all(one.sent_at for one in mail(desk, "2026-03-25"))

    sent = sorted((to, re.search(r"Open: (\d+) \(final", text)[1]) for to, _, text in box.mails)
    assert sent == [("boss@example.com", "2"), ("boss@example.com", "7"), ("it@zenith.example", "1")]
    assert {subject for _, subject, _ in box.mails} == {"Weekly review: Week of 16 Mar 2026"}
    assert all("some changes were rejected" in text for _, _, text in box.mails)
    theirs = box.files["it@zenith.example"]
    assert list(theirs) == ["desk-2026-03-16.html", "desk-2026-03-16.xlsx"]
    assert b"Field" in theirs["desk-2026-03-16.html"] and b"Network" not in theirs["desk-2026-03-16.html"]


@pytest.fixture
def owing(tmp_path):
    """Three reports are due."""
    with filled(tmp_path, MAILED.replace("schedule: 0 7 * * 1", "subject: Ours, {period}")) as desk:
        mail(desk)
        desk.now = instant("2026-03-23T00:01")
        desk.collect([ticket("8", "2026-03-20T09:00", "Desk", 1, "ann")])
        yield desk


def test_a_refused_mail_is_tried_again_if_its_recipient_stays(owing, box, cli):
    box.refusing = True
    assert [one.due for one in mail(owing)] == [owing.now + MINUTE] * 3
    box.refusing, owing.now = False, owing.now + DAY
    owing.define(owing.config.read_text().replace("it@zenith", "desk@zenith"))
    mail(owing)
    assert [(to, subject) for to, subject, _ in box.mails] == [("boss@example.com", "Ours, Week of 16 Mar 2026")] * 2
    listed = cli("reports", "--format", "csv", env=owing.env).stdout.splitlines()
    assert "group=Network,sent," in listed[2] and "not sent,,the definitions no longer have this" in listed[3]


def test_a_report_outlives_a_worker_that_dies_with_it(owing, box, monkeypatch):
    def die(*_):
        raise SystemExit

    with monkeypatch.context() as patched, pytest.raises(SystemExit):
        patched.setattr(mailing, "send_mail", die)
        mail(owing)
    assert [bool(one.sent_at) for one in mail(owing)] == [False, True, True]  # that worker may still be sending
    for _ in range(2):
        owing.now += mailing.LEASE
        assert all(one.sent_at for one in mail(owing))
    assert ["you may have it already" in text for _, _, text in box.mails] == [False, False, True]


def test_a_sent_report_is_not_sent_again_after_an_outage_of_the_store(owing, box, monkeypatch):
    def away(*_):
        raise StoreAway("the store does not answer")

    worker = Worker(settings_of(owing), owing.clock)
    worker.use(owing.store)
    with monkeypatch.context() as patched, pytest.raises(StoreAway):
        patched.setattr(tables, "put", away)
        agent.reports.last(worker)
    owing.now += DAY
    agent.reports.last(worker)
    assert all(one.sent_at for one in mail(owing)) and len(box.mails) == 3


def test_a_misspelt_domain_is_not_mailed_zeros(owing, box):
    owing.define(owing.config.read_text().replace("domain: zenith", "domain: zenit"))
    assert [one.problem for one in mail(owing)] == [None, None, "no record is in the domain 'zenit'"]
    assert {to for to, *_ in box.mails} == {"boss@example.com"}


def test_text_stays_text_in_a_mail(owing, box):
    title = f"Übersicht {MARKUP}\\r\\nBcc: other@example.com"
    owing.define(owing.config.read_text().replace("Weekly review", f'"{title}"').replace("Ours, ", "Our {title}, "))
    mail(owing)
    assert {(to, subject) for to, subject, _ in box.mails} == {
        (to, f"Our Übersicht {MARKUP} Bcc: other@example.com, Week of 16 Mar 2026")
        for to in ("boss@example.com", "it@zenith.example")
    }
    assert box.kinds == {"text/plain"} and MARKUP in box.mails[0][2]
