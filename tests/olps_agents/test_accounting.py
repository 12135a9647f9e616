"""The torch accounting against the environment's."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from olps_agents import accounting
from olps_agents.gradient import GradientTrainer, Rows
from olps_agents.networks import DirectNetwork
from olps_agents.settings import Settings
from olps_gym import Market, PortfolioEnv, synthetic

pytestmark = pytest.mark.filterwarnings("ignore:.*Prices resume")


def market_of(seed, ragged):
    prices = 50 * synthetic.noise(21, 5, volatility=0.05, seed=seed).relatives.cumprod()
    if ragged:
        prices = prices.mask(np.random.default_rng(seed).random(prices.shape) < 0.3)
    return Market.from_prices(prices.set_index(pd.bdate_range("2020", periods=21)), max_gap=1)


TERMS = st.fixed_dictionaries(
    {
        "floor": st.sampled_from([0.0, 0.1]),
        "cost": st.sampled_from([0.01, [0, 0.01, 0.02, 0, 0.05]]),
    }
).flatmap(
    lambda terms: st.sampled_from([terms, terms | {"cash": 0.1}, terms | {"cash": 0.0, "cap": 0.3}])
)


@given(st.integers(0, 10**6), st.booleans(), TERMS)
def test_any_actions_earn_the_same(seed, ragged, terms):
    env = PortfolioEnv(market_of(seed, ragged), **terms)
    env.reset()
    simulator, holdings = env.simulator, torch.tensor(env.holdings)
    limits, random = torch.tensor(simulator.limits), np.random.default_rng(seed)
    for relatives, status in zip(
        *map(torch.tensor, (simulator.relatives, simulator.status[:-1])), strict=True
    ):
        action = random.normal(0, random.choice([0, 0.1, 2]), len(holdings))
        weights = accounting.project(torch.tensor(action), holdings, status, limits)
        reward = accounting.log_growth(weights, holdings, relatives, limits)
        holdings = accounting.drift(weights, relatives)
        assert reward.item() == pytest.approx(env.step(action)[1], abs=1e-12)
        np.testing.assert_allclose(holdings, env.holdings, atol=1e-12)


@given(st.integers(0, 10**6), st.booleans(), TERMS, st.integers(0, 2))
def test_a_training_rollout_earns_what_the_policy_earns(seed, ragged, terms, delay):
    env = PortfolioEnv(market_of(seed, ragged), window=4, delay=delay, **terms)
    simulator, tables = env.simulator, env.simulator.tables
    torch.manual_seed(seed)
    network = DirectNetwork(env.layout, 4, 1).double()
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.1)
    rows = Rows(
        simulator.relatives, simulator.status, tables.returns, tables.extras, simulator.limits
    )
    trainer = GradientTrainer(network, rows, Settings(1, rollout=100), 1e-3)
    trained_on = trainer.roll_out(torch.zeros((1, 1), dtype=torch.long)).detach().flatten()

    observation, rewards = env.reset()[0], []
    for _ in range(len(env.market)):
        action = network.decide(
            torch.tensor(observation[None]).double(), torch.tensor(simulator.limits[0])
        )
        observation, reward, *_ = env.step(action[0].detach().numpy())
        rewards.append(reward)
    np.testing.assert_allclose(trained_on, rewards, atol=1e-7)  # the holdings are seen as float32


def test_the_projection_has_the_right_gradient():
    action = torch.tensor([0.9, 0.3, 0.25, -1.0, 0.5], dtype=torch.float64, requires_grad=True)
    holdings = torch.full((5,), 0.2, dtype=torch.float64, requires_grad=True)
    limits = torch.tensor([[0.05] * 5, [0.4] * 5, [0.0] * 5], dtype=torch.float64)
    status = torch.tensor([0, 0, 0, 0, 1])
    assert torch.autograd.gradcheck(
        lambda a, h: accounting.project(a, h, status, limits), (action, holdings)
    )
