"""`olps-gym audit`: check that agents cannot see the future."""

from typing import Annotated

import typer

import olps_gym
from olps_cli import flags
from olps_cli.terminal import say
from olps_gym import LookAheadError
from olps_gym.accounting.terms import Terms


@flags.grouped
def audit(
    agent: Annotated[str, typer.Argument(help="A name, module:Class or a saved agent's folder.")],
    data: flags.Data = None,
    *,
    rebalance: flags.Rebalance = None,
    params: flags.Params = None,
    terms: flags.TermFlags,
    reading: flags.ReadingFlags,
) -> None:
    """Change the future, and check that the agent's earlier decisions stay the same."""
    from olps_gym.studies.entrants import resolve

    entrant = resolve(agent, flags.parameters(params))
    market = flags.read_market(data, reading, rebalance)
    start = len(market) // 2 if entrant.trains else 0
    agreed = Terms.on(market, **terms.options()).keywords
    player = entrant.make(market[:start] if start else None, 0, agreed, {})
    try:
        olps_gym.audit(player, market, start=start, **agreed)
    except LookAheadError as error:
        say(f"{entrant.name} sees the future: {error}.", "red")
        raise typer.Exit(1) from error
    say(f"{entrant.name} passed: no decision changed when later prices did.")
