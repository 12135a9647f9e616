"""Recognise an asset's returns in another table, under any name, without keeping them.

Each return is rounded to a code, and a few hundred short stretches of codes are hashed. A digest
holds fewer bits than its stretch, so the returns cannot be worked out from it. Saved agents hold
these digests: a change to the codes or the hash needs a new format version.
"""

from __future__ import annotations

import base64
import math
import zlib
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from olps_gym.arrays import Codes, Flags, Floats, Ints
from olps_gym.errors import InputError

_KEPT = 400  # stretches that are spread over all the assets, beside the last of each
_DIGEST_BITS = 48
_STRETCH_BITS = 64  # what a stretch tells on average; this sets its length
_SHORTEST, _LONGEST = 12, 128
_CODES_PER_UNIT = 12  # near zero; further out, each code covers more


@dataclass(frozen=True)
class ReturnDigests:
    """Digests of some stretches of each asset's returns.

    Attributes:
        length: The rows of a stretch.
        units: The scales on which returns were rounded: logs of the assets' usual moves.
        packed: Each stretch's asset, last row and digest, compressed and in base64.
    """

    length: int
    units: tuple[int, ...]
    packed: str

    def __post_init__(self) -> None:
        try:
            self._unpacked()
        except (ValueError, zlib.error) as error:
            raise InputError(f"these are not digests of returns ({error})") from error

    @classmethod
    def of(cls, relatives: Floats) -> ReturnDigests | None:
        """Return None for a table too short or too regular to be told from others."""
        moves = _log_moves(relatives)
        units = [
            round(math.log(np.median(abs(row[row != 0])))) if row.any() else 0 for row in moves
        ]
        codes = _rounded(moves, np.array(units)[:, None])
        return cls.of_codes(codes, units, np.ones(codes.shape, np.bool_))

    @classmethod
    def of_codes(cls, codes: Codes, units: Sequence[int], known: Flags) -> ReturnDigests | None:
        """Digest (assets, periods) codes, of which only some may be known."""
        surprises = [_surprises(*each) for each in zip(codes, known, strict=True)]
        pairs = zip(surprises, known, strict=True)
        rates = [np.trim_zeros(bits[flags]).mean() for bits, flags in pairs if bits.any()]
        if not rates:
            return None
        length = int(np.clip(math.ceil(_STRETCH_BITS / np.median(rates)), _SHORTEST, _LONGEST))
        kept = []
        for asset, own in enumerate(codes):
            telling = _sums(surprises[asset], length) >= _DIGEST_BITS
            telling &= _sums(known[asset], length) == length
            for start in _spread_out(np.flatnonzero(telling), asset, len(codes), length):
                if not _is_cycle(stretch := own[start : start + length]):
                    kept.append((asset, start + length - 1, stretch))
        if not kept:
            return None
        assets, rows, stretches = zip(*kept, strict=True)
        table = np.array([assets, rows, _hashed(np.array(stretches), length)[:, 0]], "<i8")
        packed = base64.b64encode(zlib.compress(table.tobytes())).decode()
        return cls(length, tuple(sorted({units[asset] for asset in assets})), packed)

    def last_row_in(self, relatives: Floats, periods: int) -> int:
        """Return the last row of another table that the `periods` digested rows reach, or −1."""
        assets, rows, digests = self._unpacked()
        moves, last, copies = _log_moves(relatives), -1, Counter[tuple[int, int, int]]()
        for unit in self.units:
            theirs = _hashed(_rounded(moves, unit), self.length)
            for column, start in np.argwhere(np.isin(theirs, digests)).tolist():
                end = start + self.length - 1
                last = max(last, end)
                for k in np.flatnonzero(digests == theirs[column, start]):
                    copies[assets[k], column, end - rows[k]] += 1
        # Where every stretch of an asset lies in its place, the rows between them are a copy too.
        for (asset, _, offset), found in copies.items():
            if 2 <= found == self.count_within(-offset, len(relatives) - offset, [asset]):
                last = max(last, int(offset) + periods - 1)
        return last

    def count_within(self, first: int, end: int, columns: Collection[int]) -> int:
        """Return how many stretches of these assets lie wholly within these rows."""
        assets, rows, _ = self._unpacked()
        inside = (rows - self.length + 1 >= first) & (rows < end)
        return int((inside & np.isin(assets, list(columns))).sum())

    def _unpacked(self) -> Ints:
        return np.frombuffer(zlib.decompress(base64.b64decode(self.packed)), "<i8").reshape(3, -1)


def _log_moves(relatives: Floats) -> Floats:
    moves: Floats = np.log(np.maximum(relatives.T, 1e-9))
    return moves


def _rounded(moves: Floats, units: Ints | int) -> Codes:
    steps = np.rint(_CODES_PER_UNIT * np.arcsinh(moves / np.exp(units)))
    codes: Codes = steps.clip(-126, 126).astype(np.int8)
    return codes


def _surprises(codes: Codes, known: Flags) -> Floats:
    """Return the bits that each code tells: many if it is rare, and none if it is a repeat."""
    listed = np.trim_zeros(codes[known])
    if not len(listed):
        return np.zeros(len(codes))
    counts = np.bincount(listed.view(np.uint8), minlength=256).clip(min=1)
    is_new = known & (codes != np.roll(codes, 1))
    bits: Floats = np.log2(len(listed) / counts[codes.view(np.uint8)]) * is_new
    return bits


def _sums(values: Floats | Flags, length: int) -> Floats:
    totals = np.concatenate([[0.0], np.cumsum(values)])
    sums: Floats = totals[length:] - totals[:-length]
    return sums


def _spread_out(starts: Ints, asset: int, assets: int, length: int) -> list[int]:
    """Choose an asset's last stretch, and its share of the others at even steps."""
    if not len(starts):
        return []
    step = max(len(starts) / max(_KEPT // assets, 1), length)
    # By the golden ratio, the stretches of any few assets fall into each other's gaps.
    places = np.arange(step * (0.618 * asset % 1), len(starts), step).astype(np.int64)
    chosen = starts.take(places, mode="clip")  # by rounding, a range can reach its end
    return sorted({int(starts[-1]), *chosen.tolist()})


def _is_cycle(stretch: Codes) -> bool:
    """A made-up market that repeats itself would show such a stretch in its later rows too."""
    codes = stretch.tobytes()
    return any(codes[period:] == codes[:-period] for period in range(1, len(codes) // 2 + 1))


def _hashed(codes: Codes, length: int) -> Ints:
    """Return the digest of every stretch, by its asset and its first row."""
    count = max(codes.shape[1] - length + 1, 0)
    state = np.ones((len(codes), count), np.uint64)
    for k in range(length):
        state ^= codes[:, k : k + count].view(np.uint8)
        state *= np.uint64(0x9E3779B97F4A7C15)
        state ^= state >> np.uint64(32)
    return (state >> np.uint64(64 - _DIGEST_BITS)).astype(np.int64)
