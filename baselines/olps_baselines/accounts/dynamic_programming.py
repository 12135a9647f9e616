"""The best share at risk for each balance and time left, under returns fitted from the past.

Das, Ostrov, Radhakrishnan and Srivastav, "Dynamic portfolio allocation in goals-based wealth
management", Computational Management Science 17, 2020.
"""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from olps_baselines.accounts.base import AccountRule, Part
from olps_baselines.maths.signals import LEAST_RELATIVE
from olps_gym import InputError, Training, TrainingSpan, View, load_market
from olps_gym.accounting.frictions import Prices
from olps_gym.accounting.terms import Terms
from olps_gym.arrays import Floats
from olps_gym.envs.backward_induction import AccountProblem, Lognormal, solved
from olps_gym.reading.loading import Source

_LEAST_PERIODS = 10


class DynamicProgramming(AccountRule):
    """Maximises the run's reward at the deadline: the chance of its goal, or its utility.

    Under any other reward it maximises the log of the last balance. It plans for the flows, as if
    periods were independent and lognormal, and trades free and unconstrained.

    Args:
        history: The market that the two parts' returns are fitted on; by default the rows before
            the first trade.
    """

    name = "dynamic-programming"
    about = "Plans the share at risk for each balance and time left"

    def __init__(
        self, history: Source | None = None, risky: Part = None, safe: Part = None
    ) -> None:
        super().__init__(risky, safe)
        self.history = None if history is None else load_market(history)
        self.trained_on = self.history and Training(TrainingSpan.of(self.history))
        self._fitted: dict[Any, Lognormal] = {}

    def reset(self, view: View) -> None:
        super().reset(view)
        if view.periods_left is None:
            raise InputError("dynamic programming plans up to a deadline: give an episode_length")
        reward, flows = view.reward, view.coming_flows
        self._problem = AccountProblem(
            returns=self._returns(view),
            flows=tuple(flows.tolist()),
            balance=view.balance,
            paid_in=view.paid_in + float(flows.clip(min=0).sum()),
            most_share=1 + view.terms.short,
            goal=reward.goal if reward.name == "goal" else None,
            risk_aversion=reward.risk_aversion,
        )
        self._plan = solved(self._problem)

    def share(self, view: View) -> float:
        return self._plan.share(view.periods_left or 1, view.balance)

    def _returns(self, view: View) -> Lognormal:
        if self.history is None:
            return self._fit(view.relatives, view.status[:-1])
        terms = view.terms
        if (key := (terms.assets, terms.cash)) not in self._fitted:
            names = terms.assets[: -1 if terms.has_cash else None]
            if self.history.assets != names:
                raise InputError(f"history must have the traded assets: {', '.join(names)}")
            relatives, status = Prices.of(self.history, Terms.of(self.history, cash=terms.cash))
            self._fitted[key] = self._fit(relatives, status[:-1])
        return self._fitted[key]

    def _fit(self, relatives: Floats, status: Any) -> Lognormal:
        if len(growths := self.growths(relatives, status)) < _LEAST_PERIODS:
            raise InputError(
                f"it fits returns on at least {_LEAST_PERIODS} past periods, but has "
                f"{len(growths)}: start later, or give it a history"
            )
        return Lognormal.fitted(np.log(growths.clip(min=LEAST_RELATIVE)))

    def __deepcopy__(self, memo: dict[int, Any]) -> DynamicProgramming:
        return copy.copy(self)  # so that a simulation's copies share the history and its fit
