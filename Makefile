PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet
INSTALL ?= $(PIP)
TORCH := torch==2.13.0

.PHONY: demo setup test lint check

demo: $(VENV)/.base
	$(BIN)/sts dedup --input examples/support.csv --overwrite

setup: $(VENV)/.dev

test: $(VENV)/.dev
	$(BIN)/python -m pytest $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# What a user's rows depend on most: the rules, the promises, stored data, and search.
check: lint
	$(BIN)/python -m pytest --quiet --numprocesses auto tests/test_layout.py tests/release tests/match/test_wording.py \
		tests/match/test_overlap.py tests/pipeline/test_case_files.py tests/pipeline/test_promises.py \
		tests/pipeline/test_constraints.py tests/state/test_fixtures.py tests/search/test_ranking.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/python
	$(PIP) --editable .
	@touch $@

# On Linux, PyPI's torch brings several GB of CUDA, so the CPU build goes in first.
$(VENV)/.dev: pyproject.toml | $(BIN)/python
ifeq ($(shell uname -s),Linux)
	$(PIP) --no-deps "$(TORCH)+cpu" 2>/dev/null || $(PIP) --no-deps "$(TORCH)" --index-url https://download.pytorch.org/whl/cpu
endif
	$(INSTALL) --editable ".[dev]"
	@touch $@ $(VENV)/.base
