PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PORT ?= 8000
PYTEST := $(BIN)/python -m pytest -n auto --maxprocesses 4

.PHONY: book serve lab test lint test-package test-notebooks test-site test-pages test-installs
.PHONY: cuda refresh clean

book: $(VENV)/.book
	$(BIN)/jupyter-book build . --all --warningiserror --keep-going

# A browser runs Python only in a page that is served.
serve: book
	$(BIN)/python -m http.server --bind 127.0.0.1 --directory _build/html $(PORT)

lab: $(VENV)/.book
	$(BIN)/jupyter trust chapters/*.ipynb docs/*.ipynb
	$(BIN)/jupyter lab chapters

test: lint test-package test-notebooks test-site

lint: $(VENV)/.test page/node_modules/.package-lock.json
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	cd page && npm run --silent lint

test-package: $(VENV)/.test
	$(PYTEST) -m "not browser and not install" --dist worksteal

test-notebooks: $(VENV)/.test
	GPULAB_PROGRESS=0 $(PYTEST) --nbval --nbval-current-env --dist loadscope chapters docs

test-site: book $(VENV)/.test
	$(PYTEST) tests/book -m "browser and not pages" --dist worksteal

# Every cell of every chapter in a browser, and every listing's program for the playground.
test-pages: book $(VENV)/.test
	$(PYTEST) tests/book -m pages --dist worksteal

# Builds fresh environments: a wheel, a git URL, Colab's versions, the newest Python and NumPy.
test-installs: $(VENV)/.test
	$(PYTEST) tests/install -m install --dist worksteal

cuda: $(VENV)/.book
	$(BIN)/python -m pip install -q -e ".[cuda]"

refresh: $(VENV)/.book
	$(BIN)/python -m tools.refresh
	$(BIN)/python -m tools.headline
	$(BIN)/python -m tools.readme_picture

clean:
	rm -rf _build

page/node_modules/.package-lock.json: page/package-lock.json
	cd page && npm ci --ignore-scripts

$(VENV)/.book: requirements.txt pyproject.toml
	@$(PYTHON) tools/check_python.py
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -r requirements.txt
	@touch $@

$(VENV)/.test: $(VENV)/.book
	$(BIN)/python -m pip install -q -e ".[test]"
	@touch $@
