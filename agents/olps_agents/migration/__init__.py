"""Bring agents saved in older formats up to date."""

import base64
import zlib
from dataclasses import asdict
from typing import Any

import numpy as np
from torch import Tensor

from olps_agents.description import Description
from olps_agents.networks.base import Network
from olps_agents.networks.rollout import RolloutNetwork
from olps_gym import InputError, load_market
from olps_gym.evaluation.return_digests import ReturnDigests
from olps_gym.evaluation.training import TrainingSpan
from olps_gym.markets.bundled import catalogue

_WARM_UP = 1024  # in format 1, SAC and TD3 had not begun to learn by this step
_NOT_KEPT = -128  # in format 2, the code of a return that was left out


def agent(stored: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of an agent.json as they are today."""
    if stored["format"] >= 3:
        evidence = stored.get("evidence")
        return stored | {"format": 5, "evidence": evidence and _evidence(**evidence)}
    fields = _from_format_1(stored) if stored["format"] == 1 else dict(stored)
    # In format 2, this flag identified the agents that had been converted from format 1.
    fields["trained_in_format"] = 1 if fields.pop("counts_unlisted", True) else 2
    return fields | {"format": 5, "data": _span(fields["data"])}


def sb3_agent(stored: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of an sb3-agent.json as they are today."""
    if stored["format"] == 1:
        stored = stored | {"data": stored["data"] and _span(stored["data"])}
    return stored | {"format": 3}


def restore_arithmetic(network: Network, description: Description) -> None:
    """Make a network compute its weights as it did in the format in which it was trained."""
    if description.trained_in_format == 1 and isinstance(network, RolloutNetwork):
        network.least_holding = _tenth_of_a_column  # type: ignore[method-assign]


def _evidence(trust: float, t: float, added_trust: float, added_t: float, **rest: Any) -> Any:
    """In format 4, `direct` had two models."""
    linear, nonlinear = {"trust": trust, "t": t}, {"trust": added_trust, "t": added_t}
    return rest | {"parts": {"linear": linear, "nonlinear": nonlinear}}


def _tenth_of_a_column(tradable: Tensor) -> Tensor:
    """In format 1, an equal share counted the assets that could not be traded too."""
    return 0.1 / tradable.new_ones(tradable.shape).sum(-1, keepdim=True)


def _from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """Collect the terms, and add the layout, which format 1 implied by the features' names."""
    fields = dict(stored)
    terms = {name: fields.pop(name) for name in ("floor", "cost", "cap", "cash", "delay")}
    if isinstance(terms["cost"], list):
        terms["cost"] = dict(zip(fields["data"]["assets"], terms["cost"], strict=True))
    # Format 1 built its networks by counting the names in this way, so the saved weights fit it.
    names = fields["feature_names"]
    window, delay = (sum(n.startswith(kind) for n in names) for kind in ("return[", "order["))
    layout = {"window": window, "extras": len(names) - window - delay - 1, "delay": delay}
    if fields["algorithm"] in ("sac", "td3") and fields["kept_step"] <= _WARM_UP:
        fields["kept_step"] = 0
    fields["settings"] = fields["settings"] | {"lag_shrinkage": 0.0}
    return fields | {"terms": terms, "layout": layout}


def _span(stored: dict[str, Any]) -> dict[str, Any]:
    """Add the hashes of the training returns. Format 2 kept a rough copy of them, and 1 nothing."""
    span = dict(stored)
    span["row_digests"], copy = span.pop("landmarks"), span.pop("fingerprint", None)
    digests = _of_bundled_market(span) if copy is None else _of_rough_copy(**copy)
    others = [_span(other) for other in span.get("others", ())]
    return span | {"return_digests": digests and asdict(digests), "others": others}


def _of_rough_copy(units: list[int], codes: str) -> ReturnDigests | None:
    try:
        content = zlib.decompress(base64.b64decode(codes))
    except zlib.error as error:
        raise ValueError(f"its training rows cannot be read ({error})") from error
    table = np.frombuffer(content, np.int8).reshape(len(units), -1)
    return ReturnDigests.of_codes(table, units, table != _NOT_KEPT)


def _of_bundled_market(span: dict[str, Any]) -> ReturnDigests | None:
    if span["name"] not in catalogue():
        return None
    first, last = span["first"], span["last"]
    try:
        market = load_market(span["name"], assets=span["assets"])
        rows = market[first:last] if market.dated else market[first - 1 : last]
    except (InputError, TypeError):  # a user's own market of that name
        return None
    found = TrainingSpan.of(rows)
    if found.periods != span["periods"] or set(found.row_digests).isdisjoint(span["row_digests"]):
        return None
    return found.return_digests
