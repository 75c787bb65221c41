# Every target sets up what it needs in .venv. `make run ARGS="MUTAG --quick"` passes arguments on.
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: run test lint bench install

run: install
	@$(BIN)/ntbench tune $(ARGS)

test: install
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal --durations 10 $(ARGS)

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks $(ARGS)

install: $(VENV)/installed

# torch goes first and alone, so that a CPU build on pip's search path wins over gigabytes of CUDA.
$(VENV)/installed: pyproject.toml setup.cfg setup.py constraints.txt ntbench/utils/dgl_finder.py
	sh scripts/make-venv.sh $(VENV)
	@echo "Installing ntbench and its libraries into $(VENV). This takes a few minutes, once." >&2
	$(PIP) torch
	$(PIP) --editable '.[chem,cluster,dev]'
	touch $@
