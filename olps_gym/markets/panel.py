"""From a table of prices or returns, gaps and all, to price relatives and each asset's status.

A relative depends only on the rows up to its own, and so does whether an asset can be traded.
Later rows only tell a pause from a delisting.
"""

import numpy as np

from olps_gym.arrays import Codes, Flags, Floats, Ints
from olps_gym.markets.status import ABSENT, FROZEN, TRADABLE


def from_prices(
    prices: Floats, max_gap: int | None, weekend: Flags | None = None
) -> tuple[Floats, Codes]:
    """Turn T + 1 closes (NaN where there is no price) into T relatives and T + 1 statuses.

    `weekend` marks the closes that fall on a Saturday or a Sunday.
    """
    status = np.zeros_like(prices, np.int8)
    with np.errstate(all="ignore"):  # ragged assets are done again, and overflow is refused later
        relatives = prices[1:] / prices[:-1]
        for asset in np.flatnonzero(~(prices > 0).all(axis=0)):
            quoted = ~np.isnan(prices[:, asset])
            latest = _latest(quoted)
            last = prices[latest, asset]
            status[:, asset] = own = _status(quoted, latest, last > 0, max_gap, weekend)
            relatives[:, asset] = np.where(own[:-1] != ABSENT, last[1:] / last[:-1], 1.0)
    return relatives, status


def from_relatives(
    given: Floats, max_gap: int | None, weekend: Flags | None = None
) -> tuple[Floats, Codes]:
    """Turn T relatives (NaN where a period ends without a price) into the same two arrays.

    An asset that lists later is known only once its first relative is, so nobody earns that one.
    The assets in the first row are taken to exist at the first close, which has no row.
    """
    relatives = np.array(given, order="C")
    status = np.zeros((len(given) + 1, given.shape[1]), np.int8)
    for asset in np.flatnonzero(~(given > 0).all(axis=0)):
        series = np.concatenate([[np.nan if np.isnan(given[0, asset]) else 1.0], given[:, asset]])
        quoted = ~np.isnan(series)
        alive = np.logical_or.accumulate(quoted) & ~np.logical_or.accumulate(series == 0)
        status[:, asset] = own = _status(quoted, _latest(quoted), alive, max_gap, weekend)
        relatives[:, asset] = np.where((own[:-1] != ABSENT) & quoted[1:], series[1:], 1.0)
    return relatives, status


def _latest(quoted: Flags) -> Ints:
    """Return the last quoted row up to each row; 0 before the first."""
    return np.maximum.accumulate(np.arange(len(quoted)) * quoted)


def _status(
    quoted: Flags, latest: Ints, alive: Flags, max_gap: int | None, weekend: Flags | None
) -> Codes:
    silence = np.arange(len(quoted)) - latest
    if max_gap is not None:
        listed = alive & (silence <= min(max_gap, len(quoted)))
    else:
        listed = alive.copy()
        if _has_left(quoted, int(latest[-1]), weekend):
            listed[latest[-1] + 1 :] = False
    return np.where(listed, np.where(quoted, TRADABLE, FROZEN), ABSENT).astype(np.int8)


def _has_left(quoted: Flags, last: int, weekend: Flags | None) -> bool:
    """Whether the silence at the end of the data outlasts every gap that the asset came back from.

    Data that end on a Sunday, or at night, do not delist the stocks in them.
    """
    missed = len(quoted) - 1 - last
    if weekend is not None and not (quoted & weekend).any():
        missed -= int(weekend[last + 1 :].sum())
    return bool(missed > np.diff(np.flatnonzero(quoted)).max(initial=1) - 1)
