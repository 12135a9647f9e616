"""A saved agent's folder: a versioned JSON description and safetensors weights."""

from pathlib import Path

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor

from olps_agents import migration
from olps_agents.description import Description
from olps_gym import InputError
from olps_gym.agent_folders import (
    MODEL,
    POLICY,
    as_json,
    read_checked,
    read_json,
    sha256,
    write_folder,
)

DESCRIPTION, WEIGHTS = "agent.json", "weights.safetensors"
SB3_DESCRIPTION = "sb3-agent.json"
_OF_OTHERS = {
    SB3_DESCRIPTION: "pickles: if you trust it, open it with SB3Agent.load",
    POLICY: "the weights of your own module: open it with PolicyAgent.load(folder, module)",
    MODEL: "a fitted estimator: open it with supervised(...).load(folder)",
}


def write(
    folder: Path, description: Description, state: dict[str, Tensor], overwrite: bool
) -> None:
    # Save copies, since safetensors refuses the tied weights of a user's module.
    weights = safetensors.torch.save({name: v.contiguous().clone() for name, v in state.items()})
    signed = description.model_copy(update={"weights_sha256": sha256(weights)})
    write_folder(folder, {WEIGHTS: weights, DESCRIPTION: as_json(signed)}, overwrite)


def read(folder: Path) -> tuple[Description, dict[str, Tensor]]:
    for name, contents in _OF_OTHERS.items():
        if (folder / name).is_file():
            raise InputError(f"{folder} holds {contents}")
    description = read_json(Description, folder, DESCRIPTION, migration.agent)
    weights = read_checked(folder, WEIGHTS, description.weights_sha256)
    try:
        return description, safetensors.torch.load(weights)
    except SafetensorError as error:
        raise InputError(f"{folder} is damaged: {WEIGHTS}: {error}") from error
