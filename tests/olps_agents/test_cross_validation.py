"""`direct` finds no significant signal in noise, however that is repeated."""

import numpy as np
import pytest

from olps_agents import train
from olps_agents.direct.repeats import repeated
from olps_gym import load_market, synthetic


def test_a_memory_does_not_give_the_held_out_rows_away():
    found = [
        train("direct", synthetic.noise(800, seed=seed), cost=0, seed=seed).description.evidence
        for seed in range(10)
    ]
    assert np.mean([each.added_t for each in found]) < 0.7


@pytest.mark.parametrize(
    "copies",
    [lambda m: [m, m[200:], m[:600]], lambda m: [m, synthetic.bootstrap(m, seed=1)]],
    ids=["overlapping", "bootstrap"],
)
def test_copies_of_noise_are_not_significant(copies):
    agent = train("direct", copies(synthetic.noise(800, seed=7)))
    assert agent.training_note.startswith("does not bet")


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
