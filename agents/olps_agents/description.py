"""What a trained agent records about itself. This is the JSON of a saved agent."""

from numbers import Real
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from olps_agents.settings import LOG_GROWTH, Settings
from olps_gym import checks
from olps_gym.accounting.labels import CASH
from olps_gym.accounting.rates import UNKNOWN
from olps_gym.accounting.terms import TERMS
from olps_gym.agent_folders import Saved
from olps_gym.envs.observations import Layout
from olps_gym.envs.rewards import TERMINAL
from olps_gym.evaluation.training import Training, TrainingSpan


def _checked_terms(terms: dict[str, Any]) -> dict[str, Any]:
    kinds = {term.name: term.metadata["kind"] for term in TERMS}
    for name, given in terms.items():
        if issubclass(kinds[checks.known("term", name, kinds)], Real) and given is not None:
            values = given.values() if isinstance(given, dict) else given
            for value in values if isinstance(given, dict | list | tuple) else [given]:
                checks.number(name, 0 if value == UNKNOWN else value)
    return {name: tuple(x) if isinstance(x, list) else x for name, x in terms.items()}


TermKeywords = Annotated[dict[str, Any], AfterValidator(_checked_terms)]


class Checkpoint(Saved):
    """How the network did after `step` steps on the validation rows, against equal weights.

    Attributes:
        env_steps: The environment steps taken by then; None in formats before 4.
        edge, standard_error: Its yearly log growth in excess of that of equal weights, and the
            standard error of that.
        objective_lead, objective_error: With another objective than log growth, the mean amount by
            which it beat equal weights in that, over stretches of `rollout` periods, and the
            standard error. A single stretch has no standard error. For a goal or a utility, the
            stretches are whole episodes.
    """

    step: int
    env_steps: int | None = None
    edge: float
    standard_error: float
    objective_lead: float | None = None
    objective_error: float | None = None

    @property
    def margin(self) -> float:
        """Its margin over equal weights in the training objective, which ranks the checkpoints."""
        return self.edge if self.objective_lead is None else self.objective_lead

    def clears(self, threshold: float) -> bool:
        """Whether that margin is more than `threshold` standard errors."""
        error = self.standard_error if self.objective_lead is None else self.objective_error
        return error is not None and self.margin > threshold * error


class Evidence(Saved):
    """How one model of `direct` did in cross-validation.

    Attributes:
        trust: Its shrinkage factor, by which its forecasts are multiplied.
        t: Their out-of-fold t-statistic.
    """

    trust: float = 0.0
    t: float = 0.0


class CrossValidation(Saved):
    """The result of cross-validating the forecasts of `direct`.

    Attributes:
        closes: How many rows there were.
        parts: The evidence for each of its models, by name.
        pretrained: The weight of the forecasts of an `init`, if it had one.
        too_short: Whether there were too few rows to cross-validate.
    """

    closes: int = 0
    parts: dict[str, Evidence] = Field(default_factory=dict)
    pretrained: float | None = None
    too_short: bool = False

    @property
    def kept(self) -> dict[str, Evidence]:
        """The models whose shrinkage factor is above 0."""
        return {name: each for name, each in self.parts.items() if each.trust}

    def __str__(self) -> str:
        return self.in_words("does not bet")

    def in_words(self, consequence: str) -> str:
        """Describe the result. If no forecast is kept, begin with `consequence`."""
        if self.pretrained is None:
            return self._of_new_models(consequence)
        new = self._of_new_models("adds none" if self.pretrained else consequence)
        return f"keeps {self.pretrained:.0%} of its pretrained forecasts, and {new}"

    def _of_new_models(self, consequence: str) -> str:
        if self.kept:
            each = (f"{name} {e.trust:.3g} (t = {e.t:z.1f})" for name, e in self.kept.items())
            return f"weights its forecasts by cross-validation: {', '.join(each)}"
        if self.too_short:
            return f"{consequence}: {self.closes} rows are too few to cross-validate its forecasts"
        best = max((each.t for each in self.parts.values()), default=0.0)
        return (
            f"{consequence}: cross-validation found no significant skill in its forecasts "
            f"(out-of-fold t = {best:z.1f} at best)"
        )


class OwnModule(Saved):
    """A user's network: its name, and its scores on fixed dummy observations, to recognise it."""

    name: str
    signature: tuple[float, ...] = ()


class Description(Saved):
    """How an agent was trained. A `kept_step` of 0 stands for equal weights.

    Attributes:
        named_assets: Those that a shared policy of SB3 tells apart, any cash included.
        evidence: For `direct`, the result of cross-validating its forecasts.
        environment: The other settings of the environment, as text. Resuming needs the same ones.
        reached_step, env_steps: How far training got, in the algorithm's own `steps` and in
            environment steps.
    """

    format: Literal[5] = 5
    trained_in_format: int = 5
    algorithm: str
    seed: int
    settings: Settings
    network: OwnModule | None = None
    objective: str = LOG_GROWTH
    observation: str
    feature_names: tuple[str, ...]
    show_terms: tuple[str, ...] = ()
    show_account: tuple[str, ...] = ()
    named_assets: tuple[str, ...] = ()
    layout: Layout
    terms: TermKeywords
    data: TrainingSpan
    checkpoints: tuple[Checkpoint, ...] = ()
    kept_step: int = 0
    evidence: CrossValidation | None = None
    interrupted: bool = False
    environment: dict[str, str] = Field(default_factory=dict)
    reached_step: int = 0
    env_steps: int = 0
    weights_sha256: str = ""

    @property
    def training(self) -> Training:
        said = [self._bets(self.evidence)] if self.evidence and self.kept_step else []
        said += [self._choice()] if self.settings.validation or not said else []
        if self.settings.online:
            said.append("is retrained as it trades, so its bets may differ from those of training")
        note = ("was interrupted and " if self.interrupted else "") + ", and ".join(said)
        curve = tuple((each.step, each.edge) for each in self.checkpoints)
        by_env = tuple((each.env_steps or each.step, each.edge) for each in self.checkpoints)
        fell_back = self.kept_step == 0 and not self.settings.online
        return Training(self.data, self.terms, note, fell_back, curve, by_env)

    @property
    def assets(self) -> tuple[str, ...]:
        """The assets of its first training market, and cash if the terms had it."""
        return self.data.assets + (CASH,) * (self.terms.get("cash") is not None)

    def _bets(self, evidence: CrossValidation) -> str:
        """Say what `direct` bets on. With an objective, it also bets on more than its forecasts."""
        if self.objective != LOG_GROWTH:
            untested = f"bets on whatever raised {self.objective} in training"
            forecasts = evidence.in_words("uses no return forecast")
            return f"{forecasts}, but {untested}, which is not cross-validated"
        stops = self.terms.get("drawdown_limit") is not None and self.terms["at_limit"] == "stop"
        if self.show_account and (stops or self.environment.get("reward") in TERMINAL):
            return (
                f"{evidence.in_words('uses no return forecast')}, and sets its risk by the account"
            )
        if self.settings.online:
            return evidence.in_words("uses no return forecast at first")
        return str(evidence)

    def _choice(self) -> str:
        """Say which checkpoint was kept, and why."""
        if self.kept_step == 0 and not self.checkpoints:
            return "kept equal weights: training ended before its first checkpoint"
        aim = self.environment.get("reward", "") if self.objective == LOG_GROWTH else self.objective
        by_objective = any(each.objective_lead is not None for each in self.checkpoints)
        if self.kept_step == 0:
            measure = f" in {aim}" if by_objective else ""
            return (
                f"kept equal weights: no checkpoint beat them{measure} on the validation rows by "
                "the threshold that hurdle sets"
            )
        kept = next((each for each in self.checkpoints if each.step == self.kept_step), None)
        if kept is None or not self.settings.validation:
            return f"kept the checkpoint of step {self.kept_step:,}, without validation"
        growth = f"yearly log growth {kept.edge:+.3f} ± {kept.standard_error:.3f}"
        where = "in excess of equal weights on the validation rows"
        if not by_objective:
            return f"kept the checkpoint of step {kept.step:,}: {growth} {where}"
        error = "" if kept.objective_error is None else f" ± {kept.objective_error:.2g}"
        return (
            f"kept the checkpoint of step {kept.step:,}, the best by its objective: "
            f"{aim} {kept.margin:+.3g}{error} and {growth} {where}"
        )
