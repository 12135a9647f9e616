"""What can be done with an asset at a close. The functions take numbers, arrays or tensors."""

from typing import Any

from olps_gym.compiling import inner

TRADABLE = 0
FROZEN = 1  # in a gap: the holding can be neither bought nor sold
ABSENT = 2  # not listed: any holding is sold at the last price
OUTSIDE = 4  # added to the first two outside the universe: any holding is sold once it can be


@inner(forceinline=True)
def has_price(status: Any) -> Any:
    return status & (FROZEN | ABSENT) == 0


@inner(forceinline=True)
def is_frozen(status: Any) -> Any:
    return status & FROZEN != 0


@inner(forceinline=True)
def is_member(status: Any) -> Any:
    """Say whether an asset is listed and in the universe, with a price or without."""
    return status <= FROZEN


def most_members(status: Any) -> int:
    """Return the size of the universe at its largest, from the statuses by close and asset."""
    return int(is_member(status).sum(axis=1).max())
