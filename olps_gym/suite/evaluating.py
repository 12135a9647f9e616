"""Train and test agents on a suite, with the workers and the stored cells of studies."""

import tempfile
import time
import uuid
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import product, zip_longest
from pathlib import Path
from typing import Any

from olps_gym import checks
from olps_gym.comparison.interrupts import stopping_on_interrupt
from olps_gym.errors import FailureWarning, InputError
from olps_gym.evaluation.agent import Profile, is_agent
from olps_gym.evaluation.policy_agent import PolicyAgent
from olps_gym.registry import AgentSpec
from olps_gym.studies import keys, store
from olps_gym.studies.filling import checked_jobs, claimed, fill, ignore
from olps_gym.studies.scheduling import Running, files_of
from olps_gym.suite import catalogue, ids
from olps_gym.suite.budget import Attempt, attempting
from olps_gym.suite.card import Card, check_folder
from olps_gym.suite.definition import Task, known_as, problem_of
from olps_gym.suite.entrants import Entrant, entrants
from olps_gym.suite.outline import TaskOutline
from olps_gym.suite.runs import Run, is_over_budget
from olps_gym.suite.suites import Suite


@dataclass(frozen=True)
class _SuiteWork:
    """One agent with one seed on one task."""

    entrant: Entrant
    task: Task
    seed: int

    @property
    def spec(self) -> AgentSpec:
        return self.entrant.spec

    @stopping_on_interrupt()
    def run(self) -> store.Contents:
        task, trains = self.task, self.entrant.trainer is not None
        ids.registered(task)  # in this process, for a trainer that spells its id out
        with attempting(self.seed) as attempt:
            agent = self.entrant.make(task, self.seed)
            steps, seconds = attempt.steps, attempt.seconds
        if not (is_agent(agent) or callable(agent)):
            raise InputError(
                f"its trainer returned {agent!r}, which is neither an agent nor a function from "
                "observations to actions. An SB3 model goes in olps_agents.SB3Agent"
            )
        saved = files_of(agent)[0] if trains and is_agent(agent) else {}
        began = time.process_time()
        test = task.measure(agent, self.seed)
        facts = {"suite": task.suite, "task": task.name, "seed": self.seed, "budget": task.steps}
        facts |= {"score": test.score, "error": test.error, "curve": attempt.curve}
        facts |= {"steps": _counted(steps, attempt, agent, trains, task.steps)}
        facts |= {"declared": attempt.declared, "seconds": seconds}
        facts |= {"test_seconds": time.process_time() - began}
        files = {f"agent{name}": content for name, content in saved.items()}
        return store.Contents({"run": facts}, {}, files)

    def __str__(self) -> str:
        return f"{self.spec.name} (seed {self.seed}) on {self.task.name}"


def _counted(steps: int, attempt: Attempt, agent: Any, trains: bool, budget: int) -> int | None:
    """Return the steps behind an agent, of which `steps` were seen; None if they are not known."""
    profile = Profile.of(agent if is_agent(agent) else PolicyAgent(agent))
    steps = max(steps, profile.training_steps or 0)  # it may have been trained beforehand
    if attempt.declared or is_over_budget(steps, budget):
        return steps
    if attempt.incomplete:
        return None
    if steps or attempt.history or profile.training_steps is not None:
        return steps or attempt.history
    # A function of observations may hold a network that was trained anywhere.
    is_function = isinstance(agent, PolicyAgent) or not is_agent(agent)
    return None if trains or is_function or profile.trained_on else 0


def _digest(name: str, value: object, out: object, inform: Callable[[str], None]) -> str:
    key = keys.key_of(value)
    if key.doubt and out is not None:
        inform(f"{name} is run again each time, as a change could be missed: {key.doubt}.")
    return key.digest


def evaluate(
    agents: Sequence[Any] | Mapping[str, Any],
    suite: str | Suite = catalogue.DEFAULT,
    *,
    seeds: int | Sequence[int] = 5,
    tasks: Sequence[str] | None = None,
    out: str | Path | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[int, int], None] | None = None,
    running: Running = ignore,
    inform: Callable[[str], None] = ignore,
) -> Card:
    """Train each agent on each task with each seed, test it, and return their card.

    A run that fails does not stop the others. It gets a warning, and its agent has no rank.

    Args:
        agents: A list, or a dict by name. Each is a trainer, which takes `(task, seed)` and returns
            an agent or a function from observations to actions; such an agent or function itself;
            or the name of a built-in agent, a folder or module:Name, as in `compare`.
        suite: A `Suite`, the name of a built-in one or of a package's, or module:NAME.
        seeds: How many seeds to run, or a list of them. An agent gets only the first if its score
            cannot depend on the seed, or if it was trained beforehand.
        tasks: Only these. The card then has no overall score.
        out: A folder for the card and every finished run. Running again resumes.
        jobs: How many worker processes. By default all runs are in this one.
        scheduler: The address of a Dask scheduler to run on instead.
        progress, running, inform: As in `run_study`.
    """
    jobs = checked_jobs(1 if jobs is None and scheduler is None else jobs, scheduler)
    suite, listed, everyone = catalogue.find(suite), checks.seeds(seeds), entrants(agents)
    chosen, outlines, code = suite.chosen(tasks), list[TaskOutline](), list[Any]()
    if out is not None:
        check_folder(out)
    if suite.name not in catalogue.BUILT_IN:
        # The generators may have changed since they last ran, so nothing cached is used.
        chosen = [known_as(each, uuid.uuid4().hex) for each in chosen]
        yardsticks = {each.name: each.check() for each in chosen}
        outlines = [TaskOutline.of(each, yardsticks.get(each.name)) for each in suite.tasks]
        code = [problem_of(each).code for each in chosen]
    digests = {}
    for task, own in zip_longest(chosen, code):
        outline = [each.model_dump() for each in outlines if each.name == task.name]
        digests[task.name] = _digest(task.name, [suite.name, task.name, own, outline], out, inform)
    cells, wanted = dict[str, _SuiteWork](), list[tuple[str, int]]()
    for entrant in everyone:
        spec = entrant.spec
        digest = _digest(
            spec.name, [spec.name, spec.build, sorted(spec.params.items())], out, inform
        )
        varies = {each.name: entrant.varies_on(each) for each in chosen}
        for seed, task in product(listed if any(varies.values()) else listed[:1], chosen):
            own = seed if varies[task.name] else listed[0]  # one run then stands for every seed
            key = keys.key_of([keys.installation(), digest, digests[task.name], own]).digest
            cells[key] = _SuiteWork(entrant, task, own)
            wanted.append((key, seed))

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()) if out is None else out)
        stack.enter_context(claimed(folder, "evaluation", "cells"))
        stored, failed = fill(cells, folder, jobs, scheduler, progress or ignore, running, code)
        facts = {
            key: store.read(store.cell_path(folder, at))[0]["run"] for key, at in stored.items()
        }
        runs = [
            Run(agent=cells[key].spec.name, **facts[key] | {"seed": seed})
            for key, seed in wanted
            if key in stored
        ]
        failures = [f"{cells[key]}: {why}" for key, why in failed.items()]
        card = Card(runs, suite.name, failures, tasks=outlines)
        if out is not None and runs:
            card.save(folder)
    for failure in card.failures:
        warnings.warn(f"Failed: {failure}", FailureWarning, stacklevel=2)
    return card
