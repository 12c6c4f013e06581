PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check

HAS_RUST := $(shell command -v cargo)
CARGO := cd core && PYO3_PYTHON=$(abspath $(BIN)/python) cargo
# Folders are listed too, so that deleting a file also rebuilds the core.
CORE_SOURCES := $(shell find core/* \( -name target -o -name fuzz \) -prune -o -print)

# Some of each part's tests, none of which needs torch, a server or a browser.
QUICK_TESTS := tests/base tests/config tests/cli/test_command.py \
	tests/core/test_language.py tests/core/test_origins.py \
	tests/input/logs tests/input/shapes \
	tests/labelling/test_labels.py tests/labelling/test_templates.py \
	tests/pipeline/plan tests/pipeline/test_build.py \
	tests/tokenizer/encoding/test_encoder.py

.PHONY: demo test test-quick test-core test-peers lint docs wheel

demo: $(VENV)/.demo
	$(BIN)/tokenmill build examples/runs --model examples/model --where "reward == 1" \
		--merge-prefixes --max-length 768 --pack -o out --overwrite

test: $(VENV)/.native
	$(BIN)/pytest $(PYTEST_ARGS)

test-quick: $(VENV)/.native
	$(BIN)/pytest --no-torch $(QUICK_TESTS) $(PYTEST_ARGS)

# The tests that are written in Rust.
test-core: | $(BIN)/python
	$(CARGO) test --quiet

# Other trainers and tools, each installed apart because their pins clash with ours.
test-peers: $(VENV)/.native
	$(BIN)/pytest -m peers $(PYTEST_ARGS)

lint: $(VENV)/.test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
ifdef HAS_RUST
	$(CARGO) fmt --all --check
	$(CARGO) clippy --quiet --all-targets -- --deny warnings
endif

# What is made from the code: tables in docs/, and the list of public names.
docs: $(VENV)/.native
	UPDATE_DOCS=1 $(BIN)/pytest tests/docs/test_options.py tests/labelling/test_conformance.py \
		tests/compatibility/test_public_names.py

# One wheel with the core, in dist/, for this platform and every Python from 3.11.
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

$(VENV)/.test: pyproject.toml | $(BIN)/python
	$(PIP) install --editable '.[test,lint]'
	touch $@

# For tests, a core that does not compile is an error, unless there is no Rust at all.
$(VENV)/.native: $(VENV)/.test setup.py $(CORE_SOURCES)
	rm -f src/tokenmill/_base/_native*.so
	TOKENMILL_REQUIRE_CORE=$(if $(HAS_RUST),1) $(PIP) install --no-deps --editable .
	touch $@ $(VENV)/.demo
