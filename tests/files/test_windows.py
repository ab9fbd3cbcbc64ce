"""What can be shown of Windows on Linux: the work is done without the modules and calls that it lacks."""

import os
import sys
from types import SimpleNamespace

import pytest

from scorestream.connectors.files import workbook_trial
from scorestream.local import broker
from scorestream.pipeline import job_log
from tests.support.desk import Desk


@pytest.fixture(autouse=True)
def _as_on_windows(monkeypatch):
    for module in (job_log, workbook_trial, broker):
        monkeypatch.setattr(module, "sys", SimpleNamespace(platform="win32"))
    for name in ("resource", "fcntl"):
        monkeypatch.setitem(sys.modules, name, None)
    monkeypatch.delattr(os, "killpg")


def test_a_file_is_collected(tmp_path):
    definitions = "{tables: {t: {key: id, updated_at: at}}, sources: {s: {table: t}}, indicators: {n: {source: s}}}"
    with Desk(tmp_path, definitions) as desk:
        desk.collect("id,at\n1,2024-05-01\n")
        assert desk.values("n", "2024-05-02") == [1]
    assert workbook_trial._limit(1, 1) is None


def test_the_local_broker_says_that_it_cannot_run():
    with pytest.raises(broker.BrokerUnavailable, match="does not run on Windows"), broker.LocalBroker():
        pass
