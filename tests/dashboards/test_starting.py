"""The dashboards that `init` writes show scores in every tile."""

import pytest

INCIDENTS = """\
sys_id,number,opened_at,sys_updated_on,resolved_at,priority,assignment_group,category,state,reassignment_count
a,INC1,2026-03-02 08:00:00,2026-03-04 11:30:00,2026-03-04 11:30:00,1,Network,network,6,0
b,INC2,2026-03-03 09:15:00,2026-03-03 09:15:00,,3,Desk,inquiry,2,1
"""


@pytest.mark.parametrize(("origin", "name"), [(["a.csv"], "review"), (["--pack", "servicenow-incident"], "incidents")])
def test_a_first_report(cli, tmp_path, monkeypatch, origin, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text(INCIDENTS)
    assert cli("init", *origin).code == cli("collect", "a.csv").code == 0
    assert cli("report", name, "--out", "a.html").code == 0
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert "<b>Week of 2 Mar 2026</b>" in page and 'class="empty' not in page
    assert page.count('class="card tile') >= 9 and '<p class="score">2</p>' in page
