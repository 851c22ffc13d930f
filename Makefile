PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test ui lint benchmark install lock docs

demo: install
	$(BIN)/odpipeline demo

test: install
	$(BIN)/pytest --numprocesses 2 --dist worksteal

ui: install
	$(BIN)/odpipeline ui

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: install
	$(BIN)/python -m pip install --quiet --constraint requirements.lock --editable '.[benchmark]'
	$(BIN)/python -m benchmarks $(CASES)

install: .venv/.installed

# uv comes from PyPI into the environment: it installs the lock file several times as fast as pip.
.venv/.installed: requirements.lock pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --python .venv --compile-bytecode --requirement requirements.lock --editable .
	$(BIN)/python -m compileall -q odpipeline
	touch $@

lock:
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--extra dev --extra dask --extra mqtt --output-file requirements.lock pyproject.toml

docs: install
	$(BIN)/python -m odpipeline.warehouse.reference > docs/tables.md
