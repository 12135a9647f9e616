"""What a trained agent records about itself. This is the JSON of a saved agent."""

from numbers import Real
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict

from olps_agents.settings import LOG_GROWTH, Settings
from olps_gym import checks
from olps_gym.accounting.terms import CASH, TERMS
from olps_gym.envs.observations import Layout
from olps_gym.evaluation.training import Training, TrainingSpan


def _checked_terms(terms: dict[str, Any]) -> dict[str, Any]:
    kinds = {term.name: term.metadata["kind"] for term in TERMS}
    for name, given in terms.items():
        if issubclass(kinds[checks.known("term", name, kinds)], Real) and given is not None:
            for value in given.values() if isinstance(given, dict) else [given]:
                checks.number(name, value)
    return terms


TermKeywords = Annotated[dict[str, Any], AfterValidator(_checked_terms)]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Checkpoint(Record):
    """A candidate's yearly log growth above equal weights on the validation rows."""

    step: int
    edge: float
    standard_error: float


class OwnModule(Record):
    """A user's network: what it was called, and its scores on made-up observations."""

    name: str
    signature: tuple[float, ...] = ()


class Description(Record):
    """How an agent was trained. A `kept_step` of 0 stands for equal weights.

    With `counts_unlisted`, a network's equal share counts every column, as it did in format 1.
    """

    format: Literal[2] = 2
    algorithm: str
    seed: int
    settings: Settings
    network: OwnModule | None = None
    objective: str = LOG_GROWTH
    observation: str
    feature_names: tuple[str, ...]
    layout: Layout
    counts_unlisted: bool = True
    terms: TermKeywords
    data: TrainingSpan
    checkpoints: tuple[Checkpoint, ...] = ()
    kept_step: int = 0
    interrupted: bool = False
    weights_sha256: str = ""

    @property
    def training(self) -> Training:
        note = ("was interrupted and " if self.interrupted else "") + self._choice()
        curve = tuple((each.step, each.edge) for each in self.checkpoints)
        return Training(self.data, self.terms, note, self.kept_step == 0, curve)

    @property
    def assets(self) -> tuple[str, ...]:
        """What it could hold in its first market."""
        return self.data.assets + (CASH,) * (self.terms.get("cash") is not None)

    def _choice(self) -> str:
        """Say which checkpoint was kept, and why."""
        if self.kept_step == 0 and not self.checkpoints:
            return "kept equal weights: training ended before its first checkpoint"
        if self.kept_step == 0:
            return "kept equal weights: no checkpoint cleared the hurdle on validation rows"
        kept = next((each for each in self.checkpoints if each.step == self.kept_step), None)
        if kept is None:
            return f"kept step {self.kept_step:,}, without validation"
        return (
            f"kept step {kept.step:,}: yearly log growth {kept.edge:+.3f} ± "
            f"{kept.standard_error:.3f} against equal weights on validation rows"
        )
