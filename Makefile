PYTHON ?= python3
BIN := .venv/bin
LEARN := --constraint requirements.txt -r requirements-learn.txt
SITE := -c 'import sysconfig; print(sysconfig.get_path("purelib"))'
PINS := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-annotate \
	--custom-compile-command "make pins" pyproject.toml
# Work stealing keeps neighbouring tests in one process, where they share a server and a browser.
PARALLEL := --numprocesses logical --maxprocesses 6 --dist worksteal

# Nothing is compiled on install, which saves space. Python must then cache the bytecode of what it imports.
INSTALL := -m pip install --no-compile
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-slow test-all learn test-learn check format pins examples docs tour

run: .venv/installed
	$(BIN)/python app.py $(ARGS)

test: TIER := not slow
test-slow: TIER := slow
test test-slow test-all: .venv/installed-dev
	$(BIN)/python -m tests.browser.chromium
	$(BIN)/python -m pytest $(PARALLEL) -m "$(TIER)" $(ARGS)

learn: .venv/installed
	$(BIN)/python $(INSTALL) $(LEARN)

test-learn: .venv-learn/installed
	.venv-learn/bin/python -m pytest tests/training/test_neural.py tests/training/test_jobs.py $(ARGS)

check: .venv/installed-dev node_modules/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	node_modules/.bin/biome lint --error-on-warnings
	node_modules/.bin/tsc

format: .venv/installed-dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# Installs eight clients, each in its own environment, so it is no part of `test`.
examples: .venv/installed-dev
	$(BIN)/python -m examples.check $(ARGS)

docs: .venv/installed
	$(BIN)/python -m docs.generate

tour: .venv/installed-dev
	$(BIN)/python -m docs.tour

# requirements-dev.txt holds only what the dev extra adds to requirements.txt.
pins: .venv/installed
	$(BIN)/python -m pip install --quiet uv
	$(PINS) --output-file requirements.txt
	$(PINS) --extra dev --constraint requirements.txt --output-file requirements-dev.txt
	grep -v '^#' requirements.txt | grep -vxFf - requirements-dev.txt > .venv/requirements-dev.txt
	mv .venv/requirements-dev.txt requirements-dev.txt

# No marker can tell whether the local engine has a wheel for this C library or system version.
# So it is installed apart, and the rest does not depend on it.
.venv/installed: requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed. Name one with: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	grep -v '^xllamacpp' requirements.txt > .venv/requirements.txt
	$(BIN)/python $(INSTALL) -r .venv/requirements.txt
	$(BIN)/python $(INSTALL) --quiet --only-binary xllamacpp -r requirements.txt || \
		echo "Going on without xllamacpp, the engine for local models. To try again, delete .venv/installed."
	touch $@

.venv/installed-dev: .venv/installed requirements-dev.txt
	$(BIN)/python $(INSTALL) --constraint requirements.txt -r requirements-dev.txt
	touch $@

node_modules/.installed: package.json
	@command -v npm >/dev/null || { echo "make check needs Node.js and npm, to check the JavaScript."; exit 1; }
	npm install --no-package-lock --no-audit --no-fund --ignore-scripts
	touch $@

# It sees the packages of .venv and adds the extra, so that .venv itself stays without PyTorch.
.venv-learn/installed: .venv/installed-dev requirements-learn.txt
	$(BIN)/python -m venv --clear --without-pip .venv-learn
	$(BIN)/python $(SITE) > "$$(.venv-learn/bin/python $(SITE))/base.pth"
	.venv-learn/bin/python $(INSTALL) --quiet $(LEARN)
	touch $@
