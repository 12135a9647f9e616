"""A saved SB3 agent's folder: SB3's own file, and the setup that it leaves out."""

import io
import pickle
from pathlib import Path
from typing import Any, Literal

import cloudpickle
import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.save_util import load_from_zip_file

from olps_agents import migration, storage
from olps_agents.description import TermKeywords
from olps_agents.randomness import seeded
from olps_agents.sb3_agent.scaling import Normalization
from olps_agents.sb3_agent.setup import Setup
from olps_agents.sb3_policies import Shared
from olps_gym import agent_folders
from olps_gym.agent_folders import Saved
from olps_gym.envs.observations import Layout
from olps_gym.envs.options import only
from olps_gym.evaluation.training import Training, TrainingSpan

_MODEL = "model.zip"
_OBJECTS = "objects.pkl"  # the model's class, and the features, which may be functions


class _Moments(Saved):
    mean: tuple[float, ...]
    variance: tuple[float, ...]
    epsilon: float
    clip: float


class _SB3Description(Saved):
    format: Literal[3] = 3
    name: str
    layout: Layout
    feature_names: tuple[str, ...] | None
    normalization: _Moments | None
    terms: TermKeywords
    data: TrainingSpan | None
    sha256: dict[str, str]


def write(folder: Path, name: str, model: BaseAlgorithm, setup: Setup, overwrite: bool) -> None:
    model.save(archive := io.BytesIO())
    objects = cloudpickle.dumps((type(model), setup.env_options))
    files = {_MODEL: archive.getvalue(), _OBJECTS: objects}
    training, moments = setup.trained_on, None
    if (scaling := setup.normalization) is not None:
        moments = _Moments(
            mean=scaling.moments.mean.tolist(),
            variance=scaling.moments.var.tolist(),
            epsilon=scaling.epsilon,
            clip=scaling.clip,
        )
    description = _SB3Description(
        name=name,
        layout=setup.layout,
        feature_names=setup.feature_names,
        normalization=moments,
        terms=dict(training.terms) if training else {},
        data=training.span if training else None,
        sha256={file: agent_folders.sha256(content) for file, content in files.items()},
    )
    files[storage.SB3_DESCRIPTION] = agent_folders.as_json(description)
    agent_folders.write_folder(folder, files, overwrite)


def read(folder: Path) -> tuple[str, BaseAlgorithm, Setup]:
    saved = agent_folders.read_json(
        _SB3Description, folder, storage.SB3_DESCRIPTION, migration.sb3_agent
    )
    archive, objects = (
        agent_folders.read_checked(folder, file, saved.sha256.get(file, ""))
        for file in (_MODEL, _OBJECTS)
    )
    algorithm, options = pickle.loads(objects)
    with seeded(0):  # building the policy draws from the global generators
        replaced = {"seed": None} | _usable_keywords(archive)
        model = algorithm.load(io.BytesIO(archive), device="cpu", custom_objects=replaced)
    normalization = None
    if (scaling := saved.normalization) is not None:
        moments = RunningMeanStd()
        moments.mean, moments.var = np.array(scaling.mean), np.array(scaling.variance)
        normalization = Normalization(moments, scaling.epsilon, scaling.clip)
    training = None if saved.data is None else Training(saved.data, saved.terms)
    setup = Setup(saved.layout, saved.feature_names, normalization, training, options)
    return saved.name, model, setup


def _usable_keywords(archive: bytes) -> dict[str, Any]:
    """Drop the keywords that a shared policy refuses. In format 1, it ignored them."""
    saved = load_from_zip_file(io.BytesIO(archive), device="cpu")[0] or {}
    if not issubclass(policy := saved["policy_class"], Shared):
        return {}
    return {"policy_kwargs": only(policy.keywords, saved["policy_kwargs"])}
