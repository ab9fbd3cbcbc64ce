"""Schemathesis, briefly and with a seed. SCORESTREAM_TEST_FUZZ sets the number of examples for each route."""

import os

import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error

from tests.support.web import client_of
from tests.web.desk import filled_desk

EXAMPLES = int(os.environ.get("SCORESTREAM_TEST_FUZZ", 6))

# Random text seldom names anything, so each parameter is sometimes one of these.
DAYS = ["2024-05-31", "2024-06-01", "1970-01-01", "2099-12-31", "2024-05", "now"]
KNOWN = {
    "indicator": ["new", "open", "share", "capped", "survey"],
    "by": ["team", ["team", "priority"]],
    "element": ["team=t1", "priority="],
    "series": ["By month AVG +", "7d running SUM", "Year to date SUM"],
    "sysparm_uuid": ["new", "share:team:t1", "open:By week SUM;emea"],
    "sysparm_breakdown": ["team"],
    **dict.fromkeys(("period", "compare", "from", "to", "sysparm_from", "sysparm_to"), DAYS),
}


def test_no_request_is_a_server_error(tmp_path, closed_address):
    with filled_desk(tmp_path) as desk, client_of(desk, brokers=closed_address, broker_timeout=0.1) as client:
        schema = schemathesis.openapi.from_asgi("/api/openapi.json", client.app, headers={"Host": "localhost"})
        operations = [found.ok() for found in schema.get_all_operations()]
        assert len(operations) > 10
        for operation in operations:
            fuzz(operation)


def fuzz(operation):
    @seed(8)
    @settings(
        max_examples=EXAMPLES,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(operation.as_strategy(), st.randoms(use_true_random=False))
    def call(case, random):
        for parameters in (case.path_parameters or {}, case.query or {}):
            for name in list(parameters):
                if name in KNOWN and random.random() < 0.9:
                    parameters[name] = random.choice(KNOWN[name])
        for name in [name for name in case.headers or {} if name.lower() == "authorization"]:
            del case.headers[name]
        answer = case.call(headers={"Host": "localhost"})
        assert answer.status_code != 401 and b"host name" not in answer.content
        case.validate_response(answer, checks=[not_a_server_error])

    call()
