"""SBX, which is Stable-Baselines3 in JAX, on the batched environment as it is."""

from sbx import PPO

import olps_agents
from olps_gym import PolicyAgent, backtest, synthetic

WINDOW = 2


def train(market, steps):
    env = olps_agents.PortfolioVecEnv(
        market,
        64,
        episode_length=128,
        window=WINDOW,
        reward="excess-growth",
        reward_scale=50,
        cost=0,
    )
    model = PPO(
        "MlpPolicy",
        env,
        n_steps=16,
        batch_size=512,
        n_epochs=4,
        gamma=0.5,
        learning_rate=3e-3,
        policy_kwargs={"log_std_init": -1.0},
        seed=0,
    )
    model.learn(steps)
    return PolicyAgent(
        lambda seen: model.predict(seen, deterministic=True)[0], "sbx", window=WINDOW
    )


if __name__ == "__main__":
    market = synthetic.planted(4000, strength=-0.4)
    print(backtest(train(market[:3000], 50_000), market, start=3000, cost=0))
