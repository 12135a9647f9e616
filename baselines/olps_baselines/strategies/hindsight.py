"""The two benchmarks that are chosen in hindsight.

Cover, "Universal portfolios", Mathematical Finance 1(1), 1991.
"""

import numpy as np

from olps_baselines.base import Baseline
from olps_baselines.maths.log_optimal import log_optimal
from olps_baselines.maths.menu import Menu
from olps_baselines.maths.signals import LEAST_RELATIVE, recent
from olps_gym import InputError, View
from olps_gym.arrays import Floats
from olps_gym.markets.status import ABSENT


class Hindsight(Baseline):
    """A yardstick that is shown the rows to be traded. Its results are marked and never ranked."""

    hindsight = True
    _future: Floats | None = None

    def foresee(self, relatives: Floats) -> None:
        """Take the rows to be traded; `backtest` calls this before `reset`."""
        self._future = np.array(relatives)

    @property
    def future(self) -> Floats:
        if self._future is None or not len(self._future):
            raise InputError(f"{self.name} needs the future, so it runs only in a backtest")
        return self._future


class BestAsset(Hindsight):
    """Holds as much as it may of the asset that grows most, then of the next, and so on."""

    name = "best-asset"
    about = "In hindsight: the asset that grew most"

    def reset(self, view: View) -> None:
        with np.errstate(divide="ignore"):
            growth = np.log(self.future).sum(axis=0)
        self._ranks = np.argsort(np.argsort(-growth, kind="stable"))

    def act(self, view: View) -> Floats:
        # With entries this far apart, the projection fills the tradable assets in order.
        return view.project(-2.0 * self._ranks)


class BCRP(Hindsight):
    """Rebalances to the constant weights that grow most before costs.

    It chooses again whenever an asset is listed or delisted.
    """

    name = "bcrp"
    about = "In hindsight: the best constant rebalanced portfolio"

    def reset(self, view: View) -> None:
        self._start = view.period
        self._choose(view)

    def act(self, view: View) -> Floats:
        if not self._menu.offers(view.status[-1] != ABSENT):
            self._choose(view)
        return view.project(self._target)

    def _choose(self, view: View) -> None:
        menu = self._menu = Menu(view, view.status[-1] != ABSENT)
        rows, done = np.maximum(self.future, LEAST_RELATIVE), view.period - self._start
        if done:  # a newcomer's flat rows would pass for a riskless asset
            rows[:done] = recent(view.relatives, view.status, done)
        shares = menu.room
        if len(menu.columns):
            shares = log_optimal(menu.returns_of_shares(rows), menu.room)
        self._target = menu.weights(shares)
