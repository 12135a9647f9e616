"""From a DataFrame to a table. The levels of its index become leading columns."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from olps_gym.arrays import Floats
from olps_gym.errors import InputError
from olps_gym.markets.reading import headers, vocabulary
from olps_gym.markets.reading.options import ReadingOptions
from olps_gym.markets.reading.table import Column, Table, Text


def table_of(
    frame: pd.DataFrame, name: str, options: ReadingOptions, from_file: bool = False
) -> Table:
    """Return the DataFrame's table, which may share its memory."""
    if frame.empty:
        raise InputError(f"too few rows or columns: the table's shape is {frame.shape}")
    index = frame.index
    counts_rows = isinstance(index, pd.RangeIndex) and index.step > 0 and index.name is None
    levels = [] if counts_rows else [index.get_level_values(i) for i in range(index.nlevels)]
    if any(map(_is_temporal, [*(level.dtype for level in levels), *frame.dtypes])):
        options.refuse("the dates are not text, so their order is already fixed", "dayfirst")
    labels = [
        [_label(label) for label in frame.columns.get_level_values(level)]
        for level in range(frame.columns.nlevels)
    ]
    # The empty first cell stands where a file has its dates.
    rows = [["", *row] for row in labels]
    names, owners = headers.resolve(rows, frame.shape[1] + 1, 0, options, titled=False)
    columns = [Column(_label(level.name), "", 0, _content(level)) for level in levels]
    columns += [
        Column(names[number], owners[number], number, _content(column))
        for number, (_, column) in enumerate(frame.items(), 1)
    ]
    return Table(name, columns, np.arange(len(frame)) + from_file, from_file)


def _label(label: object) -> str:
    return "" if label is None or label != label else vocabulary.tidy(str(label))


def _is_temporal(dtype: Any) -> bool:
    return dtype.kind == "M" or isinstance(dtype, pd.PeriodDtype)


def _content(values: pd.Series[Any] | pd.Index[Any]) -> Floats | Text:
    if types.is_any_real_numeric_dtype(values.dtype):
        return values.to_numpy(dtype=np.float64, na_value=np.nan)
    try:
        codes, distinct = pd.factorize(values)
    except TypeError as error:
        raise InputError(f"{values.name} holds lists or tables, not numbers") from error
    if isinstance(distinct, pd.PeriodIndex):
        ends = distinct.to_timestamp(how="end")
        distinct = ends.normalize() if ends.normalize().is_unique else distinct.to_timestamp()
    spelled = distinct.astype(str) if isinstance(distinct, pd.DatetimeIndex) else distinct
    text = pa.array([str(value) or None for value in spelled.tolist()], pa.string())
    return text.take(pa.array(codes, mask=codes < 0))
