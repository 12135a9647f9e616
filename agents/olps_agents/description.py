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


class Saved(BaseModel):
    """A part of a saved agent's JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Checkpoint(Saved):
    """How the network did after `step` steps on the validation rows, against equal weights.

    Attributes:
        edge, standard_error: Its lead in yearly log growth.
        objective_lead, objective_error: Its mean lead in any other objective, over stretches of
            `rollout` periods. A single stretch has no error.
    """

    step: int
    edge: float
    standard_error: float
    objective_lead: float | None = None
    objective_error: float | None = None

    @property
    def lead(self) -> float:
        """The lead in what training maximises, by which checkpoints are compared."""
        return self.edge if self.objective_lead is None else self.objective_lead

    def clears(self, hurdle: float) -> bool:
        """Whether that lead is more than so many standard errors."""
        error = self.standard_error if self.objective_lead is None else self.objective_error
        return error is not None and self.lead > hurdle * error


class OwnModule(Saved):
    """A user's network: what it was called, and its scores on made-up observations."""

    name: str
    signature: tuple[float, ...] = ()


class Description(Saved):
    """How an agent was trained. A `kept_step` of 0 stands for equal weights."""

    format: Literal[3] = 3
    trained_in_format: int = 3
    algorithm: str
    seed: int
    settings: Settings
    network: OwnModule | None = None
    objective: str = LOG_GROWTH
    observation: str
    feature_names: tuple[str, ...]
    show_terms: tuple[str, ...] = ()
    layout: Layout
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
        by_objective = any(each.objective_lead is not None for each in self.checkpoints)
        if self.kept_step == 0:
            hurdle = f"the hurdle in {self.objective}" if by_objective else "the hurdle"
            return f"kept equal weights: no checkpoint cleared {hurdle} on validation rows"
        kept = next((each for each in self.checkpoints if each.step == self.kept_step), None)
        if kept is None:
            return f"kept step {self.kept_step:,}, without validation"
        growth = f"yearly log growth {kept.edge:+.3f} ± {kept.standard_error:.3f}"
        if not by_objective:
            return f"kept step {kept.step:,}: {growth} against equal weights on validation rows"
        error = "" if kept.objective_error is None else f" ± {kept.objective_error:.2g}"
        return (
            f"kept step {kept.step:,}, the best by its objective: {self.objective} "
            f"{kept.lead:+.3g}{error} and {growth} against equal weights on validation rows"
        )
