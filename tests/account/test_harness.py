"""The account in comparisons, studies, training and the commands."""

import json

import numpy as np
import pandas as pd
import pytest
from stable_baselines3 import PPO

import olps_agents
from olps_baselines import CPPI, ConstantMix, EqualWeight, GlidePath, supervised
from olps_cli.app import main
from olps_gym import (
    InputError,
    Market,
    PolicyAgent,
    backtest,
    compare,
    load_market,
    make_agent,
    next_weights,
    simulate,
    synthetic,
)
from olps_gym.studies import Study, load_study, run_study

MARKET = load_market("sectors")["2004":"2010"].resample("W-FRI")
TERMS = {"cash": 0.0, "floor": 0.0}
GOAL = {"reward": "goal", "goal": 1.02, "episode_length": 8}


@pytest.mark.parametrize(
    "account",
    [
        {"drawdown_limit": 0.15, "episode_length": 190, "flow": -0.001},
        {"drawdown_limit": 0.15, "episode_length": 190, "at_limit": "continue", "delay": 1},
        {
            "drawdown_limit": 0.6,
            "episode_length": 150,
            "flow": {"2006-02-01": 2, "2008-03-01": -2.9},
        },
    ],
)
def test_the_account_goes_on_across_folds(account, tmp_path):
    agents = ["cppi", "glide-path", "equal-weight"]
    walk = {"test_from": "2006", "test": 13}
    study = Study(
        markets=[MARKET], agents=agents, walk_forward=walk, figures=False, **TERMS, **account
    )
    run_study(study, tmp_path, jobs=1)
    (ranking,) = load_study(tmp_path).contests
    for name in agents:
        alone = backtest(make_agent(name), MARKET, start="2006", **TERMS, **account)
        (stored,) = ranking.results[name]
        pd.testing.assert_frame_equal(stored.ledger, alone.ledger, atol=1e-12)
        assert ranking.table.loc[name, "mark"] == alone.mark
    assert ranking.results["cppi"][0].wealth.min() > 1 - account["drawdown_limit"]


def test_tables_show_the_balance_and_count_the_accounts_that_ended():
    def restless(seed):
        return PolicyAgent(lambda seen: [[seed % 2, 0, 0, 0, 0, 1 - seed % 2]])

    options = TERMS | {"flow": -0.002, "drawdown_limit": 0.2}
    ranking = compare(
        [restless, "cppi"], MARKET, test_from="2007", seeds=3, against="cash", **options
    )
    assert "restless (stopped in 1 of 3 runs)" in ranking.to_markdown()
    assert "Balance" in ranking.to_latex()
    cash = 1 - 0.002 * len(MARKET["2007":])
    assert ranking.table.loc["cash", "final_balance"] == pytest.approx(cash)
    assert ranking.table[["final_balance", "log_growth", "edge"]].notna().all(axis=None)
    assert "Balance" not in compare(["pamr"], MARKET).to_markdown()


def test_a_trainer_gets_only_the_flows_of_its_rows_and_keeps_its_own_risk_aversion():
    model = pytest.importorskip("sklearn.linear_model").Ridge()
    ridge = supervised(model, lambda m: m.relatives - 1, risk_aversion=30)
    flow = {"2005-01-05": 0.5, "2009-01-05": 0.5}
    options = {"flow": flow, "episode_length": 50, "test_from": "2009"}
    plain = compare([ridge, "ppo(steps=2000)"], MARKET, **options)
    averse = compare([ridge], MARKET, reward="utility", risk_aversion=2, **options)
    assert not plain.failures
    assert averse.table["final_balance"]["Ridge"] == plain.table["final_balance"]["Ridge"] > 1.3


@pytest.fixture(scope="module")
def aware():
    return olps_agents.train(
        "ppo", MARKET[:200], steps=3000, flow=-0.001, drawdown_limit=0.3, **GOAL
    )


def test_a_saved_agent_reads_the_account_as_in_training(aware, tmp_path):
    assert aware.description.settings.gamma == 1
    assert "the best by its objective: goal" in aware.training_note
    aware.save(tmp_path / "agent")
    options = {"start": 200, "episode_length": 8, "drawdown_limit": 0.3}
    loaded = backtest(olps_agents.load(tmp_path / "agent"), MARKET, **options)
    played = simulate(aware, MARKET[:208], episodes="all", **options)
    assert played.table["wealth"].item() == pytest.approx(loaded.final_wealth, rel=1e-6)
    with pytest.raises(InputError, match="needs an episode_length"):
        backtest(aware, MARKET, start=200)


@pytest.mark.parametrize("options", [GOAL, {"drawdown_limit": 0.2}, {"show_account": ["balance"]}])
def test_an_agent_that_lacks_the_account_s_features_is_refused(options):
    blind = olps_agents.train("ppo", MARKET[:200], steps=1000)
    for run in (
        lambda: backtest(blind, MARKET, start=200, **options),
        lambda: simulate(blind, MARKET, start=200, **options),
        lambda: compare(["pamr", blind], MARKET, test_from=200, **options),
    ):
        with pytest.raises(InputError, match=r"ppo was trained .*(balance|drawdown)"):
            run()
    assert backtest(blind, MARKET, start=200, **options | {"show_account": []}).final_wealth > 0


def test_the_gradient_learners_trade_under_the_account_s_terms_but_cannot_read_it():
    account = {"flow": -0.002, "drawdown_limit": 0.2}
    agent = olps_agents.train("eiie", MARKET[:200], steps=2, **account)
    assert agent.trained_on.terms["drawdown_limit"] == 0.2
    assert backtest(agent, MARKET, start=200, **account).stopped
    for options in GOAL, {"show_account": ["balance"]}:
        with pytest.raises(InputError, match="maximises"):
            olps_agents.train("eiie", MARKET, **options)
        with pytest.raises(InputError, match="maximises"):
            olps_agents.train("direct", MARKET, objective="sharpe", **options)


def test_an_sb3_model_keeps_the_account_and_does_not_bootstrap_past_its_deadline(tmp_path):
    env = olps_agents.PortfolioVecEnv(MARKET[:200], 2, window=1, **GOAL)
    env.reset()
    infos = [env.step(np.zeros((2, 5)))[3] for _ in range(8)][-1]
    assert not infos[0]["TimeLimit.truncated"]
    agent = olps_agents.SB3Agent(PPO("MlpPolicy", env, n_steps=32, seed=0).learn(64))
    agent.save(tmp_path / "agent")
    loaded = olps_agents.SB3Agent.load(tmp_path / "agent")
    result = backtest(loaded, MARKET, start=200, episode_length=8)
    played = simulate(agent, MARKET[:208], start=200, episodes="all", **GOAL)
    assert played.table["wealth"].item() == pytest.approx(result.final_wealth, rel=1e-6)


@pytest.mark.slow
def test_ppo_learns_to_stop_gambling_once_the_goal_is_reached():
    coin = synthetic.family(synthetic.kelly, periods=10, win=0.5)
    options = {
        "reward": "goal",
        "goal": 1.08,
        "episode_length": 10,
        "floor": 0,
        "cost": 0,
        "window": 0,
    }
    agent = olps_agents.train("ppo", coin, policy="mlp", steps=300_000, **options)
    # No constant mix reaches it in half of the episodes of this fair game.
    assert simulate(agent, coin, episodes=2000, **options).chance().low > 0.6


def test_the_next_order_heeds_the_deadline_and_the_user_s_own_drawdown():
    market = Market.from_relatives(np.ones((6, 2)))
    glide = next_weights(GlidePath(1, 0), market, start=2, episode_length=11, **TERMS)
    assert glide["target"]["cash"] == pytest.approx(0.4)
    insured = next_weights(CPPI(2, limit=0.2), market, drawdown=0.1, **TERMS)
    assert insured["target"]["cash"] == pytest.approx(1 - 2 * (1 - 0.8 / 0.9))
    with pytest.raises(InputError, match="the episode ended"):
        next_weights(GlidePath(), market, episode_length=6, **TERMS)
    with pytest.raises(InputError, match="stopped at its drawdown limit"):
        next_weights(make_agent("pamr"), MARKET[:-1], drawdown_limit=0.1)


def test_the_commands_take_the_account(tmp_path, capsys):
    def run(text):
        with pytest.raises(SystemExit) as stop:
            main([*text.split(), "--cash", "0", "--episode-length", "8"])
        assert not stop.value.code
        return capsys.readouterr().out

    goal = "--reward goal --goal 1.5 --drawdown-limit 0.3"
    run(f"train ppo --test-from 2015 --steps 2000 --out {tmp_path / 'agent'} {goal}")
    agents = f"{tmp_path / 'agent'},cppi,dynamic-programming"
    flags = f"--test-from 2015 --flow 2015-01-20=1 --json --out {tmp_path / 'run'} {goal}"
    rows = json.loads(run(f"benchmark --agents {agents} {flags}"))["agents"]
    assert [row["final_balance"] for row in rows] == pytest.approx([2] * 4, abs=0.15)
    assert "reached the goal" in run(
        f"simulate {tmp_path / 'agent'} --bootstrap 4 --episodes 20 {goal}"
    )


def test_a_fold_plans_for_the_flows_of_later_folds_and_reports_the_account_as_it_stands(tmp_path):
    class Saves(EqualWeight):
        def act(self, view):
            return view.project([*[0.2] * 5, -view.coming_flows.sum()])

    account = {"episode_length": 52, "flow": {"2006-12-01": -0.5}, "drawdown_limit": 0.02}
    account |= TERMS | {"at_limit": "continue"}
    walk = {"test_from": "2006", "test": 13}
    study = Study(
        markets=[MARKET], agents=[Saves()], walk_forward=walk, benchmark="cash", **account
    )
    folds = run_study(study, tmp_path, jobs=1).results.query("agent != 'cash'")
    alone = backtest(Saves(), MARKET, start="2006", **account)
    assert folds["final_balance"][1:].tolist() == pytest.approx(alone.balance[12::13].tolist())
    assert alone.part(slice(20, 40)).breaches.tolist() == alone.breaches[20:40].tolist()


def test_a_mix_as_the_benchmark_is_depleted_like_the_agent_that_copies_it():
    mix, options = dict.fromkeys(MARKET.assets[:2], 0.5), TERMS | {"flow": -0.02, "cost": 0}
    ranking = compare([ConstantMix(1, list(mix))], MARKET, test_from=20, against=mix, **options)
    ours, theirs = (row for _, row in ranking.table.iterrows())
    assert ours["mark"] == theirs["mark"] == "depleted"
    same = ["final_wealth", "max_drawdown", "volatility", "edge"]
    assert ours[same].tolist() == pytest.approx(theirs[same].tolist(), abs=1e-12)


def test_the_verdict_says_if_the_benchmark_s_account_ended():
    ranking = compare(["cppi"], MARKET, test_from="2007", drawdown_limit=0.2, **TERMS)
    assert "account ended early" in ranking.verdict


def test_an_account_that_is_emptied_at_once_has_a_volatility():
    assert backtest(EqualWeight(), MARKET, flow=-2).metrics["volatility"] > 0
