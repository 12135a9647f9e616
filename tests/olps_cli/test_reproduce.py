from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

from olps_baselines import PAMR
from olps_cli.reproduce import reproduce
from olps_gym import InputError

SECTOR_FUNDS = Path(__file__).parents[3] / "shared" / "data" / "sector_funds.csv"


def run(*arguments):
    app = typer.Typer()
    app.command()(reproduce)
    arguments = list(map(str, arguments))
    return CliRunner().invoke(app, arguments, catch_exceptions=False, env={"COLUMNS": "120"})


def invented_funds(path, last_day):
    dates = pd.bdate_range(end=last_day, periods=600, name="date")
    prices = np.exp(np.random.default_rng(0).normal(0, 0.01, (600, 5)).cumsum(axis=0))
    pd.DataFrame(50 * prices, dates, ["XLE", "XLF", "XLK", "XLP", "XLV"]).to_csv(path)
    return path


def test_it_prints_ours_theirs_and_the_source():
    result = run("--agents", "pamr,olmar", "--markets", "djia")
    assert result.exit_code == 0
    assert ["pamr", "on", "djia", "0.68005", "0.68", "+7.3e-05"] in [
        line.split()[:6] for line in result.output.splitlines()
    ]
    assert "Lai et al., JMLR 19(63) 2018, Table 3" in result.output
    assert "msci" not in result.output
    assert "8 within tolerance, 0 known misses, 0 failed" in result.output


def test_a_wrong_strategy_fails(monkeypatch):
    monkeypatch.setattr(PAMR, "update", lambda self, view: self.target)
    result = run("--agents", "pamr", "--markets", "djia")
    assert result.exit_code == 1
    assert result.output.count("FAILED") == 4


def test_a_known_miss_is_shown_with_its_cause():
    result = run("--agents", "anticor-2", "--markets", "djia,msci")
    assert result.exit_code == 0
    assert "last bit" in result.output
    assert "1 within tolerance, 1 known misses, 0 failed" in result.output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--agents", "pamrr"], "Did you mean 'pamr'"),
        (["--markets", "nasdaq"], "unknown market 'nasdaq'"),
        (["--agents", "tco-1"], "no reference figure for tco-1"),
        (["--agents", "bandit"], "--sector-funds"),
        (["--markets", "djia,sector-funds"], "--sector-funds"),
    ],
)
def test_a_choice_that_cannot_be_checked_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        run(*arguments)


def test_fund_prices_of_other_days_are_refused(tmp_path):
    with pytest.raises(InputError, match="2024-08-29 to 2026-08-28"):
        run("--sector-funds", invented_funds(tmp_path / "funds.csv", "2025-12-31"))


@pytest.mark.skipif(not SECTOR_FUNDS.exists(), reason="the sector funds' prices are not here")
def test_the_sector_experiment_takes_the_funds_in_any_order(tmp_path):
    pd.read_csv(SECTOR_FUNDS, index_col=0).sort_index(axis=1).to_csv(tmp_path / "funds.csv")
    result = run("--markets", "sector-funds", "--sector-funds", tmp_path / "funds.csv")
    assert result.exit_code == 0
    assert "1248.52" in result.output
    assert "34 within tolerance" in result.output
