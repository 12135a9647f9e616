"""Tianshou's PPO on single environments."""

import numpy as np
import torch
from gymnasium.wrappers import TransformReward
from tianshou.algorithm import PPO
from tianshou.algorithm.modelfree.reinforce import ProbabilisticActorPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.trainer import OnPolicyTrainerParams
from tianshou.utils.net.common import Net
from tianshou.utils.net.continuous import ContinuousActorProbabilistic, ContinuousCritic
from torch.distributions import Independent, Normal

from olps_gym import PortfolioEnv, backtest, synthetic

WINDOW = 2


class TianshouAgent:
    env_options = {"window": WINDOW}  # noqa: RUF012

    def __init__(self, policy):
        self.policy = policy

    def reset(self, view):
        pass

    def act(self, view):
        return view.project(self.policy.compute_action(view.observation))


def train(market, steps):
    torch.manual_seed(0)
    np.random.seed(0)  # noqa: NPY002 (Tianshou shuffles its batches with it)

    def make_env():
        env = PortfolioEnv(
            market, episode_length=128, window=WINDOW, reward="excess-growth", cost=0
        )
        return TransformReward(env, lambda reward: 50 * reward)

    def make_body():
        return Net(state_shape=env.observation_space.shape, hidden_sizes=[64])

    env, envs = make_env(), DummyVectorEnv([make_env] * 16)
    envs.seed(0)
    actor = ContinuousActorProbabilistic(
        preprocess_net=make_body(), action_shape=env.action_space.shape, unbounded=True
    )
    torch.nn.init.constant_(actor.sigma_param, -1.0)
    policy = ProbabilisticActorPolicy(
        actor=actor,
        dist_fn=lambda parameters: Independent(Normal(*parameters), 1),
        action_space=env.action_space,
        deterministic_eval=True,
        action_scaling=False,  # the environment projects any finite action
        action_bound_method=None,
    )
    critic = ContinuousCritic(preprocess_net=make_body())
    ppo = PPO(policy=policy, critic=critic, optim=AdamOptimizerFactory(lr=3e-3), gamma=0.5)
    if steps > 0:
        schedule = OnPolicyTrainerParams(
            training_collector=Collector(ppo, envs, VectorReplayBuffer(1024, len(envs))),
            max_epochs=1,
            epoch_num_steps=steps,
            collection_step_num_env_steps=1024,
            batch_size=256,
            update_step_num_repetitions=2,
            show_progress=False,
            verbose=False,
        )
        ppo.run_training(schedule)
    return TianshouAgent(policy)


if __name__ == "__main__":
    market = synthetic.planted(4000, strength=-0.4)
    print(backtest(train(market[:3000], 50_000), market, start=3000, cost=0))
