from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import pytest

from scorestream.engine import fingerprint as module
from scorestream.engine.fingerprint import build_fingerprint, fingerprint, stored_identity
from scorestream.engine.periods import Periods
from scorestream.model.definitions.script import Script
from scorestream.model.expressions.tree import Constant


def test_values_that_differ_have_different_fingerprints():
    values = [1, 1.0, True, "1", Decimal(1), None, [1], {1}, {1: 1}, date(2024, 1, 1), "2024-01-01"]
    values += [Constant(1, "integer"), Constant(1, "duration"), Script(function="a:b"), Script(function="a:c")]
    assert len(set(map(fingerprint, values))) == len(values)


def test_neither_the_order_of_a_set_or_mapping_nor_a_repr_matters():
    assert fingerprint({"a": 1, ("b",): {8, 0}}) == fingerprint({("b",): {0, 8}, "a": 1})
    one, other = (dataclass(type("Part", (), {"__annotations__": {"a": int}}), repr=shown) for shown in (True, False))
    assert fingerprint(one(1)) == fingerprint(other(1))


def test_a_value_without_an_explicit_form_is_refused():
    with pytest.raises(TypeError, match="object has no fingerprint"):
        fingerprint(object())


def test_a_builds_fingerprint_follows_the_engine_and_the_period_starts_but_not_the_time(monkeypatch):
    before = build_fingerprint(Periods())
    assert build_fingerprint(Periods(now=5)) == before
    with monkeypatch.context() as patch:
        patch.setattr(module, "ENGINE_VERSION", module.ENGINE_VERSION + 1)
        assert build_fingerprint(Periods()) != before
    monkeypatch.setattr(Periods, "starts", Periods().starts.clone().scatter(20_000, 0))
    monkeypatch.setattr(module, "_starts_digest", module._starts_digest.__wrapped__)
    assert build_fingerprint(Periods()) != before


def test_definitions_keep_the_identity_that_the_first_release_gave_them():
    assert stored_identity("{}") == "4720b3de75cf75f0"
