"""Bring the descriptions of agents saved in older formats up to date."""

from typing import Any

_WARM_UP = 1024  # in format 1, SAC and TD3 had learned nothing by this step


def from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """Gather the terms, and state the layout, which format 1 left to the features' names."""
    fields = dict(stored, format=2)
    terms = {name: fields.pop(name) for name in ("floor", "cost", "cap", "cash", "delay")}
    if isinstance(terms["cost"], list):
        terms["cost"] = dict(zip(fields["data"]["assets"], terms["cost"], strict=True))
    # Its networks were built by this very count, so it is the one that their weights fit.
    names = fields["feature_names"]
    window, delay = (sum(n.startswith(kind) for n in names) for kind in ("return[", "order["))
    layout = {"window": window, "extras": len(names) - window - delay - 1, "delay": delay}
    if fields["algorithm"] in ("sac", "td3") and fields["kept_step"] <= _WARM_UP:
        fields["kept_step"] = 0
    return fields | {"terms": terms, "layout": layout}
