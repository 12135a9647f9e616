"""Forecasts of the next price relatives from the last `window` prices.

Until more than `window` periods have passed, both return the last relatives, as the authors'
programs do.
"""

import numpy as np

from olps_baselines.maths.signals import recent
from olps_gym.arrays import Codes, Floats
from olps_gym.compiling import compiled


@compiled
def moving_average(relatives: Floats, status: Codes, window: int) -> Floats:
    """Return the mean of the last prices over the latest."""
    if len(relatives) <= window:
        return recent(relatives, status, 1).ravel()
    rows = recent(relatives, status, window - 1)
    # Horner's scheme for 1 + 1/x_t + 1/(x_t·x_{t−1}) + …
    forecast = np.zeros(relatives.shape[1])
    for t in range(len(rows)):
        for i in range(len(forecast)):
            forecast[i] = (forecast[i] + 1.0) / rows[t, i]
    for i in range(len(forecast)):
        forecast[i] = (forecast[i] + 1.0) / window
    return forecast


@compiled
def peak(relatives: Floats, status: Codes, window: int) -> Floats:
    """Return the highest of the last prices over the latest."""
    if len(relatives) <= window:
        return recent(relatives, status, 1).ravel()
    rows = recent(relatives, status, window - 1)
    forecast = np.ones(relatives.shape[1])
    for t in range(len(rows)):
        for i in range(len(forecast)):
            forecast[i] = max(forecast[i] / rows[t, i], 1.0)
    return forecast
