"""What an agent may know when it decides."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from olps_gym.accounting.projection import project
from olps_gym.accounting.terms import Terms
from olps_gym.arrays import Codes, Flags, Floats, Singles
from olps_gym.envs.simulator import as_action, not_finite
from olps_gym.errors import InputError
from olps_gym.markets.status import TRADABLE


@dataclass(frozen=True, eq=False)
class Past:
    """Read-only arrays that the harness fills a row at a time: later rows are not in them."""

    relatives: Floats
    status: Codes
    terms: Terms
    limits: Floats
    feature_names: tuple[str, ...]


class View:
    """The past at one close. Where there is a cash asset, it is the last column everywhere.

    Attributes:
        period: How many periods have finished; also the position of the one to be traded.
        weights: The holdings after drift, read-only. Returning this very array orders no trade.
        observation: What an RL policy sees in `PortfolioEnv`.
    """

    __slots__ = ("_past", "observation", "period", "weights")

    def __init__(self, past: Past, period: int, weights: Floats, observation: Singles) -> None:
        self._past = past
        self.period = period
        self.weights = weights
        self.observation = observation

    @property
    def relatives(self) -> Floats:
        """The finished periods' price relatives, oldest first: (period, assets), read-only."""
        return self._past.relatives[: self.period]

    @property
    def status(self) -> Codes:
        """Each asset's `olps_gym.markets.status` at every close so far: (period + 1, assets)."""
        return self._past.status[: self.period + 1]

    @property
    def tradable(self) -> Flags:
        """Whether each asset can be bought and sold now."""
        tradable: Flags = self._past.status[self.period] == TRADABLE
        return tradable

    @property
    def terms(self) -> Terms:
        return self._past.terms

    @property
    def limits(self) -> Floats:
        """`terms.limits`, read-only, for compiled code."""
        return self._past.limits

    @property
    def feature_names(self) -> tuple[str, ...]:
        """What each of an asset's numbers in the observation is."""
        return self._past.feature_names

    @property
    def floor(self) -> float:
        return self._past.terms.floor

    @property
    def cost(self) -> float | tuple[float, ...]:
        return self._past.terms.cost

    def project(self, action: ArrayLike) -> Floats:
        """Return the weights that this action would trade to now."""
        wanted = as_action(action, self.weights.shape)
        if not np.isfinite(wanted).all():
            raise InputError(not_finite(wanted, self.terms.assets))
        weights = np.empty_like(wanted)
        project(wanted, self.weights, self._past.status[self.period], self.limits, weights)
        return weights


class Agent(Protocol):
    """Anything that `backtest` can run.

    An agent may also have:
        name: What tables call it.
        env_options: A mapping of the environment's options that it needs, such as its window.
        check_fit(market): Raises `InputError` for a market that it should not trade.
        has_seen(market, start): Whether it was trained on the rows to be traded, or later ones.
        hindsight = True and foresee(relatives): It is shown the rows to be traded before `reset`,
            and its results are marked.
    """

    def reset(self, view: View) -> None:
        """Forget any earlier run. `view.relatives` is the history before the first trade."""

    def act(self, view: View) -> ArrayLike:
        """Return the target weights for the next period."""


def name_of(agent: object) -> str:
    return str(getattr(agent, "name", None) or type(agent).__name__)
