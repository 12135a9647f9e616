"""A function from observations to actions, as an agent."""

from pathlib import Path
from typing import Any

from olps_gym import checks
from olps_gym.arrays import Floats
from olps_gym.envs.options import OBSERVATION_OPTIONS
from olps_gym.envs.playing import Policy, decide, forget
from olps_gym.errors import InputError
from olps_gym.evaluation.training import Training
from olps_gym.evaluation.view import View


class PolicyAgent:
    """Wraps a trained policy from any library for `backtest`, `compare` and the suite.

    Args:
        policy: From a batch of observations, a float32 NumPy array, to a batch of actions, which
            are projected as in the environment. A torch module is given a tensor, and plays in
            evaluation mode. Any `reset()` is called before each run, to clear its state.
        name: What tables call it; by default the function's name.
        warm_up: On how many closes before the first trade it is called, to build up its state.
        trained_on: The rows that it learned from, so that a test on them is flagged.
        **env_options: The observation that it was trained on, such as its `window`.
    """

    def __init__(
        self,
        policy: Policy,
        name: str | None = None,
        *,
        warm_up: int = 0,
        trained_on: Training | None = None,
        **env_options: Any,
    ) -> None:
        if not callable(policy):
            raise InputError(
                f"{policy!r} is neither an agent nor a function from observations to actions. "
                "An SB3 model goes in olps_agents.SB3Agent"
            )
        for option in env_options:
            checks.known("option of the observation", option, OBSERVATION_OPTIONS)
        self.policy, self.env_options, self.trained_on = policy, env_options, trained_on
        self.name = name or getattr(policy, "__name__", type(policy).__name__)
        self.warm_up = checks.whole("warm_up", warm_up)
        self.observed = 0  # the size of an observation, once that is known

    def reset(self, view: View) -> None:
        forget(self.policy)
        self.observed = len(view.observation)

    def act(self, view: View) -> Floats:
        batch = view.observation[None].copy()
        return view.project(decide(self.policy, batch, view.terms.assets)[0])

    def batched(self, view: View) -> Policy:
        return self.policy

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write the policy, which must be a torch module, to a new folder."""
        from olps_gym.evaluation import policy_storage  # slow to import

        facts = {"name": self.name, "warm_up": self.warm_up, "trained_on": self.trained_on}
        facts["observed"] = self.observed
        policy_storage.write(Path(folder), self.policy, self.env_options, overwrite, **facts)

    @classmethod
    def load(cls, folder: str | Path, module: Any, **features: Any) -> "PolicyAgent":
        """Open a saved policy. Nothing in the folder is unpickled or run.

        Args:
            module: A torch module that is built as the saved one was. It is given the weights.
            **features: Any `asset_features` and `market_features` that were tables or functions.
        """
        from olps_gym.evaluation import policy_storage

        saved = policy_storage.read(Path(folder), module)
        if lacking := [name for name in saved.features if name not in features]:
            raise InputError(f"{folder} does not store its {lacking[0]}: give them to load too")
        options = saved.env_options | features
        return cls(
            module, saved.name, warm_up=saved.warm_up, trained_on=saved.trained_on, **options
        )
