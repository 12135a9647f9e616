"""What a study is: the keys of its TOML file, and of the same thing in Python."""

from __future__ import annotations

import datetime
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model, field_validator

from olps_gym import checks
from olps_gym.accounting import flows, rates
from olps_gym.accounting.terms import DEFAULT_COST, TERMS
from olps_gym.comparison.criteria import GROWTH, criterion
from olps_gym.envs.options import ACCOUNT_OPTIONS
from olps_gym.errors import InputError
from olps_gym.reading.side_tables import is_file
from olps_gym.reports.columns import checked as checked_columns
from olps_gym.reports.main_table import columns_of

BUILT_IN = Path(__file__).parent / "builtin"

Count = Annotated[int, Field(ge=0)]
Length = Annotated[int, Field(ge=1)] | Annotated[float, Field(gt=0, lt=1)]  # rows, or a share


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)


class WalkForward(Section):
    """How a market is cut into folds.

    Attributes:
        test_from: The first period tested: a row, a share of the rows, or a date.
        test: Each fold's test rows, or their share of all rows; by default all that remain.
        train: How many rows a rolling fold learns from, validation included; by default it expands.
        validation: The last of those rows, or their share, on which trials are scored.
        gap: Rows left out before the validation rows and before the test rows.
    """

    test_from: int | Annotated[float, Field(ge=0, lt=1)] | str | datetime.date = 0.5
    test: Length | None = None
    train: Length | None = None
    validation: Length = 0.25
    gap: Count = 0


class MarketSettings(Section):
    """A source for `load_market`, with its reading options under `read`.

    Attributes:
        rebalance: A pandas frequency, or a number of closes.
        offsets: With a number of closes, the offsets to run; by default every one.
        until: The last date used.
        agents: The names of the agents that play here; by default all.
    """

    source: Any
    name: str | None = None
    read: dict[str, Any] = {}
    rebalance: Annotated[int, Field(ge=1, le=366)] | str | None = None
    offsets: Annotated[list[Count], Field(min_length=1)] | None = None
    until: str | datetime.date | None = None
    agents: list[str] | None = None
    walk_forward: WalkForward | None = None


class AgentSettings(Section):
    """An agent: a name, a saved agent's folder, module:Name, or in Python the object itself.

    Attributes:
        train_on: The markets that it learns from, in place of the one it is tested on.
    """

    use: Any
    name: str | None = None
    params: dict[str, Any] = {}
    tune: bool = True
    train_on: list[MarketSettings] = []

    @field_validator("train_on", mode="before")
    @classmethod
    def _from_shorthand(cls, items: Any) -> Any:
        return _tables(items if isinstance(items, list | tuple) else [items], "source")


class TableSettings(Section):
    """What the main table shows, as the arguments of `Outcome.to_latex`."""

    metrics: list[str] | None = None
    digits: int | dict[str, int] | None = None
    agents: list[str] | None = None


def _tables(items: Any, key: str) -> Any:
    """Let a list give just the main key of its tables."""
    if not isinstance(items, list | tuple):
        return items
    return [item if isinstance(item, dict | Section) else {key: item} for item in items]


def _kind_of(kind: Any, by: str, **_: Any) -> Any:
    if by == "pair":
        return kind | Annotated[list[float], Field(min_length=2, max_length=2)]
    return kind | str | dict[str, Any] if by else kind  # text names a file


# A study has a key for each term of trade, except the cost, for which it has a list.
_TERM_KEYS: dict[str, Any] = {
    term.name: (kind | None if term.default is None else kind, term.default)
    for term in TERMS
    for kind in [_kind_of(**term.metadata)]
    if term.name != "cost"
}
_WithTerms: Any = create_model("_WithTerms", __base__=Section, **_TERM_KEYS)


class Study(_WithTerms, Section):  # type: ignore[misc]
    """Every market × agent × cost × seed × offset. See docs/studies.md for each key."""

    name: str = "study"
    markets: Annotated[list[MarketSettings], Field(min_length=1)]
    agents: Annotated[list[AgentSettings], Field(min_length=1)]
    benchmark: Any = None
    costs: Annotated[list[Annotated[float, Field(ge=0, le=1)]], Field(min_length=1)] = [
        DEFAULT_COST
    ]
    seeds: Annotated[list[Count], Field(min_length=1)] = [0]
    trials: Count = 0
    by: str = GROWTH
    episode_length: Annotated[int, Field(ge=1)] | None = None
    reward: str | None = None
    goal: float | None = None
    risk_aversion: float | None = None
    show_account: list[str] | None = None
    walk_forward: WalkForward = WalkForward()
    columns: list[str] | None = None
    table: TableSettings = TableSettings()
    figures: bool = True

    def __init__(self, **keys: Any) -> None:
        try:
            super().__init__(**keys)
        except ValidationError as error:
            raise InputError(_explain(error)) from None
        try:
            columns_of(self.table.metrics, self.table.digits, self.by)
        except InputError as error:
            raise InputError(f"table: {error}") from None

    def terms_at(self, cost: float) -> dict[str, Any]:
        return {"cost": cost} | {name: getattr(self, name) for name in _TERM_KEYS}

    @property
    def account(self) -> dict[str, Any]:
        """The deadline, the reward and what is shown of the account, as options of `backtest`."""
        return {k: getattr(self, k) for k in ACCOUNT_OPTIONS if getattr(self, k) is not None}

    @field_validator(
        *(term.name for term in TERMS if term.metadata["by"] and term.name != "cost"), mode="before"
    )
    @classmethod
    def _as_in_toml(cls, given: Any, info: Any) -> Any:
        if info.field_name == "flow" and flows.is_dated(given):
            return dict(dated) if isinstance(dated := flows.checked(given), tuple) else dated
        if info.field_name in ("cash", "riskless"):
            rates.refuse_returns(info.field_name, given)
        if isinstance(given, pd.Series):
            return {str(name): value for name, value in given.dropna().to_dict().items()}
        return list(given) if isinstance(given, tuple) else str(given) if is_file(given) else given

    @field_validator("markets", "agents", mode="before")
    @classmethod
    def _from_shorthand(cls, items: Any, info: Any) -> Any:
        return _tables(items, "source" if info.field_name == "markets" else "use")

    @field_validator("columns")
    @classmethod
    def _known_columns(cls, names: list[str] | None) -> list[str] | None:
        return names and checked_columns(names)

    @field_validator("by")
    @classmethod
    def _known_metric(cls, by: str) -> str:
        return criterion(by).name

    @field_validator("seeds", mode="before")
    @classmethod
    def _from_count(cls, seeds: Any) -> Any:
        return checks.seeds(seeds)

    @field_validator("costs")
    @classmethod
    def _distinct(cls, values: list[Any]) -> list[Any]:
        if len(set(values)) < len(values):
            raise ValueError("a value is listed twice")
        return values


def built_in() -> list[str]:
    return sorted(file.stem for file in BUILT_IN.glob("*.toml"))


def study_file(name: str | Path) -> Path:
    """Return the TOML file behind a built-in name or a path."""
    if name in built_in():
        return BUILT_IN / f"{name}.toml"
    if not Path(name).is_file():
        raise InputError(f"{checks.unknown('study', str(name), built_in())}; or give a TOML file")
    return Path(name)


def read_study(name: str | Path) -> Study:
    """Return the settings of a built-in study or of a TOML file."""
    file = study_file(name)
    try:
        keys = tomllib.loads(file.read_text(encoding="utf-8-sig"))
        return Study(**{"name": file.stem, **keys})
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, InputError) as error:
        raise InputError(f"{file}: {error}") from error


_SECTIONS: Mapping[str, type[Section]] = {
    "markets": MarketSettings,
    "agents": AgentSettings,
    "train_on": MarketSettings,
    "walk_forward": WalkForward,
    "table": TableSettings,
}


def _explain(error: ValidationError) -> str:
    """Name each mistake by its key, such as agents[2].params."""
    mistakes: dict[str, str] = {}
    for problem in error.errors():
        key, unknown = "", problem["type"] == "extra_forbidden"
        keys = Study.model_fields
        for depth, part in enumerate(problem["loc"], 1):
            if isinstance(part, int):
                key += f"[{part}]"
            elif part in keys or (unknown and depth == len(problem["loc"])):
                key += f".{part}"
                keys = _SECTIONS[part].model_fields if part in _SECTIONS and part in keys else keys
        if unknown:
            message = checks.unknown("key", problem["loc"][-1], keys)
        elif problem["type"] == "missing":
            message = "this key is required"
        else:
            message = f"{problem['msg'].removeprefix('Value error, ')} (found {problem['input']!r})"
        mistakes.setdefault(key.lstrip("."), message)
    return "; ".join(f"{key}: {message}" for key, message in mistakes.items())
