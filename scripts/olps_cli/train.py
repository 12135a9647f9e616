"""`olps-gym train`: train an agent and save it."""

from pathlib import Path
from typing import Annotated

import typer

import olps_agents
from olps_cli import flags
from olps_cli.terminal import progress_bar, say
from olps_gym import InputError


@flags.grouped
def train(
    agent: Annotated[str, typer.Argument(help=", ".join(olps_agents.ALGORITHMS) + ".")],
    data: flags.Data = None,
    *,
    out: Annotated[Path, typer.Option(help="The folder to save the agent in.")],
    test_from: Annotated[
        str | None,
        typer.Option(help="Leave out the periods from this date or row on, for testing."),
    ] = None,
    rebalance: flags.Rebalance = None,
    seed: Annotated[
        int | None, typer.Option(help="The same seed gives the same agent. By default 0.")
    ] = None,
    steps: Annotated[int | None, typer.Option(help="How long to train.")] = None,
    params: flags.Params = None,
    device: Annotated[str | None, typer.Option(help="Where to train, such as cuda.")] = None,
    log_dir: Annotated[Path | None, typer.Option(help="A folder for TensorBoard logs.")] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace an agent at --out.")
    ] = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on from the interrupted agent at --out.")
    ] = False,
    terms: flags.Given,
    reading: flags.Given,
) -> None:
    """Train a learned agent and save it. Ctrl-C saves the best checkpoint so far."""
    keywords = flags.parameters(params)
    flagged = flags.given(seed=seed, steps=steps, device=device, log_dir=log_dir, **terms)
    if twice := sorted(keywords.keys() & flagged.keys()):
        raise InputError(f"{twice[0]} is given twice, by its flag and by --set: drop one")
    keywords |= flagged
    market = flags.read_market(data, reading, rebalance)
    if test_from is not None:
        market = market[: flags.position(market, "--test-from", test_from)]
    logs = keywords.get("log_dir")
    if logs is not None and Path(str(logs)).resolve().is_relative_to(out.resolve()):
        raise InputError("--log-dir must lie outside --out, which holds only the agent")

    from olps_agents.storage import DESCRIPTION, WEIGHTS  # loads torch
    from olps_gym.agent_folders import check_free

    if resume:
        keywords["resume"], overwrite = out, True
    check_free(out, overwrite, (DESCRIPTION, WEIGHTS))
    out.resolve().parent.mkdir(parents=True, exist_ok=True)
    with progress_bar() as bar:
        task = bar.add_task(f"Training {agent}", total=1)
        trained = olps_agents.train(
            agent, market, progress=lambda share: bar.update(task, completed=share), **keywords
        )
    trained.save(out, overwrite=overwrite)
    say(f"Trained on {market}, {agent} {trained.training_note}.")
    say(f"Saved in {out}.")
    if trained.description.interrupted:
        raise typer.Exit(130)
