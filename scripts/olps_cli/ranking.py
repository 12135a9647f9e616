"""A contest on the terminal."""

from olps_cli.terminal import print_table, say
from olps_gym.comparison.contest import Contest
from olps_gym.comparison.verdict import verdict
from olps_gym.reports import tables

_ONLY_IN_REPORT = ("Among best", "Deflated Sharpe", "Break-even cost")
_DROPPED_FIRST = ("Fees", "Volatility", "Over seeds", "Max drop", "Sharpe", "Growth", "Turnover")


def print_ranking(contest: Contest) -> None:
    say()
    say(f"{contest.title}: {contest.conditions}", "bold")
    print_table(tables.cells(contest, _ONLY_IN_REPORT), ["Agent"], _DROPPED_FIRST)
    say(tables.EDGE_NOTE.format(benchmark=contest.benchmark.name), "dim")
    say(verdict(contest), "bold")
