import sys

import numpy as np
import pytest

from scorestream.features.targets.forecasting import METHODS, NoForecast, predict
from scorestream.features.targets.forecasts import forecast
from scorestream.query.parsing import parse_query
from tests.support.desk import Desk
from tests.support.sales import definitions, sales
from tests.support.web import bearer, client_of
from tests.targets import backtest

WEEK = [50.0, 60, 55, 58, 40, 5, 2]


@pytest.fixture
def without_statsmodels(monkeypatch):
    predict.cache_clear()
    monkeypatch.setitem(sys.modules, "statsmodels", None)
    yield
    predict.cache_clear()


@pytest.fixture
def desk(tmp_path, without_statsmodels):
    with Desk(tmp_path, definitions("targets: {t: {indicator: takings, start: 2024-06-02, value: 45}}")) as desk:
        yield desk


@pytest.mark.parametrize(
    ("series", "method"),
    [
        ([3.0] * 49, "naive"),
        (WEEK * 7, "seasonal_naive"),
        ([2.0 * day for day in range(49)], "linear"),
        ([value + day for day, value in enumerate(WEEK * 7)], "seasonal_trend"),
        ([value * 1e300 for value in WEEK * 7], "seasonal_naive"),
    ],
)
def test_the_simplest_method_that_fits_is_chosen(without_statsmodels, series, method):
    found = predict(tuple(series[:42]), 7, 7)
    assert found.method == method
    assert found.values == pytest.approx(series[42:])


@pytest.mark.parametrize("method", [name for name, method in METHODS.items() if method.extra])
def test_the_methods_from_statsmodels_follow_a_season(method):
    pytest.importorskip("statsmodels")
    noisy = np.array(WEEK * 8) + np.random.default_rng(1).normal(0, 1, 56)
    assert predict(tuple(noisy), 7, 7, method).values == pytest.approx(WEEK, abs=4)


@pytest.mark.parametrize("walks", [False, True])
def test_the_interval_holds_about_95_percent(without_statsmodels, walks):
    noise = np.random.default_rng(2).normal(0, 3, (100, 77))
    inside = []
    for series in noise.cumsum(axis=1) if walks else noise + WEEK * 11:
        found = predict(tuple(series[:70]), 7, 7)
        inside.append(abs(series[70:] - found.values) <= found.margins)
    assert 0.88 < np.mean(inside) < 0.99


def test_every_length_from_the_least_gives_finite_numbers(without_statsmodels):
    series = np.random.default_rng(3).normal(0, 1, 30)
    for season in (1, 2, 7, 24):
        for length in range(8, 30):
            found = predict(tuple(series[:length]), season, 40)
            assert np.isfinite(found.values).all()
            assert (np.diff(found.margins, prepend=0) >= 0).all()


def test_it_rests_on_ended_periods_since_the_first_record(desk):
    desk.collect(sales(WEEK * 5) + sales([1], "2024-06-01"))
    with desk.reader.snapshot() as snapshot:
        found = forecast(snapshot, parse_query(snapshot, "takings"))
        with pytest.raises(NoForecast, match="there are 7"):
            forecast(snapshot, parse_query(snapshot, "takings", last="2024-05-03"))
    assert (len(found.basis), found.points[0].name) == (35, "2024-06-01")
    assert [point.value for point in found.points] == pytest.approx(WEEK)


def test_what_was_never_negative_is_not_forecast_to_be(desk):
    desk.collect(sales(range(40, 0, -2)))
    with desk.reader.snapshot() as snapshot:
        assert forecast(snapshot, parse_query(snapshot, "takings")).points[-1][2:] == (0, 0, 0)


def test_the_command_and_the_route_work_without_statsmodels(desk, cli):
    desk.collect(sales([8] * 20))
    words = ("forecast", "takings", "--to", "2024-05-31", "--format", "csv")
    code, out, error = cli(*words, "--periods", "2", env=desk.env)
    assert (code, out.split()) == (0, ["period,value,low,high,target", "2024-06-01,8,8,8,", "2024-06-02,8,8,8,45"])
    assert "'naive'" in error
    for option, value, message in (
        ("--method", "stl", "scorestream[forecasts]"),
        ("--method", "linaer", "linear"),
        ("--periods", "0", "1 to 400"),
        ("--basis", "9999", "8 to 3,000"),
    ):
        code, _, error = cli(*words, option, value, env=desk.env)
        assert (code, message in error) == (2, True)
    with client_of(desk) as client:
        path, headers = "/api/indicators/takings/forecast", bearer(desk, "viewer", domains=["emea"])
        answer = client.get(path, headers=headers).json()
        assert (answer["method"], answer["total"], answer["rows"][0]["value"]) == ("naive", 7, 8)
        assert client.get(path, headers=bearer(desk, "viewer", domains=["apac"])).status_code == 400


@pytest.mark.skipif(not backtest.LOG.exists(), reason="the incident log is not here")
def test_it_beats_the_seasonal_naive_forecast_on_a_real_log(tmp_path, without_statsmodels):
    with backtest.real_desk(tmp_path) as desk:
        for indicator in ("new", "backlog", "average_age"):
            found = backtest.backtest(desk, indicator, *backtest.STEADY, step=2)
            assert found.days == 175
            assert found.error < found.seasonal_naive_error
            assert found.coverage > 0.85


@pytest.mark.parametrize("season", [2, 4, 7, 12, 13, 24])
def test_each_method_works_on_the_fewest_scores_that_it_accepts(season):
    for method in (method for method in METHODS.values() if method.is_installed):
        length = next(length for length in range(100) if method.fits(length, season))
        for series in (np.random.default_rng(4).random(length), np.ones(length), np.zeros(length)):
            assert np.isfinite(method.predict(series, season, 30)).all()
