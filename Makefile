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

.PHONY: demo test test-lowest test-windows test-arm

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

# These two need micromamba, and Wine or qemu-user. Each platform must grow the trees that Linux does.
WINDOWS_PYTHON := WINEPREFIX=$(CURDIR)/.venv-windows/wine WINEDEBUG=-all \
	WINEDLLOVERRIDES="ucrtbase=n,b;mscoree=;mshtml=" WINEPATH=Z:$(CURDIR)/.venv-windows/Library/bin \
	PYTHONPATH=Z:$(CURDIR)/src wine .venv-windows/python.exe
ARM_PYTHON := PYTHONPATH=$(CURDIR)/src qemu-aarch64 -E LD_LIBRARY_PATH=$(CURDIR)/.venv-arm/lib \
	-L .venv-arm/aarch64-conda-linux-gnu/sysroot .venv-arm/bin/python
FOREIGN_PIP := $(BIN)/pip install --quiet --no-compile --only-binary :all: --python-version 3.12
FINGERPRINTS := -m tests.portable.fingerprints

test-windows: .venv-windows/.installed
	$(BIN)/python $(FINGERPRINTS) > .venv-windows/expected.txt
	$(WINDOWS_PYTHON) $(FINGERPRINTS) | diff --strip-trailing-cr .venv-windows/expected.txt -
	$(WINDOWS_PYTHON) -m pytest -q @tests/portable/windows.txt < /dev/null

test-arm: .venv-arm/.installed
	$(BIN)/python $(FINGERPRINTS) > .venv-arm/expected.txt
	$(ARM_PYTHON) $(FINGERPRINTS) | diff .venv-arm/expected.txt -
	$(ARM_PYTHON) -m pytest -q @tests/portable/arm.txt

# pip leaves out the dependencies that only Windows has. Wine 8 cannot load a newer Pydantic, and
# Python must not use its WMI.
.venv-windows/.installed: .venv/.product
	micromamba create -y -q -p $(CURDIR)/$(@D) --platform win-64 -c conda-forge python=3.12
	$(FOREIGN_PIP) --platform win_amd64 --target $(@D)/Lib/site-packages --upgrade \
		".[dask,interop,plot]" lightgbm pandas polars pytest colorama tzdata "pydantic<2.6"
	echo 'import sys; sys.modules["_wmi"] = None' > $(@D)/Lib/site-packages/wine.pth
	WINEPREFIX=$(CURDIR)/$(@D)/wine WINEDLLOVERRIDES="mscoree=;mshtml=" wine winecfg -v win10
	touch $@

.venv-arm/.installed: .venv/.product
	micromamba create -y -q -p $(CURDIR)/$(@D) --platform linux-aarch64 -c conda-forge \
		python=3.12 libstdcxx sysroot_linux-aarch64
	$(FOREIGN_PIP) --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
		--target $(@D)/lib/python3.12/site-packages --upgrade . pytest
	touch $@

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
