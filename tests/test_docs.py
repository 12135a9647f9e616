"""The examples of the README and the manual run in order, page by page, in an empty folder.

- A block whose first line is a comment such as `# mine.toml` is saved under that name.
- Other `python` blocks run, as one program.
- In `sh` blocks the `olps-gym` commands run, except those whose comment tells the reader of
  minutes or hours, or of what the command `needs`. Their flags are still checked.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import olps_agents
import olps_gym.studies
from olps_cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MARKS = {"README.md": (), "jax.md": pytest.mark.integration}
FILE_NAME = re.compile(r"# (\w+\.(?:py|toml))\n")
LEFT_OUT = re.compile(r"#.*\b(minutes?|hours?|needs)\b")


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def commands(block):
    return re.findall(r"^olps-gym .*", block.replace("\\\n", " "), re.M)


def statements(page):
    """Yield the page's examples as Python."""
    for language, block in blocks(page):
        if named := FILE_NAME.match(block):
            yield f"__import__('pathlib').Path({named[1]!r}).write_text({block!r}, 'utf-8')"
        elif language == "python":
            yield block
        elif language == "sh":
            for command in commands(block):
                if not LEFT_OUT.search(command):
                    yield f"__import__('subprocess').run({command!r}, shell=True, check=True)"


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=MARKS.get(page.name, pytest.mark.slow))
        for page in PAGES
        if any(statements(page))
    ],
)
def test_examples_run(page, tmp_path):
    script = tmp_path / "example.py"
    script.write_text("\n".join(statements(page)), encoding="utf-8")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        [sys.executable, script],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
        timeout=1800,
    )
    print(done.stdout)
    assert done.returncode == 0, done.stderr
    if page.name == "tutorial.md":
        table = (tmp_path / "table.tex").read_text(encoding="utf-8")
        assert "Ours &" in table and "DeepTrader &" in table and "failed" not in table
        assert (tmp_path / "wealth.pdf").read_bytes().startswith(b"%PDF")
        for promised in ("report.html", "main_table.tex", "figures", "manifest.json"):
            assert (tmp_path / "runs/paper" / promised).exists()


@pytest.mark.parametrize(
    "command",
    [line for page in PAGES for _, block in blocks(page) for line in commands(block)],
)
def test_commands_have_the_flags_shown(command):
    _, name, *arguments = shlex.split(command, comments=True)
    typer.main.get_command(app).commands[name].make_context(name, arguments)


@pytest.mark.parametrize("package", [olps_gym, olps_gym.studies, olps_gym.suite, olps_agents])
def test_the_reference_has_every_public_name(package):
    lines = (ROOT / "docs/reference.md").read_text(encoding="utf-8").splitlines()
    assert [name for name in package.__all__ if f"::: {package.__name__}.{name}" not in lines] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
