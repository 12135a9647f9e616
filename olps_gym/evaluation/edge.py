"""A run's share of the possible edge on a generated market, with the noise taken out."""

import math
from weakref import WeakKeyDictionary

import numpy as np

from olps_gym.accounting.terms import Terms
from olps_gym.arrays import Floats
from olps_gym.envs.best_policy import best_policy
from olps_gym.envs.playing import play
from olps_gym.envs.rewards import LUCK_FREE
from olps_gym.envs.simulator import Simulator
from olps_gym.evaluation.books import Books
from olps_gym.evaluation.oracle import best_weights, why_not_myopic
from olps_gym.markets.market import Market
from olps_gym.meter import METER

_NO_EDGE = 1e-9

# Every agent of a comparison has the same two reference results.
_REFERENCES = WeakKeyDictionary[Market, dict[tuple[int, Terms, bytes], tuple[float, float]]]()


def edge_share(books: Books, whole: Market) -> float | None:
    """Return the luck-free gain over equal weights, as a share of the best policy's.

    All three trade the same rows, the last of `whole`, under the run's own terms. The share is NaN
    where the best policy is not known or has no edge, and where any of the three is ruined. It is
    None unless the market is generated.
    """
    if books.market.expected is None:
        return None
    if books.terms.tracks_account:  # the best policy is that for growth alone
        return math.nan
    first, known = len(whole) - len(books.market), _REFERENCES.setdefault(whole, {})
    if (key := (first, books.terms, books.opening_holdings.tobytes())) not in known:
        with METER.paused():
            known[key] = _references(whole, first, books.terms, books.opening_holdings)
    best, equal = known[key]
    taken = _luck_free(books) - equal
    return taken / (best - equal) if best - equal > _NO_EDGE else math.nan


def _references(market: Market, first: int, terms: Terms, holdings: Floats) -> tuple[float, float]:
    """Return the luck-free log wealth of the best policy, and of equal weights."""

    def of_orders(orders: Floats | float) -> float:
        simulator = Simulator(market, {"window": 0}, terms=terms)
        trace = simulator.open_trace(first)
        trace.holdings[0], trace.orders[1:] = holdings, orders
        simulator.trading.trade(trace, 1, len(trace.ledger), in_sequence=True)
        return _luck_free(Books.of(simulator, trace, name=""))

    if market.optimum is not None and terms.is_frictionless and not terms.delay:
        return of_orders(market.optimum[first:]), of_orders(0.0)
    if market.covariances is not None and not why_not_myopic(terms):
        return of_orders(best_weights(market, terms, range(first, len(market)))), of_orders(0.0)
    if (policy := best_policy(market, terms)) is None:
        return math.nan, math.nan
    simulator = Simulator(market, policy.env_options | {"reward": LUCK_FREE}, terms=terms)
    accounts = simulator.open_accounts(np.array([first]), len(market))
    accounts.holdings[0] = holdings
    best = float(play(simulator, accounts, policy, min(policy.warm_up, first)).rewards.sum())
    return best if accounts.ledger["growth"][0] else math.nan, of_orders(0.0)


def _luck_free(books: Books) -> float:
    return math.nan if books.ruined else float(books.luck_free_growths.sum())
