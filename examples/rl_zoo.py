"""RL Baselines3 Zoo's PPO, run from the settings in rl_zoo.yml."""

import subprocess
import sys
import tempfile
from pathlib import Path

from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize

from olps_agents import PortfolioVecEnv, SB3Agent
from olps_gym import backtest, synthetic


def train(market, steps):
    with tempfile.TemporaryDirectory() as folder:
        prices = Path(folder, "prices.csv")  # the Zoo passes its options as text
        (100 * market.fields["close"]).to_csv(prices, index=False)
        options = {
            "market": str(prices),
            "episode_length": 128,
            "reward": "excess-growth",
            "cost": 0,
        }
        flags = {"algo": "ppo", "env": "olps_gym/Portfolio-v0", "gym-packages": "olps_gym"}
        flags |= {"conf-file": Path(__file__).with_suffix(".yml"), "log-folder": folder}
        flags |= {"n-timesteps": max(steps, 1), "seed": 0, "eval-freq": -1, "verbose": 0}
        command = [sys.executable, "-m", "rl_zoo3.train", *(f"--{k}={v}" for k, v in flags.items())]
        command += ["--env-kwargs", *(f"{name}:{value!r}" for name, value in options.items())]
        subprocess.run(command, check=True)
        # With its environment, the agent knows what it observes and which rows it has seen.
        env = VecNormalize.load(next(Path(folder).rglob("*.pkl")), PortfolioVecEnv(market, 1))
        return SB3Agent(PPO.load(next(Path(folder).rglob("*.zip")), env))


if __name__ == "__main__":
    market = synthetic.planted(4000, strength=-0.4)
    print(backtest(train(market[:3000], 50_000), market, start=3000, cost=0))
