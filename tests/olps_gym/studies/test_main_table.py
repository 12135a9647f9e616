"""One table across markets."""

import shutil
import subprocess

import numpy as np
import pytest

from olps_gym import InputError, make_agent, synthetic
from olps_gym.errors import FailureWarning
from olps_gym.studies import Study, load_study, run_study

ODD = r"[50%] a_b & \input{x} #1 ~^$ | **λ**"


def drawn(seed):
    return make_agent("pamr", epsilon=0.97 + 0.01 * seed)


def fails(market, seed):
    if seed == 1 and market.name == "noise_2":
        raise ValueError("no")
    return make_agent("buy-and-hold")


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    agents = ["performance-chaser", {"use": drawn, "name": ODD}, fails, "best-asset", "eg"]
    some = ["performance-chaser", ODD, "fails", "best-asset"]
    study = Study(
        markets=[
            {"source": synthetic.planted(2000, strength=-0.3), "name": "A&B", "agents": some[1:]},
            {"source": synthetic.noise(400), "name": "noise_2"},
        ],
        agents=agents,
        seeds=3,
        by="sharpe",
        costs=[0.0],
        table={"metrics": ["sharpe", "max_drawdown"], "digits": {"sharpe": 3}},
        figures=False,
    )
    with pytest.warns(FailureWarning):
        run_study(study, folder, jobs=1)
    return load_study(folder)


def rows_of(markdown):
    lines = [line[2:-2].split(" | ") for line in markdown.splitlines() if line.startswith("|")]
    return lines[0], {row[0].replace("\\", ""): row[1:] for row in lines[2:]}


def test_the_table_has_the_agents_in_the_order_given(outcome):
    head, rows = rows_of(outcome.to_markdown())
    assert head[1:3] == [r"A\&B: Sharpe", r"A\&B: Drawdown (%)"] and head[-1] == "Mean rank"
    names = ["performance-chaser", ODD.replace("\\", ""), "fails", "best-asset", "eg"]
    assert list(rows) == [*names, "equal-weight"]
    assert rows["eg"][:2] == ["–", "–"] and rows["fails"][2:] == ["failed", "failed", "–"]
    assert list(rows_of(outcome.to_markdown(agents=["eg", "fails"]))[1]) == ["eg", "fails"]


def test_a_cell_is_the_mean_and_its_error_over_seeds(outcome):
    own = outcome.results.query("agent == @ODD and market == 'A&B'").sharpe
    cell = rows_of(outcome.to_markdown())[1][ODD.replace("\\", "")][0]
    assert cell == f"**{own.mean():.3f}** ± {own.std() / np.sqrt(3):.3f}\\*"
    assert (
        rf"\textbf{{{own.mean():.3f}}}\,$\pm$\,{own.sem():.3f}\textsuperscript"
        in outcome.to_latex()
    )


def test_growth_and_wealth_are_those_of_the_ranking(outcome):
    rows = rows_of(outcome.to_markdown(["annual_growth", "final_wealth"], 3, [ODD], "A&B"))[1]
    growth, wealth, _ = (float(x.split()[0].strip("*\\")) for x in rows[ODD.replace("\\", "")])
    own = outcome.ranking("A&B").table.loc[ODD]
    assert (growth, wealth) == pytest.approx((100 * own.annual_growth, own.final_wealth), rel=1e-3)


def test_bold_is_the_best_that_saw_no_future(outcome):
    rows = rows_of(outcome.to_markdown(["max_drawdown", "annual_growth"], 4, markets="noise_2"))[1]
    table = outcome.ranking("noise_2").table
    assert table.annual_growth.idxmax() == "best-asset"
    honest = table.drop("best-asset")
    for column, best in enumerate([honest.max_drawdown.idxmin(), honest.annual_growth.idxmax()]):
        assert [x for x, row in rows.items() if "**" in row[column]] == [best.replace("\\", "")]
    assert len(rows["eg"]) == 3  # the Sharpe ratio is added, to carry the marks


def test_the_files_name_the_failed_runs_and_the_flags(outcome):
    for file, text in (("md", outcome.to_markdown()), ("tex", outcome.to_latex())):
        assert (outcome.folder / f"main_table.{file}").read_text() == text
        for said in ("Failed: fails (seed 1)", "best-asset (hindsight)", "riskless rate 0"):
            assert said in text


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"metrics": ["sharp"]}, "Did you mean 'sharpe'"),
        ({"digits": {"cvar": 1}}, "unknown metric in digits 'cvar'"),
        ({"digits": -1}, "digits"),
        ({"agents": ["pamrr"]}, "table.agents: unknown agent 'pamrr'"),
        ({"metric": []}, "Did you mean 'metrics'"),
    ],
)
def test_a_mistake_is_refused_before_the_run(tmp_path, table, cause):
    with pytest.raises(InputError, match=cause):
        run_study(Study(markets=["djia"], agents=["pamr"], table=table), tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_latex_compiles_it_and_the_names_stay_text(outcome, tmp_path):
    assert shutil.which("pdflatex"), "install TeX Live, as .ci/run does"
    packages = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    tables = outcome.to_latex() + outcome.ranking().to_latex()
    (tmp_path / "paper.tex").write_text(packages + tables + r"\end{document}", encoding="utf-8")
    command = "pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    assert (tmp_path / "paper.pdf").stat().st_size and "Overfull" not in done.stdout
