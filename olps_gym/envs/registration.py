"""The ids that `gym.make` and `gym.make_vec` know."""

import gymnasium as gym

from olps_gym.markets.bundled import catalogue


def register_environments() -> None:
    """Register olps_gym/Portfolio-v0, and an id such as olps_gym/djia-v0 for each market."""
    for name in ("Portfolio", *catalogue()):
        gym.register(
            f"olps_gym/{name}-v0",
            entry_point="olps_gym.envs.portfolio:PortfolioEnv",
            vector_entry_point="olps_gym.envs.vector:PortfolioVectorEnv",
            kwargs={"market": name} if name in catalogue() else {},
        )
