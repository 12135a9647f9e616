"""One agent's passage through a market, which reveals the rows to it one at a time."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from olps_gym.accounting.period import ROW
from olps_gym.arrays import Codes, Floats, Singles, read_only
from olps_gym.compiling import inlined
from olps_gym.envs.simulator import Simulator, as_action, not_finite
from olps_gym.envs.stepping import NOT_FINITE, RUINED, step_one
from olps_gym.errors import AgentError, InputError
from olps_gym.evaluation.view import Agent, Past, View, name_of
from olps_gym.markets import timeline
from olps_gym.markets.market import Market


class Passage:
    """Runs an agent from close `first` to the end of the market.

    Attributes:
        trace: The account at each close, the opening one first. Rows after a ruin stay zero.
    """

    def __init__(
        self, agent: Agent, market: Market, first: int, holdings: Any, options: Mapping[str, Any]
    ) -> None:
        if isinstance(agent, type) or not (hasattr(agent, "reset") and hasattr(agent, "act")):
            raise InputError(
                f"{agent!r} is not an agent: pass an object with reset(view) and act(view)"
            )
        if hasattr(agent, "check_fit"):
            agent.check_fit(market)
        self.agent, self.first = agent, first
        self.simulator = simulator = Simulator(market, _with_agent_options(agent, options))
        opening = simulator.open_accounts(np.array([first]), len(market), holdings)
        self.trace = np.zeros((len(market) - first + 1, opening.shape[1]))
        self.trace[0] = opening[0]
        self._holdings = read_only(simulator.holdings(self.trace))

        # A slice of the market's own array would lead to the future through its `.base`.
        self._relatives = np.zeros_like(simulator.relatives)
        self._status = np.zeros_like(simulator.status)
        self._relatives[:first] = simulator.relatives[:first]
        self._status[: first + 1] = simulator.status[: first + 1]
        self._past = Past(
            read_only(self._relatives),
            read_only(self._status),
            simulator.terms,
            read_only(simulator.limits.copy()),
            simulator.tables.names,
        )
        self.view = View(self._past, first, self._holdings[0], simulator.observe(opening)[0])

    def run(self, stop: int, on_decision: Callable[[View, Floats], None] | None = None) -> bool:
        """Reset the agent and trade up to close `stop`. Return whether it is still solvent."""
        agent, simulator, first = self.agent, self.simulator, self.first
        if getattr(agent, "hindsight", False):
            future = read_only(simulator.relatives[first:].copy())
            self._call(agent.foresee, future)  # type: ignore[attr-defined]
        self._call(agent.reset, self.view)

        size, arrays = simulator.tables.size, (self._relatives, self._status, *simulator.arrays)
        for done in range(stop - first):
            view = self.view
            action, no_trade = self.decide()
            if on_decision is not None:
                on_decision(view, action)
            observation = np.empty(size, np.float32)
            outcome = _step_and_reveal(self.trace, done, action, no_trade, observation, *arrays)
            if outcome == NOT_FINITE:
                raise InputError(f"{self._who()}: {not_finite(action, simulator.terms.assets)}")
            if outcome & RUINED:
                return False
            self.view = View(self._past, view.period + 1, self._holdings[done + 1], observation)
        return True

    def decide(self) -> tuple[Floats, bool]:
        """Ask the agent at the current close; also say whether it ordered no trade."""
        view = self.view
        wanted = self._call(self.agent.act, view)
        if type(wanted) is not np.ndarray:
            wanted = _in_asset_order(wanted, view.terms.assets)
        try:
            return as_action(wanted, view.weights.shape), wanted is view.weights
        except InputError as error:
            raise InputError(f"{self._who()}: {error}") from error

    def _call(self, method: Callable[[Any], Any], argument: Any) -> Any:
        try:
            return method(argument)
        except Exception as error:
            raise AgentError(f"{self._who()}: {type(error).__name__}: {error}") from error

    def _who(self) -> str:
        market, row = self.simulator.market, self.view.period
        close = timeline.label(market.closes[row]) or "the first close"
        return f"{name_of(self.agent)} failed on {close if market.dated else f'row {row}'}"


def _in_asset_order(wanted: Any, assets: tuple[str, ...]) -> Any:
    """Weights labelled by asset, such as a sorted Series, go by their labels."""
    if hasattr(wanted, "keys") and set(wanted.keys()) == set(assets):
        return [wanted[asset] for asset in assets]
    return wanted


def _with_agent_options(agent: Agent, options: Mapping[str, Any]) -> dict[str, Any]:
    own = getattr(agent, "env_options", {})
    for name in ("observation", "window"):
        if name in own and options.get(name, own[name]) != own[name]:
            raise InputError(
                f"{name_of(agent)} was trained with {name}={own[name]!r}, not {options[name]!r}: "
                f"leave {name} out"
            )
    return {**own, **options}


@inlined
def _step_and_reveal(
    trace: Floats,
    done: int,
    action: Floats,
    no_trade: bool,
    observation: Singles,
    past_relatives: Floats,
    past_status: Codes,
    relatives: Floats,
    status: Codes,
    limits: Floats,
    reward: Floats,
    returns: Singles,
    extras: Singles,
) -> int:
    account = trace[done + 1]
    for k in range(len(account)):
        account[k] = trace[done, k]
    row = int(account[ROW])
    for i in range(len(action)):
        past_relatives[row, i] = relatives[row, i]
        past_status[row + 1, i] = status[row + 1, i]
    return step_one(
        account, action, no_trade, observation, relatives, status, limits, reward, returns, extras
    )
