"""Agents compared on the same periods and terms: `compare`, and the ranking that it returns."""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from olps_gym import checks
from olps_gym.comparison.cells import Cell, CellResult
from olps_gym.comparison.criteria import GROWTH, criterion
from olps_gym.comparison.leaderboard import Leaderboard
from olps_gym.comparison.lineup import Lineup, line_up
from olps_gym.comparison.runs import AgentRuns
from olps_gym.comparison.verdict import verdict
from olps_gym.errors import AgentError, FailureWarning, LookAheadError, explain
from olps_gym.evaluation.result import Result
from olps_gym.figures import notebook
from olps_gym.reading.loading import Source, load_market
from olps_gym.reports import documents, tables
from olps_gym.reports.charts import Charts, styles_of
from olps_gym.reports.folder import RANKING_INDEX, check_free, replace_run

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_IN_A_NOTEBOOK = "rank", "agent", "final_wealth", "annual_growth", "edge", "sharpe", "max_drawdown"


@dataclass(frozen=True, eq=False, repr=False)
class Ranking(Leaderboard):
    """The agents in order, with tests of which differences are significant.

    Attributes:
        interrupted: Whether Ctrl-C ended the comparison.
    """

    interrupted: bool = False

    @cached_property
    def table(self) -> pd.DataFrame:
        """The columns of ranking.csv, best first. The benchmark has a row if it is an agent."""
        rows = [tables.csv_row(self, standing) for standing in self.standings]
        return pd.DataFrame(rows).set_index("agent") if rows else pd.DataFrame()

    @property
    def verdict(self) -> str:
        """Which agents differ significantly from the benchmark, in words."""
        return verdict(self)

    @property
    def results(self) -> dict[str, list[Result]]:
        """Each agent's result for every seed; in a study, for every offset of each seed."""
        return {standing.name: standing.runs.results for standing in self.standings}

    def to_json(self) -> str:
        """Return the contents of results.json."""
        return documents.summary(self, self.failures)

    def to_markdown(self, columns: Sequence[str] | None = None) -> str:
        """Return the table with these of `table`'s columns, each with its spread over seeds."""
        return tables.markdown(self, columns)

    def to_latex(self, columns: Sequence[str] | None = None) -> str:
        """Like `to_markdown`. The table needs the packages booktabs and graphicx."""
        return tables.latex(self, columns)

    def plot(self, kind: str = "wealth", agents: Sequence[str] | None = None) -> Figure:
        """Return a Matplotlib figure, of all the agents or of those named.

        Args:
            kind: "wealth", "drawdown", "allocation", "cost", "survives", "learning", "ranks" or
                "beliefs".
            agents: By default all; for "allocation", the best six.
        """
        from olps_gym.figures.drawing import draw  # slow to import

        only = [agents] if isinstance(agents, str) else agents or None
        return draw(Charts(self, styles_of([self]), only).of(kind))

    def save(
        self,
        folder: str | Path | None = None,
        *,
        columns: Sequence[str] | None = None,
        figures: bool = True,
    ) -> Path:
        """Write the report, the tables, the ledgers and the figures, and return their folder.

        An earlier ranking in the folder moves to `earlier/`. No other file is touched.

        Args:
            folder: By default a new one in runs/.
            columns: The columns of the Markdown and LaTeX tables.
            figures: Whether to draw every plot as PDF and PNG, which takes a few seconds.
        """
        index = {RANKING_INDEX: self.to_json()}
        files = documents.render("Benchmark", [self], self.failures, index, columns, figures)
        folder = _new_folder() if folder is None else Path(folder)
        replace_run(folder, files)
        return folder

    def _repr_html_(self) -> str:
        cells = pd.DataFrame(
            tables.cells(self, tables.with_criterion(self, _IN_A_NOTEBOOK))
        ).set_index("Agent")
        below = self.verdict, *tables.footnotes(self), *self.failures
        return notebook.table(f"{self.title}: {self.conditions}", cells, *below)

    def __repr__(self) -> str:
        return f"Ranking on {self.title} ({self.conditions}). {self.verdict}"


def compare(
    agents: Sequence[Any] | Mapping[str, Any],
    market: Source,
    *,
    test_from: object = None,
    seeds: int | Sequence[int] = 1,
    against: Any = None,
    by: str = GROWTH,
    in_sample: bool = False,
    progress: Callable[[str, float], None] | None = None,
    **options: Any,
) -> Ranking:
    """Let the agents learn from the early rows, and rank them on the later ones.

    An agent that fails is left out, with a warning. Ctrl-C ranks those that have finished.

    Args:
        agents: A list, or a dict by name. Each is a name, a saved agent's folder, module:Class,
            an agent, its class, or a function that builds or trains it. Text may end in
            parameters, as "olmar(window=10)" does.
        market: A market, or anything that `load_market` takes.
        test_from: The first period tested: a date, a row or a share. By default the last third.
        seeds: How many seeds to run for each agent that uses randomness, or a list of seeds.
        against: What they are measured against: an agent, "cash", a fixed mix such as
            {"SPY": 0.6, "AGG": 0.4}, or an index's prices as a Series or a file. A mix and an
            index are free of the limits and costs. By default it is equal weights, or cash under a
            neutral mandate.
        by: The metric that ranks and is tested: "log_growth", "sharpe", "sortino", "cvar" or
            "max_drawdown".
        in_sample: Allow a trained agent on rows that it has seen. It is flagged, and not ranked.
        progress: Called with an agent's name and the share of its work that is done.
        **options: `floor`, `cost` and the other keywords of `backtest`.
    """
    criterion(by)
    lineup = line_up(
        agents, against, load_market(market), test_from, checks.seeds(seeds), in_sample, options
    )
    ranking = replace(_play(lineup, progress or (lambda name, share: None)), by=by)
    for failure in ranking.failures:
        warnings.warn(failure, FailureWarning, stacklevel=2)
    return ranking


def _play(lineup: Lineup, progress: Callable[[str, float], None]) -> Ranking:
    """Run the agents one after another. After a failure or Ctrl-C, those that finished count."""
    finished, failures, interrupted = dict[str, AgentRuns](), [], False
    for name, cells in lineup.cells.items():
        try:
            if not interrupted:
                finished[name] = _run(name, cells, progress)
        except KeyboardInterrupt:
            if not finished:
                raise
            interrupted = True
        except (Exception, SystemExit) as error:  # a user's agent may fail in any way
            if isinstance(error, LookAheadError) and not finished:
                raise
            if not finished:
                raise AgentError(f"the benchmark failed. {explain(error)}") from error
            failures.append(f"{name} is left out. {explain(error)}")
        if interrupted:
            failures.append(f"{name} is left out. The comparison was interrupted")
    agents = [finished[name] for name in lineup.listed if name in finished]
    benchmark, left_out = (
        next(iter(finished.values())),
        [n for n in lineup.cells if n not in finished],
    )
    return Ranking(agents, benchmark, left_out=left_out, failures=failures, interrupted=interrupted)


def _run(name: str, cells: Sequence[Cell], progress: Callable[[str, float], None]) -> AgentRuns:
    results: dict[tuple[int, int], CellResult] = {}

    def advance(share: float) -> None:
        progress(name, (len(results) + share) / len(cells))

    for cell in cells:
        advance(0.0)
        results[cell.seed, cell.offset] = cell.run(advance)
    advance(0.0)
    return AgentRuns.gather(name, results)


def check_folder(folder: Path) -> None:
    """Refuse, before any work, a folder that a ranking could not be saved in."""
    check_free(folder, RANKING_INDEX, documents.USUAL_NAMES)


def _new_folder() -> Path:
    stem = Path("runs", time.strftime("benchmark-%Y%m%d-%H%M%S"))
    for attempt in count():
        try:
            (folder := Path(f"{stem}-{attempt}") if attempt else stem).mkdir(parents=True)
        except FileExistsError:
            continue
        break
    return folder
