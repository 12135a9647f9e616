"""The stored forms of a study's markets and cells: NumPy archives that hold no pickles."""

import io
import json
import zipfile
import zlib
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from olps_gym.accounting.terms import Terms
from olps_gym.errors import InputError
from olps_gym.evaluation.result import PER_PERIOD, Result
from olps_gym.markets.market import Market
from olps_gym.studies.walk import Walk

FORMAT = 1

_ARRAYS = (*PER_PERIOD, "final_holdings")


def cell_path(folder: Path, key: str) -> Path:
    return folder / "cells" / f"{key}.npz"


def market_path(folder: Path, checksum: str) -> Path:
    return folder / "markets" / f"{checksum[:32]}.npz"


def encode_walk(walk: Walk) -> bytes:
    result = walk.result
    facts = {
        "terms": asdict(result.terms),
        "hindsight": result.hindsight,
        "in_sample": result.in_sample,
        "edge_share": result.edge_share,
        "chosen": walk.chosen,
        "notes": walk.notes,
    }
    return _encode(facts, {name: getattr(result, name) for name in _ARRAYS})


def read_walk(path: Path, name: str, tested: Market) -> Walk:
    facts, arrays = _read(path)
    terms = Terms(**facts["terms"] | {"assets": tuple(facts["terms"]["assets"])})
    marks = {key: facts[key] for key in ("hindsight", "in_sample", "edge_share")}
    return Walk(Result(name, tested, terms, **arrays, **marks), facts["chosen"], facts["notes"])


def encode_market(market: Market) -> bytes:
    arrays = {"values": market.values, "status": market.status, "closes": market.closes.to_numpy()}
    return _encode({"assets": market.assets}, arrays)


def read_market(path: Path, name: str, notes: list[str], periods_per_year: float) -> Market:
    facts, arrays = _read(path)
    closes, assets = pd.Index(arrays["closes"]), tuple(facts["assets"])
    values, status = arrays["values"], arrays["status"]
    return Market(values, status, closes, assets, name, tuple(notes), periods_per_year)


def is_sound(path: Path) -> bool:
    """Whether a stored file is there and whole; the archive's own checksums tell."""
    try:
        _read(path)
    except InputError:
        return False
    return True


def check_format(what: Path, facts: Any) -> None:
    found = facts.get("format") if isinstance(facts, dict) else None
    if isinstance(found, int) and found > FORMAT:
        raise InputError(
            f"{what} is in format {found}, newer than this olps-gym reads ({FORMAT}): upgrade it"
        )
    if found != FORMAT:
        raise InputError(f"{what} was not written by a study: it names no known format")


def _encode(facts: dict[str, Any], arrays: dict[str, Any]) -> bytes:
    file = io.BytesIO()
    np.savez_compressed(file, facts=json.dumps({"format": FORMAT, **facts}), **arrays)
    return file.getvalue()


def _read(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    try:
        with path.open("rb") as file, np.load(file) as archive:
            arrays = dict(archive)
        facts = json.loads(arrays.pop("facts").item())
    except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is missing or damaged: run the study again to mend it") from error
    check_format(path, facts)
    return facts, arrays
