"""Users' own features, aligned with a market's closes and never filled backwards."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from olps_gym.arrays import Floats
from olps_gym.errors import InputError, LeakError
from olps_gym.leaks import dates, foresight, look_ahead
from olps_gym.leaks.look_ahead import Feature
from olps_gym.markets import timeline
from olps_gym.markets.market import Market
from olps_gym.markets.names import few
from olps_gym.reading import dated_tables
from olps_gym.reading.side_tables import is_file

BOUND = 1e12
UNNAMED = "feature"  # a lone table; from a function, "feature:" and the function's name
_ADVICE = (
    "Date each row by the close at which it is known, or pass trust_features=True if you mean it"
)


class _GivenFeature(NamedTuple):
    """A feature as it was given, before it is lined up with the closes.

    Attributes:
        what: What messages call it.
        is_bar: Whether it is one of the market's own prices or volumes.
        by_week: Whether a row that is dated by the end of a week counts from its last close.
    """

    name: str
    what: str
    frame: pd.DataFrame
    per_asset: bool
    is_bar: bool = False
    by_week: bool = False


def aligned(
    market: Market,
    of_assets: Any,
    of_market: Any,
    trusted: bool,
    first: int,
    *,
    observed: bool = False,
    most_screened: int | None = None,
) -> list[Feature]:
    """Return the asset features and then the market features, for trading from close `first`.

    Unless they are `trusted`, any that looks ahead is refused. An observation cannot be empty, so
    features that are `observed` keep their last value through an empty cell. In an agent's own
    features and forecasts, it means that there is no value until the next row.
    `most_screened` limits the number of assets whose values are compared with their later returns.
    """
    if not isinstance(trusted, bool):
        raise InputError(f"trust_features must be True or False, not {trusted!r}")
    features, signals = [], market.process.signal_names if market.process else ()
    market = market.blinded()
    for of_kind, given in ((_of_assets, of_assets), (_of_market, of_market)):
        if trusted and observed and (own := _plain_fields(market, given, of_kind, signals)):
            features += own
            continue
        read = partial(_tables, of_kind, given)
        tables = read(market)
        own = [_aligned(table, market, observed) for table in tables]
        if callable(given) and not trusted:
            own = _past_only(own, read, market, first, observed)
        for table, feature in zip(tables, own, strict=True):
            # A generator's signals never look ahead.
            is_signal = names_fields(given) and feature.name in signals
            feature = feature._replace(checked=feature.checked or is_signal)
            # A function of the prices has the market's own dates, and is never out of date.
            is_computed = feature.checked or (trusted and callable(given))
            if not is_computed:
                dates.refuse_other_dates(table.what, _dated_rows(table).index, market)
                # The function reads a table, which may include the weekend's data.
                if table.by_week:
                    feature = _aligned(table := table._replace(by_week=False), market, observed)
            _check(table, feature, market, trusted or is_signal, most_screened)
            if not observed:
                _refuse_lacking_values(table, feature, market, is_computed)
            features.append(feature)
    return features


def _plain_fields(
    market: Market, given: Any, of_kind: Any, signals: Sequence[str]
) -> list[Feature]:
    """Return named fields that need no filling in, or none. This is the generators' quick way."""
    names, per_asset = [*dict.fromkeys(field_names(given))], of_kind is _of_assets
    if market.dated or not {*names} <= {*market.indicator_names}:
        return []
    tables = [market.at_closes(x) if per_asset else _for_all_assets(market, x) for x in names]
    if not all(np.abs(x[1:]).max() <= BOUND and not (abs(x[0]) > BOUND).any() for x in tables):
        return []
    return [Feature(x, own, per_asset, x in signals) for x, own in zip(names, tables, strict=True)]


def _tables(
    of_kind: Callable[[Market, Any], list[_GivenFeature]], given: Any, market: Market
) -> list[_GivenFeature]:
    return [table._replace(by_week=callable(given)) for table in of_kind(market, given)]


def _past_only(
    own: list[Feature],
    read: Callable[[Market], list[_GivenFeature]],
    market: Market,
    first: int,
    observed: bool,
) -> list[Feature]:
    def compute(part: Market) -> list[Feature]:
        return [_aligned(table, part, observed) for table in read(part)]

    try:
        return look_ahead.checked(own, compute, market, first)
    except LeakError as error:
        raise LeakError(
            f"{error}. Feature functions must compute each row from that row and earlier "
            "ones, as rolling() and expanding() do; trust_features=True skips this check"
        ) from None


def _check(
    table: _GivenFeature, feature: Feature, market: Market, trusted: bool, most: int | None
) -> None:
    """Refuse the signs of a leak, and rows that end early."""
    if not (trusted or feature.checked):
        dates.refuse_period_starts(table.what, _dated_rows(table).index, market)
    stamps = _on_the_clock(table, market).index
    ends_early = not feature.checked and dates.ends_early(stamps, market)
    # Numbered rows that end early were counted from 0, which is then the cause of any leak.
    if not trusted and (market.dated or not ends_early):
        what = f"the feature {feature.name!r}"
        foresight.check(what, feature.filled, market, _ADVICE, most)
        # Tomorrow's return says little of the coming month's, so a finer table is judged daily too.
        if market.source is not None and not feature.checked and len(stamps) > 2 * len(market):
            finer = market.original
            foresight.check(what, _aligned(table, finer, True).filled, finer, _ADVICE, most)
    if ends_early:
        raise dates.early_end(f"the dates of {table.what}", stamps, market)


def _refuse_lacking_values(
    table: _GivenFeature, feature: Feature, market: Market, is_computed: bool
) -> None:
    if np.isnan(feature.values).all():
        raise InputError(
            f"{table.what} has no value at any close of {market}: fill it in, or if it needs a "
            "long history, shorten its window"
        )
    if not is_computed:
        # No trade is made at the last close, so a backtest needs no forecast for it.
        frame = _on_the_clock(table, market)
        with_values = frame.index[frame.notna().any(axis=1)]
        if len(market) > 1 and dates.ends_early(with_values, market[:-1]):
            raise dates.early_end(f"the values of {table.what}", with_values, market)


def are_named_alike(ones: Sequence[str], others: Sequence[str]) -> bool:
    """Whether the names agree. A bare table may stand in for the function that made it."""

    def stands_in(bare: str, named: str) -> bool:
        parts = named.split(":", 2)  # "feature", the function, and for the market's a column
        return parts[0] == UNNAMED and bare == (parts[2] if len(parts) > 2 else UNNAMED)

    return len(ones) == len(others) and all(
        one == other or stands_in(one, other) or stands_in(other, one)
        for one, other in zip(ones, others, strict=True)
    )


def names_fields(given: Any) -> bool:
    return isinstance(given, str | list | tuple) and not is_file(given)


def field_names(given: Any) -> list[str]:
    """Return the fields that a feature option names, if that is how it was given."""
    return ([given] if isinstance(given, str) else [*given]) if names_fields(given) else []


def _of_assets(market: Market, given: Any) -> list[_GivenFeature]:
    sole, of_bars = _lone_name(given), set[str]()
    given = given(market) if callable(given) else given
    if names_fields(given):
        names = field_names(given)
        market.require("asset_features", *names)
        of_bars = set(names) - set(market.indicator_names)
        given = {
            name: pd.DataFrame(market.at_closes(name), market.closes, market.assets)
            for name in names
        }
    sources = given if isinstance(given, Mapping) else {} if given is None else {sole: given}
    tables = []
    for key, source in sources.items():
        frames, is_long = _read(source, f"asset feature {key!r}", market)
        for column, frame in frames.items():
            name = str(key)
            if len(frames) > 1:  # each column of a long table is a feature
                name = f"{key}:{column}" if isinstance(given, Mapping) else column
            what = f"asset feature {name!r}"
            frame = _by_asset(what, frame.rename(columns=str), market, is_long)
            tables.append(_GivenFeature(name, what, frame, True, name in of_bars))
    return tables


def _by_asset(what: str, frame: pd.DataFrame, market: Market, is_long: bool) -> pd.DataFrame:
    """A long table has no rows for an asset without values, but it may also have misspelt it."""
    if not (missing := [asset for asset in market.assets if asset not in frame.columns]):
        return frame[list(market.assets)]
    others = sorted({*map(str, frame.columns)} - {*market.assets})
    if is_long and not others:
        return frame.reindex(columns=list(market.assets))
    raise InputError(
        f"{what} has no {'row' if is_long else 'column'} for {few(missing)}"
        + (f", though it has {few(others)}" if others else "")
        + ": name each asset as the market does, or leave it out with load_market's assets"
    )


def _of_market(market: Market, given: Any) -> list[_GivenFeature]:
    sole = _lone_name(given)
    given = given(market) if callable(given) else given
    if given is None:
        return []
    if names_fields(given):
        columns = {name: _for_all_assets(market, name) for name in field_names(given)}
        return [
            _GivenFeature(name, "market_features", pd.DataFrame(column, market.closes), False)
            for name, column in columns.items()
        ]
    frame, *others = _read(given, "market_features", market).frames.values()
    if others:
        raise InputError(
            "market_features has several values for each date and name: if the names are assets, "
            "give it as asset_features"
        )
    _refuse_repeated_columns("market_features", frame)
    names = [*map(str, frame)]
    if sole != UNNAMED:  # default numbers and assets' names do not identify a feature
        own = [name not in market.assets and not name.isdecimal() for name in names]
        names = [n if kept else f"{sole}:{n}" for n, kept in zip(names, own, strict=True)]
    return [
        _GivenFeature(name, "market_features", frame.iloc[:, [k]], False)
        for k, name in enumerate(names)
    ]


def _for_all_assets(market: Market, name: str) -> Floats:
    """Return a field that is the same for all assets, as one column."""
    market.require("market_features", name)
    table = market.at_closes(name)
    lowest, highest = (each.reduce(table, axis=1, keepdims=True) for each in (np.fmin, np.fmax))
    if (lowest < highest).any():
        raise InputError(f"the field {name!r} differs among the assets: give it as asset_features")
    return np.asarray(lowest)


def _read(source: Any, what: str, market: Market) -> dated_tables.Dated:
    if not (isinstance(source, pd.DataFrame | pd.Series) or is_file(source)):
        raise InputError(
            f"{what} must be a DataFrame, a Series or a file, not {type(source).__name__}"
        )
    return dated_tables.read(source, what, market.dated)


def _lone_name(given: Any) -> str:
    """Return what a table is called that has no name but that of its function."""
    function = given.func if isinstance(given, partial) else given
    name = getattr(function, "__name__", "") if callable(function) else ""
    return f"{UNNAMED}:{name}" if name.isidentifier() else UNNAMED


def _refuse_repeated_columns(what: str, frame: pd.DataFrame) -> None:
    if frame.columns.has_duplicates:
        raise InputError(f"{what} has two columns {frame.columns[frame.columns.duplicated()][0]!r}")


def _dated_rows(table: _GivenFeature) -> pd.DataFrame:
    return table.frame[table.frame.index.notna()] if table.frame.index.hasnans else table.frame


def _on_the_clock(table: _GivenFeature, market: Market) -> pd.DataFrame:
    """Return the table's rows in order, each labelled by when it is known."""
    frame = _dated_rows(table)
    return frame.set_axis(
        dates.known_at(table.what, frame.index, market, table.by_week)
    ).sort_index()


def _aligned(table: _GivenFeature, market: Market, observed: bool) -> Feature:
    """Give each close the latest row that is known by then, and NaN where there is none."""
    _refuse_repeated_columns(table.what, table.frame)
    frame = _on_the_clock(table, market)
    try:
        frame = frame.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{table.what} must hold numbers only: {error}") from error
    if (beyond := np.abs(frame.to_numpy()) > BOUND).any():
        row, column = np.argwhere(beyond)[0]
        raise InputError(
            f"{table.what} is {frame.to_numpy()[row, column]} for {frame.columns[column]} on "
            f"{timeline.label(frame.index[row])}: rescale it to within ±{BOUND:g}"
        )
    rows = dates.latest_rows(frame.index, market)
    values = (frame.ffill() if observed else frame).to_numpy()[rows]
    values[rows < 0] = np.nan
    if table.frame.index.equals(market.closes):  # the first close may have no date to match
        values[0] = table.frame.iloc[0]
    ages = dates.ages(frame.index, market)
    return Feature(table.name, values, table.per_asset, table.is_bar, ages)
