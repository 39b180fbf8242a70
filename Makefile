BIN := .venv/bin

.PHONY: demo test

demo: .venv/installed
	$(BIN)/stgraph benchmark sinter

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -n 2 --dist loadfile

$(BIN)/pip:
	python3 -m venv .venv

.venv/installed: setup.cfg constraints.txt | $(BIN)/pip
	$(BIN)/pip install -c constraints.txt -e .
	touch $@

.venv/installed-dev: setup.cfg constraints.txt | $(BIN)/pip
	$(BIN)/pip install -c constraints.txt -e ".[dev]"
	$(BIN)/pip install -c constraints.txt --no-deps torch-geometric-temporal
	touch $@ .venv/installed
