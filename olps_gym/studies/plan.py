"""From a study's settings to its cells. Every mistake is found here, before any work."""

import hashlib
import inspect
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import joblib

from olps_gym import checks
from olps_gym.accounting.terms import Terms
from olps_gym.errors import InputError
from olps_gym.markets.bundled import catalogue
from olps_gym.markets.loading import load_market
from olps_gym.markets.market import Market
from olps_gym.studies import fingerprints
from olps_gym.studies.entrants import Entrant, resolve
from olps_gym.studies.folds import Fold, cut
from olps_gym.studies.settings import AgentSettings, MarketSettings, Study


@dataclass(frozen=True, eq=False)
class Cell:
    """One agent with one seed, on one market at one offset and cost, through all the folds.

    Attributes:
        key: A digest of everything that the result depends on.
    """

    key: str
    market: Market
    offset: int
    folds: list[Fold]
    entrant: Entrant
    terms: dict[str, Any]
    seed: int
    trials: int

    def __str__(self) -> str:
        where = f"{self.market.name}, offset {self.offset}, cost {self.terms['cost']:g}"
        return f"{self.entrant.name} (seed {self.seed}) on {where}"


def plan(study: Study, near: Path, on_read: Callable[[Market], None] | None = None) -> list[Cell]:
    """Return the cells, in the order of results.csv. Paths are taken from the folder `near`."""
    entrants = _entrants(study, near)
    codes = {name: fingerprints.of_builder(each.build) for name, each in entrants.items()}
    cells: list[Cell] = []
    for index, settings in enumerate(study.markets):
        with _blamed_on(f"markets[{index}]"):
            source = _read(settings, near)
            if on_read is not None:
                on_read(source)
            markets = _at_each_offset(source, settings)
            title = next(iter(markets.values())).name
            if any(cell.market.name == title for cell in cells):
                raise InputError(f"two markets are called {title!r}: give each a name")
            wanted = {checks.known("agent", name, entrants) for name in settings.agents or entrants}
            playing = [e for name, e in entrants.items() if name in {*wanted, study.benchmark}]
        for offset, market in markets.items():
            own = f"markets[{index}]." if settings.walk_forward else ""
            with _blamed_on(f"{own}walk_forward, on {title}"):
                tuned = any(each.tuning for each in playing)
                folds = cut(market, settings.walk_forward or study.walk_forward, tuned)
                if folds[0].known_end == 0 and any(each.trains for each in playing):
                    raise InputError("test_from leaves no rows to train on")
            cells += _cells_on(market, offset, folds, study, playing, codes)
    return cells


def _cells_on(
    market: Market,
    offset: int,
    folds: list[Fold],
    study: Study,
    entrants: list[Entrant],
    codes: dict[str, str],
) -> Iterator[Cell]:
    data = [fingerprints.installation(), market.checksum, market.periods_per_year, folds]
    for cost in study.costs:
        with _blamed_on(f"on {market.name}"):
            terms = Terms.on(market, study.floor, cost, study.cap, study.cash, study.delay).keywords
        for entrant in entrants:
            trials = study.trials if entrant.tuning else 0
            agent = [codes[entrant.name], entrant.params, entrant.tuning, trials]
            for seed in study.seeds if entrant.varies or trials else study.seeds[:1]:
                facts = json.dumps([data, terms, agent, seed], sort_keys=True, default=_digest)
                key = hashlib.sha256(facts.encode()).hexdigest()[:32]
                yield Cell(key, market, offset, folds, entrant, terms, seed, trials)


def _digest(value: object) -> str:
    return str(joblib.hash(value))  # a repr would cut a long array short


def _entrants(study: Study, near: Path) -> dict[str, Entrant]:
    entrants: dict[str, Entrant] = {}
    for index, settings in enumerate(study.agents):
        with _blamed_on(f"agents[{index}]"):
            entrant = _entrant(settings, study.trials, near)
            if entrant.name in entrants:
                raise InputError(f"two agents are called {entrant.name!r}: give each a name")
            entrants[entrant.name] = entrant
    if study.benchmark not in entrants:
        with _blamed_on("benchmark"):
            settings = AgentSettings(use=study.benchmark, name=study.benchmark)
            entrants[study.benchmark] = _entrant(settings, study.trials, near)
    return entrants


def _entrant(settings: AgentSettings, trials: int, near: Path) -> Entrant:
    if isinstance(settings.use, Entrant):
        found = replace(settings.use, params={**settings.use.params, **settings.params})
    else:
        found = resolve(settings.use, settings.params, near)
    free = {name: span for name, span in found.tuning.items() if name not in found.params}
    tuning = free if settings.tune and trials > 1 else {}
    return replace(found, name=settings.name or found.name, tuning=tuning)


def _read(settings: MarketSettings, near: Path) -> Market:
    for option in settings.read:
        checks.known("read option", option, list(inspect.signature(load_market).parameters)[1:])
    return load_market(_located(settings.source, near), **settings.read)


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
    return near / source if is_path and (near / source).exists() else source


@contextmanager
def _blamed_on(key: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{key}: {error}") from error
