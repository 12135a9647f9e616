"""The compiled step: trade, score, observe. Nothing else advances an account."""

from olps_gym.accounting.period import (
    END,
    FEE_PAID,
    GROWTH,
    REWARD,
    ROW,
    TURNOVER,
    WEALTH,
    all_finite,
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
    reward: Floats,
    returns: Singles,
    extras: Singles,
) -> int:
    """Advance an account by one period, unless the action is not finite."""
    if not all_finite(action):
        return NOT_FINITE
    row = int(account[ROW])
    trade(account, action, no_trade, relatives[row], status[row], limits)
    score(account, relatives[row], status[row], reward)
    observe(account, status, returns, extras, observation)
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
    reward: Floats,
    returns: Singles,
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
            trade(accounts[i], actions[i], False, relatives[row], status[row], limits)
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
        observe(accounts[i], status, returns, extras, observations[i])
    return ended


@inlined
def _ending(account: Floats) -> int:
    return int(RUINED * (account[GROWTH] == 0.0) + OUT_OF_DATA * (account[ROW] == account[END]))


@inlined
def observe_many(
    accounts: Floats, which: Ints, status: Codes, returns: Singles, extras: Singles, out: Singles
) -> None:
    for i in which:
        observe(accounts[i], status, returns, extras, out[i])
