"""The statistics behind a verdict. All resampling is seeded."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special, stats

from olps_gym.arrays import Flags, Floats
from olps_gym.comparison.batch_means import (
    ROUNDING,
    BatchMeans,
    block_count,
    critical_value,
    sign_flips,
)
from olps_gym.evaluation.regression import CRITICAL_VALUE

LEVEL = 0.05
LEAST_PERIODS = 30


def interquartile_mean(values: Floats | Sequence[float]) -> Floats:
    """Return the mean of the middle half, along the last axis; of under four values, of all."""
    ordered = np.sort(values, axis=-1)
    middle = ordered[..., _middle_half(ordered.shape[-1])].mean(axis=-1)
    return np.where(np.isnan(ordered[..., -1]), np.nan, middle)


def _middle_half(count: int) -> slice:
    return slice(count // 4, count - count // 4)


def seed_interval(values: Floats) -> tuple[float, float]:
    """Return Student's 95% interval on the interquartile mean of two or more seeds."""
    middle, margin = float(interquartile_mean(values)), seed_margin(values, LEVEL)
    return middle - margin, middle + margin


def alpha_interval(by_seed: Floats, error: float, periods: int) -> tuple[float, float]:
    """Return the 95% interval on the typical alpha, over periods and seeds."""
    if periods < LEAST_PERIODS:
        return math.nan, math.nan
    middle = float(interquartile_mean(by_seed))
    margin = math.hypot(CRITICAL_VALUE * error, seed_margin(by_seed, LEVEL))
    return middle - margin, middle + margin


def seed_margin(values: Floats, level: float) -> float:
    if len(values) < 2:
        return 0.0
    # In a normal sample, what trimming changes is independent of the mean, so the variances add.
    variance = values.var(ddof=1) / len(values) + (interquartile_mean(values) - values.mean()) ** 2
    return student(level, len(values)) * math.sqrt(variance)


def student(level: float, samples: int) -> float:
    return -float(special.stdtrit(samples - 1, level / 2))


@dataclass(frozen=True)
class Edge:
    """By how much an agent is better than the benchmark, in growth or in another metric.

    Attributes:
        value: The estimate.
        low, high: Its 95% interval over periods and seeds, taken alone; NaN with too few periods.
        sign: 1 or −1 if it differs from zero after the correction for many comparisons, else 0.
        too_few_seeds: The number of seeds, if only the variation between them keeps it from being
            significant; else 0.
    """

    value: float
    low: float = math.nan
    high: float = math.nan
    sign: int = 0
    too_few_seeds: int = 0


def excess_over(own: Floats, benchmark: Floats) -> Floats:
    """Return each seed's values less the benchmark's. Its variation over seeds is included."""
    paired = len(own) in (1, len(benchmark))
    return np.asarray(own - (benchmark if paired else benchmark.mean(axis=0)))


def edges(excesses: Sequence[Floats], level: float = LEVEL) -> list[Edge]:
    """Test each agent's excess growth over the benchmark against noise from periods and seeds.

    The two margins of error add in quadrature, each with its own critical value (Banerjee, 1961).

    Args:
        excesses: For each agent, (seeds, periods) values whose mean is its yearly excess growth.
        level: The chance of calling any agent different when none is.
    """
    series = np.array([_middle_seeds(excess).mean(axis=0) for excess in excesses])
    values, periods = series.mean(axis=1), series.shape[1]
    values[np.abs(values) < ROUNDING] = 0.0
    if periods < LEAST_PERIODS:
        return [Edge(value) for value in values.tolist()]
    seeds = [excess.mean(axis=1) for excess in excesses]

    def with_seeds(margins: Floats, level: float) -> Floats:
        return np.hypot(margins, [seed_margin(own, level) for own in seeds])

    blocks = block_count(periods, LEVEL)
    means, critical = BatchMeans(series, blocks), student(LEVEL, blocks)
    # The margin over seeds already includes the noise that is specific to each seed, which must not
    # count twice.
    shared = np.array([_shared_error(excess, blocks) for excess in excesses]) / means.error
    lows = values - with_seeds(shared * means.margin(critical, -1), LEVEL)
    highs = values + with_seeds(shared * means.margin(critical, 1), LEVEL)

    # A chance draw of seeds can cause a false positive only for an agent that is significant over
    # the periods, so only those agents count in the correction.
    stands_out = np.abs(values) > critical * means.error
    at_risk = np.count_nonzero(stands_out & [len(own) > 1 for own in seeds])
    over_periods = _step_down(series, level)
    differs = np.abs(values) > with_seeds(over_periods, level / max(int(at_risk), 1))
    signs = differs * ((lows > 0).astype(int) - (highs < 0))
    too_few = (
        np.isfinite(over_periods) * (signs == 0) * [len(own) * (len(own) > 1) for own in seeds]
    )
    columns = values, lows, highs, signs, too_few
    return [Edge(*row) for row in zip(*(each.tolist() for each in columns), strict=True)]


def _middle_seeds(excess: Floats) -> Floats:
    """Return the rows whose means make the interquartile mean."""
    return excess[np.argsort(excess.mean(axis=1), kind="stable")[_middle_half(len(excess))]]


def _shared_error(excess: Floats, blocks: int) -> float:
    """Return the standard error that more seeds would not shrink; of one seed, all of it."""
    middle = excess.mean(axis=0)
    whole, *own = BatchMeans(np.vstack([middle, excess - middle]), blocks).error ** 2
    unshared = np.mean(own) / (len(excess) - 1) if len(excess) > 1 else 0.0
    return math.sqrt(max(whole - unshared, ROUNDING**2))


def _step_down(series: Floats, level: float) -> Floats:
    """Return the margin that each series' mean exceeded, or inf if it does not differ from zero.

    This is Romano and Wolf's step-down on the largest |t|. All series get the same sign flips.
    """
    blocks = block_count(series.shape[1], level)
    means = BatchMeans(series, blocks)
    by_chance = means.flipped(sign_flips(blocks, level))
    exceeded = np.full(len(series), np.inf)
    while (left := np.isinf(exceeded)).any():
        critical = critical_value(by_chance[left].max(axis=0), level)
        margins = means.margin(critical, -np.sign(means.mean))
        more = left & (np.abs(means.mean) > margins)
        if not more.any():
            break
        exceeded[more] = margins[more]
    return exceeded


def confidence_set(growths: Floats) -> Flags:
    """Return which rows of (agents, periods) are in the 95% model confidence set.

    This is the procedure of Hansen, Lunde and Nason (Econometrica, 2011) on the largest |t| of any
    pair, with sign flips of blocks in place of their bootstrap.
    """
    agents, periods = growths.shape
    included = np.ones(agents, np.bool_)
    if periods < LEAST_PERIODS:
        return included
    blocks = block_count(periods, LEVEL)
    behind = [BatchMeans(growths - own, blocks) for own in growths]
    t = np.array([gaps.mean / gaps.error for gaps in behind])

    # The order of elimination needs no flips, so each pair is flipped once, from the last back.
    order, left = [], list(range(agents))
    while left:
        order.append(left.pop(int(t[np.ix_(left, left)].max(axis=1).argmax())))
    signs = sign_flips(blocks, LEVEL)
    largest, criticals = np.zeros(len(signs)), np.empty(agents)
    for k in reversed(range(agents)):
        largest = np.maximum(largest, behind[order[k]].flipped(signs)[order[k:]].max(axis=0))
        criticals[k] = max(critical_value(largest, LEVEL), 1)  # for agents equal but for rounding

    for agent, critical in zip(order, criticals, strict=True):
        gaps = behind[agent]
        if not (included & (gaps.mean > gaps.margin(critical, -1))).any():
            break
        included[agent] = False
    return included


def expected_max_sharpe(trials: int, periods: int) -> float:
    """Return the expected best of `trials` Sharpe ratios per period whose true values are zero.

    Each then has variance 1/periods. The spread between real agents would count their skill and
    their fees as noise.
    """
    if trials < 2:
        return 0.0
    near, far = stats.norm.isf(1 / trials), stats.norm.isf(1 / (trials * math.e))
    return float((1 - np.euler_gamma) * near + np.euler_gamma * far) / math.sqrt(periods)


def deflated_sharpe(returns: Floats, threshold: float) -> float:
    """Return the chance that the true Sharpe ratio exceeds `threshold`, both per period.

    With `expected_max_sharpe` as the threshold, this is the deflated Sharpe ratio of Bailey and
    López de Prado (Journal of Portfolio Management, 2014).
    """
    if len(returns) < LEAST_PERIODS or not (spread := returns.std(ddof=1)) > 1e-12:
        return math.nan
    sharpe = returns.mean() / spread
    skew, kurtosis = stats.skew(returns), stats.kurtosis(returns, fisher=False)
    variance = (1 - skew * sharpe + (kurtosis - 1) / 4 * sharpe**2) / (len(returns) - 1)
    return float(stats.norm.cdf((sharpe - threshold) / math.sqrt(max(variance, 1e-300))))


def break_even(edge_at: Callable[[float], float]) -> float:
    """Return the cost at which the edge falls to zero: NaN without an edge, inf if never."""

    def excess(cost: float) -> float:  # where the fees ruin both sides, no edge is left
        return float(np.nan_to_num(edge_at(cost), nan=-1, posinf=1, neginf=-1))

    if not excess(0.0) > ROUNDING:
        return math.nan
    return math.inf if excess(0.99) > 0 else float(optimize.brentq(excess, 0.0, 0.99))
