import subprocess
import sys

import pytest
from numpy.testing import assert_allclose

import olps_baselines
from olps_baselines import make
from olps_gym import InputError, Market, backtest
from olps_gym.tuning import Range


def test_an_unknown_name_gets_a_suggestion():
    for lookup in (make, olps_baselines.about, olps_baselines.tuning):
        with pytest.raises(InputError, match="Did you mean 'pamr'"):
            lookup("pamrr")


def test_make_and_the_class_agree():
    assert repr(make("pamr", epsilon=0.7)) == repr(olps_baselines.PAMR(0.7)) == "PAMR(epsilon=0.7)"


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("corn", {"rho": 1.5}),
        ("corn", {"window": 2.5}),
        ("pamr-2", {"C": 0}),
        ("bandit", {"step": 1.2}),
        ("dip-buyer", {"share": 60}),
        ("olmar", {"window": 1}),
        ("equal-weight", {"weights": [0.5, 0.6]}),
    ],
)
def test_a_value_out_of_range_is_refused(name, params):
    with pytest.raises(InputError, match=next(iter(params))):
        make(name, **params)


@pytest.mark.parametrize(
    "span",
    [
        {"low": 2, "high": 1},
        {"low": 0, "high": 1, "log": True},
        {"low": 0.5, "high": 3, "integer": True},
    ],
)
def test_an_impossible_range_is_refused(span):
    with pytest.raises(InputError, match="Range"):
        Range(**span)


@pytest.mark.parametrize("name", ["pamr", "corn", "corn-u", "bandit"])
def test_asking_twice_or_seldom_changes_no_decision(name, noisy):
    agent, market, seen = make(name), Market.from_relatives(noisy(50)), []

    class Seldom:
        reset = agent.reset

        def act(self, view):
            if view.period % 4 == 0:
                agent.act(view)
                seen.append(agent.act(view))
            return view.weights

    backtest(Seldom(), market)
    assert_allclose(seen, backtest(make(name), market).held[::4], atol=1e-9)


def test_importing_compiles_nothing():
    program = (
        "import gc, numba, olps_baselines\n"
        "found = [f for f in gc.get_objects() if type(f) is numba.core.registry.CPUDispatcher]\n"
        "assert found and not any(f.signatures for f in found)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
