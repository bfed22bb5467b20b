PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet
TORCH := torch==2.13.0

.PHONY: demo setup test lint

demo: $(VENV)/.base
	$(BIN)/sts dedup --input examples/support.csv --overwrite

setup: $(VENV)/.dev

test: $(VENV)/.dev
	$(BIN)/python -m pytest $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/python
	$(PIP) --editable .
	@touch $@

# On Linux, PyPI's torch brings several GB of CUDA, so the CPU build goes in first.
$(VENV)/.dev: pyproject.toml | $(BIN)/python
ifeq ($(shell uname -s),Linux)
	$(PIP) "$(TORCH)+cpu" 2>/dev/null || $(PIP) "$(TORCH)" --index-url https://download.pytorch.org/whl/cpu
endif
	$(PIP) --editable ".[dev]"
	@touch $@ $(VENV)/.base
