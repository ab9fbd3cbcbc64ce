"""A table of elements spans all domains, and a limited token learns nothing of the others' from it."""

from tests.support.desk import Desk
from tests.support.web import bearer, client_of

DEFINITIONS = """
tables:
  incident: {key: id, updated_at: at, domain: region}
  team: {key: id, updated_at: at}
sources: {all: {table: incident}}
breakdowns: {team: {value: team, elements_from: {table: team, label: name}}}
indicators: {open: {source: all, breakdowns: [team]}}
"""
PATHS = (
    "/api/indicators/open/scores?element=team={}",
    "/api/indicators/open/records?period=2024-05-30&element=team={}",
    "/api/indicators/open/why?period=2024-05-30&element=team={}",
    "/api/now/pa/scorecards?sysparm_uuid=open:team:{}",
    "/indicators/open?element=team={}",
)


def test_a_foreign_element_is_answered_like_one_that_does_not_exist(tmp_path):
    with Desk(tmp_path, DEFINITIONS) as desk, client_of(desk) as client:
        desk.collect("id,at,name\nid-own,2024-05-01,Helpers\nid-far,2024-05-01,Mergers\n", "team")
        desk.collect("id,at,region,team\n1,2024-05-29,emea,id-own\n2,2024-05-29,us,id-far\n", "incident")
        limited, whole = bearer(desk, "viewer", domains=["emea"]), bearer(desk, "viewer")
        for path in PATHS:
            answers = {word: client.get(path.format(word), headers=limited) for word in ("Mergers", "id-far", "Nobody")}
            assert {answer.status_code for answer in answers.values()} == {200}, path
            assert len({answer.text.replace(word, "") for word, answer in answers.items()}) == 1, path
            assert client.get(path.format("Nobody"), headers=whole).status_code == 400
        for word in ("Helpers", "id-own"):
            [card] = client.get(PATHS[3].format(word), headers=limited).json()["result"]
            assert (card["uuid"], card["element"]["display_value"], card["value"]) == ("open:team:id-own", "Helpers", 1)
