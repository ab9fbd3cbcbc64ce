"""The client and the pager against each way in which the instance can fail."""

from contextlib import closing
from itertools import chain

import pytest

from scorestream.clock import HOUR, SECOND
from scorestream.connectors.servicenow.access import InstanceError, access_to
from scorestream.connectors.servicenow.client import Client
from scorestream.connectors.servicenow.paging import Cursor, Pager
from scorestream.errors import UsageError
from tests.pull.desk import MARCH
from tests.pull.instance import API_KEY, CANCELLED, PASSWORD, REFRESH_TOKEN, SECRET, stamp

PREFIX = "SCORESTREAM_SERVICENOW_"
OAUTH = {"CLIENT_ID": "app", "CLIENT_SECRET": SECRET}


@pytest.fixture
def waits():
    return []


@pytest.fixture
def read(instance, waits):
    """The ids of the rows, as a poll reads them. Three rows share each second."""
    for number in range(20):
        instance.insert(late=number // 3 * SECOND)

    def read(table="incident", instance_name=None):
        with closing(Client(access_to(instance_name), instance.clock, lambda s: s and waits.append(s))) as client:
            pager = Pager(client, table, 4)
            pager.sample("sys_updated_on")
            pages = pager.pages(["state"], by="sys_updated_on", after=Cursor(stamp(MARCH - HOUR)))
            return [row["sys_id"] for row in chain.from_iterable(pages)]

    return read


@pytest.fixture
def sign_in(instance, monkeypatch):
    def sign_in(**variables):
        for name, value in ({"USER": "", "PASSWORD": ""} | variables).items():
            monkeypatch.setenv(PREFIX + name, str(value))

    return sign_in


def in_order(instance):
    return sorted(instance.visible(), key=lambda key: (instance.rows[key]["sys_updated_on"], key))


def answering(instance, *answers, after=0):
    queue = [None] * after + list(answers)
    instance.before_request = lambda *_: queue.pop(0) if queue else None


@pytest.mark.parametrize("most_rows", [10_000, 2])
def test_short_and_empty_pages_are_not_the_end(instance, read, most_rows):
    keys = in_order(instance)
    instance.hidden, instance.most_rows = {keys[0], *keys[3:17], keys[19]}, most_rows
    assert read() == [*keys[1:3], *keys[17:19]]


def test_a_row_that_is_updated_during_the_scan_hides_no_other(instance, read):
    keys = in_order(instance)

    def update(table, query):
        if "^NQ" in query and instance.now == MARCH:
            instance.now += SECOND
            instance.update(keys[0], state="closed")

    instance.before_request = update
    assert read() == [*keys, keys[0]]


@pytest.mark.parametrize("body", [{"result": [], **CANCELLED}, {"result": [""]}, b'{"result": [{"sys_id": "a"}, {"sy'])
def test_a_cancelled_answer_with_status_200_is_asked_for_again_with_fewer_rows(instance, read, body):
    answering(instance, (200, {"X-Total-Count": 0}, body), after=2)
    assert read() == in_order(instance)
    assert instance.requests[-1][1]["sysparm_limit"] == "2"


@pytest.mark.parametrize(
    "faults",
    [
        {"no_range": {"sys_updated_on"}},
        {"no_range": {"sys_id"}},
        {"no_range": {"sys_updated_on"}, "invalid_finds_nothing": True},
        {"zone_hours": 2},
        {"zone_hours": -8},
    ],
)
def test_dropped_terms_and_local_times_stop_the_scan(instance, read, faults):
    vars(instance).update(faults)
    with pytest.raises(InstanceError, match="time zone GMT, and query_range access to sys_updated_on and sys_id"):
        read()


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ((200, {"Content-Type": "text/html"}, b"<h1>Your instance is hibernating</h1>"), "may be hibernating"),
        ((302, {"Location": "/login.do"}, b""), "redirects elsewhere"),
        ((200, {}, {"result": []}), "no X-Total-Count"),
        ((500, {}, CANCELLED), "no whole answer .*status 500.*Transaction cancelled"),
        ((429, {}, b""), r"limits the rate \(429\)"),
    ],
)
def test_what_is_no_answer_is_named(instance, read, answer, words):
    instance.before_request = lambda *_: answer
    with pytest.raises(InstanceError, match=words):
        read()


def test_what_the_account_cannot_read_is_not_taken_for_an_empty_table(instance, read):
    with pytest.raises(InstanceError, match="400 for 'incidnet': Invalid table"):
        read("incidnet")
    instance.unreadable = {"sys_updated_on"}
    with pytest.raises(InstanceError, match="no field 'sys_updated_on' that the account may read"):
        read()
    instance.hidden = set(instance.rows)
    with pytest.raises(InstanceError, match="may see none of the rows"):
        read()
    instance.rows.clear()
    assert read() == []


def test_it_waits_as_long_as_it_is_told_to(instance, read, waits):
    date = "Sun, 01 Mar 2026 12:00:30 GMT"
    answering(instance, (429, {"Retry-After": 90}, b""), (429, {"Retry-After": date}, b""), (429, {}, b""), after=3)
    assert read() == in_order(instance)
    assert waits == [90, 30, 4]


def test_an_instance_that_does_not_answer_is_tried_several_times(read, waits, sign_in, closed_address):
    sign_in(URL=f"http://{closed_address}", API_KEY=API_KEY)
    with pytest.raises(InstanceError, match="cannot be reached"):
        read()
    assert waits == [1, 2, 4, 8, 16]


@pytest.mark.parametrize(
    ("grant", "more"),
    [
        ("client_credentials", {}),
        ("password", {"USER": "reader", "PASSWORD": PASSWORD}),
        ("refresh_token", {"REFRESH_TOKEN": REFRESH_TOKEN}),
    ],
)
def test_an_oauth_token_is_renewed_when_it_expires(instance, read, sign_in, grant, more):
    sign_in(**OAUTH, **more)
    instance.before_request = lambda *_: instance.tokens.clear() if len(instance.requests) == 4 else None
    assert read() == in_order(instance)
    assert instance.grants == [grant, grant]


def test_a_named_instance_has_its_own_variables_and_a_secret_may_be_in_a_file(
    instance, read, sign_in, mock_server, tmp_path
):
    (tmp_path / "key").write_text(API_KEY + "\n")
    sign_in(EMEA_URL=mock_server.variables[PREFIX + "URL"] + "/", EMEA_API_KEY_FILE=tmp_path / "key")
    assert read(instance_name="emea") == in_order(instance)


@pytest.mark.parametrize(
    ("variables", "kind", "words"),
    [
        ({"USER": "reader", "PASSWORD": "hunter2"}, InstanceError, "refuses the credentials"),
        (OAUTH | {"CLIENT_SECRET": "hunter2"}, InstanceError, "refuses the 'client_credentials' grant"),
        ({}, UsageError, "CLIENT_ID, SCORESTREAM_SERVICENOW_API_KEY or"),
        ({"USER": "reader"}, UsageError, "set SCORESTREAM_SERVICENOW_PASSWORD, or"),
        ({"API_KEY": "hunter2\nx"}, UsageError, "another character"),
        ({"API_KEY": "hunter2"} | OAUTH, UsageError, "keep one"),
        ({"API_KEY_FILE": "no such file"}, UsageError, "cannot read the file"),
        ({"URL": "https://me:hunter2@127.0.0.1"}, UsageError, "only the instance's address"),
        ({"URL": "ftp://127.0.0.1"}, UsageError, "must begin with https"),
    ],
)
def test_wrong_credentials_are_explained_and_not_quoted(read, sign_in, variables, kind, words):
    sign_in(**variables)
    with pytest.raises(kind, match=words) as raised:
        read()
    assert "hunter2" not in str(raised.value)
