"""The columns that a ranking's tables can have, by their names in `ranking.table`."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from olps_gym import checks
from olps_gym.comparison.criteria import CRITERIA, GROWTH
from olps_gym.comparison.leaderboard import Standing
from olps_gym.comparison.statistics import Edge
from olps_gym.errors import InputError
from olps_gym.evaluation import survival
from olps_gym.figures.chart import STAKE
from olps_gym.reports import numbers
from olps_gym.reports.numbers import NONE


class RankingColumn(NamedTuple):
    """A heading, how to write an agent's cell, and how to write a deviation over seeds."""

    title: str
    write: Callable[[Standing], str]
    spread: Callable[[float], str] | None = None


def _metric(name: str, title: str, write: Callable[[float], str]) -> dict[str, RankingColumn]:
    return {name: RankingColumn(title, lambda each: write(each.metrics.get(name, math.nan)), write)}


def difference(by: str, advantage: float) -> str:
    """Write a metric less the benchmark's: a ratio as it is, and a share in points."""
    value = CRITERIA[by].sign * advantage
    if by in (GROWTH, "max_drawdown"):
        return numbers.points(value)
    return f"{value * (100 if by == 'cvar' else 1):+z.2f}" if math.isfinite(value) else NONE


def _with_interval(by: str, found: Edge) -> str:
    write, ends = partial(difference, by), (found.low, found.high)[:: CRITERIA[by].sign]
    interval = "" if math.isnan(found.low) else f" [{', '.join(map(write, ends))}]"
    return f"{write(found.value)}{interval}{'*' * abs(found.sign)}"


def _seeds(standing: Standing) -> str:
    return " to ".join(map(numbers.growth, standing.seed_interval or ())) or NONE


def _alpha_interval(standing: Standing) -> str:
    ends = standing.alpha_interval
    return NONE if math.isnan(ends[0]) else " to ".join(map(numbers.share, ends))


def _break_even(standing: Standing) -> str:
    cost = standing.break_even_cost
    return "any" if cost == math.inf else numbers.share(cost, 2)


def _dollars(amount: float) -> str:
    return numbers.dollars(math.log(amount) if amount else -math.inf)


def _balance(share: float) -> str:
    return NONE if math.isnan(share) else _dollars(share)


def _survival(name: str, title: str) -> RankingColumn:
    return RankingColumn(title, lambda each: numbers.points(each.survival.get(name, math.nan)))


_whole_share = partial(numbers.share, digits=0)

COLUMNS: dict[str, RankingColumn] = {
    "rank": RankingColumn("#", lambda each: str(each.rank or NONE)),
    "agent": RankingColumn("Agent", lambda each: each.runs.label),
    "final_wealth": RankingColumn(
        f"From ${STAKE:,}", lambda each: numbers.dollars(each.runs.log_wealth), _dollars
    ),
    **_metric("final_balance", "Balance", _balance),
    "annual_growth": RankingColumn(
        "Growth", lambda each: numbers.growth(each.metrics["log_growth"]), numbers.share
    ),
    "edge": RankingColumn("Edge", lambda each: _with_interval(GROWTH, each.edge)),
    "edge_before_costs": RankingColumn(
        "Before costs", lambda each: numbers.points(each.edge_before_costs)
    ),
    "seed_interval": RankingColumn("Over seeds", _seeds),
    **_metric("edge_share", "Of possible edge", _whole_share),
    "among_best": RankingColumn("Among best", lambda each: "yes" if each.among_best else NONE),
    **_metric("turnover", "Turnover", numbers.share),
    "fees": RankingColumn("Fees", lambda each: numbers.dollars(each.runs.log_fees), _dollars),
    "break_even_cost": RankingColumn("Break-even cost", _break_even),
    **_metric("volatility", "Volatility", numbers.share),
    **_metric("sharpe", "Sharpe", numbers.plain),
    "deflated_sharpe": RankingColumn(
        "Deflated Sharpe", lambda each: numbers.plain(each.deflated_sharpe)
    ),
    **_metric("max_drawdown", "Max drop", _whole_share),
    **_metric("cvar", "CVaR", numbers.share),
    **_metric("alpha", "Alpha", numbers.share),
    "alpha_interval": RankingColumn("Alpha, 95%", _alpha_interval),
    **_metric("beta", "Beta", numbers.plain),
    **_metric("tracking_error", "Tracking error", numbers.share),
    **_metric("information_ratio", "Information ratio", numbers.plain),
    **_metric("win_rate", "Win rate", _whole_share),
    **_metric("log_growth", "Log growth", numbers.plain),
    **_metric("sortino", "Sortino", numbers.plain),
    **_metric("calmar", "Calmar", numbers.plain),
    "difference": RankingColumn("Difference", lambda each: _with_interval(each.by, each.advantage)),
    **{name: _survival(name, title) for name, title in survival.TITLES.items()},
    "capacity": RankingColumn("Gone at", lambda each: numbers.capital(each.survival["capacity"])),
}

_NAMES = list(COLUMNS)
RETURNS = _NAMES[: _NAMES.index("volatility")]
RISKS = _NAMES[_NAMES.index("volatility") : _NAMES.index("log_growth")]
FOR_A_PAPER = [
    *("rank", "agent", "final_wealth", "final_balance", "annual_growth", "edge"),
    *("edge_before_costs", "sharpe"),
    *("max_drawdown", "cvar", "alpha", "alpha_interval", "beta", "information_ratio", "win_rate"),
    "turnover",
]


def checked(names: Sequence[str]) -> list[str]:
    """Return a user's choice of columns; the agent's name comes first unless it is placed."""
    if isinstance(names, str):
        raise InputError(f"columns must be a list of names, such as [{names!r}]")
    chosen = [checks.known("column", name, COLUMNS) for name in names]
    return chosen if "agent" in chosen else ["agent", *chosen]


def cell(name: str, standing: Standing, spread: bool) -> str:
    column, by_seed = COLUMNS[name], standing.by_seed.get(name, np.empty(0))
    text = column.write(standing)
    if not (spread and column.spread and len(by_seed) > 1 and np.abs(by_seed).max() < 1e150):
        return text
    return f"{text} ± {column.spread(float(by_seed.std(ddof=1)))}"
