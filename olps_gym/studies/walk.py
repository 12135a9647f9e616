"""One agent's walk through the folds: tune, train, and trade the test rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from olps_gym.evaluation.backtest import backtest, edge_share
from olps_gym.evaluation.metrics import finite_log_growths
from olps_gym.evaluation.result import PER_PERIOD, Result
from olps_gym.markets.market import Market
from olps_gym.studies.entrants import Entrant, Progress
from olps_gym.studies.folds import Fold


@dataclass(frozen=True, eq=False)
class Walk:
    """The test rows of all folds as one result, with each fold's tuned parameters and note."""

    result: Result
    chosen: list[dict[str, Any]]
    notes: list[str]


def walk_forward(
    entrant: Entrant,
    market: Market,
    folds: Sequence[Fold],
    terms: Mapping[str, Any],
    seed: int = 0,
    trials: int = 0,
    progress: Progress | None = None,
) -> Walk:
    """Build the agent anew for each fold. It opens with the last fold's holdings, and pays to
    change them."""
    parts: list[Result] = []
    chosen, notes = [], []
    for fold in folds:
        if parts and not parts[-1].growth.all():
            break
        known = market[fold.first : fold.known_end] if fold.known_end > fold.first else None
        chosen.append(_tune(entrant, known, fold, terms, seed, trials) if known and trials else {})
        agent = entrant.make(known, seed, terms, chosen[-1], progress)
        notes.append(str(getattr(agent, "training_note", "")))
        part = backtest(
            agent,
            market[fold.first : fold.test_end],
            start=fold.test_start - fold.first,
            holdings=parts[-1].final_holdings if parts else None,
            **terms,
        )
        parts.append(part)
    return Walk(_join(entrant.name, market[folds[0].test_start :], parts), chosen, notes)


def _tune(
    entrant: Entrant, known: Market, fold: Fold, terms: Mapping[str, Any], seed: int, trials: int
) -> dict[str, Any]:
    """Return the parameters that grew most on the validation rows. The defaults are trial one."""
    import optuna  # slow to import

    def score(params: dict[str, Any]) -> float:
        agent = entrant.make(known[: fold.train_end - fold.first], seed, terms, params)
        result = backtest(agent, known, start=fold.validation_start - fold.first, **terms)
        return float(finite_log_growths(result.growth).sum())

    ranges: dict[str, optuna.distributions.BaseDistribution] = {
        name: optuna.distributions.IntDistribution(int(span.low), int(span.high), span.log)
        if span.integer
        else optuna.distributions.FloatDistribution(span.low, span.high, span.log)
        for name, span in entrant.tuning.items()
    }
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    search = optuna.create_study(
        direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed)
    )
    best: tuple[float, dict[str, Any]] = score({}), {}
    for _ in range(trials - 1):
        trial = search.ask(ranges)
        value = score(trial.params)
        search.tell(trial, value)
        if value > best[0]:
            best = value, trial.params
    return best[1]


def _join(name: str, tested: Market, parts: Sequence[Result]) -> Result:
    arrays: dict[str, Any] = {}
    for field in PER_PERIOD:
        played = np.concatenate([getattr(part, field) for part in parts])
        after_ruin = np.full(
            (len(tested) - len(played), *played.shape[1:]), float(field == "growth")
        )
        arrays[field] = np.concatenate([played, after_ruin])
    in_sample = any(part.in_sample for part in parts)
    joined = replace(parts[-1], name=name, market=tested, in_sample=in_sample, **arrays)
    return replace(joined, edge_share=edge_share(joined))
