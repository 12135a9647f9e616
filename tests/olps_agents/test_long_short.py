"""AlphaStock and DeepTrader."""

import numpy as np
import pytest
import torch

import olps_agents
from olps_agents.networks.deeptrader import _Block
from olps_gym import InputError, backtest, synthetic

BOTH = "alphastock", "deeptrader"
FREE = {"floor": 0, "cost": 0}


def weights_of(name, settings=None, assets=12, **terms):
    market = synthetic.planted(240, assets)
    agent = olps_agents.train(name, market[:200], steps=2, **(settings or {}), **FREE | terms)
    return backtest(agent, market, start=200, **FREE | terms).weights.to_numpy()


@pytest.mark.parametrize(
    ("name", "settings", "count"),
    [("alphastock", {}, 3), ("deeptrader", {}, 4), ("deeptrader", {"winners": 0.5}, 6)],
)
def test_without_shorts_it_holds_its_winners_by_a_softmax_of_scores(name, settings, count):
    weights = weights_of(name, settings)
    assert ((weights > 1e-6).sum(axis=1) == count).all()
    held = np.sort(weights)[:, -count:]
    assert (held[:, -1] < np.e * held[:, 0]).all()  # scores lie between 0 and 1


def test_alphastock_pays_for_its_winners_with_its_losers():
    weights = weights_of("alphastock", short=1, cash=0)
    np.testing.assert_allclose(weights[:, -1], 1, atol=1e-5)
    np.testing.assert_allclose(weights.clip(max=0).sum(axis=1), -1, atol=1e-5)
    assert ((weights < -1e-6).sum(axis=1) == 3).all()


def test_deeptraders_market_unit_sets_the_share_that_is_sold_short():
    weights = weights_of("deeptrader", short=1)
    sold = -weights.clip(max=0).sum(axis=1)
    assert 0 < sold.min() < sold.max() < 1 and ((weights < -1e-6).sum(axis=1) == 4).all()


def test_the_market_unit_learns_to_hedge_less_where_shorts_only_add_drawdown():
    market, terms = synthetic.noise(400, 8), FREE | {"short": 1, "borrow": 2.0}
    agent = olps_agents.train("deeptrader", market[:360], episodes=16, validation=0, **terms)
    weights = backtest(agent, market, start=360, **terms).weights.to_numpy()
    assert -weights.clip(max=0).sum(axis=1).mean() < 0.25  # it begins near 0.5


def test_deeptrader_reads_the_groups_as_its_industries():
    market = synthetic.planted(240, 12)
    groups = {asset: "ab"[k % 2] for k, asset in enumerate(market.assets)}
    assert not np.allclose(weights_of("deeptrader"), weights_of("deeptrader", groups=groups))


def test_a_block_ignores_the_assets_that_are_absent():
    torch.manual_seed(0)
    block, given = _Block(4, 2, 0.0).eval(), torch.randn(1, 5, 4, 4)
    present = torch.tensor([[True, True, True, False, False]])
    graphs = [present[:, None].expand(1, 5, 5) / 3] * 2
    few = block(given[:, :3], [each[:, :3, :3] for each in graphs], present[:, :3])
    torch.testing.assert_close(block(given, graphs, present)[:, :3], few)


@pytest.mark.parametrize("name", BOTH)
def test_more_winners_than_half_the_assets_are_refused(name):
    with pytest.raises(InputError, match="half of the universe"):
        weights_of(name, {"winners": 7})


@pytest.mark.slow
@pytest.mark.parametrize("name", BOTH)
def test_it_takes_half_of_a_planted_edge(name):
    market = synthetic.planted(3500, 30, seed=100)
    agent = olps_agents.train(name, market[:2500], **FREE)
    assert backtest(agent, market, start=2500, **FREE).edge_share > 0.5
