import io
import os
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import olps_baselines
from olps_gym import Market, backtest, compare, load_market, synthetic
from olps_gym.comparison.runs import AgentRuns
from olps_gym.ranking import Ranking
from olps_gym.reports import charts, escaping, tables
from olps_gym.reports.page import page

MARKUP = "</script><img src=x><b>50% & $x_1$|"


@pytest.fixture(scope="module")
def ranking():
    relatives = synthetic.noise(60, 2).relatives.set_axis([MARKUP, "=1+1"], axis=1)
    market = Market.from_relatives(relatives, name=MARKUP)
    agents = {MARKUP: "pamr", "=cmd()": "equal-weight", "best": "best-asset"}
    return replace(compare(agents, market, test_from=0), folds=[[0, 30]])


def test_the_page_is_self_contained_and_names_stay_text(ranking):
    html = page(MARKUP, [ranking], [MARKUP])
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
def test_a_browser_draws_every_chart(ranking, tmp_path):
    file = tmp_path / "report.html"
    file.write_text(page("test", [ranking]), encoding="utf-8")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *flags, f"--user-data-dir={tmp_path}", "--dump-dom", file.as_uri()]
    drawn = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    assert len(re.findall(r'data-figure="\w+"[^>]*js-plotly-plot', drawn)) == 4
    assert re.search(r'class="legendtext"[^>]*>&lt;/script&gt;&lt;img src=x&gt;', drawn)


def test_names_stay_text_in_latex_and_markdown(ranking):
    assert r"\textless{}b\textgreater{}50\% \& \$x\_1\$\textbar{}" in tables.latex(ranking)
    assert r"\<b\>50% \& \$x\_1\$\|" in tables.markdown(ranking)


def test_csv_cells_cannot_be_formulas_and_numbers_stay_numbers():
    table = pd.DataFrame({"=a": ["=1+1", " @x", "-y", "a\r=b"], "n": [-1.5, 2, 3, 4]})
    read = pd.read_csv(io.StringIO(escaping.csv(table)))
    assert read.to_dict("list") == {"'=a": ["'=1+1", "' @x", "'-y", "a =b"], "n": [-1.5, 2, 3, 4]}


def curve(ranking, chart, name):
    trace = next(t for t in charts.figures(ranking)[chart]["data"] if t["name"] == name)
    return pd.Series(trace["y"], pd.to_datetime(trace["x"]))


def test_every_plotted_value_is_true_for_its_date():
    ranking = compare(["pamr"], "sectors")
    wealth = ranking.results["pamr"][0].wealth
    drawdown = wealth / wealth.cummax().clip(lower=1) - 1
    for chart, ledger in (("wealth", 1000 * wealth), ("drawdown", drawdown)):
        drawn = curve(ranking, chart, "pamr")[1:]
        np.testing.assert_allclose(drawn, ledger[drawn.index], rtol=1e-7, atol=1e-12)
    assert drawn.min() == pytest.approx(drawdown.min())


def test_a_curve_of_many_seeds_and_offsets_ends_at_its_tables_value():
    markets = [load_market("sectors")[:900].resample(3, offset) for offset in range(3)]

    def runs(name, agents):
        return AgentRuns(name, {k: [backtest(a, m) for m in markets] for k, a in enumerate(agents)})

    olmar = runs("olmar", [olps_baselines.OLMAR(window) for window in (2, 3, 5, 9, 20)])
    equal = runs("equal", [olps_baselines.EqualWeight()])
    ranking = Ranking([olmar, equal], equal, [[0]] * 3, [0, 1, 2])
    for name, wealth in ranking.table.final_wealth.items():
        assert curve(ranking, "wealth", name).iloc[-1] == pytest.approx(1000 * wealth)


def test_amounts_beyond_a_float_and_below_a_cent():
    ranking = compare(["pamr", "buy-and-hold"], synthetic.alternating(4000), test_from=0, floor=0)
    result, cells = ranking.results["pamr"][0], tables.cells(ranking)
    exponent = int(np.log10(result.growth).sum())
    assert exponent > 308
    assert re.fullmatch(rf"\$[\d.]+e\+{exponent + 3}", cells["From $1,000"][0])
    assert f"e+{exponent}" in repr(result)
    assert cells["Fees"][1] == tables.dollars(np.log(1e-19)) == "$0"
    assert "inf" not in tables.markdown(ranking)
    assert "pamr" in page("huge", [ranking])
