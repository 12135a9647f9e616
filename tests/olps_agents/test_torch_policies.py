"""A torch module of the user's own, as a policy."""

import copy

import torch
from torch import nn

from olps_gym import PolicyAgent, backtest, suite, synthetic


def test_a_module_plays_in_evaluation_mode_and_is_left_as_it_was():
    torch.manual_seed(0)
    net = nn.Sequential(nn.BatchNorm1d(105), nn.Dropout(), nn.Dropout().eval(), nn.Linear(105, 5))
    ready, task, market = copy.deepcopy(net).eval(), suite.task("signal"), synthetic.planted(30)
    assert task.score(net) == task.score(ready)
    assert len({backtest(PolicyAgent(each), market).final_wealth for each in (net, ready)}) == 1
    assert [layer.training for layer in net] == [True, True, False, True]
