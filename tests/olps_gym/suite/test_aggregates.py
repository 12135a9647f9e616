"""The expected figures are what rliable 1.2.0 gave for these matrices.

They come from `get_interval_estimates` with `aggregate_mean` and `aggregate_iqm` (10,000 resamples)
and `probability_of_improvement` (2,000), and from `create_performance_profile` (2,000).
"""

import numpy as np
import pytest

from olps_gym.suite import tasks
from olps_gym.suite.card import Card
from olps_gym.suite.runs import Run

# Seeds by tasks. On the fifth task, two runs tie at 0.21.
SCORES = {
    "x": [
        [0.21, -0.37, 0.2, 0.16, 0.3, 0.45, 0.3, 0.68, 0.7, 1.45],
        [-0.07, -0.04, 0.09, 0.15, 0.21, 0.42, 0.67, 0.68, 0.98, 0.92],
        [-0.1, 0.25, 0.22, 0.17, 0.34, 0.56, 0.89, 0.68, 0.8, 1.1],
        [-0.23, -0.03, 0.27, 0.34, 0.38, 0.58, 0.18, 0.87, 0.69, 0.7],
        [-0.06, 0.12, 0.07, 0.09, 0.37, 0.48, 0.81, 0.83, 0.86, 1.12],
    ],
    "y": [
        [-0.12, -0.17, 0.22, 0.32, 0.21, 0.23, 0.53, 0.07, 0.8, 0.86],
        [-0.41, 0.03, -0.09, 0.35, -0.11, 0.2, 0.62, 0.8, 0.24, 0.66],
        [-0.01, -0.11, 0.42, -0.04, 0.36, 0.18, 0.76, 0.57, 0.59, 0.42],
    ],
}


def card_of(scores):
    fixed = {"error": 0.01, "budget": 10, "steps": 10, "seconds": 1, "test_seconds": 1}
    return Card(
        [
            Run(suite="core-v1", agent=agent, task=task, seed=seed, score=score, **fixed)
            for agent, rows in scores.items()
            for seed, row in enumerate(rows)
            for task, score in zip([each.name for each in tasks()], row, strict=True)
        ]
    )


@pytest.mark.parametrize(
    ("agent", "values", "ends"),
    [
        ("x", [0.4334, 0.40346154, 0.4288], [0.3994, 0.4668, 0.3573, 0.4489]),
        ("y", [0.31466667, 0.27125, 0.27933333], [0.256, 0.3710, 0.1813, 0.3563]),
    ],
)
def test_the_mean_and_the_interquartile_mean_are_rliables(agent, values, ends):
    row = card_of(SCORES).table.loc[agent]
    assert list(row[["score", "iqm", "unclipped"]]) == pytest.approx(values)
    assert list(row[["low", "high", "iqm_low", "iqm_high"]]) == pytest.approx(ends, abs=0.004)


def test_the_profile_is_rliables():
    found = card_of(SCORES).profile.loc["x"].loc[[0, 0.25, 0.5, 0.75, 1]]
    assert list(found.share) == pytest.approx([0.86, 0.6, 0.4, 0.22, 0.06])
    one_run = 0.0201
    assert list(found.low) == pytest.approx([0.82, 0.5395, 0.34, 0.14, 0.02], abs=one_run)
    assert list(found.high) == pytest.approx([0.92, 0.66, 0.46, 0.3, 0.1], abs=one_run)


def test_the_probability_of_improvement_is_rliables():
    found = card_of(SCORES).improvement
    assert found.probability["x", "y"] == pytest.approx(0.70333333)
    assert list(found.loc["x", "y"])[1:] == pytest.approx([0.5767, 0.82], abs=0.015)
    assert list(found.loc["y", "x"]) == pytest.approx([0.2967, 0.18, 0.4233], abs=0.015)


def test_two_agents_seeds_are_resampled_apart():
    twins = card_of({"x": SCORES["x"], "twin": SCORES["x"]}).improvement.loc["x", "twin"]
    assert twins.low < 0.42 < twins.probability == 0.5 < 0.58 < twins.high


def test_an_interval_does_not_depend_on_the_other_agents_or_the_order_of_runs():
    alone, both = card_of({"y": SCORES["y"]}), Card(card_of(SCORES).runs[::-1])
    assert alone.table.loc["y"].drop("rank").equals(both.table.loc["y"].drop("rank"))


def test_one_seed_gives_no_interval_instead_of_one_without_width():
    card = card_of({"a": SCORES["x"][:1], "b": SCORES["x"][1:2], "y": SCORES["y"]})
    assert card.table.loc["a", ["low", "high", "iqm_low", "iqm_high"]].isna().all()
    for table in (card.task_table, card.profile):
        assert table.loc["a"].low.isna().all() and table.loc["y"].low.notna().all()
    assert np.isnan(card.improvement.low["a", "b"])
    assert card.improvement.low["a", "y"] < card.improvement.high["a", "y"]
    assert "One seed gives no interval" in card.to_markdown()
