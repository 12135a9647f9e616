"""Bring the descriptions of agents saved in older formats up to date."""

from dataclasses import asdict
from typing import Any

from olps_gym import InputError, TrainingSpan, load_market
from olps_gym.markets.bundled import catalogue

_WARM_UP = 1024  # in format 1, SAC and TD3 had learned nothing by this step


def from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """Gather the terms, and state the layout, which format 1 left to the features' names."""
    fields: dict[str, Any] = stored | {"format": 2}
    terms = {name: fields.pop(name) for name in ("floor", "cost", "cap", "cash", "delay")}
    if isinstance(terms["cost"], list):
        terms["cost"] = dict(zip(fields["data"]["assets"], terms["cost"], strict=True))
    # Its networks were built by this very count, so it is the one that their weights fit.
    names = fields["feature_names"]
    window, delay = (sum(n.startswith(kind) for n in names) for kind in ("return[", "order["))
    layout = {"window": window, "extras": len(names) - window - delay - 1, "delay": delay}
    if fields["algorithm"] in ("sac", "td3") and fields["kept_step"] <= _WARM_UP:
        fields["kept_step"] = 0
    fields["settings"] = fields["settings"] | {"lag_shrinkage": 0.0}
    return fields | {"terms": terms, "layout": layout, "data": _fingerprinted(fields["data"])}


def _fingerprinted(span: dict[str, Any]) -> dict[str, Any]:
    """Add the fingerprint that format 1 lacks, if the training rows are a bundled market's."""
    if span["name"] not in catalogue():
        return span
    first, last = span["first"], span["last"]
    try:
        market = load_market(span["name"], assets=span["assets"])
        rows = market[first:last] if market.dated else market[first - 1 : last]
    except (InputError, TypeError):  # a user's own market of that name
        return span
    found = TrainingSpan.of(rows)
    if found.periods != span["periods"] or set(found.landmarks).isdisjoint(span["landmarks"]):
        return span
    return span | {"fingerprint": asdict(found)["fingerprint"]}
