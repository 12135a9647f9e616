"""The baselines as entrants of benchmarks and studies."""

from typing import Any

from olps_baselines import make, names, tuning
from olps_gym.studies.entrants import Entrant

__all__ = ["entrant", "names"]


def entrant(name: str, params: dict[str, Any]) -> Entrant:
    return Entrant(name, type(make(name, **params)), params, tuning(name))
