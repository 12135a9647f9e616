import numpy as np
import pandas as pd
import pytest

from olps_gym import InputError, Market, PortfolioEnv, load_market, synthetic


def tables(market, **options):
    """Return the observation at every close, as (closes, assets, features)."""
    env = PortfolioEnv(market, **options)
    action = np.arange(env.action_space.shape[0]) / 10
    seen = [env.reset()[0]] + [env.step(action)[0] for _ in range(len(market))]
    assert all(observation in env.observation_space for observation in seen)
    return np.array(seen).reshape(len(seen), len(action), -1)


@pytest.fixture(scope="module")
def dated():
    return load_market("sectors")[:30]


@pytest.mark.parametrize("window", [0, 1, 7, 8, 9, 16, 20, 45])
def test_the_window_holds_the_last_returns_after_no_change(window):
    market = synthetic.noise(30, 3)
    padded = np.vstack([np.zeros((window, 3)), 20 * np.log(market.values)]).astype(np.float32)
    seen = tables(market, window=window)
    for close in range(31):
        np.testing.assert_array_equal(seen[close, :, :-1], padded[close : close + window].T)
    np.testing.assert_allclose(seen[:, :, -1].sum(axis=1), 1, rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"observation": "bandit", "cash": 0.01, "delay": 2}])
def test_later_rows_change_no_earlier_observation(options):
    values = synthetic.noise(60).values
    other = np.vstack([values[:40], 1 / values[40:] ** 3])
    one, two = (tables(Market.from_relatives(each), **options) for each in (values, other))
    assert (one[:41] == two[:41]).all()
    assert (one[41] != two[41]).any()


def test_untradable_assets_show_in_the_holding():
    prices = pd.DataFrame({"A": [10, 10, 10], "B": [20, None, 20], "C": [None, None, 30]})
    seen = tables(Market.from_prices(prices), window=0)[..., 0]
    np.testing.assert_allclose(seen[:2], [[0.5, 0.5, -1], [0.45, -1.55, -1]], rtol=1e-6)


def test_waiting_orders_are_observed():
    env = PortfolioEnv(synthetic.noise(5, 2), floor=0, window=0, delay=2)
    env.reset()
    env.step([1, 0])
    assert env.feature_names == ("order[0]", "order[1]", "holding")
    assert env.step([0.25, 0.75])[0].reshape(2, 3)[:, :2].tolist() == [[1, 0.25], [0, 0.75]]


def test_bandit_features_rank_the_assets():
    relatives = np.exp(
        np.random.default_rng(0).normal(0, 0.002, (20, 3)) + np.array([0.01, 0, -0.01])
    )
    last = tables(Market.from_relatives(relatives), observation="bandit")[-1]
    assert last.shape == (3, 5)
    assert last[:, 0].argmax() == last[:, 1].argmax() == 0
    assert last[:, 3].argmax() == 2


def test_features_align_by_date_and_name_and_fill_only_forwards(dated):
    own = (dated.relatives * 0 + np.arange(5)).add(np.arange(30) * 10, axis=0)
    own.iloc[12] = np.nan
    shuffled = own.iloc[10:, ::-1].sample(frac=1, random_state=0)
    wide = pd.Series([7.0, 8.0], dated.dates[[5, 25]], name="rate")
    seen = tables(dated, window=0, cash=0, asset_features={"x": shuffled}, market_features=wide)
    assert seen[:, 1, 0].tolist() == [0] * 11 + [101, 111, 111] + list(range(131, 300, 10))
    assert seen[:, 5, 0].tolist() == [0] * 31
    assert (seen[:, :, 1].T == [0] * 6 + [7] * 20 + [8] * 5).all()


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda table: table.reset_index(drop=True), "match none"),
        (lambda table: table.shift(freq="3650D"), "match none"),
        (lambda table: table.shift(freq="16h"), "match none"),
        (lambda table: table[:10], "end on 1990-01-16"),
        (lambda table: pd.concat([table, table[:1]]), "two rows for 1990-01-03"),
        (lambda table: table.drop(columns="Energy"), "no column for Energy"),
        (lambda table: table * np.inf, "inf for Technology on 1990-01-03"),
        (lambda table: table.assign(Energy="high"), "numbers only"),
        (lambda table: table.to_numpy(), "must be a DataFrame"),
    ],
)
def test_unfit_features_are_refused(dated, spoil, words):
    with pytest.raises(InputError, match=words):
        PortfolioEnv(dated, asset_features=spoil(dated.relatives))


def test_rows_counted_from_zero_would_leak_and_are_refused():
    market = synthetic.noise(30)
    with pytest.raises(InputError, match="end on 29"):
        PortfolioEnv(market, asset_features=market.relatives.reset_index(drop=True))
