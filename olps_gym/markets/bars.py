"""Opens, highs, lows and volumes: adjusted like the closes, checked, resampled and summed up.

Every array here has a row for each close and a column for each asset, and NaN for what is unknown.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from olps_gym.arrays import Codes, Flags, Floats, Ints
from olps_gym.markets.status import ABSENT, TRADABLE

BAR_FIELDS = ("open", "high", "low", "close", "volume")
LIQUIDITY_WINDOW = 20
_ASSUMED_YEARLY_VOLATILITY = 0.32  # 2% a day, until an asset has a return of its own
_WILD = 1.25  # an open this far outside its bar's range is a misprint
_ROUNDING = 1.001


class Liquidity(NamedTuple):
    """Over the last 20 closes: the mean money traded, and the root mean square of the returns."""

    money: Floats
    volatility: Floats


def levels(relatives: Floats, status: Codes, first: Floats | float = 1.0) -> Floats:
    """Return the closes that the relatives lead to from each asset's `first`."""
    closes = np.empty(status.shape)
    closes[0], closes[1:] = first, relatives
    with np.errstate(over="ignore", invalid="ignore"):
        np.cumprod(closes, axis=0, out=closes)
    unpriced = status != TRADABLE
    unpriced[1:] &= relatives == 1
    closes[unpriced] = np.nan
    return closes


def adjusted(
    quoted: Mapping[str, Floats], relatives: Floats, status: Codes
) -> tuple[dict[str, Floats], dict[str, Flags]]:
    """Put a file's own bars on the scale of the relatives, as arrays of `Market`.

    Returns:
        The arrays, and for each kind of fault the bars that had it and now count as missing.
    """
    first = quoted["close"][(status == TRADABLE).argmax(axis=0), np.arange(status.shape[1])]
    arrays = {"close": levels(relatives, status, np.where(first > 0, first, 1.0))}
    if quoted.keys() == {"close"}:
        return arrays, {}
    close = np.where(quoted["close"] > 0, quoted["close"], np.nan)
    prices, faults = _sound_prices(quoted, close)
    arrays |= {name: values * (arrays["close"] / close) for name, values in prices.items()}
    if "volume" in quoted:
        faults["a negative or infinite volume"] = wrong = (quoted["volume"] < 0) | np.isinf(
            quoted["volume"]
        )
        arrays["money"] = np.where(wrong, np.nan, quoted["volume"] * close)
    # Currencies and indices come with volumes of 0 throughout: that is no field.
    arrays = {name: values for name, values in arrays.items() if (values > 0).any()}
    return arrays, {fault: cells for fault, cells in faults.items() if cells.any()}


def _sound_prices(
    quoted: Mapping[str, Floats], close: Floats
) -> tuple[dict[str, Floats], dict[str, Flags]]:
    names = "open", "high", "low"
    given = np.array([quoted.get(name, close * np.nan) for name in names])
    impossible = (given <= 0) | np.isinf(given)
    given[impossible] = np.nan
    opening, high, low = given
    crossed = high < low
    high[crossed] = low[crossed] = np.nan
    wild = (opening > high * _WILD) | (opening < low / _WILD)
    opening[wild] = np.nan
    # Some files adjust only the close. Its ratio to the open would then be an invented move.
    outside = (close > high * _ROUNDING) | (close < low / _ROUNDING)
    apart = (outside.sum(axis=0) > np.maximum(0.2 * (high >= low).sum(axis=0), 2)) & (close > 0)
    given[:, apart] = np.nan
    return dict(zip(names, given, strict=True)), {
        "an open, high or low that is not a positive price": impossible.any(axis=0),
        "a high below its low": crossed,
        "an open far outside its high and low": wild,
        "an open, high and low on another scale than the close": apart,
    }


def liquidity(
    money: Floats, relatives: Floats, status: Codes, periods_per_year: float
) -> Liquidity:
    """Average over the closes at which an asset was listed; an unknown volume counts as none."""
    listed = status != ABSENT
    squares = np.pad((relatives - 1) ** 2, ((1, 0), (0, 0)))
    returns = _trailing_sum(np.pad(listed[:-1], ((1, 0), (0, 0))))
    variance = np.where(
        returns > 0,
        _trailing_sum(squares) / np.maximum(returns, 1),
        _ASSUMED_YEARLY_VOLATILITY**2 / periods_per_year,
    )
    mean = _trailing_sum(np.nan_to_num(money)) / np.maximum(_trailing_sum(listed), 1)
    return Liquidity(mean, np.sqrt(variance))


def _trailing_sum(values: Any) -> Floats:
    total = np.array(values, np.float64)
    for age in range(1, LIQUIDITY_WINDOW):  # a running sum would never return to exactly 0
        total[age:] += values[:-age]
    return total


def each_period(how: str) -> Callable[[Floats, Codes, Ints], Floats]:
    """Return the rule that resamples by "first", "max", "min", "last" or "sum", skipping NaN."""

    def resample(array: Floats, status: Codes, kept: Ints) -> Floats:
        rows = array[: kept[-1] + 1]
        periods = pd.DataFrame(rows.reshape(len(rows), -1)).groupby(
            np.searchsorted(kept, np.arange(len(rows)))
        )
        return np.asarray(periods.agg(how, min_count=1)).reshape(len(kept), *array.shape[1:])

    return resample


def along_with_the_closes(rows: Floats, true: Floats, relatives: Floats) -> Floats:
    """Alter closes so that they follow the invented relatives."""
    drift = np.cumsum(np.log(relatives / np.where(true > 0, true, 1.0)), axis=0)
    return np.asarray(rows * np.exp(drift.clip(-300, 300)))


def apart_from_the_closes(power: float) -> Callable[[Floats, Floats, Floats], Floats]:
    """Return the rule that alters a field's ratio to the close too, which an agent might read."""

    def alter(rows: Floats, true: Floats, relatives: Floats) -> Floats:
        # An open may end on either side of the close; a high must stay above both.
        tilt = np.log(relatives) if abs(power) < 1 else np.abs(np.log(relatives))
        return np.asarray(along_with_the_closes(rows, true, relatives) * np.exp(power * tilt))

    return alter


def scrambled(rows: Floats, true: Floats, relatives: Floats) -> Floats:
    """Alter numbers of any sign or size, and the assets' order by them."""
    moves = relatives.reshape(*relatives.shape, *[1] * (rows.ndim - 2))
    return np.asarray(np.roll(rows, 1, axis=1) * moves**8 + (rows == 0) * moves)
