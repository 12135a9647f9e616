"""A task's markets, its best policy and its test. `Task` decides who may see which of them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from olps_gym.envs.best_policy import best_policy
from olps_gym.envs.options import OBSERVATION_OPTIONS, only
from olps_gym.errors import InputError
from olps_gym.evaluation.agent import Agent, is_agent
from olps_gym.evaluation.oracle import Oracle, why_not_myopic
from olps_gym.evaluation.policy_agent import PolicyAgent
from olps_gym.features.alignment import field_names
from olps_gym.markets import moments
from olps_gym.markets.market import Market
from olps_gym.meter import METER
from olps_gym.registry import make_agent
from olps_gym.simulation.players import fresh_copy
from olps_gym.suite.scoring import Trial, terms_of
from olps_gym.suite.seeding import CURVE, HISTORIES, TEST, Drawn, TaskFamily

NEEDS_BEST = "so the best policy cannot be worked out: give an agent as best"
_CURVE_SHARE = 10  # a checkpoint has one episode for so many of the test's


@dataclass(frozen=True, eq=False)
class Problem:
    """The arguments of a `Task`, checked as far as that needs no market.

    Attributes:
        family: Each of its markets has a `start` and then one episode.
        given: The environment's options, with `window`, `start` and `episode_length`.
        continues: Whether the test is the later rows of the market whose first are the history.
        token: Any name by which the caches of every process know it and its copies.
    """

    family: TaskFamily
    given: Mapping[str, Any]
    history: int | None
    continues: bool
    test_episodes: int
    given_best: Any
    given_baseline: Any
    token: str = ""

    def known_as(self, token: str) -> Problem:
        return replace(self, family=replace(self.family), token=token)

    @property
    def code(self) -> list[Any]:
        """All that decides its markets and its scores, for the key of a stored run."""
        markets, sizes = self.family, (self.history, self.continues, self.test_episodes)
        yardsticks = self.given_best, self.given_baseline
        return [markets.generator, markets.constants, self.given, *sizes, *yardsticks]

    @property
    def options(self) -> dict[str, Any]:
        """Those of the test. The best policy may use the market's fields, so they are shown."""
        given = dict(self.given)
        if "asset_features" not in given and (names := self.family.sample.indicator_names):
            shown = field_names(given.get("market_features"))
            given["asset_features"] = [name for name in names if name not in shown]
        return given

    def history_of(self, seed: int) -> Market:
        # A slice alone would lead to the test's rows through its `.base`.
        return _long_market(self, seed)[: self.history].blinded().copy()

    def best(self) -> Agent:
        if self.given_best is not None:
            return _as_agent(self.given_best)
        sample, options = self.family.sample, self.options
        if "reward" in options:
            raise InputError(f"the task has a reward of its own, {NEEDS_BEST}")
        terms = terms_of(self.family, options)
        if not terms.tracks_account and (policy := best_policy(sample, terms)) is not None:
            observed = only(OBSERVATION_OPTIONS, options)
            return PolicyAgent(policy, "best", warm_up=policy.warm_up, **observed)
        if why := why_not_myopic(terms):
            raise InputError(f"{why}, {NEEDS_BEST}")
        if sample.covariances is None:
            lacking = "covariance" if sample.expected is not None else "expected or covariance"
            raise InputError(f"its markets have no {lacking}, {NEEDS_BEST}, or pass both to them")
        return Oracle()

    def trial(self, stream: int, seed: int) -> Trial:
        """Return the test, or the smaller one of a learning curve, for a trainer's seed."""
        with METER.paused():
            return _trial(self, stream, seed * self.continues)

    def episodes(self, stream: int) -> int:
        return self.test_episodes if stream == TEST else max(self.test_episodes // _CURVE_SHARE, 2)

    def drawn(self, stream: int, seed: int, rows: int) -> Market:
        """Return the first rows of a stream's market."""
        family = replace(self.family, stream=stream)
        market = family.market(seed, **{"periods": rows} if "periods" in family.constants else {})
        if len(market) < rows:
            raise InputError(
                f"{family} gave {len(market):,} periods with seed {family.generator_seed(seed)}, "
                f"but the task needs {rows:,}: let it take `periods`, and draw that many"
            )
        return market[:rows] if len(market) > rows else market

    def __eq__(self, other: object) -> bool:
        return other is self or (isinstance(other, Problem) and other.token == self.token != "")

    def __hash__(self) -> int:
        return hash(self.token or id(self))


@lru_cache(maxsize=1)
def _long_market(problem: Problem, seed: int) -> Market:
    """Return a seed's history, followed by any rows of its test and of its learning curve."""
    assert problem.history is not None
    later = (problem.episodes(TEST) + problem.episodes(CURVE)) * problem.given["episode_length"]
    return problem.drawn(HISTORIES, seed, problem.history + later * problem.continues)


@lru_cache(maxsize=32)
def _trial(problem: Problem, stream: int, seed: int) -> Trial:
    options, count, best = problem.options, problem.episodes(stream), problem.best()
    baseline = None if problem.given_baseline is None else _as_agent(problem.given_baseline)
    family = replace(problem.family, stream=stream)
    if "reward" not in options and family.sample.expected is None:
        raise InputError(
            "its markets have no expected, which luck-free growth needs: pass it to "
            "Market.from_relatives, or score with the luck by reward='log-growth'"
        )
    markets = [] if family.process and not problem.continues else _markets(problem, stream, seed)
    if markets:
        family = Drawn(family.generator, stream=stream, markets=markets)
    trial = Trial(family, options, count, best, baseline)
    if stream == TEST and (why := trial.why_no_edge()):
        raise InputError(why)
    # Only the best policy needs the covariances, which may be large.
    markets[:] = [replace(each, covariances=None) for each in markets]
    vars(family).pop("sample", None)
    return trial


def _markets(problem: Problem, stream: int, seed: int) -> list[Market]:
    """Return a market for each episode, with the rows before it that its first window shows."""
    start, length, count = problem.given["start"], problem.given["episode_length"], problem.episodes
    if stream == TEST:
        _check_seeding(problem)
    if problem.continues:
        whole = _long_market(problem, seed)
        first = (problem.history or 0) + count(TEST) * length * (stream == CURVE)
        starts = range(first, first + count(stream) * length, length)
        markets, drawn = [whole[row - start : row + length] for row in starts], [whole]
    else:
        markets = drawn = [problem.drawn(stream, k, start + length) for k in range(count(stream))]
    if stream == TEST and all(each.expected is not None for each in drawn):
        moments.check_draws(drawn, thorough=True)
        if problem.given_best is None and moments.fields_come_late(drawn[0]):
            raise InputError(
                "the fields come a period late: they give each period's mean only once it has "
                "ended, so no agent could match the best policy. Row t of a field is known at the "
                "end of period t: move the rows up by one, or add a last row"
            )
    return markets


def _check_seeding(problem: Problem) -> None:
    family = problem.family
    first, again, *others = (family.sample, *map(family.market, range(4)))
    if first.checksum != again.checksum:
        raise InputError(
            f"{family} gave two different markets for seed 0: draw everything from the seed, as "
            "with np.random.default_rng(seed)"
        )
    if len(first) >= 20 and all(each.checksum == first.checksum for each in others):
        raise InputError(f"{family} gives the same market for every seed: draw it from the seed")


def _as_agent(given: Any) -> Agent:
    if isinstance(given, str):
        return make_agent(given)
    agent: Agent = fresh_copy(given if is_agent(given) else PolicyAgent(given))
    return agent
