"""Rates by date, for cash and for the Sharpe ratio."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import olps_agents
import olps_gym
from olps_gym import InputError, backtest, compare, load_market, make_agent
from olps_gym.studies import Study, load_study, run_study

FRENCH = Path(__file__).parents[1] / "reading/price_files/side_tables/factors_fixed_width.txt"
DAYS = pd.bdate_range("2010-12-31", "2012-12-31")


@pytest.fixture(scope="module")
def market():
    moves = np.random.default_rng(0).normal(0, 0.01, (len(DAYS), 3)).cumsum(axis=0)
    return load_market(pd.DataFrame(100 * np.exp(moves), DAYS, ["ELM", "FIR", "OAK"]))


@pytest.fixture(scope="module")
def rates():
    days = pd.bdate_range("2010-01-01", "2014-01-01")
    return pd.Series(np.random.default_rng(1).uniform(0.01, 0.08, len(days)).round(4), days)


def by_hand(rates):
    years = np.diff(DAYS).astype("m8[D]").astype(float) / 365.25
    return (1 + rates[DAYS[:-1]].to_numpy()) ** years


class InCash:
    def reset(self, view):
        self.seen = []

    def act(self, view):
        self.seen.append(view.terms)
        return np.eye(len(view.weights))[-1]


def held_in_cash(market, cash, **options):
    return backtest(InCash(), market, cash=cash, floor=0, cost=0, **options)


def test_cash_earns_the_rate_that_was_known_when_each_period_began(market, rates):
    assert held_in_cash(market, rates).growth == pytest.approx(by_hand(rates), rel=1e-13)


def test_an_environment_pays_the_same(market, rates):
    env = olps_gym.PortfolioEnv(market, cash=rates, floor=0, cost=0, window=0)
    env.reset(seed=0)
    rewards = [env.step(np.eye(4)[-1])[1] for _ in range(5)]
    assert np.exp(rewards) == pytest.approx(by_hand(rates)[:5], rel=1e-12)


def test_a_constant_series_is_that_number(market, rates):
    number, series = (held_in_cash(market, cash) for cash in (0.03, 0 * rates + 0.03))
    assert series.growth == pytest.approx(number.growth, rel=1e-13)


def test_a_resampled_market_earns_the_rates_between_its_closes(market, rates):
    monthly = held_in_cash(market.resample("ME"), rates)
    assert monthly.final_wealth == pytest.approx(by_hand(rates).prod(), rel=1e-12)
    assert monthly.replay(delay=1).growth[1:] == pytest.approx(monthly.growth[1:], rel=1e-12)


def test_riskless_changes_the_ratios_and_no_trade(market, rates):
    plain, above = (backtest(make_agent("pamr"), market, riskless=r) for r in (None, rates))
    excess = plain.growth - by_hand(rates)
    sharpe = excess.mean() / excess.std(ddof=1) * market.periods_per_year**0.5
    assert above.metrics["sharpe"] == pytest.approx(sharpe, rel=1e-10)
    assert np.array_equal(above.growth, plain.growth) and not above.terms.has_cash


def test_no_agent_sees_a_later_rate(market, rates):
    later = rates.mask(rates.index >= DAYS[300], 0.2)
    one, other = InCash(), InCash()
    for agent, given in ((one, rates), (other, later)):
        backtest(agent, market, cash=given, riskless=given)
    assert one.seen[:301] == other.seen[:301] and one.seen[301] != other.seen[301]
    assert all(0.01 <= terms.cash <= 0.08 and terms.riskless is None for terms in one.seen)


def test_a_trainer_gets_only_the_rates_of_its_rows(market, rates):
    given = []

    def trainer(market, **options):
        given.append(options)
        return make_agent("equal-weight")

    compare([trainer], market, test_from=300, cash=rates, riskless=rates[DAYS[300] :])
    assert "riskless" not in given[0] and max(given[0]["cash"]) == str(DAYS[300].date())
    assert given[0]["cash"][str(DAYS[300].date())] == "unknown"


def test_an_agent_that_learned_under_rates_by_date_is_saved(market, rates, tmp_path):
    agent = olps_agents.train("eiie", [market[:200], market[200:300]], cash=rates, steps=2)
    agent.save(tmp_path / "agent")
    runs = [
        backtest(each, market, start=300, cash=rates).final_wealth
        for each in (agent, olps_agents.load(tmp_path / "agent"))
    ]
    assert runs[0] == runs[1]
    with pytest.raises(InputError, match="give cash"):
        olps_gym.next_weights(agent, market)


def test_a_study_keeps_its_rates_and_says_which_it_used(market, rates, tmp_path):
    study = Study(markets=[market], agents=["pamr"], riskless=rates, figures=False)
    before = run_study(study, tmp_path, jobs=1).ranking().table
    after = load_study(tmp_path).ranking()
    tested = backtest(make_agent("pamr"), market, start=len(market) // 2, riskless=rates)
    assert after.table.sharpe["pamr"] == before.sharpe["pamr"] == tested.metrics["sharpe"]
    for file in ("ranking.md", "ranking.tex", "ranking.csv", "results.csv", "report.html"):
        assert re.search(r"riskless rate 4\.\d\d\\?% on average", (tmp_path / file).read_text())


@pytest.mark.parametrize(
    ("terms", "said"),
    [({}, "0%"), ({"cash": 0.02}, "that of cash"), ({"cash": 0.02, "riskless": 0.03}, "3%")],
)
def test_every_table_names_the_riskless_rate(market, terms, said):
    assert f"riskless rate {said}" in compare(["pamr"], market, **terms).to_markdown()


@pytest.mark.parametrize("term", ["cash", "riskless"])
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda rates: 100 * rates, "seems to be in percent"),
        (lambda rates: 0 * rates - 0.4, "seems to be in percent"),
        (lambda rates: rates.rename("RF"), "each period's return"),
        (lambda rates: 2, "for 2 percent, write 0.02"),
        (lambda rates: rates[:"2012-06"], "no rate for .* between 2012-07-12 and 2012-12-31"),
        (lambda rates: rates["2011-02":], "no rate for .* between 2011-01-03 and 2011-02-01"),
        (lambda rates: rates.drop(rates["2012-03":"2012-03"].index), "no rate for .* 2012-03-13"),
        (lambda rates: rates.mask(rates.index.year == 2012), "no rate for"),
        (lambda rates: pd.concat([rates, rates[:1] / 2]), "two rates for 2010-01-01"),
        (lambda rates: rates.reset_index(drop=True), "indexed by dates"),
    ],
)
def test_bad_rates_are_refused(market, rates, term, spoil, cause):
    with pytest.raises(InputError, match=f"{term} .*{cause}"):
        compare(["pamr"], market, test_from=0, **{term: spoil(rates)})


def test_rates_by_date_need_dates(rates):
    with pytest.raises(InputError, match="has no dates"):
        held_in_cash(load_market("djia"), rates)


def test_a_schedule_holds_each_rate_until_the_next(market):
    steps = {"2010-01-01": 0.01, "2012-01-02": 0.05, "2013-01-01": "unknown"}
    wealth = 1.01 ** (367 / 365.25) * 1.05 ** (364 / 365.25)
    assert held_in_cash(market, steps).final_wealth == pytest.approx(wealth, rel=1e-12)


@pytest.mark.parametrize(
    ("header", "write", "missing", "option"),
    [
        ("observation_date,DTB3", lambda rate: f"{100 * rate:.2f}", "", ""),
        ("DATE,DGS3MO", lambda rate: f"{100 * rate:.2f}", ".", ""),
        ("observation_date,DTB3", lambda rate: f"{rate:.4f}", "", "(unit=fraction)"),
        ("date,DTB3", lambda rate: f"{100 * rate:.3f}", "", ""),
        ("day,rate", lambda rate: f"{rate:.4f}", "", ""),
        ("day,rate", lambda rate: f"{rate:.2%}", "", ""),
        ("day,rate", lambda rate: f"{rate:.2%}", "", "(unit=percent)"),
        ("day,rate", lambda rate: f"{100 * rate:.2f}", "", "(unit=percent)"),
    ],
)
def test_a_file_gives_the_same_rates(market, rates, tmp_path, header, write, missing, option):
    holiday = rates.index == "2011-07-04"
    cells = np.where(holiday, missing, rates.map(write))
    lines = [f"{day.date()},{cell}" for day, cell in zip(rates.index, cells, strict=True)]
    (file := tmp_path / "rates.csv").write_text("\n".join([header, *lines]))
    expected = by_hand(rates.mask(holiday).ffill())
    assert held_in_cash(market, f"{file}{option}").growth == pytest.approx(expected, rel=1e-12)


def test_another_file_in_percent_is_refused(market, rates, tmp_path):
    (100 * rates).rename("yield").rename_axis("day").to_csv(tmp_path / "rates.csv")
    with pytest.raises(InputError, match=r"unit=percent"):
        held_in_cash(market, tmp_path / "rates.csv")


def test_low_rates_under_freds_header_are_not_guessed_at(market, rates, tmp_path):
    rates.rename("DTB3").rename_axis("observation_date").to_csv(tmp_path / "rates.csv")
    with pytest.raises(InputError, match="may be in percent or not"):
        held_in_cash(market, tmp_path / "rates.csv")


@pytest.mark.parametrize("by", ["sharpe", "sortino"])
@pytest.mark.parametrize("cash", [0.0, 0.1])
def test_cash_has_no_ratio_above_another_riskless_rate(market, rates, by, cash):
    terms = {"against": "cash", "cash": cash, "by": by, "test_from": 0}
    ranking = compare(["pamr", "fixed-mix(at_risk=0)"], market, riskless=rates, floor=0, **terms)
    table, plain = ranking.table, compare(["pamr"], market, floor=0, **terms).table
    assert table[by].drop("pamr").isna().all() and table.finding["pamr"] != "better"
    assert table.difference["pamr"] == pytest.approx(table[by]["pamr"])
    for name in ("alpha", "alpha_low"):
        assert table[name]["pamr"] == pytest.approx(plain[name]["pamr"])


def test_cash_earns_frenchs_monthly_returns(market):
    every_day = market.relatives.cumprod().resample("D").ffill()["2011-01-31":]
    months = load_market(100 * every_day).resample("ME")
    written = pd.read_csv(FRENCH, sep=r"\s+", skiprows=3).RF.loc[201102:201212]
    assert held_in_cash(months, FRENCH).growth == pytest.approx(1 + written / 100, rel=1e-12)


def test_cash_earns_frenchs_daily_returns(market, rates, tmp_path):
    table = pd.DataFrame({"Mkt-RF": np.resize([-1.0, 1.0], len(rates)), "RF": rates / 4})
    rows = table.to_csv(date_format="%Y%m%d")
    (file := tmp_path / "daily.csv").write_text(rows)
    with pytest.raises(InputError, match="may be in percent or not"):
        held_in_cash(market, file)
    file.write_text(f"This file was created from invented numbers.\n\n{rows}")
    table.RF.to_csv(alone := tmp_path / "alone.csv", index_label="date")
    expected = 1 + table.RF[DAYS[1:]] / 100
    for given in (file, f"{alone}(unit=percent)"):
        assert held_in_cash(market, given).growth == pytest.approx(expected, rel=1e-12)


def test_tracking_error_is_the_deviation_of_the_active_return(market):
    own, other = (backtest(make_agent(name), market) for name in ("pamr", "equal-weight"))
    deviation = np.std(own.growth - other.growth, ddof=1) * market.periods_per_year**0.5
    assert own.against(other)["tracking_error"] == pytest.approx(deviation)
