"""`olps-gym audit`: check that agents cannot see the future."""

from typing import Annotated

import typer

from olps_cli import flags
from olps_cli.terminal import say
from olps_gym import LookAheadError
from olps_gym.registry import resolve


@flags.grouped
def audit(
    agent: Annotated[str, typer.Argument(help="A name, module:Class or a saved agent's folder.")],
    data: flags.Data = None,
    *,
    rebalance: flags.Rebalance = None,
    params: flags.Params = None,
    terms: flags.Given,
    reading: flags.Given,
) -> None:
    """Change the future, and check that the agent's earlier decisions stay the same."""
    spec = resolve(agent, flags.parameters(params))
    market = flags.read_market(data, reading, rebalance)
    try:
        spec.audit(market, **terms)
    except LookAheadError as error:
        say(f"{spec.name} sees the future: {error}.", "red")
        raise typer.Exit(1) from error
    say(f"{spec.name} passed: no decision changed when later prices did.")
