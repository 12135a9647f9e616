"""Ranking, tuning and testing by a risk-adjusted metric."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from olps_gym import InputError, Range, backtest, compare, load_market, make_agent, synthetic
from olps_gym.comparison import risk_bootstrap
from olps_gym.comparison.criteria import CRITERIA
from olps_gym.studies import Study, load_study, run_study

RISKS = "cvar", "max_drawdown"
FREE = {"cash": 0, "floor": 0, "cost": 0}


class Share:
    """Holds a share in the assets, equally, and the rest in cash."""

    tuning = {"share": Range(0.1, 1.0)}  # noqa: RUF012

    def __init__(self, share=0.5):
        self.share = share

    def reset(self, view):
        pass

    def act(self, view):
        count = len(view.weights) - 1
        return np.append(np.full(count, self.share / count), 1 - self.share)


@pytest.fixture(scope="module")
def market():
    return load_market("sectors")["2003":"2010"]


def ranked(market, by, **options):
    agents = {"all in": Share(1.0), "a third": Share(1 / 3), "pamr": "pamr"}
    return compare(agents, market, test_from=0, against=agents["all in"], by=by, **FREE | options)


@pytest.mark.parametrize("by", CRITERIA)
def test_agents_are_ordered_by_the_metric_and_their_difference_is_in_it(market, by):
    ranking = ranked(market, by)
    table = ranking.table
    assert (CRITERIA[by].sign * table[by]).round(6).is_monotonic_decreasing
    np.testing.assert_allclose(table.difference, table[by] - table[by]["all in"], atol=1e-9)
    assert (table.difference_low <= table.difference).all()
    assert (table.difference <= table.difference_high).all()
    np.testing.assert_allclose(table.edge, table.log_growth - table.log_growth["all in"], atol=1e-9)
    assert json.loads(ranking.to_json())["agents"][0]["by"] == by
    assert ranking.plot("ranks").axes[0].get_ylabel() == f"Rank by {CRITERIA[by].title}"


@pytest.mark.parametrize("by", RISKS)
def test_a_smaller_risk_is_better_though_it_grows_less(market, by):
    ranking = ranked(market, by)
    row = ranking.table.loc["a third"]
    assert (row["rank"], row.finding) == (1, "better") and row.edge < 0 and row.difference_high < 0
    assert "Significantly better than all in: a third" in ranking.verdict
    assert f"ranked by {CRITERIA[by].title}" in ranking.to_latex()
    assert ranking.to_markdown().count("]\\* |") == (ranking.table.finding != "none").sum()


@pytest.mark.parametrize("by", ["sharpe", "sortino"])
def test_leverage_alone_is_no_difference_in_a_ratio(market, by):
    row = ranked(market, by).table.loc["a third"]
    assert row.finding == "none" and row.difference_high - row.difference_low < 1e-4


@pytest.mark.parametrize("by", ["sharpe", "sortino"])
def test_pseudovalues_are_those_of_the_jackknife(by):
    market = synthetic.noise(2000)  # they agree to first order, so no period may be a crash
    run = backtest(make_agent("equal-weight"), market, riskless=0.03)
    count, own = len(run.growth), CRITERIA[by].pseudovalues(run)

    def ratio(excess):
        risk = excess.std(ddof=1) if by == "sharpe" else np.sqrt(np.mean(excess.clip(max=0) ** 2))
        return excess.mean() / risk * market.periods_per_year**0.5

    without = np.array([ratio(np.delete(run.excess, k)) for k in range(count)])
    jackknife = count * ratio(run.excess) - (count - 1) * without
    assert own.mean() == pytest.approx(run.metrics[by])
    assert own.std() == pytest.approx(jackknife.std(), rel=0.005)
    assert np.abs(own - jackknife).max() < 0.01 * np.abs(own).max()


@pytest.mark.parametrize("by", RISKS)
@pytest.mark.parametrize("periods", [60, 107])
def test_a_resample_has_the_metric_of_its_blocks(market, by, periods):
    run = backtest(make_agent("pamr"), market[:periods])
    starts = np.random.default_rng(periods).integers(periods, size=(5, 10))
    for own, found in zip(starts, risk_bootstrap._RESAMPLED[by](run.growth, starts), strict=True):
        rows = np.concatenate([np.arange((periods + k) // 10) + own[k] for k in range(10)])
        assert found == pytest.approx(replace(run, growth=run.growth[rows % periods]).metrics[by])


@pytest.mark.parametrize("by", CRITERIA)
def test_too_few_periods_get_a_rank_but_no_verdict(market, by):
    least = CRITERIA[by].least_periods
    short = ranked(market[: least - 1], by)
    assert f"at least {least} are needed" in short.verdict and short.table["rank"].notna().all()
    assert short.table.difference_low.isna().all() and (short.table.finding == "none").all()
    assert ranked(market[:least], by).table.difference_low.notna().all()


def test_against_cash_the_sharpe_ratio_itself_is_tested():
    market = synthetic.noise(8 * 252)  # the formula below is for independent returns
    ranking = compare([Share()], market, test_from=0, against="cash", by="sharpe", **FREE)
    row = ranking.table.loc["Share"]
    assert row.difference == pytest.approx(row.sharpe)
    margin = (row.difference_high - row.difference_low) / 2
    assert margin == pytest.approx(1.96 / 8**0.5, rel=0.15)  # of eight years


def test_an_account_that_was_stopped_is_not_tested(market):
    agents = {"all in": Share(1.0), "little": Share(0.1), "less": Share(0.05)}
    terms = FREE | {"drawdown_limit": 0.3, "test_from": 0, "by": "max_drawdown"}
    ranking = compare(agents, market, against=agents["little"], **terms)
    assert ranking.table.finding.to_dict() == {"less": "better", "little": "none", "all in": "none"}
    assert "Not tested" in ranking.verdict
    assert "No maximum drawdown is tested" in compare(agents, market, **terms).verdict


@pytest.mark.parametrize("by", RISKS)
def test_seeds_that_disagree_leave_a_risk_undecided(market, by):
    def by_seed(seed):
        return Share([0.1, 0.8][seed])

    ranking = compare([by_seed], market, test_from=0, seeds=2, against=Share(1.0), by=by, **FREE)
    assert "2 seeds are too few to judge by_seed" in ranking.verdict


def test_a_study_tunes_by_its_metric(tmp_path):
    def chosen(by):
        markets = [{"source": "sectors", "until": "1997"}]
        keys = {"trials": 6, "cash": 0, "floor": 0, "figures": False, "by": by}
        run_study(Study(markets=markets, agents=[Share], **keys), tmp_path, jobs=1)
        outcome = load_study(tmp_path)
        assert outcome.ranking().by == by
        return outcome.trials.assign(
            share=[json.loads(x).get("share") for x in outcome.trials.params]
        )

    growth, drawdown = chosen("log_growth"), chosen("max_drawdown")
    assert growth.share[growth.chosen].item() == growth.share.max()
    assert drawdown.share[drawdown.chosen].item() == drawdown.share.min()
    assert drawdown.validation_max_drawdown.idxmin() == drawdown.chosen.idxmax()
    assert (pd.read_csv(tmp_path / "ranking.csv").by == "max_drawdown").all()


def test_an_unknown_metric_is_refused_before_any_work(market):
    with pytest.raises(InputError, match="Did you mean 'sharpe'"):
        compare([lambda: 1 / 0], market, by="sharp")
    with pytest.raises(InputError, match=r"by: unknown metric to rank by 'calmar'.*max_drawdown"):
        Study(markets=["djia"], agents=["pamr"], by="calmar")


@pytest.mark.slow
@pytest.mark.parametrize("by", [name for name in CRITERIA if name != "log_growth"])
def test_false_findings_are_rare_at_the_fewest_periods(by, monkeypatch):
    monkeypatch.setattr(sys, "path", [str(Path(__file__).parents[3] / "scripts"), *sys.path])
    from false_findings_risk import clustered, measure

    found = measure(clustered, CRITERIA[by].least_periods, 300, [by], seed=1)[by]
    assert found.false_finding <= 0.05 + 2 * (0.05 * 0.95 / 300) ** 0.5
