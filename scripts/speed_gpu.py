"""Measure the environments and training on a GPU, in wall time. JAX and torch must both find it."""

import argparse
import os
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from timeit import repeat, timeit

import jax
import torch

import olps_agents
from measuring import REAL_TERMS, heading, row
from olps_gym import synthetic
from speed_arrays import STEPS, begun, playing, scanning


def millions(work: Callable[[], object], batch: int) -> str:
    work()  # may compile
    return f"{batch * STEPS / min(repeat(work, number=1, repeat=3)) / 1e6:,.1f}"


def environments() -> None:
    market = synthetic.bounce(1500)
    title = f"Millions of steps a second on {jax.devices('gpu')[0].device_kind}"
    heading(title, "Environments", "Terms", "JaxEnv", "TorchEnv", "Compiled", "Its reset, s")
    for batch in (1024, 32_768, 1_000_000):
        for name, terms in (("None", {}), ("Every", REAL_TERMS)):
            torch.compiler.reset()
            began = time.perf_counter()
            envs = begun(market, batch, device="cuda", **terms)
            reset = time.perf_counter() - began
            works = scanning(market, batch, **terms), playing(envs, False), playing(envs, True)
            row(f"{batch:,}", name, *(millions(work, batch) for work in works), f"{reset:.1f}")


def training() -> None:
    heading("Seconds to train on 5,000 rows", "Agent", "Assets", "CPU", "GPU")
    for name, assets in product(("direct", "ppo", "eiie"), (5, 500)):
        market, seconds = synthetic.planted(5000, assets), []
        for device in ("cpu", "cuda"):
            train = partial(olps_agents.train, name, market, floor=0, device=device)
            train(steps=2)  # imports and compiles
            seconds.append(f"{timeit(train, number=1):.1f}")
        row(name, assets, *seconds)


def main() -> None:
    parts = {part.__name__: part for part in (environments, training)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # leave torch some memory
    for part in parser.parse_args().parts:
        parts[part]()


if __name__ == "__main__":
    main()
