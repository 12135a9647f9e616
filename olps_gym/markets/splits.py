"""Moves that look like share splits for which the prices were not adjusted."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from olps_gym.arrays import Floats
from olps_gym.markets import timeline
from olps_gym.markets.names import few

_RATIOS = np.array([2, 3, 4, 5, 6, 7, 8, 10, 12, 15])
_DAY_MOVE = 0.04  # the ordinary move that may come on top of a split
_THREE_FOR_TWO_MOVE = 0.015  # tighter, because real falls of a third are not rare


def sentence(values: Floats, dates: pd.Index[Any], names: Sequence[str]) -> str | None:
    """Name the moves that are close to a split's ratio or beyond all of them, if there are any."""
    large = (values < 0.68) | (values > 1.9)
    if not large.any():
        return None
    rows, assets = np.nonzero(large & (values > 0))
    logs = np.log(values[rows, assets])
    suspect = (
        (np.abs(np.abs(logs)[:, None] - np.log(_RATIOS)) < _DAY_MOVE).any(axis=1)
        | (np.abs(logs + np.log(1.5)) < _THREE_FOR_TWO_MOVE)
        | (np.abs(logs) > np.log(_RATIOS[-1]))
    )
    # Where such moves are the rule, as in a textbook market, they are no splits.
    if not suspect.any() or suspect.sum() > max(3, 0.1 * len(values)) * len(set(assets[suspect])):
        return None
    where = "on" if isinstance(dates, pd.DatetimeIndex) else "in period"
    moves = [
        f"{names[asset]} x{values[row, asset]:.3g} {where} {timeline.label(dates[row])}"
        for row, asset in zip(rows[suspect].tolist(), assets[suspect].tolist(), strict=True)
    ]
    return f"Possible unadjusted splits: {few(moves, 3)}."
