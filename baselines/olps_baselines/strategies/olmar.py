"""Online moving average reversion.

Li and Hoi, "On-line portfolio selection with moving average reversion", ICML 2012; and Li, Hoi,
Sahoo and Liu, Artificial Intelligence 222, 2015, for the exponential average.
"""

from typing import ClassVar

import numpy as np

from olps_baselines.base import Learner
from olps_baselines.maths.forecasts import moving_average
from olps_baselines.maths.reversion import reversion_step
from olps_baselines.maths.signals import recent
from olps_gym import View, checks
from olps_gym.arrays import Floats
from olps_gym.tuning import Range


class OLMAR(Learner):
    """Expects each price to return to its moving average.

    Args:
        epsilon: The forecast gross return that each step aims for.
        window: How many prices are averaged.
    """

    name = "olmar"
    about = "Buys what is furthest below its moving average"
    tuning: ClassVar[dict[str, Range]] = {
        "epsilon": Range(1, 100, log=True),
        "window": Range(2, 30, integer=True),
    }

    def __init__(self, epsilon: float = 10, window: int = 5) -> None:
        self.epsilon = checks.number("epsilon", epsilon, 0)
        self.window = checks.whole("window", window, 2)

    def update(self, view: View) -> Floats:
        if view.period == 1:  # the authors' program waits for a second row
            return view.project(self.target)
        status = view.status
        forecast = moving_average(view.relatives, status, self.window)
        return reversion_step(
            self.target, forecast, self.epsilon, view.weights, status, view.limits
        )


class OLMAR2(Learner):
    """Expects each price to return to its exponential moving average.

    Args:
        epsilon: The forecast gross return that each step aims for.
        alpha: The latest price's weight in the average.
    """

    name = "olmar-2"
    about = "OLMAR with an exponential moving average"
    tuning: ClassVar[dict[str, Range]] = {
        "epsilon": Range(1, 100, log=True),
        "alpha": Range(0.05, 0.95),
    }

    def __init__(self, epsilon: float = 10, alpha: float = 0.5) -> None:
        self.epsilon = checks.number("epsilon", epsilon, 0)
        self.alpha = checks.number("alpha", alpha, 0, 1)

    def begin(self, view: View) -> None:
        self._forecast = np.ones_like(self.target)

    def update(self, view: View) -> Floats:
        last = recent(view.relatives, view.status, 1)[0]
        self._forecast = self.alpha + (1 - self.alpha) * self._forecast / last
        return reversion_step(
            self.target, self._forecast, self.epsilon, view.weights, view.status, view.limits
        )
