"""Fit on some rows, judge on the others, and keep only what is borne out.

One rule sizes every estimate: it keeps 1 − 4/t² of itself, and nothing below t = 2.
"""

import numpy as np
import torch
from torch import Tensor

from olps_gym.arrays import Floats

HURDLE = 2.0  # standard errors
_SWEEPS = 200


def kept_share(t: Floats | float, hurdle: Floats | float = HURDLE) -> Floats:
    return np.asarray(np.maximum(1 - hurdle**2 / np.maximum(np.square(t), 1e-30), 0))


def sparse_fit(gram: Floats, moments: Floats, errors: Floats, hurdles: Floats) -> Floats:
    """Return the coefficients of a regression, each sized by its own t beside the others.

    Args:
        gram, moments: XᵀX and Xᵀy.
        errors: The standard error of each of those moments.
    """
    coefficients, sizes = np.zeros(len(gram)), np.maximum(gram.diagonal(), 1e-30)
    left, errors = moments.copy(), np.maximum(errors, 1e-30)
    for _ in range(_SWEEPS):  # each time, change the coefficient that is furthest from its rule
        own = left + sizes * coefficients
        changes = own / sizes * kept_share(own / errors, hurdles) - coefficients
        distances = abs(changes) * sizes / errors
        if distances[j := distances.argmax()] < 0.01:
            break
        coefficients[j] += changes[j]
        left -= changes[j] * gram[j]
    return coefficients


def trust_in(forecasts: Tensor, outcomes: Tensor, weights: Tensor) -> tuple[float, float]:
    """Return the share of (periods, assets) held-out forecasts to keep, and their t.

    That is the slope of the outcomes on them, at most 1, sized by its t. A period counts as one
    observation, since its assets move together.
    """
    scores = (weights * forecasts * outcomes).sum(-1).double()
    size = float((weights * forecasts**2).sum(dtype=torch.float64))
    if size <= 0 or (error := float(scores.std()) * len(scores) ** 0.5) <= 0:
        return 0.0, 0.0
    t = float(scores.sum()) / error
    return min(max(float(scores.sum()) / size, 0.0), 1.0) * float(kept_share(t)), t
