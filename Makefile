PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test docs lint install bench gpu

run: $(VENV)/installed
	$(BIN)/pointop train --processor mno --pretrainer occ-vae

test: $(VENV)/installed-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

# Runs every command in the manual, at a small size.
docs: $(VENV)/installed-dev
	$(BIN)/pytest -m docs --numprocesses auto --maxprocesses 4 --dist worksteal

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(VENV)/installed

bench: $(VENV)/installed
	$(BIN)/python benchmarks/run.py

# Fails at once without a GPU, where the CUDA tests would all skip.
gpu: $(VENV)/installed-dev
	$(BIN)/python -c 'import sys, torch; sys.exit(not torch.cuda.is_available() and "torch finds no GPU")'
	$(BIN)/pytest -m cuda
	$(BIN)/python benchmarks/run.py --device cuda

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "pointop needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml setup.py | $(BIN)/python
	$(BIN)/python -m pip install --editable .
	touch $@

$(VENV)/installed-dev: pyproject.toml setup.py | $(BIN)/python
	$(BIN)/python -m pip install --editable '.[dev]'
	touch $@ $(VENV)/installed
