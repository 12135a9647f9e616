"""Run a batched policy on many accounts at once."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from olps_gym.accounting.accounts import ENTRY, AccountBatch
from olps_gym.arrays import Flags, Floats, Singles
from olps_gym.envs.actions import as_action
from olps_gym.envs.rewards import blank_report
from olps_gym.envs.simulator import Simulator

Policy = Callable[[Singles], Any]


class Played(NamedTuple):
    """What some accounts went through. Each array has a row for each period.

    Attributes:
        rewards: 0 after an episode's end.
        traded: Whether each episode was still running.
        kept: The figures that were asked for, after each period. After an episode's end, they stay
            as they were.
    """

    rewards: Floats
    traded: Flags
    kept: dict[str, Any]


def play(
    simulator: Simulator,
    accounts: AccountBatch,
    policy: Policy,
    warm_up: int = 0,
    kept: Sequence[str] = (),
    periods: int = 0,
) -> Played:
    """Step the accounts until every episode has ended.

    Args:
        warm_up: The policy is reset, and first shown so many earlier closes, with the opening
            holdings. They go to its method `remember`, if it has one.
        kept: Fields of the ledger or of the accounts, "observations" or "endings".
        periods: The fewest rows to return.
    """
    forget(policy)
    ledger, count = accounts.ledger, len(accounts.ledger)
    earlier = accounts.take(slice(None)) if warm_up else accounts
    for age in range(warm_up, 0, -1):
        earlier.ledger["row"] = ledger["row"] - age
        if callable(remember := getattr(policy, "remember", None)):
            remember(simulator.observe(earlier))
        else:
            decide(policy, simulator.observe(earlier), simulator.assets)
    periods = max(int((ledger["end"] - ledger["row"]).max()), periods)
    observations, (report, endings) = simulator.observe(accounts), blank_report(count)
    sources = {name: ledger[name] for name in ENTRY.names or ()} | accounts._asdict()
    sources |= {"observations": observations, "endings": endings.T}
    record = {k: np.empty((periods, *sources[k].shape), sources[k].dtype) for k in kept}
    rewards, traded = np.zeros((periods, count)), np.zeros((periods, count), np.bool_)
    for period in range(periods):
        np.logical_not(accounts.resting, out=traded[period])
        accounts.orders[:] = decide(policy, observations, simulator.assets)
        report[0] = 0.0  # accounts whose episodes have ended get no reward
        observations = simulator.step(accounts, report, endings)[0].reshape(count, -1)
        simulator.write_own_rewards(accounts, traded[period], report[0])
        rewards[period], sources["observations"] = report[0], observations
        for name, rows in record.items():
            rows[period] = sources[name]
    return Played(rewards, traded, record)


def forget(policy: Policy) -> None:
    if callable(reset := getattr(policy, "reset", None)):
        reset()


def decide(policy: Policy, observations: Singles, assets: tuple[str, ...]) -> Floats:
    return as_action(asked(policy, observations), (len(observations), len(assets)), assets)


def asked(policy: Policy, observations: Singles) -> Any:
    """Return what a policy answers. A torch module is given a tensor, and no gradient is kept."""
    torch: Any = sys.modules.get("torch")  # if it is not loaded, the policy cannot be using it
    if torch is None:
        actions = policy(observations)
    elif isinstance(policy, torch.nn.Module):
        given = torch.from_numpy(observations).to(next(policy.parameters(), torch.zeros(0)))
        with torch.no_grad(), _evaluating(policy):
            actions = policy(given)
    else:
        with torch.no_grad():
            actions = policy(observations)
    return actions


@contextmanager
def _evaluating(module: Any) -> Iterator[None]:
    """In training mode, dropout would add noise, and batch norm would learn from the test."""
    training = [each for each in module.modules() if each.training]
    for each in training:
        each.training = False
    try:
        yield
    finally:
        for each in training:
            each.training = True
