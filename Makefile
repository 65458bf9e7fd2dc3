PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# The newest CUDA that the driver supports picks the extra. Override with CUDA=12, 13 or none.
CUDA ?= $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA \(UMD \)\{0,1\}Version: *\([0-9]*\).*/\2/p')
CUDA_EXTRA := $(if $(filter 12,$(CUDA)),cuda12,$(if $(filter 13 14 15,$(CUDA)),cuda13))
comma := ,
INSTALLED := $(VENV)/installed-$(or $(CUDA_EXTRA),cpu)

.PHONY: bench test test-slow test-models lint setup

bench: $(INSTALLED)
	$(BIN)/python -m pytest --benchmark-only $(ARGS)

test: $(INSTALLED)
	$(BIN)/python -m pytest tests examples -m "not slow" -n 2 --dist worksteal $(ARGS)

test-slow: $(INSTALLED)
	$(BIN)/python -m pytest tests -m slow -n 2 --dist worksteal $(ARGS)

test-models: $(INSTALLED)
	$(BIN)/pip install --quiet torch transformers
	KERNBENCH_DOWNLOAD_MODELS=1 $(BIN)/python -m pytest -s tests/kernels/test_resnet50_published.py

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

setup: $(INSTALLED)

$(INSTALLED): pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet -e ".[test,lint$(if $(CUDA_EXTRA),$(comma)$(CUDA_EXTRA))]"
	touch $@
