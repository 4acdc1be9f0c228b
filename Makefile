# The Python of .python-version if there is one, since two extras need it, and otherwise a newer one.
# The search runs outside this folder, where pyenv would insist on that version.
WANTED := python$(shell cat .python-version)
WHERE := -c 'import sys; print(sys.executable)' 2>/dev/null
PYTHON ?= $(shell $(WANTED) $(WHERE) || (cd / && python3 $(WHERE)))
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bench model

demo: $(VENV)/core
	$(BIN)/qaeguard demo

test: $(VENV)/test
	$(BIN)/pytest -n auto --dist loadfile $(TESTS)

lint: $(VENV)/test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/bench
	$(BIN)/python benchmarks/run.py

# Trains the model that `hunt` uses again, from a seed.
model: $(VENV)/core
	$(BIN)/python -m qaeguard.sites.shipping --seed $(or $(SEED),0)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	$(BIN)/python -m compileall -q src
	touch $@

$(VENV)/test $(VENV)/bench: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$(@F)]"
	$(BIN)/python -m compileall -q src
	touch $@
