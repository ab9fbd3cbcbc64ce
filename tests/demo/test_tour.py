"""The demo, as a process, since it is a series of them."""

import os
import re
import subprocess
import sys


def test_without_kafka_it_scores_the_file_says_so_and_leaves_the_users_store_alone(tmp_path):
    theirs = tmp_path / "theirs.db"
    variables = os.environ | {"PATH": str(tmp_path), "JAVA_HOME": "", "SCORESTREAM_STORE": f"sqlite:///{theirs}"}
    command = [sys.executable, "-m", "scorestream", "demo", "--changes", "5000"]
    done = subprocess.run(command, env=variables, cwd=tmp_path, capture_output=True, text=True, check=False)

    assert done.returncode == 0, done.stderr
    assert "no way to run Kafka" in done.stderr
    assert "$ scorestream collect changes.jsonl" in done.stdout
    assert len(re.findall(r"^\d{4}-\d\d-\d\d +\d+ +final$", done.stdout, re.MULTILINE)) == 14
    assert list(tmp_path.iterdir()) == []
