PYTHON ?= python3
BIN := .venv/bin

# The newest CUDA that the NVIDIA driver runs; empty without a driver.
CUDA := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA [A-Za-z ]*Version: *\([0-9]*\).*/\1/p')
# CUDA 13 cannot compile for Pascal or Volta, though their driver runs it.
OLD_GPUS := $(filter 6.% 7.0,$(shell nvidia-smi --query-gpu=compute_cap --format=csv 2>/dev/null))
GPU_EXTRA := $(if $(filter-out 10 11,$(CUDA)),$(if $(filter 12,$(CUDA))$(OLD_GPUS),cuda12,cuda13))
EXTRAS := plot $(GPU_EXTRA)
COMMA := ,
# Each worker starts on its own half of the tests, so they seldom compile the same kernels.
PYTEST_OPTIONS := -q -n 2 --dist worksteal
# A short suite that reaches every estimator and every declared dependency.
LOWEST_TESTS := $(addprefix tests/,lightgbm/test_estimators.py forest/test_hard_inputs.py \
	svm/test_probabilities.py trees/test_export.py storage/test_migrations.py data/test_csv.py \
	data/test_saved_tables.py cli/test_ambiguous_input.py cli/test_pca.py \
	distributed/test_one_evaluation.py)

# Many tests start new processes, which would otherwise compile every import from source.
unexport PYTHONDONTWRITEBYTECODE
# An editable install holds no compiled kernels, and so its build needs no dependencies.
export BREAKEVEN_PRECOMPILE := none

.PHONY: demo test test-lowest

demo: .venv/.product
	$(BIN)/breakeven demo

test: .venv/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest $(PYTEST_OPTIONS)

test-lowest: .venv-lowest/.installed
	.venv-lowest/bin/pytest $(PYTEST_OPTIONS) -k "not emulated" $(LOWEST_TESTS)

# Each `name>=version` in pyproject.toml becomes the constraint `name==version`.
.venv-lowest/.installed: pyproject.toml
	$(PYTHON) -m venv --clear .venv-lowest
	sed -n 's/.*"\([a-z][a-z-]*\)\(\[.*\]\)\?>=\([0-9.]*\)".*/\1==\3/p' $< > .venv-lowest/pins.txt
	.venv-lowest/bin/pip install --quiet --no-compile --constraint .venv-lowest/pins.txt \
		--editable ".[dask,interop,plot]" lightgbm pandas polars pytest pytest-xdist xgboost-cpu
	touch $@

.venv/.product: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --upgrade "pip>=25.1"
	$(BIN)/pip install --quiet --no-compile --editable ".[$(subst $() ,$(COMMA),$(strip $(EXTRAS)))]"
	touch $@

.venv/.tools: .venv/.product
	$(BIN)/pip install --quiet --no-compile --group dev $(if $(GPU_EXTRA),,--group nvrtc)
	touch $@
