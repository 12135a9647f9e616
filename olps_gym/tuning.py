"""How an agent declares which of its parameters may be tuned."""

from dataclasses import dataclass

from olps_gym import checks
from olps_gym.errors import InputError


@dataclass(frozen=True)
class Range:
    """The values to try for one parameter, both ends included.

    An agent's class lists its ranges in `tuning`, a dict keyed by its constructor's keywords.

    Attributes:
        low: The least value.
        high: The greatest value.
        log: Whether to spread the trials evenly over the logarithm.
        integer: Whether only whole numbers are allowed.
    """

    low: float
    high: float
    log: bool = False
    integer: bool = False

    def __post_init__(self) -> None:
        check = checks.whole if self.integer else checks.number
        check("a Range's low", self.low, -float("inf"))
        check("a Range's high", self.high, self.low)
        if self.log and self.low <= 0:
            raise InputError(f"a Range with log=True needs a positive low, not {self.low}")
