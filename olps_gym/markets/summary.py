"""A few plain lines about a market, for the commands to print."""

import numpy as np
import pandas as pd

from olps_gym.arrays import Flags
from olps_gym.markets import timeline
from olps_gym.markets.market import Market
from olps_gym.markets.names import few
from olps_gym.markets.status import ABSENT, FROZEN, TRADABLE

_DAYS_BETWEEN_CLOSES = {
    "intraday": (0, 0.75),
    "daily": (0.75, 4),
    "weekly": (6, 8),
    "monthly": (27, 35),
    "quarterly": (85, 97),
    "yearly": (360, 370),
}
_MOST_NOTES = 8


def describe(market: Market) -> list[str]:
    """Return what was read: assets, span, frequency, the reader's choices, gaps and splits."""
    notes = [n for k, n in enumerate(market.notes) if k < _MOST_NOTES or n in market.warnings]
    if hidden := len(market.notes) - len(notes):
        notes.append(f"Market.notes has {hidden} more notes.")
    assets = f"{market.name}: {_counted(market.n_assets, 'asset')} ({few(market.assets, 8)})."
    lines = [assets, _span(market), _hole(market), *notes, *_raggedness(market)]
    return [line for line in lines if line]


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def _span(market: Market) -> str:
    per_year = f"{market.periods_per_year:,.{0 if market.periods_per_year > 2 else 1}f} a year"
    if not market.dated:
        return f"{_counted(len(market), 'period')} without dates, taken as {per_year}."
    step = float(np.median(market.period_years)) * 365.25
    usual = _DAYS_BETWEEN_CLOSES.items()
    frequency = next((name for name, (low, high) in usual if low < step <= high), "")
    periods = _counted(len(market), f"{frequency} period".strip())
    first, last = timeline.label(market.closes[0]), timeline.label(market.closes[-1])
    if market.closes[0] is pd.NaT:
        return f"{periods} ending {timeline.label(market.dates[0])} to {last}, {per_year}."
    return f"{periods} from {first} to {last}, {per_year}."


def _hole(market: Market) -> str | None:
    """Point out missing months, or a mistyped year that sorting moved far from its neighbours."""
    days = market.period_years * 365.25
    longest = int(days.argmax())
    if not market.dated or days[longest] < max(15, 5 * float(np.median(days))):
        return None
    end = timeline.label(market.dates[longest])
    return f"The longest period lasts {days[longest]:,.0f} days and ends on {end}."


def _raggedness(market: Market) -> list[str]:
    before, after = market.status[:-1], market.status[1:]
    lost = market.values == 0
    events = {
        "Listed later": (before == ABSENT) & (after != ABSENT),
        "Gaps, with the holding frozen": (before == TRADABLE) & (after == FROZEN),
        "Delisted and sold at the last price": (before != ABSENT) & (after == ABSENT) & ~lost,
        "Total losses, at a price of zero": lost,
    }
    return [f"{event}: {_cases(market, cells)}." for event, cells in events.items() if cells.any()]


def _cases(market: Market, cells: Flags) -> str:
    """Name each asset with the date of its first case."""
    cases = []
    for asset in np.flatnonzero(cells.any(axis=0)):
        first = timeline.label(market.dates[int(cells[:, asset].argmax())])
        others = int(cells[:, asset].sum()) - 1
        more = f" and {others} more" if others else ""
        cases.append(f"{market.assets[asset]} ({'' if market.dated else 'period '}{first}{more})")
    return few(cases, 3)
