# Each target installs what it lacks. The build itself is CMake's.

BUILD ?= build
CMAKE_FLAGS ?=
BIN := $(abspath $(BUILD))/bin
PYTHON := .venv/bin/python
CTEST := ctest --parallel $(shell nproc) --output-on-failure --no-tests=error
PYTEST := $(PYTHON) -m pytest -q --numprocesses logical --maxprocesses 8 --dist worksteal
export TENSORD_BIN_DIR := $(BIN)

.PHONY: build demo serve test test-long test-sanitizers bench gpu-bundle lint format generate clean
.PHONY: venv deb wheel test-threads fuzz bench-prefetch configure build-all build-sanitized sanitize-cpp sanitize-daemon

build: configure
	cmake --build $(BUILD) --target tensord tensorctl oracle_replay nearest_neighbors train_mlp

demo: configure .venv/client-ready
	cmake --build $(BUILD) --target tensord
	PATH="$(BIN):$$PATH" $(PYTHON) examples/digits.py

serve: build
	$(BIN)/tensord

test: build-all .venv/ready .venv/tools
	tools/install-packages test
	$(CTEST) --test-dir $(BUILD)
	$(PYTEST)

test-long: build-all .venv/long-ready
	tools/install-packages test deb
	$(PYTHON) -m pytest -q -m long

# The C++ tests and the daemon under AddressSanitizer and UBSan. The stand-in driver reuses the
# kernels that `make test` compiled.
test-sanitizers: sanitize-cpp sanitize-daemon
sanitize-cpp sanitize-daemon: export FAKE_CUDA_CACHE := $(abspath $(BUILD))/fake-cuda/cache

sanitize-cpp: build-sanitized
	env -u TENSORD_BIN_DIR $(CTEST) --test-dir $(BUILD)-sanitize

sanitize-daemon: build-sanitized .venv/ready
	TENSORD_BIN_DIR=$(abspath $(BUILD)-sanitize)/bin \
	  $(PYTEST) tests/python/conformance tests/python/cuda tests/python/daemon

build-sanitized:
	$(MAKE) build-all BUILD=$(BUILD)-sanitize \
	  CMAKE_FLAGS="-DTENSORD_SANITIZE=address,undefined -DTENSORD_BENCHMARKS=OFF"

# gRPC's own locks are hidden from ThreadSanitizer, so this stops below it.
test-threads:
	$(MAKE) configure BUILD=$(BUILD)-threads CMAKE_FLAGS="-DTENSORD_SANITIZE=thread -DTENSORD_BENCHMARKS=OFF"
	cmake --build $(BUILD)-threads --target server_test
	$(BUILD)-threads/bin/server_test

# Each fuzz target for FUZZ_SECONDS under libFuzzer, AddressSanitizer and UBSan.
FUZZ_SECONDS ?= 600
fuzz:
	tools/install-packages fuzz
	CC=clang-22 CXX=clang++-22 $(MAKE) configure BUILD=$(BUILD)-fuzz \
	  CMAKE_FLAGS="-DTENSORD_FUZZ=ON -DTENSORD_SANITIZE=address,undefined -DTENSORD_CUDA=OFF"
	cmake --build $(BUILD)-fuzz --target fuzz
	tools/fuzz $(BUILD)-fuzz $(FUZZ_SECONDS)

bench: build-all .venv/bench-ready
	$(PYTHON) -m bench --chart $(if $(ROWS),$(BUILD),docs)/performance.svg $(ROWS)

# Trains the memory oracle's LSTM, and compares it with the table on the stand-in driver.
bench-prefetch: export PATH := $(BIN):$(PATH)
bench-prefetch: configure .venv/ready
	cmake --build $(BUILD) --target tensord oracle_replay fake_cuda
	$(PYTHON) examples/train_predictor.py --out $(BUILD)/predictor.safetensors
	LD_LIBRARY_PATH=$(BUILD)/fake-cuda PYTHONPATH=examples \
	  $(PYTHON) -m bench.prefetch $(BUILD)/predictor.safetensors

deb: configure
	tools/install-packages deb
	cmake --build $(BUILD) --target tensord tensorctl
	cd $(BUILD) && cpack

# And the sdist, in $(BUILD)/dist.
wheel: .venv/ready
	$(PYTHON) -m build --outdir $(BUILD)/dist client/python

gpu-bundle: configure .venv/ready
	tools/install-packages bundle
	cmake --build $(BUILD) --target tensorctl benchmarks
	tools/gpu-bundle $(BUILD)

lint: build-all .venv/ready
	tools/install-packages format lint test
	tools/lint $(BUILD)

format: .venv/ready
	tools/install-packages format
	git ls-files -z '*.cc' '*.h' '*.cuh' | xargs -0 clang-format -i
	.venv/bin/ruff format

# Rewrites the files that follow from the op registry and the protocol.
generate: configure .venv/ready
	tools/install-packages format test
	cmake --build $(BUILD) --target tensord vulkan_layer
	tools/generate $(BUILD)

clean:
	rm -rf $(BUILD) $(BUILD)-sanitize $(BUILD)-threads $(BUILD)-fuzz .venv

configure:
	@tools/install-packages build
	cmake -S . -B $(BUILD) -G Ninja $(CMAKE_FLAGS)

build-all: configure
	cmake --build $(BUILD)

venv: .venv/ready

.venv/client-ready: client/python/pyproject.toml
	@tools/install-packages build
	python3 -m venv .venv
	$(PYTHON) -m pip install -q --no-compile scikit-learn -e client/python
	touch $@

.venv/ready: requirements-dev.txt .venv/client-ready
	$(PYTHON) -m pip install -q --no-compile -r requirements-dev.txt
	touch $@

# Programs that Debian lacks. Without them, their tests are skipped.
.venv/tools: | .venv/ready
	if command -v micromamba; then \
	  micromamba create -q -y -p $(abspath $@) -c conda-forge buf docker-compose grpcurl kubernetes-helm; fi

.venv/long-ready: requirements-long.txt .venv/ready
	$(PYTHON) -m pip install -q -r requirements-long.txt
	touch $@

.venv/bench-ready: bench/requirements.txt .venv/ready
	$(PYTHON) -m pip install -q -r bench/requirements.txt
	touch $@
