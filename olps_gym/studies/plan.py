"""From a study's settings to its cells. Every mistake is found here, before any work."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from itertools import chain, product
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from olps_gym import checks
from olps_gym.accounting import flows
from olps_gym.accounting.term_checks import checked_cash
from olps_gym.accounting.terms import Terms, check_named_assets, for_assets
from olps_gym.comparison.cells import Cell, until_deadline
from olps_gym.comparison.fixed_mix import FixedMix
from olps_gym.comparison.market_index import resolve_benchmark, usual_benchmark, with_notes_on
from olps_gym.envs.options import with_files_read
from olps_gym.errors import InputError
from olps_gym.markets.bundled import catalogue
from olps_gym.markets.market import Market
from olps_gym.markets.summary import describe
from olps_gym.reading.loading import load_market
from olps_gym.reading.side_tables import is_file, path_of
from olps_gym.registry import AgentSpec, resolve, universe_of
from olps_gym.studies.folds import cut, ending_with
from olps_gym.studies.keys import installation, key_of
from olps_gym.studies.settings import AgentSettings, MarketSettings, Study


class Plan(NamedTuple):
    """The benchmark's name, and the cells in the order of results.csv.

    Each cell comes with its key: a digest of everything that its result depends on.
    """

    benchmark: str
    cells: list[tuple[str, Cell]]


def plan(study: Study, near: Path, inform: Callable[[str], None] = lambda sentence: None) -> Plan:
    """Return the work of a study. Paths are taken from the folder `near`."""
    given = with_files_read(
        {k: _located(v, near) if is_file(v) else v for k, v in study.terms_at(0).items()}
    )

    @cache
    def source_of(index: int) -> Market:
        with _blamed_on(f"markets[{index}]"):
            return _read(study.markets[index], near)

    def usual() -> str:
        market = source_of(0)
        with _blamed_on(f"on {market.name}"):
            return usual_benchmark(Terms.of(market, **for_assets(given, market.assets)))

    specs, train_on, benchmark = _specs(study, near, usual)
    with _blamed_on("table.agents"):
        for name in study.table.agents or ():
            checks.known("agent", name, specs)
    agents = {name: _digest(spec, train_on.get(name, []), inform) for name, spec in specs.items()}
    named = [*map(source_of, range(len(study.markets))), *chain(*train_on.values())]
    check_named_assets(given, named)
    cells, described = list[tuple[str, Cell]](), []
    for index, settings in enumerate(study.markets):
        source = source_of(index)
        with _blamed_on(f"markets[{index}]"):
            markets = _at_each_offset(with_notes_on(specs[benchmark], source), settings)
            title = next(iter(markets.values())).name
            if any(cell.market.name == title for _, cell in cells):
                raise InputError(f"two markets are called {title!r}: give each a name")
            wanted = {checks.known("agent", name, specs) for name in settings.agents or specs}
            playing = [spec for name, spec in specs.items() if name in {*wanted, benchmark}]
        if (sentences := describe(source)) not in described:
            described.append(sentences)
            for sentence in sentences:
                inform(sentence)
        with _blamed_on(f"on {title}"):
            flows.check_dates(given, [source])
        for offset, market in markets.items():
            own = f"markets[{index}]." if settings.walk_forward else ""
            with _blamed_on(f"{own}walk_forward, on {title}"):
                tuned = any(spec.tuning for spec in playing)
                folds = cut(market, settings.walk_forward or study.walk_forward, tuned)
            with _blamed_on(f"on {title}"):
                market = until_deadline(market, folds[0].test_start, study.account)
                folds = ending_with(market, folds)
            data = [installation(), key_of(market).digest, folds]
            with _blamed_on(f"on {title}"):
                for cost, spec in product(study.costs, playing):
                    own_terms = for_assets(given, market.assets) | {"cost": cost}
                    terms = Terms.on(market, folds[0].test_start, **own_terms).keywords_on(market)
                    terms |= study.account
                    if others := train_on.get(spec.name, []):  # which have assets of their own
                        for other in others:
                            checked_cash(given["cash"], other)
                        terms |= {
                            k: v for k, v in given.items() if k == "floor" or hasattr(v, "keys")
                        }
                    trials = study.trials if spec.tuning else 0
                    facts = [data, terms, agents[spec.name], trials, trials and study.by]
                    cell = Cell(spec, market, folds, terms, 0, trials, offset, others, study.by)
                    cells += [
                        (key_of([facts, c.seed]).digest, c) for c in cell.at_each(study.seeds)
                    ]
    return Plan(benchmark, cells)


def on_prices(study: Study, market: Market, inform: Callable[[str], None]) -> Study:
    """Swap the study's source, and leave out the parts whose dates the market does not cover."""
    if len({str(each.source) for each in study.markets}) > 1:
        raise InputError(f"your prices replace one source, but {study.name} has several")
    kept = []
    for each in study.markets:
        if _covers(market, (each.walk_forward or study.walk_forward).test_from, each.until):
            title = each.name and f"{market.name}: {each.name}"
            kept.append(each.model_copy(update={"source": market, "read": {}, "name": title}))
        else:
            inform(f"Left out {each.name or each.source}: {market} does not cover its dates.")
    if not kept:
        raise InputError(f"{market} covers none of the dates of {study.name}")
    swapped: Study = study.model_copy(update={"markets": kept})
    return swapped


def _covers(market: Market, *bounds: Any) -> bool:
    days = [pd.Timestamp(day) for day in bounds if not isinstance(day, int | float | None)]
    if not days or not market.dated:
        return not days
    first, last = (end.tz_localize(None) for end in market.dates[[0, -1]])
    return all(first <= day <= last for day in days)


def _digest(spec: AgentSpec, train_on: list[Market], inform: Callable[[str], None]) -> str:
    key = key_of([spec.build, sorted(spec.params.items()), spec.tuning, train_on])
    if key.doubt:
        inform(f"{spec.name} is run again each time, since a change could be missed: {key.doubt}.")
    return key.digest


def _specs(
    study: Study, near: Path, usual: Callable[[], str]
) -> tuple[dict[str, AgentSpec], dict[str, list[Market]], str]:
    """Return the agents by name, the other markets that any train on, and the benchmark's name."""
    specs, train_on = dict[str, AgentSpec](), {}
    for index, settings in enumerate(study.agents):
        with _blamed_on(f"agents[{index}]"):
            spec = _spec(settings, study.trials, near)
            if spec.name in specs:
                raise InputError(f"two agents are called {spec.name!r}: give each a name")
            if settings.train_on and not spec.trains:
                raise InputError(f"train_on does not apply: {spec.name} is not trained")
            specs[spec.name] = spec
            train_on[spec.name] = [
                next(iter(_at_each_offset(_read(each, near), each).values()))
                for each in settings.train_on
            ]
    use = usual() if study.benchmark is None else study.benchmark
    if isinstance(use, str) and use in specs:
        return specs, train_on, use
    with _blamed_on("benchmark"):
        if isinstance(use, dict) and FixedMix.of(use) is None:
            for key in use:
                checks.known("key", key, ("source", "read"))
            use = _read(MarketSettings(source=use.get("source"), read=use.get("read", {})), near)
        spec = _spec(AgentSettings(use=resolve_benchmark(use, near)), study.trials, near)
    name = f"{spec.name} (benchmark)" if spec.name in specs else spec.name
    return specs | {name: replace(spec, name=name)}, train_on, name


def _spec(settings: AgentSettings, trials: int, near: Path) -> AgentSpec:
    found = resolve(settings.use, settings.params, near)
    free = {name: span for name, span in found.tuning.items() if name not in found.params}
    tuning = free if settings.tune and trials > 1 else {}
    return replace(found, name=settings.name or found.name, tuning=tuning)


def _read(settings: MarketSettings, near: Path) -> Market:
    for option in settings.read:
        checks.known("read option", option, list(inspect.signature(load_market).parameters)[1:])
    universe = universe_of(settings.read.get("universe"), near)
    return load_market(_located(settings.source, near), **settings.read | {"universe": universe})


def _at_each_offset(market: Market, settings: MarketSettings) -> dict[int, Market]:
    if settings.until is not None:
        market = market[: str(settings.until)]
    market, every = replace(market, name=settings.name or market.name), settings.rebalance
    steps = every if isinstance(every, int) else 1
    offsets = [checks.whole("an offset", k, 0, steps - 1) for k in settings.offsets or range(steps)]
    return {k: market if every is None else market.resample(every, k) for k in offsets}


def _located(source: Any, near: Path) -> Any:
    if isinstance(source, list):
        return [_located(each, near) for each in source]
    is_path = isinstance(source, str) and source not in catalogue()
    return near / source if is_path and (near / path_of(source)).exists() else source


@contextmanager
def _blamed_on(key: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{key}: {error}") from error
