"""Test an agent on a fixed set of markets, against the best policy and the baseline."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from olps_gym.accounting.terms import TERM_NAMES, Terms
from olps_gym.arrays import Floats
from olps_gym.envs.drawn_terms import DrawnTerms
from olps_gym.envs.families import Family
from olps_gym.envs.options import OBSERVATION_OPTIONS, only
from olps_gym.envs.rewards import LUCK_FREE
from olps_gym.errors import InputError
from olps_gym.evaluation.agent import Agent, Profile, is_agent
from olps_gym.evaluation.oracle import Oracle
from olps_gym.evaluation.policy_agent import PolicyAgent
from olps_gym.features.alignment import names_fields
from olps_gym.simulation.players import fresh_copy
from olps_gym.simulation.simulating import simulate

_CLEARLY = 2  # standard errors by which the best policy must beat the baseline


class Score(NamedTuple):
    """An agent's test.

    Attributes:
        score: (growth − equal) / (best − equal).
        error: Its standard error, from the differences among the test's episodes.
        growth, best, equal: What the agent, the best policy and the baseline earn: their yearly
            luck-free growth, or under the task's own reward its mean sum over an episode.
    """

    score: float
    error: float
    growth: float
    best: float
    equal: float


class Trial:
    """An episode on each of a family's first markets, with what the two yardsticks earn in each.

    Args:
        baseline: None stands for equal weights, as far as the limits allow them.
    """

    def __init__(
        self,
        family: Family,
        options: Mapping[str, Any],
        episodes: int,
        best: Agent,
        baseline: Agent | None = None,
    ) -> None:
        self.family, self._options = family, {"reward": LUCK_FREE, **options}
        self._seeds, self._terms = range(episodes), terms_of(family, options)
        is_growth = self._options["reward"] == LUCK_FREE
        self._length = options["episode_length"] if is_growth else 1
        self._per_year = family.sample.periods_per_year if is_growth else 1
        assets = len(self._terms.assets)
        equal = PolicyAgent(lambda seen: np.zeros((len(seen), assets)), "equal weights")
        self._best, self._baseline = self.rewards(best), self.rewards(baseline or equal)
        self._of_the_oracle = self._best if isinstance(best, Oracle) else None

    @property
    def yardsticks(self) -> tuple[float, float]:
        """What the best policy and the baseline earn, in the units of `Score`."""
        return self._mean(self._best), self._mean(self._baseline)

    def why_no_edge(self) -> str:
        """Say why scores would mean nothing, if the best policy has no clear edge."""
        possible = self._best - self._baseline
        if possible.mean() > _CLEARLY * _error(possible) + 1e-12:
            return ""
        best, baseline = self.yardsticks
        is_given = self._of_the_oracle is None
        advice = "give a better policy as best" if is_given else "check expected and the covariance"
        advice += ", or more test_episodes" * (best > baseline)
        return (
            f"best does not beat the baseline: it earns {best:.4g} against {baseline:.4g}, and the "
            f"difference has a standard error of {self._per_year * _error(possible):.2g}. "
            f"{advice.capitalize()}"
        )

    def score(self, agent: Any) -> Score:
        if isinstance(agent, Oracle) and self._of_the_oracle is not None:
            rewards = self._of_the_oracle
        else:
            rewards = self.rewards(agent if is_agent(agent) else PolicyAgent(agent))
        taken, possible = rewards - self._baseline, self._best - self._baseline
        score = taken.sum() / possible.sum()
        error = _error(taken - score * possible) / possible.mean()
        return Score(float(score), float(error), self._mean(rewards), *self.yardsticks)

    def rewards(self, agent: Agent) -> Floats:
        """Return the sum of each episode's rewards; for growth, their mean."""
        profile = Profile.of(agent)
        if profile.hindsight and not isinstance(agent, Oracle):
            raise InputError(f"{profile.name} reads the future, so it has no score")
        # It may choose what it sees of the past, but no terms, and its features are checked.
        options = self._terms.keywords | self._options
        options |= only(OBSERVATION_OPTIONS, profile.env_options)
        # The generator's own fields have been checked against its `expected`.
        features = options.get("asset_features"), options.get("market_features")
        only_fields = all(each is None or names_fields(each) for each in features)
        is_generated = self.family.sample.expected is not None
        options["trust_features"] = is_generated and only_fields and profile.own_features is None
        played = simulate(fresh_copy(agent), self.family, episodes=self._seeds, **options)
        return np.asarray(played.table["reward"] / self._length)

    def _mean(self, rewards: Floats) -> float:
        return self._per_year * float(rewards.mean())


def terms_of(family: Family, options: Mapping[str, Any]) -> Terms:
    return DrawnTerms(only(TERM_NAMES, options)).terms(family.sample)


def _error(values: Floats) -> float:
    return float(values.std(ddof=1) / math.sqrt(len(values)))
