PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
LOWEST := $(VENV)-lowest
export ORT_DISABLE_TELEMETRY ?= 1

# mypy and editors need a strict editable install, which links each file by itself.
# So the stamp names the list of files, and adding one installs again.
FILES := $(shell find inspector engine assets -type f ! -name '*.pyc' | sort | cksum | cut -d' ' -f1)
INSTALL := -m pip install --quiet --config-settings editable_mode=strict -e
PYTEST := -m pytest -n auto --maxprocesses 4 --dist loadgroup --no-loadscope-reorder

.PHONY: demo test test-lowest lint wheel-test dev

demo: $(VENV)/.app-$(FILES)
	$(BIN)/nanscope

test: dev
	$(BIN)/python $(PYTEST) $(ARGS)

test-lowest: $(LOWEST)/.dev-$(FILES)
	$(LOWEST)/bin/python $(PYTEST) tests/engine tests/inspector/cli $(ARGS)

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict -p nanscope
	$(BIN)/lint-imports

wheel-test: dev
	$(BIN)/python tools/try_install.py wheel

dev: $(VENV)/.dev-$(FILES)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.app-$(FILES): pyproject.toml | $(BIN)/python
	$(BIN)/python $(INSTALL) .
	rm -f $(VENV)/.app-*; touch $@

$(VENV)/.dev-$(FILES): pyproject.toml | $(BIN)/python
	$(BIN)/python $(INSTALL) '.[dev]'
	rm -f $(VENV)/.app-* $(VENV)/.dev-*; touch $@ $(VENV)/.app-$(FILES)

$(LOWEST)/.dev-$(FILES): pyproject.toml tools/lowest_versions.py
	test -d $(LOWEST) || $(PYTHON) -m venv $(LOWEST)
	$(LOWEST)/bin/python tools/lowest_versions.py > $(LOWEST)/versions.txt
	$(LOWEST)/bin/python $(INSTALL) '.[test-engine]' --constraint $(LOWEST)/versions.txt
	rm -f $(LOWEST)/.dev-*; touch $@
