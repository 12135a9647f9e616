"""Stable-Baselines3 as a trainer for the suite."""

import gymnasium as gym
from stable_baselines3 import PPO

import olps_agents
from olps_gym import suite


def stock_ppo(task, seed):
    """SB3's PPO with all its defaults, for 50,000 steps."""
    model = PPO("MlpPolicy", gym.make(task.id), seed=seed).learn(50_000)
    return olps_agents.SB3Agent(model)


if __name__ == "__main__":
    print(suite.evaluate({"stock_ppo": stock_ppo}, seeds=1, tasks=["signal"]).task_table)
