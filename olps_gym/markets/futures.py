"""Invented futures, by which `audit` finds what looks ahead, and how a market's arrays follow them.

Each rule takes an array's rows after some close, and returns what they become.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from olps_gym.arrays import Codes, Flags, Floats, Ints
from olps_gym.markets.status import ABSENT, TRADABLE


class Future(NamedTuple):
    """The periods after a close: their invented relatives and statuses, and the true relatives."""

    relatives: Floats
    status: Codes
    true: Floats


Rule = Callable[[NDArray[Any], Future], NDArray[Any]]


def invented(future: Floats, random: np.random.Generator) -> Iterator[tuple[Floats, Codes]]:
    """Yield other relatives and statuses for the true relatives after a close.

    Two futures have every asset, and opposite rankings, so that at least one has another winner. In
    two more, each half of the assets in turn is gone at once.
    """
    assets = future.shape[1]
    size = max(2 * float(np.abs(future - 1).mean()), 0.02)
    tilt = size * (random.permutation(assets) + 1.0) / assets
    noise = random.normal(0, size, future.shape)
    noise[0] = 4 * tilt
    # The drift decides the winner of the whole future; its total is bounded to stay finite.
    moves = np.clip(noise + tilt * min(1.0, 500 / len(future)), -1.0, 1.0)
    listed = np.full(future.shape, TRADABLE, np.int8)
    yield np.exp(moves), listed
    yield np.exp(-moves), listed
    half = random.permutation(assets) % 2 == 0
    for gone in (half, ~half) if assets > 1 else ():
        yield np.exp(moves), np.where(gone, np.int8(ABSENT), listed)


def finer(future: Future, lengths: Ints) -> tuple[Floats, Codes]:
    """Spread each invented period over so many rows, with some noise from row to row."""
    moves = np.repeat(future.relatives ** (1 / lengths[:, None]), lengths, axis=0)
    noise = np.exp(np.random.default_rng(0).normal(0, 0.01, moves.shape))
    return moves * noise, np.repeat(future.status, lengths, axis=0)


def members(rows: Flags, future: Future) -> Flags:
    """Let the universe be the assets that do best in each invented period."""
    return np.asarray(future.relatives >= np.median(future.relatives, axis=1, keepdims=True))


def relatives(rows: Floats, future: Future) -> Floats:
    return future.relatives  # even of what is gone, or a feature might divide by no volatility


def statuses(rows: Codes, future: Future) -> Codes:
    return future.status


def closes(rows: Floats, future: Future) -> Floats:
    """Let prices follow the invented relatives, and be known just where an asset now has one."""
    drift = np.cumsum(np.log(future.relatives / np.where(future.true > 0, future.true, 1)), axis=0)
    prices = np.where(rows > 0, rows, 1.0) * np.exp(drift.clip(-300, 300))
    return np.where(future.status == TRADABLE, prices, np.nan)


def bar_prices(power: float) -> Rule:
    """Return the rule that also alters a price's ratio to the close, which an agent might read."""

    def alter(rows: Floats, future: Future) -> Floats:
        # An open may end on either side of the close; a high must stay above both.
        moves = np.log(future.relatives)
        return np.asarray(
            closes(rows, future) * np.exp(power * (moves if abs(power) < 1 else abs(moves)))
        )

    return alter


def scrambled(rows: Floats, future: Future) -> Floats:
    """Alter numbers of any sign or size, and the assets' order by them."""
    shape = *future.relatives.shape, *[1] * (rows.ndim - 2)
    moves, others = future.relatives.reshape(shape), np.roll(np.nan_to_num(rows), 1, axis=1)
    altered = others * moves**8 + (others == 0) * moves
    return np.where(future.status.reshape(shape) == TRADABLE, altered, np.nan)
