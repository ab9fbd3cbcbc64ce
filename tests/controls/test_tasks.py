from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from scorestream.clock import DAY
from scorestream.errors import UsageError
from scorestream.features.controls.queues import work_through
from scorestream.features.controls.reminders import TRY_AGAIN_AFTER, remind_next
from scorestream.features.controls.tasks import complete_task
from scorestream.storage.database import Store
from tests.controls.office import on_both
from tests.support.mail import mailbox

REVIEW = {"type": "manual", "due_days": 5, "instructions": "Check the access list."}
ONE = {"access": {"owner": "ann@example.com", "templates": ["review"]}}


@on_both
def test_a_completed_task_takes_the_path_of_any_result(office):
    desk = office({"review": REVIEW}, ONE)
    desk.run(), desk.run()
    assert desk.list("tasks", "id", "owner", "due_at") == [(1, "ann@example.com", "2024-06-06T00:00:00Z")]
    assert desk.list("items", "status") == ["not assessed"]
    work_through(desk.reader, complete_task(desk.reader, 1, by="ann", outcome="fail", note="Two leavers"))
    assert desk.list("results", "outcome", "detail") == [("fail", "Two leavers")]
    assert desk.list("items", "status", "issue") == [("non-compliant", 1)]
    with pytest.raises(UsageError, match="completed already"):
        complete_task(desk.reader, 1, by="bob", outcome="pass")
    desk.run()
    assert desk.list("tasks", "id", "state", "completed_by") == [(2, "open", None), (1, "completed", "ann")]


def test_a_target_needs_a_value_and_decides(office):
    desk = office({"review": {**REVIEW, "target": 90, "at_target": "pass"}}, ONE)
    desk.run()
    for answer, complaint in [
        ({"outcome": "pass"}, "give a value"),
        ({"outcome": "pass", "value": 89.0}, "89 is a fail"),
        ({"value": float("nan")}, "finite"),
    ]:
        with pytest.raises(UsageError, match=complaint):
            complete_task(desk.reader, 1, by="ann", **answer)
    complete_task(desk.reader, 1, by="ann", value=90.0)
    assert desk.list("results", "outcome", "value", "target") == [("pass", 90, 90)]


def test_indicators_past_the_limit_of_open_tasks_are_errors(office):
    desk = office({"review": REVIEW}, max_open_tasks=2)
    desk.run()
    assert desk.list("tasks", "item") == ["teams/a", "teams/b"]
    assert desk.list("results", "item", "outcome") == [("teams/c", "error")]


@on_both
def test_each_reminder_goes_out_once_also_after_a_refusal(office, monkeypatch):
    templates, titled = {"review": REVIEW | {"title": "Leavers"}}, {"access": ONE["access"] | {"title": "Logins"}}
    desk = office(templates, titled, reminders={"channel": "grc", "days_overdue": 1})
    desk.run()

    def subjects_after(elapsed):
        desk.now += elapsed
        box.mails.clear()
        for _ in range(2):
            remind_next(desk.store, desk.definitions, desk.clock)
        return [subject for to, subject, text in box.mails if to == "ann@example.com" and "access list" in text]

    with mailbox() as box:
        monkeypatch.setenv("SCORESTREAM_NOTICE_GRC", box.url)
        assert subjects_after(2 * DAY) == []
        assert subjects_after(DAY) == ["Task 1 is due soon: Leavers for Logins (access)"]
        assert subjects_after(2 * DAY) == []
        box.refusing = True
        assert subjects_after(DAY) == []
        box.refusing = False
        assert subjects_after(TRY_AGAIN_AFTER) == ["Task 1 is overdue: Leavers for Logins (access)"]
        assert subjects_after(30 * DAY) == []


@pytest.mark.parametrize("url", ["postgresql"], indirect=True)
def test_workers_that_remind_at_once_mail_each_owner_once(office, monkeypatch):
    desk = office({"review": REVIEW}, reminders={"channel": "grc"})
    desk.run()
    (answered,) = desk.list("tasks", "id", item="teams/c")
    complete_task(desk.reader, answered, by="cy", outcome="pass")
    desk.now += 3 * DAY
    together = Barrier(3)

    def work(_):
        with Store(desk.url) as store:
            together.wait(60)
            while remind_next(store, desk.definitions, desk.clock):
                pass

    with mailbox() as box, ThreadPoolExecutor(3) as workers:
        monkeypatch.setenv("SCORESTREAM_NOTICE_GRC", box.url)
        list(workers.map(work, range(3)))
    assert sorted((to, subject.rpartition(" ")[2].strip("()")) for to, subject, _ in box.mails) == [
        ("ann@example.com", "teams/a"),
        ("desk@example.com", "teams/a"),
        ("desk@example.com", "teams/b"),
    ]
