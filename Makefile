PYTHON ?= python3
BIN := .venv/bin

# The newest CUDA that the NVIDIA driver runs; empty without a driver.
CUDA := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA [A-Za-z ]*Version: *\([0-9]*\).*/\1/p')
GPU_EXTRA := $(if $(filter-out 10 11,$(CUDA)),$(if $(filter 12,$(CUDA)),cuda12,cuda13))
EXTRAS := plot $(GPU_EXTRA)
COMMA := ,

.PHONY: demo test

demo: .venv/.product
	$(BIN)/breakeven demo

test: .venv/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n 2

.venv/.product: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --upgrade "pip>=25.1"
	$(BIN)/pip install --quiet --editable ".[$(subst $() ,$(COMMA),$(strip $(EXTRAS)))]"
	touch $@

.venv/.tools: .venv/.product
	$(BIN)/pip install --quiet --group dev $(if $(GPU_EXTRA),,--group nvrtc)
	touch $@
