"""The models of `direct`'s forecast. Each is fitted without one fold, and then forecasts it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from olps_agents.direct import shrinking
from olps_agents.direct.forecast import Standardised
from olps_agents.direct.precision import Precision
from olps_agents.direct.risk_fitting import chunks
from olps_agents.direct.trees import Trees
from olps_gym.arrays import Floats, Ints, Singles

_CANDIDATES = 256  # a regression considers only so many terms, by their t-statistics alone
_ROUNDING = 1e-5  # in sums of single precision
_TREE_NUMBERS, _TREES, _DEPTH = 15 * 10**5, (25, 100), 3


class Candidate(NamedTuple):
    """A model's out-of-fold forecasts, and its coefficients or trees, averaged over the folds."""

    forecasts: Singles
    model: Any


@dataclass(frozen=True, eq=False)
class Regression:
    """Some outcomes to be explained.

    Attributes:
        folds: The closes of each fold.
        outcomes: (closes, assets).
    """

    folds: list[Ints]
    precision: Precision
    outcomes: Singles

    def of_the_market(self) -> "Regression":
        """Return the same problem for a forecast that is alike for all assets."""
        weights = self.precision.times(np.ones_like(self.outcomes))
        total = weights.sum(axis=1, keepdims=True).clip(min=0)
        mean = (weights * self.outcomes).sum(axis=1, keepdims=True) / (total + 1e-30)
        precision = Precision(total, np.zeros((len(total), 1, 0), np.float32))
        return Regression(self.folds, precision, np.where(total > 0, mean, 0))

    def without_each_fold(self, width: int, sums: Callable[[Ints], list[Any]]) -> list[Any]:
        """Add up some sums over the closes outside each fold. The folds are the first axis."""
        found = []
        for fold in self.folds:
            totals: list[Any] = []
            for part in map(sums, chunks(fold, width)):
                totals = [*map(np.add, totals, part)] if totals else part
            found.append(totals)
        # The total less a fold would leave that fold's rounding, where the others hold nothing.
        return [
            np.array([sum(each[:k] + each[k + 1 :]) for k in range(len(each))])
            for each in zip(*found, strict=True)
        ]

    def out_of_fold(self, width: int, predict: Callable[[int, Ints], Any]) -> Singles:
        forecasts = np.zeros_like(self.outcomes)
        for k, fold in enumerate(self.folds):
            for rows in chunks(fold, width):
                forecasts[rows] = predict(k, rows)
        return forecasts


def shared_linear(problem: Regression, inputs: Singles, extra: Floats) -> list[Candidate]:
    """Regress on (closes, assets, columns) inputs, with coefficients that all assets share.

    `extra` raises each column's threshold. Return a sparse fit and a ridge regression.
    """
    weighted, width = problem.precision.times(problem.outcomes), inputs[0].size

    def moments(rows: Ints) -> list[Any]:
        scores = (weighted[rows, None] @ inputs[rows])[:, 0].astype(np.float64)
        return [scores.sum(axis=0), (scores**2).sum(axis=0)]

    scores, squares = problem.without_each_fold(width, moments)
    errors, count = np.sqrt(squares.clip(min=0)) + 1e-20, inputs.shape[-1]
    best = np.argsort(-abs(scores) / errors, axis=1)[:, :_CANDIDATES]
    union = np.unique(best)
    columns: Any = union if len(union) < count else slice(None)
    (grams,) = problem.without_each_fold(
        width, lambda rows: [problem.precision.take(rows).gram(inputs[rows][..., columns])]
    )
    threshold, fits = shrinking.threshold_among(count), np.zeros((2, *scores.shape), np.float32)
    for k, own in enumerate(best):
        gram, score = grams[k][np.ix_(*[union.searchsorted(own)] * 2)], scores[k, own]
        gram = _regular(gram)
        fits[0, k, own] = shrinking.sparse_fit(gram, score, errors[k, own], threshold + extra[own])
        if count <= _CANDIDATES:
            t = (score / errors[k, own])[:, None]
            variance = shrinking.prior_variance(gram, t, shrinking.threshold_among(1))
            fits[1, k, own] = shrinking.ridge_fit(gram, score, variance * (extra[own] == 0))
    return [
        Candidate(problem.out_of_fold(width, lambda k, rows: inputs[rows] @ fit[k]), fit.mean(0))  # noqa: B023
        for fit in fits
    ]


def _regular(gram: Floats) -> Floats:
    """Add more than rounding may have taken from a XᵀX whose columns are nearly collinear."""
    return np.asarray(gram + _ROUNDING * gram.diagonal().mean() * np.eye(len(gram)))


def own_linear(problem: Regression, inputs: Standardised, columns: Ints) -> list[Candidate]:
    """Regress each asset on the market's inputs and on some columns of every asset.

    Return a sparse fit, and a ridge regression with a penalty for each kind of input.
    """
    precision, (assets, common) = (
        problem.precision,
        (problem.outcomes.shape[1], inputs.market.shape[1]),
    )
    blocks = np.r_[np.arange(common), common + np.repeat(np.arange(len(columns)), assets)]
    weighted, width = precision.times(problem.outcomes), max(len(blocks) // 8, assets)
    # Each close's precision is taken as a multiple of their mean, so one XᵀX serves all assets.
    rows = np.concatenate(problem.folds)
    weights = (precision.own / (precision.own[rows].mean(axis=0) + 1e-30)).mean(axis=1)
    usual = (
        sum(precision.take(part).summed() for part in chunks(rows, assets)) / weights[rows].sum()
    )
    outcomes = problem.outcomes * (precision.own > 0)

    def moments(rows: Ints) -> list[Any]:
        given, root = inputs.take(rows).of_all_assets(columns), np.sqrt(weights[rows, None])
        scaled, own = given * root, weighted[rows]
        return [
            scaled.T @ scaled,
            scaled.T @ (root * outcomes[rows]),
            given.T @ own,
            given.T**2 @ own**2,
        ]

    threshold = shrinking.threshold_among(len(blocks) * assets)
    fits = np.zeros((2, len(problem.folds), len(blocks), assets), np.float32)
    sums = problem.without_each_fold(width, moments)
    for k, (gram, plain, scores, squares) in enumerate(zip(*sums, strict=True)):
        errors = np.sqrt(np.maximum(squares, np.outer(gram.diagonal(), usual.diagonal())).clip(0))
        t = scores / (errors + 1e-20)
        best = np.argpartition(-abs(t).ravel(), min(_CANDIDATES, t.size) - 1)[:_CANDIDATES]
        terms = source, target = np.unravel_index(best, t.shape)
        joint = gram[np.ix_(source, source)] * usual[np.ix_(target, target)]
        fits[0, k][terms] = shrinking.sparse_fit(
            _regular(joint), scores[terms], errors[terms], threshold
        )
        variances, least = np.zeros(len(blocks)), shrinking.threshold_among(blocks[-1] + 1) + 1
        for block in np.split(np.arange(len(blocks)), np.flatnonzero(np.diff(blocks)) + 1):
            own = gram[np.ix_(block, block)].astype(np.float64)
            variances[block] = shrinking.prior_variance(own, t[block], least)
        fits[1, k] = shrinking.ridge_fit(gram, plain, variances)

    def candidate(fit: Singles) -> Candidate:
        def predict(k: int, rows: Ints) -> Any:
            return inputs.take(rows).of_all_assets(columns) @ fit[k] if fit[k].any() else 0.0

        return Candidate(problem.out_of_fold(width, predict), fit.mean(axis=0))

    return [*map(candidate, fits)]


def boosted_trees(
    problem: Regression, inputs: Standardised, columns: Ints, read: Ints, seed: int
) -> list[Candidate]:
    """Fit trees that all assets share, on some of `inputs.for_trees(columns)`.

    Return the first few of the trees, and all.
    """
    own, factors = problem.precision
    weights = own - np.einsum("tik,tik->ti", factors, factors)
    weights *= weights > 1e-3 * own
    if not weights.any():
        return []
    # Samples are drawn in proportion to their weights, which fits far faster than weighing them.
    samples, totals = int(np.count_nonzero(weights)), weights.cumsum(dtype=np.float64)
    count = min(_TREE_NUMBERS // len(read), samples)
    places = np.arange(count) + (
        np.random.default_rng(seed).random(count) if count < samples else 0.5
    )
    rows, assets = np.unravel_index(totals.searchsorted(places / count * totals[-1]), weights.shape)
    given = Standardised(inputs.relative[rows, assets, None], inputs.market[rows])
    table = given.for_trees(columns)[:, 0, read]
    # Each asset's target is the part of its outcome that the other assets' do not explain.
    targets = problem.precision.times(problem.outcomes)[rows, assets] / weights[rows, assets]
    unit, fitted = float(targets.std()) + 1e-12, []
    for fold in problem.folds:
        if (used := ~np.isin(rows, fold)).sum() < 2:
            return []
        model = HistGradientBoostingRegressor(
            max_iter=_TREES[-1],
            max_depth=_DEPTH,
            min_samples_leaf=max(count // 100, 20),
            max_bins=31,
            early_stopping=False,
            random_state=0,
        )
        fitted.append(model.fit(table[used], targets[used] / unit))

    def candidate(size: int) -> Candidate:
        trees = [Trees.of(model, size).times(unit).reading(read) for model in fitted]

        def predict(k: int, rows: Ints) -> Singles:
            return trees[k](inputs.take(rows).for_trees(columns))

        forecasts = problem.out_of_fold(inputs.relative[0].size, predict)
        return Candidate(forecasts, Trees.joined(trees).times(1 / len(trees)))

    return [*map(candidate, _TREES)]
