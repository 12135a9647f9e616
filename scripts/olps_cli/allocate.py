"""`olps-gym allocate`: what to hold in the next period, and the trades that get there."""

from json import dumps
from typing import Annotated

import typer

from olps_cli import flags
from olps_cli.terminal import inform, print_table, say
from olps_gym import make_agent
from olps_gym.evaluation import allocation
from olps_gym.markets import timeline


@flags.grouped
def allocate(
    agent: Annotated[
        str, typer.Argument(help="A saved agent's folder, a baseline or module:Class.")
    ],
    data: Annotated[list[str], typer.Argument(help="Prices, up to the latest close.")],
    *,
    holdings: Annotated[
        str | None,
        typer.Option(
            help="What you hold, as A=600,B=400, in money or as shares of the whole. "
            "By default equal weights."
        ),
    ] = None,
    rebalance: flags.Rebalance = None,
    params: flags.Params = None,
    json: flags.Json = False,
    terms: flags.Given,
    reading: flags.Given,
) -> None:
    """Print the next period's weights, and the trades from your holdings."""
    player = make_agent(agent, **flags.parameters(params))
    market = flags.read_market(data, reading, rebalance)
    amounts = None if holdings is None else flags.amounts(holdings)
    answer = allocation.allocate(player, market, amounts, **terms)
    table, close = answer.table, timeline.label(market.closes[-1])
    for note in answer.notes:
        inform(f"Note: {note}")
    if json:
        columns = {"holdings": "holding", "weights": "target", "trades": "trade"}
        document = {"agent": agent, "close": close, "terms": str(answer.terms)}
        by_asset = {name: table[column].to_dict() for name, column in columns.items()}
        caveats = {"notes": answer.notes, "warnings": market.warnings}
        print(dumps(document | by_asset | {"fee": answer.fee} | caveats, indent=2))
        return
    amount = "{:+z.2%}" if abs(answer.total - 1) < 0.01 else "{:+z,.2f}"
    say(f"{agent} after the close of {close}; {answer.terms}", "bold")
    print_table(
        {
            "Asset": answer.terms.assets,
            "Holding": [f"{share:.2%}" for share in table["holding"]],
            "Target": [f"{share:.2%}" for share in table["target"]],
            "Trade": [amount.format(trade) for trade in table["trade"]],
        },
        left=["Asset"],
    )
    fee = round(answer.fee / answer.total, 12) * answer.total
    say(f"The fee is {fee:.4g} on holdings of {answer.total:,.6g}; the trades are shown before it.")
