"""The baselines, as `olps_gym.registry` finds them."""

from functools import partial

from olps_baselines import about, make, names, tuning
from olps_gym.registry import AgentSpec

SPECS = [
    AgentSpec(
        name,
        type(make(name)),
        tuning=tuning(name),
        about=about(name),
        family="Baseline",
        check=partial(make, name),
    )
    for name in names()
]
