"""The built wheel holds everything that the command needs."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

OFFLINE = """
import sys
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise RuntimeError(f"the command used the network: {arguments}")
sys.addaudithook(refuse)
import olps_agents, olps_baselines, olps_cli.app, olps_gym
for package in (olps_agents, olps_baselines, olps_cli, olps_gym):
    assert "unpacked" in package.__file__
olps_cli.app.main()
"""


@pytest.mark.slow
def test_the_default_benchmark_runs_from_a_wheel_without_a_network(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=Path(__file__).parents[1], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "unpacked")
    command = [sys.executable, "-c", OFFLINE, "benchmark", "--json"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "unpacked")}
    done = subprocess.run(
        command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, check=True
    )
    ranked = {row["agent"] for row in json.loads(done.stdout)["agents"] if row["rank"]}
    assert {
        "ppo",
        "pamr",
        "corn",
        "bandit",
        "panic-seller",
        "performance-chaser",
        "dip-buyer",
    } <= ranked
    assert len(list(tmp_path.glob("runs/*/report.html"))) == 1
