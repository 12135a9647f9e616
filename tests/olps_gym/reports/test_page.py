import io
import os
import re
import shutil
import subprocess

import pandas as pd
import pytest

import olps_baselines
from olps_gym import Market, backtest, synthetic
from olps_gym.comparison.contest import Contest
from olps_gym.comparison.entry import Entry
from olps_gym.reports import escaping, tables
from olps_gym.reports.page import page

MARKUP = "</script><img src=x><b>50% & $x_1$|"


@pytest.fixture(scope="module")
def contest():
    relatives = synthetic.noise(60, 2).relatives.set_axis([MARKUP, "=1+1"], axis=1)
    market = Market.from_relatives(relatives, name=MARKUP)
    entries = [
        Entry(name, [[backtest(olps_baselines.make(kind), market)]])
        for name, kind in ((MARKUP, "pamr"), ("=cmd()", "equal-weight"), ("best", "best-asset"))
    ]
    return Contest.judge(MARKUP, entries, entries[1], folds=[[0, 30]])


def test_the_page_is_self_contained_and_names_stay_text(contest):
    html = page(MARKUP, [contest], [MARKUP])
    assert "<img src=x>" not in html
    ours = re.sub(r"<script>.*?</script>", "", html, flags=re.DOTALL)
    assert all(
        link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="(.*?)"', ours)
    )
    assert ours.index("No evidence") < ours.index("best (hindsight)") < ours.index("Wealth from")
    assert "floor 5%, cost 0.1%" in ours
    assert "Rank by fold" in ours


@pytest.mark.slow
@pytest.mark.skipif(shutil.which("chromium") is None, reason="needs Chromium")
def test_a_browser_draws_every_chart(contest, tmp_path):
    file = tmp_path / "report.html"
    file.write_text(page("test", [contest]), encoding="utf-8")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *flags, f"--user-data-dir={tmp_path}", "--dump-dom", file.as_uri()]
    drawn = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    assert len(re.findall(r'data-figure="\w+"[^>]*js-plotly-plot', drawn)) == 4
    assert re.search(r'class="legendtext"[^>]*>&lt;/script&gt;&lt;img src=x&gt;', drawn)


def test_names_stay_text_in_latex_and_markdown(contest):
    assert r"\textless{}b\textgreater{}50\% \& \$x\_1\$\textbar{}" in tables.latex(contest)
    assert r"\<b\>50% \& \$x\_1\$\|" in tables.markdown(contest)


def test_csv_cells_cannot_be_formulas_and_numbers_stay_numbers():
    table = pd.DataFrame({"=a": ["=1+1", " @x", "-y", "a\r=b"], "n": [-1.5, 2, 3, 4]})
    read = pd.read_csv(io.StringIO(escaping.csv(table)))
    assert read.to_dict("list") == {"'=a": ["'=1+1", "' @x", "'-y", "a =b"], "n": [-1.5, 2, 3, 4]}
