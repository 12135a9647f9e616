import numpy as np
import pytest

from olps_gym import backtest, load_market, synthetic
from olps_gym.evaluation.backtest import Scripted


def test_known_growth_rates():
    assert synthetic.optimal_growth(synthetic.alternating(50)) == pytest.approx(np.log(2))
    kelly = synthetic.kelly(100_000, win=0.54, move=0.1)
    np.testing.assert_allclose(kelly.optimum[0], [0.2, 0.8])
    exact = 0.54 * np.log(1.08) + 0.46 * np.log(0.92)
    assert synthetic.optimal_growth(kelly) == pytest.approx(exact, abs=3 * 0.08 / np.sqrt(100_000))


@pytest.mark.parametrize("floor", [0, 0.1])
def test_no_nearby_portfolio_has_a_higher_expected_growth_than_the_optimum(floor):
    market, random = synthetic.planted(20, strength=0.01), np.random.default_rng(0)
    best = backtest(Scripted(market.optimum), market, floor=floor).held
    noise = random.normal(0, 0.02, (50_000, 5))
    noise = np.vstack([noise, -noise])  # in pairs, so that their mean is exactly zero
    for weights, preference in zip(best, market.optimum, strict=True):
        outcomes = np.exp(0.02**2 * preference + noise)
        others = floor + (1 - 5 * floor) * random.dirichlet(np.ones(5), 10)
        rivals = 0.8 * weights + 0.2 * others
        assert np.log(outcomes @ weights).mean() > np.log(outcomes @ rivals.T).mean(axis=0).max()


@pytest.mark.parametrize("make", [synthetic.planted, synthetic.regimes])
def test_the_optimum_uses_only_the_past(make):
    market = make(20_000)
    moves = np.log(market.values)
    leads, forecast = moves - moves.mean(axis=1, keepdims=True), market.optimum * 0.02**2
    forecast = forecast - forecast.mean(axis=1, keepdims=True)
    # A forecast that knew any of the noise would be followed by more than it promised.
    assert (leads * forecast).sum() / (forecast**2).sum() == pytest.approx(1, abs=0.06)


def test_edge_share_runs_from_equal_weights_to_the_optimum():
    market = synthetic.planted(600)[100:]
    shares = [
        backtest(Scripted(actions), market, start=200, cost=0).metrics["edge_share"]
        for actions in (0 * market.optimum, market.optimum)
    ]
    assert shares == [0, 1]
    assert np.isnan(backtest(Scripted(market.optimum), synthetic.noise(500)).edge_share)


def test_bootstrap_copies_runs_of_whole_rows():
    market = load_market("djia")
    copy = synthetic.bootstrap(market, 4000, block=10, seed=1)
    row_of = {row.tobytes(): k for k, row in enumerate(market.values)}
    rows = np.array([row_of[row.tobytes()] for row in copy.values])
    assert (np.diff(rows) % len(market) == 1).mean() == pytest.approx(0.9, abs=0.02)
    assert copy.checksum == synthetic.bootstrap(market, 4000, block=10, seed=1).checksum
