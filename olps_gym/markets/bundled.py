"""The markets that ship with the package. `scripts/build_datasets.py` makes their files."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from olps_gym import checks
from olps_gym.errors import InputError
from olps_gym.markets.market import Market

DATA = Path(__file__).parent / "data"
CLASSIC = ("nyse-o", "nyse-n", "tse", "sp500", "djia", "msci")


@dataclass(frozen=True)
class CatalogueEntry:
    """Where a bundled market comes from. `checksum` is its `Market.checksum`."""

    about: str
    span: str
    periods: int
    assets: int
    origin: str
    licence: str
    caveat: str
    checksum: str


@cache
def catalogue() -> dict[str, CatalogueEntry]:
    """Return every bundled market's entry, by name."""
    entries = json.loads((DATA / "catalogue.json").read_text(encoding="utf-8"))
    return {name: CatalogueEntry(**entry) for name, entry in entries.items()}


def load_bundled(name: str) -> Market:
    """Return a bundled market."""
    entry = catalogue()[checks.known("market", name, catalogue())]
    market = read_stored(name, notes=(entry.caveat,))
    if market.checksum != entry.checksum:
        raise InputError(f"the bundled file of {name} is damaged: install olps-gym again")
    return market


def read_stored(name: str, notes: tuple[str, ...] = ()) -> Market:
    """Read a bundled file without comparing it with the catalogue."""
    with np.load(DATA / f"{name}.npz") as stored:
        arrays = dict(stored)
    if "relatives" in arrays:  # a market of closes without gaps needs nothing else
        arrays["values"] = relatives = arrays["relatives"]
        arrays["status"] = np.zeros((len(relatives) + 1, relatives.shape[1]), np.int8)
    return Market.from_arrays(arrays, assets=arrays["assets"].tolist(), name=name, notes=notes)
