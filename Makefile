PYTHON ?= python3
VENDOR ?= nvidia
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint requirements.lock

.PHONY: demo test test-cluster lint wheel-check gpu-check bench lock

demo: .venv/.base
	$(BIN)/tokendyno demo

test: export PYTHONDONTWRITEBYTECODE =
test: .venv/.dev
	$(BIN)/python -m compileall -q src
	$(BIN)/python -m pytest -q -m alone
	$(BIN)/python -m pytest -q -m "not alone and not cluster" --numprocesses 4 --dist worksteal

test-cluster: .venv/.dev
	$(BIN)/python -m pytest -q -m cluster

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

wheel-check:
	PYTHON=$(PYTHON) .ci/wheel-check

gpu-check: .venv/.base
	$(INSTALL) --editable '.[$(VENDOR)]'
	$(BIN)/python examples/gpu-check/check.py $(VENDOR)

bench: .venv/.base
	$(BIN)/python -m compileall -q src
	$(BIN)/python benchmarks/client.py

lock:
	uv pip compile --quiet pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate --output-file requirements.lock

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/.dev: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	touch $@ .venv/.base
