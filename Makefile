PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check
# uv installs torch several times faster than pip does.
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --requirements pyproject.toml
PYTEST := $(BIN)/pytest --numprocesses auto --dist loadfile

# Tests start hundreds of processes, and each would otherwise compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE
# The tests already use every core.
export OMP_NUM_THREADS := 1

HAS_RUST := $(shell command -v cargo)
CARGO := cd core && PYO3_PYTHON=$(abspath $(BIN)/python) cargo
# Folders are listed too, so that deleting a file also rebuilds the core.
CORE_SOURCES := $(shell find core/* \( -name target -o -name fuzz \) -prune -o -print)

# These are some of each part's tests. None needs torch, a server or a browser.
QUICK_TESTS := tests/base tests/config tests/cli/test_command.py \
	tests/core/test_language.py tests/core/test_origins.py \
	tests/input/logs tests/input/shapes \
	tests/labelling/test_labels.py tests/labelling/test_templates.py \
	tests/pipeline/plan tests/pipeline/test_build.py \
	tests/tokenizer/encoding/test_encoder.py

.PHONY: demo test test-quick test-all test-core lint docs wheel

demo: $(VENV)/.demo
	$(BIN)/tokenmill build examples/runs --model examples/model -o out --overwrite

test: $(VENV)/.test $(VENV)/.native
	$(PYTEST) $(PYTEST_ARGS)

test-quick: $(VENV)/.quick $(VENV)/.native
	$(PYTEST) --no-torch $(QUICK_TESTS) $(PYTEST_ARGS)

# This adds the sweeps of every template and model type, and the tests against other tools.
test-all: $(VENV)/.test $(VENV)/.native
	$(PYTEST) --all $(PYTEST_ARGS)

# These tests are written in Rust.
test-core: | $(BIN)/python
	$(CARGO) test --quiet

lint: $(VENV)/.quick
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	PYTHONPATH=src $(BIN)/lint-imports
ifdef HAS_RUST
	$(CARGO) fmt --all --check
	$(CARGO) clippy --quiet --all-targets -- --deny warnings
	$(CARGO) check --quiet --manifest-path fuzz/Cargo.toml --target-dir target
endif

# This writes the tables in docs/ that are made from the code.
docs: $(VENV)/.test $(VENV)/.native
	UPDATE_DOCS=1 $(BIN)/pytest --all tests/docs/test_options.py tests/docs/test_codes.py \
		tests/labelling/test_conformance.py

# This makes one wheel with the core, in dist/, for this platform and every Python from 3.11.
wheel: | $(BIN)/python
	rm -rf build dist/tokenmill-*.whl
	TOKENMILL_REQUIRE_CORE=1 $(PIP) wheel --no-deps --wheel-dir dist .

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# An install builds the core if it can. The old core goes first, in case the new one does not build.
$(VENV)/.demo: pyproject.toml setup.py $(CORE_SOURCES) | $(BIN)/python
	rm -f src/tokenmill/_base/_native*.so
	$(PIP) install --editable .
	touch $@

$(BIN)/uv: | $(BIN)/python
	$(PIP) install uv

$(VENV)/.quick: pyproject.toml | $(BIN)/uv
	$(INSTALL) --extra test-quick --extra lint
	touch $@

$(VENV)/.test: $(VENV)/.quick
	$(INSTALL) --extra test-quick --extra test
	touch $@

# For tests, a core that does not compile is an error, unless there is no Rust at all.
$(VENV)/.native: $(VENV)/.quick setup.py $(CORE_SOURCES)
	rm -f src/tokenmill/_base/_native*.so
	TOKENMILL_REQUIRE_CORE=$(if $(HAS_RUST),1) $(PIP) install --no-deps --editable .
	touch $@ $(VENV)/.demo
