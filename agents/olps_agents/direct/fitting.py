"""Fit the forecast of `direct`, a model at a time, and shrink each by its cross-validation."""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import nnls
from scipy.signal import lfilter

from olps_agents.description import CrossValidation, Evidence
from olps_agents.direct import models, shrinking
from olps_agents.direct.forecast import Forecast, Standardised
from olps_agents.direct.inputs import Columns
from olps_agents.direct.models import Candidate, Regression
from olps_agents.direct.network import DISCOUNTS, funded
from olps_agents.direct.precision import Precision, for_long_only
from olps_agents.direct.risk import variances_of
from olps_agents.direct.risk_fitting import chunks
from olps_agents.direct.samples import Samples
from olps_agents.direct.trees import Trees
from olps_agents.settings import Settings
from olps_gym.arrays import Flags, Floats, Ints, Singles
from olps_gym.portfolio.risk import Covariance

LEAST_CLOSES = 20  # the fewest closes that a fold may hold out
_MOST_DEVIATIONS = 8  # an outcome is cut here in a fit, but never in the test of a fit
_MOST_SLOPE = 1.5  # the fits are shrunk already, so the outcomes may ask for more than all of one
_PRETRAINED_ERROR = 0.5  # the prior standard deviation of a pretrained forecast's slope, around 1
_OWN_COLUMNS, _TREE_LAGS, _LASTING_COLUMNS = 2048, 5, 256


class Fit(NamedTuple):
    """The forecasts, and at each sample their inputs and their out-of-fold sum."""

    forecasts: tuple[Forecast, ...]
    inputs: Standardised
    out_of_fold: Singles
    cross_validation: CrossValidation


class _Stack:
    """The sum of the models so far. Each later one is fitted to what they leave unexplained."""

    def __init__(self, samples: Samples, risk: Covariance, levels: bool, shorts: bool) -> None:
        self.samples, self.forecast = samples, np.zeros_like(samples.outcomes)
        self.evidence: dict[str, Evidence] = {}
        self.pretrained: float | None = None
        parts = []
        for rows in chunks(np.arange(len(samples.fresh)), risk.own[0].size + risk.loadings[0].size):
            own, counted = Covariance(*(each[rows] for each in risk)), samples.fresh[rows]
            parts.append(
                Precision.of(own if shorts else for_long_only(own, counted), counted, levels)
            )
        self.precision = Precision(*map(np.concatenate, zip(*parts, strict=True)))
        self._most = _MOST_DEVIATIONS * np.sqrt(variances_of(risk))

    def problem(self, closes: Flags | bool = True) -> Regression:
        folds = self.samples.folds
        each = [np.flatnonzero((folds == k) & closes) for k in np.unique(folds)]
        left = np.clip(self.samples.outcomes - self.forecast, -self._most, self._most)
        return Regression([rows for rows in each if len(rows)], self.precision, left)

    def moments(self, forecasts: list[Singles]) -> tuple[Floats, Floats]:
        """Return FᵀΩF of some forecasts, and at each time their products with what is left."""
        left, times = self.samples.outcomes - self.forecast, self.samples.times
        weighted = [self.precision.times(each) for each in forecasts]
        gram = [[np.sum(a * b, dtype=np.float64) for a in forecasts] for b in weighted]
        scores = [np.bincount(times, (each * left).sum(axis=1)) for each in weighted]
        return np.array(gram), np.array(scores)

    def add(self, name: str, candidates: list[Candidate]) -> list[tuple[float, Any]]:
        """Mix some candidates, shrink the mix by its t, and return the models that are kept."""
        candidates = [each for each in candidates if each.forecasts.any()]
        forecasts = [np.broadcast_to(each.forecasts, self.forecast.shape) for each in candidates]
        self.evidence[name] = Evidence()
        if not candidates or not (moments := self.moments(forecasts))[0].trace() > 1e-6:
            return []
        gram, scores = moments
        root = np.linalg.cholesky(gram + 1e-4 * gram.trace() * np.eye(len(gram)))
        weights = nnls(root.T, np.linalg.solve(root, scores.sum(axis=1)))[0]
        mix = weights if weights.any() else np.ones(len(gram))
        # Rare jumps may be missing from the sample, so the model's own error is the least.
        earned = mix @ scores
        t = earned.sum() / np.sqrt(max(earned.var() * len(earned), mix @ gram @ mix, 1e-30))
        weights *= shrinking.trust_in(t) * _MOST_SLOPE / max(weights.sum(), _MOST_SLOPE)
        self.evidence[name] = Evidence(trust=weights.sum(), t=t)
        for weight, forecast in zip(weights.tolist(), forecasts, strict=True):
            self.forecast += weight * forecast
        return [(w, each.model) for w, each in zip(weights.tolist(), candidates, strict=True) if w]

    def add_pretrained(self, forecasts: tuple[Forecast, ...]) -> tuple[Forecast, ...]:
        """Keep an earlier training's forecasts, as far as these rows do not speak against them.

        It may have seen the rows, so they cannot speak for a larger weight than 1.
        """
        samples, total = self.samples, np.zeros_like(self.forecast)
        for forecast in forecasts:
            named = forecast.on(samples.prior.names) if samples.named.any() else forecast
            unnamed = forecast._replace(own=forecast.own[:0])
            for own, closes in (named, samples.named), (unnamed, ~samples.named):
                for rows in chunks(np.flatnonzero(closes), samples.values[0].size):
                    total[rows] += own(
                        own.standardised(samples.values[rows], samples.tradable[rows])
                    )
        ((size,),), (scores,) = self.moments([total])
        noise = max(scores.var() * len(scores), size, 1e-30)
        doubt = noise / max(size, 1e-30) / _PRETRAINED_ERROR**2
        slope = float(np.clip((doubt + scores.sum()) / (doubt + size), 0, 1))
        self.pretrained = slope * bool(size > 0)
        self.forecast += slope * total
        return tuple(each.times(slope) for each in forecasts if self.pretrained)


def fit(
    samples: Samples,
    risk: Covariance,
    columns: Columns,
    levels: bool,
    pretrained: tuple[Forecast, ...],
    settings: Settings,
    seed: int,
) -> Fit:
    """Fit the four models in turn. The samples' values are standardised in place."""
    shorts = samples.markets.rules.layout.short
    stack, assets, count = _Stack(samples, risk, levels, shorts), *samples.values.shape[1:]
    earlier = stack.add_pretrained(pretrained) if pretrained else ()
    centre, scale = _moments(samples)
    parts = [
        Standardised.of(
            samples.values[rows[0] : rows[-1] + 1], samples.tradable[rows], centre, scale
        )
        for rows in chunks(np.arange(len(samples.values)), assets * count)
    ]
    inputs = Standardised(samples.values, np.concatenate([each.market for each in parts]))
    spread = np.sqrt(
        sum((each.relative**2).sum(axis=(0, 1)) for each in parts) / samples.fresh.size
    )
    differing = [k for k in columns.by_priority() if spread[k] > 1e-3]
    own_columns = np.array(differing[: _OWN_COLUMNS // assets], np.int64)
    tree_columns = np.array(columns.by_priority(_TREE_LAGS), np.int64)
    shared, market = np.zeros(count, np.float32), np.zeros(count + 1, np.float32)
    own = np.zeros((count + 1 + assets * len(own_columns), assets), np.float32)
    trees = [Trees.joined([])]

    too_short = np.bincount(samples.folds, minlength=max(settings.members, 2)).min() < LEAST_CLOSES
    extra = np.zeros(count + 1)
    extra[: columns.bars.stop] = 10 * (settings.lag_shrinkage or 0)
    if not too_short:
        if differing:
            found = models.shared_linear(stack.problem(), inputs.relative, extra)
            shared += sum(weight * each for weight, each in stack.add("shared", found))
        if levels:
            problem = stack.problem().of_the_market()
            found = models.shared_linear(problem, inputs.market[:, None], extra)
            market += sum(weight * each for weight, each in stack.add("market", found))
        has_own = assets > 1 and count <= _OWN_COLUMNS // 2
        if has_own and len((problem := stack.problem(samples.named)).folds) > 1:
            found = models.own_linear(problem, inputs, own_columns)
            own += sum(weight * each for weight, each in stack.add("asset-specific", found))
        if len(tree_columns):
            trees += _trees(stack, inputs, tree_columns, spread > 1e-3, levels, seed)

    names = samples.prior.names
    if not own.any():
        own = np.zeros((0, 0), np.float32)
    linear = centre, scale, shared, market, names, own_columns, own
    forecast = Forecast(*linear, tree_columns, *Trees.joined(trees))
    evidence = CrossValidation(
        closes=len(samples.folds),
        parts=stack.evidence,
        pretrained=stack.pretrained,
        too_short=bool(too_short),
    )
    total = funded(stack.forecast, samples.tradable, levels)
    return Fit((forecast, *earlier), inputs, total, evidence)


def _moments(samples: Samples) -> tuple[Singles, Singles]:
    """Return each input's mean and standard deviation. That of a constant is infinite."""
    every = max(samples.tradable.size // 10**5, 1)
    some = samples.values[::every][samples.tradable[::every]]
    if len(some) < 2:
        return np.zeros(some.shape[1], np.float32), np.full(some.shape[1], np.inf, np.float32)
    centre, spread = some.mean(axis=0, dtype=np.float64), some.std(axis=0, dtype=np.float64)
    scale = np.where(spread > 1e-5 * abs(centre) + 1e-12, spread, np.inf)
    return centre.astype(np.float32), scale.astype(np.float32)


def _trees(
    stack: _Stack, inputs: Standardised, columns: Ints, differs: Flags, levels: bool, seed: int
) -> list[Trees]:
    """Fit trees for the differences among the assets, and others for the market against cash."""
    varies = np.r_[differs[columns], inputs.market[:, columns].std(axis=0) > 1e-3]
    of_market, kept = len(columns) + np.flatnonzero(varies[len(columns) :]), list[Trees]()
    if inputs.relative.shape[1] > 1 and varies.any():
        found = models.boosted_trees(stack.problem(), inputs, columns, np.flatnonzero(varies), seed)
        kept += [each.times(weight) for weight, each in stack.add("nonlinear", found)]
    if levels and len(of_market):
        problem, one = (
            stack.problem().of_the_market(),
            inputs._replace(relative=inputs.relative[:, :1]),
        )
        found = models.boosted_trees(problem, one, columns, of_market, seed)
        kept += [each.times(weight) for weight, each in stack.add("nonlinear market", found)]
    return kept


def fit_discounted_sums(fit: Fit, samples: Samples) -> Singles:
    """Regress the discounted sums of later forecasts on what is known now.

    Later forecasts stand in for later returns, which have the same mean and far more noise.
    """
    inputs, forecast, (_, assets, count) = fit.inputs, fit.out_of_fold, fit.inputs.relative.shape
    coefficients = np.zeros((2 * count + 2, len(DISCOUNTS)), np.float32)
    if not forecast.any():
        return coefficients
    later, spans = np.zeros((*forecast.shape, len(DISCOUNTS)), np.float32), samples.spans
    for length in np.unique(spans.lengths):
        backwards = spans.firsts[spans.lengths == length] + np.arange(length)[::-1, None]
        for k, discount in enumerate(DISCOUNTS):
            later[backwards, :, k] = lfilter([0, discount], [1, -discount], forecast[backwards], 0)
    # With very many inputs, the forecast alone predicts its later values.
    used = np.arange(len(coefficients))[0 if count <= _LASTING_COLUMNS else -1 :]
    rows = np.arange(0, len(forecast), forecast.size * len(used) // (2 * 10**7) + 1)
    market = np.broadcast_to(inputs.market[rows, None], (len(rows), assets, count + 1))
    parts = [inputs.relative[rows], market] if len(used) > 1 else []
    given = np.concatenate([*parts, forecast[rows, :, None]], -1)[samples.tradable[rows]]
    targets = later[rows][samples.tradable[rows]] - given[:, -1:]
    gram = (given.T @ given).astype(np.float64)
    # The forecast is nearly collinear with the inputs, so a small ridge penalty is needed.
    ridge = np.diag(
        1e-2 * gram.diagonal() + np.r_[np.full(len(used) - 1, 1e-3 * len(given)), 1e-30]
    )
    coefficients[used] = np.linalg.solve(gram + ridge, given.T @ targets)
    coefficients[-1] += 1
    return coefficients
