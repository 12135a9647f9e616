"""Each agent's scores, and which agents may be ranked together."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy import special

from olps_gym.arrays import Floats
from olps_gym.suite.outline import TaskOutline
from olps_gym.suite.reporting import aggregates
from olps_gym.suite.reporting.aggregates import Estimate
from olps_gym.suite.runs import Run

_TIE = 1e-12


@dataclass(frozen=True, eq=False)
class Entry:
    """One agent's runs.

    Attributes:
        tasks: Its runs on each task, by seed.
        mark: Why it has no rank; empty if it has one.
        scores: Tasks by seeds; None unless it has the same seeds on all of the board's tasks.
        comparable: Whether it has such scores, within the budget, and no run of it failed.
    """

    name: str
    tasks: dict[str, list[Run]]
    mark: str
    scores: Floats | None
    comparable: bool

    @property
    def runs(self) -> list[Run]:
        return [run for runs in self.tasks.values() for run in runs]

    @cached_property
    def score(self) -> Estimate:
        return Estimate() if self.scores is None else aggregates.mean(self.scores.clip(0, 1))

    @cached_property
    def iqm(self) -> Estimate:
        return Estimate() if self.scores is None else aggregates.iqm(self.scores)

    @property
    def unclipped(self) -> float:
        return math.nan if self.scores is None else float(self.scores.mean())

    @property
    def error(self) -> float:
        """The test's standard error of the score, which is clipped. Tasks are independent."""
        if self.scores is None:
            return math.nan
        by_task = (np.mean([*map(_clipped_error, runs)]) for runs in self.tasks.values())
        return math.hypot(*by_task) / len(self.tasks)

    @property
    def seeds(self) -> int:
        return min(map(len, self.tasks.values()))

    @property
    def caveat(self) -> str:
        """What is unsure about its steps. This does not cost it its rank."""
        said = {
            "steps not counted": any(run.steps is None for run in self.runs),
            "steps declared": any(run.declared for run in self.runs),
        }
        return ", ".join(text for text, applies in said.items() if applies)

    @property
    def cpu_seconds(self) -> float:
        """The time of one seed on all of its tasks."""
        return sum(map(cpu_seconds, self.tasks.values()))

    @cached_property
    def by_task(self) -> dict[str, Estimate]:
        """The unclipped mean over seeds."""
        return {
            task: aggregates.mean(np.array([[run.score for run in runs]]))
            for task, runs in self.tasks.items()
        }

    def on(self, task: str) -> Estimate:
        return self.by_task.get(task, Estimate())

    def error_on(self, task: str) -> float:
        """Seeds are tested on the same markets, so more of them do not shrink this error."""
        return float(np.mean([run.error for run in self.tasks[task]]))


def _clipped_error(run: Run) -> float:
    """Return the standard deviation of a run's score on other tests, once clipped to [0, 1].

    The unclipped score is taken as normal. Far outside those bounds, its error no longer matters.
    """
    if not run.error:
        return 0.0
    ends = (np.array([0.0, 1.0]) - run.score) / run.error
    ends = ends.clip(-40, 40)  # no probability lies beyond, and the squares stay exact
    tails, density = special.ndtr(ends * [1, -1]), np.exp(-(ends**2) / 2) / math.sqrt(2 * math.pi)
    mean = ends @ tails + density[0] - density[1]
    square = ends**2 @ tails + 1 - tails.sum() + ends[0] * density[0] - ends[1] * density[1]
    return run.error * math.sqrt(max(square - mean**2, 0.0))


def failures_of(agent: str, failures: Sequence[str]) -> list[str]:
    """Return those that are about an agent's runs. `evaluate` begins each with the run's name."""
    return [each for each in failures if re.match(rf"{re.escape(agent)} \(seed \d+\) on ", each)]


def failures_on(tasks: Sequence[str], failures: Sequence[str]) -> list[str]:
    """Return those that are about runs on these tasks."""
    pattern = rf".*? \(seed \d+\) on ({'|'.join(map(re.escape, tasks))}): "
    return [each for each in failures if re.match(pattern, each)]


def most_steps(runs: Sequence[Run]) -> int | None:
    """Return the most steps that any run took, or None if some were not counted."""
    counted = [run.steps for run in runs if run.steps is not None]
    return max(counted) if len(counted) == len(runs) else None


def cpu_seconds(runs: Sequence[Run]) -> float:
    """Return the mean time of a training and its test."""
    return float(np.mean([run.seconds + run.test_seconds for run in runs]))


class Scoreboard:
    """The agents of a card, best first, with those that cannot be compared below the rest.

    Args:
        known: All the suite's tasks. There are none if it is a later release's.

    Attributes:
        tasks, outlines: Those of the suite that any agent ran.
        whole: Whether that is all of them. If not, scores are means over these tasks alone, and
            no agent has a rank.
        baseline: What scores 0, in words.
        failures: Why each missing run did not finish.
    """

    def __init__(
        self, runs: Sequence[Run], suite: str, known: Sequence[TaskOutline], failures: Sequence[str]
    ) -> None:
        self.suite, self.failures, self._known = suite, failures, [each.name for each in known]
        ran = dict.fromkeys(run.task for run in runs if run.suite == suite)
        self.tasks = [task for task in self._known or ran if task in ran or not ran]
        self.whole = bool(known) and self.tasks == self._known
        self.outlines = [each for each in known if each.name in self.tasks]
        is_equal = all(each.equal_weights for each in self.outlines)
        self.baseline = "equal weights" if is_equal else "the task's baseline"
        agents: dict[str, list[Run]] = {run.agent: [] for run in runs}
        for run in sorted(runs, key=lambda run: run.seed):
            agents[run.agent].append(run)
        self.entries = sorted(map(self._entry, agents.values()), key=_order)
        self.compared = [each for each in self.entries if each.comparable]

    @property
    def title(self) -> str:
        if self.whole or not self._known:
            return f"Suite {self.suite}"
        return f"Suite {self.suite}, {len(self.tasks)} of its {len(self._known)} tasks"

    def rank(self, entry: Entry) -> int | None:
        """Equal scores share a rank."""
        if entry.mark:
            return None
        return 1 + sum(each.score.value > entry.score.value + _TIE for each in self.compared)

    @cached_property
    def improvement(self) -> dict[tuple[str, str], Estimate]:
        """For each ordered pair of compared agents, the chance that the first beats the second."""
        scores = {each.name: each.scores for each in self.compared if each.scores is not None}
        chances = {}
        for one, other in combinations(sorted(scores), 2):
            value, low, high = chance = aggregates.improvement(scores[one], scores[other])
            chances[one, other] = chance
            chances[other, one] = Estimate(1 - value, 1 - high, 1 - low)
        return {(a, b): chances[a, b] for a in scores for b in scores if a != b}

    def _entry(self, runs: list[Run]) -> Entry:
        names = dict.fromkeys([*self.tasks, *(run.task for run in runs)])
        tasks = {name: own for name in names if (own := [r for r in runs if r.task == name])}
        accepted = {self.suite} if self._known else set()
        foreign = sorted({run.suite for run in runs} - accepted)
        over = any(run.is_over_budget for run in runs)
        uneven = len({tuple(run.seed for run in own) for own in tasks.values()}) > 1
        wanted = len(self._known)
        failed = len(set(failures_of(runs[0].agent, self.failures)))
        marks = {
            f"{failed} of {failed + len(runs)} runs failed": bool(failed),
            f"suite {', '.join(foreign)}": bool(foreign),
            "over budget": over,
            f"{len(tasks)} of {wanted} tasks": not foreign and len(tasks) < wanted,
            "unequal seeds": uneven,
        }
        mark = ", ".join(text for text, applies in marks.items() if applies)
        if foreign or uneven or len(tasks) < len(self.tasks):
            return Entry(runs[0].agent, tasks, mark, None, False)
        scores = np.array([[run.score for run in own] for own in tasks.values()])
        return Entry(runs[0].agent, tasks, mark, scores, not (over or failed))


def _order(entry: Entry) -> tuple[bool, bool, float, float, str]:
    score, unclipped = np.nan_to_num([entry.score.value, entry.unclipped]).tolist()
    return not entry.comparable, entry.scores is None, -round(score, 12), -unclipped, entry.name
