"""The compiled step: trade, score, observe. Nothing else advances an account."""

from olps_gym.accounting.frictions import Frictions
from olps_gym.accounting.period import (
    END,
    FEE_PAID,
    GROWTH,
    REWARD,
    ROW,
    TURNOVER,
    WEALTH,
    all_finite,
    is_order,
    trade,
)
from olps_gym.arrays import Codes, Flags, Floats, Ints, Singles
from olps_gym.compiling import inlined
from olps_gym.envs.observations import observe
from olps_gym.envs.rewards import score

# What `step_one` returns: bits for how the episode ended, or a refusal.
RUINED, OUT_OF_DATA, NOT_FINITE = 1, 2, 4

# The account's fields that `step_many` reports, a row each.
REPORTED = (REWARD, WEALTH, TURNOVER, FEE_PAID, ROW)


@inlined
def step_one(
    account: Floats,
    action: Floats,
    no_trade: bool,
    observation: Singles,
    relatives: Floats,
    status: Codes,
    limits: Floats,
    frictions: Frictions | None,
    reward: Floats,
    windows: Singles,
    extras: Singles,
) -> int:
    """Advance an account by one period, unless the action is not finite."""
    if not all_finite(action):
        return NOT_FINITE
    row = int(account[ROW])
    trade(account, action, no_trade, relatives[row], status[row], limits, frictions)
    score(account, relatives[row], status[row], reward)
    observe(account, status, windows, extras, observation)
    return _ending(account)


@inlined
def step_many(
    accounts: Floats,
    actions: Floats,
    resting: Flags,
    observations: Singles,
    report: Floats,
    endings: Flags,
    relatives: Floats,
    status: Codes,
    limits: Floats,
    frictions: Frictions | None,
    reward: Floats,
    windows: Singles,
    extras: Singles,
) -> int:
    """Advance every account that is not resting.

    Returns:
        How many episodes ended; or −1 − i, with nothing changed, if action i is not finite.
    """
    if not all_finite(actions.reshape(-1)):
        for i in range(len(accounts)):
            if not (resting[i] or all_finite(actions[i])):
                return -1 - i
    # Three short loops overlap their accounts' waits for memory better than one long loop.
    for i in range(len(accounts)):
        if not resting[i]:
            row = int(accounts[i, ROW])
            trade(accounts[i], actions[i], False, relatives[row], status[row], limits, frictions)
    ended = 0
    for i in range(len(accounts)):
        if not resting[i]:
            row, ending = int(accounts[i, ROW]) - 1, _ending(accounts[i])
            score(accounts[i], relatives[row], status[row], reward)
            for k in range(len(REPORTED)):
                report[k, i] = accounts[i, REPORTED[k]]
            endings[0, i], endings[1, i] = ending & RUINED, ending & OUT_OF_DATA
            ended += ending != 0
    for i in range(len(accounts)):
        observe(accounts[i], status, windows, extras, observations[i])
    return ended


@inlined
def trade_all(
    trace: Floats,
    orders: Floats,
    relatives: Floats,
    status: Codes,
    limits: Floats,
    frictions: Frictions | None,
) -> None:
    """Fill a trace after its opening account, with orders that are known already, until ruin."""
    for done in range(len(orders)):
        account, order, row = trace[done + 1], orders[done], int(trace[done, ROW])
        for k in range(len(account)):
            account[k] = trace[done, k]
        trade(account, order, not is_order(order), relatives[row], status[row], limits, frictions)
        if account[GROWTH] == 0.0:
            return


@inlined
def _ending(account: Floats) -> int:
    return int(RUINED * (account[GROWTH] == 0.0) + OUT_OF_DATA * (account[ROW] == account[END]))


@inlined
def observe_many(
    accounts: Floats, which: Ints, status: Codes, windows: Singles, extras: Singles, out: Singles
) -> None:
    for i in which:
        observe(accounts[i], status, windows, extras, out[i])
