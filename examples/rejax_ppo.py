"""rejax's PPO on `JaxEnv`."""

import jax
import rejax

import olps_agents
from olps_gym import PolicyAgent, backtest, synthetic

WINDOW = 2


class FiveValues:
    """rejax expects gymnax's older step, with one flag for the end. This also scales the reward."""

    def __init__(self, env):
        self.env, self.default_params, self.reset = env, env.default_params, env.reset
        self.action_space, self.observation_space = env.action_space, env.observation_space

    def step(self, key, state, action, params):
        observation, state, reward, terminated, truncated, info = self.env.step(
            key, state, action, params
        )
        return observation, state, 50 * reward, terminated | truncated, info

    def __deepcopy__(self, memo):
        return self


def train(market, steps):
    env = olps_agents.JaxEnv(
        market, episode_length=128, window=WINDOW, reward="excess-growth", cost=0
    )
    ppo = rejax.PPO.create(
        env=FiveValues(env),
        total_timesteps=steps,
        eval_freq=max(steps, 1024),
        num_envs=64,
        num_steps=16,
        num_minibatches=2,
        learning_rate=3e-3,
        gamma=0.5,
    )
    state, _ = jax.jit(ppo.train)(jax.random.key(0))

    def mean_action(observations):
        return ppo.actor.apply(state.actor_ts.params, observations, method="_action_dist").mean()

    return PolicyAgent(jax.jit(mean_action), "rejax", window=WINDOW)


if __name__ == "__main__":
    market = synthetic.planted(4000, strength=-0.4)
    print(backtest(train(market[:3000], 50_000), market, start=3000, cost=0))
