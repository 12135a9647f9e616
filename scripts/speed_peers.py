"""Time the peers, in their own environment. `speed.py` runs this and reads the JSON it prints."""

import contextlib
import importlib
import json
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

STEPS, WINDOW = 1000, 20


def cpu_seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def steps_per_second(env: Any, assets: int) -> float:
    actions = np.random.default_rng(0).dirichlet(np.ones(assets), STEPS)

    def play() -> None:
        for action in actions:
            env.step(action)

    rates = []
    for _ in range(3):
        env.reset()
        rates.append(STEPS / cpu_seconds(play))
    return max(rates)


def tradingenv(prices: pd.DataFrame) -> float:
    make = importlib.import_module("tradingenv.env").TradingEnvXY
    returns = prices.pct_change().fillna(0)
    env = make(returns, prices, transformer=None, window=WINDOW, steps_delay=0, max_short=0.0)
    return steps_per_second(env, prices.shape[1])


def rlportfolio(prices: pd.DataFrame) -> float:
    make = importlib.import_module("rlportfolio.environment").PortfolioOptimizationEnv
    table = (
        prices.rename_axis("date").reset_index().melt("date", var_name="tic", value_name="close")
    )
    quiet = {"print_metrics": False, "plot_graphs": False}
    with tempfile.TemporaryDirectory() as folder:
        options = {"features": ["close"], "time_window": WINDOW, "comission_fee_pct": 0.001}
        env = make(table, 1000, cwd=folder, **options, **quiet)
        return steps_per_second(env, prices.shape[1] + 1)


def universal(name: str, relatives: Any) -> float:
    algorithm = getattr(importlib.import_module("universal.algos"), name)()
    prices = pd.DataFrame(np.vstack([np.ones(relatives.shape[1]), relatives.cumprod(axis=0)]))
    return cpu_seconds(lambda: algorithm.run(prices).total_wealth)


def cvxportfolio(data: Any) -> float:
    """Return its periods a second at constant weights, with a spread, impact and a short."""
    cvx = importlib.import_module("cvxportfolio")
    days = pd.bdate_range("2000", periods=len(data["bounce"]), tz="UTC")
    returns = pd.DataFrame(data["bounce"] - 1, days, list("ABCDE")).assign(cash=0.0)
    volumes = pd.DataFrame(data["money"], days, list("ABCDE"))
    with tempfile.TemporaryDirectory() as folder:
        market = cvx.UserProvidedMarketData(
            returns, volumes, cash_key="cash", min_history=pd.Timedelta(0), base_location=folder
        )
        costs = [cvx.TransactionCost(a=0.0005, b=1.0), cvx.HoldingCost(short_fees=1.0)]
        simulator = cvx.MarketSimulator(market_data=market, costs=costs, base_location=folder)
        policy = cvx.FixedWeights(pd.Series(data["weights"], returns.columns))
        seconds = cpu_seconds(lambda: simulator.backtest(policy, days[20], initial_value=1e7))
    return (len(days) - 21) / seconds


def single_period(data: Any) -> dict[str, float]:
    """Solve each of `forecast_case`'s problems, from the same holdings. Only that is timed."""
    cvx = importlib.import_module("cvxportfolio")
    periods, factors, assets = data["loadings"].shape
    days, names = pd.bdate_range("2000", periods=periods), [*map(str, range(assets))]
    by_factor = pd.MultiIndex.from_product([days, range(factors)])
    loadings = pd.DataFrame(data["loadings"].reshape(-1, assets), by_factor, names)
    risk = cvx.FactorModelCovariance(loadings, pd.DataFrame(data["variances"], days, names))
    gains = cvx.ReturnsForecast(pd.DataFrame(data["gains"], days, names))
    fee, cap, net, short = data["limits"].tolist()
    members = pd.DataFrame(data["members"], names)
    limits = [cvx.DollarNeutral(), cvx.LeverageLimit(2 * short)]
    limits += [cvx.MaxWeights(cap), cvx.MinWeights(-cap)]
    limits += [cvx.FactorMaxLimit(members, net), cvx.FactorMinLimit(members, -net)]
    objective = gains - 0.5 * risk - cvx.TransactionCost(a=fee, b=None)
    policy = cvx.SinglePeriodOptimization(objective, limits, include_cash_return=False)
    universe = pd.Index([*names, "cash"])
    policy.initialize_estimator_recursive(universe=universe, trading_calendar=days)
    unused = dict.fromkeys(("past_returns", "past_volumes", "current_prices"))

    def solve(k: int) -> Any:
        held = pd.Series(data["held"][k], universe)
        return policy.values_in_time_recursive(days[k], held, 1.0, **unused)

    found = [solve(0)]  # compiles the problem
    seconds = cpu_seconds(lambda: found.extend(map(solve, range(1, periods))))
    error = float(np.abs(np.array(found) - data["traded"]).max())
    return {"single-period": (periods - 1) / seconds, "single-period error": error}


def main() -> None:
    data = np.load(sys.argv[1])
    prices = pd.DataFrame(data["sectors"].cumprod(axis=0), data["dates"], list("ABCDE"))
    with contextlib.redirect_stdout(sys.stderr):
        found = {
            "tradingenv": tradingenv(prices),
            "rlportfolio": rlportfolio(prices),
            **{name: universal(name, data["nyse"]) for name in ("PAMR", "OLMAR", "ONS")},
            "cvxportfolio": cvxportfolio(data),
            **single_period(data),
            "CORN": universal("CORN", data["djia"]),
        }
    print(json.dumps(found))


if __name__ == "__main__":
    main()
