PYTHON ?= python3
BIN := .venv/bin
# The markets of finance-v1 that an agent can play without selling short.
LONG_ONLY := merton,volatility,timing,rotation,followers,pairs

.PHONY: run test test-slow test-integrations test-lowest lint docs speed learning leaderboard

run: .venv/installed
	$(BIN)/olps-gym benchmark

test: .venv/installed
	$(BIN)/pytest -n auto -m "not slow and not integration"

test-slow: .venv/installed
	$(BIN)/pytest -n auto -m slow

test-integrations: .venv/installed .venv-integrations/installed
	.venv-integrations/bin/pytest -m "integration or portable" tests/examples tests/olps_gym \
		tests/olps_agents/test_jax_env.py tests/test_docs.py --ignore tests/olps_gym/reports

test-lowest: .venv-lowest/installed
	.venv-lowest/bin/pytest -n auto -m "not slow and not integration"

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed
	$(BIN)/mkdocs build

speed: .venv/installed .venv-peers/installed .venv-integrations/installed
	$(BIN)/python scripts/speed.py --peers .venv-peers/bin/python
	$(BIN)/python scripts/speed_solvers.py
	$(BIN)/python scripts/speed_account.py
	$(BIN)/python scripts/speed_suite.py
	taskset -c 0 .venv-integrations/bin/python scripts/speed_arrays.py

learning: .venv/installed
	$(BIN)/python scripts/learning.py

leaderboard: .venv/installed
	$(BIN)/olps-gym leaderboard leaderboard/core-v1 --page docs/leaderboard.md
	$(BIN)/olps-gym leaderboard leaderboard/finance-v1 --page docs/leaderboard-finance.md
	$(BIN)/olps-gym leaderboard leaderboard/finance-v1 --page docs/leaderboard-finance.md \
		--marker markets --tasks $(LONG_ONLY),hedged,characteristics
	$(BIN)/olps-gym leaderboard leaderboard/finance-v1 --page docs/leaderboard-finance.md \
		--marker long-only --tasks $(LONG_ONLY)

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	touch $@

# Every dependency at its lower bound. On Linux, that torch brings gigabytes of CUDA libraries.
# The comparisons with skfolio are left to `make test`: those of its releases that fit are too old.
.venv-lowest/installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(PYTHON) scripts/lower_bounds.py > $(@D)/bounds.txt
	$(@D)/bin/pip install -q -c $(@D)/bounds.txt -e '.[dask,yahoo,tensorboard]' \
		hypothesis playwright pytest pytest-xdist sb3-contrib
	touch $@

# Tianshou needs pandas 2, and RLlib's users are held to gymnasium 1.2.2.
.venv-integrations/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install -q -c constraints.txt -e '.[jax]' gymnasium==1.2.2 pandas==2.3.3 \
		'torchrl==0.15.*' 'tianshou==2.1.*' 'skrl==2.1.*' rl-zoo3 'minari[create,hdf5]' \
		'rejax==0.1.*' sbx-rl pytest hypothesis
	touch $@

.venv-peers/installed: constraints.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install -q -c constraints.txt torch universal-portfolios==0.4.17 six pandas==2.3.3 \
		gym gymnasium exchange_calendars pandas_market_calendars quantstats torch-geometric \
		cvxportfolio==1.5.1
	$(@D)/bin/pip install -q --no-deps tradingenv==0.1.3 rlportfolio==0.3.0
	touch $@
