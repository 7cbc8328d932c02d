# Each target sets up what it needs in a virtual environment, and rebuilds what has changed.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
PIP := $(BIN)/python -m pip --disable-pip-version-check
export PATH := $(BIN):$(PATH)

CPP_FILES := $(shell find cpp examples tests -name '*.[ch]pp' -o -name '*.[ch]')

.PHONY: demo test test-all bench docs tutorials lint format clean
.PHONY: sanitize emulate package pythons lowest windows macos avx512 workflows soak
.PRECIOUS: $(VENV)/has-%

demo: $(VENV)/built $(VENV)/has-demo
	$(BIN)/python examples/demo.py

# A worker for each core leaves none for BLAS's own threads.
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses=auto --dist=worksteal

test: $(VENV)/built $(VENV)/has-test
	$(PYTEST) -m "not slow" $(ARGS)

test-all: $(VENV)/built $(VENV)/has-test
	$(PYTEST) $(ARGS)

bench: $(VENV)/built $(VENV)/has-bench
	$(BIN)/python -m pytest bench $(or $(ARGS),--write-docs)

docs: $(VENV)/has-docs
	$(BIN)/mkdocs build --strict

# Redraws the manual's pictures, and copies the tutorials' code and output into their pages.
tutorials: $(VENV)/built $(VENV)/has-test
	cd docs && $(BIN)/python ../examples/partial_minimisation.py
	cd docs/figures && $(BIN)/python ../../tests/tutorials.py

sanitize: $(VENV)/has-build $(VENV)/has-test
	.ci/sanitize

emulate: $(VENV)/built $(VENV)/has-test
	.ci/emulate

package: $(VENV)/has-package
	.ci/package

windows: $(VENV)/has-build
	.ci/windows -m "not slow" -k "not numpy" $(ARGS)

macos: $(VENV)/has-build $(VENV)/has-macos
	.ci/macos

avx512: $(VENV)/has-build $(VENV)/has-test
	.ci/avx512 $(ARGS)

workflows: $(VENV)/has-wheels
	.ci/workflows

PYTHONS ?= 3.11 3.12 3.13 3.14 3.14t

pythons:
	.ci/pythons "$(PYTHONS)" --numprocesses=auto --dist=worksteal -m "not slow" $(ARGS)

lowest: $(VENV)/ready
	.ci/lowest $(ARGS)

# Too long and too large for CI: about 15 minutes and 18 GB.
soak: $(VENV)/built $(VENV)/has-test
	$(BIN)/python -m pytest tests/*/soak_*.py $(ARGS)

lint: $(VENV)/built $(VENV)/has-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/clang-format --dry-run --Werror $(CPP_FILES)
	$(BIN)/python .ci/clang_tidy.py build
	.ci/check-weak-symbols build

format: $(VENV)/has-lint
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	$(BIN)/clang-format -i $(CPP_FILES)

clean:
	rm -rf $(VENV) build build-checks dist site

$(VENV)/ready:
	$(PYTHON) -m venv $(VENV)
	$(PIP) install --quiet 'pip>=25.1'
	@touch $@

# One of the dependency groups in pyproject.toml.
$(VENV)/has-%: pyproject.toml $(VENV)/ready
	$(PIP) install --quiet --group $*
	@touch $@

$(VENV)/built: $(filter cpp/%,$(CPP_FILES)) CMakeLists.txt $(VENV)/has-build
	@echo "Compiling the kernels for each instruction set. The first time takes a few minutes."
	$(PIP) install --quiet --no-build-isolation -Cbuild-dir=build -Cinstall.strip=false --editable .
	@touch $@
