"""Online portfolio selection: markets, Gymnasium environments and a fair harness."""

from olps_gym.markets.loading import load_market
from olps_gym.markets.market import Market

__all__ = ["Market", "load_market"]
