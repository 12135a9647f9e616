"""Time `ons` and `minimum-variance` on 500 assets, beside another checkout such as a release.

    python scripts/wide_markets.py ../olps-gym-0.1.0

It takes about a minute, nearly all of it in version 0.1.0.
"""

import json
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from measuring import ROOT, heading, python, row
from olps_baselines import make
from olps_gym import Market, backtest

ASSETS = 500
ROWS = (  # the strategy, the periods, and the share of the prices that is missing
    ("ons", 5000, 0.0),
    ("ons", 30, 0.01),
    ("minimum-variance", 500, 0.0),
    ("minimum-variance", 30, 0.01),
)


def wide_market(periods: int, missing: float) -> Market:
    """Return assets with a common move, and volatilities of their own from 1% to 3%."""
    random = np.random.default_rng(0)
    common = random.normal(0, 0.01, (periods + 1, 1)) * random.uniform(0.5, 1.5, ASSETS)
    own = random.normal(0, 1, (periods + 1, ASSETS)) * random.uniform(0.01, 0.03, ASSETS)
    prices = 100 * np.exp(np.cumsum(common + own, axis=0))
    prices[1:-1][random.random((periods - 1, ASSETS)) < missing] = np.nan
    frame = pd.DataFrame(prices, pd.bdate_range("2000", periods=periods + 1)).rename(columns=str)
    with warnings.catch_warnings(action="ignore"):
        return Market.from_prices(frame)


def measure(name: str, periods: int, missing: float) -> tuple[float, float]:
    """Return the milliseconds of CPU time that a period takes, and the final wealth."""
    market = wide_market(periods, missing)
    for assets in (5, 70):  # compiles both solvers
        backtest(make(name), Market.from_relatives(market.values[:20, :assets]), floor=0)
    began = time.process_time()
    wealth = backtest(make(name), market, floor=0).final_wealth
    return 1000 * (time.process_time() - began) / periods, wealth


def main() -> None:
    if len(sys.argv) == 1:
        print(json.dumps([measure(*each) for each in ROWS]))
        return
    both = ROOT, Path(sys.argv[1]).resolve()
    ours, theirs = (json.loads(python(__file__, checkout=each)) for each in both)
    measured = "ms a period", "There", "Faster", "Wealth differs by"
    heading(f"On {ASSETS} assets", "Strategy", "Periods", "Missing", *measured)
    for (name, periods, missing), new, old in zip(ROWS, ours, theirs, strict=True):
        times = f"{new[0]:.2f}", f"{old[0]:.1f}", f"{old[0] / new[0]:.0f}×"
        row(f"`{name}`", periods, f"{missing:.0%}", *times, f"{abs(new[1] / old[1] - 1):.0e}")


if __name__ == "__main__":
    main()
