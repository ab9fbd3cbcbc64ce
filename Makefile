# Every target sets up what it needs. Kafka needs java and mvn; docs/internals/development.md lists what the tests need.
PYTHON ?= python3
BIN := .venv/bin
# The tests wait for servers much of the time, so four processes keep two cores busy.
PYTEST := $(BIN)/pytest --numprocesses 4 --dist loadfile --no-loadscope-reorder

.PHONY: demo test test-all lint format bench chaos debezium lock install

demo: install
	$(BIN)/scorestream demo

test: lint
	$(PYTEST) -m 'not slow' $(ARGS)

test-all: lint
	$(PYTEST) $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

format: install
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

bench: install
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --constraint requirements.lock chdb
	$(BIN)/python -m benchmarks $(ARGS)

chaos: install
	$(BIN)/python -m tests.chaos $(ARGS)

debezium: install
	$(BIN)/python -m tests.debezium $(ARGS)

lock: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate --extra bench pyproject.toml -o requirements.lock

install: .venv/installed

.venv/installed: $(BIN)/uv pyproject.toml requirements.lock
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --constraint requirements.lock -e '.[dev]'
	touch $@

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
