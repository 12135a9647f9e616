"""What a policy sees: a flat float32 vector that reshapes to (assets, features)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from olps_gym import checks
from olps_gym.accounting.period import ROW, block, delay_of, is_order
from olps_gym.accounting.terms import Terms
from olps_gym.arrays import Codes, Floats, Singles
from olps_gym.compiling import inlined
from olps_gym.envs import trend_features, user_features, windows
from olps_gym.envs.copying import copy_windows
from olps_gym.markets.market import Market
from olps_gym.markets.status import TRADABLE

KINDS = ("returns", "bandit", "bars")
DEFAULT_WINDOW = 20
MAX_WINDOW = 10_000


@dataclass(frozen=True)
class Layout:
    """How many numbers of each kind an asset has in the observation, before its holding.

    Attributes:
        window: The past periods, oldest first, each with `channels` numbers: its return first.
        extras: The other features.
        delay: The waiting orders.
        short: Whether a column says if the asset can be traded, and the holding is shown as it is.
    """

    window: int
    extras: int = 0
    delay: int = 0
    channels: int = 1
    short: bool = False

    @property
    def width(self) -> int:
        return self.window * self.channels + self.extras + self.delay + self.short + 1


@dataclass(frozen=True, eq=False)
class ObservationTables:
    """Everything observable that does not depend on the agent, laid out for copying.

    Attributes:
        windows: (assets, window + periods, channels); the window at close t starts at column t.
        extras: (closes, assets, features), each row known at its close.
        names: What each of an asset's numbers is.
        bounds: (2, features): the least and the greatest of each.
    """

    windows: Singles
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
        terms: Terms,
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

        channels = {"return": windows.scaled_logs(relatives)}
        if observation == "bars":
            channels |= windows.bar_channels(market, assets)
        most, huge = windows.BOUND, user_features.BOUND
        slots = [(f"{c}[-{age}]", -most, most) for age in range(window, 0, -1) for c in channels]
        slots += [(name, -bound, bound) for name, _, bound in columns]
        orders = [f"order[{wait}]" for wait in range(terms.delay)]
        if terms.short:
            slots += [(name, -huge, huge) for name in orders]
            slots += [("tradable", 0.0, 1.0), ("holding", -huge, huge)]
        else:
            slots += [(name, 0.0, 1.0) for name in orders] + [("holding", -2.0, 1.0)]
        names, low, high = zip(*slots, strict=True)
        layout = Layout(window, len(columns), terms.delay, len(channels), bool(terms.short))
        table = windows.table(list(channels.values()), window)
        return cls(table, extras, names, np.array([low, high], np.float32), layout)

    @property
    def size(self) -> int:
        return len(self.windows) * len(self.names)

    def space(self) -> Box[Any]:
        low, high = np.tile(self.bounds, len(self.windows))
        space: Box[Any] = Box(low, high, dtype=np.float32)
        vars(space)["layout"] = self.layout  # an RL library hands its policy only the space
        return space


@inlined
def observe(account: Floats, status: Codes, past: Singles, extras: Singles, out: Singles) -> None:
    """Write the account's observation into `out`."""
    close, assets = int(account[ROW]), len(past)
    periods, extra = past.shape[1] - len(status) + 1, extras.shape[2]
    window = periods * past.shape[2]
    width, delay, short = window + extra + 1, 0, False
    if width * assets < len(out):  # otherwise spare the divisions
        width, delay = len(out) // assets, delay_of(account, assets)
        short = width > window + extra + delay + 1
    holdings, now = block(account, 0, assets), status[close]
    copy_windows(past, close, periods, out, width)
    for i in range(assets):
        # An asset that cannot be traded shows −1 − holding, so the shape never depends on gaps.
        holding = holdings[i]
        out[np.uint64(i * width + width - 1)] = holding if now[i] == TRADABLE else -1.0 - holding
    for i in range(assets * short):  # a short would look just like that, so it gets a column
        out[i * width + width - 2], out[i * width + width - 1] = now[i] == TRADABLE, holdings[i]
    for k in range(extra):
        for i in range(assets):
            out[i * width + window + k] = extras[close, i, k]
    for wait in range(delay):
        order = block(account, 2 + wait, assets)
        for i in range(assets):
            weight = order[i] if is_order(order) else holdings[i]
            out[i * width + window + extra + wait] = weight
