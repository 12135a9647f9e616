"""What a generator states about its own market: each period's mean and covariance.

Luck-free growth and the best policy both take these on trust, so a wrong one would give a wrong
score without any sign. They are therefore checked against the draws.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from olps_gym.arrays import Floats
from olps_gym.errors import InputError
from olps_gym.markets.named_arrays import NamedArrays
from olps_gym.markets.status import TRADABLE

# Training draws thousands of markets, so the limit for one of them is wide. Both are in standard
# errors.
_FOR_ONE_MARKET, _FOR_A_TEST = 8.0, 6.0
# The realised variance may differ from the stated one by the first ratio, or by the second if that
# could be chance.
_CLOSE_RATIO, _MOST_RATIO, _LEAST_ROWS = 1.25, 2.0, 1000
_ROWS_TO_FIT = 1000
_EACH, _TOGETHER = "each asset", "the assets' mean return is not what it says"
_FOLLOWING, _RELATIVE = (
    "the returns do not follow it",
    "the last relative returns predict its errors",
)
_RISKS = {
    _EACH: "the assets' variance",
    _TOGETHER: "the variance of equal weights",
    _FOLLOWING: "the variance of weights in proportion to the means",
    _RELATIVE: "the variance of long-short portfolios",
}


def check_expected(expected: Floats, relatives: Floats) -> None:
    if not np.isfinite(expected).all():
        row = np.argwhere(~np.isfinite(expected))[0, 0]
        raise InputError(f"expected is not a finite number in row {row}")
    if expected.min() <= 0 or expected.mean() < relatives.mean() / 2:
        raise InputError(
            f"expected looks like returns, since it goes down to {expected.min():.3g}: give the "
            "mean relatives, such as 1.001 for a mean return of 0.1%"
        )


def check_draws(markets: Sequence[NamedArrays], thorough: bool) -> None:
    """Refuse moments that these markets' returns plainly contradict.

    If `expected` is right, any portfolio that is chosen from the past earns unexpected returns with
    a mean of 0. Some such portfolios are tried, and each one's total is divided by its standard
    error.

    Args:
        thorough: Whether to try those that follow the last returns and the fields too, and to
            compare the variances. That needs many rows.
    """
    sums: dict[str, _Sums] = {}
    for market in markets:
        for finding, own in _sums_of(market, thorough):
            sums[finding] = _Sums(*np.add(sums[finding], own)) if finding in sums else own
    totals, squares, stated, _ = np.array([*sums.values()]).T
    errors = np.abs(totals) / np.sqrt(np.maximum(squares, stated).clip(min=1e-300))
    if errors.max() > (_FOR_A_TEST if thorough else _FOR_ONE_MARKET):
        raise InputError(
            f"the draws contradict expected: {[*sums][errors.argmax()]}, by {errors.max():.0f} "
            "standard errors. Row t of expected is the mean of row t of the relatives, given all "
            "earlier draws"
        )
    if thorough and markets[0].covariances is not None and sum(map(len, markets)) >= _LEAST_ROWS:
        for finding, what in _RISKS.items():
            if sums[finding].contradicts_its_variance:
                raise InputError(
                    f"the draws contradict the covariance: {what} is "
                    f"{sums[finding].risk_ratio:.3g} times what it says. Give the covariance of "
                    "one period's returns around expected, where 0.01 is 1%, and let expected be "
                    "their mean, not the draws"
                )
        scores = np.concatenate([*map(_variance_foresight, markets)])
        if scores.sum() > _FOR_A_TEST * np.sqrt(scores @ scores):
            raise InputError(
                "the covariance comes a period early: it rises in the very periods that have large "
                "draws. Its row t is that of row t of the relatives, given only the earlier draws"
            )


def _variance_foresight(market: NamedArrays) -> Floats:
    """Return a score for each period, whose mean is 0 unless the variances foresee the draws."""
    assert market.expected is not None and market.covariances is not None
    variances = market.covariances.variances()
    if len(variances) < 2:
        return np.zeros(1)
    squares = (market.values - market.expected)[1:] ** 2 / variances[1:]
    rises = np.sign(np.diff(variances, axis=0)) * (market.status[1:-1] == TRADABLE)
    return np.asarray((rises * (squares - squares.mean())).sum(axis=1))


def fields_come_late(market: NamedArrays) -> bool:
    """Whether the fields give each period's mean exactly, but only at the end of that period."""
    if market.indicators is None or market.expected is None:
        return False
    rows, assets = min(len(market) - 1, _ROWS_TO_FIT), market.values.shape[1]
    if rows < 2 * len(market.indicator_names) + 5:
        return False

    def unexplained(first: int, asset: int) -> float:
        means = np.asarray(market.expected)[1 : rows + 1, asset]
        fields = np.nan_to_num(np.asarray(market.indicators)[first : first + rows, asset])
        inputs = np.column_stack([np.ones(rows), fields])
        left = means - inputs @ np.linalg.lstsq(inputs, means, rcond=None)[0]
        return float(left.var() / (means.var() + 1e-20))

    return any(unexplained(2, k) < 1e-4 < 1e-3 < unexplained(1, k) for k in range(min(assets, 10)))


class _Sums(NamedTuple):
    """The sums of a portfolio's unexpected returns, and of their squares and fourth powers.

    `stated` is the sum of their stated variances.
    """

    total: float
    squares: float
    stated: float
    fourths: float

    @property
    def risk_ratio(self) -> float:
        return (self.squares + 1e-12) / (self.stated + 1e-12)

    @property
    def contradicts_its_variance(self) -> bool:
        is_clear = abs(self.squares - self.stated) > _FOR_A_TEST * np.sqrt(self.fourths)
        most = _CLOSE_RATIO if is_clear else _MOST_RATIO
        return not 1 / most < self.risk_ratio < most


def _sums_of(market: NamedArrays, thorough: bool) -> Iterator[tuple[str, _Sums]]:
    """Yield each portfolio's sums, with what it shows if its total is far from 0.

    Without a covariance, the stated variance is that of one total loss, since a rare one may be
    part of the mean and not have been drawn yet.
    """
    assert market.expected is not None
    surprises, covariance = market.values - market.expected, market.covariances
    listed = (market.status[:-1] == TRADABLE).astype(np.float64)
    stated = listed[0] if covariance is None else (covariance.variances() * listed).sum(axis=0)
    squares = surprises**2
    by_asset = np.array([surprises.sum(axis=0), squares.sum(axis=0), stated, 0 * stated])
    for name, sums in zip(market.assets, by_asset.T.tolist(), strict=True):
        yield f"the mean return of {name} is not what it says", _Sums(*sums)
    by_period = squares.sum(axis=1)
    yield _EACH, _Sums(0.0, by_period.sum(), stated.sum(), by_period @ by_period)
    for finding, weights in _portfolios(market, listed, thorough):
        earned = np.einsum("ti,ti->t", weights, surprises)
        risk = covariance.summed_variance_of(weights) if covariance else np.abs(weights).max() ** 2
        yield finding, _Sums(earned.sum(), earned @ earned, risk, earned**2 @ earned**2)


def _portfolios(
    market: NamedArrays, listed: Floats, thorough: bool
) -> Iterator[tuple[str, Floats]]:
    yield _TOGETHER, listed
    means = np.asarray(market.expected) - 1
    yield _FOLLOWING, means
    if not thorough:
        return
    last = np.pad(market.values[:-1] - 1, ((1, 0), (0, 0)))
    yield "the last period's returns predict its errors", last * listed
    yield _RELATIVE, (last - last.mean(axis=1, keepdims=True)) * listed
    for name, field in zip(market.indicator_names, _fields(market), strict=True):
        yield (
            f"the field {name!r} predicts its errors",
            np.where(np.isnan(field), 0, field * listed),
        )


def _fields(market: NamedArrays) -> Floats:
    """Return (fields, periods, assets): each field at the start of each period."""
    if market.indicators is None:
        return np.empty(0)
    return market.indicators[:-1].transpose(2, 0, 1)
