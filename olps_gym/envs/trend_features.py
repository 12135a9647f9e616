"""The bandit's four features, which the environment can also observe."""

import numpy as np

from olps_gym.arrays import Codes, Floats
from olps_gym.compiling import compiled
from olps_gym.markets.status import ABSENT

NAMES = ("return-4", "return-13", "volatility", "drawdown")
SHORT, LONG = 4, 13
_LEAST_RELATIVE = 1e-6  # keeps the log of a total loss finite


@compiled
def trend_features(past: Floats, status: Codes) -> Floats:
    """Return (assets, 4) features in [−1, 1] from the last 13 rows of `past`.

    They are the 4-period and the 13-period log return, the volatility, and the drawdown from the
    13-period high. Each is taken less the mean of the other listed assets, divided by its usual
    size at the volatility of those same rows, and passed through tanh, so that daily and weekly
    data give the same range. Missing history reads as no change.
    """
    assets = past.shape[1]
    raw = np.zeros((assets, len(NAMES)))
    listed = status != ABSENT
    for i in np.flatnonzero(listed):
        total, squares, lowest = 0.0, 0.0, 0.0
        for age in range(min(LONG, len(past))):
            move = np.log(max(past[len(past) - 1 - age, i], _LEAST_RELATIVE))
            total += move
            squares += move * move
            lowest = min(lowest, total)
            if age < SHORT:
                raw[i, 0] = total
        raw[i, 1] = total
        raw[i, 2] = np.sqrt(max(squares / LONG - (total / LONG) ** 2, 0.0))
        raw[i, 3] = -lowest

    count, sums = listed.sum(), raw.sum(axis=0)
    features = np.zeros_like(raw)
    if count < 2 or sums[2] < 1e-9:
        return features
    usual = sums[2] / count * np.sqrt(np.array([SHORT, LONG, 1.0, LONG]))
    for i in np.flatnonzero(listed):
        for k in range(len(NAMES)):
            others = (sums[k] - raw[i, k]) / (count - 1)
            features[i, k] = np.tanh((raw[i, k] - others) / usual[k])
    return features
