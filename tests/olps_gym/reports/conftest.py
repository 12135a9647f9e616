from dataclasses import replace

import pytest

from olps_gym import Market, compare, synthetic


@pytest.fixture(scope="session")
def markup():
    return "_</script><img src=x><b>50% & $x_1^$|"


@pytest.fixture(scope="session")
def marked_up(markup):
    """A ranking in which the market, an asset and an agent have names that look like code."""
    relatives = synthetic.noise(60, 2).relatives.set_axis([markup, "=1+1"], axis=1)
    agents = {markup: "pamr", "=cmd()": "equal-weight", "best": "best-asset"}
    ranking = compare(agents, Market.from_relatives(relatives, name=markup), test_from=0)
    return replace(ranking, folds=[[0, 30]])
