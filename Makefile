BIN := .venv/bin
# Tools and peers have their own environment. They bring pandas, which Pandera would load in every run.
DEV := .venv-dev/bin
# uv finds or fetches the Python that .python-version names. Where there is no uv, any python3 installs one.
UV := $(or $(shell command -v uv),.uv/bin/uv)

.PHONY: demo test ui lint benchmark install tools lock docs

demo: install
	$(BIN)/odpipeline demo

# Two test processes already fill two cores, so BLAS gets no threads of its own.
test: install tools
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(DEV)/pytest --numprocesses 2 --dist worksteal

ui: install
	$(BIN)/odpipeline ui

lint: tools
	$(DEV)/ruff check
	$(DEV)/ruff format --check
	$(DEV)/mypy
	$(DEV)/lint-imports

benchmark: install tools
	$(UV) pip install --quiet --python .venv-dev --constraint requirements.lock --editable '.[benchmark]'
	$(DEV)/python -m benchmarks --python $(BIN)/python $(CASES)

install: .venv/.installed

tools: .venv-dev/.installed

# It starts outside the checkout, where a version manager would insist on .python-version.
.uv/bin/uv:
	cd / && python3 -m venv "$(CURDIR)/.uv"
	.uv/bin/python -m pip install --quiet uv

.venv/.installed: EXTRAS := dask,mqtt,s3
.venv-dev/.installed: EXTRAS := dask,mqtt,s3,dev
.venv/.installed .venv-dev/.installed: requirements.lock pyproject.toml .python-version | $(UV)
	$(UV) venv --quiet --clear $(@D)
	$(UV) pip install --quiet --python $(@D) --compile-bytecode --constraint requirements.lock --editable '.[$(EXTRAS)]'
	$(@D)/bin/python -m compileall -q odpipeline
	touch $@

lock: | $(UV)
	$(UV) pip compile --quiet --upgrade --universal --no-header --no-annotate \
		--extra dev --extra dask --extra mqtt --extra s3 --output-file requirements.lock pyproject.toml

docs: install
	$(BIN)/python -m odpipeline.warehouse.reference > docs/tables.md
	$(BIN)/python -m odpipeline.settings.reference > docs/settings.md
