"""`direct` finds no significant signal in noise, however that is repeated."""

import numpy as np
import pytest

from olps_agents import train
from olps_agents.direct.repeats import repeated
from olps_gym import Market, load_market, synthetic


def t_of(markets, **terms):
    agent = train("direct", markets, cost=0, steps=1, window=2, members=3, **terms)
    return [each.t for each in agent.description.evidence.parts.values()]


def rounded(market):
    prices = np.round(50 * np.vstack([np.ones(5), market.values.cumprod(axis=0)]), 2)
    return Market.from_relatives(prices[1:] / prices[:-1])


@pytest.mark.slow
@pytest.mark.parametrize(
    "copies",
    [
        lambda m: m,
        lambda m: [m, m[200:], m[:600]],
        lambda m: [m, synthetic.bootstrap(m, seed=1)],
        lambda m: [m, rounded(m)[250:]],
    ],
    ids=["alone", "overlapping", "bootstrap", "rounded"],
)
def test_no_model_has_skill_on_noise_or_its_copies(copies):
    found = [t_of(copies(synthetic.noise(800, seed=seed))) for seed in range(10)]
    assert np.mean(found, axis=0).max() < 0.7


def test_a_fair_lottery_is_no_edge():
    found = []
    for random in map(np.random.default_rng, range(4)):
        returns = random.normal(0, 0.01, (3000, 5))
        returns[:, 0] += 3 * (random.random(3000) < 0.002) - 0.006
        found.append(t_of(Market.from_relatives(1 + returns), floor=0, short=1))
    assert np.mean(found, axis=0).max() < 1


def test_the_weight_of_a_forecast_changes_little_with_a_week_or_a_seed():
    market = synthetic.planted(1000, strength=-0.055, seed=3)
    agents = [train("direct", market[: 800 + 5 * k], steps=1, window=2, seed=k) for k in range(4)]
    trusts = [each.description.evidence.parts["shared"].trust for each in agents]
    assert 0.1 < min(trusts) < max(trusts) < 1 and abs(np.diff(trusts)).max() < 0.2


def test_a_copy_is_known_by_its_rows_or_by_its_assets():
    first, other = 1 + 0.01 * np.random.default_rng(0).normal(size=(2, 100, 4))
    basket = np.column_stack([other[:, :3], first[:, 0]])
    expected = np.zeros((300, 4), bool)
    expected[100:200, 3] = expected[200:] = True
    found = repeated(np.concatenate([first, basket, first[::-1, ::-1]]))
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    "market", [synthetic.kelly(500), load_market("tse")[:600]], ids=["coin", "ticks"]
)
def test_what_recurs_by_chance_is_no_copy(market):
    assert not repeated(market.values).any()
