"""Can a policy that starts from the decisions of `bayes-kelly` learn to improve on them?

    python scripts/kelly_policy.py    # about three minutes on one core

One policy serves every market and cost. It follows the gradient of net log wealth through
`TorchEnv`, on synthetic markets and on the first halves of the bundled ones. It is then backtested
on the second halves, and on synthetic markets with other seeds.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from olps_agents import TorchEnv
from olps_baselines import BayesKelly, forecasts
from olps_gym import Market, Result, View, backtest, load_market, synthetic
from olps_gym.arrays import Floats
from olps_gym.markets.bundled import CLASSIC

BUNDLED = (*CLASSIC, "us20", "sectors")
COSTS = (0.0, 0.001, 0.005)
SEEDS = range(3)
UPDATES, LESSONS_PER_UPDATE, EPISODES, ROLLOUT = 400, 4, 32, 12
LAGS, HIDDEN, TRACE = 5, 32, 0.01
FEATURES = LAGS + 7


class Lesson(NamedTuple):
    """A market at one cost, with what `bayes-kelly` did on it.

    Attributes:
        features: (closes, assets, features): what is known at each close from `start` on.
            The weights that `bayes-kelly` chose come last.
    """

    market: Market
    cost: float
    start: int
    kelly: Result
    features: Tensor


def lessons(market: Market, start: int) -> Iterator[Lesson]:
    leads = pd.DataFrame(np.log(market.values)).pipe(lambda x: x.sub(x.mean(axis=1), axis=0))
    sigma = 100 * np.sqrt((leads**2).ewm(halflife=60).mean().shift(1).fillna(1).to_numpy()) + 1e-6
    forecast, uncertainty = (table.to_numpy()[:-1] for table in forecasts(market).values())
    known = [100 * leads.shift(lag).fillna(0).to_numpy() / sigma for lag in range(1, LAGS + 1)]
    known += [10 * forecast / sigma, 10 * uncertainty / sigma, 5 * forecast, np.log(sigma)]
    for cost in COSTS:
        kelly = backtest(BayesKelly(), market, start=start, floor=0, cost=cost)
        terms = [np.full_like(kelly.held, each) for each in (200 * cost, 5 / market.n_assets)]
        table = np.stack([*(each[start:] for each in known), *terms, kelly.held], axis=-1)
        yield Lesson(market, cost, start, kelly, torch.tensor(table.clip(-4, 4)).float())


class Policy(nn.Module):
    """Tilts the weights of `bayes-kelly`, and may go only part of the way from its holdings.

    It begins within a few percent of those weights. Every asset keeps a trace, so that the gradient
    reaches those that `bayes-kelly` leaves out.
    """

    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Linear(FEATURES + 1, HIDDEN), nn.Tanh())
        self.tilt, self.stay = nn.Linear(HIDDEN, 1), nn.Linear(2 * HIDDEN, 1)
        nn.init.zeros_(self.tilt.weight)
        nn.init.zeros_(self.stay.weight)
        nn.init.constant_(self.stay.bias, -3.0)

    def forward(self, features: Tensor, holdings: Tensor) -> Tensor:
        hidden = self.body(torch.cat([features, holdings[..., None]], dim=-1))
        kelly = features[..., -1] + TRACE / holdings.shape[-1]
        wanted = (kelly.log() + 5 * self.tilt(hidden)[..., 0]).softmax(dim=-1)
        stay = self.stay((torch.stack([wanted, holdings], -2) @ hidden).flatten(-2)).sigmoid()
        return torch.lerp(wanted, holdings, stay)


def train(course: list[Lesson], seed: int) -> Policy:
    torch.manual_seed(seed)
    policy, random = Policy(), np.random.default_rng(seed)
    optimiser = torch.optim.Adam(policy.parameters(), lr=0.005)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, UPDATES)
    envs = [
        TorchEnv(each.market, EPISODES, episode_length=120, floor=0, cost=each.cost, window=1)
        for each in course
    ]
    rows = [env.reset(seed=int(random.integers(2**30)))[1]["row"] for env in envs]
    for _ in range(UPDATES):
        optimiser.zero_grad()
        for k in random.choice(len(course), LESSONS_PER_UPDATE, replace=False):
            loss = torch.zeros(())
            for _ in range(ROLLOUT):
                weights = policy(course[k].features[rows[k]], envs[k].holdings)
                _, rewards, _, _, info = envs[k].step(weights)
                loss, rows[k] = loss - 100 * rewards.mean(), info["row"]
            torch.autograd.backward(loss)
            envs[k].detach()
        nn.utils.clip_grad_norm_(policy.parameters(), 1.0)
        optimiser.step()
        schedule.step()
    return policy


class Trader:
    """Plays a policy on a lesson's market."""

    def __init__(self, policy: Policy, lesson: Lesson) -> None:
        self.policy, self.lesson = policy, lesson

    def reset(self, view: View) -> None:
        pass

    def act(self, view: View) -> Floats:
        features = self.lesson.features[view.period - self.lesson.start]
        with torch.inference_mode():
            weights: Floats = self.policy(features, torch.tensor(view.weights).float()).numpy()
        return weights


def against_kelly(policy: Policy, lesson: Lesson) -> tuple[float, float]:
    """Return the yearly log growth above `bayes-kelly`, and the share of money held differently."""
    market, cost, start, kelly, _ = lesson
    result = backtest(Trader(policy, lesson), market, start=start, floor=0, cost=cost)
    apart = float(np.abs(result.held - kelly.held).sum(axis=1).mean() / 2)
    return result.metrics["log_growth"] - kelly.metrics["log_growth"], apart


def invented(seeds: range) -> Iterator[Market]:
    """Yield noise, regimes, and signals of random strength, lag and breadth."""
    for seed in seeds:
        random = np.random.default_rng(seed)
        assets, lag = int(random.integers(3, 30)), int(random.choice([1, 1, 2, 3, 5, 10]))
        strength = random.uniform(-0.15, 0.15)
        if seed % 4 == 0:
            yield synthetic.noise(1000, assets, seed=seed)
        elif seed % 4 == 1:
            yield synthetic.regimes(1000, assets, drift=0.005, seed=seed)
        else:
            yield synthetic.planted(1000, assets, strength=strength, lag=lag, seed=seed)


def main() -> None:
    torch.set_num_threads(1)
    real = [load_market(name) for name in BUNDLED]
    halves = [market[: len(market) // 2] for market in real]
    course = [each for market in (*halves, *invented(range(16))) for each in lessons(market, 0)]
    exam = [(m.name, each) for m in real for each in lessons(m, len(m) // 2)]
    exam += [("synthetic", each) for m in invented(range(100, 108)) for each in lessons(m, 500)]
    found = pd.DataFrame(
        [
            (seed, name, lesson.cost, *against_kelly(policy, lesson))
            for seed, policy in ((seed, train(course, seed)) for seed in SEEDS)
            for name, lesson in exam
        ],
        columns=["seed", "market", "cost", "gain", "apart"],
    )
    print("Yearly log growth above bayes-kelly, on rows that the policy has not seen")
    print(found.pivot_table("gain", "cost", "market", sort=False).round(3).to_string())
    print("\nThe mean of the bundled markets, by seed")
    bundled = found[found["market"] != "synthetic"]
    print(bundled.pivot_table(["gain", "apart"], "cost", "seed").round(3))


if __name__ == "__main__":
    main()
