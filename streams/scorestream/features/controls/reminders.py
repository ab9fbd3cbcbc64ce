"""Reminders of open tasks: one before the due date and one after it."""

import logging
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from scorestream.clock import DAY, MINUTE, Clock, to_datetime
from scorestream.features.controls.tables import tasks
from scorestream.features.controls.tables.items import item_title
from scorestream.model.definitions.model import Definitions
from scorestream.notices import NoticeFailed, send_notice
from scorestream.storage.database import Store

log = logging.getLogger(__name__)

TRY_AGAIN_AFTER = 10 * MINUTE


def remind_next(store: Store, d: Definitions, clock: Clock) -> bool:
    """Sends one reminder that is owed; False if none was sent. One that fails, or whose sender dies, is tried again."""
    if not (reminders := d.controls.reminders):
        return False
    now = clock()
    overdue = now - reminders.days_overdue * DAY
    owed = partial(
        tasks.to_remind,
        soon=now + reminders.days_before * DAY,
        overdue=overdue,
        tried_before=now - TRY_AGAIN_AFTER,
    )
    with store.read() as connection:
        if not owed(connection):
            return False
    with store.write() as connection:
        if not (task := owed(connection)):
            return False
        tasks.update(connection, task.id, tried_at=now)
        title = item_title(connection, task.item)
    try:
        send_notice(reminders.channel, *_worded(d, task, title, now), to=task.owner)
    except NoticeFailed as failure:
        log.warning("The reminder of task %d was not sent: %s", task.id, failure)
        return False
    with store.write() as connection:
        tasks.update(connection, task.id, tried_at=None, reminded="overdue" if task.due_at <= overdue else "soon")
    return True


def _worded(d: Definitions, task: sa.Row[Any], title: str | None, now: int) -> tuple[str, str]:
    """Items can share a title, so their names are given too."""
    template = d.controls.templates.get(task.template)
    indicator, item = (template and template.title) or task.template, f"{title} ({task.item})" if title else task.item
    due = f"{to_datetime(task.due_at).astimezone(ZoneInfo(d.timezone)):%Y-%m-%d %H:%M %Z}"
    lines = (
        f"Control or risk: {item}",
        f"Indicator: {indicator}",
        f"Owner: {task.owner or 'nobody'}",
        f"Due: {due}",
        task.instructions,
        f"Complete it on the Controls page, or with 'scorestream controls complete {task.id}'.",
    )
    state = "overdue" if task.due_at <= now else "due soon"
    return f"Task {task.id} is {state}: {indicator} for {item}", "\n".join(filter(None, lines))
