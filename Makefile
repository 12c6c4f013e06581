PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-peers lint docs

demo: $(VENV)/.core
	$(BIN)/tokenmill build examples/chats.jsonl --model examples/model --max-length 256 --pack -o out --overwrite

test: $(VENV)/.test
	$(BIN)/pytest $(PYTEST_ARGS)

# Other trainers and tools, each installed apart because their pins clash with ours.
test-peers: $(VENV)/.test
	$(BIN)/pytest -m peers $(PYTEST_ARGS)

lint: $(VENV)/.test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# What is made from the code: tables in docs/, and the list of public names.
docs: $(VENV)/.test
	UPDATE_DOCS=1 $(BIN)/pytest tests/docs/test_options.py tests/labelling/test_conformance.py \
		tests/compatibility/test_public_names.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.test: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[test,lint]'
	touch $@
