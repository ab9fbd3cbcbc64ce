import pytest

from scorestream.features.targets.targets import standings, targets
from scorestream.model.definitions.load import DefinitionsError, load_with_warnings, loads
from scorestream.query.parsing import parse_query
from tests.support.desk import Desk
from tests.support.sales import definitions, sales
from tests.support.web import bearer, client_of

TARGETS = """
targets:
  later: {indicator: takings, start: 2024-05-30, improve_by_percent: 10}
  first: {indicator: takings, start: 2024-05-28, value: 100}
  north: {indicator: takings, elements: {shop: North}, value: 50}
  weekly: {indicator: takings, series: by week sum, start: 2024-05-22, value: 700}
  emea: {indicator: takings, domain: emea, value: 7}
  thrift: {indicator: costs, improve_by: 5, baseline: {start: 2024-05-27, end: 2024-05-28}}
"""


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    with Desk(tmp_path_factory.mktemp("targets"), definitions(TARGETS)) as desk:
        desk.collect(sales([80, 90, 105, 100, 70]) + sales([40], shop=2, region="apac"))
        yield desk


def aims(desk, indicator="takings", first="2024-05-27", **words):
    with desk.reader.snapshot() as snapshot:
        query = parse_query(snapshot, indicator, first=first, last="2024-05-31", **words)
        return list(map(targets(snapshot, query).get, query.window))


def test_a_target_holds_from_its_start_until_the_next(desk):
    assert aims(desk) == [None, 100, 100, 110, 110]


def test_a_target_is_for_exactly_its_elements_series_and_domain(desk):
    assert aims(desk, elements=["shop=1"]) == [50] * 5
    assert aims(desk, domain=["emea"]) == [7] * 5
    assert aims(desk, domain=["world"]) == aims(desk)
    assert aims(desk, first="2024-05-13", series="By week SUM") == [None, 700, 700]
    for other in ({"elements": ["shop=2"]}, {"domain": ["paris"]}, {"series": "7d running SUM"}, {"by": ["shop"]}):
        assert aims(desk, **other) == [None] * 5


def test_gaps_and_improvements_follow_the_direction(desk):
    with desk.reader.snapshot() as snapshot:
        found = standings(snapshot, first="2024-05-29", last="2024-05-31")
    by_scores = {name: [one[4:8] for one in found if one.scores == name] for name in ("takings", "costs")}
    assert by_scores["takings"] == [(105, 100, 5, True), (100, 110, -10, False), (110, 110, 0, True)]
    assert by_scores["costs"] == [(105, 80, -25, False), (100, 80, -20, False), (110, 80, -30, False)]


def test_the_command(desk, cli):
    code, out, _ = cli("targets", "takings", "--to", "2024-05-31", "--format", "csv", env=desk.env)
    assert code == 0
    assert out.splitlines()[:3] == [
        "indicator,scores,domain,period,value,target,gap,met,status",
        "takings,takings,,2024-05-31,110,110,0,True,final",
        "takings,takings (shop=North),,2024-05-31,70,50,20,True,final",
    ]
    code, _, error = cli("targets", "taking", env=desk.env)
    assert (code, "takings" in error) == (2, True)


def test_the_command_shows_the_digits_of_a_narrow_miss(tmp_path, cli):
    with Desk(tmp_path, definitions("targets: {near: {indicator: takings, value: 70.001}}")) as desk:
        desk.collect(sales([70]))
        assert cli("targets", "--to", "2024-05-31", env=desk.env).stdout.split()[-5:-1] == [
            "70.0",
            "70.001",
            "-0.001",
            "no",
        ]


def test_a_limited_reader_sees_the_targets_of_their_domains(desk):
    with client_of(desk) as client:
        assert client.get("/api/targets", headers=bearer(desk, "viewer")).json()["total"] == 5
        headers = bearer(desk, "viewer", domains=["emea"])
        found = client.get("/api/targets", headers=headers).json()["rows"]
        assert [(row["scores"], row["period"], row["gap"]) for row in found] == [("takings (emea)", "2024-05-31", 63)]
        page = client.get("/alerts", headers=headers).text
        assert "Takings · Domain: emea" in page
        assert "costs" not in page


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("targets: {t: {indicator: taking, value: 1}}", "did you mean 'takings'"),
        ("targets: {t: {indicator: takings}}", "give one of"),
        ("targets: {t: {indicator: takings, value: .nan}}", "targets.t.value"),
        ("targets: {t: {indicator: takings, value: 1, series: 3m running sum}}", "does not apply to daily"),
        ("targets: {t: {indicator: takings, value: 1, series: often}}", "unknown series"),
        ("targets: {t: {indicator: takings, value: 1, elements: {shops: 1}}}", "unknown breakdown"),
        ("targets: {t: {indicator: takings, improve_by: 1}}", "no earlier target"),
        ("targets: {t: {indicator: sales, improve_by: 1}}", "needs a 'direction'"),
        ("targets: {t: {indicator: takings, value: 1}, u: {indicator: takings, value: 2}}", "from the same date"),
        ("alerts: {thresholds: {t: {indicator: takings}}}", "give 'above'"),
        ("alerts: {thresholds: {t: {indicator: takings, above: 1, below: 2}}}", "every score would fire"),
        ("alerts: {signals: {t: {indicator: takings, baseline: 4}}}", "baseline"),
        ("alerts: {signals: {t: {indicator: sales}}, thresholds: {t: {indicator: sales, above: 1}}}", "this name too"),
    ],
)
def test_bad_definitions_are_refused(text, message):
    with pytest.raises(DefinitionsError, match=message):
        loads(definitions(text))


def test_a_url_is_refused_as_a_channel_and_not_quoted():
    with pytest.raises(DefinitionsError, match="channel's name") as refusal:
        loads(definitions("alerts: {channel: 'mailto://me:hunter2@example.com'}"))
    assert "hunter2" not in str(refusal.value)


def test_a_target_without_a_direction_is_warned_of(tmp_path):
    (path := tmp_path / "scorestream.yaml").write_text(definitions("targets: {t: {indicator: sales, value: 1}}"))
    assert "lower is taken as better" in str(load_with_warnings(path).warnings[0])
