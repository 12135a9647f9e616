"""The usual measures of a run, from each period's net growth."""

import math

import numpy as np

from olps_gym.arrays import Floats
from olps_gym.envs.rewards import RUIN
from olps_gym.evaluation.regression import regressed

_NO_RISK = 1e-12  # below this, a deviation or a drawdown is rounding


def log_growths(growth: Floats) -> Floats:
    """Return each period's log growth; ruin gives −inf."""
    with np.errstate(divide="ignore"):
        return np.log(growth)


def finite_log_growths(growth: Floats) -> Floats:
    """Like `log_growths`, but ruin counts as a finite loss, so that runs can be subtracted."""
    return np.maximum(log_growths(growth), RUIN)


def drawdowns(path: Floats) -> Floats:
    """Return the share lost since the highest wealth so far, given the log wealth from 0."""
    lost: Floats = 0.0 - np.expm1(path - np.maximum.accumulate(np.maximum(path, 0.0)))
    return lost


def performance(
    growth: Floats,
    periods_per_year: float,
    riskless: Floats | float = 1.0,
    worst: float | None = None,
    traded: int | None = None,
) -> dict[str, float]:
    """Return the yearly measures. A ratio without any risk to divide by is NaN.

    Args:
        growth: Each period's wealth after over wealth before.
        periods_per_year: The market's frequency.
        riskless: The growth that Sharpe and Sortino ratios are measured above.
        worst: The deepest drawdown, if it is known at more closes than these.
        traded: The periods until the account ended. Counted as flat, the later ones would hide the
            risk, so they count only for the growth.
    """
    log_growth = float(log_growths(growth).mean()) * periods_per_year
    with np.errstate(over="ignore"):
        annual_growth = float(np.expm1(log_growth))
    growth, excess, root = (
        growth[:traded],
        (growth - riskless)[:traded],
        math.sqrt(periods_per_year),
    )
    downside = math.sqrt(np.mean(np.minimum(excess, 0.0) ** 2))
    worst = float(drawdowns(np.cumsum(log_growths(growth))).max()) if worst is None else worst
    return {
        "annual_growth": annual_growth,
        "log_growth": log_growth,
        "volatility": _deviation(growth) * root,
        "sharpe": _ratio(float(excess.mean()), _deviation(excess)) * root,
        "sortino": _ratio(float(excess.mean()), downside) * root,
        "max_drawdown": worst,
        "calmar": _ratio(annual_growth, worst),
        "cvar": 1 - float(np.sort(growth)[: tail_count(len(growth))].mean()),
    }


def tail_count(periods: int) -> int:
    """Return how many periods make the worst 5%."""
    return math.ceil(periods / 20)


def relative_performance(
    excess: Floats, benchmark: Floats, periods_per_year: float
) -> dict[str, float]:
    """Return the measures against a benchmark, from its excess returns and ours."""
    active, centred = excess - benchmark, benchmark - benchmark.mean()
    is_risky = _deviation(benchmark) > _NO_RISK
    beta = float(excess @ centred / (centred @ centred)) if is_risky else math.nan
    # Against cash, all excess return is alpha.
    alpha = excess.mean() - (beta if is_risky else 1.0) * benchmark.mean()
    return {
        "alpha": float(alpha) * periods_per_year if len(active) > 1 else math.nan,
        "beta": beta,
        "tracking_error": _deviation(active) * periods_per_year**0.5,
        "information_ratio": _ratio(float(active.mean()), _deviation(active))
        * periods_per_year**0.5,
        "win_rate": float((active > _NO_RISK).mean()),
    }


def alpha_error(excess: Floats, benchmark: Floats, periods_per_year: float) -> float:
    """Return the standard error of the alpha of `relative_performance`."""
    factors = benchmark[:, None][:, : int(_deviation(benchmark) > _NO_RISK)]
    return float(regressed(excess, factors)[1][0]) * periods_per_year


def _deviation(values: Floats) -> float:
    return float(values.std(ddof=1)) if len(values) > 1 else math.nan


def _ratio(gain: float, risk: float) -> float:
    return gain / risk if risk > _NO_RISK else math.nan
