"""Recognise an asset's returns in another table, whatever its name, place and rounding.

Each return is kept as a coarse code of one byte. A few equal codes in a row suggest where two
series line up, and the stretch on which they then agree is weighed in bits: a code that is rare
among its neighbours counts for much, and a flat price or a usual tick for nothing.
"""

from __future__ import annotations

import base64
import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from olps_gym.arrays import Codes, Flags, Floats, Ints
from olps_gym.errors import InputError

_STEPS = 12  # codes to one usual move, near zero; further out they widen
_UNKNOWN = -128
_MOST_KEPT = 2**18  # returns; a larger table keeps spaced blocks of each asset
_BLOCK = 32
_KEY = 6  # rows that suggest an alignment
_REACH = 32  # rows on each side that judge it
_MARGIN = 16  # bits beyond those that the size of the search explains
_BATCH = 4096

Pairs = Sequence[tuple[int, int]]  # an asset's column here, and in the other table


@dataclass(frozen=True)
class Fingerprint:
    """A table of relatives, to about a tenth of a usual move.

    Attributes:
        units: The log of each asset's usual move, rounded.
        codes: The (assets, periods) codes, compressed and in base64.
    """

    units: tuple[int, ...]
    codes: str

    def __post_init__(self) -> None:
        try:
            self._table()
        except (ValueError, zlib.error) as error:
            raise InputError(f"these are not the codes of a fingerprint ({error})") from error

    @classmethod
    def of(cls, relatives: Floats) -> Fingerprint:
        moves = _moves(relatives)
        units = [
            round(math.log(np.median(abs(row[row != 0])))) if row.any() else 0 for row in moves
        ]
        codes = _encode(moves, np.array(units)[:, None])
        assets, periods = codes.shape
        # Each asset's blocks begin elsewhere, by the golden ratio. All keep their last rows.
        cycle, age = _BLOCK * math.ceil(codes.size / _MOST_KEPT), np.arange(periods)[::-1]
        shifts = (0.618 * cycle * np.arange(assets)[:, None]).astype(np.int64)
        codes[((age + shifts) % cycle >= _BLOCK) & (age >= _BLOCK)] = _UNKNOWN
        return cls(tuple(units), base64.b64encode(zlib.compress(codes.tobytes())).decode())

    def shares_a_run(self, relatives: Floats, start: int) -> bool:
        """Whether any asset's rows from `start` on repeat a stretch of any asset's here."""
        # Rows before `start` help to recognise a test that has only the last few in common.
        first = max(start - _REACH, 0)
        table, moves, units = self._table(), _moves(relatives[first:]), np.array(self.units)
        needed = _MARGIN + math.log2((table != _UNKNOWN).sum() * moves.size)
        for unit in set(self.units):
            own, other = table[units == unit], _encode(moves, unit)
            for here, there in _suggestions(own, other, max(start - first - _REACH // 2, 0)):
                if (_run_bits(own, other, here, there, start - first) >= needed).any():
                    return True
        return False

    def shares_an_end(self, relatives: Floats, start: int, pairs: Pairs) -> bool:
        """Whether the row at `start`, or the last, is one of these, in all the paired assets.

        Together they can show an overlap that is too short for any one of them to show.
        """
        own, other = self._paired(relatives, pairs)
        assets, periods = np.arange(len(own)), own.shape[1]
        for row in {start, len(relatives) - 1}:
            given = _around(other, assets, np.full(len(own), row))[1]
            for place in _places(own, other, row)[:_REACH]:  # only a cycle has more
                ours = _around(own, assets, np.full(len(own), place))[0]
                # A table that fits inside this one could have lined up anywhere.
                inside = row <= place and len(relatives) - row <= periods - place
                if _bits(ours)[given].sum() >= _MARGIN + inside * math.log2(periods):
                    return True
        return False

    def agrees(self, relatives: Floats, offset: int, pairs: Pairs) -> bool:
        """Whether the paired assets move, and alike, when row 0 there is row `offset` here."""
        own, other = self._paired(relatives, pairs)
        own, other = own[:, max(offset, 0) :], other[:, max(-offset, 0) :]
        own, other = own[:, : other.shape[1]], other[:, : own.shape[1]]
        return bool(other[own != _UNKNOWN].any() and _agree(own, other).all())

    def _table(self) -> Codes:
        stored = zlib.decompress(base64.b64decode(self.codes))
        return np.frombuffer(stored, np.int8).reshape(len(self.units), -1)

    def _paired(self, relatives: Floats, pairs: Pairs) -> tuple[Codes, Codes]:
        here, there = np.array(pairs).T
        units = np.array(self.units)[here, None]
        return self._table()[here], _encode(_moves(relatives[:, there]), units)


def _moves(relatives: Floats) -> Floats:
    moves: Floats = np.log(np.maximum(relatives.T, 1e-9))
    return moves


def _encode(moves: Floats, units: Ints | int) -> Codes:
    steps = np.rint(_STEPS * np.arcsinh(moves / np.exp(units)))
    codes: Codes = steps.clip(-126, 126).astype(np.int8)
    return codes


def _agree(own: Codes, other: Codes) -> Flags:
    close: Flags = (own == _UNKNOWN) | (abs(own.astype(np.int16) - other) <= 1)
    return close


def _places(own: Codes, other: Codes, row: int) -> Ints:
    """Return the rows of `own` that, with those around them, agree with `row` of `other`."""
    places = np.arange(own.shape[1])
    for near in sorted(range(max(-_REACH, -row), min(_REACH, other.shape[1] - row)), key=abs):
        outside = (places + near < 0) | (places + near >= own.shape[1])
        codes = own.take(places + near, axis=1, mode="clip")
        places = places[outside | _agree(codes, other[:, [row + near]]).all(axis=0)]
        if not len(places):
            break
    return places


def _suggestions(own: Codes, other: Codes, first: int) -> Iterator[tuple[Ints, Ints]]:
    """Yield batches of places, as (asset, row), at which the two tables have the same key."""
    if min(own.shape[1], other.shape[1] - first) < _KEY:
        return
    known = own != _UNKNOWN
    lively = sliding_window_view(known & (own != np.roll(own, 1, 1)), _KEY, 1).sum(-1) >= _KEY - 2
    keys, firsts = np.unique(_keys(own)[lively], return_index=True)
    if not len(keys):
        return
    wanted = _keys(other[:, first:])
    found = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    hits = keys[found] == wanted
    here, there = np.argwhere(lively)[firsts[found[hits]]], np.argwhere(hits) + np.array([0, first])
    for begin in range(0, len(here), _BATCH):
        yield here[begin : begin + _BATCH], there[begin : begin + _BATCH]


def _keys(codes: Codes) -> Ints:
    coarse = (codes.astype(np.int64) + 130) // 3  # so that rounding seldom changes a key
    keys: Ints = sliding_window_view(coarse, _KEY, 1) @ (128 ** np.arange(_KEY))
    return keys


def _run_bits(own: Codes, other: Codes, here: Ints, there: Ints, start: int) -> Floats:
    """Return the evidence of each unbroken agreement around these places that reaches `start`."""
    (ours, kept), (theirs, given) = _around(own, *here.T), _around(other, *there.T)
    shared = kept & given
    agree = _agree(ours, theirs) | ~shared
    before, after = agree[:, _REACH - 1 :: -1], agree[:, _REACH:]
    run = np.hstack([before.cumprod(1, bool)[:, ::-1], after.cumprod(1, bool)])
    tested = there[:, [1]] + np.arange(-_REACH, _REACH) >= start
    # Earlier rows count only for a run that holds to the end: one that a bootstrap cut off at
    # `start` may go on for a row or two by chance.
    counted = run & shared & (tested | run[:, [-1]])
    long = (counted & tested).any(axis=1) & (counted.sum(axis=1) >= _KEY)
    evidence: Floats = (_bits(ours[long]) * counted[long]).sum(axis=1)
    return evidence


def _around(codes: Codes, assets: Ints, rows: Ints) -> tuple[Codes, Flags]:
    """Return the codes within reach of each place, and which of them lie inside the table."""
    near = rows[:, None] + np.arange(-_REACH, _REACH)
    inside = (near >= 0) & (near < codes.shape[1])
    found = codes[assets[:, None], near.clip(0, codes.shape[1] - 1)]
    return np.where(inside, found, np.int8(_UNKNOWN)), inside


def _bits(stretches: Codes) -> Floats:
    """Return how surprising it would be to hit each code by chance, given the rest of its row."""
    known = stretches != _UNKNOWN
    wide = stretches.astype(np.int16)
    alike = (abs(wide[:, :, None] - wide[:, None, :]) <= 1).sum(axis=2)
    odds = known.sum(axis=1, keepdims=True) / alike
    telling = known & (odds >= 4) & (stretches != 0) & (stretches != np.roll(stretches, 1, 1))
    bits: Floats = np.log2(np.where(telling, odds, 1.0))
    return bits
