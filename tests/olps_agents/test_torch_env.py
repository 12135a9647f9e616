"""The torch accounting against the compiled step, and its gradients against finite differences."""

import copy
import pickle
import sys

import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import olps_agents
from array_cases import CASES, EVERY_PERIOD, assert_records_every_step, market_of, one_of
from devices import NEEDS_GPU, ON_EACH_DEVICE
from olps_agents import TorchEnv
from olps_agents.migration.ensemble import Ensemble
from olps_agents.networks.own import OwnNetwork
from olps_agents.networks.rollout import AttentionNetwork, EiieNetwork
from olps_agents.trainers.rollouts import Rollouts
from olps_gym import (
    EpisodeError,
    InputError,
    PortfolioEnv,
    PortfolioVectorEnv,
    Range,
    baskets,
    functional,
    synthetic,
)
from olps_gym.portfolio.problem import Conditions

pytestmark = pytest.mark.filterwarnings("ignore::olps_gym.PriceWarning")


def assert_same(ours, theirs, tolerance=1e-10):
    np.testing.assert_allclose(torch.as_tensor(ours).cpu(), theirs, tolerance, tolerance)


def play_both(market, seed, draw, steps, device="cpu", **options):
    theirs = PortfolioVectorEnv(market, num_envs=4, autoreset_mode="SameStep", **options)
    ours = TorchEnv(market, 4, dtype=torch.float64, device=device, **options)
    assert_same(ours.reset(seed=seed)[0].float(), theirs.reset(seed=seed)[0], 1e-6)
    ruins = 0
    for _ in range(steps):
        actions = draw((4, len(ours.terms.assets)))
        (seen, *mine, info), (shown, *other, their_info) = ours.step(actions), theirs.step(actions)
        assert_same(seen, shown, 1e-6)  # the compiled observation is float32
        for one, two in zip(mine, other, strict=True):
            assert_same(one, two)
        for key in ("wealth", "turnover", "fee", "row"):
            assert_same(info[key], their_info[key])
        assert_same(ours.holdings, theirs.holdings)
        assert_same(ours.weights, theirs.weights)
        for i in np.flatnonzero(other[1] | other[2]):
            assert_same(info["final_obs"][i], their_info["final_obs"][i], 1e-6)
            for key in ("wealth", "turnover", "fee"):
                assert_same(info["final_info"][key][i], their_info["final_info"][key][i])
        ruins += other[1].sum()
    return ruins


@ON_EACH_DEVICE
@given(*CASES, st.sampled_from(EVERY_PERIOD))
def test_it_equals_the_compiled_step(device, seed, ragged, options, reward):
    random = np.random.default_rng(seed)

    def draw(shape):
        return random.normal(0, random.choice([0, 0.1, 2, 1e200], (4, 1)), shape)

    options |= {"reward": reward, "window": seed % 3, "episode_length": 7}
    play_both(market_of(seed, ragged), seed, draw, 10, device, **options)


@pytest.mark.parametrize("fill", ["close", "open"])
def test_ruin_is_the_same_and_has_finite_gradients(fill):
    market = synthetic.bounce(40, volatility=0.2)
    options = {"short": 20, "fill": fill, "capital": 1e3, "episode_length": 9}
    random = np.random.default_rng(0)
    assert play_both(market, 0, lambda shape: random.normal(0, 9, shape), 20, **options) > 3
    envs = TorchEnv(market, 4, **options)
    actions = torch.tensor(random.normal(0, 9, (20, 4, 5)), requires_grad=True)
    envs.reset(seed=0)
    sum(envs.step(action)[1].sum() for action in actions).backward()
    assert actions.grad.isfinite().all()


@ON_EACH_DEVICE
@settings(max_examples=40)
@given(*CASES, st.sampled_from(EVERY_PERIOD))
def test_gradients_equal_finite_differences(device, seed, ragged, options, reward):
    options |= {"reward": reward, "episode_length": 5, "device": device}
    envs = TorchEnv(market_of(seed, ragged), 2, dtype=torch.float64, **options)
    random, shape = np.random.default_rng(seed), (6, 2, len(envs.terms.assets))
    actions = torch.tensor(random.normal(0.2, 0.3, shape), requires_grad=True)
    direction = torch.tensor(random.normal(size=shape))

    def total(actions):
        envs.reset(seed=seed)
        steps = [envs.step(action) for action in actions]
        return sum(rewards.sum() + seen.sin().sum() / 10 for seen, rewards, *_ in steps)

    total(actions).backward()
    with torch.no_grad():
        slope = (total(actions + 1e-7 * direction) - total(actions - 1e-7 * direction)) / 2e-7
    assert float((actions.grad * direction).sum()) == pytest.approx(float(slope), 1e-5, 1e-6)


@pytest.mark.parametrize("terms", [{}, {"capital": 1e7, "participation": 0.1, "short": 0.3}])
def test_a_trade_of_nothing_has_a_gradient(terms):
    envs = TorchEnv(market_of(0, False), 2, **terms)
    envs.reset()
    action = envs.holdings.requires_grad_()
    _, rewards, _, _, info = envs.step(action)
    rewards.sum().backward()
    assert info["turnover"].max() < 1e-6
    assert action.grad.isfinite().all()
    assert action.grad.any()


@pytest.mark.parametrize(("cut", "length"), [(False, 9), (True, 9), (False, 2)])
def test_a_gradient_reaches_back_to_the_episodes_start_or_a_detach(cut, length):
    envs = TorchEnv(market_of(0, False), 1, episode_length=length, reward="variance-penalty")
    envs.reset(seed=0)
    first = torch.tensor([[0.3, 0.1, 0.2, 0.2, 0.2]], requires_grad=True)
    later = torch.full((1, 5), 0.2, requires_grad=True)
    envs.step(first)
    if cut:
        assert not envs.detach().requires_grad
    envs.step(later)
    envs.step(later)[1].backward()
    assert (first.grad is not None and bool(first.grad.any())) == (not cut and length > 2)


class Flat(torch.nn.Linear):
    def __init__(self, features):
        super().__init__(features, 1)

    def forward(self, table):
        return super().forward(table).squeeze(-1)


NETWORKS = [
    lambda env: Ensemble(env.layout, 4, 1),
    lambda env: EiieNetwork(env.layout, 4),
    lambda env: AttentionNetwork(env.layout, 4),
    lambda env: OwnNetwork(env.layout, Flat, len(env.terms.assets)),
]


@settings(max_examples=60)
@given(*CASES, st.sampled_from(NETWORKS))
def test_a_training_rollout_earns_what_the_policy_earns(seed, ragged, options, build):
    env = PortfolioEnv(market_of(seed, ragged), window=4, **options)
    torch.manual_seed(seed)
    network = build(env).double()
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.1)
    trained_on = (
        Rollouts(network, env._episodes, 1, len(env.market), 0).play()[0].detach().flatten()
    )

    observation, rewards = env.reset()[0], []
    limits = Conditions(env.terms.constraints())
    for _ in range(len(env.market)):
        table = observation.astype(np.float64).reshape(len(env.holdings), -1)
        is_plain = np.isclose(table[:, -1], env.holdings, atol=1e-5)
        table[is_plain, -1] = env.holdings[is_plain]  # as in training, without float32's rounding
        action = network.decide(torch.tensor(table.reshape(1, -1)), limits)
        observation, reward, *_ = env.step(action[0].detach().numpy())
        rewards.append(reward)
    np.testing.assert_allclose(trained_on.log(), rewards, atol=1e-7)  # it sees float32 orders


@ON_EACH_DEVICE
def test_single_precision_stays_close(device):
    options = {"short": 0.3, "fill": "open", "capital": 1e7, "participation": 0.1, "delay": 1}
    single = TorchEnv(market_of(3, True), 8, device=device, episode_length=9, **options)
    double = TorchEnv(market_of(3, True), 8, dtype=torch.float64, episode_length=9, **options)
    single.reset(seed=0), double.reset(seed=0)
    for actions in np.random.default_rng(0).normal(size=(20, 8, 5)):
        seen, rewards, *_ = single.step(actions)
        assert (seen.dtype, rewards.device.type) == (torch.float32, device)
        assert_same(rewards, double.step(actions)[1], 1e-5)


def test_bad_input_changes_nothing():
    envs = TorchEnv(market_of(0, False), 2)
    with pytest.raises(EpisodeError, match="reset"):
        envs.step(torch.zeros(2, 5))
    before = envs.reset()[0]
    with pytest.raises(InputError, match=r"shape \(2, 5\)"):
        envs.step(torch.zeros(5))
    assert torch.equal(envs.detach(), before)
    with pytest.raises(InputError, match="built-in rewards"):
        TorchEnv(reward=lambda period: 0.0)


@pytest.mark.parametrize("short", [0, 0.3])
def test_an_action_that_keeps_the_floor_is_still_held_to_the_cap(short):
    env = PortfolioEnv(synthetic.noise(10, 4), cap=0.4, floor=0, short=short, cost=0)
    network = OwnNetwork(env.layout, Flat, 4).double()
    network.decide = lambda *_: torch.tensor([[0.7, 0.1, 0.1, 0.1]], dtype=torch.float64)
    growth = Rollouts(network, env._episodes, 1, 1, 0).play()[0]
    assert growth.item() == pytest.approx(env.market.values[0] @ [0.4, 0.2, 0.2, 0.2])


MANY = [
    lambda seed: [market_of(seed, True), market_of(seed + 1, False).with_columns([0, 1, 2, 3])],
    lambda seed: baskets([market_of(seed, True), market_of(seed + 1, False)], 4),
    lambda seed: synthetic.family(synthetic.bounce, periods=20),
]
DRAWN = st.tuples(
    one_of({"floor": Range(0, 0.1)}, {"short": Range(0.1, 1), "borrow": Range(0, 0.5)}),
    one_of({"cost": Range(0, 0.05)}),
    one_of({"cash": Range(0, 0.1), "cap": Range(0.3, 0.6)}),
    one_of({"delay": Range(0, 2, integer=True)}),
    one_of({"fill": "open"}),
    one_of({"capital": Range(1e5, 1e7, log=True), "participation": 0.1}),
).map(lambda parts: {key: value for part in parts for key, value in part.items()})


@ON_EACH_DEVICE
@settings(max_examples=40)
@given(st.integers(0, 10**6), st.sampled_from(MANY), DRAWN)
def test_many_markets_equal_the_compiled_step(device, seed, many, options):
    draw = np.random.default_rng(seed).standard_normal
    play_both(many(seed), seed, draw, 10, device, window=2, episode_length=3, **options)


def test_a_built_in_family_equals_the_compiled_step():
    family = synthetic.family(synthetic.signals, persistence=Range(0, 0.9))
    options = {"asset_features": "signal", "reward": "luck-free-growth", "episode_length": 3}
    play_both(family, 0, np.random.default_rng(0).standard_normal, 20, **options)


def test_an_action_that_is_not_finite_is_named_and_harms_no_other():
    envs, good = TorchEnv(market_of(0, False), 2), torch.tensor([[1.0, 0, 0, 0, 0]] * 2)
    envs.reset(seed=0)
    expected = envs.step(good)[1]
    envs.reset(seed=0)
    actions = torch.tensor([[1.0, 0, 0, 0, 0], [0, 0, torch.nan, 0, 0]], requires_grad=True)
    seen, rewards, _, _, info = envs.step(actions)
    rewards[0].backward()
    assert (rewards[0], rewards[1].isnan(), info["turnover"][1]) == (expected[0], True, 0)
    assert info["not_finite"].tolist() == [False, True]
    assert seen.isfinite().all()
    assert actions.grad.isfinite().all()


@ON_EACH_DEVICE
def test_gymnasium_records_its_episodes(device):
    envs = TorchEnv("djia", 3, episode_length=4, device=device)
    envs = gym.wrappers.vector.RecordEpisodeStatistics(envs)
    envs.reset(seed=0)
    actions = torch.rand(3, 30, requires_grad=True)
    steps = [envs.step(actions) for _ in range(4)]
    total, info = sum(step[1] for step in steps), steps[-1][4]
    assert (type(total), total.requires_grad) == (torch.Tensor, True)
    assert_same(info["episode"]["r"], total.detach().cpu(), 1e-6)
    assert info["episode"]["l"].tolist() == [4] * 3


def test_a_copy_goes_on_alike():
    envs, actions = TorchEnv(synthetic.planted, 2, episode_length=2), torch.rand(2, 5)
    envs.reset(seed=0)
    twin = pickle.loads(pickle.dumps(envs))
    for _ in range(7):
        assert torch.equal(envs.step(actions)[0], twin.step(actions)[0])


EVERY_TERM = {"short": 0.3, "fill": "open", "capital": 1e7, "participation": 0.1, "delay": 1}


@pytest.mark.slow
@ON_EACH_DEVICE
@pytest.mark.parametrize(
    ("market", "options", "backend"),
    [
        (market_of(1, True), EVERY_TERM, "aot_eager"),
        (synthetic.planted, {"cost": Range(0, 0.01)}, "aot_eager"),
        (market_of(1, False), {}, "inductor"),
    ],
)
def test_the_step_compiles_whole_and_is_the_same(device, market, options, backend):
    torch.compiler.reset()
    options = options | {"episode_length": 2, "window": 2, "device": device}
    plain, other = (TorchEnv(market, 3, **options) for _ in range(2))
    plain.reset(seed=0), other.reset(seed=0)
    step = torch.compile(other.step, fullgraph=True, backend=backend)
    for actions in torch.rand(5, 2, 3, 5):  # five episodes, of which a generator draws two ahead
        slopes = []
        for play in (plain.step, step):
            given = actions.clone().requires_grad_()
            steps = [play(each) for each in given]
            sum(each[1].sum() for each in steps).backward()
            slopes.append((given.grad, steps[-1][0].detach(), steps[-1][4]["final_obs"].detach()))
        torch.testing.assert_close(*slopes, atol=1e-5, rtol=1e-4)
        plain.detach(), other.detach()


def test_off_the_cpu_a_step_reads_no_tensor(monkeypatch):
    envs, twin = (TorchEnv(market_of(1, True), 3, episode_length=3, **EVERY_TERM) for _ in range(2))
    envs.reset(seed=0), twin.reset(seed=0)
    envs._on_cpu, actions = False, torch.rand(3, 5)
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    with monkeypatch.context() as patch:
        for name in ("__bool__", "item", "tolist", "numpy", "nonzero"):
            patch.setattr(torch.Tensor, name, pytest.fail)
        seen = [envs.step(actions)[0] for _ in range(40)]
    seen += [envs.step(actions)[0] for _ in range(60)]  # for these it must draw more episodes
    assert torch.equal(torch.stack(seen), torch.stack([twin.step(actions)[0] for _ in range(100)]))


@NEEDS_GPU
@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
@settings(max_examples=20)
@given(*CASES)
def test_a_step_never_waits_for_the_gpu(seed, ragged, options):
    envs = TorchEnv(market_of(seed, ragged), 3, episode_length=3, device="cuda", **options)
    envs.reset(seed=0)
    actions = torch.rand(envs.action_space.shape, device="cuda")
    torch.cuda.set_sync_debug_mode("error")
    try:
        rewards = [envs.step(actions)[1] for _ in range(7)]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert torch.stack(rewards).isfinite().all()


def test_without_jax_the_way_out_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnax", None)
    with pytest.raises(InputError, match="its jax extra"):
        olps_agents.JaxEnv()


@pytest.mark.parametrize("kind", ["torch", "numpy"])
def test_gymnasium_records_every_step_of_later_episodes(kind):
    assert_records_every_step(kind)


@pytest.mark.parametrize("market", ["djia", synthetic.planted])
@pytest.mark.parametrize(
    ("seed", "options"), [(None, {}), (7, {}), (7, {"start": 30, "holdings": {"A1": 1}})]
)
def test_a_reset_mask_begins_the_episodes_that_the_numpy_batch_begins(market, seed, options):
    theirs = PortfolioVectorEnv(market, num_envs=3, autoreset_mode="SameStep", episode_length=4)
    ours = TorchEnv(market, 3, dtype=torch.float64, episode_length=4)
    options = options and options | {"holdings": {ours.terms.assets[0]: 1}}
    with pytest.raises(EpisodeError, match="first reset"):
        ours.reset(options={"reset_mask": np.array([True, False, True])})
    ours.reset(seed=0), theirs.reset(seed=0)
    random = np.random.default_rng(0)
    for mask in ([0, 1, 0], [1, 1, 1], [0, 0, 0], [1, 0, 1], [1, 0, 1], [0, 1, 1]):
        for actions in random.random((3, 3, len(ours.terms.assets))):
            assert_same(ours.step(actions)[1], theirs.step(actions)[1])
        given = {"seed": seed, "options": options | {"reset_mask": np.array(mask, bool)}}
        assert_same(ours.reset(**given)[0], theirs.reset(**given)[0], 1e-6)
        assert_same(ours.holdings, theirs.holdings)
        assert_same(ours.weights, theirs.weights)


WIDE = [
    {},
    {"observation": "bars", "delay": 1, "cap": 0.1},
    {"short": 1, "cash": 0, "exposure": 0, "window": 3}
    | {"groups": {f"A{k + 1}": k % 4 for k in range(23)}, "group_cap": 0.05},
]


@pytest.mark.parametrize("options", WIDE)
def test_a_wide_market_has_the_same_observations_and_gradients_every_way(options):
    market = synthetic.bounce(40, 23)
    batch = PortfolioVectorEnv(market, num_envs=3, episode_length=9, **options)
    actions = np.random.default_rng(0).normal(0, 0.1, batch.action_space.shape).astype(np.float32)
    batch.reset(seed=0)
    gradients = []
    can_compile = torch.__version__ >= "2.5"  # 2.4 cannot trace a named tuple's properties
    for way in ("eager", *["compiled"] * can_compile, "func"):
        envs = TorchEnv(market, 3, episode_length=9, **options)
        envs.reset(seed=0)
        step = envs.step
        if way == "compiled":
            step = torch.compile(step, fullgraph=True, backend="aot_eager")

        def loss(action, step=step):
            seen, reward, *_ = step(action)
            return (seen**2).sum() + 100 * reward.sum(), seen

        if way == "func":
            rules, tables, accounts = envs._markets.rules, envs._markets.tables, envs._accounts

            def pure(action, given=(rules, tables), accounts=accounts):
                after, outcome = functional.step(*given, accounts, action)
                return functional.observe(*given, after), outcome.reward

            gradient, seen = torch.func.grad(loss, has_aux=True)(torch.tensor(actions), pure)
        else:
            total, seen = loss(action := torch.tensor(actions, requires_grad=True))
            (gradient,) = torch.autograd.grad(total, action)
        gradients.append(gradient)
        expected = copy.deepcopy(batch).step(actions)[0]
        np.testing.assert_allclose(seen.detach(), expected, atol=1e-5)
        np.testing.assert_allclose(gradient, gradients[0], atol=1e-4)
    assert gradients[0].abs().max() > 0.01
