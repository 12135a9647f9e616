"""Measure the learned agents against their targets: `make learning`.

Every agent trains with its defaults on the first half of a market and trades the second.
Times are CPU seconds of one core.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Iterable, Sequence
from typing import Any

import joblib
import numpy as np
import pandas as pd
import pyarrow.csv

import olps_agents
from measuring import SIGNALS, best, growth, heading, python, row, second_half, spread
from olps_agents.description import Evidence
from olps_gym import Market, analyse_forecast, load_market, parameters, suite, synthetic
from olps_gym.markets.bundled import CLASSIC

SEEDS = range(5)
SLOW = ("sac", "td3", "ddpg")  # these get two seeds
PERIODS = 10_000
SHARE_TARGETS = {"direct": 0.85, "ppo": 0.70}
NOISE_TARGET = -0.02
COSTS, CLASSIC_TARGETS = (0.0, 0.001, 0.005), (0.7, 0.6, 0.3)
COST_TASKS = ["patience", "two-speeds", "memory"]

PARTS = "shared", "asset-specific", "nonlinear"  # the models of direct that matter without cash
TIMED = ("ppo", "direct")

# Runs in a process of its own, so that its peak memory is its own.
TIMING = """
import json, resource, sys, time
from statistics import mean
import olps_agents
from olps_gym import backtest, synthetic

name, rows, tested, planted = json.loads(sys.argv[1])
olps_agents.train(name, synthetic.noise(100), steps=2)  # imports and compiles
seconds, shares = [], []

def progress(_):
    if not tested:
        print(json.dumps({"first": time.process_time() - began}))
        sys.exit()

for keywords in planted:
    market = synthetic.planted(rows + tested, **keywords)
    began = time.process_time()
    agent = olps_agents.train(name, market[:rows], floor=0, cost=0, progress=progress)
    seconds.append(time.process_time() - began)
    shares.append(backtest(agent, market, start=rows, floor=0, cost=0).edge_share)
unit = 1e9 if sys.platform == "darwin" else 1e6
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit
print(json.dumps({"seconds": mean(seconds), "share": mean(shares), "gigabytes": peak}))
"""

Task = tuple[str, Market, float, int]


def seeds_of(name: str) -> Sequence[int]:
    return SEEDS[:2] if name in SLOW else SEEDS


def trained(name: str, market: Market, cost: float, seed: int, **own: Any) -> dict[str, float]:
    began = time.process_time()
    agent = olps_agents.train(
        name, market[: len(market) // 2], floor=0, cost=cost, seed=seed, **own
    )
    found = {"seconds": time.process_time() - began}
    if evidence := agent.description.evidence:
        found |= {part: evidence.parts.get(part, Evidence()).trust for part in PARTS}
    return second_half(agent, market, cost=cost).metrics | found


def run(tasks: Iterable[Task], **own: Any) -> dict[str, Any]:
    """Return each measure as an array over the tasks."""
    rows = joblib.Parallel()(joblib.delayed(trained)(*task, **own) for task in tasks)
    return {key: np.array([row[key] for row in rows]) for key in rows[0]}


def slowest(found: dict[str, Any]) -> str:
    return f"{found['seconds'].max():.0f} s"


def judged(met: bool) -> str:
    return "met" if met else "MISSED"


def timing(name: str, rows: int, tested: int, *planted: Any) -> dict[str, float]:
    work = json.dumps([name, rows, tested, planted])
    return dict(json.loads(python("-c", TIMING, work)))


def speed(names: Sequence[str]) -> None:
    heading("Speed", "Work", "Time", "Target")
    signals = [{"strength": strength, "lag": lag, "seed": 100} for strength, lag in SIGNALS]
    half = PERIODS // 2
    for name in (name for name in TIMED if name in names):
        found = timing(name, half, half, *signals)
        row(f"{name}, planted signals", taken(found), f"90%: {judged(found['share'] >= 0.9)}")

        few, many = (timing(name, half, 1000, {"assets": n}) for n in (20, 500))
        ratio, peak = many["seconds"] / few["seconds"], many["gigabytes"]
        shown = f"{taken(many)}, {peak:.1f} GB; on 20, {taken(few)}"
        verdict = f"4× that on 20, in 2 GB: {judged(ratio <= 4 and peak < 2)}"
        row(f"{name}, 500 assets", shown, verdict)

        wait = timing(name, 500_000, 0, {})["first"]
        row(f"{name}, first progress on 500,000 rows", f"{wait:.1f} s", "seconds")


def papers(names: Sequence[str]) -> None:
    columns = "Agent", "Strength", "Lag", "Time and share", "Target"
    heading("On 30 assets and 2,500 rows, three markets each", *columns)
    for name in (name for name in ("alphastock", "deeptrader") if name in names):
        for strength, lag in SIGNALS[:3]:  # the last lies beyond their windows
            signal = {"assets": 30, "strength": strength, "lag": lag}
            found = timing(name, 2500, 1000, *(signal | {"seed": 100 + s} for s in SEEDS[:3]))
            is_met = found["seconds"] <= 120 and found["share"] >= 0.5
            row(name, strength, lag, taken(found), f"120 s at 50%: {judged(is_met)}")


def forecasts(_: Sequence[str]) -> None:
    heading("On 3,000 assets and 5,000 rows", "Work", "Time", "Target")
    random, days = np.random.default_rng(0), pd.bdate_range("2000", periods=5001, name="date")
    prices = pd.DataFrame(100 * np.exp(random.normal(0, 0.02, (5001, 3000)).cumsum(axis=0)), days)
    prices = prices.rename(columns="S{}".format).round(4)
    scores = 0 * prices + random.normal(size=prices.shape)
    with tempfile.TemporaryDirectory() as folder:
        pyarrow.csv.write_csv(pyarrow.table(prices.reset_index()), file := f"{folder}/prices.csv")
        market = load_market(file)
        loading, analysing = best(
            lambda: load_market(file), lambda: analyse_forecast(scores, market)
        )
    row("Loading the CSV file", f"{loading:.1f} s", "")
    row("analyse_forecast", f"{analysing:.1f} s", f"no longer: {judged(analysing <= loading)}")


def taken(found: dict[str, float]) -> str:
    return f"{found['seconds']:.1f} s at {found['share']:.0%}"


def planted(names: Sequence[str]) -> None:
    heading("Share of the possible edge", "Agent", "Strength", "Lag", "Share", "Target", "Slowest")
    for name in names:
        for strength, lag in SIGNALS if name in SHARE_TARGETS else SIGNALS[:1]:
            markets = [
                synthetic.planted(PERIODS, strength=strength, lag=lag, seed=100 + s) for s in SEEDS
            ]
            found = run((name, markets[seed], 0.0, seed) for seed in seeds_of(name))
            shares, target = found["edge_share"], SHARE_TARGETS.get(name)
            verdict = "" if target is None else f"{target:.0%}: {judged(shares.mean() >= target)}"
            row(name, strength, lag, spread(shares, ".0%"), verdict, slowest(found))


def noise(names: Sequence[str]) -> None:
    columns = "Agent", "Edge", "Target", "Slowest"
    heading("Yearly log growth above equal weight on noise, cost 0.1%", *columns)
    markets = [synthetic.noise(PERIODS, seed=100 + seed) for seed in SEEDS]
    equal = np.array([growth(second_half("equal-weight", each, cost=0.001)) for each in markets])
    for name in names:
        found = run((name, markets[seed], 0.001, seed) for seed in seeds_of(name))
        edges = found["log_growth"] - equal[: len(seeds_of(name))]
        verdict = f"{NOISE_TARGET}: {judged(edges.mean() >= NOISE_TARGET)}"
        row(name, spread(edges, "+z.3f"), verdict, slowest(found))


def classic(_: Sequence[str]) -> None:
    heading("Yearly log growth of direct", "Market", *(f"Cost {cost:.1%}" for cost in COSTS))
    means = []
    for market in map(load_market, CLASSIC):
        found = [run(("direct", market, cost, seed) for seed in SEEDS) for cost in COSTS]
        means.append([each["log_growth"].mean() for each in found])
        row(market.name, *(spread(each["log_growth"], "z.2f") for each in found))
    pairs = zip(np.mean(means, axis=0), CLASSIC_TARGETS, strict=True)
    row("Mean", *(f"{mean:.2f}; {target}: {judged(mean >= target)}" for mean, target in pairs))


def own_markets(sources: Sequence[str]) -> None:
    costs = (f"Cost {cost:.1%}" for cost in COSTS)
    columns = "Market", *costs, f"Shrinkage factors: {', '.join(PARTS)}"
    heading("Yearly log growth of direct above equal weights", *columns)
    means = []
    for source in sources:
        path, options = parameters.in_brackets(source)
        market = load_market(path, **options)
        found = [run(("direct", market, cost, seed) for seed in SEEDS) for cost in COSTS]
        equal = [growth(second_half("equal-weight", market, cost=cost)) for cost in COSTS]
        edges = [each["log_growth"] - level for each, level in zip(found, equal, strict=True)]
        means.append(np.mean(edges, axis=1))
        factors = ", ".join(f"{found[0][part].mean():.2f}" for part in PARTS)
        row(market.name, *(spread(each, "+z.2f") for each in edges), factors)
    row("Mean", *(f"{mean:+.2f}: {judged(mean >= 0)}" for mean in np.mean(means, axis=0)), "")
    row("Median", *(f"{middle:+z.2f}" for middle in np.median(means, axis=0)), "")


def tasks(names: Sequence[str]) -> None:
    heading("CPU seconds on core-v1, one seed", "Work", "Time", "Target")
    if "direct" in names:
        runs = suite.evaluate(["direct"], seeds=1).run_table.set_index("task")
        slowest_cost, whole = (
            runs.seconds[COST_TASKS].max(),
            (runs.seconds + runs.test_seconds).sum(),
        )
        row(
            "direct, the slowest task with a cost",
            f"{slowest_cost:.1f} s",
            f"10: {judged(slowest_cost <= 10)}",
        )
        row("direct, all tasks, tests included", f"{whole:.0f} s", f"180: {judged(whole <= 180)}")


def lead_lag(names: Sequence[str]) -> None:
    heading("Share of the possible edge on lead_lag", "Agent", "Share", "Target", "Slowest")
    for name in (name for name in ("attention", "direct", "eiie", "ppo") if name in names):
        found = run((name, synthetic.lead_lag(PERIODS, seed=100 + s), 0.0, s) for s in SEEDS[:3])
        shares = found["edge_share"]
        verdict = f"70%: {judged(shares.mean() >= 0.7)}" if name == "attention" else ""
        row(name, spread(shares, ".0%"), verdict, slowest(found))


def kelly(_: Sequence[str]) -> None:
    heading("Share of the weak edge of kelly(8000, win=0.56)", "Agent", "Share")
    markets = [synthetic.kelly(8000, win=0.56, seed=100 + seed) for seed in SEEDS]
    row("direct", spread(run(("direct", markets[s], 0.0, s) for s in SEEDS)["edge_share"], ".0%"))


def mlp(names: Sequence[str]) -> None:
    heading("Share of a planted reversal with policy='mlp', one seed", "Agent", "Share", "Time")
    market = synthetic.planted(PERIODS, seed=100)
    for name in (name for name in names if "policy" in olps_agents.ALGORITHMS[name].applicable):
        found = run([(name, market, 0.0, 0)], policy="mlp")
        row(name, f"{found['edge_share'][0]:.0%}", slowest(found))


def main() -> None:
    every = speed, papers, forecasts, tasks, planted, noise, classic, lead_lag, kelly, mlp
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts)
    parser.add_argument(
        "--markets", nargs="+", default=[], help="files to try direct on, as prices.csv(max_gap=0)"
    )
    names = list(olps_agents.ALGORITHMS)
    parser.add_argument("--agents", nargs="+", choices=names, default=names)
    parser.add_argument("--jobs", type=int, default=-1, help="how many cores; all by default")
    arguments = parser.parse_args()
    with joblib.parallel_config(n_jobs=arguments.jobs):
        for part in arguments.parts or ([] if arguments.markets else parts):
            parts[part](arguments.agents)
        if arguments.markets:
            own_markets(arguments.markets)


if __name__ == "__main__":
    main()
