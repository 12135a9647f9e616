"""The laws of the generated markets. Each draws many markets at once, from a generator for each.

A *move* is m + σz, with z standard normal, and a relative is exp(move − σ²/2), so its mean is
exp(m). A *lead* is a move less the mean of all the assets'. A market's first rows never depend on
how many follow, so an environment can draw just those of an episode.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from olps_gym.arrays import Flags, Floats, Ints
from olps_gym.compiling import kernel

Randoms = Sequence[np.random.Generator]


class Paths(NamedTuple):
    """Markets along the first axis.

    Attributes:
        relatives: (markets, periods, assets).
        drifts: The logs of their means, given all that the generator knew.
        signals: (markets, closes, assets, signals), each known at its close.
    """

    relatives: Floats
    drifts: Floats
    signals: Floats | None = None


@dataclass(frozen=True, kw_only=True)
class Process:
    """A law and its constants. In `draw`, a constant may be an array with a value for each market.

    Attributes:
        window: How many past periods `forecast` reads.
        signal_names: The fields that its markets show.
    """

    assets: Any = 2
    volatility: Any = 0.02

    @property
    def window(self) -> int:
        return 0

    @property
    def signal_names(self) -> tuple[str, ...]:
        return ()

    def draw(self, randoms: Randoms, periods: int) -> Paths:
        raise NotImplementedError

    def _paths(self, moves: Floats, drifts: Floats, signals: Floats | None = None) -> Paths:
        moves -= _column(self.volatility) ** 2 / 2
        return Paths(np.exp(moves, out=moves), drifts, signals)

    def _shocks(self, randoms: Randoms, periods: int, spare: int = 0) -> tuple[Floats, Floats]:
        """Return σz for each asset, and some more standard normal numbers for each period."""
        normals = np.empty((len(randoms), periods, self.assets + spare))
        for random, own in zip(randoms, normals, strict=True):
            random.standard_normal(out=own)
        shocks = np.ascontiguousarray(normals[..., : self.assets])
        shocks *= _column(self.volatility)
        return shocks, normals[..., self.assets :]


@dataclass(frozen=True, kw_only=True)
class Kelly(Process):
    win: Any
    move: Any

    def draw(self, randoms: Randoms, periods: int) -> Paths:
        win, move = _column(self.win), _column(self.move)
        wins = np.array([random.random((periods, 1)) for random in randoms]) < win
        risky = np.array([False, True])
        relatives = np.where(risky, np.where(wins, 1 + move, 1 - move), 1.0)
        return Paths(relatives, np.log1p((2 * win - 1) * move) * risky * np.ones_like(relatives))


@dataclass(frozen=True, kw_only=True)
class Planted(Process):
    """m is each `strength` times the lead at its `lag`. Several effects are given as tuples."""

    strength: Any
    lag: Any

    @property
    def window(self) -> int:
        return int(np.max(self.lag))

    def draw(self, randoms: Randoms, periods: int) -> Paths:
        moves, count = self._shocks(randoms, periods)[0], len(randoms)
        strengths, lags = (_by_effect(each, count)[:, None] for each in (self.strength, self.lag))
        return self._paths(moves, _add_effects(moves, strengths, lags))

    def forecast(self, moves: Floats) -> Floats:
        """Return m from (markets, assets, past periods) moves, oldest first."""
        leads = moves[..., -np.atleast_1d(self.lag)] @ np.atleast_1d(self.strength)
        return np.asarray(leads - leads.mean(axis=1, keepdims=True))


@dataclass(frozen=True, kw_only=True)
class Switching(Process):
    """One effect at a time: ±`strength` at a lag up to `lags`. It stays, or is drawn anew."""

    strength: Any
    lags: Any
    stay: Any

    @property
    def window(self) -> int:
        return int(self.lags)

    def draw(self, randoms: Randoms, periods: int) -> Paths:
        moves, spare = self._shocks(randoms, periods, 2)
        anew = ~_happens(spare[..., :1], self.stay)
        anew[:, 0] = True
        choices = np.broadcast_to(2 * _column(self.lags), anew.shape)[anew]
        drawn = (_special().ndtr(spare[..., 1:][anew]) * choices).astype(np.int64)
        effects = np.minimum(drawn, choices - 1)[anew.cumsum() - 1].reshape(anew.shape)
        strengths = _column(self.strength) * (1 - 2 * (effects % 2))
        return self._paths(moves, _add_effects(moves, strengths, 1 + effects // 2))


@dataclass(frozen=True, kw_only=True)
class LeadLag(Process):
    """m is `strength` times the last move of the asset before, in a `ring` that None draws.

    Attributes:
        drawn_ring: The ring of the one market that this describes.
    """

    strength: Any
    ring: tuple[int, ...] | None
    drawn_ring: tuple[int, ...] = ()

    @property
    def window(self) -> int:
        return 1

    def draw(self, randoms: Randoms, periods: int) -> Paths:
        leaders = _leaders([self.ring_of(random) for random in randoms])
        moves = self._shocks(randoms, periods)[0]
        drifts = np.zeros_like(moves)
        _follow.run(moves, _by_effect(self.strength, len(randoms)), leaders, drifts)
        return self._paths(moves, drifts)

    def ring_of(self, random: np.random.Generator) -> tuple[int, ...]:
        return self.ring or tuple(random.permutation(self.assets).tolist())

    def forecast(self, moves: Floats) -> Floats:
        return np.asarray(self.strength * moves[:, _leaders(self.drawn_ring), -1])


@dataclass(frozen=True, kw_only=True)
class Signals(Process):
    """m is ± each `strength` times its signal, an AR(1) series of variance 1."""

    strength: Any
    persistence: Any
    names: tuple[str, ...]

    @property
    def signal_names(self) -> tuple[str, ...]:
        return self.names

    def draw(self, randoms: Randoms, periods: int) -> Paths:
        shocks, spare = self._shocks(randoms, periods + 1, len(self.names))
        signals, count = np.ascontiguousarray(spare), len(randoms)
        _persist.run(signals, _by_effect(self.persistence, count))
        drifts = (signals[:, :-1] @ _by_effect(self.strength, count)[..., None]) * signs(2)
        return self._paths(shocks[:, :-1] + drifts, drifts, signals[:, :, None] * signs(2)[:, None])


@dataclass(frozen=True, kw_only=True)
class HiddenRegimes(Process):
    """m is ±`drift`, for every other asset, and the unseen sign stays with probability `stay`."""

    drift: Any
    stay: Any

    @property
    def window(self) -> int:
        return 1

    def draw(self, randoms: Randoms, periods: int) -> Paths:
        shocks, spare = self._shocks(randoms, periods, 1)
        turns = np.where(_happens(spare, self.stay), 1.0, -1.0)
        turns[:, 0] = np.copysign(1.0, spare[:, 0])
        drifts = turns.cumprod(axis=1) * _column(self.drift) * signs(self.assets)
        return self._paths(shocks + drifts, drifts)


@dataclass(frozen=True, kw_only=True)
class Crashes(Process):
    """One asset with m = `drift`, which also loses `loss` with probability `chance`."""

    drift: Any
    loss: Any
    chance: Any

    def draw(self, randoms: Randoms, periods: int) -> Paths:
        shocks, spare = self._shocks(randoms, periods, 1)
        drift, loss, chance = map(_column, (self.drift, self.loss, self.chance))
        moves = shocks + drift + np.log1p(-loss) * _happens(spare, chance)
        return self._paths(moves, np.full_like(moves, drift + np.log1p(-chance * loss)))


def signs(assets: int) -> Floats:
    """Return +1 for the first asset, −1 for the second, and so on."""
    return np.asarray((-1.0) ** np.arange(assets))


def _column(constant: Any) -> Floats:
    return np.reshape(constant, (-1, 1, 1))


def _by_effect(constant: Any, markets: int) -> Any:
    """Return (markets, effects) from a number, a tuple by effect, or an array by market."""
    table = np.array([constant]) if isinstance(constant, tuple) else np.reshape(constant, (-1, 1))
    return np.array(np.broadcast_to(table, (markets, table.shape[1])), np.float64, order="C")


def _special() -> Any:
    from scipy import special  # slow to import

    return special


def _happens(normals: Floats, chance: Any) -> Flags:
    return np.asarray(normals < _special().ndtri(_column(chance)))


def _leaders(rings: Any) -> Ints:
    """Return each asset's leader, for a ring or for each row of rings."""
    return np.take_along_axis(np.roll(rings, 1, -1), np.argsort(rings), -1)


def _add_effects(moves: Floats, strengths: Floats, lags: Ints) -> Floats:
    """Add (markets, periods or 1, effects) effects to the shocks, and return what was added."""
    drifts, means = np.zeros_like(moves), np.empty(moves.shape[1])
    strengths, lags = (
        np.array(strengths, np.float64, order="C"),
        np.array(lags, np.int64, order="C"),
    )
    _plant.run(moves, strengths, lags, drifts, means)
    return drifts


@kernel
def _plant(moves: Floats, strengths: Floats, lags: Ints, drifts: Floats, means: Floats) -> None:
    markets, periods, assets = moves.shape
    for k in range(markets):
        for t in range(periods):
            now = t if strengths.shape[1] > 1 else 0
            for effect in range(strengths.shape[2]):
                strength, then = strengths[k, now, effect], t - lags[k, now, effect]
                for i in range(assets if then >= 0 else 0):
                    drifts[k, t, i] += strength * (moves[k, np.uint64(then), i] - means[then])
            total = 0.0
            for i in range(assets):
                moves[k, t, i] += drifts[k, t, i]
                total += moves[k, t, i]
            means[t] = total / assets


@kernel
def _follow(moves: Floats, strengths: Floats, leaders: Ints, drifts: Floats) -> None:
    markets, periods, assets = moves.shape
    for k in range(markets):
        for t in range(1, periods):
            for i in range(assets):
                drifts[k, t, i] = strengths[k, 0] * moves[k, t - 1, leaders[k, i]]
                moves[k, t, i] += drifts[k, t, i]


@kernel
def _persist(signals: Floats, persistence: Floats) -> None:
    """Turn standard normal numbers into AR(1) series of the same variance."""
    markets, closes, count = signals.shape
    for k in range(markets):
        for j in range(count):
            kept = persistence[k, j]
            fresh = np.sqrt(1 - kept * kept)
            for t in range(1, closes):
                signals[k, t, j] = kept * signals[k, t - 1, j] + fresh * signals[k, t, j]
