PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
EXTRAS ?= dev
OLDEST ?= .venv-oldest

.PHONY: demo test test-oldest bench

demo: .venv/.installed
	$(BIN)/nvhcf demo

# EXTRAS=dev,baselines adds the tests of LightFM, which may need a C compiler.
test: .venv/.installed-$(EXTRAS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses=2 --dist=loadfile

# All the tests on the oldest Python, with the lower bounds of pyproject.toml as exact versions. It needs a C compiler.
# OLDEST may name an environment that has that Python and PyTorch already, such as conda's with a CPU build.
test-oldest: $(OLDEST)/.installed-oldest
	$(OLDEST)/bin/pytest

# DATA names folders of Parquet tables. Without it, the public data sets are downloaded.
bench: .venv/.installed-bench
	$(BIN)/python benchmarks/compare.py $(DATA)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable .
	touch $@

.venv/.installed-%: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable '.[$*]'
	touch $@

$(OLDEST)/bin/python:
	python3.11 -m venv $(OLDEST)

$(OLDEST)/.installed-oldest: pyproject.toml | $(OLDEST)/bin/python
	grep -oE '[a-z0-9-]+>=[0-9]+\.[0-9]+\.[0-9]+' pyproject.toml | sed 's/>=\(.*\)/==\1.*/' > $(OLDEST)/bounds.txt
	$(OLDEST)/bin/python -m pip install --quiet --constraint $(OLDEST)/bounds.txt --editable '.[dev,baselines]'
	touch $@
