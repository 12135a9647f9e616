"""Measure `JaxEnv` and `TorchEnv` on a GPU, in wall time. JAX and torch must both find it."""

import argparse
import os
import time
from collections.abc import Callable
from timeit import repeat

import jax
import torch

from measuring import REAL_TERMS, heading, row
from olps_gym import synthetic
from speed_arrays import STEPS, begun, playing, scanning


def millions(work: Callable[[], object], batch: int) -> str:
    work()  # may compile
    return f"{batch * STEPS / min(repeat(work, number=1, repeat=3)) / 1e6:,.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", nargs="+", type=int, default=[1024, 32_768, 1_000_000])
    batches, market = parser.parse_args().batches, synthetic.bounce(1500)
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # leave torch some memory
    title = f"Millions of steps a second on {jax.devices('gpu')[0].device_kind}"
    heading(title, "Environments", "Terms", "JaxEnv", "TorchEnv", "Compiled", "Its reset, s")
    for batch in batches:
        for name, terms in (("None", {}), ("Every", REAL_TERMS)):
            torch.compiler.reset()
            began = time.perf_counter()
            envs = begun(market, batch, device="cuda", **terms)
            reset = time.perf_counter() - began
            works = scanning(market, batch, **terms), playing(envs, False), playing(envs, True)
            row(f"{batch:,}", name, *(millions(work, batch) for work in works), f"{reset:.1f}")


if __name__ == "__main__":
    main()
