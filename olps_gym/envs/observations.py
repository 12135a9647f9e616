"""What a policy sees: a flat float32 vector that reshapes to (assets, features)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from olps_gym import checks
from olps_gym.accounting.period import ROW, block, is_order
from olps_gym.arrays import Codes, Floats, Singles
from olps_gym.compiling import inlined
from olps_gym.envs import trend_features, user_features
from olps_gym.envs.copying import copy_windows
from olps_gym.markets.market import Market
from olps_gym.markets.status import TRADABLE

KINDS = ("returns", "bandit")
DEFAULT_WINDOW = 20
MAX_WINDOW = 10_000
RETURN_SCALE = 20.0
RETURN_BOUND = 10.0


def return_table(relatives: Floats, window: int) -> Singles:
    """Return each asset's log returns on the fixed scale, as a row that opens with `window` 0s."""
    table = np.zeros((relatives.shape[1], window + len(relatives)), np.float32)
    with np.errstate(divide="ignore"):
        table[:, window:] = np.clip(RETURN_SCALE * np.log(relatives), -RETURN_BOUND, RETURN_BOUND).T
    return table


@dataclass(frozen=True)
class Layout:
    """How many numbers of each kind an asset has in the observation, before its holding."""

    window: int
    extras: int = 0
    delay: int = 0

    @property
    def width(self) -> int:
        return self.window + self.extras + self.delay + 1


@dataclass(frozen=True, eq=False)
class ObservationTables:
    """Everything observable that does not depend on the agent, laid out for copying.

    Attributes:
        returns: (assets, window + periods); the window at close t starts at column t.
        extras: (closes, assets, features), each row known at its close.
        names: What each of an asset's numbers is.
        bounds: (2, features): the least and the greatest of each.
    """

    returns: Singles
    extras: Singles
    names: tuple[str, ...]
    bounds: Singles
    layout: Layout

    @classmethod
    def build(
        cls,
        market: Market,
        relatives: Floats,
        status: Codes,
        delay: int,
        *,
        observation: str = "returns",
        window: int | None = None,
        asset_features: Any = None,
        market_features: Any = None,
        trust_features: bool = False,
    ) -> ObservationTables:
        """Build the tables. `relatives` and `status` are the market's, plus cash if any."""
        bandit = checks.known("observation", observation, KINDS) == "bandit"
        if window is None:
            window = 0 if bandit else DEFAULT_WINDOW
        window = checks.whole("window", window, 0, MAX_WINDOW)
        periods, assets = relatives.shape

        columns: list[tuple[str, Floats, float]] = []
        if bandit:
            compute = trend_features.trend_features
            trends = np.stack([compute(relatives[:t], status[t]) for t in range(periods + 1)])
            columns += [(name, trends[..., k], 1.0) for k, name in enumerate(trend_features.NAMES)]
        own = user_features.aligned(market, asset_features, market_features, trust_features)
        for name, values, per_asset in own:
            cash = assets - market.n_assets if per_asset else 0
            columns.append((name, np.pad(values, ((0, 0), (0, cash))), user_features.BOUND))
        extras = np.zeros((periods + 1, assets, len(columns)), np.float32)
        for k, (_, values, _) in enumerate(columns):
            extras[..., k] = values

        slots = [(f"return[-{age}]", -RETURN_BOUND, RETURN_BOUND) for age in range(window, 0, -1)]
        slots += [(name, -bound, bound) for name, _, bound in columns]
        slots += [(f"order[{wait}]", 0.0, 1.0) for wait in range(delay)]
        slots.append(("holding", -2.0, 1.0))
        names, low, high = zip(*slots, strict=True)
        bounds, layout = np.array([low, high], np.float32), Layout(window, len(columns), delay)
        return cls(return_table(relatives, window), extras, names, bounds, layout)

    @property
    def size(self) -> int:
        return len(self.returns) * len(self.names)

    def space(self) -> Box[Any]:
        low, high = np.tile(self.bounds, len(self.returns))
        return Box(low, high, dtype=np.float32)


@inlined
def observe(
    account: Floats, status: Codes, returns: Singles, extras: Singles, out: Singles
) -> None:
    """Write the account's observation into `out`."""
    close, assets = int(account[ROW]), len(returns)
    window, extra = returns.shape[1] - len(status) + 1, extras.shape[2]
    width = window + extra + 1
    if width * assets < len(out):  # there are waiting orders; otherwise spare the division
        width = len(out) // assets
    holdings, now = block(account, 0, assets), status[close]
    copy_windows(returns, close, window, out, width)
    for i in range(assets):
        # An asset that cannot be traded shows −1 − holding, so the shape never depends on gaps.
        holding = holdings[i]
        out[np.uint64(i * width + width - 1)] = holding if now[i] == TRADABLE else -1.0 - holding
    for k in range(extra):
        for i in range(assets):
            out[i * width + window + k] = extras[close, i, k]
    for wait in range(width - window - extra - 1):
        order = block(account, 2 + wait, assets)
        for i in range(assets):
            weight = order[i] if is_order(order) else holdings[i]
            out[i * width + window + extra + wait] = weight
