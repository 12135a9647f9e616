"""A market under given options, ready for any number of accounts to trade on it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from olps_gym import checks
from olps_gym.accounting import period
from olps_gym.accounting.frictions import frictions_of
from olps_gym.accounting.terms import FLOOR, TERM_NAMES, Terms, per_asset
from olps_gym.arrays import Floats, Ints, Singles, read_only
from olps_gym.envs.observations import ObservationTables
from olps_gym.envs.options import OBSERVATION_OPTIONS, REWARD_OPTIONS, check_names, only
from olps_gym.envs.rewards import FIRST_SQUARE, Period, RewardFunction, reward_settings
from olps_gym.envs.stepping import observe_many
from olps_gym.errors import InputError
from olps_gym.markets.market import Market
from olps_gym.markets.status import ABSENT, TRADABLE
from olps_gym.spaces import Simplex


class Simulator:
    """Holds the market's arrays once. The state of an episode is a row in an accounts array."""

    def __init__(self, market: Market, options: Mapping[str, Any], first: int = 0) -> None:
        check_names(options)
        self.market = market
        self.options = dict(options)
        self.terms = Terms.on(market, first, **only(TERM_NAMES, options))
        self.n_assets = len(self.terms.assets)
        self.limits = self.terms.limits
        self.frictions = frictions_of(market, self.terms)
        reward = options.get("reward")
        self.reward_function: RewardFunction | None = reward if callable(reward) else None

        # Own, writable copies: a pickled environment then needs no second compilation.
        self.relatives, self.status = market.values.copy(), market.status.copy()
        if self.terms.cash is not None:
            interest = (1 + self.terms.cash) ** market.period_years
            self.relatives = np.column_stack([self.relatives, interest])
            self.status = np.pad(self.status, ((0, 0), (0, 1)), constant_values=TRADABLE)
        self.tables = ObservationTables.build(
            market,
            self.relatives,
            self.status,
            self.terms,
            **only(OBSERVATION_OPTIONS, options),
        )
        # The last arguments of the compiled steps.
        self.arrays = (
            self.relatives,
            self.status,
            self.limits,
            self.frictions,
            reward_settings(**only(REWARD_OPTIONS, options)),
            self.tables.windows,
            self.tables.extras,
        )

    def action_space(self) -> Simplex:
        return Simplex(
            self.n_assets, self.limits[FLOOR], self.terms.bounds[1], short=self.terms.short
        )

    def open_accounts(self, starts: Ints, ends: Ints | int, holdings: Any = None) -> Floats:
        """Return accounts with wealth 1, equally in every listed asset or in `holdings`."""
        assets = self.n_assets
        accounts = np.zeros((len(starts), period.account_width(assets, self.terms.delay)))
        accounts[:, period.ROW], accounts[:, period.END] = starts, ends
        accounts[:, period.WEALTH] = accounts[:, period.OF_PEAK] = 1.0
        accounts[:, period.SQUARE] = FIRST_SQUARE
        accounts[:, period.FIELDS + 2 * assets :: assets] = period.NO_TRADE
        if holdings is None:
            held = self.status[starts] != ABSENT
            held[~held.any(axis=1)] = True
            weights = held / held.sum(axis=1, keepdims=True)
        else:
            weights = self._checked_holdings(holdings)
        self.holdings(accounts)[:] = self.weights(accounts)[:] = weights
        return accounts

    def holdings(self, accounts: Floats) -> Floats:
        return accounts[..., period.FIELDS : period.FIELDS + self.n_assets]

    def weights(self, accounts: Floats) -> Floats:
        return accounts[..., period.FIELDS + self.n_assets : period.FIELDS + 2 * self.n_assets]

    def queue(self, accounts: Floats) -> Floats:
        """Return each account's places for waiting orders, oldest first: (..., delay, assets)."""
        first, shape = period.FIELDS + 2 * self.n_assets, (self.terms.delay, self.n_assets)
        return accounts[:, first : first + shape[0] * shape[1]].reshape(len(accounts), *shape)

    def observe(self, accounts: Floats, which: Ints | None = None, out: Any = None) -> Singles:
        """Return the accounts' observations, or write those of `which` into `out`."""
        if which is None:
            which = np.arange(len(accounts))
        observations: Singles = (
            np.empty((len(accounts), self.tables.size), np.float32) if out is None else out
        )
        tables = self.tables
        observe_many(accounts, which, self.status, tables.windows, tables.extras, observations)
        return observations

    def own_reward(self, function: RewardFunction, account: Floats) -> float:
        """Call a user's reward function on the period that the account has just traded."""
        row = int(account[period.ROW]) - 1
        turnover, growth, wealth = account[[period.TURNOVER, period.GROWTH, period.WEALTH]].tolist()
        weights, relatives = self.weights(account).copy(), read_only(self.relatives[row].copy())
        reward = function(Period(row, weights, relatives, turnover, growth, wealth))
        return checks.number(f"the reward function's result for row {row}", reward)

    def _checked_holdings(self, holdings: Any) -> Floats:
        low, high = (-np.inf, np.inf) if self.terms.short else (0, 1 + 1e-9)
        weights = per_asset("holdings", holdings, self.terms.assets, low, high)
        if abs(weights.sum() - 1) > 1e-6:
            raise InputError(f"holdings must be shares that sum to 1, not to {weights.sum():g}")
        return weights / float(weights.sum())
