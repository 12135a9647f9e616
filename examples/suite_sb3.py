"""Stock PPO of Stable-Baselines3, with all its defaults, for 50,000 steps."""

import gymnasium as gym
from stable_baselines3 import PPO

import olps_agents
from olps_gym import suite


def train(task, seed):
    model = PPO("MlpPolicy", gym.make(task.id), seed=seed).learn(50_000)
    return olps_agents.SB3Agent(model)


if __name__ == "__main__":
    print(suite.evaluate({"sb3-ppo": train}, seeds=1, tasks=["signal"]).task_table)
