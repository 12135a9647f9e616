"""Alpha and loadings, with errors that allow for uneven and lasting noise (Newey and West 1987)."""

import numpy as np

from olps_gym.arrays import Floats


def usual_lags(periods: int) -> int:
    """Return Newey and West's (1994) rule for how many periods apart errors may be related."""
    return int(4 * (periods / 100) ** (2 / 9))


def regressed(returns: Floats, factors: Floats, lags: int | None = None) -> tuple[Floats, Floats]:
    """Return the intercept and the loadings on (periods, factors), and their standard errors."""
    from statsmodels.stats.sandwich_covariance import S_hac_simple  # slow to import

    design = np.column_stack([np.ones(len(returns)), factors])
    inverse = np.linalg.pinv(design)
    estimates = inverse @ returns
    influences = inverse.T * (returns - design @ estimates)[:, None]
    covariance = S_hac_simple(influences, usual_lags(len(returns)) if lags is None else lags)
    return estimates, np.sqrt(np.diagonal(covariance).clip(min=0))
