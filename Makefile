PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Setuptools would warn about every editable install of a namespace package.
INSTALL := PYTHONWARNINGS=ignore $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
TYPING := build/typing/rholink

# The recipes read these from the environment, so that the shell never parses a user's path.
export DATA OUT

.PHONY: simulate test lint bench bench-full

simulate: $(VENV)/.has-rholink
	@$(BIN)/rholink simulate $${OUT:+--out "$$OUT"} $${DATA:+-- "$$DATA"}

test: $(VENV)/.has-test $(VENV)/.has-cluster
	$(BIN)/pytest

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@mkdir -p $(TYPING)
	@for part in classical hardware pipelines quantum; do ln -sfn ../../../$$part $(TYPING)/$$part; done
	$(BIN)/mypy -p rholink
	PYTHONPATH=build/typing $(BIN)/lint-imports

bench: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks quick

bench-full: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks full

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-rholink: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing rholink into $(VENV). The first time takes a few minutes."
	@$(INSTALL) .
	@touch $@

$(VENV)/.has-%: $(VENV)/.has-rholink
	$(INSTALL) ".[$*]"
	@touch $@
