"""Any estimator in the style of skfolio, as an agent."""

import copy
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import pandas as pd

from olps_baselines.allocator import Allocator
from olps_baselines.maths.signals import recent
from olps_gym import InputError, View
from olps_gym.accounting.labels import CASH, in_asset_order
from olps_gym.arrays import Flags, Floats
from olps_gym.evaluation.backtester import SLACK


class Refitted(Allocator):
    """Fits a fresh copy of an estimator to each trailing window, and holds its `weights_`.

    The estimator's `fit` gets a DataFrame of returns, with a column for each asset that was listed
    throughout the window. In a gap, an asset moves with the average. Until there is a whole window,
    the weights are equal.

    As in skfolio's walk-forward, an estimator that has `previous_weights` is given the last fit's
    weights, by asset. At the first fit it keeps the `previous_weights` that you gave it. If you
    gave none and it has a `max_turnover`, it is given the present holdings.

    Args:
        estimator: Anything with `fit(returns)` that then has `weights_`, or a scikit-learn
            `Pipeline` that ends in one.
        window, every: As for any `Allocator`.
        name: What tables call it; by default the estimator's class.
    """

    about = "Refits an estimator on a trailing window"
    long_only = False

    def __init__(
        self,
        estimator: Any,
        window: int | None = None,
        every: int | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(window, every)
        if isinstance(estimator, type) or not callable(getattr(estimator, "fit", None)):
            raise InputError(f"estimator must be an object with fit(returns), not {estimator!r}")
        self.estimator, self.name = estimator, name or type(_last_step(estimator)).__name__

    def reset(self, view: View) -> None:
        super().reset(view)
        self._previous: dict[str, float] | None = None

    def fit(self, view: View, listed: Flags) -> Floats | None:
        chosen, assets = self._with_a_whole_window(view, listed), view.terms.assets
        if not chosen.any():
            return None
        names = tuple(name for name, kept in zip(assets, chosen, strict=True) if kept)
        returns = recent(view.relatives, view.status, self.window)[:, chosen] - 1
        estimator = copy.deepcopy(self.estimator)
        last = _last_step(estimator)
        self._hand_over_weights(last, names, view)
        with _keeping_names(estimator):
            estimator.fit(pd.DataFrame(returns, columns=list(names)))
        if not hasattr(last, "weights_"):
            raise InputError(f"{type(last).__name__} has no weights_ after fit")
        if last is not estimator:  # the earlier steps may have dropped assets
            names = tuple(getattr(last, "feature_names_in_", names))
            if not set(names) <= set(assets):
                raise InputError("a Pipeline may drop assets, but must not rename or mix them")
        self._previous = dict(
            zip(names, _checked(last.weights_, names, view).tolist(), strict=True)
        )
        return np.array([self._previous.get(name, 0.0) for name in assets])[listed]

    def _hand_over_weights(self, estimator: Any, names: tuple[str, ...], view: View) -> None:
        if not hasattr(estimator, "previous_weights"):
            return
        previous, limited = self._previous, getattr(estimator, "max_turnover", None) is not None
        if previous is None and limited and estimator.previous_weights is None:
            previous = dict(zip(view.terms.assets, view.weights.tolist(), strict=True))
        if previous is None:
            return
        kept = np.array([previous.get(name, 0.0) for name in names])
        # The money of an asset that has dropped out must go somewhere, whatever `max_turnover` is.
        freed = sum(w for name, w in previous.items() if name not in (*names, CASH))
        estimator.previous_weights = dict(
            zip(names, (kept + freed / len(kept)).tolist(), strict=True)
        )


def _last_step(estimator: Any) -> Any:
    """Return the estimator that a `Pipeline` ends in; any other is returned as it is."""
    return _last_step(estimator.steps[-1][1]) if hasattr(estimator, "named_steps") else estimator


def _keeping_names(estimator: Any) -> AbstractContextManager[Any]:
    """Make the steps of a `Pipeline` pass on DataFrames, which say what assets are left."""
    if _last_step(estimator) is estimator:
        return nullcontext()
    import sklearn  # it is slow to import

    context: AbstractContextManager[Any] = sklearn.config_context(transform_output="pandas")
    return context


def _checked(given: Any, names: tuple[str, ...], view: View) -> Floats:
    """Refuse weights that the projection would silently turn into a different portfolio."""
    weights = np.asarray(in_asset_order("weights_", given, names), np.float64)
    if weights.shape != (len(names),) or not np.isfinite(weights).all():
        raise InputError(f"weights_ must be {len(names)} finite numbers after fit, not {given!r}")
    if abs(weights.sum() - 1) > SLACK and view.terms.cash is None:
        raise InputError(f"weights_ sum to {weights.sum():.4g}: pass cash= to hold the rest")
    if min(weights.min(), 1 - weights.sum()) < -SLACK and not view.terms.short:
        raise InputError("weights_ sell short or borrow: pass short= to allow that")
    return weights
