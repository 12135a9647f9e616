"""Go on with a training that Ctrl-C ended, if nothing about it has changed."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor, nn

from olps_agents.description import Description
from olps_gym import InputError

# The first formats that store all that resuming needs: of any agent, and of today's `direct`.
_RESUMABLE_FORMAT, _DIRECT_FORMAT = 4, 5


def state_of(module: nn.Module, optimizers: Sequence[torch.optim.Optimizer]) -> dict[str, Tensor]:
    """Return the latest parameters and the optimisers' moments, as named tensors."""
    state = {f"module/{name}": value for name, value in module.state_dict().items()}
    for k, optimizer in enumerate(optimizers):
        for place, moments in optimizer.state_dict()["state"].items():
            state |= {f"{k}/{place}/{name}": value for name, value in moments.items()}
    return {name: value.detach().cpu().clone() for name, value in state.items()}


def restore(
    state: Mapping[str, Tensor], module: nn.Module, optimizers: Sequence[torch.optim.Optimizer]
) -> None:
    parameters, moments = {}, [dict[int, dict[str, Tensor]]() for _ in optimizers]
    for key, value in state.items():
        owner, _, name = key.partition("/")
        if owner == "module":
            parameters[name] = value
        else:
            place, _, name = name.partition("/")
            moments[int(owner)].setdefault(int(place), {})[name] = value.clone()
    if lacking := sorted(module.state_dict().keys() - parameters.keys()):
        raise InputError(f"that agent was saved without its {lacking[0]}: train it from scratch")
    module.load_state_dict(parameters)
    for optimizer, own in zip(optimizers, moments, strict=True):
        optimizer.load_state_dict(optimizer.state_dict() | {"state": own})


def check_same(earlier: Description, now: Description) -> None:
    """Refuse to resume what was finished, or was begun with other settings or data."""
    first_format = _RESUMABLE_FORMAT if earlier.evidence is None else _DIRECT_FORMAT
    if not earlier.interrupted or earlier.trained_in_format < first_format:
        why = "was saved by an earlier release" if earlier.interrupted else "was not interrupted"
        raise InputError(f"there is nothing to resume: that agent {why}")
    old, new = _facts(earlier), _facts(now)
    changed = [name for name in {**old, **new} if old.get(name) != new.get(name)]
    if changed:
        listed = (f"{name} was {old.get(name)!r} and is {new.get(name)!r}" for name in changed[:3])
        raise InputError(f"cannot resume, since this is a different training: {'; '.join(listed)}")


def _facts(description: Description) -> dict[str, Any]:
    names = "algorithm", "seed", "objective", "observation"
    facts = {name: getattr(description, name) for name in names}
    facts["network"] = description.network and description.network.name
    facts |= description.environment | {"window": description.layout.window}
    facts |= {name: value for name, value in description.terms.items() if name not in facts}
    settings = asdict(description.settings)
    facts |= settings.pop("sb3")
    return facts | settings | {"features": description.feature_names}
