"""From an agent's description to its untrained network."""

from olps_agents.description import Description
from olps_agents.networks.actors import DirichletActor, GaussianActor, MlpActor, SquashedActor
from olps_agents.networks.base import Network
from olps_agents.networks.own import Factory, OwnActor, OwnNetwork
from olps_agents.networks.rollout import (
    AttentionNetwork,
    DirectNetwork,
    EiieNetwork,
    RolloutNetwork,
)
from olps_agents.randomness import OwnDraws, borrowed_generator
from olps_agents.settings import algorithm
from olps_gym import InputError

# SB3's defaults, stated here so that a saved agent does not depend on them.
MLP_WIDTHS = {
    "ppo": (64, 64),
    "a2c": (64, 64),
    "sac": (256, 256),
    "td3": (400, 300),
    "ddpg": (400, 300),
}
_NETWORKS = {
    "ppo": GaussianActor,
    "a2c": GaussianActor,
    "ppo-dirichlet": DirichletActor,
    "sac": SquashedActor,
    "td3": SquashedActor,
    "ddpg": SquashedActor,
    "eiie": EiieNetwork,
    "attention": AttentionNetwork,
}
_LEAST_WINDOW = {"eiie": 2, "attention": AttentionNetwork.HEADS}


def build_network(description: Description, factory: Factory | None = None) -> Network:
    """Return the network that a description calls for, or a user's own."""
    name, settings, layout = description.algorithm, description.settings, description.layout
    by_gradient, assets = algorithm(name).by_gradient, len(description.assets)
    if layout.window < (least := _LEAST_WINDOW.get(name, 0)):
        raise InputError(f"{name} needs a window of at least {least}, not {layout.window}")
    if factory is not None:
        with borrowed_generator(description.seed):
            return (OwnNetwork if by_gradient else OwnActor)(layout, factory, assets)
    with OwnDraws(description.seed):
        if settings.policy == "mlp":
            return MlpActor(layout, assets, MLP_WIDTHS[name], _NETWORKS[name] is SquashedActor)
        network: Network = (
            DirectNetwork(layout, settings.hidden, settings.members)
            if name == "direct"
            else _NETWORKS[name](layout, settings.hidden)
        )
        if isinstance(network, RolloutNetwork):
            network.counts_unlisted = description.counts_unlisted
        return network
