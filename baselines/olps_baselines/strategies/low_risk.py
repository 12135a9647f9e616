"""The practitioner's two baselines, which forecast risk and not returns.

Markowitz, "Portfolio selection", Journal of Finance 7(1), 1952; with the covariance of Ledoit and
Wolf, "A well-conditioned estimator for large-dimensional covariance matrices", Journal of
Multivariate Analysis 88(2), 2004.
"""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from olps_baselines.base import Baseline
from olps_baselines.maths.feasible_set import FeasibleSet
from olps_baselines.maths.quadratic import minimise_quadratic
from olps_gym import View, checks
from olps_gym.arrays import Floats
from olps_gym.markets.status import TRADABLE
from olps_gym.tuning import Range

_FEWEST_RETURNS = 10  # an asset with fewer counts as one of average risk
_LEAST_VARIANCE = 1e-20  # of an asset whose price never moves


class LowRisk(Baseline):
    """Spreads the money over the risky assets; cash gets only what their caps leave.

    Args:
        window: How many of the last returns the risk is estimated from.
    """

    tuning: ClassVar[dict[str, Range]] = {"window": Range(10, 250, log=True, integer=True)}

    def __init__(self, window: int = 60) -> None:
        self.window = checks.whole("window", window, 2)

    @abstractmethod
    def allocate(self, moves: Floats, variances: Floats, allowed: FeasibleSet) -> Floats:
        """Return the weights of the assets of `allowed`.

        Args:
            moves: Their returns less their means, scaled so that `moves.T @ moves` over the number
                of rows estimates the covariance.
            variances: Their variances, all positive.
            allowed: Their limits.
        """

    def act(self, view: View) -> Floats:
        risky = view.tradable
        if view.terms.cash is not None:
            risky[-1] = False
        allowed = FeasibleSet(view, risky)
        risk = _risk(view, allowed, self.window)
        action = np.full(len(risky), -1.0)
        action[risky] = 1 / max(risky.sum(), 1) if risk is None else self.allocate(*risk, allowed)
        return view.project(action, long_only=True)


class InverseVolatility(LowRisk):
    """Weights each asset by the reciprocal of its volatility."""

    name = "inverse-volatility"
    about = "Holds less of the assets that have moved more"

    def allocate(self, moves: Floats, variances: Floats, allowed: FeasibleSet) -> Floats:
        calm = 1 / np.sqrt(variances)
        return calm / float(calm.sum())


class MinimumVariance(LowRisk):
    """Holds the portfolio of least variance, under a covariance shrunk to a multiple of I."""

    name = "minimum-variance"
    about = "Holds the portfolio that has moved least"

    def reset(self, view: View) -> None:
        self._last = np.zeros(len(view.weights))  # where the solver starts

    def allocate(self, moves: Floats, variances: Floats, allowed: FeasibleSet) -> Floats:
        periods, count = moves.shape
        sample = moves.T @ moves / periods
        np.fill_diagonal(sample, variances)
        prior = variances.mean() * np.eye(count)
        noise = (((moves**2).sum(axis=1) ** 2).mean() - (sample**2).sum()) / periods
        distance = ((sample - prior) ** 2).sum()
        shrinkage = np.clip(noise / distance, 0, 1) if distance > 0 else 1.0
        covariance = sample + shrinkage * (prior - sample)
        start = allowed.floors + allowed.spare * allowed.nearest_shares(self._last)
        weights = minimise_quadratic(
            covariance, np.zeros(count), allowed.floors, allowed.caps, start
        )
        self._last[allowed.columns] = weights
        return weights


def _risk(view: View, allowed: FeasibleSet, window: int) -> tuple[Floats, Floats] | None:
    """Return the moves and variances, from the periods with a price at both ends, if any."""
    quoted = view.status[-window - 1 :, allowed.columns] == TRADABLE
    priced = quoted[:-1] & quoted[1:]
    counts = priced.sum(axis=0)
    known = counts >= min(window, _FEWEST_RETURNS)
    if not known.any():
        return None
    priced &= known
    returns, counts = (
        (view.relatives[-window:, allowed.columns] - 1) * priced,
        np.maximum(counts, 1),
    )
    moves = (returns - returns.sum(axis=0) / counts) * priced * np.sqrt(len(priced) / counts)
    variances = np.maximum((moves**2).sum(axis=0) / len(moves), _LEAST_VARIANCE)
    variances[~known] = variances[known].mean()
    return moves, variances
