"""Measure the false-positive rate and the power of the tests of risk-adjusted metrics.

Prints a table of docs/results.md: `python scripts/false_findings_risk.py [--markets 1000]`.
"""

import argparse
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter

from olps_gym import backtest, make_agent, synthetic
from olps_gym.arrays import Floats
from olps_gym.comparison.criteria import CRITERIA, GROWTH
from olps_gym.comparison.leaderboard import Leaderboard
from olps_gym.comparison.runs import AgentRuns

LENGTHS = (60, 120, 250, 1000, 2500)
METRICS = [name for name in CRITERIA if name != GROWTH]
RUNS = 9  # eight agents and the benchmark
MEAN, VOLATILITY = 4e-4, 0.01  # of a period's return: a Sharpe ratio of 0.63 on daily data
SHARED = 0.7  # of each run's variance, the share that is the market's
PLANTED = 6  # the planted gain in mean return, in standard errors of the return over the benchmark

# Such a function draws independent rows of (series, periods), with mean 0 and variance 1.
Noise = Callable[[Generator, tuple[int, int]], Floats]


def gaussian(random: Generator, shape: tuple[int, int]) -> Floats:
    return random.normal(size=shape)


def fat_tailed(random: Generator, shape: tuple[int, int]) -> Floats:
    """Student's t with 4 degrees of freedom."""
    return random.standard_t(4, shape) / math.sqrt(2)


def skewed(random: Generator, shape: tuple[int, int]) -> Floats:
    """A skewness of −1.4, from a gamma distribution."""
    return (2 - random.gamma(2, size=shape)) / math.sqrt(2)


def clustered(random: Generator, shape: tuple[int, int]) -> Floats:
    """The log of the volatility has a deviation of 0.4, and a half-life of 23 periods."""
    shocks, lasting = random.normal(size=shape), 0.97
    shocks[:, 1:] *= math.sqrt(1 - lasting**2)
    levels = lfilter([0.4], [1, -lasting], shocks)
    return np.asarray(random.normal(size=shape) * np.exp(levels - 0.4**2))


NOISES = {"Gaussian": gaussian, "Fat tails": fat_tailed, "Skewed": skewed, "Clustered": clustered}


class Rates(NamedTuple):
    """Shares of the simulated markets.

    Attributes:
        false_finding: Some agent is called better or worse, though all runs have one distribution.
        found: An agent that is made better is called so. For a ratio it gets a higher mean, and for
            a risk half the benchmark's exposure.
    """

    false_finding: float
    found: float


def measure(
    noise: Noise, periods: int, markets: int, metrics: Sequence[str], seed: int = 0
) -> dict[str, Rates]:
    """Test with any number of periods, also those at which a ranking gives no verdict."""
    random = np.random.default_rng([seed, periods])
    template = backtest(make_agent("equal-weight"), synthetic.noise(periods).blinded())
    template = replace(template, market=replace(template.market, expected=None), edge_share=None)

    def runs(returns: Floats) -> AgentRuns:
        return AgentRuns("", {0: [replace(template, growth=1 + returns)]})

    outcomes = np.zeros((markets, len(metrics), 2))
    for outcome in outcomes:
        market, *own = noise(random, (1 + RUNS, periods))
        returns = MEAN + VOLATILITY * (SHARED**0.5 * market + (1 - SHARED) ** 0.5 * np.array(own))
        gain = PLANTED * VOLATILITY * math.sqrt(2 * (1 - SHARED) / periods)
        benchmark, *agents = map(runs, returns)
        improved = {1: runs(returns[1] + gain), -1: runs(returns[1] / 2)}
        for row, name in zip(outcome, metrics, strict=True):
            board, better = _Unlimited(agents, benchmark, by=name), improved[CRITERIA[name].sign]
            row[0] = any(edge.sign for edge in board.advantages(agents).values())
            row[1] = board.advantages([better, *agents[1:]])[better].sign == 1
    return {name: Rates(*row) for name, row in zip(metrics, outcomes.mean(axis=0), strict=True)}


class _Unlimited(Leaderboard):
    def can_test(self, runs: AgentRuns) -> bool:
        return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--markets", type=int, default=1000, help="for each case and length")
    parser.add_argument("--metrics", nargs="+", choices=METRICS, default=METRICS)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    found = {
        name: [measure(noise, n, given.markets, given.metrics, given.seed) for n in LENGTHS]
        for name, noise in NOISES.items()
    }
    print("Percentages at", " / ".join(map(str, LENGTHS)), "periods.\n")
    print("| Metric | Noise | False positive | Found |\n|---|---|---|---|")
    for metric in given.metrics:
        for name, lengths in found.items():
            false = " / ".join(f"{100 * each[metric].false_finding:.1f}" for each in lengths)
            power = " / ".join(f"{100 * each[metric].found:.0f}" for each in lengths)
            print(f"| `{metric}` | {name} | {false} | {power} |")


if __name__ == "__main__":
    main()
