import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from torch import nn

import olps_agents
from olps_gym import (
    InputError,
    Market,
    TrainingSpan,
    agent_folders,
    backtest,
    load_market,
    synthetic,
)

# Agents saved in format 1, with the wealth that each then earned. They must open for ever.
SAVED = Path(__file__).parent / "saved" / "format-1"
WEALTH = json.loads((SAVED / "wealth.json").read_text())


def wealth(agent):
    return backtest(agent, load_market("djia")[:350], start=250, floor=0).final_wealth


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(SAVED / "direct", tmp_path / "agent"))


def edit(folder, **fields):
    file = folder / "agent.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | fields))


@pytest.mark.parametrize("name", WEALTH)
def test_stored_agents_trade_as_they_did_and_save_again(name, tmp_path, monkeypatch):
    monkeypatch.delattr("torch.load")
    agent = olps_agents.load(SAVED / name)
    assert wealth(agent) == pytest.approx(WEALTH[name], rel=1e-5)
    agent.save(tmp_path)
    again = olps_agents.load(tmp_path)
    assert (again.description, wealth(again)) == (agent.description, wealth(agent))


@pytest.mark.parametrize(
    ("version", "earned"),
    [
        ("format-1", 1.6808729213404263),
        ("format-2", 1.6379904799955975),
        ("format-3", 1.6640741930657734),
        ("format-4", 2.14632498359717),
        ("format-5", 1.9305893352491885),
    ],
)
def test_stored_terms_features_and_rows_open_whole(version, earned):
    agent = olps_agents.load(SAVED.parent / version / "all-terms")
    market, terms = synthetic.planted(400, strength=-0.6), agent.trained_on.terms
    costs = {"A1": 0, "A2": 0.001, "A3": 0.002, "A4": 0.003, "A5": 0.004}
    stored = {"floor": 0, "cost": costs, "cap": 0.6, "cash": 0.01, "delay": 1}
    assert {name: terms[name] for name in stored} == stored
    before, after = (
        backtest(agent, market, start=start, market_features=market.relatives.A5, **terms)
        for start in (299, 300)
    )
    assert after.final_wealth == pytest.approx(earned, rel=1e-5)
    assert (before.mark, after.mark) == ("in-sample", "")


@pytest.mark.parametrize("name", ["direct", "eiie", "attention", "ppo", "own"])
def test_stored_agents_of_two_markets_of_bars_trade_as_they_did(name):
    def linear(features):
        return nn.Sequential(nn.Linear(features, 1), nn.Flatten(-2))

    stored = SAVED.parent / "format-2"
    agent = olps_agents.load(stored / name, linear if name == "own" else None)
    result = backtest(agent, synthetic.bounce(200), start=100, **agent.trained_on.terms)
    earned = json.loads((stored / "wealth.json").read_text())[name]
    assert result.final_wealth == pytest.approx(earned, rel=1e-5)
    assert agent.trained_on.terms["short"] == 0.3
    assert [span.periods for span in agent.trained_on.span.others] == [40]


@pytest.mark.parametrize("name", ["equal-weights", "untrained-sac"])
def test_a_stored_agent_that_kept_equal_weights_is_flagged(name):
    result = backtest(olps_agents.load(SAVED / name), synthetic.noise(400), start=300)
    assert result.final_wealth == pytest.approx(0.872242378138, rel=1e-5)
    assert result.fell_back


def test_a_format_1_agent_knows_any_asset_of_its_bundled_market():
    agent = olps_agents.load(SAVED / "direct")
    two = Market.from_relatives(load_market("djia").values[:, [9, 4]])
    assert [backtest(agent, two, start=start).mark for start in (249, 250)] == ["in-sample", ""]
    assert not backtest(agent, Market.from_relatives(load_market("msci").values[:99])).in_sample


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda folder: (folder / "weights.safetensors").unlink(), "has no weights.safetensors"),
        (lambda folder: (folder / "weights.safetensors").write_bytes(b"x"), "checksum"),
        (lambda folder: (folder / "agent.json").write_text("{"), "not JSON"),
        (lambda folder: (folder / "agent.json").write_text("[]"), "damaged"),
        (lambda folder: edit(folder, format=6), "format 6, newer"),
        (lambda folder: edit(folder, floor="low"), "floor"),
        (lambda folder: edit(folder, data=None), "damaged"),
        (lambda folder: edit(folder, algorithm="ppo"), "do not fit"),
    ],
)
def test_a_damaged_folder_is_explained(folder, damage, words):
    damage(folder)
    with pytest.raises(InputError, match=words):
        olps_agents.load(folder)


@pytest.mark.parametrize(
    ("version", "part", "text"),
    [("format-2", "fingerprint", "codes"), ("format-3", "return_digests", "packed")],
)
def test_damaged_training_rows_are_explained(version, part, text, tmp_path):
    folder = Path(shutil.copytree(SAVED.parent / version / "all-terms", tmp_path / "agent"))
    data = json.loads((folder / "agent.json").read_text())["data"]
    data[part][text] = data[part][text][:400]
    edit(folder, data=data)
    with pytest.raises(InputError, match=r"damaged.*truncated"):
        olps_agents.load(folder)


@pytest.mark.parametrize("version", ["format-2", "format-3"])
def test_stored_rows_have_todays_digests_and_are_saved_without_prices(version, tmp_path):
    olps_agents.load(SAVED.parent / version / "all-terms").save(tmp_path)
    assert "codes" not in (tmp_path / "agent.json").read_text()
    agent, market = olps_agents.load(tmp_path), synthetic.planted(400, strength=-0.6)
    stored, fresh = agent.trained_on.span, TrainingSpan.of(market[:300])
    assert stored.return_digests.count_within(0, 300, range(5)) > 100
    assert (stored.return_digests._unpacked() == fresh.return_digests._unpacked()).all()


def test_a_saved_agent_is_small(tmp_path):
    olps_agents.train("direct", "us20", steps=1, validation=0).save(tmp_path)
    assert (tmp_path / "agent.json").stat().st_size < 12_000


def test_a_format_1_agent_still_counts_unlisted_assets_after_it_is_saved_again(tmp_path):
    olps_agents.load(SAVED / "direct").save(tmp_path)
    prices = load_market("djia")[:350].fields["close"].copy()
    prices.iloc[:330, 5:] = float("nan")
    for folder in (SAVED / "direct", tmp_path):
        result = backtest(olps_agents.load(folder), Market.from_prices(prices), start=250, floor=0)
        assert result.final_wealth == pytest.approx(0.9085930950685073, rel=1e-5)


def test_a_save_clears_what_a_killed_one_left(folder):
    for name in ("agent.new-0123abcd", "agent.old-0123abcd", "agent.old-version"):
        shutil.copytree(folder, folder.with_name(name))
    olps_agents.load(folder).save(folder, overwrite=True)
    assert {path.name for path in folder.parent.iterdir()} == {"agent", "agent.old-version"}


def test_nothing_is_overwritten_unasked(folder):
    other = olps_agents.load(SAVED / "ppo")
    with pytest.raises(InputError, match="overwrite=True"):
        other.save(folder)
    other.save(folder, overwrite=True)
    assert olps_agents.load(folder).name == "ppo"
    (folder / "thesis.tex").write_text("mine")
    with pytest.raises(InputError, match="something other than an agent"):
        other.save(folder, overwrite=True)


def test_a_full_disk_leaves_the_old_agent(folder, monkeypatch):
    def write_weights_only(path, content):
        if path.name == "agent.json":
            raise OSError(28, "No space left on device")
        path.write_bytes(content)

    monkeypatch.setattr(agent_folders, "write_durably", write_weights_only)
    with pytest.raises(OSError, match="No space"):
        olps_agents.load(SAVED / "ppo").save(folder, overwrite=True)
    assert olps_agents.load(folder).name == "direct"
    assert list(folder.parent.iterdir()) == [folder]


def with_every_kind_of_effect():
    random = np.random.default_rng(0)
    signal = random.normal(size=(1301, 3))
    own = np.roll(signal, 1, axis=1) + 2 * abs(signal) + signal + signal.mean(axis=1, keepdims=True)
    returns = 0.002 * (own[:-1] - 1.5) + random.normal(0, 0.01, (1300, 3))
    return Market.from_relatives(1 + returns, fields={"signal": signal})


@pytest.mark.parametrize(("name", "earned"), [("direct", 1.925204), ("ppo", 1.038824)])
def test_stored_agents_of_an_account_trade_as_they_did(name, earned):
    agent = olps_agents.load(SAVED.parent / "format-5" / f"{name}-account", asset_features="signal")
    result = backtest(agent, with_every_kind_of_effect(), start=1200, **agent.trained_on.terms)
    assert result.final_wealth == pytest.approx(earned, rel=1e-4)
