PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
UV := $(BIN)/uv
LOWEST := $(VENV)/lowest
FLOORS := $(VENV)/floors
PLUGINS := $(VENV)/other-plugins

# The newest CUDA that the driver supports picks the extra. Override with CUDA=12, 13 or none.
CUDA ?= $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA \(UMD \)\{0,1\}Version: *\([0-9]*\).*/\2/p')
CUDA_EXTRA := $(if $(filter 12,$(CUDA)),cuda12,$(if $(filter 13 14 15,$(CUDA)),cuda13))
comma := ,
# The tests start hundreds of Pythons, each of which would compile the package again.
unexport PYTHONDONTWRITEBYTECODE
INSTALLED := $(VENV)/installed-$(or $(CUDA_EXTRA),cpu)

.PHONY: bench test test-slow test-lowest test-floors test-extras test-models lint setup

bench: $(INSTALLED)
	$(BIN)/python -m pytest --benchmark-only $(ARGS)

test: $(INSTALLED)
	$(BIN)/python -m pytest tests examples -m "not slow" -n 2 --dist worksteal $(ARGS)

test-slow: $(INSTALLED) $(PLUGINS)
	KERNBENCH_OTHER_PLUGINS=$(abspath $(PLUGINS)) \
		$(BIN)/python -m pytest tests -m "slow and not alone" -n 2 --dist worksteal $(ARGS)
	$(BIN)/python -m pytest tests -m alone

# Apart from the environment, since some of them change every run that can find them.
$(PLUGINS): $(INSTALLED)
	rm -rf $@
	$(BIN)/pip install --quiet --no-deps --target $@ coverage flaky \
		$(addprefix pytest-,cov randomly rerunfailures retry timeout)

# The plugin's tests again, on the lowest release of each dependency that has a wheel for this Python.
test-lowest: $(INSTALLED)
	$(UV) venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(UV) pip compile --quiet --python $(LOWEST) --resolution lowest-direct --only-binary :all: \
		$(addprefix --extra ,numba bfloat16 models report) pyproject.toml -o $(LOWEST)/pins.txt
	$(UV) pip install --quiet --python $(LOWEST) --constraint $(LOWEST)/pins.txt -e ".[test]"
	$(LOWEST)/bin/python -m pytest tests/plugin tests/api tests/suite tests/tensors \
		-m "not slow" -n 2 --dist worksteal $(ARGS)

# The checks again, on the oldest PyTorch and JAX. PyPI has that PyTorch only with gigabytes of CUDA.
test-floors: $(INSTALLED)
	rm -rf $(FLOORS)
	micromamba create --quiet --yes --prefix $(abspath $(FLOORS)) --channel conda-forge \
		python=3.11 "pytorch=2.6.0=cpu_generic*"
	$(UV) pip install --quiet --python $(FLOORS)/bin/python -e ".[numba,bfloat16]" \
		jax==0.8.0 hypothesis pytest-xdist
	$(FLOORS)/bin/python -c "import jax, torch"
	$(FLOORS)/bin/python -m pytest tests/accuracy tests/devices tests/capture \
		-m "not slow" -n 2 --dist worksteal $(ARGS)

test-extras: $(INSTALLED)
	$(BIN)/python .ci/resolve_extras.py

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
