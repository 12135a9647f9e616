import os
import subprocess
import sys

IMPORT = "from olps_gym.compiling import compiled\n"


def test_the_cache_is_used_until_a_callee_in_another_file_changes(tmp_path):
    package = tmp_path / "mine"
    package.mkdir()
    (package / "__init__.py").write_text(
        f"{IMPORT}from mine.callee import inner\n@compiled\ndef outer(): return inner()"
    )

    def answer_and_cache_hits(value):
        (package / "callee.py").write_text(f"{IMPORT}@compiled\ndef inner(): return {value}")
        script = "from mine import outer; print(outer(), len(outer.stats.cache_hits))"
        command = [sys.executable, "-B", "-c", script]
        return subprocess.check_output(command, cwd=tmp_path, text=True).split()

    assert [answer_and_cache_hits(value) for value in (1, 1, 2)] == [
        ["1", "0"],
        ["1", "1"],
        ["2", "0"],
    ]


def test_it_runs_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "mine.py").write_text(f"{IMPORT}@compiled\ndef seven(): return 7")
    (tmp_path / "__pycache__").touch()  # files in the place of folders stop even root
    nowhere = str(tmp_path / "__pycache__" / "home")
    environment = os.environ | {"HOME": nowhere, "XDG_CACHE_HOME": nowhere, "NUMBA_CACHE_DIR": ""}
    script = "import mine; print(mine.seven(), mine.seven.stats.cache_path)"
    command = [sys.executable, "-B", "-c", script]
    assert subprocess.check_output(command, cwd=tmp_path, env=environment).split() == [
        b"7",
        b"None",
    ]
