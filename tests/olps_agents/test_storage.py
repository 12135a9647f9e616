import json
import shutil
from pathlib import Path

import pytest
from torch import nn

import olps_agents
from olps_agents import storage
from olps_gym import InputError, Market, backtest, load_market, synthetic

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
    ("version", "earned"), [("format-1", 1.6808729213404263), ("format-2", 1.6379904799955975)]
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
def test_a_stored_agent_that_kept_equal_weights_is_marked(name):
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
        (lambda folder: edit(folder, format=3), "format 3, newer"),
        (lambda folder: edit(folder, floor="low"), "floor"),
        (lambda folder: edit(folder, data=None), "damaged"),
        (lambda folder: edit(folder, algorithm="ppo"), "do not fit"),
    ],
)
def test_a_damaged_folder_is_explained(folder, damage, words):
    damage(folder)
    with pytest.raises(InputError, match=words):
        olps_agents.load(folder)


def test_a_damaged_fingerprint_is_explained(tmp_path):
    olps_agents.load(SAVED / "direct").save(tmp_path)
    data = json.loads((tmp_path / "agent.json").read_text())["data"]
    data["fingerprint"]["codes"] = data["fingerprint"]["codes"][:400]
    edit(tmp_path, data=data)
    with pytest.raises(InputError, match=r"damaged.*fingerprint"):
        olps_agents.load(tmp_path)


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

    monkeypatch.setattr(storage, "write_durably", write_weights_only)
    with pytest.raises(OSError, match="No space"):
        olps_agents.load(SAVED / "ppo").save(folder, overwrite=True)
    assert olps_agents.load(folder).name == "direct"
    assert list(folder.parent.iterdir()) == [folder]
