"""Cutting off later rows changes nothing earlier, and prices without a drift make nobody rich."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from sb3_contrib import RecurrentPPO

import olps_agents
import olps_baselines
from olps_gym import (
    InputError,
    LookAheadError,
    Market,
    PortfolioEnv,
    audit,
    backtest,
    load_market,
    most_traded,
    next_weights,
)
from olps_gym.markets.status import TRADABLE

pytestmark = pytest.mark.filterwarnings("ignore")

ASSETS = ["A", "B", "C", "D", "E"]
GROUPS = dict(zip(ASSETS, "yxxzx", strict=True))
HONEST = [n for n in olps_baselines.names() if not getattr(olps_baselines.make(n), "hindsight", 0)]


def ragged_bars(seed, rows=150, weekends=False):
    """Return bars without drift, with halts, late listings, delistings and total losses.

    With `weekends`, A trades every day and the others do not.
    """
    random, shape, sigma, ruin = np.random.default_rng(seed), (rows, len(ASSETS)), 0.03, 0.002
    night, day = np.exp(random.normal(-(sigma**2) / 2, sigma, (2, *shape)))
    day[:, 2:] *= (random.random(shape)[:, 2:] > ruin) / (1 - ruin)
    close = 50 * np.cumprod(night * day, axis=0)
    opening = np.vstack([np.full(len(ASSETS), 50.0), close[:-1]]) * night
    high, low = np.maximum(opening, close) * 1.01, np.minimum(opening, close) * 0.99
    volume = random.lognormal(9, 1, shape)
    opening[random.random(shape) < 0.05] = np.nan

    dates = pd.date_range("2021-01-04", periods=rows, freq="D" if weekends else "B")
    missing = random.random(shape) < 0.02
    for asset in range(1, len(ASSETS)):
        for begin in random.integers(rows, size=2):
            missing[begin : begin + random.integers(1, 15), asset] = True
    missing[:, 1:] |= (dates.day_of_week > 4)[:, None]
    missing[: random.integers(rows // 3), 1] = missing[random.integers(5, 2 * rows) :, 2] = True
    missing[1:] |= np.logical_or.accumulate((close == 0) & ~missing)[:-1]
    missing[:, 0] = False
    fields = {"Open": opening, "High": high, "Low": low, "Close": close, "Volume": volume}
    tables = {k: pd.DataFrame(v, dates, ASSETS).mask(missing) for k, v in fields.items()}
    return pd.concat(tables, axis=1)


@st.composite
def terms(draw):
    chosen = {
        "cost": draw(st.sampled_from([0, 0.002])),
        "delay": draw(st.sampled_from([0, 0, 1, 2])),
        "fill": draw(st.sampled_from(["close", "open"])),
    }
    chosen |= draw(st.sampled_from([{}, {"cash": 0.02}, {"cash": 0.0, "cap": 0.4}]))
    chosen |= draw(st.sampled_from([{}, {"floor": 0}, {"short": 0.3}]))
    chosen |= draw(st.sampled_from([{}, {"groups": GROUPS, "group_cap": {"x": 0.45}}]))
    if "cash" in chosen:
        chosen |= draw(st.sampled_from([{}, {"exposure": (0.5, 0.8)}]))
    return chosen | draw(
        st.sampled_from([{}, {"capital": 1e5}, {"capital": 1e6, "participation": 0.1}])
    )


class Remembers:
    """Depends on all that it was ever shown, and keeps its observations."""

    def reset(self, view):
        self.seen, self.memory = [], 0.0

    def act(self, view):
        self.seen.append(view.observation.copy())
        table = view.observation.reshape(len(view.weights), -1)
        self.memory = 0.9 * self.memory + table.sum(axis=1) / 20 + view.waiting.sum(axis=0)
        return view.weights if view.period % 7 == 3 else view.project(np.sin(self.memory))


def momentum(market):
    return market.original.relatives.rolling(3).mean()


def winners(market):
    return (market.relatives.rolling(5).mean().rank(axis=1, pct=True) > 0.4).assign(A=True)


@settings(max_examples=80)
@given(
    seed=st.integers(0, 10**6),
    cut=st.integers(70, 149),
    every=st.sampled_from([None, "W-FRI", "W", "ME", 3]),
    max_gap=st.sampled_from([None, None, 0, 5]),
    weekends=st.booleans(),
    universe=st.sampled_from([None, None, most_traded(3), winners]),
    options=terms(),
    name=st.sampled_from(HONEST),
)
def test_a_run_on_the_first_rows_is_the_start_of_the_run_on_all(
    seed, cut, every, max_gap, weekends, universe, options, name
):
    bars = ragged_bars(seed, weekends=weekends)
    cut -= cut % 3 * (every == 3)  # every third close is counted back from the last
    part, whole = (load_market(x, max_gap=max_gap, universe=universe) for x in (bars[:cut], bars))
    options = options if universe is None else {"cash": 0.0} | options
    if every is not None:
        part, whole = part.resample(every), whole.resample(every)
    count = len(part) - (every is not None)  # the cut may end a period early
    assume(count > 0)
    assert list(part.closes[: count + 1]) == list(whole.closes[: count + 1])
    np.testing.assert_array_equal(part.status[: count + 1], whole.status[: count + 1])

    early, late = Remembers(), Remembers()
    shown = {"observation": "bars", "window": 3, "asset_features": momentum}
    for one, other, more in ((early, late, shown), (*map(olps_baselines.make, [name] * 2), {})):
        first, second = (
            backtest(one, part, **options, **more),
            backtest(other, whole, **options, **more),
        )
        for array in ("orders", "held", "wealth"):
            ours, theirs = (np.asarray(getattr(run, array))[:count] for run in (first, second))
            np.testing.assert_array_equal(ours, theirs)
    np.testing.assert_array_equal(early.seen[:count], late.seen[: len(early.seen[:count])])


def assert_gives_the_next_order(agent, market, row, start, options, given_start=None):
    run = backtest(agent, market, start=start, **options)
    assume(not run.ruined)
    table = next_weights(agent, market[:row], start=given_start, **options)
    order = run.orders[row - start]
    held = backtest(agent, market[:row], start=start, **options).final_holdings
    np.testing.assert_array_equal(table["holding"], held)
    if options.get("fill", "close") == "close" and not options.get("delay"):
        expected = run.held[row - start]
    else:  # the fill is not known yet, so compare with the same order filled at once
        capital = (
            {"capital": options["capital"] * run.wealth.iloc[row - start - 1]}
            if "capital" in options
            else {}
        )
        at_once = options | {"fill": "close", "delay": 0} | capital
        expected = backtest(Orders(order), market, start=row, holdings=held, **at_once).held[0]
    np.testing.assert_allclose(table["target"], expected, atol=1e-12)


class Orders:
    def __init__(self, order):
        self.order = order

    def reset(self, view):
        pass

    def act(self, view):
        return view.weights if np.isnan(self.order[0]) else self.order


@pytest.mark.parametrize("name", [*HONEST, "a state of its own"])
@settings(max_examples=4)
@given(
    seed=st.integers(0, 10**6),
    row=st.integers(8, 25),
    start=st.sampled_from([0, 5]),
    every=st.sampled_from([1, 2, "W-FRI"]),
    options=terms(),
)
def test_next_weights_is_the_backtests_next_order(name, seed, row, start, every, options):
    market = load_market(ragged_bars(seed + len(name))).resample(every)[: row + 2]
    agent = olps_baselines.make(name) if name in HONEST else Remembers()
    assert_gives_the_next_order(agent, market, row, start, options, start or None)


def recurrent_ppo(rows, options):
    env = olps_agents.PortfolioVecEnv(rows, 2, episode_length=16, **options)
    model = RecurrentPPO("MlpLstmPolicy", env, n_steps=16, batch_size=32, n_epochs=1, seed=0)
    model.policy.action_net.weight.data *= 100  # so that its memory shows in its weights
    return olps_agents.SB3Agent(model.learn(32))


def with_a_memory(features):
    from torch import nn

    class Recurrent(nn.Module):
        def __init__(self):
            super().__init__()
            self.cell, self.head = nn.GRUCell(features, 4), nn.Linear(4, 1)

        def forward(self, table, memory):
            memory = self.cell(table.flatten(0, 1), memory)
            return self.head(memory).view(table.shape[:2]), memory

    return Recurrent()


LEARNERS = {
    "direct": lambda rows, o: olps_agents.train("direct", rows, steps=5, **o),
    "online": lambda rows, o: olps_agents.train("direct", rows, steps=5, online=True, **o),
    "memory": lambda rows, o: olps_agents.train(
        "direct", rows, steps=5, network=with_a_memory, **o
    ),
    "ppo": lambda rows, o: olps_agents.train("ppo", rows, steps=640, **o),
    "recurrent-ppo": recurrent_ppo,
}


@pytest.mark.parametrize("learner", LEARNERS)
@settings(max_examples=3)
@given(seed=st.integers(0, 10**6), row=st.integers(65, 140), options=terms())
def test_a_learned_agent_is_replayed_from_the_end_of_its_training(learner, seed, row, options):
    market, options = load_market(ragged_bars(seed))[: row + 2], options | {"delay": row % 2}
    try:
        agent = LEARNERS[learner](market[:60], options)
    except InputError as error:  # an asset may have no volume yet
        assume("volume" not in str(error))
        raise
    assert_gives_the_next_order(agent, market, row, 60, options)


def assert_no_gain(wealths):
    error = np.std(wealths, ddof=1) / np.sqrt(len(wealths))
    assert np.mean(wealths) <= 1 + 3.5 * error  # one in 4,000, for about 100 tests


@pytest.fixture(scope="module")
def driftless():
    markets = [
        load_market(ragged_bars(seed, 100), max_gap=[None, 0, 5][seed % 3]) for seed in range(150)
    ]
    return [market.resample("W-FRI") if k % 4 == 0 else market for k, market in enumerate(markets)]


@pytest.mark.slow
@pytest.mark.parametrize("name", [*HONEST, *olps_agents.ALGORITHMS])
def test_no_agent_gains_on_driftless_prices(name, driftless):
    if name in HONEST:
        agent, markets = olps_baselines.make(name), driftless
    else:
        steps = 20 if olps_agents.ALGORITHMS[name].defaults.steps < 1000 else 2000
        agent = olps_agents.train(name, load_market(ragged_bars(10**6, 400)), steps=steps, floor=0)
        markets = [market for market in driftless if len(market) > 50][:60]
    for fill in ("close", "open"):
        assert_no_gain(
            [backtest(agent, m, floor=0, cost=0, fill=fill).final_wealth for m in markets]
        )


def index_members(seed):
    """Driftless stocks that leave the file once they close below 0.7, and come back above 0.9."""
    moves = np.random.default_rng(seed).normal(-0.0008, 0.04, (500, 8))
    prices, member = np.exp(moves.cumsum(axis=0)), np.ones((500, 8), bool)
    for t in range(1, 500):
        member[t] = np.where(member[t - 1], prices[t - 1] >= 0.7, prices[t] > 0.9)
    table = pd.DataFrame(np.where(member, prices, np.nan), pd.bdate_range("2020", periods=500))
    return table.add_prefix("S").assign(FLAT=1.0)


def test_stocks_that_leave_an_index_and_come_back_make_nobody_rich():
    with pytest.raises(InputError, match="max_gap=0"):
        [Market.from_prices(index_members(seed)) for seed in range(3)]
    markets = [Market.from_prices(index_members(seed), max_gap=0) for seed in range(200)]
    agent = olps_baselines.make("equal-weight")
    assert_no_gain([backtest(agent, market, floor=0, cost=0).final_wealth for market in markets])


def test_the_observation_does_not_tell_who_comes_back():
    prices = pd.DataFrame(
        {"A": 10.0, "BACK": [10, 9, None, None, 12], "GONE": [10, 9, *[None] * 3]}
    )
    env = PortfolioEnv(Market.from_prices(prices), floor=0)
    env.reset()
    for _ in range(3):
        _, back, gone = env.step(np.ones(3) / 3)[0].reshape(3, -1)
        np.testing.assert_array_equal(back, gone)


class BuysSurvivors:
    def __init__(self, survivors):
        self.survivors = survivors

    def reset(self, view):
        pass

    def act(self, view):
        return view.project(np.asarray(self.survivors(), float))


@pytest.mark.parametrize("ragged", [False, True])
@pytest.mark.parametrize(
    "read",
    [
        lambda market: market.status[-1] == TRADABLE,
        lambda market: market.tradable.iloc[-1],
        lambda market: market.fields["close"].iloc[-1].notna(),
        lambda market: market.fields["volume"].iloc[-1] > 0,
    ],
)
def test_audit_catches_an_agent_that_knows_which_assets_last(read, ragged):
    market = load_market(ragged_bars(3)) if ragged else load_market("synthetic:bounce")[:50]
    checksum = market.checksum
    with pytest.raises(LookAheadError, match=r"decision of BuysSurvivors.*listings"):
        audit(BuysSurvivors(lambda: read(market)), market, cap=0.6)
    assert market.checksum == checksum
    audit(Remembers(), market, cap=0.6, capital=1e6, fill="open", observation="bars")


# With more columns, `up` draws other samples, and `anticor-2` breaks ties on another last bit.
@pytest.mark.parametrize("name", [name for name in HONEST if name not in ("up", "anticor-2")])
def test_an_asset_that_lists_later_changes_nothing_before_that(name):
    closes = ragged_bars(5, 90)["Close"]
    known = Market.from_prices(closes, max_gap=5)
    with_more = Market.from_prices(closes.assign(F=np.nan, G=np.nan), max_gap=5)
    runs = [backtest(olps_baselines.make(name), m, floor=0) for m in (known, with_more)]
    np.testing.assert_allclose(runs[1].held[:, :5], runs[0].held, atol=1e-7)
