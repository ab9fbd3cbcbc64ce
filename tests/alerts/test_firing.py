from concurrent.futures import ThreadPoolExecutor

import pytest

from scorestream.clock import DAY, MINUTE
from scorestream.features.alerts import delivery
from scorestream.features.alerts.delivery import LEASE, NOTICE_TRIES, send_notices
from scorestream.features.alerts.judging import LONGEST_WAIT, STILL, Judge
from scorestream.features.alerts.listing import list_alerts
from scorestream.query.snapshot import Reader
from tests.support.desk import Desk
from tests.support.mail import mailbox
from tests.support.sales import definitions, sales
from tests.support.web import bearer, client_of

HIGH = "alerts: {channel: desk, thresholds: {high: {indicator: takings, above: 10, title: Takings are high}}}"


@pytest.fixture
def desk(tmp_path):
    with Desk(tmp_path, definitions(HIGH), now="2024-06-01T06:00") as desk:
        yield desk


@pytest.fixture
def box(monkeypatch):
    with mailbox() as box:
        monkeypatch.setenv("SCORESTREAM_NOTICE_DESK", f"{box.url}&name=hunter2")
        yield box


def fire(desk):
    """As a worker that has just started."""
    return [(alert.kind, alert.period) for alert in Judge(Reader(desk.store, desk.clock)).step(debounce=False)]


def listed(desk):
    with desk.reader.snapshot() as snapshot:
        return list_alerts(snapshot, None)[0]


def test_a_backlog_fires_only_for_the_latest_final_periods(desk):
    desk.collect(sales([20] * 30, "2024-06-01"))
    assert fire(desk) == [("above", "2024-05-30"), ("above", "2024-05-31")]
    desk.now += DAY
    assert fire(desk) == []  # the day has ended, but its input is not all read
    desk.collect(sales([0], shop=2))
    assert fire(desk) == [("above", "2024-06-01")]


def test_an_unknown_value_silences_no_alert_but_missing_history_fires_none(desk):
    whole = definitions(HIGH)
    desk.define(whole.replace("key: id,", "key: id, complete_from: 2024-05-31,"))
    desk.collect(sales([20] * 30) + sales(["n/a"] * 30, shop=2))
    assert fire(desk) == [("above", "2024-05-31")]
    assert listed(desk)[0].text.endswith("It is an estimate: 'amount' is unknown for 1 record.")
    desk.define(whole)
    desk.collect()
    assert fire(desk) == [("above", "2024-05-30")]


def test_restatements_and_new_definitions_fire_nothing_twice(desk):
    desk.collect(sales([1, 1, 1, 20]))
    assert fire(desk) == [("above", "2024-05-31")]
    desk.collect(sales([1], n=1))
    assert fire(desk) == []
    desk.collect(sales([30, 30, 30, 30], n=2))
    assert fire(desk) == [("above", "2024-05-30")]
    desk.define(definitions(HIGH.replace("10", "11")))
    desk.collect()
    assert fire(desk) == []


def test_periods_that_ended_while_no_worker_ran_are_judged(desk):
    desk.collect(sales([1]))
    assert fire(desk) == []
    desk.now += 5 * DAY
    desk.collect(sales([20, 1, 1, 1, 1], "2024-06-05"))
    assert fire(desk) == [("above", "2024-06-01")]


def test_a_rule_that_comes_back_starts_afresh(desk):
    desk.collect(sales([1]))
    fire(desk)
    desk.define(definitions())
    desk.collect()
    fire(desk)
    desk.now += 5 * DAY
    desk.define(definitions(HIGH))
    desk.collect(sales([20, 1, 1, 1, 20], "2024-06-05"))
    assert fire(desk) == [("above", "2024-06-05")]


def test_a_run_fires_once_however_long_it_lasts(desk):
    desk.define(definitions("alerts: {signals: {s: {indicator: takings, baseline: 6}}}"))
    desk.collect(sales([10, 14] * 4 + [11] * 7))
    assert fire(desk) == [("long_run", "2024-05-31")]
    desk.now += 2 * DAY
    desk.collect(sales([11, 11], "2024-06-02"))
    assert fire(desk) == []


def test_the_time_before_the_first_record_is_not_low(desk):
    desk.define(definitions("alerts: {thresholds: {low: {indicator: takings, below: 10}}}"))
    desk.collect(sales([20]))
    assert fire(desk) == []


def test_a_worker_waits_while_old_periods_are_filling_up(desk):
    desk.define(definitions("alerts: {thresholds: {low: {indicator: takings, below: 10}}}"))
    judge = Judge(desk.reader)
    for day in ("2024-05-10", "2024-05-20", "2024-05-31"):
        desk.collect(sales([20] * 11, day))
        assert judge.step() == []
        desk.now += STILL
    desk.collect(sales([1], n=1))
    assert judge.step() == []
    desk.now += STILL
    assert [alert.period for alert in judge.step()] == ["2024-05-31"]


def test_endless_late_changes_do_not_silence_a_rule(desk):
    judge = Judge(desk.reader)
    desk.collect(sales([1, 20]))
    assert judge.step() == []
    desk.now += LONGEST_WAIT
    desk.collect(sales([2, 20], n=1))
    assert len(judge.step()) == 1


def test_a_rule_that_cannot_be_judged_stops_no_other(desk, cli):
    desk.define(
        definitions(
            """
            alerts:
              thresholds:
                lost: {indicator: takings, elements: {till: none}, above: 1}
                high: {indicator: takings, above: 10}
            """
        ).replace("breakdowns:\n", "breakdowns:\n  till: {value: shop, elements_from: {table: sale}}\n")
    )
    desk.collect(sales([20]))
    judge = Judge(desk.reader)
    assert [alert.rule for alert in judge.step(debounce=False)] == ["high"]
    assert "no element 'none'" in judge.problems["lost"]
    assert cli("alerts", "--judge", env=desk.env).code == 1


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_many_workers_fire_and_send_once(tmp_path, request, box, database):
    url = request.getfixturevalue("postgres_url") if database == "postgresql" else None
    with Desk(tmp_path, definitions(HIGH), url) as desk, ThreadPoolExecutor(4) as workers:
        desk.collect(sales([20, 20, 1500.5]))
        assert sum(map(len, workers.map(fire, [desk] * 4))) == 2
        list(workers.map(lambda _: send_notices(desk.reader), range(4)))
        assert [alert.notice for alert in listed(desk)] == ["sent", "sent"]
    ((_, subject, text),) = box.mails
    assert subject == "Takings are high"
    assert text.splitlines() == [
        "Takings, Thu 30 May 2024: 20, above the threshold of 10.",
        "Takings, Fri 31 May 2024: 1,500.5, above the threshold of 10.",
    ]


def test_a_notice_has_titles_and_labels_while_the_definitions_have_its_score(desk, box):
    rules = """
        alerts:
          channel: desk
          thresholds:
            costly: {indicator: costs, above: 1}
            busy_north: {indicator: takings, domain: paris, elements: {shop: "1"}, above: 1}
        """
    titled = definitions(rules).replace("takings: {source", "takings: {title: Sales in euros, source")
    desk.define(titled)
    desk.collect(sales([20]))
    fire(desk)
    desk.define("".join(line for line in titled.splitlines(keepends=True) if "cost" not in line))
    desk.collect()
    send_notices(desk.reader)
    assert {subject: text.partition(", above")[0] for _, subject, text in box.mails} == {
        "Busy north": "Sales in euros (Shop: North, Domain: paris), Fri 31 May 2024: 20",
        "Costly": "costs was 20 for 2024-05-31",
    }


def test_a_refused_notice_is_tried_again_and_its_url_is_kept_nowhere(desk, box, caplog):
    caplog.set_level("INFO", "scorestream")
    desk.collect(sales([20]))
    fire(desk)
    box.refusing = True
    send_notices(desk.reader)
    assert listed(desk)[0].notice.startswith("waiting: the channel 'desk' did not take")
    box.refusing = False
    send_notices(desk.reader)
    assert box.mails == []
    desk.now += MINUTE
    send_notices(desk.reader)
    assert (len(box.mails), listed(desk)[0].notice) == (1, "sent")
    assert "was not sent" in caplog.text
    assert "hunter2" not in caplog.text
    assert not any(b"hunter2" in path.read_bytes() for path in desk.folder.iterdir())


def test_a_notice_is_given_up_in_the_end(desk):
    desk.collect(sales([20]))
    fire(desk)
    for _ in range(NOTICE_TRIES):
        assert listed(desk)[0].notice.startswith("waiting")
        send_notices(desk.reader)
        desk.now += DAY
    assert listed(desk)[0].notice.startswith("given up: there is nowhere to send it")


def test_a_notice_outlives_a_worker_that_dies_with_it(desk, box, monkeypatch):
    def die(*_):
        raise SystemExit

    desk.collect(sales([20]))
    fire(desk)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(delivery, "send_notice", die)
        send_notices(desk.reader)
    desk.now += LEASE
    send_notices(desk.reader)
    assert len(box.mails) == 1


def test_readers_see_the_alerts_of_their_domains_as_text(desk, cli):
    desk.define(
        definitions(
            """
            alerts:
              thresholds:
                all: {indicator: takings, above: 1}
                <b>paris: {indicator: takings, domain: paris, elements: {shop: North}, series: 7d running SUM, above: 1}
            """
        )
    )
    desk.collect(sales([20]) + sales([5], region="apac"))
    fire(desk)
    assert "takings was 25 for 2024-05-31" in cli("alerts", env=desk.env).stdout
    with client_of(desk) as client:
        assert client.get("/api/alerts", headers=bearer(desk, "viewer")).json()["total"] == 2
        headers = bearer(desk, "viewer", domains=["emea"])
        (row,) = client.get("/api/alerts", headers=headers).json()["rows"]
        assert row["text"].startswith("takings (shop=North, 7d running SUM, paris) was 20 for 2024-05-31")
        page = client.get("/alerts", headers=headers).text
        assert "&lt;b&gt;paris" in page
        assert "was 25" not in page
