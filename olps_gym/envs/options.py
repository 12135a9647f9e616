"""The keywords that the environments, `backtest`, `audit` and training all accept."""

import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any

import pandas as pd

from olps_gym import checks
from olps_gym.accounting.terms import TERM_NAMES, TERMS
from olps_gym.envs.observations import ObservationTables, shown_account
from olps_gym.envs.rewards import TERMINAL, Reward
from olps_gym.errors import InputError
from olps_gym.reading import rates
from olps_gym.reading.dated_tables import amounts_by_date
from olps_gym.reading.named_tables import with_terms_read
from olps_gym.reading.side_tables import is_file


def _keywords_of(function: Callable[..., object]) -> tuple[str, ...]:
    parameters = inspect.signature(function).parameters.values()
    return tuple(each.name for each in parameters if each.kind is each.KEYWORD_ONLY)


OBSERVATION_OPTIONS = _keywords_of(ObservationTables.build)
REWARD_OPTIONS = _keywords_of(Reward.of)
OPTION_NAMES = (*TERM_NAMES, *OBSERVATION_OPTIONS, *REWARD_OPTIONS)
RUN_OPTIONS = (*OPTION_NAMES, "episode_length")  # a run may also have a deadline
# With the terms, these pose an account's problem. Studies and commands take them too.
ACCOUNT_OPTIONS = "episode_length", "reward", "goal", "risk_aversion", "show_account"


def check_names(options: Mapping[str, Any]) -> None:
    """Refuse a misspelt keyword, which would otherwise leave a default in force."""
    for name in options:
        checks.known("option", name, RUN_OPTIONS)


def only(names: Collection[str], options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name in names}


def account_shown(options: Mapping[str, Any]) -> tuple[str, ...]:
    """Return `show_account`: by default, what the reward and the drawdown limit depend on."""
    if options.get("show_account") is not None:
        return shown_account(options["show_account"])
    is_terminal, has_limit = options.get("reward") in TERMINAL, options.get("drawdown_limit")
    needed = {"balance": is_terminal, "drawdown": has_limit is not None, "time_left": is_terminal}
    return tuple(name for name, is_needed in needed.items() if is_needed)


def episode_length(options: Mapping[str, Any]) -> int | None:
    length = options.get("episode_length")
    return None if length is None else checks.whole("episode_length", length, 1)


def deadline(options: Mapping[str, Any]) -> int:
    """Return the episodes' length if the reward or the observation depends on it, or else 0."""
    if options.get("reward") in TERMINAL:
        cause = f"reward={options['reward']!r} is paid at a deadline"
    elif "time_left" in account_shown(options):
        cause = "the observation shows the time left until a deadline"
    else:
        return 0
    if (length := episode_length(options)) is None:
        raise InputError(
            f"{cause}, so it needs an episode_length, such as episode_length=30. The end of the "
            "data is no deadline"
        )
    return length


def check_account(options: Mapping[str, Any]) -> None:
    """Refuse a reward or an observation of the account that no run could have."""
    Reward.of(**only(REWARD_OPTIONS, options))
    episode_length(options)
    deadline(options)


def with_files_read(options: Mapping[str, Any]) -> dict[str, Any]:
    """Read the terms by asset, by group or by date that are given as files."""
    by = [[t.name for t in TERMS if t.metadata["by"] == kind] for kind in ("asset", "group")]
    read = with_terms_read(options, *by)
    if is_file(flow := read.get("flow")) or isinstance(flow, pd.DataFrame):
        read["flow"] = amounts_by_date(flow, "flow")
    for name in ("cash", "riskless"):
        if is_file(given := read.get(name)) or isinstance(given, pd.DataFrame):
            read[name] = rates.read(given, name)
    return read


def terms_among(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keywords of `Terms.of`."""
    return with_files_read(only(TERM_NAMES, options))
