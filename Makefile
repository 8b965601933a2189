PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-slow lint

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[spark,connect,beam,dev]'
	touch $@

demo: $(VENV)/installed
	$(BIN)/pregel generate rmat --scale 16 --output build/demo.parquet --overwrite
	$(BIN)/pregel run pagerank build/demo.parquet --master 'local[*]'

test: $(VENV)/installed
	$(BIN)/pytest

test-slow: $(VENV)/installed
	$(BIN)/pytest -m slow

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
