PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint docs fuzz cluster chaos benchmark environment jars

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[spark,connect,beam,graphframes,formats,show,dev]'
	touch $@

demo: $(VENV)/installed
	$(BIN)/pregel generate rmat --scale 16 --output build/demo.parquet --overwrite
	$(BIN)/pregel run pagerank build/demo.parquet --master 'local[*]'

test: $(VENV)/installed
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

docs: $(VENV)/installed
	$(BIN)/pip install --quiet --editable '.[docs]'
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --conf-dir docs . build/docs
	@echo Open build/docs/docs/index.html

# SEED and EXPRESSIONS make another run, as in `make fuzz SEED=5000`.
fuzz: $(VENV)/installed
	PYTHONHASHSEED=0 PYTHONPATH=tests $(BIN)/python -m fuzz.fuzzer --seed $(or $(SEED),0) \
		--expressions $(or $(EXPRESSIONS),$(if $(SHORT),1500,100000))

# Starts the test cluster, runs COMMAND or a shell beside it, and removes it.
cluster: $(VENV)/installed
	PATH=$(CURDIR)/$(BIN):$$PATH tests/cluster/inside $(BIN)/python tests/cluster/standalone.py $(COMMAND)

chaos: $(VENV)/installed
	tests/cluster/inside $(BIN)/python tests/cluster/chaos.py $(CHAOS) $(if $(SHORT),--faults 5 --tally build/chaos-short.jsonl)

# Runs the headline suites, or others, as in `make benchmark SUITES=details`.
benchmark: $(VENV)/installed jars
	$(BIN)/pip install --quiet --editable '.[benchmark]'
	$(BIN)/python -m compileall -q pregel_dataflow
	tests/cluster/inside $(BIN)/python -m benchmarks $(SUITES)

# For spark-submit's --archives. REQUIREMENTS adds what your own programs import.
environment:
	PYTHON=$(PYTHON) runners/pack_environment.sh build/environment.tar.gz $(REQUIREMENTS)

jars: build/jars/fetched

# `make test-NAME` runs the tests with that marker, and `make versions-NAME` runs tests on other versions of our libraries.
# With SHORT=1 each runs the short form that CI uses.
include tests/suites.mk
