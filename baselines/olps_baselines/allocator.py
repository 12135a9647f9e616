"""What the strategies share that are fitted to a trailing window at regular times."""

from abc import abstractmethod

import numpy as np

from olps_baselines.base import Baseline
from olps_gym import View, checks
from olps_gym.arrays import Flags, Floats
from olps_gym.markets.status import ABSENT
from olps_gym.tuning import Range

_ROUNDING = 1e-4  # what an estimator's solver may leave


class Allocator(Baseline):
    """Fits weights to a trailing window, and rebalances to them until it fits again.

    The fits are counted from the market's first row, so they do not depend on when trading began.
    Cash gets only what the caps, or the weights themselves, leave.

    Args:
        window: How many of the last returns it is fitted to.
        every: How many periods pass between two fits.
    """

    tuning = {
        "window": Range(20, 1000, log=True, integer=True),
        "every": Range(1, 63, log=True, integer=True),
    }

    def __init__(self, window: int = 252, every: int = 21) -> None:
        self.window = checks.whole("window", window, 2)
        self.every = checks.whole("every", every, 1)

    @abstractmethod
    def fit(self, view: View, listed: Flags) -> Floats | None:
        """Return weights for the `listed` assets, or None for equal ones if it knows too little."""

    def reset(self, view: View) -> None:
        self._fitted_at = -1

    def act(self, view: View) -> Floats:
        close = view.period - view.period % self.every
        if close != self._fitted_at:
            listed = self._risky(view, close)
            weights = self.fit(view.earlier(close, view.weights), listed) if listed.any() else None
            self._fitted_at, self._target = close, None
            if weights is not None:
                self._target = self._with_cash(view, listed, weights)
        action = self._target
        if action is None:
            listed = self._risky(view, view.period)
            action = self._with_cash(view, listed, np.ones(listed.sum()) / max(listed.sum(), 1))
        return view.project(action, long_only=not (view.terms.short and self._levered))

    def _risky(self, view: View, close: int) -> Flags:
        listed: Flags = view.status[close] != ABSENT
        listed[-1] &= view.terms.cash is None
        return listed

    def _with_cash(self, view: View, listed: Flags, weights: Floats) -> Floats:
        """Spread the weights over all the columns, with an action for cash."""
        action = np.zeros(len(listed))
        action[listed] = weights
        self._levered = min(weights.min(initial=0), 1 - weights.sum()) < -_ROUNDING
        if view.terms.cash is not None:
            invested = not self._levered and weights.sum() > 1 - _ROUNDING
            action[-1] = -1.0 if invested else 1 - weights.sum()
        return action

    def _with_a_whole_window(self, view: View, listed: Flags) -> Flags:
        """Say which of the assets have been listed throughout the window."""
        throughout = (view.status[-self.window - 1 :] != ABSENT).all(axis=0)
        whole: Flags = listed & throughout & (view.period >= self.window)
        return whole
