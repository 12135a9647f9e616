# python -m rl_zoo3.train --algo ppo --env olps_gym/Portfolio-v0 --gym-packages olps_gym \
#     --conf-file examples/rl_zoo.yml --env-kwargs market:"'prices.csv'" episode_length:128 \
#     reward:"'excess-growth'"
olps_gym/Portfolio-v0:
  policy: olps_agents.SharedPolicy
  n_timesteps: 50000
  n_envs: 16
  n_steps: 64
  batch_size: 256
  n_epochs: 3
  learning_rate: 0.002
  gamma: 0.5
  # Rewards of a few thousandths need scaling up. The observation is on a fixed scale already.
  normalize: "{'norm_obs': False, 'norm_reward': True}"
