"""What whole episodes are worth to an account, in a form that has a gradient.

A goal and a drawdown limit are steps, whose gradient is zero. Each is replaced by a sigmoid, which
sharpens as training goes on.
"""

import torch
from torch import Tensor

from olps_agents.torch_env.markets import TorchMarkets
from olps_agents.trainers.rollouts import Rollout, stacked
from olps_gym.envs.rewards import Reward
from olps_gym.functional.rewards import utility

# At the start and at the end of training: the share of the episodes that end within one width of
# the goal's sigmoid, and the width of the limit's sigmoid, as a share of the limit.
_NEAR_THE_GOAL, _NEAR_THE_LIMIT = (0.1, 0.02), (0.05, 0.02)


def value_of(
    played: Rollout, growths: Tensor, markets: TorchMarkets, reward: Reward, progress: float
) -> Tensor:
    """Return what the episodes along the last axis are worth together.

    Args:
        growths: (..., episodes, periods) log growths, which count unless the reward is terminal.
        progress: The share of the training that is done.
    """
    terms = markets.tables.terms_at(played.accounts.terms)
    running = torch.ones_like(growths)  # whether each period's end is passed without a stop
    if markets.rules.stops:
        deepest = 1 - _by_period(played, "of_peak").cummin(-1).values
        room = 1 - deepest / terms.drawdown_limit.unsqueeze(-1).clamp(max=1)
        running = (room / _between(_NEAR_THE_LIMIT, progress)).sigmoid()
    begun = torch.nn.functional.pad(running[..., :-1], (1, 0), value=1.0)
    if not reward.is_terminal:
        return (begun * growths).sum(-1).mean(-1)

    ending = begun - torch.nn.functional.pad(running[..., :-1], (0, 1))
    balances = _by_period(played, "balance")
    if reward.name == "utility":
        values = utility(markets.rules.xp, balances, _by_period(played, "paid_in"), reward)
        mean, power = (ending * values).sum(-1).mean(-1), 1 - reward.risk_aversion
        # The log of the certainty equivalent has the same optimum, and a steadier gradient.
        value: Tensor = (power * mean).log1p() / power if power else mean
        return value
    surplus = balances - _owed(played, balances, markets) - reward.goal
    distances = surplus[..., -1].detach().abs()
    width = distances.flatten().quantile(_between(_NEAR_THE_GOAL, progress)).clamp(min=1e-6)
    return (ending * (surplus / width).sigmoid()).sum(-1).mean(-1)


def _owed(played: Rollout, balances: Tensor, markets: TorchMarkets) -> Tensor:
    """Return the withdrawals that stay unpaid if an episode ends after each period.

    They tell how far an empty account is from having lasted.
    """
    dated = markets.tables.periods.flow
    flows = markets.tables.terms_at(played.accounts.terms).flow.unsqueeze(-1)
    if dated is not None:
        flows = dated[_by_period(played, "row") - 1]
    withdrawals: Tensor = (-flows).clamp(min=0).expand_as(balances)
    before = torch.nn.functional.pad(balances[..., :-1], (1, 0), value=1.0) * played.growth
    paid: Tensor = torch.minimum(before, withdrawals)
    return withdrawals.sum(-1, keepdim=True) - paid.cumsum(-1)


def _by_period(played: Rollout, name: str) -> Tensor:
    return stacked([getattr(each, name) for each in played.history], -1)


def _between(ends: tuple[float, float], progress: float) -> float:
    return float(ends[0] * (ends[1] / ends[0]) ** progress)
