"""The folder of a fitted `supervised` agent. Its estimator is stored by skops, without a pickle."""

from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import skops.io

from olps_baselines.estimators import parameters_of
from olps_gym import InputError, Training, agent_folders
from olps_gym.agent_folders import MODEL, Saved
from olps_gym.errors import explain

_ESTIMATOR = "estimator.skops"
# Any other class could run code as it is built, so only the user's own estimator can vouch for it.
_TRUSTED = "sklearn.", "lightgbm.", "xgboost.", "collections.", "numpy.dtype", "numpy.random."


class SavedModel(Saved):
    format: Literal[1] = 1
    name: str
    horizon: int
    risk_aversion: float
    top: float | None
    bottom: float
    feature_names: tuple[str, ...]
    unchecked: tuple[str, ...]
    trained_on: Training
    scikit_learn: str
    sha256: str


def write(folder: Path, estimator: Any, overwrite: bool, **facts: Any) -> None:
    try:
        _loaded(content := skops.io.dumps(estimator), estimator)
    except Exception as error:  # it depends on the estimator's own code
        raise InputError(
            f"its {type(estimator).__name__} cannot be stored without a pickle ({explain(error)})"
        ) from error
    checksum = agent_folders.sha256(content)
    saved = SavedModel(scikit_learn=version("scikit-learn"), sha256=checksum, **facts)
    files = {_ESTIMATOR: content, MODEL: agent_folders.as_json(saved)}
    agent_folders.write_folder(folder, files, overwrite)


def read(folder: Path, like: Any) -> tuple[SavedModel, Any]:
    """Return the description, and the fitted estimator, which must be of the same class."""
    saved = agent_folders.read_json(SavedModel, folder, MODEL)
    content = agent_folders.read_checked(folder, _ESTIMATOR, saved.sha256)
    try:
        estimator = _loaded(content, like)
    except Exception as error:
        raise InputError(
            f"cannot open the estimator in {folder}, which scikit-learn {saved.scikit_learn} "
            f"fitted: {explain(error)}"
        ) from error
    if type(estimator) is not type(like):
        raise InputError(
            f"{folder} holds a {type(estimator).__name__}, not a {type(like).__name__}"
        )
    return saved, estimator


def _loaded(content: bytes, like: Any) -> Any:
    parts = like, *parameters_of(like).values()
    named = (part if hasattr(part, "__name__") else type(part) for part in parts)
    own = {f"{getattr(each, '__module__', '')}.{each.__name__}" for each in named}
    found = skops.io.get_untrusted_types(data=content)
    if others := [name for name in found if name not in own and not name.startswith(_TRUSTED)]:
        raise InputError(f"it holds a {others[0]}, which is no parameter of the estimator")
    return skops.io.loads(content, trusted=found)
