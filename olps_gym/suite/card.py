"""The card: what agents scored on a suite, as tables, figures and a page."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from pydantic import ValidationError

from olps_gym import checks
from olps_gym.errors import InputError
from olps_gym.figures import notebook
from olps_gym.files import write_durably
from olps_gym.markets.names import few
from olps_gym.reports import escaping
from olps_gym.reports.folder import CARD_INDEX, check_free, replace_run
from olps_gym.studies import manifest
from olps_gym.suite import catalogue, ids
from olps_gym.suite.outline import TaskOutline, merged, outlines_of
from olps_gym.suite.reporting import charts, frames, storage, tables
from olps_gym.suite.reporting.page import page
from olps_gym.suite.reporting.scoreboard import Scoreboard, failures_on
from olps_gym.suite.reporting.storage import Facts, Stored
from olps_gym.suite.reporting.verdict import verdict
from olps_gym.suite.runs import Run
from olps_gym.suite.suites import chosen_names

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["Card", "Facts", "check_folder", "load"]

# Each CSV file of a saved card, and the attribute that it holds.
_CSV_FILES = {
    "scores.csv": "table",
    "tasks.csv": "task_table",
    "runs.csv": "run_table",
    "profile.csv": "profile",
    "improvement.csv": "improvement",
    "curves.csv": "curves",
}


@dataclass(frozen=True, eq=False, repr=False)
class Card:
    """Agents' scores on a suite.

    An agent is flagged, and has no rank, if a run failed, is over budget or is of another suite, if
    it lacks a task, or if its seeds differ between tasks. Intervals are 95% stratified bootstrap
    intervals over seeds, and NaN with one seed.

    Attributes:
        failures: Why each missing run did not finish.
        facts: What a leaderboard says about an agent, by its name.
        versions: Those of the libraries that made each agent's runs; by default the installed ones.
        tasks: Those of a suite that is not built in.
    """

    runs: Sequence[Run]
    suite: str = catalogue.DEFAULT
    failures: Sequence[str] = ()
    facts: Mapping[str, Facts] = field(default_factory=dict)
    versions: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    tasks: Sequence[TaskOutline] = ()

    def __post_init__(self) -> None:
        try:
            stored = Stored.model_validate(vars(self))
        except ValidationError as error:
            raise InputError(f"cannot make a card: {storage.first_problem(error)}") from None
        _check(stored)
        installed = manifest.versions()
        versions = {run.agent: stored.versions.get(run.agent, installed) for run in stored.runs}
        # Copies, so that a caller who changes a list cannot put the cached tables out of date.
        vars(self).update(runs=tuple(stored.runs), failures=tuple(stored.failures))
        vars(self).update(facts=stored.facts, versions=versions, tasks=tuple(stored.tasks))

    @classmethod
    def joined(cls, cards: Iterable[Card]) -> Card:
        """Return one card with the agents of all. Only their suite's newest version is ranked."""
        if not (cards := list(cards)):
            raise InputError("there are no cards to join")
        if len({ids.name_and_version(card.suite)[0] for card in cards}) > 1:
            raise InputError(
                f"these cards are of different suites, {few(sorted({c.suite for c in cards}))}, "
                "whose scores cannot be ranked together: join those of one suite"
            )
        names = Counter(name for card in cards for name in card.agents)
        if twice := [repr(name) for name, count in names.items() if count > 1]:
            raise InputError(f"more than one card has {few(twice)}: keep one, or rename the agent")
        newest = max(cards, key=lambda c: (bool(c._known), ids.name_and_version(c.suite)[1] or 0))
        return cls(
            [run for card in cards for run in card.runs],
            newest.suite,
            [failure for card in cards for failure in card.failures],
            {name: facts for card in cards for name, facts in card.facts.items()},
            {name: versions for card in cards for name, versions in card.versions.items()},
            merged(newest.suite, [card.tasks for card in cards if card.suite == newest.suite]),
        )

    def entry(
        self,
        agent: str,
        *,
        about: str = "",
        command: str = "",
        rerun: bool = False,
        known_tasks: Sequence[str] | None = None,
    ) -> Card:
        """Return one agent's card, with its `Facts` and the failures that name it."""
        checks.known("agent", agent, self.agents)
        facts: Any = {"about": about, "command": command, "rerun": rerun}  # the card checks them
        if known_tasks is not None:
            facts["known_tasks"] = known_tasks and chosen_names(known_tasks, self._names)
        return replace(
            self,
            runs=[run for run in self.runs if run.agent == agent],
            failures=[failure for failure in self.failures if failure.startswith(f"{agent} ")],
            facts={agent: facts},
        )

    def subset(self, tasks: str | Sequence[str]) -> Card:
        """Return the card on some of its tasks, where agents that lack the others are compared."""
        kept = chosen_names(tasks, self._names)
        if lacking := [name for name in kept if name not in self.scoreboard.tasks]:
            raise InputError(f"no agent of this card has run {few(lacking)}")
        runs = [run for run in self.runs if run.task in kept]
        facts = {run.agent: self.facts[run.agent] for run in runs if run.agent in self.facts}
        return replace(self, runs=runs, failures=failures_on(kept, self.failures), facts=facts)

    @property
    def _known(self) -> list[TaskOutline]:
        return outlines_of(self.suite, self.tasks)

    @property
    def _names(self) -> list[str]:
        return [each.name for each in self._known] or self.scoreboard.tasks

    @property
    def agents(self) -> list[str]:
        """Their names, in the order of the runs."""
        return list(dict.fromkeys(run.agent for run in self.runs))

    @cached_property
    def scoreboard(self) -> Scoreboard:
        return Scoreboard(self.runs, self.suite, self._known, self.failures)

    @property
    def score(self) -> pd.Series[float]:
        """Each agent's mean over all tasks of its scores clipped to [0, 1]; NaN if it lacks any."""
        return self.table["score"].astype(float)

    @property
    def verdict(self) -> str:
        """Who scores highest, who does worse than the baseline, and who has no rank, in words."""
        return verdict(self.scoreboard)

    @property
    def table(self) -> pd.DataFrame:
        """A row for each agent, best first, with flagged agents below the rest."""
        return frames.overall(self.scoreboard)

    @property
    def task_table(self) -> pd.DataFrame:
        """By agent and task: the unclipped mean over seeds, its interval and the test's error."""
        return frames.by_task(self.scoreboard)

    @property
    def run_table(self) -> pd.DataFrame:
        """A row for each run, without its curve."""
        return frames.run_table(self.runs)

    @property
    def curves(self) -> pd.DataFrame:
        """A row for each checkpoint of each run."""
        return frames.curves(self.runs)

    @property
    def profile(self) -> pd.DataFrame:
        """By agent and threshold from 0 to 1: the share of runs that score more, with its band."""
        return frames.profile(self.scoreboard)

    @property
    def improvement(self) -> pd.DataFrame:
        """By pair: the chance that a run of the first beats one of the second, on a random task."""
        return frames.improvement(self.scoreboard)

    def plot(self, kind: str = "scores") -> Figure:
        """Return a Matplotlib figure: "scores", "profile", "learning" or "improvement"."""
        figure = charts.figure(self.scoreboard, checks.known("kind of plot", kind, charts.KINDS))
        if figure is None:
            raise InputError(f"there is no {kind!r} plot here: {charts.KINDS[kind]}")
        return figure

    def to_markdown(self) -> str:
        """Return the overall table and the table by task."""
        return tables.markdown(self.scoreboard)

    def to_latex(self) -> str:
        """Like `to_markdown`. The tables need the packages booktabs and graphicx."""
        return tables.latex(self.scoreboard)

    def to_json(self) -> str:
        """Return the contents of card.json."""
        return storage.encode(self._stored)

    def write(self, file: str | Path) -> Path:
        """Write the card alone to a JSON file, which `load` opens, and return its path."""
        if (file := Path(file)).is_dir():
            raise InputError(f"{file} is a folder: name a JSON file, or use `save`")
        file.parent.mkdir(parents=True, exist_ok=True)
        write_durably(file, self.to_json())
        return file

    def save(self, folder: str | Path, *, figures: bool = True) -> Path:
        """Write card.json, the report, the tables and the figures, and return their folder.

        An earlier card in the folder moves to `earlier/`. No other file is touched.

        Args:
            figures: Whether to draw every plot as PDF and PNG, which takes a few seconds.
        """
        files: dict[str, str | bytes] = {CARD_INDEX: self.to_json()}
        for name, attribute in _CSV_FILES.items():
            table = getattr(self, attribute)
            files[name] = escaping.csv(table.reset_index(drop=table.index.names == [None]))
        files |= {"scores.md": self.to_markdown(), "scores.tex": self.to_latex()}
        drawn = charts.files(self.scoreboard) if figures else {}
        report = page(self.scoreboard, self._stored, [*files, *(["figures/"] if drawn else [])])
        replace_run(Path(folder), files | {"report.html": report} | drawn)
        return Path(folder)

    @property
    def _stored(self) -> Stored:
        return Stored.model_validate({name: getattr(self, name) for name in Stored.model_fields})

    def _repr_html_(self) -> str:
        board = self.scoreboard
        cells = pd.DataFrame(tables.scores(board) | tables.by_task(board)).set_index("Agent")
        notes = tables.score_note(board), tables.task_note(board), *tables.caveats(board)
        below = self.verdict, *notes, *self.failures
        return notebook.table(board.title, cells, *below)

    def __repr__(self) -> str:
        board = self.scoreboard
        scores = [
            tables.label(each) + ("" if each.scores is None else f" {each.score.value:.2f}")
            for each in board.entries
        ]
        failed = f"; failures: {len(self.failures)}" if self.failures else ""
        return f"Card({board.title}: {few(scores) or 'no runs'}{failed})"


def load(path: str | Path) -> Card:
    """Open a card's JSON file, or the folder in which a card was saved."""
    file = Path(path, CARD_INDEX) if Path(path).is_dir() else Path(path)
    stored = storage.read(file)
    # A file that does not say what made its runs must not be given the installed versions.
    versions = {run.agent: stored.versions.get(run.agent, {}) for run in stored.runs}
    try:
        return Card(
            stored.runs, stored.suite, stored.failures, stored.facts, versions, stored.tasks
        )
    except InputError as error:
        raise InputError(f"{file} is damaged: {error}") from None


def check_folder(folder: str | Path) -> None:
    """Refuse, before any work, a folder that a card and its cells could not be saved in."""
    figures = [f"figures/{kind}.{end}" for kind in charts.KINDS for end in ("pdf", "png")]
    names = [*_CSV_FILES, "scores.md", "scores.tex", "report.html", *figures]
    check_free(Path(folder), CARD_INDEX, [*names, "cells/.npz", "agents/.npz"])


def _check(stored: Stored) -> None:
    # A suite that we do not know may be a later release's. Its agents are flagged.
    names = [each.name for each in outlines_of(stored.suite, stored.tasks)]
    if not names and all(run.suite != stored.suite for run in stored.runs):
        checks.known("suite", stored.suite, catalogue.BUILT_IN)
    for run in stored.runs:
        if names and run.suite == stored.suite:
            checks.known("task", run.task, names)
    counts = Counter((run.agent, run.task, run.seed) for run in stored.runs)
    for (agent, task, seed), count in counts.items():
        if count > 1:
            raise InputError(f"{agent!r} has {count} runs on {task} with seed {seed}")
    for name in stored.facts:
        checks.known("agent", name, dict.fromkeys(run.agent for run in stored.runs))
