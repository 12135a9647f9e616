"""The portfolios that an optimising strategy chooses from."""

import numpy as np

from olps_baselines.maths.log_optimal import nested_log_optimal
from olps_baselines.maths.within_groups import Groups, log_optimal_within
from olps_gym import View
from olps_gym.accounting.groups import GROUP, by_group
from olps_gym.accounting.limits import Limits
from olps_gym.arrays import Flags, Floats, Ints


class FeasibleSet:
    """Portfolios of some assets within their limits, written as `floors + spare·shares`.

    The shares are non-negative, sum to 1 and are each at most `room`. The weights sum to 1, less
    what the exposure or the groups leave to any cash that is not among these assets. Where their
    caps sum to less, those give way in proportion.

    Attributes:
        columns: The positions of its assets. The other attributes cover only these.
        floors: The least weights.
        caps: The greatest weights.
        spare: The money above the floors.
        room: The greatest shares.
        groups: Any limits on the sums of groups of the weights.
    """

    def __init__(self, view: View, assets: Flags) -> None:
        self._flags = assets.tobytes()
        self._assets = len(assets)
        self.columns = np.flatnonzero(assets)
        limits, self._total = view.limits, 1.0
        floors, caps = limits.least[self.columns], limits.most[self.columns]
        groups = limits.groups[:, self.columns] if len(self.columns) else limits.groups[:0, :0]
        if len(groups):
            groups[GROUP] = np.unique(groups[GROUP], return_inverse=True)[1]
        if view.terms.has_cash and not assets[-1]:
            self._total -= limits.least[-1]
            if len(groups):
                members, _, most = by_group(groups)
                self._total = min(self._total, np.minimum(members @ caps, most).sum()) or 1.0
        if 0 < caps.sum() < self._total:
            caps = caps / caps.sum() * self._total
        self.floors, self.caps = floors, caps
        self.spare = self._total - float(floors.sum())
        self.room: Floats = (caps - floors) / (self.spare or 1.0)
        scaled = np.vstack([groups[:1], groups[1:] / self._total])
        self._limits = Limits.of(floors / self._total, caps / self._total, groups=scaled)
        self.groups = self._kept(*by_group(groups)) if len(groups) else None

    def _kept(self, members: Floats, least: Floats, most: Floats) -> Groups:
        """Return the groups' limits, loosened as the projection does where they cannot be kept."""
        sums = members @ (self.floors + self.spare * self.nearest_shares())
        least, most = (
            np.maximum(least, members @ self.floors),
            np.minimum(most, members @ self.caps),
        )
        return Groups(members, np.minimum(least, sums), np.maximum(most, sums))

    def covers(self, assets: Flags) -> bool:
        """Say whether exactly these assets are the ones to choose from."""
        return assets.tobytes() == self._flags

    def nearest_shares(self, weights: Floats | None = None) -> Floats:
        """Return the shares of the portfolio nearest to weights on all assets, or to equal ones."""
        wanted = np.zeros(len(self.columns)) if weights is None else weights[self.columns]
        nearest = self._total * self._limits.nearest(wanted / self._total)
        shares: Floats = (nearest - self.floors) / (self.spare or 1.0)
        return shares

    def log_optimal(self, returns: Floats, rows: Ints, counts: Ints, fallback: Floats) -> Floats:
        """Return what `nested_log_optimal` does, within the limits on groups too."""
        shares = nested_log_optimal(returns, rows, counts, self.room, fallback)
        if self.groups is None:
            return shares
        members, *limits = self.groups
        groups = Groups(members, *((each - members @ self.floors) / self.spare for each in limits))
        for k in np.flatnonzero(~groups.kept_by(shares) & (counts > 0)):
            shares[k] = log_optimal_within(returns[rows[: counts[k]]], self.room, groups)
        return shares

    def returns_of_shares(self, relatives: Floats) -> Floats:
        """Turn rows of all assets' relatives into what a whole share in each asset returns."""
        own = relatives[:, self.columns]
        returns = (own * self.floors).sum(axis=1, keepdims=True) + self.spare * own
        return np.ascontiguousarray(returns)

    def weights(self, shares: Floats) -> Floats:
        """Return the weights on all assets of a vector of shares, or of each row of them."""
        weights = np.zeros((*shares.shape[:-1], self._assets))
        weights[..., self.columns] = self.floors + self.spare * shares
        return weights
