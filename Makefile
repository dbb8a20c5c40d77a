PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
BUILD_INPUTS := pyproject.toml CMakeLists.txt $(wildcard native/*)

.PHONY: demo test lint sanitize packages lower-bounds neon benchmark clean

demo: $(VENV)/.base
	$(BIN)/ordinate fit examples/ames.csv "log(Sale_Price) ~ log(Gr_Liv_Area) + Year_Built + Bldg_Type"

# Two test processes fill two cores, where BLAS threads would only spin.
test: lint
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

sanitize packages: $(VENV)/.test
sanitize packages lower-bounds neon: | $(BIN)/uv
	bash .ci/$@ $(abspath $(BIN))/python

benchmark: $(VENV)/.benchmark
	$(BIN)/python benchmarks/run.py $(ONLY)

clean:
	rm -rf $(VENV) build dist benchmarks/data

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# uv unpacks the many test dependencies several times faster than pip.
$(BIN)/uv: | $(BIN)/python
	$(BIN)/python -m pip install -q uv

$(VENV)/.base: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.test $(VENV)/.benchmark: $(VENV)/.%: $(BUILD_INPUTS) | $(BIN)/uv
	$(BIN)/uv pip install -q --python $(BIN)/python -r pyproject.toml --extra $*
	$(BIN)/python -m pip install -q --no-deps -e .
	touch $@ $(VENV)/.base
