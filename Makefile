PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# imbalanced-learn requires an older scikit-learn, so its tests run in a separate environment.
PEER_VENV := $(VENV)/peer
BENCH_PYTHON ?= python3.14
TIER ?= quick

# The version check applies to the virtual environment's Python if it exists, else to PYTHON.
ACTIVE_PYTHON = $(or $(wildcard $(BIN)/python),$(PYTHON))
IS_PYTHON_SUPPORTED = $(shell $(ACTIVE_PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15))' 2>/dev/null && echo yes)
ifeq ($(IS_PYTHON_SUPPORTED),)
$(error resample needs Python 3.15 or later, but $(ACTIVE_PYTHON) is older or missing. Remove $(VENV), and run make PYTHON=python3.15)
endif

.PHONY: demo test test-with-imblearn test-without-imblearn lint bench quality docs samples wheel-check
.DELETE_ON_ERROR:

demo: $(VENV)/.product
	@mkdir -p out
	$(BIN)/resample smote+enn sample_data/customers.csv -t churned -o out/train.csv

test: $(VENV)/.dev $(PEER_VENV)/.peer
	$(MAKE) --no-print-directory --jobs 2 test-with-imblearn test-without-imblearn

test-with-imblearn:
	$(PEER_VENV)/bin/python -m pytest -q tests/with_imblearn

test-without-imblearn:
	$(BIN)/python -m pytest -q -n auto --dist loadgroup

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict resample_cli

# TIER=full runs every job, ONLY=enn selects jobs by name, and TABLES="a.csv:Class" adds a table.
bench: $(VENV)/.dev $(VENV)/bench/.bench
	$(BIN)/python benchmarks/run.py --tier $(TIER) $(addprefix --only=,$(ONLY)) \
		$(addprefix --table=,$(TABLES))

# Measures model scores after resampling, label error detection and role inference.
# TABLES="a.csv:Class" adds a table, and OPTIONS="--model forest" is passed to quality.py.
quality: $(VENV)/.dev
	$(BIN)/python benchmarks/quality.py $(addprefix --table=,$(TABLES)) $(OPTIONS)
	$(BIN)/python -m pip install -q --group quality
	$(BIN)/python benchmarks/wrong_labels.py $(addprefix --table=,$(TABLES))
	$(BIN)/python benchmarks/sweep.py

docs: $(VENV)/.product
	$(BIN)/python docs/make_reference.py > docs/reference.md

samples: $(VENV)/.product
	$(BIN)/python sample_data/make.py

wheel-check:
	PYTHON=$(PYTHON) bash .ci/check-wheel

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Each stamp file records that an environment's dependencies match pyproject.toml.
$(VENV)/.product: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	@touch $@ $(VENV)/.product

$(PEER_VENV)/.peer: pyproject.toml | $(BIN)/python
	$(BIN)/python -m venv $(PEER_VENV)
	$(PEER_VENV)/bin/python -m pip install --quiet --editable '.[peer]'
	@touch $@

$(VENV)/bench/.bench: pyproject.toml | $(BIN)/python
	$(BENCH_PYTHON) -m venv $(VENV)/bench
	$(VENV)/bench/bin/python -m pip install --quiet --group bench
	@touch $@
