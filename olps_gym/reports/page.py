"""The report: one HTML file that needs no network."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
from plotly.offline import get_plotlyjs
from scipy.stats import rankdata

from olps_gym.arrays import Floats
from olps_gym.comparison.contest import Contest
from olps_gym.comparison.verdict import verdict
from olps_gym.markets import timeline
from olps_gym.reports import allocations, charts, tables


def page(title: str, contests: Sequence[Contest], failures: Sequence[str] = ()) -> str:
    """Return the HTML of a benchmark or a study."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    return templates.get_template("page.html.jinja").render(
        title=title,
        failures=failures,
        sections=[_section(contest) for contest in contests],
        figures=[charts.figures(contest) for contest in contests],
        plotly=get_plotlyjs(),
    )


def _section(contest: Contest) -> dict[str, Any]:
    sample, columns = contest.sample, tables.cells(contest)
    dates, assets = sample.market.dates, sample.terms.assets
    folds = [timeline.label(dates[row]) for row in contest.folds[0]]
    legend = zip(assets, allocations.PALETTE, strict=False)
    return {
        "title": contest.title,
        "terms": str(sample.terms),
        "conditions": contest.conditions,
        "verdict": verdict(contest),
        "header": list(columns),
        "rows": zip(charts.colours(contest), zip(*columns.values(), strict=True), strict=True),
        "edge_note": tables.EDGE_NOTE.format(benchmark=contest.benchmark.name),
        "notes": [
            *sample.market.notes,
            *(
                f"{each.entry.name}: {note}."
                for each in contest.standings
                for note in each.entry.notes
            ),
        ],
        "several_runs": any(sum(map(len, each.entry.runs)) > 1 for each in contest.standings),
        "span": [timeline.label(dates[0]), timeline.label(dates[-1])],
        "assets": list(legend) if len(assets) <= len(allocations.PALETTE) else [],
        "allocations": [
            (tables.label(each), allocations.picture(each.entry.middle_run.held))
            for each in contest.standings
        ],
        "ranks": [
            _ranks(what, contest, labels, growth)
            for what, labels, growth in (
                ("fold", folds, contest.growth_by_fold()),
                ("offset", list(map(str, contest.offsets)), contest.growth_by_offset()),
            )
            if growth.size and growth.shape[1] > 1
        ],
    }


def _ranks(what: str, contest: Contest, labels: list[str], growth: Floats) -> dict[str, Any]:
    ranks = rankdata(-growth, method="min", axis=0)
    shades = 1 - (ranks - 1) / max(len(ranks) - 1, 1)
    rows = [
        (each.entry.name, list(zip(ranks[k].astype(int), shades[k], growth[k], strict=True)))
        for k, each in enumerate(contest.ranked)
    ]
    return {"what": what, "labels": labels[: growth.shape[1]], "rows": rows}
