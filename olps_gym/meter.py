"""A count of the steps that all environments and backtests of this process have taken."""

from collections.abc import Iterator
from contextlib import contextmanager


class Meter:
    steps = 0

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Leave out steps from which nothing is learned."""
        before = self.steps
        try:
            yield
        finally:
            self.steps = before


METER = Meter()
