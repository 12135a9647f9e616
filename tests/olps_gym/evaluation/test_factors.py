"""`Result.regress`, against statsmodels' own regression and planted loadings."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from olps_baselines import EqualWeight
from olps_gym import InputError, Market, backtest

DAYS = pd.bdate_range("2015-12-31", "2019-12-31")
HEAD = (
    "This file was created by CMPT_ME_BEME_RETS using the 202412 CRSP database.\r\n"
    "The 1-month TBill return is from Ibbotson and Associates, Inc.\r\n\r\n"
)
FOOT = "\r\nCopyright 2024 Kenneth R. French\r\n"


@pytest.fixture(scope="module")
def factors():
    moves = np.random.default_rng(0).normal(0.0002, 0.008, (len(DAYS), 2)).round(4)
    return pd.DataFrame(moves, DAYS, ["Mkt-RF", "SMB"]).assign(RF=0.0001)


@pytest.fixture(scope="module")
def market(factors):
    noise = np.random.default_rng(1).normal(0, 0.002, len(DAYS))
    returns = 0.0004 + factors @ np.array([0.7, -0.3, 1]) + noise
    return Market.from_prices(pd.DataFrame({"FUND": (1 + returns).cumprod(), "FLAT": 1.0}))


def run(market):
    return backtest(EqualWeight([1, 0]), market, floor=0, cost=0)


def by_month(returns):
    return (1 + returns).resample("ME").prod()[1:] - 1


def assert_as_in_statsmodels(found, returns, factors, lags, per_year):
    design = sm.add_constant(factors.drop(columns="RF").loc[returns.index])
    excess = returns - factors["RF"][returns.index]
    fit = sm.OLS(excess.to_numpy(), design).fit(cov_type="HAC", cov_kwds={"maxlags": lags})
    scale = [per_year, 1, 1]
    assert list(found.index) == ["alpha", "Mkt-RF", "SMB"]
    expected = {"estimate": fit.params * scale, "error": fit.bse * scale, "t": fit.tvalues}
    assert list(found) == list(expected)
    np.testing.assert_allclose(found, pd.DataFrame(expected), rtol=1e-9)


def test_it_equals_statsmodels_and_finds_what_was_planted(market, factors):
    returns, per_year = market.relatives["FUND"] - 1, market.periods_per_year
    found = run(market).regress(factors)
    assert_as_in_statsmodels(found, returns, factors, 6, per_year)
    assert_as_in_statsmodels(run(market).regress(factors, lags=20), returns, factors, 20, per_year)
    assert (abs(found["estimate"] - [0.0004 * per_year, 0.7, -0.3]) < 3 * found["error"]).all()


@pytest.mark.parametrize("monthly", [{"run"}, {"factors"}, {"run", "factors"}])
def test_the_shorter_periods_are_compounded(market, factors, monthly):
    result = run(market.resample("ME") if "run" in monthly else market)
    found = result.regress(by_month(factors) if "factors" in monthly else factors)
    returns = (market.relatives["FUND"]).resample("ME").prod() - 1
    assert_as_in_statsmodels(found, returns, by_month(factors), 3, 12)


def published(factors, form):
    lines = (
        f"{day:{form}}" + "".join(f",{100 * x:8.2f}" for x in row)
        for day, *row in factors.itertuples()
    )
    return f",{','.join(factors)}\r\n" + "\r\n".join(lines) + "\r\n"


def test_fama_and_frenchs_files_are_read_as_they_publish_them(market, factors, tmp_path):
    months = by_month(factors).round(4)
    years = "\r\n Annual Factors: January-December \r\n" + published(months[11::12], "  %Y")
    for table, text in (
        (factors, published(factors, "%Y%m%d")),
        (months, published(months, "%Y%m") + years),
    ):
        (path := tmp_path / "F-F_Research_Data_Factors.CSV").write_text(
            HEAD + text + FOOT, newline=""
        )
        pd.testing.assert_frame_equal(run(market).regress(path), run(market).regress(table))


def test_a_file_of_one_factor_under_prose_with_commas(market, factors, tmp_path):
    prose = "This file was created by a program.\r\nIt sorts NYSE, AMEX, and NASDAQ stocks.\r\n\r\n"
    text = prose + published(factors[["SMB"]], "%Y%m%d") + FOOT
    (path := tmp_path / "momentum.CSV").write_text(text, "utf-8-sig", newline="")
    pd.testing.assert_frame_equal(run(market).regress(path), run(market).regress(factors["SMB"]))


def test_a_monthly_run_needs_every_day_of_daily_factors(market, factors):
    with pytest.raises(InputError, match="no value for 2016-05-19"):
        run(market.resample("ME")).regress(factors.drop(DAYS[100]))


def test_months_may_be_dated_by_their_first_day_or_be_periods(market, factors):
    months = by_month(factors)
    expected, periods = run(market).regress(months), months.to_period("M")
    for same in (periods, periods.to_timestamp(), months[::-1]):
        pd.testing.assert_frame_equal(run(market).regress(same), expected)


def test_a_neutral_book_is_not_charged_the_riskless_rate_twice(market, factors):
    class Idle:
        def reset(self, view):
            pass

        def act(self, view):
            return np.array([0.5, -0.5, 1])

    terms = {"short": 1, "exposure": 0, "cost": 0, "borrow": 0}
    poor, rich = (backtest(Idle(), market, cash=r, **terms).regress(factors) for r in (0, 0.05))
    pd.testing.assert_frame_equal(poor, rich)
    assert poor.loc["Mkt-RF", "estimate"] == pytest.approx(0.35, abs=0.01)


def test_percent_must_be_announced(market, factors):
    with pytest.raises(InputError, match="kind='percent'"):
        run(market).regress(100 * factors)
    found = run(market).regress(100 * factors, kind="percent")
    pd.testing.assert_frame_equal(found, run(market).regress(factors))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda f: f.drop(DAYS[100]), "no value for 2016-05-19"),
        (lambda f: f.mask(f.eq(f.iloc[100])[["SMB"]].reindex_like(f).eq(True), -99.99), "no value"),
        (lambda f: f[:"2018"], "no value for 2019-01-01.*to 2018-12-31"),
        (lambda f: f.reset_index(drop=True), "indexed by date"),
        (lambda f: f.assign(twice=2 * f["SMB"]), "sum of the others"),
        (lambda f: pd.concat([f, f[:1]]), "two rows for 2015-12-31"),
        (lambda f: f.to_numpy(), "DataFrame"),
    ],
)
def test_faulty_factors_are_refused(market, factors, change, cause):
    with pytest.raises(InputError, match=cause):
        run(market).regress(change(factors))


def test_weekly_closes_cannot_meet_monthly_factors(market, factors):
    with pytest.raises(InputError, match="give daily ones"):
        run(market.resample("W-FRI")).regress(by_month(factors))
