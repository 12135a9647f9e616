import copy
import pickle
import warnings

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common.env_checker import check_env as check_with_sb3

from olps_gym import EpisodeError, InputError, Market, PortfolioEnv, Simplex, synthetic

pytestmark = pytest.mark.portable

IDS = [name for name in gym.registry if name.startswith("olps_gym/")]
LISTED_WARNINGS = ["We recommend you to use a symmetric and normalized Box action space"]


def test_every_bundled_market_has_an_id():
    assert len([name for name in IDS if name.endswith("-v0")]) == 10
    assert gym.make("olps_gym/tse-v0").action_space.shape == (88,)
    default = gym.make("olps_gym/Portfolio-v0").unwrapped
    assert (default.market.name, round(default.market.periods_per_year)) == ("sectors", 52)
    assert (default.terms.floor, default.terms.cost) == (0.05, 0.001)


@pytest.mark.parametrize(
    ("name", "options"),
    [(name, {}) for name in IDS]
    + [
        (
            IDS[0],
            {"episode_length": 20, "cash": 0.02, "cap": 0.4, "delay": 2, "observation": "bandit"},
        )
    ],
)
def test_both_checkers_pass(name, options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        check_env(gym.make(name, **options).unwrapped)
        check_with_sb3(gym.make(name, **options))
    # With shorts, the box reaches beyond [0, 1], and Gymnasium gives the same advice as SB3.
    shorts = bool(gym.make(name, **options).unwrapped.terms.short)
    listed = LISTED_WARNINGS + ["we recommend using a symmetric and normalized"] * shorts
    assert [str(w.message) for w in caught if not any(t in str(w.message) for t in listed)] == []


def test_an_action_in_the_space_reaches_a_corner():
    env, corner = PortfolioEnv(), np.array([0.8, 0.05, 0.05, 0.05, 0.05])
    env.reset()
    env.step(corner)
    assert corner in env.action_space
    assert (env.weights == corner).all()


@pytest.mark.parametrize(
    ("action", "words"),
    [
        ([0.2, np.nan, 0.2, 0.2, 0.2], "nan for Health care"),
        ([np.inf, 0, 0, 0, 0], "inf for Technology"),
        ([0.5, 0.5], r"shape \(5,\), not shape \(2,\)"),
        (np.ones((1, 5)), r"not shape \(1, 5\)"),
        (None, "not None"),
        ("buy", "must be numbers"),
    ],
)
def test_a_bad_action_changes_nothing(action, words):
    env = PortfolioEnv(delay=1)
    env.reset()
    env.step([1, 0, 0, 0, 0])
    twin = copy.deepcopy(env)
    with pytest.raises(InputError, match=words):
        env.step(action)
    np.testing.assert_equal(env.step(np.ones(5)), twin.step(np.ones(5)))


def test_the_end_truncates_and_further_steps_are_refused():
    env = PortfolioEnv(synthetic.noise(3))
    with pytest.raises(EpisodeError, match="reset"):
        env.step(np.ones(5))
    env.reset()
    assert [env.step(np.ones(5))[2:4] for _ in range(3)] == [(False, False)] * 2 + [(False, True)]
    with pytest.raises(EpisodeError, match="reset"):
        env.step(np.ones(5))


def test_only_ruin_terminates():
    prices = pd.DataFrame({"A": [10.0, 0, 0], "B": [20.0, 21, 22]})
    env = PortfolioEnv(Market.from_prices(prices), floor=0)
    env.reset()
    observation, reward, terminated, _, info = env.step([1, 0])
    assert terminated
    assert info["wealth"] == 0
    assert -np.inf < reward < -20
    assert observation in env.observation_space


def test_random_starts_are_seeded_and_cover_every_allowed_row():
    env = PortfolioEnv(synthetic.noise(12), start=3, episode_length=5)

    def starts(seed):
        return [env.reset(seed=seed)[1]["row"]] + [env.reset()[1]["row"] for _ in range(60)]

    assert starts(1) == starts(1) != starts(2)
    assert set(starts(1)) == {3, 4, 5, 6, 7}
    assert [env.step(np.ones(5))[3] for _ in range(5)] == [False] * 4 + [True]
    with pytest.raises(InputError, match="too few rows for episode_length 10"):
        PortfolioEnv(synthetic.noise(12), start=3, episode_length=10)


def test_reset_takes_a_start_and_holdings():
    env = PortfolioEnv()
    _, info = env.reset(options={"start": "2010", "holdings": [1, 0, 0, 0, 0]})
    assert env.market.dates[info["row"]] == pd.Timestamp("2010-01-08")
    assert env.holdings.tolist() == [1, 0, 0, 0, 0]
    with pytest.raises(InputError, match="sum to 1"):
        env.reset(options={"holdings": [0.5, 0, 0, 0, 0]})
    with pytest.raises(InputError, match="unknown reset option"):
        env.reset(options={"begin": 3})


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_goes_on_alike_and_apart(clone):
    env = PortfolioEnv(episode_length=10)
    env.reset(seed=0)
    env.step([1, 0, 0, 0, 0])
    twin = clone(env)
    np.testing.assert_equal(env.step([0, 1, 0, 0, 0]), twin.step([0, 1, 0, 0, 0]))
    np.testing.assert_equal(env.reset(), twin.reset())


def test_rendering_shows_the_holdings():
    frames = {}
    for mode in ("ansi", "rgb_array"):
        env = PortfolioEnv(render_mode=mode)
        env.reset()
        before = env.render()
        env.step([1, 0, 0, 0, 0])
        frames[mode] = before, env.render()
    assert "Technology      20.0%" in frames["ansi"][0]
    assert "1990-01-12" in frames["ansi"][1]
    assert (frames["rgb_array"][0] != frames["rgb_array"][1]).any()
    with pytest.raises(InputError, match="unknown render_mode"):
        PortfolioEnv(render_mode="human")


def test_simplex_samples_and_membership():
    space = Simplex(4, floor=0.1, cap=0.4, seed=0)
    batch = gym.vector.utils.batch_space(space, 500)
    draws = batch.sample()
    assert draws in batch
    assert all(draw in space for draw in draws)
    assert draws.std(axis=0).min() > 0.05
    for outside in ([0.3] * 4, [0.05, 0.35, 0.3, 0.3], [0.5, 0.2, 0.2, 0.1], [np.nan] * 4, "a"):
        assert outside not in space
    assert space == pickle.loads(pickle.dumps(space)) != Simplex(4, floor=0.1)
