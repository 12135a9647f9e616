"""A few plain lines about a market, for the commands to print."""

from olps_gym.markets.market import Market


def describe(market: Market) -> list[str]:
    """Return what was read: assets, span, frequency, the reader's choices, gaps and splits."""
    return [repr(market), *market.notes]
