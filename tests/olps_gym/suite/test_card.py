import json
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from olps_gym import InputError, compare, suite
from olps_gym.studies import Study, run_study
from olps_gym.suite.card import Card, Facts, check_folder, load
from olps_gym.suite.runs import Run

TASKS = [task.name for task in suite.tasks()]
FORMAT_1 = Path(__file__).with_name("card_format_1.json")
FORMAT_2 = Path(__file__).with_name("card_format_2.json")
USUAL = {"suite": "core-v1", "error": 0.02, "budget": 1000, "steps": 1000}


def runs_of(agent, score, tasks=TASKS, seeds=(0, 1), **changes):
    """Each later seed scores 0.1 more."""
    fields = USUAL | {"seconds": 2, "test_seconds": 1} | changes
    return [
        Run(agent=agent, task=task, seed=seed, score=score + 0.1 * seed, **fields)
        for task in tasks
        for seed in seeds
    ]


def clipped_error(score, error):
    """Integrate the variance of a normal score that is clipped to [0, 1]."""
    law = norm(score, error)
    first, second = (law.sf(1) + law.expect(lambda x, k=k: x**k, lb=0, ub=1) for k in (1, 2))
    return (second - first**2) ** 0.5


def test_the_table_clips_each_run_and_ranks_ties_together():
    runs = runs_of("low", -3) + runs_of("lower", -5) + runs_of("high", 0.95)
    card = Card(runs + runs_of("middle", 0.4, seeds=[0], steps=0))
    assert card.score.to_dict() == pytest.approx(
        {"high": 0.975, "middle": 0.4, "low": 0, "lower": 0}
    )
    assert list(card.table["rank"].items()) == [
        ("high", 1),
        ("middle", 2),
        ("low", 3),
        ("lower", 3),
    ]
    high = card.table.loc["high", ["unclipped", "tails", "error", "seeds", "steps", "cpu_seconds"]]
    error = (clipped_error(0.95, 0.02) + clipped_error(1.05, 0.02)) / 2
    assert list(high) == pytest.approx([1, 1, error / 10**0.5, 2, 1000, 30])
    assert list(card.task_table.loc["high", "wide"][:4]) == pytest.approx([1, 0.95, 1.05, 0.02])
    assert repr(card).startswith("Card(Suite core-v1: high 0.9")


@pytest.mark.parametrize(
    ("runs", "mark", "scored"),
    [
        (runs_of("odd", 0.8)[1:] + runs_of("odd", 0.8, steps=1021)[:1], "over budget", True),
        (runs_of("odd", 0.8, [*TASKS, "new"], suite="core-v9"), "suite core-v9", False),
        (runs_of("odd", 0.8, TASKS[1:]), "9 of 10 tasks", False),
        (runs_of("odd", 0.8)[1:], "unequal seeds", False),
    ],
)
def test_a_marked_agent_is_never_ranked_with_the_rest(runs, mark, scored):
    card = Card(runs + runs_of("a", 0.2) + runs_of("b", 0.1))
    assert list(card.table["mark"].items()) == [("a", ""), ("b", ""), ("odd", mark)]
    assert list(card.table["rank"].fillna(0)) == [1, 2, 0]
    assert np.isfinite(card.score["odd"]) == scored
    assert card.table.loc["odd", "tails"] == pytest.approx(0.85)
    assert set(card.profile.index.unique("agent")) == {"a", "b"}
    assert list(card.improvement.index) == [("a", "b"), ("b", "a")]
    for text in (card.to_markdown(), card.to_latex(), card._repr_html_()):
        assert f"odd ({mark})" in text
    assert card.plot("scores").axes[0].get_yticklabels()[-1].get_text() == f"odd ({mark})"


def test_a_run_may_finish_its_last_rollout_two_percent_over_the_budget():
    assert list(Card(runs_of("a", 0.5, steps=1020)).table["mark"]) == [""]


def test_uncounted_and_declared_steps_are_said_but_ranked():
    card = Card(runs_of("a", 0.5, steps=None) + runs_of("b", 0.2, declared=True))
    assert list(card.table["rank"]) == [1, 2]
    assert list(card.table.caveat) == ["steps not counted", "steps declared"]
    assert card.table.steps.isna().tolist() == [True, False]
    assert "| not counted |" in card.to_markdown() and "| 1,000 declared |" in card.to_markdown()


def test_agents_that_ran_the_same_few_tasks_are_compared_without_a_score_or_a_rank():
    few = ["memory", "signal"]
    card = Card(runs_of("b", 0.2, few) + runs_of("a", 0.5, few) + runs_of("c", 0.9, few[:1]))
    assert card.score.isna().all() and card.table["rank"].isna().all()
    assert card.table.subset_score.dropna().to_dict() == pytest.approx({"a": 0.55, "b": 0.25})
    assert list(card.table.index) == ["a", "b", "c"] and "wide" not in card.table
    assert card.improvement.probability.to_dict() == {("a", "b"): 1, ("b", "a"): 0}
    assert [line.get_label() for line in card.plot("profile").axes[0].lines] == ["a", "b"]
    assert "2 of its 10 tasks" in card.to_markdown()


def test_learning_curves_line_up_runs_of_different_steps():
    runs = runs_of("a", 0, ["late"], [0], curve=[(100, 0), (300, 0.4)])
    runs += runs_of("a", 0, ["late"], [1], curve=[(200, 0.4), (400, 0.8)])
    runs += runs_of("b", 0, ["late"], [0], curve=[(100, -9), (200, 0.5)])
    (axes,) = Card(runs + runs_of("c", 0)).plot("learning").axes
    lines = {line.get_label()[0]: line for line in axes.lines}
    assert list(lines["a"].get_xdata()) == [100, 200, 300, 400] and "c" not in lines
    np.testing.assert_allclose(lines["a"].get_ydata(), [np.nan, 0.3, 0.5, 0.6])
    np.testing.assert_allclose(lines["b"].get_ydata(), [-1, 0.5, np.nan, np.nan])


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda card: Card(card.runs * 2), "'a' has 2 runs on signal with seed 0"),
        (lambda card: Card(card.runs, "core-v0"), "unknown suite 'core-v0'"),
        (lambda card: Card(runs_of("a", 0, ["signl"])), "unknown task 'signl'"),
        (lambda card: Card([0.5]), "runs.0"),
        (lambda card: replace(card, facts={"b": Facts()}), "unknown agent 'b'"),
        (lambda card: Card.joined([card, card]), "more than one card has 'a'"),
        (lambda card: Card.joined([]), "no cards"),
        (lambda card: card.entry("b"), "unknown agent 'b'"),
        (lambda card: card.entry("a", about=None), "facts.a.about"),
        (lambda card: card.plot("wealth"), "unknown kind of plot"),
        (lambda card: card.plot("learning"), "no run has a learning curve"),
        (lambda card: card.plot("improvement"), "takes two agents"),
    ],
)
def test_bad_input_is_refused_with_its_cause(attempt, cause):
    with pytest.raises(InputError, match=cause):
        attempt(Card(runs_of("a", 0.5)))


def test_a_card_of_format_1_still_opens_and_loses_nothing_when_written_again():
    card = load(FORMAT_1)
    assert card.score.to_dict() == pytest.approx({"mine": 0.45})
    assert card.facts["mine"] == Facts(about="A test", command="olps-gym suite", rerun=True)
    assert card.runs[0].curve == ((500, -0.1), (1000, 0.0))
    old, new = json.loads(FORMAT_1.read_text()), json.loads(card.to_json())
    assert new["facts"]["mine"].pop("known_tasks") is None
    assert new == old | {"format": 2, "tasks": []}


def test_a_card_of_format_2_opens_without_its_suite_and_is_written_back_the_same():
    card = load(FORMAT_2)
    assert card.table["rank"].to_dict() == {"half": 1}
    assert card.score["half"] == pytest.approx(np.mean([run.score for run in card.runs]))
    assert [task.name for task in card.tasks] == ["calm", "wild"]
    assert card.facts["half"].known_tasks == ("wild",)
    assert card.to_json() == FORMAT_2.read_text()


def test_cards_of_different_suites_or_versions_are_never_ranked_together():
    mine = load(FORMAT_2)
    with pytest.raises(InputError, match="different suites, core-v1, mine-v1"):
        Card.joined([mine, load(FORMAT_1)])

    def other(name="mine-v1", tasks=mine.tasks):
        runs = [run.model_copy(update={"agent": "other", "suite": name}) for run in mine.runs]
        return Card(runs, name, tasks=tasks)

    assert Card.joined([mine, other()]).table["rank"].tolist() == [1, 1]
    marks = Card.joined([other("mine-v10"), mine]).table["mark"]
    assert marks.to_dict() == {"other": "", "half": "suite mine-v1"}
    calm, wild = mine.tasks
    for change in ({"yardsticks": (0.5, 0.0)}, {"settings": "window=3"}):
        with pytest.raises(InputError, match="under the name mine-v1, in which wild differs"):
            Card.joined([mine, other(tasks=[calm, wild.model_copy(update=change)])])
    with pytest.raises(InputError, match="with other tasks"):
        Card.joined([mine, other(tasks=[calm, wild, wild.model_copy(update={"name": "new"})])])


def test_a_subset_compares_agents_that_lack_or_fail_the_other_tasks():
    runs = runs_of("all", 0.2) + runs_of("some", 0.5, ["wide", "late"])
    card = Card(runs, failures=["some (seed 0) on tails: no"])
    assert card.table["rank"].fillna(0).to_dict() == {"all": 1, "some": 0}
    subset = card.subset(["late", "wide"])
    assert subset.table.subset_score.to_dict() == pytest.approx({"some": 0.55, "all": 0.25})
    assert subset.improvement.probability["some", "all"] == 1 and not subset.failures
    assert card.subset(["late", "tails"]).failures == card.failures
    with pytest.raises(InputError, match="no agent of this card has run signal"):
        subset.subset("signal")


def test_entries_keep_their_own_facts_versions_and_failures_when_joined(tmp_path):
    failures = ["sb3-ppo on wide: boom", "ppo on late: bang"]
    card = Card(runs_of("ppo", 0.6) + runs_of("sb3-ppo", 0.1), failures=failures)
    entry = load(card.entry("ppo", about="PPO").write(tmp_path / "new" / "ppo.json"))
    later = Card(runs_of("later", 0.9, suite="core-v9"), "core-v9")
    joined = Card.joined([load(later.write(tmp_path / "later.json")), load(FORMAT_1), entry])
    assert joined.table["mark"].to_dict() == {"ppo": "", "mine": "", "later": "suite core-v9"}
    assert joined.failures == ("ppo on late: bang",) and joined.facts["ppo"].about == "PPO"
    assert joined.versions["ppo"]["numpy"] == version("numpy")
    assert joined.versions["mine"] == {"numpy": "2.0.0"}


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:200], "is damaged, or is not JSON"),
        (lambda text: "[1]", "is not a card"),
        (lambda text: '{"format": 1, "cells": []}', "is not a card"),
        (lambda text: text.replace('"format": 1', '"format": 3'), "format 3.*upgrade"),
        (lambda text: text.replace('"score": 0.3', '"score": NaN'), "damaged: runs.3.score"),
        (lambda text: text.replace('"wide"', '"late"'), "damaged: 'mine' has 2 runs"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(tmp_path, damage, cause):
    with pytest.raises(InputError, match="cannot read the card"):
        load(tmp_path)
    (tmp_path / "card.json").write_text(damage(FORMAT_1.read_text()))
    with pytest.raises(InputError, match=cause):
        load(tmp_path)


def test_a_saved_card_opens_again_and_keeps_names_as_text(tmp_path):
    names = "_</script><img src=x>50% & $x_1^$|", "=cmd()"
    runs = runs_of(names[0], 0.5, ["late"], curve=[(1, 0), (9, 0.5)])
    card = Card(runs + runs_of(names[1], 0.2, ["late"], steps=None), failures=[names[0]])
    card.save(tmp_path)
    kinds = "scores", "profile", "learning", "improvement"
    figures = {path.name for path in tmp_path.glob("figures/*")}
    assert figures == {f"{kind}.{end}" for kind in kinds for end in ("pdf", "png")}
    pd.testing.assert_frame_equal(load(tmp_path).table, card.table)
    tables = list(tmp_path.glob("*.csv"))
    assert len(tables) == 6 and all(pd.read_csv(file).agent[0] == names[0] for file in tables)
    assert not any("\n=" in file.read_text() or ",=" in file.read_text() for file in tables)
    for text in ((tmp_path / "report.html").read_text(), card._repr_html_()):
        assert "<img src=x>" not in text and "&lt;img src=x&gt;" in text
    assert r"\<img src=x\>" in (tmp_path / "scores.md").read_text()
    assert r"50\% \& \$x\_1" in (tmp_path / "scores.tex").read_text()


def test_saving_again_keeps_the_cells_and_the_earlier_card(tmp_path):
    kept = [tmp_path / name for name in ("cells/a.json", "agents/b/weights", ".lock")]
    for file in kept:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("kept")
    check_folder(tmp_path)
    Card([], failures=["all failed"]).save(tmp_path)
    check_folder(tmp_path)
    load(FORMAT_1).save(tmp_path, figures=False)
    load(tmp_path).save(tmp_path, figures=False)
    (earlier,) = tmp_path.glob("earlier/*/card.json")
    assert json.loads(earlier.read_text())["failures"] == ["all failed"]
    assert load(tmp_path).agents == ["mine"] and all(file.read_text() == "kept" for file in kept)


@pytest.mark.parametrize("name", ["card.json", "scores.csv", "cells", "figures"])
def test_a_users_file_in_the_way_is_refused_before_any_work(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=f"{name} is in the way"):
        check_folder(tmp_path)


@pytest.mark.parametrize("kind", ["ranking", "study"])
def test_a_card_and_another_kind_of_run_do_not_replace_each_other(tmp_path, kind):
    def other(folder):
        if kind == "ranking":
            return compare(["equal-weight"], "djia").save(folder, figures=False)
        study = Study(markets=["djia"], agents=["equal-weight"], costs=[0], figures=False)
        return run_study(study, folder, jobs=1)

    card = load(FORMAT_1)
    with pytest.raises(InputError, match="holds a card"):
        other(card.save(tmp_path / "card", figures=False))
    other(tmp_path / "other")
    for attempt in (check_folder, lambda folder: card.save(folder, figures=False)):
        with pytest.raises(InputError, match=f"holds a {kind}"):
            attempt(tmp_path / "other")


@pytest.mark.parametrize(("score", "error"), [(-30, 5), (-0.1, 0.5), (0.5, 0.01)])
def test_the_error_beside_a_score_is_that_of_the_clipped_score(score, error):
    runs = runs_of("a", 0.4, TASKS[:-1], [0], error=0.01)
    card = Card(runs + runs_of("a", score, TASKS[-1:], [0], error=error))
    expected = np.hypot(3 * 0.01, clipped_error(score, error)) / 10
    assert card.table.error["a"] == pytest.approx(expected)
    assert card.task_table.error["a", "tails"] == error


def test_the_files_have_the_figures_of_the_page_for_some_of_the_tasks_too(tmp_path):
    card = Card(runs_of("a", 0.5, ["wide"]) + runs_of("a", -2, ["late"]))
    (row,) = pd.read_csv(card.save(tmp_path, figures=False) / "scores.csv").itertuples()
    assert [row.subset_score, row.iqm, row.unclipped] == pytest.approx([0.275, -0.7, -0.7])
    assert row.error == pytest.approx(0.01)
    cells = f"| {row.iqm:.2f} \\[{row.iqm_low:.2f}, {row.iqm_high:.2f}\\] | 0.010 | -0.70 |"
    assert cells in card.to_markdown()


def test_failed_runs_cost_an_agent_its_rank_and_are_named_in_every_table():
    failures = [f"lucky (seed {seed}) on {task}: nan" for seed in (1, 2) for task in TASKS]
    failures.append("broken (seed 0) on wide: lucky it was not")
    card = Card(runs_of("lucky", 0.9, seeds=[0]) + runs_of("steady", 0.2), failures=failures)
    assert card.table["rank"].fillna(0).to_dict() == {"steady": 1, "lucky": 0}
    assert card.table.mark["lucky"] == "20 of 30 runs failed"
    for text in (card.to_markdown(), card.to_latex(), card._repr_html_()):
        assert "Runs failed, and are left out: lucky, broken." in text
