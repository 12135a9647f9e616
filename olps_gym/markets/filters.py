"""What Bayes' rule infers of a hidden state, from past moves alone, for many markets at once.

A filter is shown each close in turn: (markets, assets, past periods) moves, oldest first, with 0
before the data begins. It returns the mean of the next period's m.
"""

from typing import Any

import numpy as np

from olps_gym.arrays import Floats
from olps_gym.markets.processes import HiddenRegimes, Switching, signs


class Filter:
    """Weighs hypotheses, each of which forecasts m, and each of which may give way to any other.

    Attributes:
        odds: (markets, hypotheses): the probability of each in the next period.
    """

    def __init__(self, process: HiddenRegimes | Switching) -> None:
        self.process = process
        self.odds: Any = None
        self._forecasts: Any = None

    def __call__(self, moves: Floats) -> Floats:
        process, leads = self.process, moves - moves.mean(axis=1, keepdims=True)
        if isinstance(process, HiddenRegimes):
            both = process.drift * np.outer([1, -1], signs(process.assets))
            forecasts, kept = np.broadcast_to(both, (len(moves), *both.shape)), 2 * process.stay - 1
        else:
            rising = process.strength * leads[..., -process.lags :].swapaxes(1, 2)
            forecasts, kept = np.concatenate([rising, -rising], axis=1), process.stay
        odds = np.full(forecasts.shape[:2], 1 / forecasts.shape[1])
        if self.odds is not None:
            misses = ((moves[:, None, :, -1] - self._forecasts) ** 2).sum(axis=-1)
            surprise = (misses - misses.min(axis=1, keepdims=True)) / (2 * process.volatility**2)
            after = np.maximum(self.odds, 1e-300) * np.exp(-surprise)
            odds += kept * (after / after.sum(axis=1, keepdims=True) - odds)
        self.odds, self._forecasts = odds, forecasts
        return np.asarray((odds[:, None] @ forecasts)[:, 0])


def filtered(process: HiddenRegimes | Switching, relatives: Floats) -> Floats:
    """Return the forecast of m for each period of one market."""
    window, see = process.window, Filter(process)
    moves = np.pad(np.log(relatives).T + process.volatility**2 / 2, ((0, 0), (window, 0)))[None]
    return np.array([see(moves[..., t : t + window])[0] for t in range(len(relatives))])
