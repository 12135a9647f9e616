"""Build an agent's untrained network from its description."""

from pkgutil import resolve_name

from olps_agents.description import Description
from olps_agents.direct.network import Direct
from olps_agents.migration.ensemble import Ensemble
from olps_agents.migration.planner import Planner
from olps_agents.networks.actors import MlpActor, SquashedActor
from olps_agents.networks.base import Network
from olps_agents.networks.own import Factory, OwnActor, OwnNetwork, OwnTrader
from olps_agents.randomness import seeded
from olps_agents.settings import algorithm
from olps_gym import InputError


def build_network(description: Description, factory: Factory | None = None) -> Network:
    """Return the network that a description calls for, or a user's own."""
    name, settings, layout = description.algorithm, description.settings, description.layout
    chosen, assets = algorithm(name), len(description.assets)
    kind: type[Network] = resolve_name(f"olps_agents.{chosen.network}")
    if kind is Direct and description.trained_in_format < 5:
        kind = Planner if description.trained_in_format == 4 else Ensemble
    if layout.window < kind.least_window:
        raise InputError(
            f"{name} needs a window of at least {kind.least_window}, not {layout.window}"
        )
    with seeded(description.seed):
        if factory is not None:
            own = OwnTrader if settings.head == "trade" else OwnNetwork
            return (own if chosen.by_gradient else OwnActor)(layout, factory, assets)
        if chosen.sb3 is not None and settings.policy == "mlp":
            return MlpActor.untrained(layout, assets, chosen.sb3.mlp, kind is SquashedActor)
        return kind.of(description)
