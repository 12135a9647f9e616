"""`olps-gym list`: the names that the other commands take."""

import olps_agents
import olps_baselines
from olps_cli.terminal import print_table, say
from olps_gym import synthetic
from olps_gym.markets.bundled import catalogue


def listing() -> None:
    """Show the markets, agents and studies."""
    from olps_gym.studies.settings import built_in

    markets = catalogue()
    print_table(
        {
            "Market": list(markets),
            "Periods": [f"{each.periods:,}" for each in markets.values()],
            "Assets": [str(each.assets) for each in markets.values()],
            "Span": [each.span for each in markets.values()],
            "What": [each.about for each in markets.values()],
        },
        left=["Market", "Span", "What"],
    )
    say(
        "All are daily and hold survivors only. us20 and sectors are for examples, not for trading."
    )
    say(f"With a known optimum: {', '.join(f'synthetic:{name}' for name in synthetic.NAMES)}.")
    learned = {name: each.about for name, each in olps_agents.ALGORITHMS.items()}
    classic = {name: olps_baselines.about(name) for name in olps_baselines.names()}
    for kind, agents in (("Learned agent", learned), ("Baseline", classic)):
        say()
        print_table({kind: list(agents), "Idea": list(agents.values())}, left=[kind, "Idea"])
    say()
    say(f"Studies: {', '.join(built_in())}")
