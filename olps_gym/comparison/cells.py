"""The unit of work of every comparison: one agent and seed tunes, trains, and trades the test."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from olps_gym.accounting import rates
from olps_gym.accounting.terms import Terms
from olps_gym.comparison.criteria import CRITERIA, GROWTH
from olps_gym.comparison.interrupts import stopping_on_interrupt
from olps_gym.comparison.market_index import MarketIndex
from olps_gym.envs.episodes import Schedule
from olps_gym.envs.options import check_account, episode_length, terms_among
from olps_gym.errors import InputError
from olps_gym.evaluation.agent import Agent, Profile, check_long_only
from olps_gym.evaluation.backtester import Backtester
from olps_gym.evaluation.books import PER_PERIOD
from olps_gym.evaluation.result import FLAGS, Result
from olps_gym.evaluation.view import View
from olps_gym.markets import timeline
from olps_gym.markets.market import Market
from olps_gym.markets.names import few
from olps_gym.registry import AgentSpec, Progress
from olps_gym.tuning import search

Rows = Market | list[Market] | None


class Fold(NamedTuple):
    """Rows, in order: training, a gap, validation, a gap, test. Each end is exclusive.

    Rows before `first` are not learned from, but are history that any agent may read as it trades.
    """

    first: int
    train_end: int
    validation_start: int
    known_end: int
    test_start: int
    test_end: int


def first_test_row(market: Market, test_from: object) -> int:
    """Return the row of a date, of a row number, or of a share of the rows."""
    if isinstance(test_from, float) and 0 <= test_from < 1:
        return int(test_from * len(market))
    if isinstance(test_from, float):
        raise InputError(f"test_from must be a date, a row, or a share below 1, not {test_from}")
    return market.position(test_from)


def until_deadline(market: Market, first: int, options: Mapping[str, Any]) -> Market:
    """Check the account's options for a test from close `first`, and cut the rows after it off."""
    check_account(options)
    length = episode_length(options)
    return market if length is None else market[: Schedule(first, length).first(market) + length]


@dataclass(frozen=True, eq=False)
class CellResult:
    """The test rows of all folds as one result, with each fold's tuned parameters and note.

    Attributes:
        trials: For each fold, the parameters that were tried, with their validation score.
        unsaved: For each fold, why its trained agent was not kept, or nothing.
    """

    result: Result
    tuned: list[dict[str, Any]]
    notes: list[str]
    trials: Sequence[Sequence[tuple[dict[str, Any], float]]] = ()
    unsaved: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class Cell:
    """One agent with one seed, on one market at one offset and cost, through all the folds.

    Attributes:
        options: The terms, and any other keywords of `backtest`.
        trials: How many settings to try in each fold.
        by: The metric by which it is tuned.
        train_on: The markets that it learns from, where that is not the one it is tested on.
    """

    spec: AgentSpec
    market: Market
    folds: Sequence[Fold]
    options: Mapping[str, Any]
    seed: int = 0
    trials: int = 0
    offset: int = 0
    train_on: Sequence[Market] = ()
    by: str = GROWTH

    def at_each(self, seeds: Sequence[int]) -> Iterator[Cell]:
        """Yield this cell for each seed; only for the first, if nothing in it is random."""
        if isinstance(self.spec.build, MarketIndex):
            self.run()  # to find a missing date before any work
        terms, first = Terms.of(self.market, **terms_among(self.options)), self.folds[0]
        if self.spec.is_long_only:
            check_long_only(self.spec.name, terms)
        if self.spec.check_market is not None:  # a universe may grow after the first fold
            self.spec.check_market(self.market[: first.test_end], terms, **self.spec.params)
        if self.trials:
            rates.check_known("riskless", terms.riskless, self.market, first.validation_start)
        if self.spec.trains and not self._rows_before(self.folds[0].known_end, self.folds[0]):
            where = f" in {few([each.name for each in self.train_on])}" if self.train_on else ""
            raise InputError(
                f"{self.spec.name} has no rows to train on{where}: set test_from later"
            )
        for seed in seeds if self.spec.varies or self.trials else seeds[:1]:
            yield replace(self, seed=seed)

    @stopping_on_interrupt()
    def run(
        self,
        progress: Progress | None = None,
        keep: Callable[[Agent, Rows, View], str] | None = None,
    ) -> CellResult:
        """Build the agent anew for each fold, and let it take over the previous fold's account.

        `keep` is called with each fold's trained agent, its rows and its first view, before it
        trades. It returns why it could not keep the agent, or nothing.
        """
        if isinstance(index := self.spec.build, MarketIndex):
            tested, count = self.market[self.folds[0].test_start :], len(self.folds)
            terms = Terms.on(tested, **terms_among(self.options))
            return CellResult(index.result(self.spec.name, tested, terms), [{}] * count, [])
        market, parts, tuned, notes = self.market, list[Result](), [], []
        earlier: Backtester | None = None
        trials, unsaved = [], []
        for fold in self.folds:
            trials.append(self._tune(fold) if self.trials else [])
            tuned.append(max(trials[-1], key=lambda trial: trial[1])[0] if self.trials else {})
            known = self._rows_before(fold.known_end, fold)
            agent = self._make(known, tuned[-1], progress)
            profile = Profile.of(agent)
            notes.append(profile.trained_on.note if profile.trained_on else "")
            # A hindsight agent runs once over all folds. Choosing again in each would make it a
            # different, stronger benchmark.
            rows = market[: None if profile.hindsight else fold.test_end]
            backtester = Backtester(
                agent, rows, fold.test_start, None, self.options, None, market.closes
            )
            if earlier is not None:
                backtester.take_over(earlier)
            unsaved.append(
                keep(agent, known, backtester.look(0)) if keep and self.spec.trains else ""
            )
            backtester.run()
            parts.append(backtester.result())
            if profile.hindsight:
                tuned += [tuned[-1]] * (len(self.folds) - len(tuned))
            if profile.hindsight or backtester.has_ended:
                break
            earlier = backtester
        return CellResult(self._join(parts), tuned, notes, trials, unsaved)

    @stopping_on_interrupt()
    def _make(
        self,
        rows: Rows,
        tuned: Mapping[str, Any],
        progress: Progress | None = None,
    ) -> Agent:
        return self.spec.make(rows, self.seed, self.options, tuned, progress)

    def _rows_before(self, end: int, fold: Fold) -> Rows:
        """Return what a trainer may learn from: nothing that is dated after close `end`."""
        own = self.market[fold.first : end] if end > fold.first else None
        found = [] if self.train_on else [own]
        for other in self.train_on:
            if other.checksum == self.market.checksum:
                found.append(own)
            elif other.dated and self.market.dated:
                rows = timeline.count_until(other.dates, self.market.closes, end)
                found.append(other[:rows] if rows else None)
            else:
                found.append(other)
        markets = [market for market in found if market is not None]
        return markets[0] if len(markets) == 1 else markets or None

    def _tune(self, fold: Fold) -> list[tuple[dict[str, Any], float]]:
        """Return the parameters that were tried, with their score on the validation rows."""
        known, start = self.market[: fold.known_end], fold.validation_start
        training = self._rows_before(fold.train_end, fold)

        def score(params: dict[str, Any]) -> float:
            trial = Backtester(self._make(training, params), known, start, None, self.options)
            trial.run()
            return CRITERIA[self.by].score(trial.result())

        return search(score, self.spec.tuning, self.trials, self.seed)

    def _join(self, parts: Sequence[Result]) -> Result:
        tested = self.market[self.folds[0].test_start :]
        joined: dict[str, Any] = {flag: any(getattr(p, flag) for p in parts) for flag in FLAGS}
        joined["lacked_history"] = all(part.lacked_history for part in parts)
        unchecked = (name for part in parts for name in part.unchecked_features)
        joined["unchecked_features"] = tuple(dict.fromkeys(unchecked))
        for field, still in PER_PERIOD.items():
            played = np.concatenate([getattr(part, field) for part in parts])
            after_the_end = (len(tested) - len(played), *played.shape[1:])
            joined[field] = np.concatenate([played, np.full(after_the_end, still)])
        moved, lengths = zip(*((p.moved_by_limits, len(p.growth)) for p in parts), strict=True)
        joined["moved_by_limits"] = float(np.average(moved, weights=lengths))
        joined["curves"] = [curve for part in parts for curve in part.curves]
        joined |= {"name": self.spec.name, "opening_holdings": parts[0].opening_holdings}
        return replace(
            parts[-1], market=tested, whole_market=self.market, **joined
        ).with_edge_share()

    def __str__(self) -> str:
        where = f"{self.market.name}, offset {self.offset}, cost {self.options['cost']}"
        return f"{self.spec.name} (seed {self.seed}) on {where}"
