"""The environment in which our SB3 agents train."""

from typing import Any

import numpy as np
import torch

from olps_agents.trainers.objectives import (
    TrainingObjective,
    equal_weight_returns,
    typical_relative_return,
    usual_returns,
)
from olps_agents.training_markets import TrainingMarkets
from olps_agents.vec_env import PortfolioVecEnv
from olps_gym.arrays import Floats
from olps_gym.envs.families import SEEDS, Family
from olps_gym.envs.rewards import TERMINAL
from olps_gym.envs.sources import Baskets, Markets, listed

_EPISODE = 128
_WIDEST, _BASKET = 40, 20  # a market of more assets is traded in baskets of this size
_WIDE_MARKETS = 16  # so many are drawn from a generator, to take baskets from


def training_env(
    markets: TrainingMarkets,
    count: int,
    objective: TrainingObjective | None,
    rollout: int,
    whole: bool,
    horizon: float = 2,
) -> PortfolioVecEnv:
    """Return `count` environments. Unless `whole` is set, wide markets are traded in baskets."""
    # Growth in excess of equal weights leaves out the market's own move, which is most of the
    # noise. A market-neutral portfolio is not exposed to that move in the first place, and an
    # account that may be stopped must care about it.
    terms = markets.whole[0].terms
    usual = "log-growth" if terms.is_neutral or terms.stops else "excess-growth"
    options: dict[str, Any] = {"reward": usual} | markets.options
    options |= {
        "start": markets.schedule.start,
        "episode_length": markets.episode_length(max(_EPISODE, int(8 * horizon))),
    }
    own_unit = callable(options["reward"]) or options["reward"] in (
        "differential-sharpe",
        *TERMINAL,
    )
    options["reward_scale"] = 1.0 if own_unit else 1 / typical_relative_return(markets)
    if (
        markets.has_deadline and not own_unit
    ):  # an undiscounted sum would dwarf the critic's outputs
        options["reward_scale"] /= options["episode_length"] ** 0.5
    whole |= markets.has_deadline or terms.tracks_account  # a basket has other risks
    # A basket can stand for a market only if its assets are all alike.
    whole |= terms.tells_assets_apart or any(each.members is not None for each in markets.markets)
    source = markets.fitted if whole or callable(options["reward"]) else _narrowed(markets.fitted)
    if objective is None:
        return PortfolioVecEnv(source, count, **options)
    return _ObjectiveEnv(
        objective, usual_returns(markets, count, rollout), source, count, **options
    )


def _narrowed(markets: Markets) -> Markets:
    """Replace wide markets by random baskets of their assets.

    A single reward says little about each of hundreds of noisy weights, but much about twenty.
    """
    if isinstance(markets, Baskets) or max(each.n_assets for each in listed(markets)) <= _WIDEST:
        return markets
    if isinstance(markets, Family):
        seeds = np.random.randint(SEEDS, size=_WIDE_MARKETS, dtype=np.int64)  # noqa: NPY002
        markets = [markets.market(seed) for seed in seeds.tolist()]
    sizes = (_BASKET if each.n_assets > _WIDEST else each.n_assets for each in listed(markets))
    return Baskets(tuple(listed(markets)), tuple(sizes), shares_terms=True)


class _ObjectiveEnv(PortfolioVecEnv):
    """Rewards a period by what it adds to the objective of the latest returns.

    That is measured against equal weights in the same period, which no action changes.
    """

    def __init__(
        self, objective: TrainingObjective, latest: torch.Tensor, *given: Any, **keywords: Any
    ) -> None:
        super().__init__(*given, **keywords)
        self._objective, self._latest = objective, latest

    def _scored(self, rewards: Floats) -> Floats:
        rows = self.envs._accounts.ledger["row"] - 1
        even = equal_weight_returns(*(table[rows] for table in self.envs.simulator.prices))
        even *= not self.envs.simulator.terms.is_neutral
        returns = torch.tensor(np.stack([(1 + even) * np.exp(rewards) - 1, even])).float()
        both = torch.cat([self._latest[:, 1:].expand(2, -1, -1), returns.unsqueeze(-1)], -1)
        self._latest, (own, plain) = both[0], self._objective(both)
        return super()._scored(both.shape[-1] * (own - plain).double().numpy())
