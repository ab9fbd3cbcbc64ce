import hashlib

import pytest

from scorestream.errors import ScorestreamError
from scorestream.features.controls.evidence import evidence_of
from scorestream.features.controls.planning import begin_run
from scorestream.features.controls.queues import work_through
from scorestream.features.controls.tables.results import evidence
from tests.controls.office import CRITICAL, IN_SLA, on_both


@on_both
def test_evidence_is_what_the_run_saw_and_can_be_drawn_again(office):
    desk = office({"critical": {**CRITICAL, "sample": {"fields": ["cost", "due", "in_sla", "team.name"]}}})
    run = begin_run(desk.reader).run.id
    desk.collect("id,at,team_id,priority,cost\n1,2024-05-20,a,1,99\n")
    work_through(desk.reader, run)
    assert evidence_of(desk.reader, "teams/a", "critical", verify=True)["records"] == [
        {
            "id": "1",
            "team_id": "a",
            "team.name": "Apps",
            "priority": "1",
            "cost": "10.5",
            "due": "2024-05-31T23:00:00Z",
            "in_sla": True,
        }
    ]
    assert evidence_of(desk.reader, "teams/b", "critical")["records"] == []
    with desk.store.write() as connection:
        connection.execute(evidence.update().values(records="[]"))
    with pytest.raises(ScorestreamError, match="no longer give"):
        evidence_of(desk.reader, "teams/a", "critical", verify=True)


def test_an_auditor_can_work_the_sample_out_from_the_seed(office):
    sizes = {
        "usual": ({}, 20),
        "few": ({"count": 3}, 3),
        "share": ({"percentage": 7}, 7),
        "up": ({"percentage": 7.1}, 8),
    }
    desk = office({name: {**IN_SLA, "sample": sample} for name, (sample, _) in sizes.items()}, min_batch_size=1)
    keys = [f"k{number}" for number in range(100)]
    desk.collect([{"id": key, "at": "2024-05-01", "team_id": "c"} for key in keys])
    desk.run(seed="audit 7", items=["teams/c"])
    by_lot = sorted(keys, key=lambda key: hashlib.sha256(f"audit 7:{key}".encode()).digest())
    for name, (_, size) in sizes.items():
        found = evidence_of(desk.reader, "teams/c", name)
        assert [record["id"] for record in found["records"]] == sorted(by_lot[:size])
        assert (found["seed"], found["population"]) == ("audit 7", 100)
