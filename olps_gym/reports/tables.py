"""A leaderboard as rows of numbers, as cells of text, and those as Markdown and LaTeX."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from olps_gym.accounting.terms import percent
from olps_gym.comparison.criteria import CRITERIA, GROWTH
from olps_gym.comparison.leaderboard import Leaderboard, Standing
from olps_gym.comparison.verdict import too_few_seeds, verdict
from olps_gym.evaluation import survival
from olps_gym.evaluation.result import Result
from olps_gym.markets.market import Market
from olps_gym.markets.names import few
from olps_gym.portfolio import costs
from olps_gym.reading.universes import UNCHECKED
from olps_gym.reports import columns, escaping, numbers
from olps_gym.reports.numbers import NONE

Cells = dict[str, list[str]]  # each heading, and the texts under it

_MUCH = 0.02  # if the limits move this share of the wealth, the tables say so

SURVIVAL_NOTE = (
    "What survives: the edge when the same orders, and the benchmark's, are filled one period "
    "late, at the next open, or with market impact at a starting capital, as the data allows. "
    'Any "Gone at" is the capacity: the least capital at which the edge is zero.'
)


def heading(board: Leaderboard) -> str:
    """Name one ranking among those of a study."""
    return f"{board.title} at {percent(float(np.max(board.sample.terms.cost)))}"


def cells(board: Leaderboard, names: Sequence[str], spread: bool = False) -> Cells:
    """Return these columns of the ranking; with `spread`, each with its deviation over seeds."""
    standings = board.standings_with_benchmark
    return {
        columns.COLUMNS[name].title: [columns.cell(name, each, spread) for each in standings]
        for name in names
    }


def with_criterion(board: Leaderboard, names: Sequence[str]) -> list[str]:
    """Put any risk-adjusted metric that ranks after the agent's name, with its test."""
    if board.by == GROWTH or "rank" not in names:
        return list(names)
    return list(dict.fromkeys(["rank", "agent", board.by, "difference", *names]))


def informative(board: Leaderboard, names: Sequence[str]) -> list[str]:
    """Drop the columns that would be empty here, or would repeat another."""
    terms, names = board.sample.terms, with_criterion(board, names)
    free = not (np.any(terms.cost) or terms.capital or terms.short)
    return [
        name
        for name, texts in zip(names, cells(board, names).values(), strict=True)
        if name == "rank" or not (set(texts) == {NONE} or (free and name == "edge_before_costs"))
    ]


def survival_edges(board: Leaderboard) -> pd.DataFrame:
    """Return each agent's edge as tested and under harder terms; empty without their orders."""
    rows = {
        each.name: survival.by_title(each.edge.value, each.survival)
        for each in board.standings_with_benchmark
    }
    edges = pd.DataFrame.from_dict(rows, orient="index").dropna(axis=1, how="all")
    return edges if edges.shape[1] > 1 else pd.DataFrame()


def survival_cells(board: Leaderboard) -> Cells:
    if (edges := survival_edges(board)).empty:
        return {}
    found = {str(title): [*map(numbers.points, edges[title])] for title in edges}
    if "volume" in board.sample.market.field_names:
        found |= cells(board, ["capacity"])
    return cells(board, ["agent"]) | found


def footnotes(board: Leaderboard) -> list[str]:
    """Return what is said under every table."""
    edge = f"Edge: yearly log growth above {board.benchmark.name}, in points, with its 95% interval"
    if board.by != GROWTH:
        unit = "" if board.criterion.sign > 0 else ", in points"
        edge += (
            f". Difference: the {board.criterion.title} less that of {board.benchmark.name}{unit}, "
            "with its 95% interval"
        )
    edge += "; * marks a significant difference, after correcting for multiple comparisons."
    if board.benchmark not in board.agents:
        edge += " The benchmark has no rank, since it was not among the agents."
    if mark := board.benchmark.mark:
        edge += f" The benchmark is flagged: {mark}."
    said = [edge, _left_out(board), *_unchecked_features(board), _moved(board), _relaxed(board)]
    return [*filter(None, said), *_doubts(board.sample.market), *_warnings(board)]


def doubts(board: Leaderboard) -> list[str]:
    """Return those of the footnotes that say why the numbers may be wrong."""
    universe = [UNCHECKED] * (UNCHECKED in board.sample.market.notes)
    return [
        *_unchecked_features(board),
        *filter(None, [_relaxed(board)]),
        *universe,
        *_warnings(board),
    ]


def _warnings(board: Leaderboard) -> list[str]:
    return [f"Warning: {warning}" for warning in board.sample.market.warnings]


def _doubts(market: Market) -> list[str]:
    universe = UNCHECKED if UNCHECKED in market.notes else ""
    return [*filter(None, [universe, survival.why_no_capital(market)])]


def _unchecked_features(board: Leaderboard) -> list[str]:
    return [
        f"{each.name} read features that could not be checked for looking ahead: {few(names, 8)}."
        for each in board.standings_with_benchmark
        if (names := each.runs.unchecked_features)
    ]


def _left_out(board: Leaderboard) -> str:
    names = board.left_out
    return f"Failed or did not finish, and left out: {few(names, len(names))}." if names else ""


def _moved(board: Leaderboard) -> str:
    """Name the agents whose weights the limits changed a lot, the benchmark first."""
    moved = [
        r for r in dict.fromkeys([*board.agents, board.benchmark]) if r.moved_by_limits >= _MUCH
    ]
    moved.sort(key=lambda runs: (runs is not board.benchmark, -runs.moved_by_limits))
    said = [f"{numbers.share(runs.moved_by_limits, 0)} for {runs.name}" for runs in moved]
    if not said:
        return ""
    note = (
        "The limits moved the weights that were asked for, on average by this share of the wealth: "
        f"{few(said, 8)}."
    )
    if moved[0] is board.benchmark:
        note += " A fixed mix as the benchmark is not subject to the limits."
    return note


def _relaxed(board: Leaderboard) -> str:
    counts = {each.name: each.runs.limits_gave_way for each in board.standings_with_benchmark}
    said = [f"{count:,} for {name}" for name, count in counts.items() if count]
    cause = "The limits could not all be met, and were relaxed in some periods"
    return f"{cause}: {few(said, 8)}." if said else ""


def caveats(result: Result) -> dict[str, Any]:
    """Return the columns that keep a row of a CSV file from being misread."""
    a_side = costs.one_side(np.asarray(result.terms.cost)).tolist()
    warnings = " ".join([*result.market.warnings, *_doubts(result.market)])
    return {
        "cost_a_side": a_side,
        "terms": result.terms.in_words(result.market),
        "riskless": result.terms.riskless_in_words(result.market),
        "frequency": result.market.frequency,
        "warnings": warnings,
    }


def record(standing: Standing) -> dict[str, Any]:
    """Return an agent's numbers in full."""
    found, sign = standing.advantage, CRITERIA[standing.by].sign
    low, high = (sign * found.low, sign * found.high)[::sign]
    return {
        "rank": standing.rank,
        "agent": standing.name,
        "mark": standing.runs.mark,
        "unchecked_features": ", ".join(standing.runs.unchecked_features),
        "seeds": len(standing.runs.seeds),
        **standing.metrics,
        "seed_low": standing.seed_interval and standing.seed_interval[0],
        "seed_high": standing.seed_interval and standing.seed_interval[1],
        "edge": standing.edge.value,
        "edge_low": standing.edge.low,
        "edge_high": standing.edge.high,
        "finding": ("none", "better", "worse")[found.sign],
        "among_best": standing.among_best,
        "deflated_sharpe": standing.deflated_sharpe,
        "break_even_cost": standing.break_even_cost,
        "edge_before_costs": standing.edge_before_costs,
        "log10_wealth": standing.runs.log_wealth / math.log(10),
        **standing.survival,
        "alpha_low": standing.alpha_interval[0],
        "alpha_high": standing.alpha_interval[1],
        "limits_gave_way": standing.runs.limits_gave_way,
        "moved_by_limits": standing.runs.moved_by_limits,
        "by": standing.by,
        "difference": sign * found.value + 0.0,
        "difference_low": low,
        "difference_high": high,
    }


def csv_row(board: Leaderboard, standing: Standing) -> dict[str, Any]:
    """Return an agent's row of ranking.csv."""
    terms, market = board.sample.terms, board.sample.market
    where = {"market": board.title, "floor": terms.floors_in(market)[0], "cost": terms.cost}
    row = where | record(standing) | caveats(board.sample)
    return row | {"warnings": f"{_left_out(board)} {row['warnings']}".strip()}


def markdown(board: Leaderboard, chosen: Sequence[str] | None = None) -> str:
    """Return the chosen columns; or else most of them, and what survives."""
    text = escaping.markdown
    table, notes = _chosen(board, chosen, [*columns.RETURNS, *columns.RISKS])
    parts = [f"## {text(board.title)}", text(f"{board.conditions}."), text(verdict(board))]
    parts += [markdown_table(table), *map(text, notes)]
    if chosen is None and (survives := survival_cells(board)):
        parts += [text(SURVIVAL_NOTE), markdown_table(survives)]
    return "\n\n".join(parts) + "\n"


def latex(board: Leaderboard, chosen: Sequence[str] | None = None) -> str:
    """Like `markdown`, with fewer columns by default. It needs booktabs and graphicx."""
    about = f"{board.title}: {board.conditions}."
    table, notes = _chosen(board, chosen, columns.FOR_A_PAPER)
    parts = [latex_table(table, [about, *notes, *too_few_seeds(board)])]
    if chosen is None and (survives := survival_cells(board)):
        parts.append(latex_table(survives, [about, SURVIVAL_NOTE, *footnotes(board)[1:]]))
    return "\n".join(parts)


def _chosen(
    board: Leaderboard, chosen: Sequence[str] | None, default: Sequence[str]
) -> tuple[Cells, list[str]]:
    names = informative(board, default) if chosen is None else columns.checked(chosen)
    table, (edge, *notes) = cells(board, names, spread=True), footnotes(board)
    notes.insert(
        0,
        edge if {"edge", "difference"} & {*names} else f"The benchmark is {board.benchmark.label}.",
    )
    if table != cells(board, names):
        notes.insert(1, "Over seeds: the interquartile mean ± the standard deviation.")
    return table, notes


def markdown_table(table: Cells, left: Sequence[str] = ("Agent",), code: str = "") -> str:
    """Write cells as Markdown. The column named by `code` is set as code."""
    texts = {name: [*map(escaping.markdown, each)] for name, each in table.items()}
    if code:  # between backticks, renderers disagree on how to escape a bar
        texts[code] = [text and f"<code>{text}</code>" for text in texts[code]]
    return markdown_rows([*table], _text_rows(texts)[1:], left)


def markdown_rows(
    names: Sequence[str], body: Sequence[Sequence[str]], left: Sequence[str] = ("Agent",)
) -> str:
    """Return a table from headings that are text, and cells that are Markdown already."""
    head, rule = map(escaping.markdown, names), [":--" if name in left else "--:" for name in names]
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *body))


def latex_table(table: Cells, caption: Sequence[str]) -> str:
    signed = {
        name: each if name == "Agent" else [re.sub(r"(?<!\w)-(?=\d)", "−", cell) for cell in each]
        for name, each in table.items()
    }
    head, *body = ([*map(escaping.latex, row)] for row in _text_rows(signed))
    alignment = "".join("l" if name == "Agent" else "r" for name in table)
    return latex_float(alignment, [latex_row(head)], body, caption)


def latex_row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def latex_float(
    alignment: str,
    head: Sequence[str],
    body: Sequence[Sequence[str]],
    caption: Sequence[str],
    below: Sequence[str] = (),
) -> str:
    """Return a table from lines and cells that are LaTeX already, and a caption that is text."""
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{escaping.latex(' '.join(caption))}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{alignment}}}",
        *(r"\toprule", *head, r"\midrule", *map(latex_row, body), r"\bottomrule"),
        r"\end{tabular}}",
        *below,
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _text_rows(table: Cells) -> list[Sequence[str]]:
    return [list(table), *zip(*table.values(), strict=True)]
