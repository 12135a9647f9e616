"""The flags that several commands share, and how their values are read."""

import functools
import inspect
import tomllib
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, is_dataclass
from typing import Annotated, Any

import typer

from olps_cli.terminal import complain, inform
from olps_gym import InputError, Market, load_market
from olps_gym.markets.bundled import catalogue
from olps_gym.markets.summary import describe

Data = Annotated[
    list[str] | None,
    typer.Argument(
        help="A bundled market, price files, a folder, yahoo:A,B or synthetic:NAME. "
        "By default weekly sectors.",
        show_default=False,
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]
Params = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="A parameter of the agent; may be repeated."),
]


def _option(text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, show_default=False)


@dataclass(frozen=True)
class ReadingFlags:
    """The options of `load_market`."""

    price_column: Annotated[str | None, _option("The column that holds the price.")] = None
    kind: Annotated[str | None, _option("prices, returns, percent or relatives.")] = None
    dayfirst: Annotated[
        bool | None, _option("How to read a date like 01/02/2023.", "--dayfirst/--monthfirst")
    ] = None
    decimal: Annotated[str | None, _option("The decimal mark, where no number shows it.")] = None
    sheet: Annotated[str | None, _option("The sheet of an Excel workbook.")] = None
    assets: Annotated[str | None, _option("The assets to keep, separated by commas.")] = None
    max_gap: Annotated[int | None, _option("Missing closes before a holding is sold (5).")] = None

    def options(self) -> dict[str, Any]:
        given = _given(self)
        return given | ({"assets": split([given["assets"]])} if "assets" in given else {})


@dataclass(frozen=True)
class TermFlags:
    """The terms of trade."""

    floor: Annotated[float | None, _option("Least weight (0.05; less above ten assets).")] = None
    cost: Annotated[float | None, _option("Fee as a share of the money moved (0.001).")] = None
    cap: Annotated[float | None, _option("Greatest weight (1).")] = None
    cash: Annotated[float | None, _option("Add a cash asset with this yearly rate.")] = None
    delay: Annotated[int | None, _option("Periods from a decision to its trade (0).")] = None

    def options(self) -> dict[str, Any]:
        return _given(self)


Rebalance = Annotated[
    str | None, _option("Trade every N-th close, or by the calendar: W-FRI, ME, QE.")
]


def _given(group: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(group).items() if value is not None}


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer a flag for each field of the command's dataclass parameters."""
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        n: p.annotation for n, p in parameters.items() if is_dataclass(p.annotation)
    }
    flat = [each for name, each in parameters.items() if name not in groups]
    flat += [
        inspect.Parameter(
            field.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=field.type
        )
        for group in groups.values()
        for field in fields(group)
    ]

    @functools.wraps(command)
    def regrouped(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field.name: values.pop(field.name) for field in fields(group)})
        command(**values)

    regrouped.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    regrouped.__annotations__ = {each.name: each.annotation for each in flat}
    return regrouped


def source_of(data: list[str]) -> Any:
    """Return what `load_market` takes for the DATA arguments."""
    if len(data) > 1 and set(data) & set(catalogue()):
        raise InputError("give one bundled market at a time; a study compares several")
    return data[0] if len(data) == 1 else data


def read_market(data: list[str] | None, reading: ReadingFlags, rebalance: str | None) -> Market:
    """Load the market that the flags describe, and say what was read."""
    with warnings.catch_warnings(record=True) as caught:
        market = load_market(source_of(data or ["sectors"]), **reading.options())
    every = rebalance or (None if data else "W-FRI")
    traded = market if every is None else market.resample(_whole_or_text(every))
    for line in describe(market):  # before resampling, which would hide gaps and splits
        if not any(line in str(warning.message) for warning in caught):
            inform(line)
    for warning in caught:
        complain(f"Warning: {warning.message}")
    if traded is not market:
        inform(
            f"Rebalanced at {every}: {len(traded):,} periods, {traded.periods_per_year:.0f} a year."
        )
    return traded


def position(market: Market, flag: str, text: str) -> int:
    """Return the row for a flag that takes a date or a row."""
    is_year = market.dated and len(text) == 4 and text.isdigit() and 1800 < int(text) < 2200
    try:
        if is_year and not market.dates[0].year <= int(text) <= market.dates[-1].year:
            raise InputError(f"{text} reads as a year, outside {market}; for a row, write +{text}")
        return market.position(text if is_year else _whole_or_text(text))
    except InputError as error:
        raise InputError(f"{flag}: {error}") from error


def split(values: Iterable[str] | None) -> list[str]:
    """Flatten repeated and comma-separated values."""
    return [item.strip() for value in values or () for item in value.split(",") if item.strip()]


def parameters(pairs: Iterable[str] | None) -> dict[str, Any]:
    """Read KEY=VALUE pairs. Values are numbers, true or false, lists, or else text."""
    found = {}
    for pair in pairs or ():
        key, equals, text = pair.partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, not {pair!r}")
        try:
            found[key.strip()] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            found[key.strip()] = text
    return found


def _whole_or_text(text: str) -> int | str:
    return (
        int(text)
        if text.lstrip("+-").isdecimal() and text.count("-") + text.count("+") < 2
        else text
    )
