"""The stored forms of a study's markets and cells: NumPy archives that hold no pickles."""

import hashlib
import io
import json
import zipfile
import zlib
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from olps_gym.accounting.terms import Terms
from olps_gym.comparison.cells import CellResult
from olps_gym.errors import InputError
from olps_gym.evaluation.books import PER_PERIOD
from olps_gym.evaluation.result import FLAGS, Result
from olps_gym.markets import timeline
from olps_gym.markets.market import Market
from olps_gym.studies.inputs import Inputs

FORMAT = 5

_ARRAYS = (*PER_PERIOD, "opening_holdings", "final_holdings")
_OF_FLOWS = "flow", "flow_fee"  # these are kept only where there are flows
_FACTS = (*FLAGS, "unchecked_features", "edge_share", "curves", "is_index", "moved_by_limits")


class Contents(NamedTuple):
    """What is kept of a cell: facts for JSON, arrays, and the files of its trained agents."""

    facts: dict[str, Any]
    arrays: dict[str, Any]
    agents: Mapping[str, bytes]


def key_with(key: str, inputs: Inputs) -> str:
    """Return where a cell that read these files is kept. Those of earlier runs stay beside it."""
    read = sorted((path, state) for path, state in inputs.items() if state is not None)
    return f"{key}-{_checksum(json.dumps(read).encode())[:16]}" if read else key


def stored_keys(folder: Path) -> dict[str, list[str]]:
    """Return each `key_with` that a folder holds, by the key that it was made from."""
    found: dict[str, list[str]] = {}
    for file in sorted((folder / "cells").glob("*.npz")):
        found.setdefault(file.stem.partition("-")[0], []).append(file.stem)
    return found


def cell_path(folder: Path, key: str) -> Path:
    return folder / "cells" / f"{key}.npz"


def agents_path(folder: Path, key: str) -> Path:
    return folder / "agents" / key


def market_key(market: Market) -> str:
    """Return a digest of all that is stored of a market, of which its checksum covers a part."""
    digest = hashlib.sha256(market.checksum.encode())
    for name, array in sorted(market.to_arrays().items()):
        digest.update(name.encode() + array.tobytes())
    return digest.hexdigest()[:32]


def market_path(folder: Path, key: str) -> Path:
    return folder / "markets" / f"{key}.npz"


def contents_of(cell: CellResult, agents: Mapping[str, bytes]) -> Contents:
    facts = {name: getattr(cell.result, name) for name in _FACTS}
    facts |= {"terms": asdict(cell.result.terms), "chosen": cell.tuned, "notes": cell.notes}
    facts |= {"trials": cell.trials, "unsaved": cell.unsaved}
    unused = () if cell.result.terms.flow else _OF_FLOWS
    arrays = {name: getattr(cell.result, name) for name in _ARRAYS if name not in unused}
    if cell.result.index_growth is not None:
        arrays["index_growth"] = cell.result.index_growth
    if (beliefs := cell.result.beliefs) is not None:
        facts["beliefs"] = beliefs.columns.tolist()
        arrays |= {"beliefs": beliefs.to_numpy(), **timeline.to_arrays(beliefs.index)}
    return Contents(facts, arrays, agents)


def encode_cell(cell: Contents, inputs: Inputs) -> bytes:
    """Return a cell's archive, with a checksum of each file of its agents and of its inputs."""
    agents = {name: _checksum(content) for name, content in cell.agents.items()}
    checksums = {"agents": agents, "inputs": dict(sorted(inputs.items()))}
    return _encode(cell.facts | checksums, cell.arrays)


def read_cell(path: Path, name: str, market: Market, start: int) -> CellResult:
    """Return a cell that was tested on a market from this row on."""
    (facts, arrays), tested = read(path), market[start:]
    if facts["format"] == 1:  # it had no frictions or orders, and noted a fallback only in words
        held, nothing = arrays["held"], np.zeros(len(tested))
        arrays |= {"impact_share": nothing, "borrow_share": nothing, "overnight": nothing + 1}
        arrays |= {"orders": held * np.nan, "opening_holdings": held[0] * np.nan}
        facts |= {"curves": [], "is_index": False}
        facts["fell_back"] = any("kept equal weights" in note for note in facts["notes"])
    if facts["format"] < 3:
        facts |= {"lacked_history": False, "unchecked_features": []}
    if facts["format"] < 4:  # it kept only the best trial
        facts["trials"] = []
    if facts["format"] < 5:
        facts |= {"constant_forecast": False, "moved_by_limits": np.nan}
    arrays = dict.fromkeys(_OF_FLOWS, np.zeros(len(tested))) | arrays
    terms = Terms(**{name: _as_tuples(value) for name, value in facts["terms"].items()})
    known = {key: arrays[key] for key in _ARRAYS} | {key: facts[key] for key in _FACTS}
    known |= {"index_growth": arrays.get("index_growth"), "whole_market": market}
    if "beliefs" in facts:
        effects = pd.MultiIndex.from_tuples(map(tuple, facts["beliefs"]))
        known["beliefs"] = pd.DataFrame(arrays["beliefs"], timeline.from_arrays(arrays), effects)
    result = Result(name, tested, terms, **known)
    return CellResult(
        result, facts["chosen"], facts["notes"], facts["trials"], facts.get("unsaved", ())
    )


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value


def encode_market(market: Market) -> bytes:
    return _encode({"assets": market.assets}, market.to_arrays())


def read_market(folder: Path, listed: dict[str, Any]) -> Market:
    """Return one of the markets that a manifest lists."""
    facts, arrays = read(market_path(folder, listed.get("key", listed["checksum"][:32])))
    if facts["format"] < 5:  # its drawdowns and its liquidity were those of the traded closes
        arrays.pop("source_rows", None)
    return Market.from_arrays(
        arrays,
        assets=tuple(facts["assets"]),
        name=listed["name"],
        notes=tuple(listed["notes"]),
        warnings=tuple(listed.get("warnings", ())),  # format 1 kept them among the notes
        periods_per_year=listed["periods_per_year"],
    )


def is_sound(path: Path) -> bool:
    """Whether a stored file is there and whole; the archive's own checksums tell."""
    try:
        read(path)
    except InputError:
        return False
    return True


def holds_cell(folder: Path, key: str, is_current: Callable[[Inputs], bool]) -> bool:
    """Whether a cell is stored whole, with its trained agents, and its inputs are unchanged."""
    try:
        facts = read(cell_path(folder, key))[0]
        agents: dict[str, str] = facts.get("agents", {})
        files = {name: (agents_path(folder, key) / name).read_bytes() for name in agents}
    except (InputError, OSError):
        return False
    is_whole = {name: _checksum(content) for name, content in files.items()} == agents
    return is_whole and is_current(facts.get("inputs", {}))


def check_format(what: Path, facts: Any) -> None:
    found = facts.get("format") if isinstance(facts, dict) else None
    if isinstance(found, int) and found > FORMAT:
        raise InputError(
            f"{what} is in format {found}, newer than this olps-gym reads ({FORMAT}): upgrade it"
        )
    if found not in range(1, FORMAT + 1):
        raise InputError(f"{what} was not written by a study: it names no known format")


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _encode(facts: dict[str, Any], arrays: dict[str, Any]) -> bytes:
    file = io.BytesIO()
    np.savez_compressed(file, facts=json.dumps({"format": FORMAT, **facts}), **arrays)
    return file.getvalue()


def read(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    try:
        with path.open("rb") as file, np.load(file) as archive:
            arrays = dict(archive)
        facts = json.loads(arrays.pop("facts").item())
    except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} is missing or damaged: run the study again to repair it"
        ) from error
    check_format(path, facts)
    return facts, arrays
