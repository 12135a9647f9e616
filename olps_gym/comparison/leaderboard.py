"""The standings of agents that traded the same periods on the same terms."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from olps_gym.arrays import Floats
from olps_gym.comparison import risk_bootstrap, statistics
from olps_gym.comparison.criteria import CRITERIA, GROWTH, Criterion
from olps_gym.comparison.runs import AgentRuns
from olps_gym.comparison.statistics import Edge, excess_over
from olps_gym.evaluation import survival
from olps_gym.evaluation.result import Result
from olps_gym.markets import timeline

_TIE = 6  # agents tie if their scores agree to this many decimals


@dataclass(frozen=True, eq=False)
class Standing:
    """One row of a ranking.

    Hindsight and in-sample runs have no rank, and are not tested. A benchmark that is not among the
    agents has no rank either.

    Attributes:
        metrics: Its metrics, as interquartile means over the seeds, including those relative to the
            benchmark.
        by_seed: The same for each seed.
        edge: Its yearly log growth above the benchmark's. It has a sign only if growth ranks.
        advantage: By how much it is better than the benchmark in `by`, the metric that ranks.
        edge_before_costs: Its edge, had it and the benchmark made the same trades for free.
        saves_fees: Whether it is better than the benchmark only once the fees are counted.
        among_best: Whether it is in the model confidence set; None if no set could hold it.
        seed_interval: The 95% interval over seeds on its yearly log growth; None with one seed.
        alpha_interval: The 95% interval on its alpha; NaN with too few periods, or after a ruin.
        break_even_cost: The cost at which its edge would fall to zero, with the same trades.
        survival: What is left of its edge under harder terms, and its capacity.
    """

    runs: AgentRuns
    rank: int | None
    metrics: dict[str, float]
    by_seed: dict[str, Floats]
    edge: Edge
    by: str
    advantage: Edge
    edge_before_costs: float
    saves_fees: bool
    among_best: bool | None
    deflated_sharpe: float
    seed_interval: tuple[float, float] | None
    alpha_interval: tuple[float, float]
    break_even_cost: float
    survival: dict[str, float]

    @property
    def name(self) -> str:
        return self.runs.name


@dataclass(frozen=True, eq=False)
class Leaderboard:
    """Agents against a benchmark.

    Attributes:
        folds: For each offset, the row at which each fold begins.
        offsets: The rebalancing offsets, in the order of the runs.
        rankings: The number of rankings that share the 5% chance of a false positive (a Bonferroni
            correction).
        failures: Why each agent that is left out did not finish.
        by: The metric that ranks and is tested.
        left_out: The names of the agents that failed or did not finish.
        published: By agent, columns of ranking.csv that replace those computed here.
    """

    agents: Sequence[AgentRuns]
    benchmark: AgentRuns
    folds: Sequence[Sequence[int]] = ((0,),)
    offsets: Sequence[int] = (0,)
    rankings: int = 1
    failures: Sequence[str] = ()
    by: str = field(default=GROWTH, kw_only=True)
    left_out: Sequence[str] = field(default=(), kw_only=True)
    published: Mapping[str, Mapping[str, float]] = field(default_factory=dict, kw_only=True)

    @property
    def criterion(self) -> Criterion:
        return CRITERIA[self.by]

    @cached_property
    def standings(self) -> list[Standing]:
        """The agents, best first; then the ruined, and last those without a rank."""
        return [each for each in self.standings_with_benchmark if each.runs in self.agents]

    @cached_property
    def standings_with_benchmark(self) -> list[Standing]:
        """The standings, and then the benchmark's if it is not among the agents.

        That extra row takes no rank and counts as no trial, so it changes no other row.
        """
        place = {runs: (runs.ruins > 0, -round(self._score(runs), _TIE)) for runs in self.agents}
        ordered = sorted(self.agents, key=lambda runs: (not runs.rankable, place[runs]))
        ranked = [runs for runs in ordered if runs.rankable]
        solvent = [runs for runs in ranked if not runs.ruins]
        edges, best = self._edges(solvent), self._among_best(solvent)
        advantages = edges if self.by == GROWTH else self.advantages(solvent)
        if self.by != GROWTH:  # a second test would raise the chance of a false positive
            edges = {runs: replace(edge, sign=0, too_few_seeds=0) for runs, edge in edges.items()}
        free = self._edges(solvent, True) if any(each.sign > 0 for each in edges.values()) else {}
        trials = sum(runs.trials for runs in ranked)

        def standing(runs: AgentRuns) -> Standing:
            advantage = advantages.get(runs, self._untested(runs))
            excess = runs.metrics["log_growth"] - self.benchmark.metrics["log_growth"]
            edge = advantage if self.by == GROWTH else edges.get(runs, Edge(excess))
            before_costs = runs.log_growth_before_costs - self.benchmark.log_growth_before_costs
            seeds, relative = runs.series().mean(axis=1), runs.against(self.benchmark)
            if runs is self.benchmark:
                relative["win_rate"] *= np.nan
            stored = self.published.get(runs.name, {})
            low, high = self._alpha_interval(runs, relative["alpha"])
            return Standing(
                runs=runs,
                rank=1 + sum(place[x] < place[runs] for x in ranked) if runs in ranked else None,
                metrics=runs.metrics | {name: runs.typical_of(at) for name, at in relative.items()},
                by_seed=runs.metrics_by_seed | relative,
                edge=edge,
                by=self.by,
                advantage=advantage,
                edge_before_costs=before_costs,
                saves_fees=edge.sign > 0 and free[runs].sign <= 0 and before_costs < edge.value,
                among_best=runs in best if runs in self.agents and best is not None else None,
                deflated_sharpe=_deflated_sharpe(runs, trials) if runs in solvent else math.nan,
                seed_interval=(
                    statistics.seed_interval(seeds) if len(seeds) > 1 and not runs.ruins else None
                ),
                alpha_interval=(stored.get("alpha_low", low), stored.get("alpha_high", high)),
                break_even_cost=stored.get("break_even_cost", self._break_even(runs)),
                survival={k: stored.get(k, found) for k, found in self._survival(runs).items()},
            )

        return [standing(runs) for runs in dict.fromkeys([*ordered, self.benchmark])]

    def _edges(
        self, agents: Sequence[AgentRuns], before_costs: bool = False
    ) -> dict[AgentRuns, Edge]:
        if not agents or self.benchmark.ruins:
            return {}
        series = self.benchmark.series(before_costs)
        excesses = [
            np.zeros_like(series)
            if runs is self.benchmark
            else excess_over(runs.series(before_costs), series)
            for runs in agents
        ]
        edges = statistics.edges(excesses, statistics.LEVEL / self.rankings)
        return dict(zip(agents, edges, strict=True))

    def _score(self, runs: AgentRuns) -> float:
        if self.by == GROWTH or runs.ruins:
            return runs.metrics["log_growth"]
        return float(np.nan_to_num(runs.typical(self.criterion.score), nan=-np.inf, posinf=np.inf))

    def can_test(self, runs: AgentRuns) -> bool:
        """Whether the risk-adjusted metric of these runs has an error that can be estimated.

        An account that ended early did so because of its losses, which biases its risk.
        """
        if runs.ruins or runs.ended_early or len(self.sample.growth) < self.criterion.least_periods:
            return False
        return all(math.isfinite(self.criterion.score(run)) for run in runs.results)

    def advantages(self, agents: Sequence[AgentRuns]) -> dict[AgentRuns, Edge]:
        """Test the differences in a metric other than growth, for those that `can_test`."""
        criterion, level = self.criterion, statistics.LEVEL / self.rankings
        if not (agents := [*filter(self.can_test, agents)]) or not self.can_test(self.benchmark):
            return {}
        if criterion.influence is None:
            found = risk_bootstrap.advantages(self.by, agents, self.benchmark, level)
        else:
            theirs = self.benchmark.by_period(criterion.pseudovalues)
            excesses = [
                excess_over(runs.by_period(criterion.pseudovalues), theirs) for runs in agents
            ]
            found = statistics.edges(excesses, level)
        return dict(zip(agents, found, strict=True))

    def _among_best(self, agents: Sequence[AgentRuns]) -> list[AgentRuns] | None:
        criterion = self.criterion
        if self.by == GROWTH:
            series = [runs.series() for runs in agents]
        elif criterion.influence is not None and all(map(self.can_test, agents)):
            series = [runs.by_period(criterion.pseudovalues) for runs in agents]
        else:
            return None
        if not agents:
            return []
        means = np.array([each.mean(axis=0) for each in series])
        best = statistics.confidence_set(means)
        return [runs for runs, included in zip(agents, best, strict=True) if included]

    def _untested(self, runs: AgentRuns) -> Edge:
        """Ruin needs no test: nothing that follows can make up for it."""
        worse = runs.rankable and runs.ruins > 0 and not self.benchmark.ruins
        own, theirs = (
            each.metrics[self.by] * self.criterion.sign if each.ruins else self._score(each)
            for each in (runs, self.benchmark)
        )
        return Edge(own - theirs, sign=-int(worse))

    def _alpha_interval(self, runs: AgentRuns, by_seed: Floats) -> tuple[float, float]:
        if runs is self.benchmark or runs.ruins or self.benchmark.ruins:
            return math.nan, math.nan
        error, periods = runs.alpha_error(self.benchmark), len(self.sample.growth)
        return statistics.alpha_interval(by_seed, error, periods)

    def _break_even(self, runs: AgentRuns) -> float:
        if any(result.ruined for result in (*runs.results, *self.benchmark.results)):
            return math.nan
        return statistics.break_even(
            lambda cost: runs.log_growth_at(cost) - self.benchmark.log_growth_at(cost)
        )

    def _survival(self, runs: AgentRuns) -> dict[str, float]:
        """Replay the agent's orders and the benchmark's. There are none after an account's end."""
        both = *runs.results, *self.benchmark.results
        if any(run.ruined or run.depleted or run.stopped or not run.replayable for run in both):
            return survival.unknown(self.sample.market)

        def edge(**terms: Any) -> float:
            if (key := tuple(terms.items())) not in self._replayed:
                self._replayed[key] = self.benchmark.replay(**terms).log_growth
            return runs.replay(**terms).log_growth - self._replayed[key]

        return survival.measure(edge, self.sample.market, self.sample.terms)

    @cached_property
    def _replayed(self) -> dict[Any, float]:
        """A cache of the benchmark's growth under other terms, which every row needs."""
        return {}

    @property
    def ranked(self) -> list[Standing]:
        return [standing for standing in self.standings if standing.rank is not None]

    @property
    def sample(self) -> Result:
        """One of the runs, from which to read the market and the terms that all of them share."""
        return self.benchmark.results[0]

    @property
    def title(self) -> str:
        return self.sample.market.name

    @property
    def conditions(self) -> str:
        """The periods, the terms and the riskless rate, which every table states."""
        market = self.sample.market
        first, last = timeline.label(market.dates[0]), timeline.label(market.dates[-1])
        span = f"ending {first} to {last}" if market.dated else f"numbered {first} to {last}"
        parts = [f"{len(market):,} periods {span}, {market.frequency}"]
        if len(self.folds[0]) > 1:
            parts.append(f"{len(self.folds[0])} folds")
        if len(self.offsets) > 1:
            parts.append(f"mean of {len(self.offsets)} offsets")
        if self.by != GROWTH:
            parts.append(f"ranked by {self.criterion.title}")
        terms = self.sample.terms
        parts.append(terms.in_words(market))
        if terms.riskless is None:
            parts.append(f"riskless rate {'that of cash' if terms.has_cash else '0%'}")
        return "; ".join(parts)

    def scores_by_part(self, parts: Sequence[Sequence[int]]) -> Floats:
        """Return (ranked agents, parts) of scores. `parts` is laid out like `folds`."""

        def score(run: Result, starts: Sequence[int], fold: int) -> float:
            rows = slice(starts[fold], [*starts, len(run.growth)][fold + 1])
            if not run.growth[: rows.stop].all():
                return -np.inf
            if self.by == GROWTH:
                return run.yearly(run.growth[rows])
            # Each part's drawdown is its own, and not one that an earlier part began.
            return self.criterion.score(replace(run.part(rows), opening_drawdown=0.0))

        def in_fold(results: Sequence[Result], fold: int) -> float:
            return float(np.mean([score(*each, fold) for each in zip(results, parts, strict=True)]))

        return self._tabulate(min(map(len, parts)), in_fold)

    def scores_by_offset(self) -> Floats:
        """Return (ranked agents, offsets) of scores."""
        return self._tabulate(len(self.offsets), lambda runs, k: self.criterion.score(runs[k]))

    def _tabulate(self, columns: int, measure: Callable[[Sequence[Result], int], float]) -> Floats:
        table = np.empty((len(self.ranked), columns))
        for row, standing in zip(table, self.ranked, strict=True):
            seeds = standing.runs.seeds.values()
            values = np.array([[measure(runs, k) for runs in seeds] for k in range(columns)])
            ruined = np.isneginf(values).any(axis=1)
            row[:] = np.where(ruined, -np.inf, statistics.interquartile_mean(values))
        return table.round(_TIE)


def _deflated_sharpe(runs: AgentRuns, trials: int) -> float:
    return runs.typical(
        lambda run: statistics.deflated_sharpe(
            run.excess, statistics.expected_max_sharpe(trials, len(run.growth))
        )
    )
