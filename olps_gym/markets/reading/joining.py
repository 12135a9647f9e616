"""Join the panels of several files or sheets: side by side, end to end, or both."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import tzinfo
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from olps_gym.errors import InputError
from olps_gym.markets import quotes, timeline
from olps_gym.markets.names import few
from olps_gym.markets.reading.fields import PRICE
from olps_gym.markets.reading.layouts import Panel


class Part(NamedTuple):
    """One table's panel, with what messages call it and the name that it gives a lone asset."""

    source: str
    stem: str
    panel: Panel

    @property
    def prices(self) -> pd.DataFrame:
        return self.panel.fields[PRICE]


def joined(parts: list[Part], wanted: Sequence[str]) -> dict[str, pd.DataFrame]:
    """Return each field's quotes. Where parts overlap, their prices must agree."""
    first = parts[0]
    for part in parts if len(parts) > 1 else ():
        if not isinstance(part.prices.index, pd.DatetimeIndex):
            raise InputError(f"{part.source} has no dates, so it cannot be joined with other files")
        both = f"one of {first.source} and {part.source}"
        if timeline.are_days(part.prices.index) != timeline.are_days(first.prices.index):
            raise InputError(
                f"{both} has several prices a day and the other has one: "
                "give them the same frequency"
            )
        if (_zone(part.prices) is None) != (_zone(first.prices) is None):
            raise InputError(f"only {both} gives its times a zone: add it, as in 16:00-05:00")
    fields: dict[str, dict[tuple[str, ...], list[pd.DataFrame]]] = defaultdict(dict)
    holders = defaultdict(list)
    for part, renaming in zip(parts, _renamings(parts, wanted), strict=True):
        for key, frame in part.panel.fields.items():
            frame = frame.rename(columns=renaming)
            frame = frame if _zone(frame) is None else frame.tz_convert(_zone(first.prices))
            fields[key].setdefault(tuple(frame.columns), []).append(frame)
            for asset in frame.columns if key == PRICE else ():
                holders[asset].append(part.source)
    shared = sorted({source for own in holders.values() if len(own) > 1 for source in own})
    advice = f"They come from {few(shared)}: make the files agree where they overlap"
    result = {}
    for key, groups in fields.items():
        frames = [frame for group in groups.values() for frame in group]
        rows = pd.concat([frame.index.to_series() for frame in frames]).nunique()
        quotes.check_size(rows, len(holders))
        if not shared:
            result[key] = pd.concat(frames, axis=1, sort=True)
            continue
        # Stacking each asset's own rows needs no more memory than the files did.
        stacks = [_merged(pd.concat(group), key, advice) for group in groups.values()]
        if len({asset for assets in groups for asset in assets}) == sum(map(len, groups)):
            result[key] = pd.concat(stacks, axis=1, sort=True)
        else:
            result[key] = _merged(pd.concat(stacks), key, advice)
    return result


def refuse_unshared_dates(prices: pd.DataFrame) -> None:
    """Refuse assets that are quoted over one span, but hardly ever on one date."""
    if not isinstance(prices.index, pd.DatetimeIndex) or not timeline.are_days(prices.index):
        return
    if (quoted := quotes.by_month(prices).notna().to_numpy()).all() or not quoted.any():
        return
    fullest = int(quoted.sum(axis=0).argmax())
    rows = np.flatnonzero(quoted[:, fullest])
    during = quoted[rows[0] : rows[-1] + 1].sum(axis=0)
    if (apart := (during >= 4) & (5 * quoted[rows].sum(axis=0) < during)).any():
        raise InputError(
            f"{prices.columns[fullest]} and {few(list(prices.columns[apart]))} are hardly ever "
            "quoted on the same date, so one could not be traded for the other: save them on the "
            "same dates, or keep those of one calendar with assets (--assets)"
        )


def _renamings(parts: list[Part], wanted: Sequence[str]) -> list[dict[str, str]]:
    """A lone asset is named after its file, unless other files continue it under its own name."""
    holders = defaultdict(list)
    for part in parts:
        for asset in part.prices.columns if part.panel.named_by != "file" else ():
            holders[asset].append(part)
    # A header that heads different prices on the same dates, such as Kurs, is no asset's name.
    continued = {
        asset
        for asset, own in holders.items()
        if len(own) > 1
        and (
            any(part.panel.held > 1 or part.panel.named_by == "ticker" for part in own)
            or _follow_each_other(own)
        )
    }
    asked = {asset.casefold() for asset in wanted}
    lone = [
        part.panel.held == 1
        and (asset := part.prices.columns[0]) not in continued
        and (asset.casefold() not in asked or part.stem.casefold() in asked)
        for part in parts
    ]
    unnamed = all(lone) and all(part.panel.named_by == "file" for part in parts)
    if unnamed and len({part.stem for part in parts}) > 1 and _follow_each_other(parts):
        raise InputError(
            f"{few([part.source for part in parts])} follow each other in time, so they may hold "
            "one asset or several: add a column named ticker that says which"
        )
    return [
        {part.prices.columns[0]: part.stem} if alone else {}
        for part, alone in zip(parts, lone, strict=True)
    ]


def _follow_each_other(parts: list[Part]) -> bool:
    """Whether lone series read as pieces of one: they start apart, and agree where they overlap."""
    series = [part.prices.iloc[:, 0].dropna() for part in parts]
    if len({own.index.min() for own in series}) < len(series):
        return False
    series.sort(key=lambda own: own.index.min())
    for earlier, later in pairwise(series):
        overlap = later[later.index <= earlier.index.max()]
        if not overlap.equals(earlier.reindex(overlap.index)):
            return False
    return True


def _merged(stack: pd.DataFrame, key: str, advice: str) -> pd.DataFrame:
    return quotes.ordered(stack, advice) if key == PRICE else stack.groupby(level=0).max()


def _zone(frame: pd.DataFrame) -> tzinfo | None:
    return getattr(frame.index, "tz", None)
