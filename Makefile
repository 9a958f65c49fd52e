# Each target does its own set-up, all of it inside .venv and .tools.
PYTHON ?= python3
WORKERS ?= 4
BIN := .venv/bin
BENCHMARKS := speed fleet accuracy agents load replay pages watch
export PATH := $(CURDIR)/$(BIN):$(PATH):$(CURDIR)/.tools/bin
export LD_LIBRARY_PATH := $(if $(LD_LIBRARY_PATH),$(LD_LIBRARY_PATH):)$(CURDIR)/.tools/lib

.PHONY: demo test lint faults live bench $(BENCHMARKS) lock tools
.NOTPARALLEL:

demo: .venv/requirements.done
	@scripts/fetch-tools prometheus promtool alertmanager || echo "Carrying on without them."
	$(BIN)/burnbot demo

# Two of the workers mostly wait on the real clock. The tests start burnbot some 200 times,
# and without bytecode each start would compile it.
test: tools
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses=$(WORKERS) --dist=loadgroup --no-loadscope-reorder $(ARGS)

lint: .venv/requirements-dev.done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

faults: tools
	$(BIN)/pytest tests/system/faults --full $(ARGS)

bench: $(BENCHMARKS)

live $(BENCHMARKS): tools
	$(BIN)/python -m benchmarks.$@ $(ARGS)

tools: .venv/requirements-dev.done
	@scripts/fetch-tools prometheus promtool alertmanager victoria-metrics postgresql chromium

# Needs uv. ARGS=--upgrade moves to the newest releases.
lock: COMPILE := uv pip compile pyproject.toml --quiet --universal --python-version=3.11 --no-annotate --no-header
lock:
	$(COMPILE) --extra=dev --output-file=requirements-dev.lock $(ARGS)
	$(COMPILE) --constraint=requirements-dev.lock --output-file=requirements.lock

.venv/%.done: %.lock pyproject.toml | $(BIN)/pip
	@echo "Installing $< into .venv"
	@$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --requirement=$< --editable=.
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv --clear .venv
