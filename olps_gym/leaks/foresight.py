"""Refuse a feature that predicts later returns implausibly well, which suggests a leak.

A table cannot be audited by changing the prices, so it is judged by its correlation with what
follows it. This finds a shift in the wrong direction, or labels given as forecasts, but not every
leak.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from olps_gym.arrays import Flags, Floats, Ints
from olps_gym.errors import LeakError
from olps_gym.markets.market import Market
from olps_gym.markets.status import ABSENT, TRADABLE

# Correlations above these are refused. One index can lead another that closes hours earlier.
_ON_AVERAGE, _FOR_ONE_ASSET, _FOR_ONE_CHANGE = 0.35, 0.7, 0.6
_STANDARD_ERRORS, _LEAST_PERIODS = 6.0, 12  # so that chance never refuses a short market
_LAGS, _ABOVE_THE_PAST = 50, 0.15  # if past returns predict well, a feature may do so too
_LEAST_SPANS = 40  # with fewer, one takeover lets a price predict its own long-horizon returns
_HORIZONS = (2, 5, 10, 20, 40, 60, 120, 250)  # periods


class _Outcomes(NamedTuple):
    """Each asset's return over some spans of time, and whether that counts."""

    returns: Floats
    counted: Flags

    @property
    def kinds(self) -> tuple[Floats, Floats]:
        """The returns as they are, and relative to the other assets'."""
        returns = _without_outliers(self.returns)
        return returns, returns - returns.mean(axis=1, keepdims=True)


def check(what: str, feature: Floats, market: Market, advice: str, most: int | None = None) -> None:
    """Check a feature with a row for each close, and a column for each asset or one for all.

    With `most`, only so many of the assets are checked, evenly spaced among those with values.
    """
    if most is not None and feature.shape[1] > most and len(used := np.flatnonzero(feature.any(0))):
        chosen = used[:: -(-len(used) // most)]
        feature, market = feature[:, chosen], market.with_columns(chosen.tolist())
    for found in filter(None, _signs_of_leaks(feature, market)):
        raise LeakError(f"{what} predicts {found}, so it seems to contain future data. {advice}")


def _signs_of_leaks(feature: Floats, market: Market) -> Iterator[str]:
    """Yield what each test finds, or nothing."""
    begun = np.logical_or.accumulate(feature.any(axis=1))[:, None]
    tradable, listed = market.status == TRADABLE, market.status != ABSENT
    levels = np.pad(np.log(np.maximum(market.values, 1e-12)).cumsum(axis=0), ((1, 0), (0, 0)))

    def between(starts: Ints, ends: Ints) -> _Outcomes:
        return _Outcomes(levels[ends] - levels[starts], (listed & begun)[starts] & listed[ends])

    single = _Outcomes(market.values - 1, (tradable & begun)[:-1] & tradable[1:])
    yield _by_value(feature[:-1], single, market, "the next return")
    yield _by_change(feature[:-1], single, market, "periods")

    # A weekly figure that is dated by its Monday predicts the week far better than the day.
    changes = np.flatnonzero(np.diff(feature, axis=0).any(axis=1)) + 1
    is_slow = _LEAST_PERIODS <= len(changes) < len(market) / 2
    if is_slow:
        spans = between(changes[:-1], changes[1:])
        yield _by_value(feature[changes[:-1]], spans, market, "the next return")
        yield _by_change(feature[changes[:-1]], spans, market, "of its rows")

    updates = changes if is_slow else np.arange(len(market))
    for horizon in (1, *_HORIZONS) if is_slow else _HORIZONS:
        starts = _apart(updates[updates + horizon <= len(market)], horizon)
        if len(starts) >= _LEAST_SPANS:
            grid = np.arange(0, len(market) + 1, horizon)
            yield _by_value(
                feature[starts],
                between(starts, starts + horizon),
                market,
                f"the next {horizon} periods' return" if horizon > 1 else "the next return",
                history=partial(between, grid[:-1], grid[1:]),
            )


def _apart(rows: Ints, gap: int) -> Ints:
    """Thin out the rows, so that spans of this length from them do not overlap."""
    kept = rows[:1].tolist()
    for row in rows.tolist():
        if row >= kept[-1] + gap:
            kept.append(row)
    return np.array(kept, np.int64)


def _by_value(
    feature: Floats,
    outcomes: _Outcomes,
    market: Market,
    what: str,
    history: Callable[[], _Outcomes] | None = None,
) -> str:
    """Compare each row with the outcome that follows it.

    Args:
        history: For outcomes over a horizon, the market's returns over all spans of that length.
    """
    # Tomorrow's price gives tomorrow's return away only by how it changes.
    forms = feature, _without_outliers(feature), _changes(feature)
    counted, least = outcomes.counted, _LEAST_PERIODS if history is None else _LEAST_SPANS
    limits = _limits(counted, _FOR_ONE_ASSET, least)
    signals = [_standardised(signal, counted) for signal in forms]
    for kind, outcome in enumerate(outcomes.kinds):
        outcome = _standardised(outcome, counted)
        for signal in signals:
            found = _strengths((signal * outcome).sum(axis=0)[None], signal, outcome, counted)[0]
            if (beyond := found > limits).any():
                past = outcomes if history is None else history()
                lags = max(min(_LAGS, len(past.returns) // 10), 1)
                usual = _from_the_past(past.kinds[kind], past.counted, lags)
                # A persistent signal with a correlation ρ gives the returns an autocorrelation of
                # ρ².
                beyond &= found > (usual if history is None else np.sqrt(usual)) + _ABOVE_THE_PAST
            if beyond.any():
                return _described(what, found, int(np.flatnonzero(beyond)[-1]), market)
    return ""


def _by_change(feature: Floats, outcomes: _Outcomes, market: Market, unit: str) -> str:
    """Compare each change of the feature with every later outcome.

    A sum of the next k returns changes by the k-th as that enters it, which is a correlation of
    0.7 however large k is. That shows even where few spans of k periods fit into the market.
    """
    counted, lags = outcomes.counted, len(feature) // 2
    if len(feature) < _LEAST_SPANS:
        return ""
    signal, limits = (
        _standardised(_changes(feature), counted),
        _limits(counted, _FOR_ONE_CHANGE, _LEAST_SPANS),
    )
    for returns in outcomes.kinds:
        outcome = _standardised(returns, counted)
        by_lag = _strengths(_lagged_products(signal, outcome, lags), signal, outcome, counted)
        found = by_lag.max(axis=0)
        if (beyond := found > limits).any():
            beyond &= found > np.sqrt(_from_the_past(returns, counted, lags)) + _ABOVE_THE_PAST
        if beyond.any():
            which = int(np.flatnonzero(beyond)[-1])
            ahead = f"{by_lag[:, which].argmax() + 2} {unit} ahead"
            return _described("the return", found, which, market, f", {ahead},")
    return ""


def _described(what: str, found: Floats, which: int, market: Market, when: str = "") -> str:
    whose = [*market.assets, "the assets"][which]
    return f"{what} of {whose}{when} with a correlation of {found[which]:.2f}"


def _limits(counted: Flags, for_one_asset: float, least: int) -> Floats:
    """Return the greatest correlation that is allowed for each asset, and then for their mean."""
    counts = np.append(counted.sum(axis=0), counted.any(axis=1).sum())
    by_chance = np.tanh(_STANDARD_ERRORS / np.sqrt(np.maximum(counts - 3, 1)))
    by_chance[counts < least] = np.inf
    usual = np.append(np.full(counted.shape[1], for_one_asset), _ON_AVERAGE)
    return np.asarray(np.maximum(usual, by_chance))


def _changes(feature: Floats) -> Floats:
    scaled = np.arcsinh(feature)
    return _without_outliers(np.diff(scaled, axis=0, prepend=scaled[:1]))


def _without_outliers(values: Floats) -> Floats:
    ordered, outer = np.sort(values, axis=0), min(1 + len(values) // 100, (len(values) - 1) // 2)
    return np.asarray(np.clip(values, ordered[outer], ordered[-1 - outer]))


def _standardised(values: Floats, counted: Flags) -> Floats:
    """Give each column's counted rows a mean of 0 and a length of 1. A constant column is all 0."""
    mean = (values * counted).sum(axis=0) / np.maximum(counted.sum(axis=0), 1)
    centred = (values - mean) * counted
    length = np.sqrt((centred * centred).sum(axis=0))
    return np.asarray(centred / np.where(length > 1e-12 * (1 + np.abs(mean)), length, np.inf))


def _lagged_products(signal: Floats, outcome: Floats, lags: int) -> Floats:
    """Return the sum of each column's products with the outcome from 1 to `lags` rows later."""
    from scipy import fft  # slow to import

    size = fft.next_fast_len(len(signal) + lags, real=True)
    one, other = (fft.rfft(each.astype(np.float32), size, axis=0) for each in (signal, outcome))
    return np.asarray(fft.irfft(one.conj() * other, size, axis=0)[1 : lags + 1], np.float64)


def _strengths(correlations: Floats, signal: Floats, outcome: Floats, counted: Flags) -> Floats:
    """Return the size of each asset's correlation and then of their mean, for each row of them."""
    weights = counted.sum(axis=0) * (signal.any(axis=0) & outcome.any(axis=0))
    return np.abs(np.column_stack([correlations, correlations @ weights / max(weights.sum(), 1)]))


def _from_the_past(returns: Floats, counted: Flags, lags: int) -> Floats:
    """Return the greatest autocorrelation of each asset, and then of the assets on average."""
    own = _standardised(returns, counted)
    return np.asarray(_strengths(_lagged_products(own, own, lags), own, own, counted).max(axis=0))
