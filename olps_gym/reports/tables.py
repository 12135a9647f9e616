"""A leaderboard as cells of text, and those as Markdown and LaTeX."""

import math
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from olps_gym.accounting import costs
from olps_gym.comparison.leaderboard import Leaderboard, Standing
from olps_gym.comparison.survival import CAPITALS
from olps_gym.comparison.verdict import verdict
from olps_gym.evaluation.result import Result
from olps_gym.reports import escaping

STAKE = 1000
NONE = "–"
SURVIVAL_NOTE = (
    "What survives: the edge when the same orders, and the benchmark's, are filled one period "
    "late, at the next open, or with market impact at a starting capital, as the data allows."
)


def dollars(log_wealth: float) -> str:
    """Write what the stake has become. A log goes in, since the amount may overflow a float."""
    amount = STAKE * Decimal(log_wealth).exp()
    if amount >= 1e9:
        return f"${_power_of_ten(amount)}"
    return f"${amount:,.0f}" if amount >= 10 or amount < 0.005 else f"${amount:.2f}"


def _power_of_ten(amount: Decimal) -> str:
    return re.sub(r"\.?0*e", "e", f"{amount:.2e}")


def _growth(log_growth: float) -> str:
    if log_growth < math.log(1000):
        return _share(math.expm1(log_growth))
    return f"{_power_of_ten(100 * Decimal(min(log_growth, 1e6)).exp())}%"


def _share(value: float, digits: int = 1) -> str:
    if math.isnan(value):
        return NONE
    return f"{value:z.{digits}%}" if abs(value) < 1e3 else f"{100 * value:.2g}%"


def _plain(value: float) -> str:
    return NONE if math.isnan(value) else f"{value:.2f}"


def _points(value: float) -> str:
    if not math.isfinite(value):  # the agent, the benchmark or both were ruined
        return "ruin" if value < 0 else NONE
    return f"{100 * value:+z.1f}"


def _edge(standing: Standing) -> str:
    edge = standing.edge
    interval = "" if math.isnan(edge.low) else f" [{_points(edge.low)}, {_points(edge.high)}]"
    return f"{_points(edge.value)}{interval}{'*' * abs(edge.sign)}"


def _seeds(standing: Standing) -> str:
    if standing.seed_interval is None:
        return NONE
    return " to ".join(map(_growth, standing.seed_interval))


def _break_even(standing: Standing) -> str:
    return "any" if standing.break_even_cost == math.inf else _share(standing.break_even_cost, 2)


def label(standing: Standing) -> str:
    return f"{standing.name} ({mark})" if (mark := standing.runs.mark) else standing.name


COLUMNS: dict[str, Callable[[Standing], str]] = {
    "#": lambda each: str(each.rank or NONE),
    "Agent": label,
    f"From ${STAKE:,}": lambda each: dollars(each.runs.log_wealth),
    "Growth": lambda each: _growth(each.metrics["log_growth"]),
    "Edge": _edge,
    "Before costs": lambda each: _points(each.edge_before_costs),
    "Over seeds": _seeds,
    "Of possible edge": lambda each: _share(each.metrics.get("edge_share", math.nan), 0),
    "Among best": lambda each: "yes" if each.among_best else NONE,
    "Volatility": lambda each: _share(each.metrics["volatility"]),
    "Sharpe": lambda each: _plain(each.metrics["sharpe"]),
    "Deflated Sharpe": lambda each: _plain(each.deflated_sharpe),
    "Max drop": lambda each: _share(each.metrics["max_drawdown"], 0),
    "Turnover": lambda each: _share(each.metrics["turnover"]),
    "Fees": lambda each: dollars(each.runs.log_fees),
    "Break-even cost": _break_even,
}


def cells(board: Leaderboard, without: Sequence[str] = ()) -> dict[str, list[str]]:
    """Return the ranking, column by column, leaving out columns with nothing in them."""
    terms = board.sample.terms
    without = (
        without
        if np.any(terms.cost) or terms.capital or terms.short
        else [*without, "Before costs"]
    )
    columns = {
        name: [write(standing) for standing in board.standings]
        for name, write in COLUMNS.items()
        if name not in without
    }
    return {name: texts for name, texts in columns.items() if name == "#" or set(texts) != {NONE}}


def survival_cells(board: Leaderboard) -> dict[str, list[str]]:
    """Return what is left of each edge under harder terms; nothing if the orders are unknown."""
    found = board.survivals
    columns = {
        "One period late": [_points(each.late) for each in found],
        "At the next open": [_points(each.at_open) for each in found],
    }
    for capital, *edges in zip(CAPITALS, *(each.at_capital for each in found), strict=False):
        columns[f"At {money(capital)}"] = list(map(_points, edges))
    columns["Gone at"] = [money(each.capacity) for each in found]
    columns = {name: texts for name, texts in columns.items() if set(texts) - {NONE}}
    return columns and {
        "Agent": [*map(label, board.standings)],
        "As tested": [_points(each.edge.value) for each in board.standings],
        **columns,
    }


def money(amount: float) -> str:
    """Write a capital to two digits, as $100k or $2.5m."""
    if not 0 < amount < math.inf:
        return "never" if amount > 0 else NONE
    amount = float(f"{amount:.2g}")
    units = ((1e12, "tn"), (1e9, "bn"), (1e6, "m"), (1e3, "k"), (0, ""))
    unit, suffix = next(pair for pair in units if amount >= pair[0])
    return f"${amount / (unit or 1):g}{suffix}"


def footnotes(board: Leaderboard) -> list[str]:
    """Return what is said under every table."""
    edge = (
        f"Edge: yearly log growth above {board.benchmark.name}, in points, with its 95% interval; "
        "* differs by more than luck, counting all the comparisons."
    )
    if mark := board.benchmark.mark:
        edge += f" The benchmark is marked: {mark}."
    return [edge, *(f"Warning: {warning}" for warning in board.sample.market.warnings)]


def caveats(result: Result) -> dict[str, Any]:
    """Return the columns that keep a row of a CSV file from being misread."""
    a_side = costs.one_side(np.asarray(result.terms.cost)).tolist()
    return {"cost_a_side": a_side, "warnings": " ".join(result.market.warnings)}


def records(board: Leaderboard) -> list[dict[str, Any]]:
    """Return each agent's numbers in full."""
    return [
        {
            "rank": each.rank,
            "agent": each.name,
            "mark": each.runs.mark,
            "seeds": len(each.runs.seeds),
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
            "edge_before_costs": each.edge_before_costs,
            "log10_wealth": each.runs.log_wealth / math.log(10),
            "edge_late": left.late,
            "edge_at_open": left.at_open,
            **{
                f"edge_at_1e{math.log10(capital):.0f}": edge
                for capital, edge in zip(CAPITALS, left.at_capital, strict=False)
            },
            "capacity": left.capacity,
        }
        for each, left in zip(board.standings, board.survivals, strict=True)
    ]


def rows(board: Leaderboard) -> list[dict[str, Any]]:
    """Return the rows of ranking.csv."""
    terms = board.sample.terms
    where = {"market": board.title, "floor": terms.floor, "cost": terms.cost}
    return [where | record | caveats(board.sample) for record in records(board)]


def markdown(board: Leaderboard) -> str:
    text = escaping.markdown
    parts = [f"## {text(board.title)}", text(f"{board.conditions}."), text(verdict(board))]
    parts += [_markdown_table(cells(board)), *map(text, footnotes(board))]
    if survives := survival_cells(board):
        parts += [text(SURVIVAL_NOTE), _markdown_table(survives)]
    return "\n\n".join(parts) + "\n"


def _markdown_table(columns: dict[str, list[str]]) -> str:
    head, *body = ([*map(escaping.markdown, row)] for row in _lines(columns))
    rule = [":--" if name == "Agent" else "--:" for name in columns]
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *body))


def latex(board: Leaderboard) -> str:
    """Return tables that need the booktabs and graphicx packages."""
    about = f"{board.title}: {board.conditions}."
    tables = [(cells(board, ("Volatility", "Fees")), " ".join([about, *footnotes(board)]))]
    if survives := survival_cells(board):
        tables.append((survives, " ".join([about, SURVIVAL_NOTE, *footnotes(board)[1:]])))
    return "\n".join(_latex_table(*each) for each in tables)


def _latex_table(columns: dict[str, list[str]], caption: str) -> str:
    head, *body = (" & ".join(map(escaping.latex, row)) + r" \\" for row in _lines(columns))
    alignment = "".join("l" if name == "Agent" else "r" for name in columns)
    lines = [
        r"\begin{table}",
        rf"\caption{{{escaping.latex(caption)}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{alignment}}}",
        *(r"\toprule", head, r"\midrule", *body, r"\bottomrule"),
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _lines(columns: dict[str, list[str]]) -> list[Sequence[str]]:
    return [list(columns), *zip(*columns.values(), strict=True)]
