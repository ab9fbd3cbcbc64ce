from importlib.resources import files

import orjson

from scorestream.demo import workload
from scorestream.demo.controls import show_run
from tests.support.desk import Desk


def test_the_demos_controls_run_on_its_incidents(tmp_path, capsys):
    texts = [(files("scorestream.demo") / name).read_text() for name in ("scorestream.yaml", "controls.yaml")]
    with Desk(tmp_path, "".join(texts)) as desk:
        desk.collect([orjson.loads(value) for part in workload.incidents(3000, desk.now) for value in part["value"]])
        show_run(desk.reader)
    _, *results, summary = capsys.readouterr().out.splitlines()
    assert len(results) == 9
    assert "pass" in {line.split()[2] for line in results} <= {"pass", "fail", "empty"}
    assert summary.endswith("Open tasks: 1.")
