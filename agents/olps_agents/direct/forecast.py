"""A fitted forecast of each asset's return, in excess of what its reference portfolio implies."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from olps_agents.direct.inputs import mean_over_assets
from olps_agents.direct.trees import Trees
from olps_gym.arrays import Flags, Ints, Singles


class Standardised(NamedTuple):
    """Standardised inputs, split into the market's and each asset's own.

    Attributes:
        relative: (..., assets, inputs): each asset's less the mean of all; 0 unless it is tradable.
        market: (..., inputs + 1): those means, and a constant.
    """

    relative: Singles
    market: Singles

    @classmethod
    def of(
        cls, values: Singles, tradable: Flags, centre: Singles, scale: Singles
    ) -> "Standardised":
        """Standardise the values in place."""
        counted = tradable[..., None].astype(np.float32)
        values -= centre
        values /= scale
        means = mean_over_assets(values, counted)
        values -= means
        values *= counted
        constant = np.ones((*means.shape[:-2], 1), np.float32)
        return cls(values, np.concatenate([means[..., 0, :], constant], -1))

    def take(self, rows: Ints | slice) -> "Standardised":
        return Standardised(self.relative[rows], self.market[rows])

    def of_all_assets(self, columns: Ints) -> Singles:
        """Return the market's inputs, and then each of these columns for every asset."""
        each = self.relative[..., columns].swapaxes(-1, -2)
        return np.concatenate([self.market, each.reshape(*self.market.shape[:-1], -1)], -1)

    def for_trees(self, columns: Ints) -> Singles:
        """Return these columns for each asset, and then the same columns for the market."""
        own = self.relative[..., columns]
        return np.concatenate(
            [own, np.broadcast_to(self.market[..., None, columns], own.shape)], -1
        )


class Forecast(NamedTuple):
    """The sum of four models, each already shrunk. The fields' names are part of the saved format.

    Attributes:
        centre, scale: The inputs' means and standard deviations.
        shared: The coefficients of an asset's relative inputs, which are the same for all assets.
        market: Those of the market's inputs, which move all assets alike.
        names: The `hashed` names of the assets that have a model of their own.
        own_columns, own: The columns of `Standardised.of_all_assets`, and their coefficients for
            each of those assets.
        tree_columns: The columns of `Standardised.for_trees`.
        roots, branches, values: The `Trees`, which all assets share.
    """

    centre: Singles
    scale: Singles
    shared: Singles
    market: Singles
    names: Ints
    own_columns: Ints
    own: Singles
    tree_columns: Ints
    roots: Ints
    branches: Ints
    values: np.ndarray

    def on(self, names: Ints) -> "Forecast":
        """Return it for these assets. One that it does not know has only the shared models."""
        places, common = places_of(names, self.names), len(self.market)
        if not self.own.any():
            return self._replace(own=self.own[:0])
        own = np.pad(self.own, ((0, 0), (0, 1)))[:, places]
        across = own[common:].reshape(len(self.own_columns), len(self.names), len(names))
        across = np.pad(across, ((0, 0), (0, 1), (0, 0)))[:, places]
        own = np.concatenate([own[:common], across.reshape(-1, len(names))])
        return self._replace(names=names, own=own)

    def times(self, weight: float) -> "Forecast":
        linear = {name: weight * getattr(self, name) for name in ("shared", "market", "own")}
        return self._replace(**linear, values=self.trees.times(weight).values)

    @property
    def trees(self) -> Trees:
        return Trees(self.roots, self.branches, self.values)

    def standardised(self, values: Singles, tradable: Flags) -> Standardised:
        return Standardised.of(values.copy(), tradable, self.centre, self.scale)

    def __call__(self, inputs: Standardised) -> Singles:
        forecast: Singles = inputs.relative @ self.shared + (inputs.market @ self.market)[..., None]
        if len(self.own):
            forecast += inputs.of_all_assets(self.own_columns) @ self.own
        if len(self.roots):
            forecast += self.trees(inputs.for_trees(self.tree_columns))
        return forecast


def hashed(names: Sequence[str]) -> Ints:
    """Return a number for each name, since a tensor cannot hold text."""
    digests = b"".join(hashlib.sha256(name.encode()).digest()[:8] for name in names)
    return np.frombuffer(digests, "<i8").astype(np.int64)


def places_of(names: Ints, known: Ints) -> Ints:
    """Return where each name lies among the known ones, or −1."""
    places = {name: place for place, name in enumerate(known.tolist())}
    return np.array([places.get(name, -1) for name in names.tolist()], np.int64)
