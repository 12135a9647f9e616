"""A task: a generator of markets, its terms, a budget, and the best policy."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

from olps_gym import checks
from olps_gym.accounting.terms import DEFAULT_COST
from olps_gym.envs.families import Family, family
from olps_gym.envs.observations import DEFAULT_WINDOW
from olps_gym.envs.options import check_account, check_names, deadline
from olps_gym.envs.rewards import LUCK_FREE
from olps_gym.errors import InputError
from olps_gym.evaluation.agent import Agent, Profile, is_agent
from olps_gym.generators.process import DRAWN_IN_BULK
from olps_gym.markets.market import Market
from olps_gym.meter import METER
from olps_gym.registry import make_agent
from olps_gym.suite import ids
from olps_gym.suite.budget import current_attempt, inherited_seed, note_other_process
from olps_gym.suite.problem import NEEDS_BEST, Problem
from olps_gym.suite.scoring import Score
from olps_gym.suite.seeding import CURVE, MOST_MARKETS, TEST, Blind, TaskFamily

_TEST_PERIODS, _LEAST_EPISODES = 100_000, 10


class Task:
    """A generated market with a known best policy, on which agents get a score from 0 to 1.

    No market is drawn until one is needed. `check` draws the test, and finds any fault in it.

    Args:
        name: Such as "patience".
        generator: A function from `seed` and `periods` to a market, or a `synthetic.family`.
        episode_length: The periods of an episode, which follow a window of history.
        steps: The budget of training, in environment steps.
        history: If training has only one history, its rows. Each of a trainer's seeds then draws
            one long market, whose later rows are the test.
        new_test_markets: Test on new markets even with a `history`. That suits a generator which
            draws nothing that must be learned, and all seeds then share one test.
        test_episodes: By default as many as make 100,000 periods, and at least 10.
        best: The agent that scores 1. By default it holds the allowed weights with the greatest
            mean less half the variance, which is best only without costs.
        baseline: The agent that scores 0. By default equal weights, or cash in a neutral book.
        asks_for: The ability that it tests.
        about: Its market and its difficulty, in a sentence.
        **options: `cost`, `reward` and the other keywords of `PortfolioEnv`. The market's fields
            are shown, unless `asset_features` is given. The score is by luck-free growth, unless
            `reward` is given.

    Attributes:
        suite: The name and version of the suite that it was taken from, or "".
    """

    def __init__(
        self,
        name: str,
        generator: Callable[..., Market],
        *,
        episode_length: int,
        steps: int = 1_000_000,
        history: int | None = None,
        new_test_markets: bool = False,
        test_episodes: int | None = None,
        best: Any = None,
        baseline: Any = None,
        asks_for: str = "",
        about: str = "",
        **options: Any,
    ) -> None:
        self.name, self.suite = ids.checked_name("task", name), ""
        self.asks_for, self.about = str(asks_for), str(about)
        self._trainer: int | None = None  # the seed of a trainer that sent it to another process
        with self._named():
            self.steps = checks.whole("steps", steps, 1)
            options = _completed(
                options, length := checks.whole("episode_length", episode_length, 1)
            )
            least = max(options["start"], deadline(options), 1)
            self.history = None if history is None else checks.whole("history", history, least)
            if test_episodes is None:
                test_episodes = max(_TEST_PERIODS // length, _LEAST_EPISODES)
            markets = _family(generator, options["start"] + length)
            _check_yardsticks(markets, options, best, baseline)
            self._problem = Problem(
                markets,
                options,
                self.history,
                history is not None and not new_test_markets,
                checks.whole("test_episodes", test_episodes, 2, MOST_MARKETS),
                best,
                baseline,
            )

    @property
    def id(self) -> str:
        """Its name for `gym.make` and `gym.make_vec`."""
        if self._trainer is None and (attempt := current_attempt()):
            return ids.TrainersId.of(self, attempt.seed)
        return ids.registered(self, self._trainer)

    @property
    def market(self) -> Family | Market:
        """What to train on: a function from a seed to a market, or the one history.

        Inside `evaluate` those markets have no `expected`, and each seed has its own history.
        Outside it, the history is that of seed 0.
        """
        seed, markets = self._training_seed, self._problem.family
        if self.history is not None:
            if attempt := current_attempt():
                attempt.history = self.history
            with self._named():
                return self._problem.history_of(seed or 0)
        return markets if seed is None else Blind(markets.generator, markets.constants)

    @property
    def options(self) -> dict[str, Any]:
        """The keywords of any environment, and of `train`."""
        with self._named():
            options = deepcopy(self._problem.options)
        if self.history is not None and self.history < options["start"] + options["episode_length"]:
            options |= {"start": 0, "episode_length": min(self.history, options["episode_length"])}
        return options

    @property
    def best(self) -> Agent:
        """The agent that scores 1, for `score` or for `backtest` on the task's terms."""
        with self._named():
            best = self._problem.best()
        if self._training_seed is not None and Profile.of(best).hindsight:
            raise InputError("a trainer may not use the best policy, which reads the test's means")
        return best

    def score(self, agent: Any, seed: int = 0) -> float:
        """Return an agent's share of the best policy's edge over the baseline, on the test.

        Args:
            agent: An agent, its name, or a function from a batch of observations to actions.
            seed: With a `history`, that of the trainer whose market goes on in the test.
        """
        return self.measure(agent, seed).score

    def measure(self, agent: Any, seed: int = 0) -> Score:
        """Like `score`, with its standard error and the earnings behind it."""
        self.check(seed)
        agent = make_agent(agent) if isinstance(agent, str) else agent
        return self._problem.trial(TEST, seed).score(agent)

    def check(self, seed: int = 0) -> tuple[float, float]:
        """Draw the test, and return what the best policy and the baseline earn on it.

        Raises:
            InputError: The generator fails or contradicts itself, or `best` has no clear edge.
        """
        if self._training_seed is not None:
            raise InputError(
                "a trainer may not see the test: task.checkpoint(agent) adds to its learning curve"
            )
        with self._named():
            return self._problem.trial(TEST, checks.whole("seed", seed)).yardsticks

    def checkpoint(self, agent: Any) -> None:
        """In a trainer, add a point to the learning curve, from periods outside the test."""
        if attempt := current_attempt():
            with attempt.paused():
                trial = self._problem.trial(CURVE, attempt.seed)
                best, baseline = trial.yardsticks
                if best > baseline:  # on so few episodes, luck may hide the edge
                    attempt.curve.append((attempt.steps, trial.score(agent).score))

    def spend(self, steps: int) -> None:
        """In a trainer, declare steps that cannot be counted, as in other processes."""
        if attempt := current_attempt():
            METER.steps += checks.whole("steps", steps)
            attempt.declared = True

    @property
    def _training_seed(self) -> int | None:
        if attempt := current_attempt():
            return attempt.seed
        return inherited_seed() if self._trainer is None else self._trainer

    @contextmanager
    def _named(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"the task {self.name}: {error}") from error

    def __deepcopy__(self, memo: dict[int, Any]) -> Task:
        return self

    def __getstate__(self) -> dict[str, Any]:
        note_other_process()
        return vars(self) | {"_trainer": self._training_seed}

    def __repr__(self) -> str:
        named = f"{self.name} of {self.suite}" if self.suite else self.name
        return f"{named}: {self.asks_for.lower()}" if self.asks_for else named


def changed(task: Task, **attributes: Any) -> Task:
    """Return a copy. `copy.copy` would count as sending the task to another process."""
    twin = object.__new__(type(task))
    vars(twin).update(vars(task) | attributes)
    return twin


def known_as(task: Task, token: str) -> Task:
    """Return a copy that shares its cached test with those of this token, and with no other."""
    return changed(task, _problem=task._problem.known_as(token))


def problem_of(task: Task) -> Problem:
    return task._problem


def _completed(options: dict[str, Any], length: int) -> dict[str, Any]:
    check_names({name: None for name in options if name != "start"})
    check_account(options := options | {"episode_length": length})
    if options.get("reward") == LUCK_FREE:  # the test's default, which a trainer may not have
        del options["reward"]
    if options.get("window") is None:
        options["window"] = 0 if options.get("observation") == "bandit" else DEFAULT_WINDOW
    window = checks.whole("window", options["window"])
    return options | {"start": checks.whole("start", options.get("start", window))}


def _family(generator: Any, periods: int) -> TaskFamily:
    if not callable(generator):
        raise InputError(
            f"its generator must be a function of seed and periods, not {generator!r}. To draw "
            "from a real market, write one that calls synthetic.bootstrap"
        )
    given = generator if isinstance(generator, Family) else family(generator)
    takes_periods = "periods" in inspect.signature(given.generator).parameters
    length = {"periods": periods} if takes_periods else {}
    return TaskFamily(given.generator, {**given.constants, **length})


def _check_yardsticks(markets: Family, options: dict[str, Any], best: Any, baseline: Any) -> None:
    for name, given in ("best", best), ("baseline", baseline):
        is_playable = isinstance(given, str) or is_agent(given) or callable(given)
        if given is not None and (isinstance(given, type) or not is_playable):
            raise InputError(
                f"{name} must be an agent, its name, or a function from observations to actions, "
                f"not {given!r}"
            )
    cost = options.get("cost", DEFAULT_COST)
    has_costs = isinstance(cost, int | float) and cost > 0
    if best is None and has_costs and markets.generator not in DRAWN_IN_BULK:
        default = "" if "cost" in options else " by default"
        raise InputError(f"trades have a cost of {cost:g}{default}, {NEEDS_BEST}, or cost=0")
