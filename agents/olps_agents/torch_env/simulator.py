"""The one copy of the accounting in tensors. The tests hold it equal to the compiled step."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from olps_agents.networks.panel import Panel
from olps_agents.torch_env.projection import hold, over, project, project_within
from olps_gym.accounting import costs
from olps_gym.accounting.frictions import BORROW, IMPACT, OVERNIGHT, ROOM
from olps_gym.accounting.terms import FEE
from olps_gym.envs.simulator import Simulator
from olps_gym.markets.status import TRADABLE

_LEAST_VALUE = 1e-18  # the square root in the impact has no gradient at 0


class Accounts(NamedTuple):
    """Any number of accounts. Their leading axes need only broadcast.

    Attributes:
        row: The next period to trade.
        first: The row at which each opened. No order is due until `delay` periods later.
        holdings: (..., assets), after drift.
        orders: (..., delay, assets), oldest first.
    """

    row: Tensor
    first: Tensor
    wealth: Tensor
    holdings: Tensor
    orders: Tensor


class Trade(NamedTuple):
    """One period of each account. The fee is a share of `value`, the wealth at the fill."""

    weights: Tensor
    change: Tensor
    fee: Tensor
    value: Tensor
    growth: Tensor


class TorchSimulator:
    """A `Simulator`'s arrays on a device, and the arithmetic that `TorchEnv` and training share.

    Attributes:
        unbounded: Whether nothing binds but the floor, the sum and the limit on shorts.
    """

    def __init__(self, simulator: Simulator, dtype: torch.dtype, device: torch.device) -> None:
        def tensor(array: Any) -> Tensor:
            return torch.as_tensor(array, dtype=dtype, device=device)

        tables, frictions = simulator.tables, simulator.frictions
        self.terms, self.layout = simulator.terms, tables.layout
        self.relatives, self.limits = tensor(simulator.relatives), tensor(simulator.limits)
        self.status = self._fill_status = torch.as_tensor(simulator.status, device=device)
        self._rates, self._bounds = self.limits[FEE], tensor(self.terms.bounds)
        self._extras = tensor(tables.extras)
        # A view, (closes, assets, window, channels), in which each close shares its past.
        self._windows = tensor(tables.windows).unfold(1, self.layout.window, 1).permute(1, 0, 3, 2)
        self._has_frictions = frictions is not None
        if frictions is not None:
            self._frictions = tensor(frictions.table)
            self._fill_status = torch.as_tensor(frictions.status, device=device)
        capped = self.terms.cap is not None and self.terms.cap < 1 + self.terms.short
        self.unbounded = not (capped or self.terms.participation or self._fill_status.any())

    def open(self, rows: Tensor, holdings: Tensor) -> Accounts:
        """Return accounts with a wealth of 1."""
        orders = holdings.unsqueeze(-2).expand(*holdings.shape[:-1], self.terms.delay, -1)
        return Accounts(rows, rows, torch.ones_like(holdings[..., 0]), holdings, orders)

    def trade(
        self, accounts: Accounts, action: Tensor, *, feasible: bool = False
    ) -> tuple[Accounts, Trade]:
        """Rebalance, pay the fee, and let the period's prices move the holdings.

        An action that is known to be `feasible` is spared the projection.
        """
        row, first, wealth, holdings, orders = accounts
        terms, relatives, value = self.terms, self.relatives[row], wealth
        idle = overnight = money = None  # idle: the accounts that make no trade
        if terms.delay:
            order = action if feasible else self._project(action, holdings, self.status[row])
            action, idle = orders[..., 0, :], row - first < terms.delay
            orders = torch.cat([orders, order.unsqueeze(-2)], -2)[..., 1:, :]
        if terms.fill == "open":
            moves = self._frictions[row, OVERNIGHT]
            overnight = (1 + (holdings * (moves - 1)).sum(-1)).relu()
            ruined = overnight == 0
            drifted = over(holdings * moves, overnight.unsqueeze(-1))
            holdings = torch.where(ruined.unsqueeze(-1), holdings, drifted)
            value, relatives = wealth * overnight, relatives / moves
            idle = ruined if idle is None else idle | ruined
        if terms.capital is not None:
            money = value.clamp(min=_LEAST_VALUE).unsqueeze(-1)

        weights = action
        if not feasible:
            reach = self._reach(row, money)
            weights = self._project(action, holdings, self._fill_status[row], reach)
        if idle is not None and idle.any():
            kept = hold(holdings, self._fill_status[row])
            weights = torch.where(idle.unsqueeze(-1), kept, weights)

        change = weights - holdings
        fees = costs.fee(self._rates, change)
        if money is not None:
            fees = fees + costs.impact(self._frictions[row, IMPACT], change, money)
        if terms.short:
            fees = fees + costs.borrow(self._frictions[row, BORROW], weights)

        fee, grown = fees.sum(-1), weights * relatives
        gross = grown.sum(-1).relu()
        growth = costs.share_kept(fee) * gross
        growth = growth if overnight is None else overnight * growth
        holdings = over(grown, gross.unsqueeze(-1))
        after = Accounts(row + 1, first, wealth * growth, holdings, orders)
        return after, Trade(weights, change, fee, value, growth)

    def panel(self, rows: Tensor) -> Panel:
        """Return the part of the observation at these closes that no action changes."""
        past = self._windows[rows]
        return Panel(past, self._extras[rows], self.status[rows] == TRADABLE)

    def _waiting(self, accounts: Accounts) -> Tensor:
        """Return the waiting orders as they are shown: the holdings, where there is none yet."""
        needed = torch.arange(self.terms.delay, 0, -1, device=accounts.row.device)
        placed = (accounts.row - accounts.first).unsqueeze(-1) >= needed
        return torch.where(placed.unsqueeze(-1), accounts.orders, accounts.holdings.unsqueeze(-2))

    def observe(self, accounts: Accounts) -> Tensor:
        """Return the flat observations of a batch of accounts."""
        panel, holdings = self.panel(accounts.row), accounts.holdings
        columns = [panel.past.flatten(-2), panel.extras]
        if self.terms.delay:
            columns.append(self._waiting(accounts).transpose(-2, -1))
        if self.terms.short:
            columns.append(torch.stack([panel.tradable.to(holdings.dtype), holdings], -1))
        else:
            columns.append(torch.where(panel.tradable, holdings, -1 - holdings).unsqueeze(-1))
        return torch.cat(columns, -1).flatten(-2)

    def _reach(self, row: Tensor, money: Tensor | None) -> Tensor | None:
        """Return how far `participation` lets each weight move, or None for any distance."""
        if money is None or self.terms.participation is None:
            return None
        room = self._frictions[row, ROOM]
        unlimited = room.isinf()  # kept out of the division, whose gradient would be NaN
        return torch.where(unlimited, room, room.masked_fill(unlimited, 0) / money)

    def _project(
        self, action: Tensor, holdings: Tensor, status: Tensor, reach: Tensor | None = None
    ) -> Tensor:
        if not self._has_frictions:
            return project(action, holdings, status, self.limits)
        reach = holdings.new_tensor(torch.inf) if reach is None else reach
        return project_within(action, holdings, status, self._bounds, self.terms.short, reach)
