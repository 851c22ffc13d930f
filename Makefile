BIN := .venv/bin
# uv finds or fetches the Python that .python-version names. Where there is no uv, any python3 installs one.
UV := $(or $(shell command -v uv),.uv/bin/uv)

.PHONY: demo test ui lint benchmark install lock docs

demo: install
	$(BIN)/odpipeline demo

# Two test processes already fill two cores, so BLAS gets no threads of its own.
test: install
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal

ui: install
	$(BIN)/odpipeline ui

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: install
	$(UV) pip install --quiet --python .venv --constraint requirements.lock --editable '.[benchmark]'
	$(BIN)/python -m benchmarks $(CASES)

install: .venv/.installed

# It starts outside the checkout, where a version manager would insist on .python-version.
.uv/bin/uv:
	cd / && python3 -m venv "$(CURDIR)/.uv"
	.uv/bin/python -m pip install --quiet uv

.venv/.installed: requirements.lock pyproject.toml .python-version | $(UV)
	$(UV) venv --quiet --clear .venv
	$(UV) pip install --quiet --python .venv --compile-bytecode --requirement requirements.lock --editable .
	$(BIN)/python -m compileall -q odpipeline
	touch $@

lock: | $(UV)
	$(UV) pip compile --quiet --upgrade --universal --no-header --no-annotate \
		--extra dev --extra dask --extra mqtt --extra s3 --output-file requirements.lock pyproject.toml

docs: install
	$(BIN)/python -m odpipeline.warehouse.reference > docs/tables.md
	$(BIN)/python -m odpipeline.settings.reference > docs/settings.md
