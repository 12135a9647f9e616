"""The markets of one training: the rows to learn from, and those to validate on."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from olps_gym import InputError, Market, TrainingSpan
from olps_gym.accounting import flows
from olps_gym.arrays import Floats, Ints
from olps_gym.envs.drawn_markets import DrawnMarkets
from olps_gym.envs.drawn_terms import DrawnTerms
from olps_gym.envs.episodes import Episodes, Schedule
from olps_gym.envs.families import Family
from olps_gym.envs.many_markets import episodes_of
from olps_gym.envs.options import REWARD_OPTIONS, deadline, only
from olps_gym.envs.rewards import Reward
from olps_gym.envs.simulator import Simulator
from olps_gym.envs.sources import Baskets, Markets, listed
from olps_gym.envs.varied_episodes import check_alike
from olps_gym.evaluation.return_digests import ReturnDigests

LEAST_ROWS = 20


class TrainingMarkets:
    """Markets that one network can learn from.

    Args:
        validation: The share of each market's rows, at their end, that is not learned from. A
            generator's markets are endless, and are not split.
        schedule: The user's `start` and `episode_length`.

    Attributes:
        given: The markets with all their rows.
        fitted: Their first rows, which are the only ones that are learned from.
        whole: A simulator of each market, or of one that stands for the baskets or the generator.
        given_options, options: Those of the environment, with the features checked: for `given`
            and for `fitted`.
        has_deadline: Whether the reward or the observation depends on the time left.
    """

    def __init__(
        self, given: Markets, options: Mapping[str, Any], validation: float, schedule: Schedule
    ) -> None:
        self._record = DrawnMarkets(given) if isinstance(given, Family) else None
        if isinstance(given, Family):
            given = replace(given, record=self._record)
        self.given, self.schedule = given, schedule
        self.has_deadline = bool(deadline({**options, "episode_length": schedule.length}))
        length = schedule.length if self.has_deadline else None
        self.reward = Reward.of(**only(REWARD_OPTIONS, options))._replace(deadline=length or 0)
        drawn = DrawnTerms({**options, "episode_length": length})
        self.endless = isinstance(given, Family)
        self.validation, self.markets = 0.0 if self.endless else validation, listed(given)
        if isinstance(given, Baskets):
            self.whole = [
                episodes_of(given, without_reward(options), Schedule(0, length), 1).simulator
            ]
        else:
            self.whole = [Simulator(m, without_reward(drawn.options(m))) for m in self.markets]
        for other in self.whole[1:]:
            check_alike(self.whole[0], other)
        if length and length <= self.whole[0].terms.delay:
            raise InputError(f"no order is filled within episode_length={length}: lower the delay")
        self.first_rows = [self._first_rows(market) for market in self.markets]
        self.given_options = {**options, "trust_features": True}
        self.options = flows.within(self.given_options, self.first_rows)
        self.fitted: Markets = given
        if isinstance(given, Baskets):
            self.fitted = replace(given, markets=tuple(self.first_rows))
        elif not self.endless:
            self.fitted = self.first_rows if len(self.markets) > 1 else self.first_rows[0]
        if self.validation and len(self.markets) > 1:
            self._warn_of_shared_rows()

    def episode_length(self, usual: int, least: int = 1) -> int:
        """Return the user's length or the usual one, but at most half of any fixed history."""
        if self.has_deadline and self.schedule.length:
            return self.schedule.length
        rows = min(len(each) - each.position(self.schedule.start) for each in self.first_rows)
        length = max(min(self.schedule.length or usual, rows if self.endless else rows // 2), least)
        return min(length, rows)

    @property
    def heeds_account(self) -> bool:
        """Whether an episode is worth something other than the sum of its periods' growth."""
        return self.reward.is_terminal or self.whole[0].terms.stops

    @property
    def held_out(self) -> int:
        """The number of validation rows."""
        return sum(map(len, self.markets)) - sum(map(len, self.first_rows))

    def spendable(self, budget: int) -> int:
        """Return the environment steps that are left to learn from, after every validation."""
        held_out = self.held_out
        validating = 11 * (2 * held_out + 32 * len(self.markets)) if held_out else 0
        if budget < 2 * validating:
            raise InputError(
                f"a budget of {budget:,} is too small: validation may take {validating:,} steps"
            )
        return budget - validating

    def episodes(self, count: int, length: int) -> Episodes:
        schedule = self.schedule._replace(length=length)
        return episodes_of(self.fitted, self.options, schedule, count)

    def span(self, traded: Sequence[Market] = ()) -> TrainingSpan:
        """Return the record of the training rows.

        For a generator, it begins with the `traded` markets, which are still held in full.
        """
        return TrainingSpan.of_many((self.endless and traded) or self.markets, [self._record])

    def _first_rows(self, market: Market) -> Market:
        if self.endless and self.has_deadline:  # however short, each market holds an episode
            return market
        fitted = _fitted_rows(market, self.validation)
        if not is_long_enough(market, self.validation, self.whole[0].terms.delay):
            raise InputError(
                f"too few rows to train: {market} leaves {fitted} to learn from and "
                f"{len(market) - fitted} to validate; at least {LEAST_ROWS} and 2 are needed"
            )
        least = self.schedule.length if self.has_deadline and self.schedule.length else 0
        if fitted < least or 0 < len(market) - fitted < least:
            raise InputError(
                f"too few rows for episodes of {least}: {market} leaves {fitted} to learn from and "
                f"{len(market) - fitted} to validate. Train on a bootstrap"
                + ", or pass validation=0"
                * bool(self.validation)
            )
        return market[:fitted]

    def _warn_of_shared_rows(self) -> None:
        pairs = [_pairs(each.values) for each in self.first_rows]
        known = np.sort(np.concatenate(pairs))
        for market, own in zip(self.markets, self.first_rows, strict=True):
            later = _pairs(market.values[len(own) :])
            # Hashing is slow, so skip a market unless some of its validation returns recur
            # somewhere.
            if (known[known.searchsorted(later).clip(max=len(known) - 1)] == later).sum() < 10:
                continue
            for other in self.first_rows:
                digests = None if other is own else ReturnDigests.of(other.values)
                if digests and digests.last_row_in(market.values, len(other)) >= len(own):
                    warnings.warn(
                        f"validation rows of {market} recur in {other}, which is learned from, so "
                        "the validation edge is too high: give markets that share no rows",
                        stacklevel=4,
                    )
                    return


def without_reward(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in REWARD_OPTIONS}


def is_long_enough(market: Market, validation: float, delay: int) -> bool:
    fitted = _fitted_rows(market, validation)
    return fitted >= LEAST_ROWS + delay and len(market) - fitted != 1


def _fitted_rows(market: Market, validation: float) -> int:
    return len(market) - round(validation * len(market))


def _pairs(relatives: Floats) -> Ints:
    """Return a number for each two consecutive returns of an asset."""
    codes = np.rint(1e7 * relatives.clip(max=100)).astype(np.int64)
    return np.asarray(codes[:-1] * 2**31 + codes[1:]).ravel()
