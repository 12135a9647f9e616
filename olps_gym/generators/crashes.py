"""One rising asset that now and then crashes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from olps_gym import checks
from olps_gym.accounting.terms import Terms
from olps_gym.generators import bands
from olps_gym.generators.building import checked_volatility
from olps_gym.generators.policies import BestPolicy, ConstantMix
from olps_gym.generators.process import Paths, Process, Randoms, by_market, drawn_in_bulk, happens
from olps_gym.markets.market import Market


@drawn_in_bulk
def crashes(
    periods: int = 5000,
    *,
    drift: float = 0.0013,
    loss: float = 0.25,
    chance: float = 0.002,
    volatility: float = 0.01,
    seed: int = 0,
) -> Market:
    """One asset that gains `drift` a period, and also loses `loss` with probability `chance`.

    Trade it against `cash`. The best policy is a constant multiple of the wealth.
    """
    process = Crashes(
        drift=checks.number("drift", drift, -0.1, 0.1),
        loss=checks.number("loss", loss, 0, 0.99),
        chance=checks.number("chance", chance, 0, 1),
        assets=1,
        volatility=checked_volatility(volatility),
    )
    return process.market("crashes", periods, seed)


@dataclass(frozen=True, kw_only=True)
class Crashes(Process):
    """One asset with m = `drift`, which also loses `loss` with probability `chance`."""

    drift: Any
    loss: Any
    chance: Any

    def draw(self, randoms: Randoms, periods: int) -> Paths:
        shocks, spare = self._shocks(randoms, periods, 1)
        drift, loss, chance = map(by_market, (self.drift, self.loss, self.chance))
        moves = shocks + drift + np.log1p(-loss) * happens(spare, chance)
        return self._paths(moves, np.full_like(moves, drift + np.log1p(-chance * loss)))

    def best_policy(self, terms: Terms, periods_per_year: float) -> BestPolicy | None:
        differ = terms.has_mandate or isinstance(terms.borrow, tuple)
        if terms.cash is None or terms.spread.any() or differ:
            return None
        stake = self._best_stake(terms, periods_per_year)
        return ConstantMix([stake, 1 - stake])

    def _best_stake(self, terms: Terms, periods_per_year: float) -> float:
        """Return the multiple of the wealth in the asset with the greatest mean log growth."""
        nodes, chances = bands.normal_nodes(15)
        calm = np.exp(self.drift + self.volatility * nodes - self.volatility**2 / 2)
        outcomes = np.concatenate([calm, calm * (1 - self.loss)])
        chances = np.concatenate([chances * (1 - self.chance), chances * self.chance])
        least, most = terms.constraints().bounds()
        low, high = max(least[0], -terms.short), min(most[0], 1 + terms.short)
        interest, borrow = (1 + terms.cash_rate) ** (1 / periods_per_year), terms.borrow_rates[0]
        for _ in range(3):  # the growth is concave, so each grid narrows the next
            stakes = np.linspace(low, high, 201)
            owed = np.maximum(-stakes, stakes - 1).clip(min=0) * borrow / periods_per_year
            gross = (np.outer(stakes, outcomes - interest) + interest) * (1 - owed[:, None])
            best = int((np.log(gross.clip(min=1e-300)) @ chances).argmax())
            low, high = stakes[max(best - 1, 0)], stakes[min(best + 1, 200)]
        return float(stakes[best])
