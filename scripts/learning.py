"""Measure the learned agents against their targets: `make learning`.

Every agent trains with its defaults on the first half of a market and trades the second.
"""

import argparse
import time
from collections.abc import Iterable, Sequence
from typing import Any

import joblib
import numpy as np

import olps_agents
import olps_baselines
from olps_gym import Agent, Market, Result, backtest, load_market, synthetic
from olps_gym.markets.bundled import CLASSIC

SEEDS = range(5)
PERIODS = 10_000
SIGNALS = ((-0.2, 1), (0.2, 3), (-0.2, 10), (0.2, 20))  # strength and lag
SHARE_TARGETS = {"direct": 0.85, "ppo": 0.70}
NOISE_TARGET = -0.02
HURDLE = 1
RIVALS = ("equal-weight", "pamr", "olmar", "corn-k", "tco-1", "tco-2")

Task = tuple[str, Market, float, int]


def second_half(agent: Agent, market: Market, cost: float) -> Result:
    return backtest(agent, market, start=len(market) // 2, floor=0, cost=cost)


def baseline_growth(name: str, market: Market, cost: float) -> float:
    return second_half(olps_baselines.make(name), market, cost).metrics["log_growth"]


def trained(name: str, market: Market, cost: float, seed: int) -> dict[str, float]:
    began = time.process_time()
    agent = olps_agents.train(name, market[: len(market) // 2], floor=0, cost=cost, seed=seed)
    found = {"seconds": time.process_time() - began}
    if market.name in CLASSIC:
        found["online"] = second_half(agent.with_online(True), market, cost).metrics["log_growth"]
    if market.name == CLASSIC[0]:
        # Its first half ended before any other market began, so nothing leaks.
        for other in CLASSIC[1:]:
            found[other] = second_half(agent, load_market(other), cost).metrics["log_growth"]
    checkpoints = agent.description.checkpoints
    found["cleared"] = any(each.edge > HURDLE * each.standard_error for each in checkpoints)
    return second_half(agent, market, cost).metrics | found


def run(tasks: Iterable[Task]) -> dict[str, Any]:
    """Return each measure as an array over the tasks."""
    rows = joblib.Parallel()(joblib.delayed(trained)(*task) for task in tasks)
    return {key: np.array([row[key] for row in rows]) for key in rows[0]}


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def spread(values: Any, form: str) -> str:
    return f"{values.mean():{form}} ({values.min():{form}} to {values.max():{form}})"


def slowest(found: dict[str, Any]) -> str:
    return f"{found['seconds'].max():.0f} s"


def judged(met: bool) -> str:
    return "met" if met else "MISSED"


def planted(names: Sequence[str]) -> None:
    heading("Share of the possible edge", "Agent", "Strength", "Lag", "Share", "Target", "Slowest")
    for name in names:
        for strength, lag in SIGNALS if name in SHARE_TARGETS else SIGNALS[:1]:
            markets = [
                synthetic.planted(PERIODS, strength=strength, lag=lag, seed=100 + s) for s in SEEDS
            ]
            found = run((name, markets[seed], 0.0, seed) for seed in SEEDS)
            shares, target = found["edge_share"], SHARE_TARGETS.get(name)
            verdict = "" if target is None else f"{target:.0%}: {judged(shares.mean() >= target)}"
            row(name, strength, lag, spread(shares, ".0%"), verdict, slowest(found))


def noise(names: Sequence[str]) -> None:
    columns = "Agent", "Edge", "Target", f"Seeds that clear hurdle={HURDLE}", "Slowest"
    heading("Yearly log growth above equal weight on noise, cost 0.1%", *columns)
    markets = [synthetic.noise(PERIODS, seed=100 + seed) for seed in SEEDS]
    equal = np.array([baseline_growth("equal-weight", market, 0.001) for market in markets])
    for name in names:
        found = run((name, markets[seed], 0.001, seed) for seed in SEEDS)
        edges = found["log_growth"] - equal
        verdict = f"{NOISE_TARGET}: {judged(edges.mean() >= NOISE_TARGET)}"
        row(name, spread(edges, "+z.3f"), verdict, found["cleared"].sum(), slowest(found))


def classic(_: Sequence[str]) -> None:
    own = "direct", f"Seeds that clear hurdle={HURDLE}", "direct, online", f"From {CLASSIC[0]}"
    heading("Yearly log growth at 0.5% cost", "Market", *own, *RIVALS, "Slowest")
    runs = {}
    for name in CLASSIC:
        market = load_market(name)
        runs[name] = found = run(("direct", market, 0.005, seed) for seed in SEEDS)
        plain, online = (spread(found[key], ".2f") for key in ("log_growth", "online"))
        moved = spread(runs[CLASSIC[0]][name], ".2f") if name != CLASSIC[0] else ""
        rivals = [f"{baseline_growth(rival, market, 0.005):.2f}" for rival in RIVALS]
        row(name, plain, found["cleared"].sum(), online, moved, *rivals, slowest(found))


def main() -> None:
    parts = {part.__name__: part for part in (planted, noise, classic)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    names = list(olps_agents.ALGORITHMS)
    parser.add_argument("--agents", nargs="+", choices=names, default=names)
    parser.add_argument("--jobs", type=int, default=-1, help="how many cores; all by default")
    arguments = parser.parse_args()
    with joblib.parallel_config(n_jobs=arguments.jobs):
        for part in arguments.parts:
            parts[part](arguments.agents)


if __name__ == "__main__":
    main()
