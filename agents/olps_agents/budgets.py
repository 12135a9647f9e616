"""The gradient of weights that a compiled search has found, by the implicit function theorem."""

from typing import Any

import numpy as np
import torch
from torch import Tensor


def within_budgets(change: Tensor, slopes: Any, pools: Any, sells: Any) -> Tensor:
    """Take what a change of the weights adds to any budget from the weights that are free.

    Args:
        slopes: How fast each weight follows its price.
        pools: The group of each weight, where that has a price of its own, and otherwise 0. None
            if no group has.
        sells: Which weights are short while the limit on shorts binds.
    """

    def tensor(array: Any) -> Tensor:
        return torch.as_tensor(array, dtype=change.dtype, device=change.device)

    places = None if pools is None else torch.as_tensor(pools, device=change.device).long()

    def by_pool(values: Tensor) -> Tensor:
        if places is None:
            return values.sum(-1, keepdim=True)
        sums = values.new_zeros(*values.shape[:-1], values.shape[-1] + 1)
        return sums.scatter_add(-1, places, values).gather(-1, places)

    rates = tensor(slopes)
    shares = rates / by_pool(rates).clamp(min=1e-30)
    change = change - shares * by_pool(change)
    if not np.any(sells):
        return change
    # A surcharge on shorts moves them against the longs that share their price.
    short = tensor(sells)
    moves = rates * (short - by_pool(shares * short))
    size = (moves * short).sum(-1, keepdim=True)
    moves = torch.where(
        size > 1e-5 * rates.sum(-1, keepdim=True) / rates.shape[-1], moves / size, 0
    )
    return change - moves * (change * short).sum(-1, keepdim=True)
