from tests.support.cli import run_cli
from tests.support.desk import Desk

DEFINITIONS = "indicators: {staff: {manual: true, frequency: %s}}"


def test_an_edit_that_hides_entered_scores_is_announced_and_can_be_undone(tmp_path):
    with Desk(tmp_path, DEFINITIONS % "monthly") as desk:
        desk.collect()
        assert run_cli("enter", "staff", "--period", "2024-03", "--value", 14, env=desk.env).code == 0
        assert "entered" not in run_cli("check", "--diff", env=desk.env).stdout
        desk.define(DEFINITIONS % "yearly")
        assert "monthly scores entered for 'staff' are kept" in run_cli("check", "--diff", env=desk.env).stdout
        desk.collect()
        desk.define(DEFINITIONS % "monthly")
        desk.collect()
        assert desk.values("staff", "2024-03-01") == [14]
