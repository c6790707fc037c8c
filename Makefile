PYTHON ?= python3
BIN := .venv/bin

.PHONY: audit test lint bench claims

audit: .venv/installed
	$(BIN)/pytest scenarios/ $(ARGS)

test: .venv/installed
	$(BIN)/pytest tests $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/installed
	$(BIN)/pytest tests/benchmarks --benchmark-only $(ARGS)

# Keeps the page's introduction, and writes its sections again from the result files.
claims: .venv/installed
	{ sed '/^## /,$$d' docs/claims.md && $(BIN)/leakbench claims leaderboard/results; } > docs/claims.new
	mv docs/claims.new docs/claims.md

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e ".[dev,retrain]"
	touch $@
