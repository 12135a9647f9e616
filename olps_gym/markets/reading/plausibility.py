"""Checks that the numbers are what `kind` says: prices, returns, percent or relatives."""

from dataclasses import replace

import numpy as np

from olps_gym.arrays import Flags, Floats
from olps_gym.errors import InputError
from olps_gym.markets.reading.findings import Findings
from olps_gym.markets.reading.quotes import Quotes

# Kenneth French's and CRSP's marks for a missing return
_MISSING_CODES = {"percent": (-99.99, -999.0), "returns": (-99.99, -999.0, -66, -77, -88, -99)}
_SAMPLE_ROWS, _SAMPLE_ASSETS = 2000, 50


def checked(quotes: Quotes, kind: str | None, findings: Findings) -> Quotes:
    """Return prices as they are and any other kind as relatives, or refuse them."""
    _refuse(quotes, np.isinf(quotes.values), "an infinite value cannot be used. Correct the cell")
    if kind in (None, "prices"):
        if kind is None:
            _refuse_other_kinds(quotes.values)
        _refuse(
            quotes,
            quotes.values < 0,
            "a price cannot be negative. Correct the cell, empty it if there is no price, or set "
            "kind if the table holds returns",
        )
        return quotes
    relatives = quotes.values
    if kind in _MISSING_CODES:
        returns = np.where(np.isin(relatives, _MISSING_CODES[kind]), np.nan, relatives)
        if _look_like_relatives(returns):
            raise InputError(
                f"these look like relatives, not {kind}: set kind='relatives' (--kind)"
            )
        relatives = 1 + (returns / 100 if kind == "percent" else returns)
    way_out = {
        "relatives": "a relative cannot be negative. For returns, set kind='returns' or 'percent'",
        "returns": "no loss exceeds 100%. For returns in percent, set kind='percent'",
        "percent": "no loss exceeds 100%. Correct the cell, or empty it if there is no return",
    }
    _refuse(quotes, relatives < 0, way_out[kind])
    _refuse_prices(quotes, relatives, kind)
    _warn_of_scale(relatives, kind, findings)
    return replace(quotes, values=relatives)


def _refuse(quotes: Quotes, faults: Flags, reason: str) -> None:
    if faults.any():
        row, asset = np.argwhere(faults)[0].tolist()
        raise InputError(
            f"{quotes.place(row, asset)} is {quotes.values[row, asset]:.15g}: {reason}"
        )


def _series(values: Floats) -> list[Floats]:
    """Return the first values of the first assets: enough to tell what a table holds."""
    columns = values.T[:_SAMPLE_ASSETS]
    return [column[~np.isnan(column)][:_SAMPLE_ROWS] for column in columns]


def _size_and_roughness(series: Floats) -> tuple[float, float]:
    """Return the typical distance from 1 in logs, and the mean squared step over its square.

    The roughness is about 2 for relatives, which scatter around 1 afresh each period, and near 0
    for prices, which stay close to their last value.
    """
    logs = np.log(series[series > 0])
    if len(logs) < 2 or np.ptp(logs) == 0:
        return 0.0, np.nan
    square = float(np.mean(logs**2))
    return square**0.5, float(np.mean(np.diff(logs) ** 2)) / square


def _refuse_other_kinds(values: Floats) -> None:
    sample = np.concatenate(_series(values))
    negative = sample[(sample < 0) & ~np.isin(sample, _MISSING_CODES["percent"])]
    if len(negative) > max(1, 0.15 * len(sample)) and np.median(np.abs(sample)) < 15:
        raise InputError(
            "these look like returns, not prices, for many are negative: set kind='returns' if "
            "0.01 means 1%, or kind='percent' if 1 does (--kind)"
        )
    if _look_like_relatives(values):
        raise InputError(
            "these look like price relatives, not prices, for they scatter around 1: set "
            "kind='relatives', or kind='prices' if they are prices (--kind, in load_market)"
        )


def _look_like_relatives(values: Floats) -> bool:
    series = [own for own in _series(values) if len(own) > 2 and own.min() >= 0]
    if all(own[0] == 1 for own in series) and len(values) < 40:
        return False  # prices that start from 1, and have had no time to wander off
    moving = [stats for stats in map(_size_and_roughness, series) if stats[0] > 0]
    scattered = sum(size < 0.25 and roughness > 0.8 for size, roughness in moving)
    return scattered > 0 and 2 * scattered >= len(moving)


def _refuse_prices(quotes: Quotes, relatives: Floats, kind: str) -> None:
    sample = _series(relatives)
    plain, likely = [], []
    for asset, series in enumerate(sample):
        size, roughness = _size_and_roughness(series)
        if size > 0.1 and np.count_nonzero(np.diff(series)) > 0.3 * len(series):
            if len(series) >= 20 and roughness < 0.02:
                plain.append(asset)
            elif roughness < 0.002 and series.min() > 1.5:
                likely.append(asset)
    if plain or 2 * len(likely) > len(sample):
        raise InputError(
            f"the values of {quotes.assets[(plain or likely)[0]]} look like prices, not {kind}: "
            "leave kind unset, or use Market.from_prices"
        )


def _warn_of_scale(relatives: Floats, kind: str, findings: Findings) -> None:
    moves = np.abs(np.concatenate(_series(relatives)) - 1)
    if len(moves) < 20:
        return
    if kind == "percent" and moves.max() < 0.004 and np.median(moves) < 0.0004:
        findings.warn("No move reaches 0.4%: if 0.01 means 1% here, set kind='returns'.")
    if kind == "returns" and np.median(moves) > 0.15:
        findings.warn("Most moves exceed 15%: if 1 means 1% here, set kind='percent'.")
