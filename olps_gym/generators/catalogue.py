"""The generated markets by name, with their default constants."""

from collections.abc import Callable
from functools import partial

from olps_gym import checks
from olps_gym.generators.alternating import alternating
from olps_gym.generators.bounce import bounce
from olps_gym.generators.crashes import crashes
from olps_gym.generators.hidden_regimes import hidden_regimes
from olps_gym.generators.kelly import kelly
from olps_gym.generators.lead_lag import lead_lag
from olps_gym.generators.lognormal import lognormal
from olps_gym.generators.planted import noise, planted
from olps_gym.generators.regimes import regimes
from olps_gym.generators.signals import signals
from olps_gym.generators.switching import switching
from olps_gym.markets.market import Market

GENERATORS: dict[str, Callable[[], Market]] = {
    "alternating": alternating,
    "kelly": kelly,
    "noise": noise,
    "reversal": planted,
    "momentum": partial(planted, strength=0.2),
    "regimes": regimes,
    "bounce": bounce,
    "lead-lag": lead_lag,
    "switching": switching,
    "signals": signals,
    "hidden-regimes": hidden_regimes,
    "crashes": crashes,
    "lognormal": lognormal,
}
NAMES = tuple(GENERATORS)


def make(name: str) -> Market:
    """Return the market behind the source "synthetic:NAME"."""
    return GENERATORS[checks.known("synthetic market", name, NAMES)]()
