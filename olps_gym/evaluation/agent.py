"""The agent protocol, and the optional attributes by which an agent describes itself."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral
from pathlib import Path
from typing import Any, Protocol, TypeGuard, runtime_checkable

import pandas as pd

from olps_gym.accounting.terms import Terms
from olps_gym.envs.observations import shown_account
from olps_gym.envs.options import account_shown, only
from olps_gym.envs.playing import Policy
from olps_gym.errors import InputError
from olps_gym.evaluation.training import Training
from olps_gym.evaluation.view import View
from olps_gym.markets.market import Market


@runtime_checkable
class Agent(Protocol):
    """Anything that `backtest` can run. It may also have any attribute of `Profile`."""

    def reset(self, view: View) -> None:
        """Forget any earlier run. `view.relatives` is the history before the first trade."""

    def act(self, view: View) -> Any:
        """Return the next period's weights, in the assets' order or labelled by asset."""


@dataclass(frozen=True)
class Profile:
    """What an agent declares, by attributes of these names. None of them is given the market.

    Attributes:
        name: What tables call it; by default its class's name.
        env_options: The environment's options that it needs, such as its window.
        own_features: Asset features that are for it alone, and no part of the observation. It
            reads them as `view.own_features`.
        unchecked: The names of any tables that it brings along, which may hold the future.
        long_only: Whether it never sells short, and so is refused under a neutral mandate.
        hindsight: Whether it reads `view.future`. Its results are then flagged and never ranked.
        warm_up: At how many closes before the first trade `act` is called, to build up its state.
        trained_on: The rows and terms that it learned from.
        training_steps: The environment steps that its training took, which the suite counts.
        lacked_history: After a run: whether it never had the rows that it needs to begin.
        beliefs: A method that says, after a run, what it has learned: a table indexed by
            `view.period`, with the columns "strength", "low" and "high" under each effect's name.
        save: A method that writes it into a folder, by which a study keeps a trained agent.
        check_market: A method that is given the market and the terms before any work, and raises
            an `InputError` if it cannot trade there.
        batched: A method that is given a first view, in place of `reset`, and returns the agent as
            a function from a batch of observations to actions, or None. `simulate` then plays
            many episodes at once.
    """

    name: str
    env_options: Mapping[str, Any] = field(default_factory=dict)
    own_features: Any = None
    unchecked: tuple[str, ...] = ()
    long_only: bool = False
    hindsight: bool = False
    warm_up: int = 0
    trained_on: Training | None = None
    training_steps: int | None = None
    lacked_history: bool = False
    beliefs: Callable[[], pd.DataFrame] | None = None
    save: Callable[[Path], object] | None = None
    check_market: Callable[[Market, Terms], object] | None = None
    batched: Callable[[View], Policy | None] | None = None

    @classmethod
    def of(cls, agent: object) -> Profile:
        if not is_agent(agent):
            raise InputError(
                f"{agent!r} is not an agent: pass an object with reset(view) and act(view)"
            )
        given: dict[str, Any] = {each.name: getattr(agent, each.name, None) for each in fields(cls)}
        name, warm_up = str(given["name"] or type(agent).__name__), given["warm_up"]
        if not isinstance(given["trained_on"], Training | None):
            raise InputError(f"trained_on of {name} must be an olps_gym.Training")
        steps = given["training_steps"]
        # An attribute of another type only happens to have that name.
        return cls(
            name=name,
            env_options=given["env_options"] or {},
            own_features=given["own_features"],
            unchecked=given["unchecked"] if isinstance(given["unchecked"], tuple) else (),
            long_only=given["long_only"] is True,
            hindsight=bool(given["hindsight"]),
            warm_up=int(warm_up) if isinstance(warm_up, Integral) else 0,
            trained_on=given["trained_on"],
            training_steps=int(steps) if isinstance(steps, Integral) else None,
            lacked_history=given["lacked_history"] is True,
            beliefs=given["beliefs"] if callable(given["beliefs"]) else None,
            save=given["save"] if callable(given["save"]) else None,
            check_market=given["check_market"] if callable(given["check_market"]) else None,
            batched=given["batched"] if callable(given["batched"]) else None,
        )

    def options(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Return the options of a run: those that the agent needs, and those given."""
        own = self.env_options
        for name in ("observation", "window"):
            if name in own and given.get(name, own[name]) != own[name]:
                raise InputError(
                    f"{self.name} was trained with {name}={own[name]!r}, not {given[name]!r}: "
                    f"leave {name} out"
                )
        self.check_account(given)
        return {**own, **given} | only(["show_account"], own)

    def check_account(self, given: Mapping[str, Any]) -> None:
        """Refuse a run that shows more of the account than the agent learned to read."""
        if self.env_options.get("show_account") is None:
            return
        seen = shown_account(self.env_options["show_account"])
        asked, learned = account_shown(given), ", ".join(seen) or "nothing"
        if given.get("show_account") is not None:
            if asked != seen:
                raise InputError(
                    f"{self.name} was trained to see {learned} of the account, but show_account "
                    f"is {list(asked)}: leave that out, or train it again with the same"
                )
        elif self.trained_on is not None:
            # An agent that was trained under a drawdown limit has already done without seeing it.
            knew = ["drawdown"] * (self.trained_on.terms.get("drawdown_limit") is not None)
            if lacking := [name for name in asked if name not in (*seen, *knew)]:
                raise InputError(
                    f"{self.name} was trained without the account's {' and '.join(lacking)} in its "
                    "observation, which this reward or limit depends on: train it with the same "
                    f"reward and limit, or pass show_account={list(seen)} to run it all the same"
                )


def check_long_only(name: str, terms: Terms) -> None:
    """Refuse an agent that never sells short, where the terms ask for that."""
    if why := terms.why_not_long_only:
        raise InputError(
            f"{name} is long only, but {why}. Leave it out; bayes-kelly, direct and "
            "ForecastTrader can sell short, and cash can be the benchmark"
        )


def is_agent(candidate: object) -> TypeGuard[Agent]:
    """Whether this is an agent itself, and not its class or a function that builds it."""
    return isinstance(candidate, Agent) and not isinstance(candidate, type)
