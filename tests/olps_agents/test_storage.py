import json
import shutil
from pathlib import Path

import pytest

import olps_agents
from olps_agents import storage
from olps_gym import InputError, backtest, load_market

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


@pytest.mark.parametrize("name", olps_agents.ALGORITHMS)
def test_stored_agents_trade_as_they_did_and_save_again(name, tmp_path, monkeypatch):
    monkeypatch.delattr("torch.load")
    agent = olps_agents.load(SAVED / name)
    assert wealth(agent) == pytest.approx(WEALTH[name], rel=1e-5)
    agent.save(tmp_path)
    again = olps_agents.load(tmp_path)
    assert (again.description, wealth(again)) == (agent.description, wealth(agent))


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda folder: (folder / "weights.safetensors").unlink(), "has no weights.safetensors"),
        (lambda folder: (folder / "weights.safetensors").write_bytes(b"x"), "checksum"),
        (lambda folder: (folder / "agent.json").write_text("{"), "not JSON"),
        (lambda folder: (folder / "agent.json").write_text("[]"), "damaged"),
        (lambda folder: edit(folder, format=3), "format 3, newer"),
        (lambda folder: edit(folder, floor="low"), "floor"),
        (lambda folder: edit(folder, algorithm="ppo"), "do not fit"),
    ],
)
def test_a_damaged_folder_is_explained(folder, damage, words):
    damage(folder)
    with pytest.raises(InputError, match=words):
        olps_agents.load(folder)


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
