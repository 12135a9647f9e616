"""Run a study into a folder, resuming whatever is already there."""

import copy
import json
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from olps_gym.comparison.cells import Cell, Rows
from olps_gym.envs.sources import listed
from olps_gym.errors import FailureWarning
from olps_gym.evaluation.agent import Agent
from olps_gym.evaluation.policy_agent import PolicyAgent
from olps_gym.evaluation.training import Training, TrainingSpan
from olps_gym.evaluation.view import View
from olps_gym.files import write_durably
from olps_gym.markets.market import Market
from olps_gym.registry import AgentSpec
from olps_gym.reports import documents, escaping
from olps_gym.reports.folder import STUDY_INDEX, check_free, replace_run
from olps_gym.studies import manifest, store
from olps_gym.studies.filling import checked_jobs, claimed, fill, ignore
from olps_gym.studies.outcome import Outcome, open_cells
from olps_gym.studies.plan import on_prices, plan
from olps_gym.studies.scheduling import Running, files_of
from olps_gym.studies.settings import Study, read_study, study_file

_TABLES = "results.csv", "trials.csv", "main_table.md", "main_table.tex"


def run_study(
    study: Study | str | Path,
    out: str | Path,
    *,
    prices: Market | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[int, int], None] | None = None,
    running: Running = ignore,
    inform: Callable[[str], None] = ignore,
) -> Outcome:
    """Run every cell that `out` does not hold yet, and write the tables and the report there.

    A failing cell does not stop the others. It gets a warning, and is in `Outcome.failures`.

    Args:
        study: The settings, a built-in study's name, or a TOML file.
        out: The study's folder.
        prices: A market in place of the study's one source.
        jobs: How many worker processes; by default one for each core.
        scheduler: The address of a Dask scheduler to run on instead.
        progress: Called with the number of cells finished, and the number in all.
        running: Called with the names of the cells under way, whenever they change.
        inform: Called with each sentence about the markets that were read, and the agents that
            could not be kept.
    """
    jobs = checked_jobs(jobs, scheduler)
    near, folder = Path(), Path(out)
    if not isinstance(study, Study):
        near, study = study_file(study).parent, read_study(study)
    study = study if prices is None else on_prices(study, prices, inform)
    benchmark, cells = plan(study, near, inform)

    inside = (f"{part}/.npz" for part in ("cells", "markets", "agents"))
    check_free(folder, STUDY_INDEX, [*_TABLES, *documents.USUAL_NAMES, *inside])
    with claimed(folder, "study", "cells", "markets"):
        for market in {cell.market for _, cell in cells}:
            if not store.is_sound(path := store.market_path(folder, store.market_key(market))):
                write_durably(path, store.encode_market(market))
        # The longest first, so that no worker is left alone with one at the end.
        by_length = sorted(cells, key=lambda c: (c[1].spec.trains, c[1].trials), reverse=True)
        works = {key: _StudyWork(cell) for key, cell in by_length}
        stored, failures = fill(works, folder, jobs, scheduler, progress or ignore, running)
        cells = [(stored.get(key, key), cell) for key, cell in cells]
        outcome = open_cells(manifest.describe(study, cells, benchmark, failures), folder)
        beside = {
            STUDY_INDEX: json.dumps(outcome.manifest, indent=1) + "\n",
            "results.csv": escaping.csv(outcome.results),
            "main_table.md": outcome.to_markdown(),
            "main_table.tex": outcome.to_latex(),
        }
        if len(outcome.trials):
            beside["trials.csv"] = escaping.csv(outcome.trials)
        files = documents.render(
            study.name, outcome.contests, outcome.failures, beside, study.columns, study.figures
        )
        replace_run(folder, files)
    for name, why in outcome.unsaved.items():
        inform(f"{name} was trained but is not kept: {why}.")
    for failure in outcome.failures:
        warnings.warn(f"Failed: {failure}", FailureWarning, stacklevel=2)
    return outcome


@dataclass(frozen=True)
class _StudyWork:
    """A cell as work that is stored, with each fold's trained agent."""

    cell: Cell

    @property
    def spec(self) -> AgentSpec:
        return self.cell.spec

    def run(self) -> store.Contents:
        files, folds = dict[str, bytes](), count(1)

        def keep(agent: Agent, rows: Rows, view: View) -> str:
            if isinstance(agent, PolicyAgent) and rows is not None:
                agent = copy.copy(agent)
                agent.observed = len(view.observation)
                # Once it is loaded, a test on these rows must be flagged.
                agent.trained_on = agent.trained_on or Training(TrainingSpan.of_many(listed(rows)))
            fold, (saved, why_not) = next(folds), files_of(agent)
            files.update({f"fold{fold}{name}": content for name, content in saved.items()})
            return why_not

        return store.contents_of(self.cell.run(keep=keep), files)

    def __str__(self) -> str:
        return str(self.cell)
