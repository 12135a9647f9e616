"""The statistics behind a verdict. All resampling is seeded."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from arch.bootstrap import MCS, StationaryBootstrap
from scipy import optimize, stats

from olps_gym.arrays import Flags, Floats

LEVEL = 0.05
LEAST_PERIODS = 30
_REPLICATES = 2000
_ROUNDING = 1e-6  # yearly log growth that only rounding explains


def interquartile_mean(values: Floats | Sequence[float]) -> Floats:
    """Return the mean of the middle half, along the last axis; of under four values, of all."""
    return np.asarray(stats.trim_mean(values, 0.25, axis=-1))


def seed_interval(values: Floats) -> tuple[float, float]:
    """Return a 95% bootstrap interval on the interquartile mean over seeds."""
    draws = np.random.default_rng(0).choice(values, (_REPLICATES, len(values)))
    low, high = np.quantile(interquartile_mean(draws), [LEVEL / 2, 1 - LEVEL / 2])
    return float(low), float(high)


@dataclass(frozen=True)
class Edge:
    """Yearly log growth above the benchmark.

    Attributes:
        value: The estimate.
        low, high: Its 95% interval, taken alone; NaN with too few periods.
        sign: 1 or −1 if it differs from zero after the correction for many comparisons, else 0.
    """

    value: float
    low: float = math.nan
    high: float = math.nan
    sign: int = 0


def edges(leads: Sequence[Floats], level: float = LEVEL) -> list[Edge]:
    """Judge each agent's lead over the benchmark by a paired stationary bootstrap.

    Every replicate draws the same blocks of periods for all agents, and each agent's seeds anew.
    The correction is Romano and Wolf's step-down on the largest |t|.

    Args:
        leads: For each agent, (seeds, periods) values whose mean is its yearly lead.
        level: The chance of calling any agent different when none is.
    """
    values = np.array([interquartile_mean(lead.mean(axis=1)) for lead in leads])
    values[np.abs(values) < _ROUNDING] = 0.0
    periods = leads[0].shape[1]
    if periods < LEAST_PERIODS:
        return [Edge(float(value)) for value in values]

    replicates, random = max(_REPLICATES, round(20 / level)), np.random.default_rng(0)
    runs = np.concatenate(leads)
    bootstrap = StationaryBootstrap(_block_length(periods), np.arange(periods), seed=random)
    means = np.array(
        [
            runs @ np.bincount(rows, minlength=periods)
            for (rows,), _ in bootstrap.bootstrap(replicates)
        ]
    )
    drawn = np.empty((replicates, len(leads)))
    ends = np.cumsum([len(lead) for lead in leads])
    for k, own in enumerate(np.split(means / periods, ends[:-1], axis=1)):
        seeds = random.integers(own.shape[1], size=own.shape)
        drawn[:, k] = interquartile_mean(np.take_along_axis(own, seeds, axis=1))

    errors = np.maximum(drawn.std(axis=0), _ROUNDING)
    differs = _step_down(np.abs(values) / errors, np.abs(drawn - values) / errors, level)
    lows, highs = np.quantile(drawn, [LEVEL / 2, 1 - LEVEL / 2], axis=0)
    signs = np.sign(values).astype(int) * differs
    return [
        Edge(*row) for row in zip(*(a.tolist() for a in (values, lows, highs, signs)), strict=True)
    ]


def _step_down(observed: Floats, by_chance: Floats, level: float) -> Flags:
    rejected = np.zeros(len(observed), np.bool_)
    while not rejected.all():
        bar = np.quantile(by_chance[:, ~rejected].max(axis=1), 1 - level)
        more = ~rejected & (observed > bar)
        if not more.any():
            break
        rejected |= more
    return rejected


def confidence_set(growths: Floats) -> Flags:
    """Return which rows of (agents, periods) are in the 95% model confidence set."""
    means, periods = growths.mean(axis=1), growths.shape[1]
    if periods < LEAST_PERIODS:
        return np.ones(len(growths), np.bool_)
    # Agents whose difference never varies cannot be tested, so the best of them stands for all.
    alike = np.array([(growths - row).std(axis=1) < 100 * _ROUNDING for row in growths])
    leader = np.where(alike, means, -np.inf).argmax(axis=1)
    included = np.unique(leader)
    if len(included) > 1:
        search = MCS(-growths[included].T, LEVEL, block_size=_block_length(periods), seed=0)
        search.compute()
        included = included[np.array(search.included, dtype=int)]
    level: Flags = means > means[leader] - 100 * _ROUNDING
    return np.isin(leader, included) & level


def _block_length(periods: int) -> int:
    return round(math.cbrt(periods))


def sharpe_per_period(returns: Floats) -> float:
    spread = float(returns.std(ddof=1)) if len(returns) > 1 else 0.0
    return float(returns.mean()) / spread if spread > 1e-12 else math.nan


def luckiest_sharpe(trials: int, variance: float) -> float:
    """Return the expected best of `trials` Sharpe ratios whose true values are all zero."""
    if trials < 2:
        return 0.0
    near, far = stats.norm.isf(1 / trials), stats.norm.isf(1 / (trials * math.e))
    return math.sqrt(variance) * float((1 - np.euler_gamma) * near + np.euler_gamma * far)


def deflated_sharpe(returns: Floats, hurdle: float) -> float:
    """Return the chance that the true Sharpe ratio exceeds `hurdle`, both per period.

    With `luckiest_sharpe` as the hurdle, this is the deflated Sharpe ratio of Bailey and López de
    Prado (Journal of Portfolio Management, 2014).
    """
    sharpe = sharpe_per_period(returns)
    if math.isnan(sharpe) or len(returns) < LEAST_PERIODS:
        return math.nan
    skew, kurtosis = stats.skew(returns), stats.kurtosis(returns, fisher=False)
    variance = (1 - skew * sharpe + (kurtosis - 1) / 4 * sharpe**2) / (len(returns) - 1)
    return float(stats.norm.cdf((sharpe - hurdle) / math.sqrt(max(variance, 1e-300))))


def break_even(lead_at: Callable[[float], float]) -> float:
    """Return the cost at which a lead falls to zero: NaN if there is none, inf if it never does."""
    if not lead_at(0.0) > _ROUNDING:
        return math.nan
    return math.inf if lead_at(0.99) > 0 else float(optimize.brentq(lead_at, 0.0, 0.99))
