"""The folders of saved agents: a versioned JSON description, and files with their checksums."""

import glob
import hashlib
import json
import shutil
import uuid
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from olps_gym.errors import InputError
from olps_gym.files import write_durably

POLICY, MODEL = "policy.json", "model.json"  # those of `PolicyAgent` and of `supervised`


class Saved(BaseModel):
    """A part of a saved agent's JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


AnySaved = TypeVar("AnySaved", bound=Saved)


def check_free(folder: Path, overwrite: bool, names: Collection[str]) -> None:
    """Refuse a place where saving files of these names would destroy something."""
    if not folder.exists():
        return
    found = {path.name for path in folder.iterdir()} if folder.is_dir() else {folder.name}
    if folder.is_file() or found - set(names):
        raise InputError(f"{folder} holds something other than an agent: choose a new folder")
    if found and not overwrite:
        raise InputError(
            f"{folder} already holds an agent: choose a new folder, or pass overwrite=True "
            "(--overwrite at the command line)"
        )


def write_folder(folder: Path, files: Mapping[str, bytes], overwrite: bool) -> None:
    """Write the files as a new folder, all at once or not at all."""
    folder = folder.resolve()
    check_free(folder, overwrite, files)
    tag = uuid.uuid4().hex[:8]
    new, old = (folder.with_name(f"{folder.name}.{age}-{tag}") for age in ("new", "old"))
    new.mkdir(parents=True)
    try:
        for name, content in files.items():
            write_durably(new / name, content)
        if folder.exists():
            check_free(folder, overwrite, files)
            folder.rename(old)
        new.rename(folder)
    except BaseException:
        if old.exists() and not folder.exists():
            old.rename(folder)
        shutil.rmtree(new, ignore_errors=True)
        raise
    # Remove the old agent, and whatever an earlier save left behind when it was killed.
    for age in ("new", "old"):
        for left in folder.parent.glob(f"{glob.escape(folder.name)}.{age}-{'[0-9a-f]' * 8}"):
            shutil.rmtree(left, ignore_errors=True)


def as_json(saved: Saved) -> bytes:
    return saved.model_dump_json(indent=2).encode() + b"\n"


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def read_checked(folder: Path, name: str, checksum: str) -> bytes:
    content = _read_bytes(folder, name)
    if sha256(content) != checksum:
        raise InputError(f"{folder} is damaged: {name} does not match its checksum")
    return content


def read_json(
    kind: type[AnySaved], folder: Path, name: str, migrate: Callable[[Any], Any] = dict
) -> AnySaved:
    """Read a description, and `migrate` it if it is in an older format."""
    content = _read_bytes(folder, name)
    try:
        fields = json.loads(content)
    except ValueError as error:
        raise InputError(f"{folder} is damaged: {name} is not JSON ({error})") from error
    version = fields.get("format") if isinstance(fields, dict) else None
    newest = kind.model_fields["format"].default
    if isinstance(version, int) and version > newest:
        raise InputError(
            f"{folder} is in format {version}, newer than this olps-gym reads: upgrade it"
        )
    try:
        return kind.model_validate(migrate(fields) if version in range(1, newest) else fields)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise InputError(f"{folder} is damaged: {name}: {where}: {first['msg']}") from error
    except (AttributeError, KeyError, TypeError, ValueError) as error:  # in the migration
        raise InputError(f"{folder} is damaged: {name}: {error!r}") from error


def _read_bytes(folder: Path, name: str) -> bytes:
    if not (folder / name).is_file():
        raise InputError(f"{folder} is not a saved agent: it has no {name}")
    return (folder / name).read_bytes()
