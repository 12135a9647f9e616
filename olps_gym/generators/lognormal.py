"""Assets with constant means, volatilities and correlations: geometric Brownian motion."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from olps_gym import checks
from olps_gym.generators.building import (
    check_paired,
    checked_periods,
    generated_market,
    one_or_more,
    seeded,
)
from olps_gym.generators.process import Paths, Process, Randoms, by_effect, by_market, drawn_in_bulk
from olps_gym.markets.covariances import Covariances
from olps_gym.markets.market import Market
from olps_gym.markets.timeline import TRADING_DAYS


@drawn_in_bulk
def lognormal(
    periods: int = 5000,
    *,
    mean: float | Sequence[float] = (0.02, 0.07),
    volatility: float | Sequence[float] = (0.05, 0.18),
    correlation: float = 0.0,
    periods_per_year: float = TRADING_DAYS,
    seed: int = 0,
) -> Market:
    """Independent periods, whose log relatives are normal with a yearly mean of μ − σ²/2.

    `mean` (μ) and `volatility` (σ) are yearly, with one value for each asset. Every two assets have
    the same `correlation`.
    """
    means = tuple(checks.number("mean", each, -1, 1) for each in one_or_more(mean))
    risks = tuple(checks.number("volatility", each, 1e-6, 2) for each in one_or_more(volatility))
    check_paired("mean and volatility", means, risks)
    process = Lognormal(
        assets=len(means),
        mean=means,
        volatility=risks,
        correlation=checks.number("correlation", correlation, -1 / max(len(means) - 1, 1), 1),
        periods_per_year=checks.number("periods_per_year", periods_per_year, 0.1),
    )
    return process.market("lognormal", periods, seed)


@dataclass(frozen=True, kw_only=True)
class Lognormal(Process):
    mean: Any
    correlation: Any
    periods_per_year: Any

    def draw(self, randoms: Randoms, periods: int) -> Paths:
        normals = np.empty((count := len(randoms), periods, self.assets))
        for random, own in zip(randoms, normals, strict=True):
            random.standard_normal(out=own)
        # The correlation matrix has one eigenvalue for the assets' mean, and one for the rest.
        correlation, common = by_market(self.correlation), normals.mean(axis=2, keepdims=True)
        shocks = np.sqrt(1 - correlation) * (normals - common)
        shocks += np.sqrt((1 + (self.assets - 1) * correlation).clip(min=0)) * common
        years = 1 / by_market(self.periods_per_year)
        drifts = by_effect(self.mean, count)[:, None] * years
        deviations = by_effect(self.volatility, count)[:, None] * np.sqrt(years)
        relatives = np.exp(drifts - deviations**2 / 2 + deviations * shocks)
        return Paths(relatives, np.broadcast_to(drifts, relatives.shape))

    def market(self, name: str, periods: int, seed: int) -> Market:
        paths = self.draw([seeded(seed)], checked_periods(periods, self.assets))
        expected, deviations = np.exp(paths.drifts[0]), np.array(self.volatility)
        correlations = np.where(np.eye(self.assets), 1, self.correlation)
        of_logs = correlations * np.outer(deviations, deviations) / self.periods_per_year
        covariance = np.outer(expected[0], expected[0]) * np.expm1(of_logs)
        return generated_market(
            name,
            paths.relatives[0],
            expected,
            covariances=Covariances.of_matrices(covariance, *expected.shape),
            process=self,
            undated_periods_per_year=self.periods_per_year,
        )
