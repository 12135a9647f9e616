"""The built-in rewards."""

from typing import Any

from olps_gym.envs.rewards import (
    LEAST_SHARE,
    LEAST_VARIANCE,
    RUIN,
    Reward,
    in_equal_weights,
    reaches,
)
from olps_gym.functional.arithmetic import at_least
from olps_gym.functional.period import Accounts, Trade, rounding_of
from olps_gym.functional.tables import Array, MarketRows, Rules


def log_growth(xp: Any, growth: Array) -> Array:
    """Return the log growth; for ruin, the constant `RUIN`, which has no gradient."""
    alive = growth > 0
    return xp.where(alive, xp.log(xp.where(alive, growth, 1.0)), RUIN)


def equal_weight_growth(xp: Any, period: MarketRows) -> Array:
    """Return the growth of equal weights in the tradable assets, without costs."""
    if period.status is None:
        return xp.mean(period.relatives, axis=-1)
    tradable = xp.astype(
        in_equal_weights(period.status, period.status_at_fill), period.relatives.dtype
    )
    count = xp.sum(tradable, axis=-1)
    return xp.where(count > 0, xp.sum(period.relatives * tradable, axis=-1), 1) / at_least(
        xp, count, 1
    )


def utility(xp: Any, balance: Array, paid_in: Array, rule: Reward) -> Array:
    log_share, power = xp.log(at_least(xp, balance / paid_in, LEAST_SHARE)), 1 - rule.risk_aversion
    return xp.expm1(power * log_share) / power if power else log_share


def reward(
    rules: Rules, period: MarketRows, accounts: Accounts, traded: Trade
) -> tuple[Accounts, Array]:
    """Return the accounts with updated running statistics, and the period's reward.

    For a goal or a utility, it is what the episode would earn if it ended now.
    """
    xp, growth, rule, balance = rules.xp, traded.growth, rules.reward, accounts.balance
    if rule.name == "goal":
        reached = reaches(balance, rule.goal, rounding_of(xp, balance))
        return accounts, xp.astype(reached, balance.dtype)
    if rule.name == "utility":
        return accounts, utility(xp, balance, accounts.paid_in, rule)
    earned, mean, square = log_growth(xp, growth), accounts.mean, accounts.square
    if rule.name == "excess-growth":
        return accounts, earned - log_growth(xp, equal_weight_growth(xp, period))
    if period.luck is not None:
        return accounts, earned - xp.sum(traded.weights * period.luck, axis=-1)
    if rule.name == "differential-sharpe":
        mean_change, square_change = growth - 1 - mean, (growth - 1) ** 2 - square
        variance = at_least(xp, square - mean**2, LEAST_VARIANCE)
        earned = (square * mean_change - 0.5 * mean * square_change) / variance**1.5
        mean, square = mean + rule.rate * mean_change, square + rule.rate * square_change
        return accounts._replace(mean=mean, square=square), earned
    if rule.name == "variance-penalty":
        surprise = earned - mean
        after = accounts._replace(mean=mean + rule.rate * surprise)
        return after, earned - rule.penalty * surprise**2
    if rule.name == "drawdown-penalty":
        return accounts, earned - rule.penalty * traded.deepened
    return accounts, earned
