"""Exponentiated gradient.

Helmbold, Schapire, Singer and Warmuth, "On-line portfolio selection using multiplicative updates",
Mathematical Finance 8(4), 1998.
"""

from typing import ClassVar

import numpy as np

from olps_baselines.base import Learner
from olps_baselines.maths.signals import recent
from olps_baselines.maths.vectors import dot, feasible
from olps_gym import View, checks
from olps_gym.arrays import Codes, Floats
from olps_gym.compiling import compiled
from olps_gym.markets.status import FROZEN, TRADABLE
from olps_gym.tuning import Range


class EG(Learner):
    """Multiplies each weight by the exponential of the log return's slope in it.

    Args:
        eta: The learning rate.
    """

    name = "eg"
    about = "Leans slowly towards the winners"
    tuning: ClassVar[dict[str, Range]] = {"eta": Range(0.001, 20, log=True)}

    def __init__(self, eta: float = 0.05) -> None:
        self.eta = checks.number("eta", eta, 0)

    def update(self, view: View) -> Floats:
        return _step(self.target, self.eta, view.relatives, view.weights, view.status, view.limits)


@compiled
def _step(
    target: Floats, eta: float, relatives: Floats, holdings: Floats, status: Codes, limits: Floats
) -> Floats:
    last, now = recent(relatives, status, 1)[0], status[-1]
    rate = eta / dot(target, last)
    action = np.full(len(target), -np.inf)  # logarithms at first, so that nothing overflows
    free, top, total = 1.0, -np.inf, 0.0
    for i in range(len(target)):
        if now[i] == TRADABLE:
            # No multiplication lifts a weight from zero, so a newcomer is given an equal share.
            joins = target[i] == 0.0 and status[-2, i] != TRADABLE
            action[i] = np.log(1 / len(target) if joins else target[i]) + rate * last[i]
            top = max(top, action[i])
        elif now[i] == FROZEN:
            free -= holdings[i]
    for i in range(len(target)):
        action[i] = np.exp(action[i] - top) if top > -np.inf else 1.0
        total += action[i]
    for i in range(len(target)):
        action[i] *= free / total
    return feasible(action, holdings, status, limits)
