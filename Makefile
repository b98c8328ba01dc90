PYTHON ?= python3.15
BIN := .venv/bin

.PHONY: build demo test lint

demo: .venv/installed
	$(BIN)/filterd demo

build: .venv/installed-dev
	$(BIN)/python hatch_build.py
	$(BIN)/python -m compileall -q filterd testkit

test: build
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed
