"""`olps-gym allocate`: what to hold in the next period, and the trades that get there."""

from typing import Annotated, Any

import numpy as np
import typer

from olps_cli import flags
from olps_cli.terminal import inform, print_json, print_table, say
from olps_gym import InputError, checks, next_weights
from olps_gym.accounting.terms import FEE, Terms
from olps_gym.arrays import Floats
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
    terms: flags.TermFlags,
    reading: flags.ReadingFlags,
) -> None:
    """Print the next period's weights, and the trades from your holdings."""
    from olps_gym.studies.entrants import resolve

    entrant = resolve(agent, flags.parameters(params))
    if entrant.trains:
        raise InputError(f"{agent} is untrained: run `olps-gym train`, and give its folder here")
    market, player = flags.read_market(data, reading, rebalance), entrant.make(None, 0, {}, {})
    options = _saved_terms(player, market.assets) | terms.options()
    agreed = Terms.on(market, **options)
    amounts = None if holdings is None else _amounts(holdings, agreed.assets)
    total = 1.0 if amounts is None else float(amounts.sum())
    table = next_weights(
        player, market, holdings=None if amounts is None else amounts / total, **options
    )
    trades = total * (table["target"] - table["holding"])
    fee, close = float(agreed.limits[FEE] @ trades.abs()), timeline.label(market.closes[-1])

    if json:
        columns = {"holdings": table["holding"], "weights": table["target"], "trades": trades}
        by_asset = {name: column.to_dict() for name, column in columns.items()}
        print_json(
            {"agent": entrant.name, "close": close, "terms": str(agreed), **by_asset, "fee": fee}
        )
        return
    amount = "{:+z.2%}" if abs(total - 1) < 0.01 else "{:+z,.2f}"
    say(f"{entrant.name} after the close of {close}; {agreed}", "bold")
    print_table(
        {
            "Asset": agreed.assets,
            "Holding": [f"{share:.2%}" for share in table["holding"]],
            "Target": [f"{share:.2%}" for share in table["target"]],
            "Trade": [amount.format(trade) for trade in trades],
        },
        left=["Asset"],
    )
    say(f"The fee is {fee:.4g} on holdings of {total:,.6g}; the trades are shown before it.")


def _saved_terms(player: Any, assets: tuple[str, ...]) -> dict[str, Any]:
    """A saved agent trades on the terms of its training, unless flags say otherwise."""
    if (description := getattr(player, "description", None)) is None or isinstance(
        description, str
    ):
        return {}
    trained = description.data.assets
    if set(trained) != set(assets):
        inform(f"Note: it was trained on other assets, those of {description.data.name}.")
    terms = {name: getattr(description, name) for name in ("floor", "cost", "cap", "cash", "delay")}
    if isinstance(description.cost, tuple):
        terms["cost"] = dict(zip(trained, description.cost, strict=True))
    return terms


def _amounts(text: str, assets: tuple[str, ...]) -> Floats:
    given: dict[str, float] = {}
    for pair in flags.split([text]):
        name, _, number = (part.strip() for part in pair.rpartition("="))
        if not name or name in given:
            raise InputError(f"--holdings takes each asset once, as A=600,B=400, not {pair!r}")
        try:
            amount = float(number)
        except ValueError:
            raise InputError(f"--holdings: {number!r} for {name} is not a number") from None
        given[checks.known("asset", name, assets)] = checks.number(
            f"the holding of {name}", amount, 0
        )
    if not any(given.values()):
        raise InputError("--holdings are all zero: give what you hold, or leave the flag out")
    return np.array([given.get(asset, 0.0) for asset in assets])
