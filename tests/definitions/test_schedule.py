from datetime import datetime

import pytest

from scorestream.clock import to_instant
from scorestream.model.definitions.load import loads
from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.schedule import next_time
from tests.support.definitions import problem_in, with_tickets


@pytest.mark.parametrize(
    ("schedule", "first"),
    [
        ("@hourly", "2026-03-04T11:00+01:00"),
        ("@daily", "2026-03-05T00:00+01:00"),
        ("@Midnight", "2026-03-05T00:00+01:00"),
        ("@weekly", "2026-03-08T00:00+01:00"),
        ("@monthly", "2026-04-01T00:00+02:00"),
        ("@yearly", "2027-01-01T00:00+01:00"),
        ("@annually", "2027-01-01T00:00+01:00"),
        ("30 6 * * MON-FRI", "2026-03-05T06:30+01:00"),
        ("0 22 L * *", "2026-03-31T22:00+02:00"),
    ],
)
def test_the_next_time_is_in_the_zone(schedule, first):
    cron = loads(with_tickets(f"jobs: {{j: {{schedule: '{schedule}'}}}}")).jobs["j"].schedule
    after, expected = (to_instant(datetime.fromisoformat(text)) for text in ("2026-03-04T10:15+01:00", first))
    assert next_time(cron, after, "Europe/Berlin") == expected


@pytest.mark.parametrize("section", ["jobs: {j: {schedule: '%s'}}", "controls: {schedule: '%s'}"])
@pytest.mark.parametrize(
    ("schedule", "reason"),
    [("0 2 * * * *", "has six fields"), ("0 0 2 * * ? *", "is not a cron"), ("@reboot", "is not a cron")],
)
def test_what_could_be_misread_is_refused(section, schedule, reason):
    assert reason in problem_in(with_tickets(section % schedule))


def test_a_store_that_holds_six_fields_can_still_be_read():
    stored = Definitions.model_validate_json('{"jobs": {"j": {"schedule": "0 0 2 * * *"}}}')
    assert next_time(stored.jobs["j"].schedule, 0, "UTC") == 2 * 3600 * 10**6
