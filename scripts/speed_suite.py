"""Time the scoring of each built-in task, and a batch over a user's generator."""

import json
from collections.abc import Iterator
from functools import partial

import numpy as np

from measuring import Row, best, print_ratios, python, stepping
from olps_gym import Market, PortfolioVectorEnv, suite

LENGTH, ENVIRONMENTS = 500, 64
SCORING = """
import json, time
from olps_gym import PortfolioEnv, suite
seconds = {}
for task in suite.tasks("core-v1") + suite.tasks("finance-v1"):
    began = time.perf_counter()
    assets = len(PortfolioEnv(task.market, **task.options).action_space.low)
    task.score(lambda seen: seen.reshape(len(seen), assets, -1)[..., 0])
    seconds[task.name] = time.perf_counter() - began
print(json.dumps(seconds))
"""


def garch(seed: int, periods: int, assets: int) -> Market:
    """A generator as a user might write it, with a loop over the periods."""
    random = np.random.default_rng(seed)
    shocks, signal = random.standard_normal((2, periods, assets))
    variances, means = np.full((periods, assets), 1e-4), np.ones((periods, assets))
    for t in range(1, periods):
        variances[t] = 2e-6 + (0.9 + 0.08 * shocks[t - 1] ** 2) * variances[t - 1]
    means[1:] += 0.001 * signal[:-1]
    return Market.from_relatives(
        means + np.sqrt(variances) * shocks,
        expected=means,
        covariance={"specific": variances, "loadings": np.zeros((assets, 0))},
        fields={"signal": signal},
    )


def scoring() -> Iterator[Row]:
    python("-c", SCORING)  # compiles
    seconds = json.loads(python("-c", SCORING))
    for name in ("core-v1", "finance-v1"):
        slowest = max((task.name for task in suite.tasks(name)), key=seconds.__getitem__)
        work = f"Seconds to score a batched policy on a task of `{name}`, yardsticks included"
        yield work, f"`{slowest}`, the slowest", seconds[slowest], "≤ 10"


def own_generator() -> Iterator[Row]:
    for assets in (5, 50, 500):
        task = suite.Task("garch", partial(garch, assets=assets), episode_length=LENGTH, cost=0)
        make = partial(PortfolioVectorEnv, num_envs=ENVIRONMENTS, autoreset_mode="SameStep")
        one = garch(0, 20 + LENGTH * ENVIRONMENTS, assets)
        batch, steps = (stepping(make(x, **task.options), LENGTH) for x in (task.market, one))

        def draw(assets: int = assets) -> None:
            for seed in range(ENVIRONMENTS):
                garch(seed, 20 + LENGTH, assets)

        whole, drawing, alone = best(batch, draw, steps, repeats=5)
        work = f"A batch over a user's generator, over the generator and the steps: {assets} assets"
        measured = f"{whole:.2f} s against {drawing:.2f} s and {alone:.2f} s"
        yield work, measured, whole / (drawing + alone), "≤ 1.25"


if __name__ == "__main__":
    print_ratios([*scoring(), *own_generator()])
