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
from olps_gym.arrays import Codes, Flags, Floats, Ints, Singles, inlined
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
    return RUINED * (account[GROWTH] == 0.0) + OUT_OF_DATA * (account[ROW] == account[END])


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
    ended = 0
    for i in range(len(accounts)):
        if resting[i]:
            continue
        account = accounts[i]
        outcome = step_one(
            account, actions[i], False, observations[i],
            relatives, status, limits, reward, returns, extras,
        )  # fmt: skip
        for k in range(len(REPORTED)):
            report[k, i] = account[REPORTED[k]]
        endings[0, i], endings[1, i] = outcome & RUINED, outcome & OUT_OF_DATA
        ended += outcome != 0
    return ended


@inlined
def observe_many(
    accounts: Floats, which: Ints, status: Codes, returns: Singles, extras: Singles, out: Singles
) -> None:
    for i in which:
        observe(accounts[i], status, returns, extras, out[i])
