"""The closes that `direct` learns from: what it sees at each, and what an order there earns."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from olps_agents.direct.forecast import hashed
from olps_agents.direct.inputs import SPANS
from olps_agents.direct.network import Direct, memory_for, read
from olps_agents.direct.repeats import repeated
from olps_agents.direct.risk import RiskPrior, stacked
from olps_agents.torch_env.markets import TorchMarkets
from olps_agents.trainers.rollouts import panel_at
from olps_agents.training_markets import TrainingMarkets, without_reward
from olps_gym.arrays import Flags, Ints, Singles
from olps_gym.envs.episodes import PLAN
from olps_gym.envs.many_markets import episodes_of
from olps_gym.envs.sources import Baskets
from olps_gym.markets.market import Market
from olps_gym.markets.status import TRADABLE, is_frozen
from olps_gym.meter import METER
from olps_gym.portfolio.problem import reference_weights
from olps_gym.portfolio.risk import Covariance

_DRAWN = 1_500_000  # returns to draw from a generator, if the budget allows
_EPISODE = 1024  # the length of a generator's episodes, unless it is given
MOST_NUMBERS = 2 * 10**8
_REFRESH = 32  # periods for which an estimate of the correlations serves
_MOST_FACTORS = 16  # in training, any later ones count as specific risk


class Spans(NamedTuple):
    """The episodes, which are joined end to end.

    Attributes:
        firsts, lengths: Where each begins among the samples, and how many it has.
        rows, terms: Where it begins in the markets' tables, and its row of terms.
    """

    firsts: Ints
    lengths: Ints
    rows: Ints
    terms: Ints

    def episodes(self) -> Ints:
        """Return the episode of each sample."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    def places(self) -> Ints:
        """Return how far into its episode each sample lies."""
        return np.arange(self.lengths.sum()) - np.repeat(self.firsts, self.lengths)


@dataclass(frozen=True, eq=False)
class Samples:
    """A row for each close at which an order can still be filled, with the assets other than cash.

    Attributes:
        values, variances: Those of `Inputs`.
        correlations, estimate: Some covariances, of which only the correlations count, and the one
            that holds at each close.
        returns: Each asset's return in the period that an order earns.
        outcomes: That return less the return of any cash, over the growth of the reference
            portfolio. This is the gradient of log growth there, so its mean is 0 if no bet pays.
        fresh: Which outcomes count in a fit: those of tradable assets, the first time they occur.
        named: The closes whose assets are those that the `prior` names.
        times, folds: Closes with one time count as one observation, and lie in one fold.
    """

    markets: TorchMarkets
    spans: Spans
    prior: RiskPrior
    values: Singles
    variances: Singles
    correlations: Covariance
    estimate: Ints
    tradable: Flags
    returns: Singles
    outcomes: Singles
    fresh: Flags
    named: Flags
    times: Ints
    folds: Ints

    @classmethod
    def of(
        cls, network: Direct, given: TrainingMarkets, folds: int, most_steps: float, seed: int
    ) -> Samples:
        """Read each fixed market, or draw a generator's, within so many steps."""
        markets, spans, skipped = _drawn(network, given, most_steps, seed)
        METER.steps += int(spans.lengths.sum())
        simulator = markets.episodes.simulator
        assets = simulator.n_assets - simulator.terms.has_cash
        tradable, relatives, outcomes = _outcomes(markets, spans, assets)
        fresh = tradable & ~repeated(relatives.astype(np.float64))
        names, named = _names(given, simulator.markets, spans.lengths, assets)
        known = np.where(tradable, relatives - 1.0, np.nan)
        prior = RiskPrior.of(known[named[spans.episodes()]] if named.any() else known, names)
        seen = _read(network, markets, spans, prior, named, assets)
        times = _times(given, spans, skipped)
        return cls(
            markets,
            spans,
            prior,
            *seen,
            tradable=tradable,
            returns=relatives - np.float32(1),
            outcomes=outcomes,
            fresh=fresh,
            named=named[spans.episodes()],
            times=times,
            folds=_folds(times, given, spans, folds),
        )


def _drawn(
    network: Direct, given: TrainingMarkets, most_steps: float, seed: int
) -> tuple[TorchMarkets, Spans, Ints]:
    """Return the markets, their episodes, and how many rows of each are left unread."""
    schedule, options = given.schedule._replace(length=None), None
    count, assets = len(given.markets), max(each.n_assets for each in given.whole)
    most = min(MOST_NUMBERS / (assets * (network.columns.width + 4 * len(SPANS))), most_steps)
    if given.endless:
        schedule = schedule._replace(length=given.episode_length(_EPISODE))
        count = max(int(min(_DRAWN / assets, most) / (schedule.length or 1)), 1)
    elif isinstance(baskets := given.fitted, Baskets):
        # Draw enough baskets to hold each asset about once.
        pairs = zip(baskets.markets, baskets.sizes, strict=True)
        count = sum(math.ceil(market.n_assets / size) for market, size in pairs)
    elif count > 1:
        options = {"market": range(count)}
    plain = without_reward(given.options) | {"show_account": ()}
    episodes = episodes_of(given.fitted, plain, schedule, count)
    markets = TorchMarkets(episodes, network.caution.dtype, network.caution.device)
    plans = markets.plans(np.arange(count), [np.random.default_rng(seed)] * count, options)
    ledger = dict(zip(PLAN, plans.T, strict=True))
    whole = ledger["end"] - ledger["row"] - network.layout.delay
    # If there are more rows than fit in memory or in the budget, only the latest are read.
    lengths = np.ceil(min(most / whole.sum(), 1) * whole).astype(np.int64)
    rows = ledger["row"] + whole - lengths
    return (
        markets,
        Spans(lengths.cumsum() - lengths, lengths, rows, ledger["terms"]),
        whole - lengths,
    )


def _names(
    given: TrainingMarkets, seen: list[Market], lengths: Ints, assets: int
) -> tuple[Ints, Flags]:
    """Return the assets that have the most rows together, and which episodes have just those."""
    each = [market.assets for market in given.markets]
    if isinstance(given.fitted, Baskets) or (
        given.endless and any(market.assets != each[0] for market in seen)
    ):
        return hashed([]), np.zeros(len(lengths), bool)
    most = each[0]
    if not given.endless:
        most = max(each, key=lambda names: lengths @ [other == names for other in each])
    named = np.resize([other == most for other in each], len(lengths))
    return hashed([*most, *[""] * (assets - len(most))]), named


def _times(given: TrainingMarkets, spans: Spans, skipped: Ints) -> Ints:
    """Number the dates or the row labels in order, so that markets which overlap share them."""
    if given.endless:
        return np.arange(spans.lengths.sum())
    if isinstance(given.fitted, Baskets):
        return np.asarray(spans.places() + (spans.lengths.max() - spans.lengths)[spans.episodes()])
    labels = []
    for market, unread, length in zip(given.first_rows, skipped, spans.lengths, strict=True):
        first = given.schedule.first(market) + unread
        dates: Any = market.dates[first : first + length]
        labels.append(dates.as_unit("s").asi8 if market.dated else dates.to_numpy(np.int64))
    return np.unique(np.concatenate(labels), return_inverse=True)[1]


def _folds(times: Ints, given: TrainingMarkets, spans: Spans, count: int) -> Ints:
    """Cut the times into blocks with equal numbers of closes. A generator's are whole markets."""
    if given.endless and len(spans.lengths) >= count:
        return spans.episodes() % count
    return np.asarray(np.sort(times).searchsorted(times) * count // len(times))


def _outcomes(markets: TorchMarkets, spans: Spans, assets: int) -> tuple[Flags, Singles, Singles]:
    """Return which assets can be traded at each close, their relatives, and their outcomes."""
    tables, episodes = markets.tables, spans.episodes()
    rows = markets.tensor(spans.rows[episodes] + spans.places())
    period = tables.period(rows + tables.terms_at(markets.tensor(spans.terms[episodes])).delay)
    relatives, is_last = period.relatives, markets.tensor(np.diff(episodes, append=-1) != 0)
    if (overnight := period.overnight) is not None:  # an order earns from one open to the next
        relatives = relatives / overnight * torch.where(is_last[:, None], 1, overnight.roll(-1, 0))
    status = np.full(relatives.shape, TRADABLE)
    if period.status is not None and tables.periods.status is not None:
        relatives = _to_the_next_price(relatives, is_frozen(period.status), is_last)
        status = tables.periods.status[rows].cpu().numpy()
    earned, tradable = relatives.cpu().numpy(), status[:, :assets] == TRADABLE
    reference = reference_weights(np.zeros(1), status, markets.rules.opening_share)
    growth = 1 + (reference * (earned - 1)).sum(axis=1, keepdims=True)
    funding = earned[:, assets:] if earned.shape[1] > assets else growth
    outcomes = tradable * (earned[:, :assets] - funding) / growth.clip(min=1e-6)
    return tradable, earned[:, :assets], outcomes.astype(np.float32)


def _to_the_next_price(relatives: Tensor, frozen: Tensor, is_last: Tensor) -> Tensor:
    """Let a period that ends in a gap earn the move that ends the gap, as its holder does."""
    if not frozen.any():
        return relatives
    places = torch.arange(len(frozen), device=frozen.device)[:, None]
    ends_priced = ~frozen.roll(-1, 0) | is_last[:, None]
    last = torch.where(ends_priced, places, len(frozen)).flip(0).cummin(0).values.flip(0)
    return torch.where(ends_priced | frozen, relatives, relatives * relatives.gather(0, last))


def _read(
    network: Direct,
    markets: TorchMarkets,
    spans: Spans,
    prior: RiskPrior,
    named: Flags,
    assets: int,
) -> tuple[Singles, Singles, Covariance, Ints]:
    """Show the episodes to a memory, as a backtest does, with those that are alike side by side."""
    shape = int(spans.lengths.sum()), assets
    values, variances = (
        np.empty((*shape, k), np.float32) for k in (network.columns.width, len(SPANS))
    )
    estimate, estimates = np.empty(shape[0], np.int64), list[Covariance]()
    kinds = np.unique(np.c_[spans.lengths, named], axis=0, return_inverse=True)[1].ravel()
    for alike in (np.flatnonzero(kinds == kind) for kind in range(kinds.max() + 1)):
        length, names = (
            spans.lengths[alike[0]],
            prior.names if named[alike[0]] else np.zeros(assets, np.int64),
        )
        for group in np.array_split(
            alike, min(len(alike) * values[0].size // 2**17 + 1, len(alike))
        ):
            memory = memory_for(prior.on(names), network.layout, len(group))
            terms = markets.tensor(spans.terms[group])
            for first in range(0, length, _REFRESH):
                times = np.arange(first, min(first + _REFRESH, length))[:, None]
                panel = panel_at(markets, markets.tensor(spans.rows[group] + times), terms)
                past, extras, tradable = (each.cpu().numpy()[:, :, :assets] for each in panel)
                inputs, places = read(*memory, past, extras, tradable), spans.firsts[group] + times
                found = memory[1].covariance(np.zeros(tradable.shape[1:]), tradable[0], first + 1)
                network.columns.write_common(inputs.values, found, tradable)
                values[places], variances[places] = inputs.values, inputs.variances
                estimate[places] = len(estimates) + np.arange(len(found.own))
                estimates += map(Covariance, *found)
    return values, variances, stacked(estimates, _MOST_FACTORS), estimate
