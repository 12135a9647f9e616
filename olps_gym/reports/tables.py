"""A contest's ranking as cells of text, and those as Markdown and LaTeX."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from olps_gym.comparison.contest import Contest, Standing
from olps_gym.comparison.verdict import verdict
from olps_gym.reports import escaping

STAKE = 1000
NONE = "–"
EDGE_NOTE = (
    "Edge: yearly log growth above {benchmark}, in points, with its 95% interval; "
    "* differs by more than luck, counting all the comparisons."
)


def dollars(wealth: float) -> str:
    amount = STAKE * wealth
    if amount >= 1e9 or 0 < amount < 0.01:
        return f"${amount:.3g}"
    return f"${amount:,.0f}" if amount >= 10 or amount == 0 else f"${amount:.2f}"


def _share(value: float, digits: int = 1) -> str:
    if math.isnan(value):
        return NONE
    return f"{value:.{digits}%}" if abs(value) < 1e3 else f"{100 * value:.2g}%"


def _plain(value: float) -> str:
    return NONE if math.isnan(value) else f"{value:.2f}"


def _points(value: float) -> str:
    return f"{100 * value:+z.1f}"


def _edge(standing: Standing) -> str:
    edge = standing.edge
    if math.isnan(edge.low):
        return _points(edge.value)
    return (
        f"{_points(edge.value)} [{_points(edge.low)}, {_points(edge.high)}]{'*' * abs(edge.sign)}"
    )


def _seeds(standing: Standing) -> str:
    if standing.seed_interval is None:
        return NONE
    return " to ".join(_share(math.expm1(min(end, 700))) for end in standing.seed_interval)


def _break_even(standing: Standing) -> str:
    return "any" if standing.break_even_cost == math.inf else _share(standing.break_even_cost, 2)


def label(standing: Standing) -> str:
    entry = standing.entry
    return f"{entry.name} ({entry.mark})" if entry.mark else entry.name


COLUMNS: dict[str, Callable[[Standing], str]] = {
    "#": lambda each: str(each.rank or NONE),
    "Agent": label,
    f"From ${STAKE:,}": lambda each: dollars(each.metrics["final_wealth"]),
    "Growth": lambda each: _share(each.metrics["annual_growth"]),
    "Edge": _edge,
    "Over seeds": _seeds,
    "Of possible edge": lambda each: _share(each.metrics.get("edge_share", math.nan), 0),
    "Among best": lambda each: "yes" if each.among_best else NONE,
    "Volatility": lambda each: _share(each.metrics["volatility"]),
    "Sharpe": lambda each: _plain(each.metrics["sharpe"]),
    "Deflated Sharpe": lambda each: _plain(each.deflated_sharpe),
    "Max drop": lambda each: _share(each.metrics["max_drawdown"], 0),
    "Turnover": lambda each: _share(each.metrics["turnover"]),
    "Fees": lambda each: dollars(each.metrics["fees"]),
    "Break-even cost": _break_even,
}


def cells(contest: Contest, without: Sequence[str] = ()) -> dict[str, list[str]]:
    """Return the ranking, column by column, leaving out columns with nothing in them."""
    columns = {
        name: [write(standing) for standing in contest.standings]
        for name, write in COLUMNS.items()
        if name not in without
    }
    return {name: texts for name, texts in columns.items() if name == "#" or set(texts) != {NONE}}


def records(contest: Contest) -> list[dict[str, Any]]:
    """Return the ranking's numbers in full, for CSV and JSON."""
    return [
        {
            "rank": each.rank,
            "agent": each.entry.name,
            "mark": each.entry.mark,
            "seeds": len(each.entry.runs),
            **each.metrics,
            "seed_low": each.seed_interval and each.seed_interval[0],
            "seed_high": each.seed_interval and each.seed_interval[1],
            "edge": each.edge.value,
            "edge_low": each.edge.low,
            "edge_high": each.edge.high,
            "finding": ("none", "better", "worse")[each.edge.sign],
            "among_best": each.among_best,
            "deflated_sharpe": each.deflated_sharpe,
            "break_even_cost": each.break_even_cost,
        }
        for each in contest.standings
    ]


def markdown(contest: Contest) -> str:
    columns, text = cells(contest), escaping.markdown
    rule = [":--" if name == "Agent" else "--:" for name in columns]
    body = [list(map(text, row)) for row in zip(*columns.values(), strict=True)]
    table = [f"| {' | '.join(row)} |" for row in (list(map(text, columns)), rule, *body)]
    note = EDGE_NOTE.format(benchmark=contest.benchmark.name)
    above = [f"## {text(contest.title)}", text(f"{contest.conditions}."), text(verdict(contest))]
    return "\n\n".join([*above, "\n".join(table), text(note)]) + "\n"


def latex(contest: Contest) -> str:
    """Return a table that needs the booktabs and graphicx packages."""
    columns = cells(contest, without=("Volatility", "Fees"))
    head, *body = (
        " & ".join(map(escaping.latex, row)) + r" \\"
        for row in (columns, *zip(*columns.values(), strict=True))
    )
    note = EDGE_NOTE.format(benchmark=contest.benchmark.name)
    caption = escaping.latex(f"{contest.title}: {contest.conditions}. {note}")
    alignment = "".join("l" if name == "Agent" else "r" for name in columns)
    lines = [
        r"\begin{table}",
        rf"\caption{{{caption}}}",
        rf"\resizebox{{\linewidth}}{{!}}{{\begin{{tabular}}{{{alignment}}}",
        *(r"\toprule", head, r"\midrule", *body, r"\bottomrule"),
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
