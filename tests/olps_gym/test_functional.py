"""The pure functions in NumPy and torch, against the compiled step under every option."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from array_cases import CASES, assert_equals_compiled, market_of
from olps_gym import InputError, Range, functional, synthetic
from olps_gym.envs.rewards import NAMES

pytestmark = pytest.mark.filterwarnings("ignore::olps_gym.PriceWarning")


def player(market, like, convert, options):
    rules, tables = functional.prepare(market, like, **options)
    accounts = functional.reset(rules, tables, convert(np.array(3)), convert(np.array(len(market))))

    def step(action):
        nonlocal accounts
        accounts, step = functional.step(rules, tables, accounts, convert(action))
        return functional.observe(rules, tables, accounts), step.reward, accounts.wealth

    return step


@pytest.mark.parametrize("convert", [np.asarray, torch.tensor])
@given(*CASES, st.sampled_from(NAMES))
def test_it_equals_the_compiled_step(convert, seed, ragged, options, reward):
    market, options = market_of(seed, ragged), options | {"reward": reward, "window": seed % 3}
    assert_equals_compiled(
        player(market, convert(np.zeros(1)), convert, options), market, seed, options
    )


@settings(max_examples=30)
@given(
    st.integers(0, 10**6),
    st.sampled_from([{}, {"cap": 0.1}, {"short": 0.5}, {"short": 1, "cap": 0.2, "cash": 0.0}]),
    st.sampled_from([{}, {"capital": 1e8, "participation": 0.1}]),
)
def test_so_does_a_market_that_is_wide_enough_to_be_sorted(seed, limits, size):
    market, options = synthetic.bounce(14, 23, seed=seed), limits | size
    assert_equals_compiled(player(market, np.zeros(1), np.asarray, options), market, seed, options)


def test_it_imports_neither_torch_nor_jax():
    code = "import sys, olps_gym.functional; sys.exit(bool({'torch', 'jax'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("options", "words"),
    [({"reward": abs}, "only the built-in rewards"), ({"cost": Range(0, 0.1)}, "fixed terms")],
)
def test_what_cannot_be_pure_is_refused(options, words):
    with pytest.raises(InputError, match=words):
        functional.prepare("djia", np.zeros(1), **options)
