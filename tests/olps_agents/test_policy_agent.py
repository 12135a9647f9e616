"""A function or a torch module of the user's own, as a policy."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from torch import nn

from array_cases import CASES, market_of
from olps_gym import PolicyAgent, PortfolioEnv, backtest, suite, synthetic


def test_a_module_plays_in_evaluation_mode_and_is_left_as_it_was():
    torch.manual_seed(0)
    net = nn.Sequential(nn.BatchNorm1d(105), nn.Dropout(), nn.Dropout().eval(), nn.Linear(105, 5))
    ready, task, market = copy.deepcopy(net).eval(), suite.task("signal"), synthetic.planted(30)
    assert task.score(net) == task.score(ready)
    assert len({backtest(PolicyAgent(each), market).final_wealth for each in (net, ready)}) == 1
    assert [layer.training for layer in net] == [True, True, False, True]


@pytest.mark.filterwarnings("ignore::olps_gym.PriceWarning")
@settings(max_examples=200)
@given(*CASES)
def test_a_policy_earns_the_same_in_a_backtest_as_in_the_environment(seed, ragged, options):
    market = market_of(seed, ragged)
    env = PortfolioEnv(market, start=3, **options)
    mixing = np.random.default_rng(seed).normal(
        size=env.observation_space.shape + env.action_space.shape
    )

    def policy(observations):  # far outside the limits
        return np.sin(observations @ mixing)

    seen, wealth, ended = env.reset()[0], [], False
    while not ended:
        seen, _, terminated, truncated, info = env.step(policy(seen[None])[0])
        wealth.append(info["wealth"])
        ended = terminated or truncated
    tested = backtest(PolicyAgent(policy), market, start=3, **options).wealth
    np.testing.assert_allclose(np.asarray(tested)[: len(wealth)], wealth, rtol=1e-9)
