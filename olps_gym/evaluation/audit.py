"""Prove by experiment that nothing decided at a close depends on what comes after it."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any, Unpack

import numpy as np

from olps_gym import checks
from olps_gym.arrays import Floats
from olps_gym.envs.options import Options
from olps_gym.errors import AgentError, LookAheadError
from olps_gym.evaluation.passage import Passage
from olps_gym.evaluation.view import Agent, View, name_of
from olps_gym.markets import timeline
from olps_gym.markets.loading import Source, load_market
from olps_gym.markets.market import Market

_Decisions = tuple[Floats, Floats]  # the observations and the actions, a row per close


def audit(
    agent: Agent | Callable[[Market], Agent],
    market: Source,
    *,
    start: object = 0,
    cuts: int = 4,
    seed: int = 0,
    **options: Unpack[Options],
) -> None:
    """Change the future and check that earlier observations and decisions stay bit-identical.

    The prices change inside the market itself, and are put back afterwards, so an agent that
    kept the market or a view of its values is caught. One that kept a copy is not: pass a
    function that builds the agent from a market, and it is built anew for each future. Feature
    functions among the options are computed anew too.

    Args:
        agent: An agent, or a function from a market to an agent.
        market: A market, or anything that `load_market` takes.
        start: The first period traded, as in `backtest`.
        cuts: At how many closes to change everything that follows.
        seed: Seeds the other futures.
        **options: The keywords of `PortfolioEnv`.

    Raises:
        LookAheadError: An observation or a decision changed.
        AgentError: The agent raised, or does not repeat itself on the same prices.
    """
    market = load_market(market)
    first, count = market.position(start), checks.whole("cuts", cuts, 1)
    closes = np.unique(np.linspace(first, len(market) - 1, count + 2).astype(int)[1:-1])
    build: Any = agent if isinstance(agent, type) or not hasattr(agent, "act") else None

    def decisions(last: int) -> tuple[str, _Decisions]:
        subject: Any = agent
        if callable(build):
            subject = build(market) if _needs_an_argument(build) else build()
        return name_of(subject), _record(subject, market, first, last, options)

    name, honest = decisions(closes[-1])
    if _first_change(honest[1], decisions(closes[-1])[1][1]) is not None:
        raise AgentError(
            f"{name} decides differently on the same prices, so it cannot be audited: "
            "clear its state and seed its randomness in reset()"
        )
    random = np.random.default_rng(seed)
    for close in closes:
        for future in _other_futures(market.values[close:], random):
            with market._altered(close, future):
                altered = decisions(close)[1]
            seen, decided = map(_first_change, honest, altered)
            if seen is None and decided is None:
                continue
            # A changed decision changes the next observation, and a changed observation may
            # change its own decision: the earlier of the two is the cause.
            row = min(each for each in (seen, decided) if each is not None)
            features = "the observation (check the feature functions)"
            culprit = features if row == seen else f"the decision of {name}"
            raise LookAheadError(
                f"{culprit} at close {timeline.label(market.closes[first + row])} changed "
                f"when only prices after {timeline.label(market.closes[close])} did"
            )


def _needs_an_argument(build: Callable[..., Agent]) -> bool:
    try:
        inspect.signature(build).bind()
    except TypeError:
        return True
    return False


def _record(agent: Agent, market: Market, first: int, last: int, options: Options) -> _Decisions:
    observations, actions = [], []

    def keep(view: View, action: Floats) -> None:
        observations.append(view.observation)
        actions.append(action)

    Passage(agent, market, first, None, options).run(last + 1, keep)
    return np.array(observations), np.array(actions)


def _other_futures(future: Floats, random: np.random.Generator) -> Iterator[Floats]:
    """Yield two futures with opposite rankings, so that at least one has another winner."""
    assets = future.shape[1]
    size = max(2 * float(np.abs(future - 1).mean()), 0.02)
    tilt = size * (random.permutation(assets) + 1.0) / assets
    noise = random.normal(0, size, future.shape)
    noise[0] = 4 * tilt
    # The drift decides the winner of the whole future; its total is bounded to stay finite.
    moves = np.clip(noise + tilt * min(1.0, 500 / len(future)), -1.0, 1.0)
    yield np.exp(moves)
    yield np.exp(-moves)


def _first_change(before: Floats, after: Floats) -> int | None:
    rows = min(len(before), len(after))
    changed = np.flatnonzero((before[:rows] != after[:rows]).any(axis=1))
    return int(changed[0]) if len(changed) else None
