"""The folder of a `PolicyAgent` whose policy is a torch module. It holds no pickle, and no code."""

import copy
import inspect
import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import gymnasium
import numpy as np
import safetensors.numpy

from olps_gym import agent_folders
from olps_gym.agent_folders import POLICY, Saved
from olps_gym.envs.playing import asked, forget
from olps_gym.errors import InputError
from olps_gym.evaluation.training import Training

_WEIGHTS = "weights.safetensors"
_ATTRIBUTE = "attribute/"  # the prefix of an array that is not in the module's `state_dict`


class SavedPolicy(Saved):
    """Its description.

    Attributes:
        module: The name of the module's class.
        features: The options of the observation that are tables or code, and so are not stored.
        attributes: The numbers and texts that the user's modules keep beside their weights.
        observed, actions: The size of an observation, and its action on a made-up one. They tell
            if its code has changed, and are known once it has been reset.
    """

    format: Literal[1] = 1
    name: str
    module: str
    warm_up: int
    env_options: dict[str, Any]
    features: tuple[str, ...]
    attributes: dict[str, str]
    trained_on: Training | None
    observed: int
    actions: tuple[float, ...]
    sha256: str


def write(
    folder: Path, module: Any, options: dict[str, Any], overwrite: bool, **facts: Any
) -> None:
    torch: Any = sys.modules.get("torch")
    if torch is None or not isinstance(module, torch.nn.Module):
        raise InputError(
            "only a policy that is a torch module can be stored without a pickle, and this one is "
            f"a {type(module).__name__}"
        )
    arrays, attributes = dict(module.state_dict()), {}
    # A scaler's mean, say, is often a plain attribute. Without it the weights would act otherwise.
    for name, (owner, key) in _own_attributes(module):
        value = getattr(owner, key)
        if isinstance(value, torch.Tensor | np.ndarray):
            arrays[_ATTRIBUTE + name] = value
        elif _is_plain(value := value.item() if isinstance(value, np.generic) else value):
            attributes[name] = json.dumps(value)
        elif not _is_code(value, torch):
            raise InputError(
                f"its attribute {name} is a {type(value).__name__}, which cannot be stored without "
                "a pickle: keep what it learned in tensors"
            )
    weights = safetensors.numpy.save({name: _as_array(each) for name, each in arrays.items()})
    plain = {name: value for name, value in options.items() if _is_plain(value)}
    saved = SavedPolicy(
        module=type(module).__name__,
        env_options=plain,
        features=tuple(name for name in options if name not in plain),
        attributes=attributes,
        actions=_actions(module, facts["observed"]),
        sha256=agent_folders.sha256(weights),
        **facts,
    )
    files = {_WEIGHTS: weights, POLICY: agent_folders.as_json(saved)}
    agent_folders.write_folder(folder, files, overwrite)


def read(folder: Path, module: Any) -> SavedPolicy:
    """Give the stored weights and attributes to a module of the same kind."""
    saved = agent_folders.read_json(SavedPolicy, folder, POLICY)
    torch: Any = sys.modules.get("torch")
    if torch is None or not isinstance(module, torch.nn.Module):
        raise InputError(
            f"{folder} needs a {saved.module} to load its weights into, not {module!r}"
        )
    arrays = safetensors.numpy.load(agent_folders.read_checked(folder, _WEIGHTS, saved.sha256))
    own = {x.removeprefix(_ATTRIBUTE): arrays.pop(x) for x in [*arrays] if x.startswith(_ATTRIBUTE)}
    try:
        module.load_state_dict({name: torch.tensor(each) for name, each in arrays.items()})
        for name, value in (own | {k: json.loads(v) for k, v in saved.attributes.items()}).items():
            path, _, key = name.removesuffix("/tensor").rpartition(".")
            owner = module.get_submodule(path)
            value = torch.tensor(value) if name.endswith("/tensor") else value
            if json.dumps(getattr(owner, key, ...), default=repr) != saved.attributes.get(name):
                setattr(owner, key, value)
    except (RuntimeError, AttributeError) as error:
        raise InputError(
            f"{folder} was saved with another module, {saved.module}, than this "
            f"{type(module).__name__}: {' '.join(str(error).split())}"
        ) from error
    now = _actions(module, saved.observed) if saved.actions else ()
    if len(now) != len(saved.actions) or not np.allclose(now, saved.actions, 1e-3, 1e-4):
        raise InputError(
            f"{folder} was saved with another module, {saved.module}, than this "
            f"{type(module).__name__}: the weights fit, but give other actions"
        )
    return saved


def _actions(module: Any, observed: int) -> tuple[float, ...]:
    """Return its action on a made-up observation, or nothing if that is random or fails."""
    observation = (np.abs(np.sin(np.arange(observed))) / 2).astype(np.float32)[None]
    with suppress(Exception), sys.modules["torch"].random.fork_rng([]):
        found = []
        for _ in range(2):
            forget(own := copy.deepcopy(module))
            found.append(_as_array(asked(own, observation.copy())).ravel())
        if observed and np.isfinite(found).all() and np.array_equal(*found):
            return tuple(found[0].tolist())
    return ()


def _own_attributes(module: Any) -> Iterator[tuple[str, tuple[Any, str]]]:
    """Yield what the user's classes keep outside the `state_dict`, with where each is."""
    torch = sys.modules["torch"]
    usual = vars(torch.nn.Module())
    for path, part in module.named_modules():
        is_users = not type(part).__module__.startswith("torch.")
        keys = [key for key in vars(part) if is_users and key not in usual]
        for key in [*keys, *sorted(part._non_persistent_buffers_set)]:
            kind = "/tensor" * isinstance(getattr(part, key), torch.Tensor)
            yield f"{path}.{key}{kind}".lstrip("."), (part, key)


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    if isinstance(value, dict):
        return all(isinstance(key, str) and _is_plain(each) for key, each in value.items())
    return isinstance(value, str | int | float | None)


def _is_code(value: Any, torch: Any) -> bool:
    """Whether the module's constructor gives this back as it was."""
    is_setting = isinstance(value, torch.device | torch.dtype | gymnasium.Space)
    return is_setting or inspect.isroutine(value) or inspect.isclass(value)


def _as_array(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        value = value.detach().cpu()
        value = (value.float() if "bfloat" in str(value.dtype) else value).numpy()
    return np.array(value, order="C")
