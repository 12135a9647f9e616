"""Lists, baskets, generators and drawn terms, against an environment of the one market drawn."""

import copy
import pickle
import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from hypothesis import given, settings
from hypothesis import strategies as st

from olps_gym import (
    EpisodeError,
    InputError,
    LookAheadError,
    PortfolioEnv,
    PortfolioVectorEnv,
    Range,
    baskets,
    load_market,
    synthetic,
)
from olps_gym.synthetic import family

pytestmark = pytest.mark.portable

BARS = [synthetic.bounce(30, 6), synthetic.bounce(20, 4, seed=1)]
TERMS = {
    "cost": Range(0, 0.05),
    "floor": Range(0, 0.1),
    "cap": Range(0.6, 1),
    "cash": Range(0, 0.1),
}


def assert_plays_its_market(source, seed, drawn=(), **options):
    """Replay an episode on its market alone, under the terms that its observation shows."""
    env = PortfolioEnv(source, episode_length=6, **options, **dict(drawn))
    env.reset(seed=seed)
    seen, info = env.reset()
    market = source[info["market"]] if isinstance(source, list) else source(seed=info["market"])
    table = seen.reshape(len(env.terms.assets), -1)
    shown = dict(zip(env.feature_names, table[0].tolist(), strict=True))
    terms = {name: shown[name] / (100 if name in ("cost", "cash") else 1) for name in dict(drawn)}
    names = [name for name in env.feature_names if name in terms]
    alone = PortfolioEnv(market, **options, **terms, show_terms=names)
    own = [*range(market.n_assets), *range(env.simulator.market.n_assets, len(table))]
    np.testing.assert_allclose(
        table[own].ravel(), alone.reset(options={"start": info["row"]})[0], atol=1e-6
    )
    for action in np.random.default_rng(seed).normal(size=(6, len(table))):
        ours, theirs = env.step(action), alone.step(action[own])
        np.testing.assert_allclose(ours[0].reshape(table.shape)[own].ravel(), theirs[0], atol=1e-5)
        assert ours[1] == pytest.approx(theirs[1], abs=1e-7 if drawn else 1e-14)
        assert ours[4]["row"] == theirs[4]["row"]
    assert ours[3]


@settings(max_examples=60)
@given(
    st.sampled_from([BARS, baskets(BARS, 5), family(synthetic.bounce, periods=12)]),
    st.integers(0, 1000),
    st.sets(st.sampled_from(list(TERMS.items()))),
    st.fixed_dictionaries(
        {"window": st.integers(0, 9)},
        optional={
            "observation": st.just("bars"),
            "fill": st.just("open"),
            "capital": st.just(1e6),
            "delay": st.just(1),
            "reward": st.sampled_from(["luck-free-growth", "excess-growth"]),
        },
    ),
)
def test_an_episode_is_that_of_the_market_and_the_terms_drawn(source, seed, drawn, options):
    assert_plays_its_market(source, seed, drawn, **options)


@pytest.mark.parametrize(
    "options", [{}, {"cash": 0.3, "short": 0.5, "window": 3}, {"reward": "luck-free-growth"}]
)
@pytest.mark.parametrize(
    "source",
    [
        family(synthetic.planted, strength=Range(-0.3, 0.3), lag=Range(1, 5, integer=True)),
        family(synthetic.planted, assets=Range(2, 6, integer=True), periods=40),
        family(synthetic.switching, periods=99, stay=Range(0.5, 1), lags=Range(1, 3, integer=True)),
        family(synthetic.hidden_regimes, periods=99, drift=Range(0, 0.01)),
        family(synthetic.crashes, chance=Range(0.1, 0.5)),
        family(synthetic.kelly, win=Range(0.5, 0.6)),
        family(synthetic.lead_lag, volatility=Range(0.01, 0.02)),
        synthetic.noise,
    ],
)
def test_markets_that_are_drawn_at_once_are_those_of_their_seeds(source, options):
    assert_plays_its_market(source, 0, **options)


def test_signals_are_shown_in_the_order_asked_for():
    two = family(synthetic.signals, strength=(0.01, 0), persistence=(0.3, 0.9), names=("a", "b"))
    assert_plays_its_market(two, 0, asset_features=["b", "a"], window=0)


def test_a_drawn_delay_is_the_episodes_own():
    env, delays = PortfolioEnv(BARS[0], delay=Range(0, 2, integer=True), floor=0), set()
    for seed in range(12):
        delay = int(env.reset(seed=seed)[0][env.feature_names.index("delay")])
        corners = [env.step(np.eye(6)[0]) and env.weights[0] == 1 for _ in range(3)]
        assert corners.index(True) == delay
        delays.add(delay)
    assert delays == {0, 1, 2}


def test_markets_are_drawn_in_proportion_to_their_rows():
    envs = PortfolioVectorEnv(
        [synthetic.noise(n) for n in (100, 300)], num_envs=4000, episode_length=5
    )
    assert envs.reset(seed=0)[1]["market"].mean() == pytest.approx(0.75, abs=0.02)


def test_a_cost_by_name_may_name_the_assets_of_every_market():
    markets = [load_market("sectors")[:50], load_market("tech5")[-50:]]
    cost = {name: k / 1e3 for k, name in enumerate(markets[0].assets + markets[1].assets)}
    for source in (markets, baskets(markets, 3)):
        assert_plays = PortfolioEnv(source, cost=cost, floor=0)
        label = assert_plays.reset(seed=1)[1]["market"]
        market = source[label] if isinstance(source, list) else source(label)
        own = np.array([cost[name] for name in market.assets])
        fee = own / 2 @ abs(np.eye(len(own))[0] - 1 / len(own))
        assert assert_plays.step(np.eye(len(own))[0])[4]["fee"] == pytest.approx(fee)


def test_a_generators_memory_does_not_grow():
    envs = PortfolioVectorEnv(synthetic.planted, num_envs=64, episode_length=5)
    envs.reset(seed=0)
    actions, sizes = envs.action_space.sample(), []
    tracemalloc.start()
    for _ in range(2):
        seeds = {envs.step(actions)[4]["market"][0] for _ in range(300)}
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert len(seeds) >= 50
    assert sizes[1] - sizes[0] < 20_000


@pytest.mark.parametrize("twin_of", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_goes_on_alike_and_apart(twin_of):
    env = gym.make("olps_gym/Adapt-v1", episode_length=4)
    env.reset(seed=0)
    twin, action = twin_of(env), np.eye(5)[0]
    ahead = [twin.step(action)[1] for _ in range(4)], twin.reset()[1]
    assert ([env.step(action)[1] for _ in range(4)], env.reset()[1]) == ahead


def test_a_list_is_in_the_specs_json():
    env = gym.make("olps_gym/Portfolio-v0", market=BARS, episode_length=5)
    again = gym.make(EnvSpec.from_json(env.spec.to_json()))
    np.testing.assert_array_equal(env.reset(seed=3)[0], again.reset(seed=3)[0])


def test_rendering_shows_the_episodes_market():
    env = PortfolioEnv(["djia", "tech5"], render_mode="ansi")
    env.reset(options={"market": 1})
    assert env.render().startswith("tech5")
    assert len(env.render().splitlines()) == 6


def after_seed_0(other):
    return lambda seed: other() if seed else synthetic.noise(50, 3)


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (lambda: 1 / 0, "failed with seed 7: ZeroDivisionError"),
        (lambda: None, "failed with seed 7: it must return a Market"),
        (lambda: synthetic.noise(50, 4), "seed 7 .* 4 assets, and that of seed 0 only 3"),
        (lambda: synthetic.noise(500, 3).resample(5), "seed 7 .* frequencies"),
        (lambda: synthetic.noise(50, 2), "seed 7 .* features .* differ in A3"),
        (lambda: synthetic.noise(5, 3), "seed 7 .* too few rows"),
    ],
)
def test_a_bad_market_is_refused_with_its_seed(other, words):
    env = PortfolioEnv(after_seed_0(other), episode_length=9, market_features=lambda m: m.relatives)
    env.reset(options={"market": 0})
    with pytest.raises(InputError, match=words):
        env.reset(options={"market": 7})
    with pytest.raises(EpisodeError):
        env.step(np.zeros(3))


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: family(synthetic.planted, strength=Range(0, 2)), "strength must be from"),
        (lambda: family(synthetic.planted, lag=Range(1, 5)), "lag must be a whole number"),
        (lambda: family(synthetic.planted, strenght=1).sample, "strenght"),
        (lambda: PortfolioEnv(floor=Range(0, 0.3)), "floor 0.3 leaves nothing"),
        (lambda: PortfolioEnv(window=Range(1, 3)), "only terms can be drawn"),
        (lambda: PortfolioEnv(delay=Range(0, 2)), "needs integer=True"),
        (lambda: PortfolioEnv(short=Range(0, 1)), "must begin above 0"),
        (lambda: PortfolioEnv([synthetic.noise, "djia"]), "a list holds markets"),
        (lambda: PortfolioEnv("djia", reward="luck-free-growth"), "djia has none"),
        (lambda: PortfolioEnv(BARS).reset(options={"market": 2}), "market must be from 0 to 1"),
        (lambda: baskets("djia", 31), "assets must be from 1 to 30"),
    ],
)
def test_bad_settings_are_refused(build, words):
    with pytest.raises(InputError, match=words):
        build()


def test_a_generators_features_are_checked_and_never_see_its_answers():
    with pytest.raises(LookAheadError):
        PortfolioEnv(synthetic.noise, asset_features=lambda m: m.relatives - m.relatives.mean())
    shown = []
    PortfolioEnv(synthetic.planted, asset_features=lambda m: shown.append(m) or m.relatives).reset()
    assert {(m.expected, m.optimum, m.process) for m in shown} == {(None, None, None)}
