"""Time olps-gym and comparable libraries in one run, and print the ratios: `make speed`.

Each time is the best of several repeats. It is CPU time, except for start-up, first runs and
studies, where it is wall time.
"""

import argparse
import json
import os
import platform
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import gymnasium as gym
import numpy as np
import pandas as pd

import forecast_case
import olps_agents
import olps_baselines
from measuring import REAL_TERMS, Row, best, print_ratios, python, stepping
from olps_gym import (
    Market,
    PortfolioEnv,
    PortfolioVectorEnv,
    Range,
    View,
    backtest,
    baskets,
    load_market,
    synthetic,
)
from olps_gym.studies import Study, run_study

BATCH, BARS = 1024, 1500
LONG_SHORT = np.array([0.4, 0.3, 0.3, 0.2, -0.25, 0.05])
FIRST_STEP = "import olps_gym; e = olps_gym.PortfolioEnv(); e.reset(); e.step([0.2] * 5)"
BACKTEST = "from olps_gym import *; backtest(make_agent('pamr'), {})"
BENCHMARK = """
import contextlib, io, olps_cli.app
with contextlib.redirect_stderr(io.StringIO()):
    olps_cli.app.main(["benchmark"])
"""
FIRST_RUNS = (  # the work, its code, and its target
    ("a step", FIRST_STEP, "≤ 2.8"),
    ("PAMR", BACKTEST.format("'djia'"), "≤ 3.7"),
    ("PAMR with impact", BACKTEST.format("'tech5', capital=1e7, fill='open'"), "≤ 4.6"),
    ("`olps-gym benchmark`", BENCHMARK, "≤ 2.4"),
)
LARGE_BATCH = """
import numpy, olps_gym, resource, sys
market = olps_gym.synthetic.noise(10_000, 500)
envs = olps_gym.PortfolioVectorEnv(market, num_envs=256, episode_length=50)
envs.reset(seed=0)
for _ in range(120):
    envs.step(numpy.random.rand(256, 500))
unit = 1 if sys.platform == "darwin" else 1024
print(unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def wall_seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def batch(market: str | Market) -> PortfolioVectorEnv:
    return PortfolioVectorEnv(market, num_envs=BATCH, episode_length=256)


def environments(peers: dict[str, float]) -> Iterator[Row]:
    def rates(count: int, *works: Callable[[], object]) -> tuple[str, float, float]:
        ours, theirs = (count / seconds for seconds in best(*works))
        return f"{ours:,.0f} against {theirs:,.0f} steps/s", ours / theirs, ours

    steps, cartpole = 50_000, gym.make("CartPole-v1").unwrapped
    text, ratio, ours = rates(steps, stepping(PortfolioEnv(), steps), stepping(cartpole, steps))
    yield "One environment, 5 assets, over CartPole", text, ratio, "≥ 1"
    fastest = max(("tradingenv", "rlportfolio"), key=peers.__getitem__)
    text = f"tradingenv {peers['tradingenv']:,.0f}, rlportfolio {peers['rlportfolio']:,.0f} steps/s"
    yield "The same, over the fastest peer", text, ours / peers[fastest], "≥ 80"

    steps, observations = 514, batch("us20").reset()[0]

    def copy() -> None:
        for _ in range(steps):
            observations.copy()

    cartpoles = stepping(gym.make_vec("CartPole-v1", BATCH), steps)
    for market, rival, what, target in (
        ("sectors", cartpoles, "5 assets, over batched CartPole", "≥ 1"),
        ("us20", copy, "20 assets, over copying the observations", "≥ 0.25"),
    ):
        for gaussian, title in (
            (False, f"1,024 environments, {what}"),
            (True, "The same, Gaussian actions"),
        ):
            text, ratio, _ = rates(steps * BATCH, stepping(batch(market), steps, gaussian), rival)
            yield title, text, ratio, target


def many_markets(_: dict[str, float]) -> Iterator[Row]:
    lags = Range(1, 5, integer=True)
    family = synthetic.family(synthetic.planted, strength=Range(-0.3, 0.3), lag=lags)
    sources: list[Any] = [family(0), [*map(family, range(256))], family]
    sources.append(baskets(["nyse-o", "msci"], 5))
    steps = 502
    envs = (PortfolioVectorEnv(each, num_envs=BATCH, episode_length=250) for each in sources)
    one, *others = (steps * BATCH / t for t in best(*(stepping(env, steps) for env in envs)))
    works = "A list of 256 markets", "A family, with a new market an episode", "Baskets of 5 assets"
    for work, rate, target in zip(works, others, ("≥ 0.5", "≥ 0.25", "≥ 0.1"), strict=True):
        yield (
            f"{work}, over one market",
            f"{rate:,.0f} against {one:,.0f} steps/s",
            rate / one,
            target,
        )


class Constant:
    def reset(self, view: View) -> None:
        pass

    def act(self, view: View) -> Any:
        return LONG_SHORT


def trading(peers: dict[str, float]) -> Iterator[Row]:
    market, steps = synthetic.bounce(BARS), 50_000
    envs = PortfolioEnv(market, **REAL_TERMS), PortfolioEnv(market)
    on, off = (steps / seconds for seconds in best(*(stepping(env, steps) for env in envs)))
    text = f"{on:,.0f} against {off:,.0f} steps/s"
    work = "One environment with every term of real trading, over one without"
    yield work, text, on / off, "≥ 0.5"
    (seconds,) = best(lambda: backtest(Constant(), market, start=20, **REAL_TERMS).final_wealth)
    ours, theirs = (BARS - 20) / seconds, peers["cvxportfolio"]
    text = f"{ours:,.0f} against {theirs:,.0f} periods/s"
    work = "A backtest under those terms, over cvxportfolio's simulator"
    yield work, text, ours / theirs, "≥ 500"


def mandates(peers: dict[str, float]) -> Iterator[Row]:
    market, steps = synthetic.noise(1000, 500), 5000
    chosen = np.random.default_rng(0).random((len(market) // 21, 500)).argsort() < 100
    members = pd.DataFrame(chosen, market.closes[: 21 * len(chosen) : 21], list(market.assets))
    narrowed = load_market(market, universe=members)
    neutral = forecast_case.mandate(market)
    long = {"floor": 0, "groups": neutral["groups"], "group_cap": 0.1}
    for work, limits, gaussian, target in (
        (
            "A step on 500 assets with a universe and 11 groups, over one without",
            long,
            0,
            "≥ 0.333",
        ),
        ("The same, Gaussian actions", long, 1, "≥ 0.333"),
        ("The same in a neutral book, Gaussian actions", neutral, 1, ""),
    ):
        envs = PortfolioEnv(narrowed, **limits), PortfolioEnv(market, floor=0)
        on, off = (steps / t for t in best(*(stepping(e, steps, bool(gaussian)) for e in envs)))
        yield work, f"{on:,.0f} against {off:,.0f} steps/s", on / off, target
    (seconds,) = best(forecast_case.run)
    ours, theirs = forecast_case.PERIODS / seconds, peers["single-period"]
    text = f"{ours:,.0f} against {theirs:,.0f} periods/s"
    yield "`ForecastTrader`, over cvxportfolio's single-period policy", text, ours / theirs, "≥ 100"
    off_by = 1e3 * peers["single-period error"]
    yield "Thousandths by which their weights differ, at most", "the same run", off_by, "≤ 1"


def training(_: dict[str, float]) -> Iterator[Row]:
    market, inside = load_market("sectors").resample("W-FRI"), 0.0
    olps_agents.train("ppo", market, steps=4096)
    step_wait = olps_agents.PortfolioVecEnv.step_wait

    def timed(self: Any) -> Any:
        nonlocal inside
        began = time.process_time()
        step = step_wait(self)
        inside += time.process_time() - began
        return step

    with mock.patch.object(olps_agents.PortfolioVecEnv, "step_wait", timed):
        (total,) = best(lambda: olps_agents.train("ppo", market), repeats=1)
    text = f"{inside:.2f} s of {total:.1f} s"
    yield "PPO's share of time in the environment and adapter", text, inside / total, "≤ 0.1"


def scale(_: dict[str, float]) -> Iterator[Row]:
    markets = [synthetic.noise(periods) for periods in (1000, 1_000_000)]
    short, long = best(*(stepping(PortfolioEnv(m, episode_length=256), 50_000) for m in markets))
    text = f"{long / 0.05:.2f} against {short / 0.05:.2f} µs"
    yield "A step on 1,000,000 periods, over one on 1,000", text, long / short, "≤ 1.2"
    peak = float(python("-c", LARGE_BATCH)) / 1e9
    yield "Peak GB: 500 assets × 10,000 periods × 256 environments", "a new process", peak, "≤ 1"
    seconds = min(wall_seconds(lambda: python("-c", FIRST_STEP)) for _ in range(5))
    yield "Seconds from start to a first step", "a new process, warm cache", seconds, "≤ 2"


def first_runs(_: dict[str, float]) -> Iterator[Row]:
    def seconds(code: str, cache: str) -> float:
        with mock.patch.dict(os.environ, NUMBA_CACHE_DIR=cache):
            return wall_seconds(lambda: python("-c", code))

    for what, code, target in FIRST_RUNS:
        times = []
        for _repeat in range(2):
            with tempfile.TemporaryDirectory() as cache:
                times.append([seconds(code, cache), seconds(code, cache)])
        empty, filled = np.min(times, axis=0)
        text = f"{empty:.1f} s against {filled:.1f} s"
        yield f"First run of {what}, over a later one", text, empty / filled, target
        if code is BENCHMARK:
            yield "Seconds for that later benchmark", "a new process, warm cache", filled, "≤ 15"


def backtest_seconds(name: str, market: Market, repeats: int) -> float:
    agent = olps_baselines.make(name)
    backtest(agent, market[:100], floor=0, cost=0)  # loads the compiled code
    return best(lambda: backtest(agent, market, floor=0, cost=0).final_wealth, repeats=repeats)[0]


def baselines(peers: dict[str, float]) -> Iterator[Row]:
    for name, market, peer, target in (
        ("pamr", "nyse-o", "PAMR", "≥ 25"),
        ("olmar", "nyse-o", "OLMAR", "≥ 25"),
        ("ons", "nyse-o", "ONS", "≥ 25"),
        ("corn", "djia", "CORN", "≥ 300"),
        ("corn-k", "nyse-o", "CORN", "≥ 1"),
    ):
        ours = backtest_seconds(name, load_market(market), 2 if name == "corn-k" else 7)
        rival = "universal-portfolios" + "' one CORN on djia" * (name == "corn-k")
        text = f"{ours:.3g} s against {peers[peer]:.3g} s"
        yield f"{name} on {market}, times faster than {rival}", text, peers[peer] / ours, target


def growth(_: dict[str, float]) -> Iterator[Row]:
    market = load_market("nyse-o")[:5650]
    for name, target in (("pamr", "≤ 12"), ("ons", "≤ 12"), ("corn", "≤ 100"), ("corn-k", "≤ 100")):
        short, long = (backtest_seconds(name, part, 2) for part in (market[:565], market))
        text = f"{long:.3g} s against {short:.3g} s"
        yield f"{name}: time at ten times the periods", text, long / short, target


def loading(_: dict[str, float]) -> Iterator[Row]:
    prices = (100 * synthetic.noise(10_000, 500).relatives.cumprod()).round(6)
    prices.index = pd.bdate_range("1980", periods=len(prices), name="Date")
    with tempfile.TemporaryDirectory() as folder:
        whole, tenth = Path(folder, "whole.csv"), Path(folder, "tenth.csv")
        prices.to_csv(whole)
        prices[:1000].to_csv(tenth)
        works = partial(load_market, whole), partial(pd.read_csv, whole)
        ours, theirs, small = best(*works, partial(load_market, tenth), repeats=3)
    text = f"{ours:.2f} s against {theirs:.2f} s"
    yield "Loading 500 × 10,000 prices, over pandas.read_csv", text, ours / theirs, "≤ 3"
    text = f"{ours:.2f} s against {small:.2f} s"
    yield "Loading: time at ten times the rows", text, ours / small, "≤ 12"


def workers(_: dict[str, float]) -> Iterator[Row]:
    def seconds(seeds: int, jobs: int) -> float:
        agents, costs = ["direct", "corn-u"], [0.001, 0.005]
        study = Study(markets=["nyse-n"], agents=agents, costs=costs, seeds=seeds, figures=False)
        with tempfile.TemporaryDirectory() as folder:
            return wall_seconds(partial(run_study, study, folder, jobs=jobs))

    for seeds in (4, 16):
        one, two = np.min([[seconds(seeds, 1), seconds(seeds, 2)] for _ in range(2)], axis=0)
        text = f"{two:.0f} s against {one:.0f} s"
        yield f"A study of {seeds} seeds on two workers, over one", text, one / two, "≥ 1.6"


def time_peers(executable: str) -> dict[str, float]:
    sectors = load_market("sectors")[:1500]
    arrays = {"nyse": load_market("nyse-o").values, "djia": load_market("djia").values}
    bars = synthetic.bounce(BARS)
    money = (bars.fields["close"] * bars.fields["volume"]).to_numpy()
    arrays |= {"bounce": bars.values, "money": money, "weights": LONG_SHORT}
    arrays |= forecast_case.problems()
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "markets.npz")
        np.savez(file, sectors=sectors.values, dates=sectors.dates.to_numpy(), **arrays)  # type: ignore[arg-type]
        script = Path(__file__).with_name("speed_peers.py")
        return dict(json.loads(subprocess.check_output([executable, "-W", "ignore", script, file])))


def main() -> None:
    every = (
        scale,
        first_runs,
        environments,
        many_markets,
        trading,
        mandates,
        training,
        baselines,
        growth,
        loading,
        workers,
    )
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--peers", default=".venv-peers/bin/python", help="the Python that has the peers installed"
    )
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    # Idle BLAS threads spin, which would add to the peers' CPU time.
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    needed = {"environments", "trading", "mandates", "baselines"} & set(arguments.parts)
    peers = time_peers(arguments.peers) if needed else {}

    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
    print_ratios(row for part in arguments.parts for row in parts[part](peers))


if __name__ == "__main__":
    main()
