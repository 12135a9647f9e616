import math

import numpy as np
import pytest

from olps_gym import backtest, load_market
from olps_gym.evaluation.backtest import Scripted
from olps_gym.evaluation.metrics import performance


@pytest.mark.parametrize(
    ("wealth", "drawdown"), [([1, 5, 4, 3, 2], 0.6), ([1, 2, 3], 0), ([1, 0.7, 2], 0.3)]
)
def test_drawdown_runs_from_the_peak_so_far(wealth, drawdown):
    growth = np.array(wealth[1:]) / wealth[:-1]
    assert performance(growth, 1)["max_drawdown"] == pytest.approx(drawdown)


def test_metrics_by_hand():
    found = performance(np.array([1.1, 0.9, 1.2, 1.0]), 4)
    deviation = math.sqrt((0.05**2 + 0.15**2 + 0.15**2 + 0.05**2) / 3)
    assert found == pytest.approx(
        {
            "annual_growth": 0.188,
            "log_growth": math.log(1.188),
            "volatility": 2 * deviation,
            "sharpe": 2 * 0.05 / deviation,
            "sortino": 2 * 0.05 / 0.05,
            "max_drawdown": 0.1,
            "calmar": 1.88,
            "cvar": 0.1,
        }
    )


def test_ratios_without_risk_are_undefined():
    found = performance(np.full(10, 1.01), 252)
    assert all(math.isnan(found[name]) for name in ("sharpe", "sortino", "calmar"))


@pytest.mark.parametrize("every", [1, 5, "W-FRI", "ME"])
def test_growth_is_annualised_by_the_real_frequency(every):
    market = load_market("sectors").resample(every)
    result = backtest(Scripted(np.zeros((len(market), 5))), market)
    years = (market.closes[-1] - market.closes[0]).days / 365.25
    assert (1 + result.metrics["annual_growth"]) ** years == pytest.approx(result.final_wealth)
