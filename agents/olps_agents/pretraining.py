"""Go on from an agent that was trained on other markets or terms."""

import hashlib
from typing import Any

from olps_agents.agent import LearnedAgent
from olps_agents.description import Description
from olps_agents.direct.network import Direct
from olps_agents.networks.base import Network
from olps_agents.observations import difference_in
from olps_gym import InputError


def described(description: Description, init: LearnedAgent) -> Description:
    """Return the description of a training that begins at `init`, or refuse one that cannot."""
    earlier = init.description
    old, new = _structure(earlier), _structure(description)
    for name in new:
        if old[name] != new[name]:
            raise InputError(
                f"init was trained with {name}={old[name]!r}, but this training has "
                f"{new[name]!r}: give it the same"
            )
    if differing := difference_in(earlier.feature_names, description.feature_names):
        raise InputError(f"the observation of init differs in {differing}: give the same features")
    if init.network.depends_on_asset_order() and earlier.assets != description.assets:
        raise InputError(f"init is tied to its assets, which are {', '.join(earlier.assets)}")
    weights = b"".join(each.numpy().tobytes() for each in init.network.state_dict().values())
    facts = description.environment | {"init": hashlib.sha256(weights).hexdigest()[:12]}
    both = {"data": description.data.joined(earlier.data), "environment": facts}
    return description.model_copy(update=both)


def start(network: Network, init: LearnedAgent) -> None:
    """Give a network the weights of `init`."""
    if isinstance(network, Direct) and not isinstance(init.network, Direct):
        raise InputError(
            "init is the direct of an earlier release, with other models: train it again"
        )
    try:
        network.start_from(init.network)
    except RuntimeError as error:
        raise InputError(f"the weights of init do not fit this network: {error}") from error


def _structure(description: Description) -> dict[str, Any]:
    """Return what decides a network's shape and the meaning of its inputs."""
    settings, layout = description.settings, description.layout
    return {
        "algorithm": description.algorithm,
        "network": description.network and description.network.name,
        "observation": description.observation,
        "window": layout.window,
        "delay": layout.delay,
        "short": "above 0" if layout.short else 0,
        "show_account": [*description.show_account],
        **{name: getattr(settings, name) for name in ("policy", "head", "hidden")},
    }
