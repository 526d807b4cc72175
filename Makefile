# `make demo` and `make test` each do all the set-up they need, in .venv.

SHELL := bash
.SHELLFLAGS := -o pipefail -c
PYTHON ?= python3
TORCH ?= torch
BIN := $(CURDIR)/.venv/bin
NEWEST := $(CURDIR)/.venv-newest/bin
SOURCES = $(shell find csrc tests examples -name '*.h' -o -name '*.cpp' -o -name '*.cu' -o -name '*.cuh')
# Without MAKEFLAGS, ninja does not look for the job server of `make --jobs`.
IN_VENV := MAKEFLAGS= PATH="$(BIN):$$PATH"
# The processes share the cores, so idle threads must not spin.
PYTEST := OMP_WAIT_POLICY=passive python -m pytest -n auto --maxprocesses 4 --dist worksteal
# torch has ninja print whole commands. This leaves their counts and files, and any error.
SHORTEN := sed -uE 's,^(\[[0-9]+/[0-9]+\]) .* -c .*/(csrc/[^ ]+) -o .*,\1 \2,'
# Python compiles the few modules that get imported, of the many that pip would.
INSTALL := $(BIN)/pip install --quiet --no-compile

.PHONY: demo test test-slow test-newest build benchmark lint format sanitize gpu-check

demo: build
	@$(BIN)/python examples/pool_photo.py $(PHOTO)

test: build .venv/dev
	$(IN_VENV) $(PYTEST) $(ARGS)

# What `test` leaves out: mostly the compilers, and every detector by every route.
test-slow: build .venv/dev
	$(IN_VENV) $(PYTEST) -m "slow or slowest" $(ARGS)

# The same library on the newest torch, without the tests of kernels that no version changes.
test-newest: build .venv-newest/ready
	PATH="$(NEWEST):$$PATH" PYTHONPATH="$(CURDIR)" $(PYTEST) \
		-k "not (launcher or test_cuda_ or baseline or avx512 or two_to_the_31)" $(ARGS)

# In place and incremental. The .pth file makes the checkout importable from any folder.
build: .venv/demo
	@$(IN_VENV) python setup.py --quiet build_ext --inplace | $(SHORTEN)
	@echo "$(CURDIR)" > "$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')/torch_ops.pth"

benchmark: build .venv/dev
	$(BIN)/python -m benchmarks $(ARGS)

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(SOURCES)

format: .venv/dev
	$(BIN)/clang-format -i $(SOURCES)
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format --quiet .

sanitize: sanitize-address sanitize-thread

sanitize-%: build .venv/dev
	$(IN_VENV) OMP_WAIT_POLICY=passive python -m tests.sanitize $* -q

# Needs no network: it uses $(PYTHON) and the packages that it already has.
gpu-check:
	PYTHON=$(PYTHON) bash .ci/gpu-check

.venv/demo: pyproject.toml
	@echo "Installing torch into .venv"
	@$(PYTHON) -m venv .venv
	@$(INSTALL) 'pip>=25.1'
	@$(INSTALL) --group demo '$(TORCH)'
	@touch $@

# OpenVINO goes in without its dependencies, which are NumPy and a telemetry client.
.venv/dev: .venv/demo
	@echo "Installing the tests' packages into .venv"
	@$(INSTALL) --group dev
	@$(INSTALL) --no-deps openvino
	@touch $@

.venv-newest/ready: pyproject.toml | .venv/dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-newest
	$(BIN)/uv pip install --quiet --python $(NEWEST)/python --group dev
	touch $@
