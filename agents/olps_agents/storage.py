"""A saved agent's folder: a versioned JSON description and safetensors weights."""

import hashlib
import json
import shutil
import uuid
from pathlib import Path

import safetensors.torch
from pydantic import ValidationError
from safetensors import SafetensorError
from torch import Tensor

from olps_agents.description import FORMAT, Description
from olps_gym import InputError
from olps_gym.files import write_durably

DESCRIPTION, WEIGHTS = "agent.json", "weights.safetensors"


def check_free(folder: Path, overwrite: bool) -> None:
    """Refuse a place where saving would destroy something."""
    if not folder.exists():
        return
    found = {path.name for path in folder.iterdir()} if folder.is_dir() else {folder.name}
    if folder.is_file() or found - {DESCRIPTION, WEIGHTS}:
        raise InputError(f"{folder} holds something other than an agent: choose a new folder")
    if found and not overwrite:
        raise InputError(
            f"{folder} already holds an agent: choose a new folder, or pass overwrite=True "
            "(--overwrite at the command line)"
        )


def write(
    folder: Path, description: Description, state: dict[str, Tensor], overwrite: bool
) -> None:
    folder = folder.resolve()
    check_free(folder, overwrite)
    weights = safetensors.torch.save({name: value.contiguous() for name, value in state.items()})
    signed = description.model_copy(update={"weights_sha256": hashlib.sha256(weights).hexdigest()})
    tag = uuid.uuid4().hex[:8]
    new, old = (folder.with_name(f"{folder.name}.{age}-{tag}") for age in ("new", "old"))
    new.mkdir(parents=True)
    try:
        write_durably(new / WEIGHTS, weights)
        write_durably(new / DESCRIPTION, signed.model_dump_json(indent=2).encode() + b"\n")
        if folder.exists():
            check_free(folder, overwrite)
            folder.rename(old)
        new.rename(folder)
    except BaseException:
        if old.exists() and not folder.exists():
            old.rename(folder)
        shutil.rmtree(new, ignore_errors=True)
        raise
    shutil.rmtree(old, ignore_errors=True)


def read(folder: Path) -> tuple[Description, dict[str, Tensor]]:
    for name in (DESCRIPTION, WEIGHTS):
        if not (folder / name).is_file():
            raise InputError(f"{folder} is not a saved agent: it has no {name}")
    description, weights = _read_description(folder), (folder / WEIGHTS).read_bytes()
    if hashlib.sha256(weights).hexdigest() != description.weights_sha256:
        raise InputError(f"{folder} is damaged: {WEIGHTS} does not match its checksum")
    try:
        return description, safetensors.torch.load(weights)
    except SafetensorError as error:
        raise InputError(f"{folder} is damaged: {WEIGHTS}: {error}") from error


def _read_description(folder: Path) -> Description:
    try:
        fields = json.loads((folder / DESCRIPTION).read_bytes())
    except ValueError as error:
        raise InputError(f"{folder} is damaged: {DESCRIPTION} is not JSON ({error})") from error
    version = fields.get("format") if isinstance(fields, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise InputError(
            f"{folder} is in format {version}, newer than this olps-gym reads: upgrade it"
        )
    try:
        return Description.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise InputError(f"{folder} is damaged: {DESCRIPTION}: {where}: {first['msg']}") from error
