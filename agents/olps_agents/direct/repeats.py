"""Find returns that recur, as in overlapping markets, baskets and bootstrap copies.

A copy adds no information, and would let a fold train on the very rows that it holds out.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from olps_gym.arrays import Flags, Floats, Ints

_RUN = 10  # periods
# A row, or a run, with this many distinct returns does not recur by chance, even if prices move in
# ticks.
_IN_A_ROW, _IN_A_RUN = 3, 7
_FEW_VALUES = 100  # a market of coin tosses repeats itself without being a copy
_MIXER = np.int64(0x2545F4914F6CDD1D)


def repeated(relatives: Floats) -> Flags:
    """Return which of the (closes, assets) relatives are copies of earlier ones.

    A copy is recognised by a run of one asset's returns, or by a whole row in any order of assets.
    """
    codes = np.rint(1e7 * (relatives.clip(max=100) - 1)).astype(np.int64)
    some = codes[:: max(codes.size // 10**5, 1)]
    if len(codes) < _RUN or len(np.unique(some)) < _FEW_VALUES:
        return np.zeros(codes.shape, bool)
    rows = _seen_before(_mixed(codes).sum(-1))
    rows[rows] = _distinct(codes[rows]) >= _IN_A_ROW
    found = np.repeat(rows[:, None], codes.shape[1], 1)

    runs = sliding_window_view(codes, _RUN, axis=0)
    keys = np.zeros(runs.shape[:2], np.int64)
    for k in range(_RUN):
        keys = _mixed(keys + runs[..., k])
    copies = _seen_before(keys) & (keys != 0)
    copies[copies] = _distinct(runs[copies]) >= _IN_A_RUN
    for k in range(_RUN):
        found[k : k + len(copies)] |= copies
    return found


def _distinct(codes: Ints) -> Ints:
    return np.asarray(1 + (np.diff(np.sort(codes)) != 0).sum(-1))


def _mixed(codes: Ints) -> Ints:
    """Hash whole numbers, so that their sums do not collide. Zero stays zero."""
    spread = codes * _MIXER
    return np.asarray((spread ^ (spread >> 29)) * _MIXER)


def _seen_before(keys: Ints) -> Flags:
    seen = np.ones(keys.size, bool)
    seen[np.unique(keys, return_index=True)[1]] = False
    return seen.reshape(keys.shape)
