"""Stable-Baselines3's PPO, SAC and TD3: `python examples/sb3_algorithms.py`."""

from stable_baselines3 import PPO, SAC, TD3

from olps_agents import PortfolioVecEnv, SB3Agent, SharedPolicy, SharedSACPolicy, SharedTD3Policy
from olps_gym import backtest, synthetic

POLICIES = {PPO: SharedPolicy, SAC: SharedSACPolicy, TD3: SharedTD3Policy}  # or "MlpPolicy"


def train(market, steps, algorithm=PPO):
    env = PortfolioVecEnv(
        market, 32, episode_length=128, reward="excess-growth", reward_scale=50, cost=0
    )
    batches = {"n_steps": 32, "batch_size": 256} if algorithm is PPO else {}
    model = algorithm(POLICIES[algorithm], env, learning_rate=2e-3, gamma=0.5, seed=0, **batches)
    return SB3Agent(model.learn(steps))


if __name__ == "__main__":
    market = synthetic.planted(4000, strength=-0.4)
    for algorithm in POLICIES:
        print(backtest(train(market[:3000], 20_000, algorithm), market, start=3000, cost=0))
