"""An index's prices, a fixed mix or cash as the benchmark, in the place of an agent."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from olps_gym.accounting import flows
from olps_gym.accounting.labels import CASH
from olps_gym.accounting.terms import Terms
from olps_gym.arrays import Floats
from olps_gym.comparison.fixed_mix import FixedMix
from olps_gym.errors import InputError
from olps_gym.evaluation.books import PER_PERIOD
from olps_gym.evaluation.result import Result
from olps_gym.markets import names, resampling, timeline
from olps_gym.markets.market import Market
from olps_gym.markets.status import TRADABLE
from olps_gym.reading.files import SUFFIXES
from olps_gym.reading.loading import load_market
from olps_gym.registry import AgentSpec, resolve

DEFAULT_BENCHMARK = "equal-weight"


@dataclass(frozen=True, eq=False)
class MarketIndex:
    """A benchmark whose growth is taken as it is, without limits or costs.

    It is a market of one asset, or a mix of the tested market's assets, or else cash.
    """

    prices: Market | None
    mix: FixedMix | None = None

    def __call__(self) -> NoReturn:
        name = (self.mix or CASH) if self.prices is None else self.prices.assets[0]
        raise InputError(f"{name} is an index, and cannot trade")

    def growth(self, tested: Market, terms: Terms) -> Floats:
        """Return the index's growth in each period. It must have a price at every close."""
        if self.prices is None:
            return terms.cash_growth(tested)
        prices, closes, known = self.prices, tested.closes, _levels(self.prices)
        zones = {getattr(each, "tz", None) is None for each in (known.index, closes)}
        comparable = prices.dated == tested.dated and len(zones) == 1
        found = known.reindex(closes).to_numpy() if comparable else np.full(len(closes), np.nan)
        if (lacking := np.isnan(found) | closes.isna()).any():
            dates = [
                timeline.label(close) or "the undated first close" for close in closes[lacking]
            ]
            raise InputError(
                f"the index {prices.assets[0]} has no price on {names.few(dates)}, but {tested} "
                "needs one at every close, with the same kind of timestamp"
            )
        return np.asarray(found[1:] / found[:-1])

    def growth_within_periods(self, tested: Market, terms: Terms, held: Floats) -> Floats | None:
        """As in `Books`. Where the index has no price between trades, its last price is used."""
        if tested.source_rows is None:
            return None
        original, rows = tested.original, tested.source_rows
        lengths = np.diff(rows)
        levels = np.cumprod(np.append(1.0, terms.cash_growth(original)))
        if self.prices is not None:
            at_closes = _levels(self.prices).reindex(original.closes).to_numpy(copy=True)
            at_closes[rows] = _levels(self.prices).reindex(tested.closes)
            levels = pd.Series(at_closes).ffill().to_numpy()
        grown = levels[rows[0] + 1 : rows[-1] + 1] / np.repeat(levels[rows[:-1]], lengths)
        if self.mix is None:
            return np.asarray(grown)
        moves = resampling.so_far(original.values, original.status, rows)[0]
        weights = np.repeat(held[:, : tested.n_assets], lengths, axis=0)
        return np.asarray((weights * moves).sum(axis=1) + (1 - weights.sum(axis=1)) * grown)

    def result(self, name: str, tested: Market, terms: Terms) -> Result:
        arrays: dict[str, Any] = {key: np.full(len(tested), at) for key, at in PER_PERIOD.items()}
        nothing = np.zeros((len(tested), len(terms.assets)))
        if self.mix is None:
            arrays |= {"growth": self.growth(tested, terms), "held": nothing, "orders": nothing}
        else:
            arrays["growth"], arrays["held"] = self.mix.played(tested, terms)
            arrays["orders"] = nothing * np.nan
        arrays["flow"] = flows.by_period(terms.flow, tested.closes)
        arrays |= {"opening_holdings": nothing[0], "final_holdings": nothing[0]}
        arrays["index_growth"] = self.growth_within_periods(tested, terms, arrays["held"])
        result = Result(name, tested, terms, **arrays, is_index=True)
        return _flat_afterwards(result) if result.depleted else result


def _flat_afterwards(result: Result) -> Result:
    """Keep the wealth where it was when withdrawals emptied the account, as an agent's is kept."""
    count, arrays = result.periods_traded, dict[str, Any]()
    for name, afterwards in PER_PERIOD.items():
        arrays[name] = np.array(getattr(result, name))
        arrays[name][count:] = afterwards
    if (within := result.index_growth) is not None:
        rows = np.asarray(result.market.source_rows)
        arrays["index_growth"] = np.where(np.arange(len(within)) < rows[count] - rows[0], within, 1)
    return replace(result, **arrays)


def _levels(index: Market) -> pd.Series[float]:
    has_price = index.status[:, 0] == TRADABLE
    return pd.Series(index.close[has_price, 0], index.closes[has_price])


def with_notes_on(benchmark: AgentSpec, market: Market) -> Market:
    """Add the index's notes and warnings to the market's, so that they are saved and shown."""
    if not isinstance(benchmark.build, MarketIndex) or benchmark.build.prices is None:
        return market
    prices, index = benchmark.build.prices, f"The index {benchmark.name}"
    warnings = tuple(f"{index}: {warning}" for warning in prices.warnings)
    notes = *market.notes, f"{index} has the checksum {prices.checksum[:16]}.", *warnings
    return replace(market, notes=notes, warnings=(*market.warnings, *warnings))


def usual_benchmark(terms: Terms) -> str:
    """Return equal weights, or cash where the terms allow no long-only portfolio."""
    return CASH if terms.why_not_long_only else DEFAULT_BENCHMARK


def resolve_benchmark(use: Any, near: Path = Path()) -> AgentSpec:
    """Find an agent; cash; a fixed mix; or an index: a Series, a market, a file or yahoo:TICKER."""
    if isinstance(use, str) and use == CASH:
        return AgentSpec(CASH, MarketIndex(None))
    is_path = isinstance(use, str) and os.path.exists(near / use)  # as runs/cost=0.01 may be
    if not is_path and (mix := FixedMix.of(use)):
        return AgentSpec(str(mix), MarketIndex(None, mix))
    if isinstance(use, pd.Series):
        prices = Market.from_prices(use.to_frame("index" if use.name is None else str(use.name)))
        if not prices.dated:  # its own row numbers say which periods it belongs to
            prices = replace(prices, closes=use.dropna().index)
    elif isinstance(use, str | Path) and ((near / use).is_file() or Path(use).suffix in SUFFIXES):
        prices = load_market(near / use)
    elif isinstance(use, Market | pd.DataFrame) or str(use).startswith("yahoo:"):
        prices = load_market(use)
    else:
        return resolve(use, near=near)
    if prices.n_assets > 1:
        raise InputError(f"an index is one column of prices, but this is {prices}")
    return AgentSpec(prices.assets[0], MarketIndex(prices))
