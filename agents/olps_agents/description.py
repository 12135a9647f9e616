"""What a trained agent records about itself. This is the JSON of a saved agent."""

import hashlib
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict

from olps_agents.settings import Settings
from olps_gym import Market
from olps_gym.arrays import Floats
from olps_gym.markets import timeline
from olps_gym.markets.bundled import catalogue

FORMAT = 1

_LANDMARKS = 64


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class TrainingData(Record):
    """The rows that training saw, those for validation included.

    `first` and `last` are the ends of the first and last periods: dates, or row labels.
    `landmarks` recognise these rows where there are no dates to go by.
    """

    name: str
    assets: tuple[str, ...]
    first: int | str
    last: int | str
    periods: int
    periods_per_year: float
    checksum: str
    landmarks: tuple[str, ...]

    @classmethod
    def of(cls, market: Market) -> "TrainingData":
        first, last = (timeline.label(e) if market.dated else int(e) for e in market.dates[[0, -1]])
        spread = np.linspace(0, len(market) - 1, _LANDMARKS).round().astype(int)
        return cls(
            name=market.name,
            assets=market.assets,
            first=first,
            last=last,
            periods=len(market),
            periods_per_year=market.periods_per_year,
            checksum=market.checksum,
            landmarks=tuple(sorted(_landmarks(market.values[spread]))),
        )

    def reaches(self, market: Market, start: int) -> bool:
        """Whether training saw the period at `start`, or a later one."""
        if isinstance(self.last, str) and market.dated:
            # A long period may end after the training rows and still begin inside them.
            last = pd.Timestamp(self.last)
            return bool(market.dates[start] <= last or market.closes[start] < last)
        if not set(self.landmarks).isdisjoint(_landmarks(market.values[start:])):
            return True
        # The same bundled market, rebalanced otherwise, shares its row labels but not its rows.
        same = market.name == self.name and self.name in catalogue() and not market.dated
        return same and isinstance(self.last, int) and market.closes[start] < self.last


def _landmarks(relatives: Floats) -> set[str]:
    """Fingerprint rows, whatever the order of their assets. Plain rows recur, so they are left."""
    return {
        hashlib.sha256(row.astype("<f8").tobytes()).hexdigest()[:16]
        for row in np.sort(relatives).round(9)
        if (row != row.round(3)).sum() >= 2
    }


class Checkpoint(Record):
    """A candidate's yearly log growth above equal weights on the validation rows."""

    step: int
    edge: float
    standard_error: float


class Description(Record):
    format: Literal[1] = 1
    algorithm: str
    seed: int
    settings: Settings
    observation: str
    feature_names: tuple[str, ...]
    floor: float
    cost: float | tuple[float, ...]
    cap: float
    cash: float | None
    delay: int
    data: TrainingData
    checkpoints: tuple[Checkpoint, ...] = ()
    kept_step: int = 0
    interrupted: bool = False
    weights_sha256: str = ""

    @property
    def outcome(self) -> str:
        """Say in a sentence which checkpoint was kept, and why."""
        stopped = "was interrupted and " if self.interrupted else ""
        if self.settings.validation == 0:
            return f"{stopped}kept step {self.kept_step:,}, without validation"
        if self.kept_step == 0:
            return (
                f"{stopped}kept equal weights: no checkpoint clearly beat them on validation rows"
            )
        kept = next(each for each in self.checkpoints if each.step == self.kept_step)
        return (
            f"{stopped}kept step {kept.step:,}: yearly log growth {kept.edge:+.3f} ± "
            f"{kept.standard_error:.3f} above equal weights on validation rows"
        )
