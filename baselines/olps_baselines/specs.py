"""The baselines, as `olps_gym.registry` finds them."""

from functools import partial

from olps_baselines import about, account_rules, make, names, trees, tuning
from olps_gym.registry import AgentSpec

SPECS = [
    AgentSpec(
        name,
        type(make(name)),
        tuning=tuning(name),
        about=about(name),
        family=family,
        check=partial(make, name),
    )
    for family, listed in (("Baseline", names()), ("Rule for an account", account_rules()))
    for name in listed
] + [trees.SPEC]
