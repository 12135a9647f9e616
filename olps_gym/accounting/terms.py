"""The terms of trade that every agent in a comparison shares."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from olps_gym import checks
from olps_gym.arrays import Floats
from olps_gym.errors import InputError
from olps_gym.markets import timeline
from olps_gym.markets.market import Market
from olps_gym.markets.status import ABSENT

DEFAULT_COST = 0.001
MAX_DELAY = 1000
CASH = "cash"

# Rows of `Terms.limits`.
FLOOR, CAP, FEE = range(3)

Cost = float | Sequence[float] | Mapping[str, float]


def default_floor(assets: int) -> float:
    """Return 5%, or less where that would tie up more than half of the money."""
    return min(0.05, 0.5 / assets)


@dataclass(frozen=True)
class Terms:
    """Checked terms for one market.

    Attributes:
        assets: The names of what can be held; "cash" comes last where there is a cash asset.
        floor: The least weight of each tradable asset, cash apart.
        cap: The greatest weight of each asset, cash apart.
        cost: The fee as a share of the money moved: one number, or one for each asset.
        cash: The cash asset's yearly rate, or None where there is none.
        delay: How many periods pass between a decision and its trade.
    """

    assets: tuple[str, ...]
    floor: float
    cap: float
    cost: float | tuple[float, ...]
    cash: float | None
    delay: int

    @classmethod
    def on(
        cls,
        market: Market,
        floor: float | None = None,
        cost: Cost = DEFAULT_COST,
        cap: float = 1.0,
        cash: float | None = None,
        delay: int = 0,
    ) -> Terms:
        """Check the terms against a market, and fill in the default floor."""
        count = market.n_assets
        floor = default_floor(count) if floor is None else checks.number("floor", floor, 0)
        if count * floor >= 1:
            raise InputError(
                f"floor {floor:g} leaves nothing to decide: with {count} assets it must be "
                f"below 1/{count} = {1 / count:.6g}"
            )
        cap = checks.number("cap", cap, floor, 1)
        if cash is None:
            _check_cap(market, cap)
        else:
            cash = checks.number("cash, a yearly rate such as 0.02,", cash, -0.5, 1)
            if CASH in market.assets:
                raise InputError(f"{market.name} already has an asset named {CASH!r}: rename it")
        assets = market.assets if cash is None else (*market.assets, CASH)
        delay = checks.whole("delay", delay, 0, MAX_DELAY)
        return cls(assets, floor, cap, _checked_cost(cost, market.assets), cash, delay)

    @property
    def keywords(self) -> dict[str, Any]:
        """These terms as options of `backtest`."""
        return {name: value for name, value in vars(self).items() if name != "assets"}

    @property
    def limits(self) -> Floats:
        """Each asset's floor, cap and fee on one side of a trade, as three rows."""
        limits = np.zeros((3, len(self.assets)))
        limits[CAP] = 1.0
        risky = slice(None) if self.cash is None else slice(-1)
        limits[FLOOR, risky] = self.floor
        limits[CAP, risky] = self.cap
        limits[FEE, risky] = np.asarray(self.cost) / 2
        return limits

    def __str__(self) -> str:
        least, most = (percent(float(pick(self.cost))) for pick in (np.min, np.max))
        cost = least if least == most else f"{least} to {most}"
        parts = [f"floor {percent(self.floor)}", f"cost {cost}"]
        if self.cap < 1:
            parts.append(f"cap {percent(self.cap)}")
        if self.cash is not None:
            parts.append(f"cash at {percent(self.cash)}")
        if self.delay:
            parts.append(f"delay {self.delay}")
        return ", ".join(parts)


def percent(share: float) -> str:
    return f"{100 * share:.4g}%"


def per_asset(what: str, given: Any, assets: tuple[str, ...], low: float, high: float) -> Floats:
    """Return one number for each asset, from a sequence in their order or a mapping by name."""
    if isinstance(given, Mapping | pd.Series):
        named = {checks.known("asset", str(name), assets): value for name, value in given.items()}
        if missing := [asset for asset in assets if asset not in named]:
            raise InputError(f"{what} has no value for {', '.join(missing)}")
        given = [named[asset] for asset in assets]
    if np.shape(given) != (len(assets),):
        raise InputError(f"{what} needs one number for each of {len(assets)} assets, not {given!r}")
    pairs = zip(assets, given, strict=True)
    return np.array([checks.number(f"{what} of {name}", value, low, high) for name, value in pairs])


def _checked_cost(cost: Any, assets: tuple[str, ...]) -> float | tuple[float, ...]:
    if isinstance(cost, Mapping) or np.ndim(cost) > 0:
        return tuple(per_asset("cost", cost, assets, 0, 1).tolist())
    return checks.number("cost", cost, 0, 1)


def _check_cap(market: Market, cap: float) -> None:
    listed = (market.status[:-1] != ABSENT).sum(axis=1)
    short = np.flatnonzero((listed > 0) & (listed * cap < 1 - 1e-12))
    if len(short):
        count, close = listed[short[0]], timeline.label(market.closes[short[0]])
        when = "" if count == market.n_assets else f" listed on {close}"
        raise InputError(
            f"cap {cap:g} cannot be met by the {count} assets{when}: raise it to at least "
            f"1/{count} = {1 / count:.6g}, or add a cash asset with cash=0"
        )
