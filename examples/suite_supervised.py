"""Ridge regression and boosted trees as trainers for a suite. They need scikit-learn."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import RidgeCV

from olps_baselines import supervised
from olps_gym import suite

MARKETS = 200  # to draw, where training has no single history


def features(market):
    """The last five returns, four moving averages of them, and whatever the market shows."""
    returns = 100 * (market.relatives - 1)  # in percent, to be on the scale of the fields
    # Each episode has only a short history, so a return that is not there counts as 0.
    lags = {f"lag {k + 1}": returns.shift(k, fill_value=0.0) for k in range(5)}
    means = {f"mean {span}": returns.ewm(span=span).mean() for span in (5, 20, 60, 250)}
    return lags | means | {name: market.fields[name] for name in market.indicator_names}


def fitted(estimator, task, seed):
    first = seed * MARKETS
    markets = task.market if task.history else [task.market(first + k) for k in range(MARKETS)]
    if task.history:
        task.spend(task.history)
    options = {name: value for name, value in task.options.items() if name != "start"}
    return supervised(estimator, features)(markets, seed=seed, **options)


def ridge(task, seed):
    """`supervised` with ridge regression, on lags, moving averages and the fields."""
    return fitted(RidgeCV(np.logspace(0, 7, 8)), task, seed)


def trees(task, seed):
    """`supervised` with boosted trees, on lags, moving averages and the fields."""
    return fitted(HistGradientBoostingRegressor(max_depth=3, early_stopping=True), task, seed)


if __name__ == "__main__":
    print(suite.evaluate([ridge], "finance-v1", seeds=1, tasks=["hedged"]).task_table)
