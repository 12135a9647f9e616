import numpy as np
import pytest
from numpy.testing import assert_allclose

from olps_baselines import make
from olps_gym import Market, backtest


def after(name, *percents, params=None, **options):
    """Trade the period that follows these rows of returns in percent."""
    relatives = 1 + np.array([*percents, np.zeros(len(percents[0]))]) / 100
    return backtest(make(name, **params or {}), Market.from_relatives(relatives), **options)


def favourite(result):
    if result.turnover[-1] == 0:
        return None
    assert_allclose(sorted(result.held[-1]), [0.1, 0.1, 0.1, 0.1, 0.6])
    return result.held[-1].argmax()


@pytest.mark.parametrize(
    ("name", "returns", "expected"),
    [
        ("panic-seller", [-3, -2, -1, -2, -2], 2),
        ("panic-seller", [-3, -1.999, 5, -2, -2], None),
        ("panic-seller", [-3, -2, -1.001, -2, -2], None),
        ("panic-seller", [0, -5, 1, 1, 0], 2),
        ("panic-seller", [-9, 0, 9, 0, 0], None),
        ("performance-chaser", [0, 0, 0, 1.5, 0], 3),
        ("performance-chaser", [0, 0, 0, 1.499, 0], None),
        ("performance-chaser", [-4, -4, -2.5, -4, -9], 2),
        ("performance-chaser", [5, 5, 0, 0, 0], None),
        ("dip-buyer", [0, 0, -1, 0, -2], 4),
        ("dip-buyer", [0, 0, 0, 0, -1.999], None),
        ("dip-buyer", [0, 0, -1.001, 0, -2], None),
        ("dip-buyer", [-5, -5, 0, 0, 0], None),
    ],
)
def test_each_trigger_at_its_boundary(name, returns, expected):
    result = after(name, returns, start=1, holdings=[0.15, 0.4, 0.15, 0.15, 0.15])
    assert favourite(result) == expected


def test_the_first_of_equal_holdings_is_the_largest():
    assert favourite(after("panic-seller", [-3, 0, 1, 0, 0], start=1)) == 2
    assert favourite(after("panic-seller", [0, -3, 1, 0, 0], start=1)) is None


def test_the_cutoffs_are_parameters():
    params = {"loss": 0.005, "margin": 0.002, "share": 0.8}
    result = after("dip-buyer", [0, -0.5, -0.3], params=params)
    assert_allclose(result.held[-1], [0.1, 0.8, 0.1])


@pytest.mark.parametrize("delay", [0, 1])
def test_an_idle_rule_holds_or_returns_to_its_last_target(delay):
    rows = [[5, 0, 0, 0, 0], *[[1, -1, 0, 0, 0]] * 3]
    held = after("performance-chaser", *rows, delay=delay)
    assert held.turnover[1 + delay] > 0.3 and not held.turnover[2 + delay :].any()
    back = after("performance-chaser", *rows, params={"when_idle": "rebalance"}, delay=delay)
    assert_allclose(back.held[-1], [0.6, 0.1, 0.1, 0.1, 0.1])


def test_a_rebalancing_panic_seller_judges_by_its_target():
    rows = [[-1, 9, 0, 0, 0], [-3, 0, 1, 0, 0]]
    assert favourite(after("panic-seller", *rows)) is None
    assert favourite(after("panic-seller", *rows, params={"when_idle": "rebalance"})) == 2


def test_an_asset_without_a_return_neither_wins_nor_blocks(from_paths):
    nan = np.nan
    prices = np.array([[100, 100, 100, nan], [90, 95, 90, 100], [90, 95, 90, 100]])
    result = backtest(make("performance-chaser"), from_paths(prices))
    assert_allclose(result.held[-1], [0.4 / 3, 0.6, 0.4 / 3, 0.4 / 3])
