# Each target sets up .venv first, from the pins in constraints.txt.

# h5py, which copernicusmarine needs, has no build for a later Python than this file names.
PYTHON ?= python$(shell cat .python-version)
ARGS ?= --region kuroshio --density 0.5
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: forecast test lint docs

forecast: .venv/installed
	$(BIN)/geodino forecast $(ARGS)

test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy

docs: .venv/installed-dev
	$(BIN)/python -m sphinx --quiet --fail-on-warning --fresh-env docs build/docs

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) -e .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) -e ".[dev]"
	@touch $@ .venv/installed

$(BIN)/pip:
	$(PYTHON) -m venv .venv
