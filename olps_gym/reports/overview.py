"""A study's answer over all of its rankings."""

from collections.abc import Sequence

import pandas as pd

from olps_gym.comparison.criteria import GROWTH
from olps_gym.comparison.leaderboard import Leaderboard
from olps_gym.comparison.verdict import verdict
from olps_gym.markets.names import few
from olps_gym.reports import columns, numbers, tables


def mean_ranks(boards: Sequence[Leaderboard]) -> "pd.Series[float]":
    """Return the agents that every ranking ranks, best first, and then the others with NaN."""
    ranks = pd.DataFrame([{each.name: each.rank for each in board.standings} for board in boards])
    return ranks.astype(float).mean(skipna=False).sort_values(kind="stable")


def sentence(boards: Sequence[Leaderboard]) -> str:
    """Say who ranks best overall, and how often anyone beat the benchmark significantly."""
    if not boards:
        return "No ranking could be made."
    if len(boards) == 1:
        return verdict(boards[0])
    wins = pd.Series([each.name for b in boards for each in b.ranked if each.advantage.sign > 0])
    decided = sum(any(each.advantage.sign > 0 for each in board.ranked) for board in boards)
    benchmark, ranks, count = boards[0].benchmark.name, mean_ranks(boards).dropna(), len(boards)
    among = f"the {count} rankings"
    found = f"In none of {among} is any agent significantly better than {benchmark}."
    if decided:
        often = wins.value_counts()
        found = (
            f"In {decided} of {among}, some agent is significantly better than {benchmark}; none "
            f"more often than {often.index[0]}, in {often.iloc[0]}."
        )
    undecided = {
        e.name: e.advantage.too_few_seeds
        for b in boards
        for e in b.ranked
        if e.advantage.too_few_seeds
    }
    if undecided:
        named = [f"{name} ({seeds} seeds)" for name, seeds in undecided.items()]
        found += f" In some, the seeds are too few to judge {few(named)}."
    if ranks.empty:
        return found
    by = "" if boards[0].by == GROWTH else f" by {boards[0].criterion.title}"
    first = list(ranks.index[ranks == ranks.iloc[0]])
    verb = "share" if first[1:] else "has"
    return f"{few(first)} {verb} the best mean rank{by}, {ranks.iloc[0]:.1f}. {found}"


def key(boards: Sequence[Leaderboard]) -> str:
    """Say what `cells` holds."""
    if not boards or boards[0].by == GROWTH:
        return (
            "Each cell has the edge, which is yearly log growth above the benchmark in points, "
            "and the rank."
        )
    return f"Each cell has the {boards[0].criterion.title} less the benchmark's, and the rank."


def footnotes(boards: Sequence[Leaderboard]) -> list[str]:
    """Return what to say under `cells`: the frequency assumed for each market without dates."""
    markets = {board.title: board.sample.market for board in boards}
    return [f"{name}: {market.frequency}." for name, market in markets.items() if not market.dated]


def cells(boards: Sequence[Leaderboard]) -> tables.Cells:
    """Return each agent's edge and rank on each market and cost, with any flag."""
    ranks = mean_ranks(boards)
    table = {
        "Agent": list(map(str, ranks.index)),
        "Mean rank": [numbers.NONE if pd.isna(rank) else f"{rank:.1f}" for rank in ranks],
    }
    for board in boards:
        texts = {
            each.name: f"{columns.difference(board.by, each.advantage.value)}"
            f"{'*' * abs(each.advantage.sign)} "
            f"({', '.join(map(str, filter(None, [each.rank, each.runs.mark])))})"
            for each in board.standings
        }
        table[tables.heading(board)] = [texts.get(name, numbers.NONE) for name in table["Agent"]]
    return table
