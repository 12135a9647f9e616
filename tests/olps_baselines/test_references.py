"""Every reference figure, at its own tolerance."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from olps_baselines import make
from olps_baselines.reproduction.comparison import Comparison, Reproduction
from olps_baselines.reproduction.references import SECTOR_FUNDS, references
from olps_gym import InputError, Market, backtest, load_market

FIGURES = references()
HEAVY = {"corn", "corn-u", "corn-k", "bk", "bnn", "anticor", "anticor-2", "up"}


def case(figure):
    marks = []
    if figure.agent in HEAVY and figure.market in ("nyse-o", "nyse-n", "tse"):
        marks.append(pytest.mark.slow)
    if figure.obstacle:
        marks.append(pytest.mark.xfail(strict=True, raises=AssertionError, reason=figure.obstacle))
    words = (figure.table, figure.agent, figure.market, figure.cost, figure.offset)
    return pytest.param(figure, marks=marks, id="-".join(map(str, words)).replace(" ", "-"))


def authors_figure(agent, market):
    (figure,) = (f for f in FIGURES if (f.agent, f.market) == (agent, market) and f.obstacle)
    return figure


@pytest.fixture(scope="module")
def reproduction():
    return Reproduction()


@pytest.fixture(scope="module")
def experiment(sector_funds):
    return Reproduction(sector_funds)


@pytest.mark.parametrize("figure", [case(f) for f in FIGURES if f.market != SECTOR_FUNDS])
def test_figure(figure, reproduction):
    comparison = reproduction.compare(figure)
    if figure.obstacle and comparison.failed:
        pytest.fail(f"{comparison.difference:.1e} is more than rounding can explain")
    assert comparison.met, f"ours is {comparison.ours!r}"


@pytest.mark.parametrize("figure", [case(f) for f in FIGURES if f.market == SECTOR_FUNDS])
def test_sector_experiment(figure, experiment):
    comparison = experiment.compare(figure)
    assert comparison.met, f"ours is {comparison.ours!r}"


def ratios_of_prices_in_cents(relatives):
    """Find each asset's first price, the least at which all its prices are whole cents."""
    paths = np.vstack([np.ones(relatives.shape[1]), relatives.cumprod(axis=0)])
    prices = []
    for path in paths.T:
        cents = np.arange(1, 20_000)[:, None] * path[:30]
        first = 1 + np.argmax(np.abs(cents - cents.round()).max(axis=1) < 1e-6)
        prices.append((first * path).round() / 100)
    return np.transpose(prices)[1:] / np.transpose(prices)[:-1]


@pytest.mark.parametrize(
    ("agent", "market"),
    [
        ("anticor", "djia"),
        ("anticor-2", "djia"),
        ("anticor", "msci"),
        pytest.param("anticor", "tse", marks=pytest.mark.slow),
        pytest.param("anticor-2", "tse", marks=pytest.mark.slow),
    ],
)
def test_anticor_meets_the_authors_figure_once_the_last_bit_is_theirs(agent, market):
    bundled = load_market(market).values
    original = bundled.round(6) if market == "tse" else ratios_of_prices_in_cents(bundled)
    assert np.abs(original - bundled).max() < 2e-15
    result = backtest(make(agent), Market.from_relatives(original), floor=0, cost=0)
    assert Comparison(authors_figure(agent, market), result.final_wealth).met


def test_no_table_lost_a_row():
    assert sorted(Counter(figure.table for figure in FIGURES).values()) == [22, 32, 34, 74, 102]


def test_a_published_figure_allows_one_unit_of_its_last_digit():
    allowed = {f.theirs: f.allowed for f in FIGURES if f.table == "Published"}
    assert [allowed[5.14e15], allowed[14.50], allowed[3.0800]] == pytest.approx([1e13, 0.01, 1e-4])


def test_an_obstacle_excuses_only_a_small_miss():
    figure = authors_figure("anticor", "djia")
    assert not Comparison(figure, figure.theirs * 1.001).failed
    assert Comparison(figure, figure.theirs * 1.02).failed
    assert Comparison(figure, float("nan")).failed
    assert Comparison(replace(figure, obstacle=""), figure.theirs * 1.001).failed


def test_the_experiment_refuses_prices_that_end_early(sector_funds):
    with pytest.raises(InputError, match="2026-08-28"):
        Reproduction(load_market(sector_funds)[:-3])
