"""A study keeps the user's own trained agents, without a pickle."""

from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from olps_baselines import supervised, top_k_trees
from olps_gym import InputError, PolicyAgent, backtest, load_market, make_agent
from olps_gym.studies import Study, load_study, run_study

STORED = Path(__file__).parent / "stored"
MARKET = load_market("djia")[:200]


class Scorer(torch.nn.Module):
    def __init__(self, width=4):
        super().__init__()
        self.layer = torch.nn.Linear(width, 1)
        self.gain, self.mean, self.shift = 1.0, np.zeros(width, np.float32), torch.zeros(1)
        self.squash, self.shape = torch.tanh, (-1, width)

    def forward(self, observations):
        table = observations.unflatten(-1, self.shape) - torch.from_numpy(self.mean)
        return self.gain * self.squash(self.layer(table).squeeze(-1) + self.shift)


class Negated(Scorer):
    def forward(self, observations):
        return -super().forward(observations)


def own_policy(market, seed):
    torch.manual_seed(seed)
    module = Scorer()
    module.gain, module.shift = 1 / market.values.std() / 50, torch.ones(1)
    module.mean += 0.5
    return PolicyAgent(module, "own", window=3)


def closure(market):
    return PolicyAgent(lambda observations: np.zeros((len(observations), market.n_assets)))


def with_a_scaler(market):
    agent = own_policy(market, 0)
    agent.policy.scaler = StandardScaler()
    return agent


def plain(market):
    return make_agent("pamr")


def lags(market):
    return {f"lag {k}": market.relatives.shift(k) - 1 for k in range(2)}


def one_lag(market):
    return market.relatives - 1


def doubled(table):
    return 2 * table


RIDGE = supervised(Ridge(1e-3), lags, risk_aversion=5)
PIPELINE = supervised(
    make_pipeline(FunctionTransformer(doubled), StandardScaler(), Ridge()), lags, top=3
)
LAMBDA = supervised(make_pipeline(FunctionTransformer(lambda x: x), Ridge()), lags, name="lambda")
LOADERS = {
    "own_policy": lambda folder: PolicyAgent.load(folder, Scorer()),
    "Ridge": RIDGE.load,
    "Pipeline": PIPELINE.load,
    "top-k-trees": lambda folder: top_k_trees().load(folder),
}


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    folder, said = tmp_path_factory.mktemp("study"), []
    agents = [own_policy, RIDGE, PIPELINE, "top-k-trees", closure, with_a_scaler, plain, LAMBDA]
    run_study(
        Study(markets=[MARKET], agents=agents, figures=False), folder, jobs=1, inform=said.append
    )
    assert "plain was trained but is not kept: it has no method save(folder)." in said
    return load_study(folder)


def folder_of(outcome, name):
    return outcome.folder / outcome.results.set_index("agent").saved_agent[name]


@pytest.mark.parametrize("name", LOADERS)
def test_a_kept_agent_earns_what_it_did_and_knows_its_rows(outcome, name):
    agent = LOADERS[name](folder_of(outcome, name))
    result = backtest(agent, MARKET, start=100)
    assert result.final_wealth == outcome.ranking().table.final_wealth[name]
    assert not result.in_sample and backtest(agent, MARKET[:110], start=99).in_sample


def test_it_says_which_it_could_not_keep_and_why(outcome):
    causes = {"closure": "function", "with_a_scaler": "scaler", "plain": "save", "lambda": "pickle"}
    assert outcome.unsaved.keys() == causes.keys() and not outcome.failures
    rows = outcome.results.set_index("agent")
    for name, cause in causes.items():
        assert cause in rows.not_saved[name] and not rows.saved_agent[name]


def test_the_wrong_way_to_open_one_is_named(outcome):
    policy, ridge = folder_of(outcome, "own_policy"), folder_of(outcome, "Ridge")
    for attempt, cause in [
        (lambda: PolicyAgent.load(policy, Scorer(5)), "another module"),
        (lambda: PolicyAgent.load(policy, Negated()), "give other actions"),
        (lambda: supervised(Ridge(), one_lag).load(ridge).forecasts(MARKET), "lag 0"),
        (lambda: make_agent(str(policy)), "PolicyAgent.load"),
        (lambda: make_agent(str(ridge)), r"supervised\(...\).load"),
        (lambda: PIPELINE.load(ridge), "holds a Ridge"),
        (lambda: RIDGE.load(folder_of(outcome, "Pipeline")), "doubled, which is no parameter"),
    ]:
        with pytest.raises(InputError, match=cause):
            attempt()


def test_features_that_are_code_must_be_given_again(tmp_path):
    agent = PolicyAgent(Scorer(6), window=3, asset_features=lags)
    agent.save(tmp_path / "agent")
    with pytest.raises(InputError, match="asset_features"):
        PolicyAgent.load(tmp_path / "agent", Scorer(6))
    loaded = PolicyAgent.load(tmp_path / "agent", Scorer(6), asset_features=lags)
    assert backtest(loaded, MARKET).final_wealth == backtest(agent, MARKET).final_wealth


@pytest.mark.parametrize(
    ("name", "folder", "wealth"),
    [("own_policy", "policy-1", 0.7574844), ("Ridge", "model-1", 0.7914436)],
)
def test_the_first_formats_open(name, folder, wealth):
    agent = LOADERS[name](STORED / folder)
    assert backtest(agent, MARKET, start=100).final_wealth == pytest.approx(wealth, rel=1e-5)
