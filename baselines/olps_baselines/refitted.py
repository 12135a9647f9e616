"""Any estimator in the style of skfolio, as an agent."""

import copy
from typing import Any

import numpy as np
import pandas as pd

from olps_baselines.allocator import Allocator
from olps_baselines.maths.signals import recent
from olps_gym import InputError, View
from olps_gym.accounting.labels import in_asset_order
from olps_gym.arrays import Flags, Floats
from olps_gym.evaluation.backtester import SLACK


class Refitted(Allocator):
    """Fits a fresh copy of an estimator to each trailing window, and holds its `weights_`.

    The estimator's `fit` gets a DataFrame of returns, with a column for each asset that was listed
    throughout the window. In a gap, an asset moves with the average. Until there is a whole window,
    the weights are equal.

    Args:
        estimator: Anything with `fit(returns)` that then has `weights_`.
        window: How many of the last returns it is fitted to.
        every: How many periods pass between two fits.
        name: What tables call it; by default the estimator's class.
    """

    about = "Refits an estimator on a trailing window"

    def __init__(
        self, estimator: Any, window: int = 252, every: int = 21, name: str | None = None
    ) -> None:
        super().__init__(window, every)
        if isinstance(estimator, type) or not callable(getattr(estimator, "fit", None)):
            raise InputError(f"estimator must be an object with fit(returns), not {estimator!r}")
        self.estimator, self.name = estimator, name or type(estimator).__name__

    def fit(self, view: View, listed: Flags) -> Floats | None:
        chosen = self._with_a_whole_window(view, listed)
        if not chosen.any():
            return None
        names = tuple(name for name, kept in zip(view.terms.assets, chosen, strict=True) if kept)
        returns = recent(view.relatives, view.status, self.window)[:, chosen] - 1
        estimator = copy.deepcopy(self.estimator)
        estimator.fit(pd.DataFrame(returns, columns=list(names)))
        if not hasattr(estimator, "weights_"):
            raise InputError(f"{type(estimator).__name__} has no weights_ after fit")
        weights = np.zeros(len(chosen))
        weights[chosen] = _checked(estimator.weights_, names, view)
        return weights[listed]


def _checked(given: Any, names: tuple[str, ...], view: View) -> Floats:
    """Refuse what the projection would turn into another portfolio."""
    weights = np.asarray(in_asset_order("weights_", given, names), np.float64)
    if weights.shape != (len(names),) or not np.isfinite(weights).all():
        raise InputError(f"weights_ must be {len(names)} finite numbers after fit, not {given!r}")
    if abs(weights.sum() - 1) > SLACK and view.terms.cash is None:
        raise InputError(f"weights_ sum to {weights.sum():.4g}: pass cash= to hold the rest")
    if min(weights.min(), 1 - weights.sum()) < -SLACK and not view.terms.short:
        raise InputError("weights_ sell short or borrow: pass short= to allow that")
    return weights
