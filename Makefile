PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALLED := .venv/.installed
PEERS := .venv-peers/.installed

.PHONY: run ui test test-slow test-cluster lint bench device-check

run: $(INSTALLED)
	$(BIN)/uats run demo

ui: $(INSTALLED)
	$(BIN)/uats ui

test: $(INSTALLED)
	$(BIN)/python -m compileall -q uats_pipeline
	$(BIN)/pytest -n 2 --dist worksteal -m "not slow"

test-slow: $(INSTALLED)
	$(BIN)/pytest -n 2 --dist worksteal -m slow

test-cluster: $(INSTALLED)
	$(BIN)/pytest -n 2 --dist worksteal tests/cluster/test_cluster.py

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED) $(PEERS)
	$(BIN)/python -m benchmarks.calibration_speed
	$(BIN)/python -m benchmarks.agreement
	$(BIN)/python -m benchmarks.marks
	$(BIN)/python -m benchmarks.testing_speed
	$(BIN)/python -m benchmarks.features
	$(BIN)/python -m benchmarks.bank_page
	$(BIN)/python -m benchmarks.interfaces
	$(BIN)/python -m benchmarks.ingest_speed
	$(BIN)/python -m benchmarks.review_alarms
	$(BIN)/python -m benchmarks.designs
	$(BIN)/python -m benchmarks.small_exams
	$(BIN)/python -m benchmarks.promotion
	$(BIN)/python -m benchmarks.retraining 500

device-check: $(INSTALLED)
	$(BIN)/python -m uats_pipeline.device_check

$(INSTALLED): pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev,cluster]"
	touch $@

$(PEERS): benchmarks/peers/requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --requirement $<
	touch $@
