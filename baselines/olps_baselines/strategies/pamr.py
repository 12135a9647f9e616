"""Passive aggressive mean reversion.

Li, Zhao, Hoi and Gopalkrishnan, "PAMR: Passive aggressive mean reversion strategy for portfolio
selection", Machine Learning 87, 2012.
"""

import math
from typing import ClassVar

from olps_baselines.base import Learner, positive
from olps_baselines.maths.reversion import deviations
from olps_baselines.maths.signals import recent
from olps_baselines.maths.vectors import dot, feasible
from olps_gym import View, checks
from olps_gym.arrays import Codes, Floats
from olps_gym.compiling import compiled
from olps_gym.tuning import Range


class PAMR(Learner):
    """Moves away from the last period's winners, just enough to have returned at most `epsilon`.

    Args:
        epsilon: The gross return above which the portfolio is changed.
    """

    name = "pamr"
    about = "Sells the last period's winners and buys its losers"
    tuning: ClassVar[dict[str, Range]] = {"epsilon": Range(0.5, 1.05)}

    def __init__(self, epsilon: float = 0.5) -> None:
        self.epsilon = checks.number("epsilon", epsilon, 0)

    def update(self, view: View) -> Floats:
        return self._step(view, math.inf, 0.0)

    def _step(self, view: View, longest: float, damping: float) -> Floats:
        status = view.status
        action = _move(self.target, self.epsilon, longest, damping, view.relatives, status)
        return feasible(action, view.weights, status, view.limits)


class PAMR1(PAMR):
    """PAMR with a linear penalty for slack, which limits the step.

    Args:
        epsilon: The gross return above which the portfolio is changed.
        C: The aggressiveness: here the longest step.
    """

    name = "pamr-1"
    about = "PAMR with a limit on its step"
    tuning: ClassVar[dict[str, Range]] = {**PAMR.tuning, "C": Range(0.1, 5000, log=True)}

    def __init__(self, epsilon: float = 0.5, C: float = 500) -> None:
        super().__init__(epsilon)
        self.C = positive("C", C)

    def update(self, view: View) -> Floats:
        return self._step(view, self.C, 0.0)


class PAMR2(PAMR1):
    """PAMR with a quadratic penalty for slack, which damps the step the more the smaller `C` is."""

    name = "pamr-2"
    about = "PAMR with a damped step"

    def update(self, view: View) -> Floats:
        return self._step(view, math.inf, 0.5 / self.C)


@compiled
def _move(
    target: Floats, epsilon: float, longest: float, damping: float, relatives: Floats, status: Codes
) -> Floats:
    """Return b − τd, for d = x − mean(x) and τ = min(longest, loss/(‖d‖² + damping))."""
    last = recent(relatives, status, 1)[0]
    action = deviations(last, status)
    loss, spread = max(0.0, dot(target, last) - epsilon), dot(action, action)
    size = min(longest, loss / (spread + damping)) if spread > 0.0 else 0.0
    for i in range(len(action)):
        action[i] = target[i] - size * action[i]
    return action
