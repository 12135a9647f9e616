from pathlib import Path

import markdown
import pytest

from olps_cli.app import main
from olps_gym.suite import tasks
from olps_gym.suite.card import Card, load
from olps_gym.suite.runs import Run

START, END = "<!-- leaderboard: start -->", "<!-- leaderboard: end -->"
PAGE = f"# Leaderboard\n\n{START}\nstale\n{END}\n\nHow to enter.\n"


def card_of(agent, score, **facts):
    fixed = {"error": 0.01, "budget": 9000, "steps": 8000, "seconds": 59, "test_seconds": 1}
    runs = [
        Run(suite="core-v1", agent=agent, task=task.name, seed=0, score=score, **fixed)
        for task in tasks()
    ]
    return Card(runs).entry(agent, **facts)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    card_of("ppo", 0.7, command="olps-gym suite --agents ppo", rerun=True).write("cards/ppo.json")
    card_of("pamr", 0.1).write("cards/pamr.json")
    Path("board.md").write_text(PAGE)

    def run(line):
        with pytest.raises(SystemExit) as stop:
            main(["leaderboard", *line.split()])
        return stop.value.code, *capsys.readouterr()

    return run


def test_files_saved_folders_and_folders_of_cards_are_joined(run):
    card_of("saved", 0.9).save("saved", figures=False)
    card_of("loose", 0.3).write("loose.json")
    status, printed, _ = run("cards saved loose.json cards/ppo.json --out all")
    rows = [line.split()[:3] for line in printed.splitlines()]
    assert status == 0 and ["1", "saved", "0.90"] in rows and ["4", "pamr", "0.10"] in rows
    assert list(load("all").score.index) == ["saved", "ppo", "loose", "pamr"]


def test_only_the_marked_part_of_a_page_is_rewritten_and_names_stay_text(run):
    name = f"<img src=x>|{END}"
    card_of(name, 0.2, about="*Mine* & $5", command="a `b` | c > d").write("cards/other.json")
    assert run("cards --page board.md")[0] == 0
    text = Path("board.md").read_text()
    assert text.startswith(f"# Leaderboard\n\n{START}") and text.endswith(PAGE.split("stale")[1])
    assert "stale" not in text and "| 1 | ppo | 0.70 |" in text
    assert "| 1 | 8,000 | 10 min | yes |" in text
    html = markdown.markdown(text, extensions=["tables"])
    assert html.count("<img") == 1 and 'src="board.png"' in html and "\\" not in html
    assert "<code>a `b` | c &gt; d</code>" in html and "<em>" not in html
    assert Path("board.png").read_bytes().startswith(b"\x89PNG")
    assert run("cards --page board.md")[0] == 0 and Path("board.md").read_text() == text


def test_a_subset_goes_between_markers_of_its_own_and_says_who_knew_its_tasks(run):
    card_of("fitted", 0.9, known_tasks=["wide", "late"]).write("cards/fitted.json")
    card_of("fresh", 0.8, known_tasks=[]).write("cards/fresh.json")
    Path("board.md").write_text(PAGE + "<!-- some: start -->\n<!-- some: end -->\n")
    assert run("cards --page board.md")[0] == 0
    assert run("cards --page board.md --tasks late,wide --marker some")[0] == 0
    whole, some = Path("board.md").read_text().split("<!-- some: start -->")
    assert "| 1 | fitted | 0.90 | 2 of 10 |" in whole and "| ppo | 0.70 | not stated |" in whole
    assert "| Agent | Subset score | Knew the tasks | wide | late |" in some
    assert "| fitted | 0.90 | yes |" in some and "| fresh | 0.80 | no |" in some


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("cards missing.json", "cannot read the card missing.json"),
        ("empty", "empty holds no cards"),
        ("cards again.json", "more than one card has 'ppo'"),
        ("cards --tasks lat", "unknown task 'lat'"),
        ("failed.json", "have no runs"),
        ("cards --out cards", "choose another --out"),
        ("cards --out all --page missing.md", "cannot read the page"),
        ("cards --out all --page reversed.md", "once each"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(run, line, cause):
    Path("empty").mkdir()
    Path("reversed.md").write_text(f"{END}\n{START}\n")
    card_of("ppo", 0.5).write("again.json")
    Card([], failures=["boom"]).write("failed.json")
    before = set(Path().rglob("*"))
    status, _, message = run(line)
    assert status == 2 and cause in message and set(Path().rglob("*")) == before
