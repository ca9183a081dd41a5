# Each target first installs what it needs into a virtual environment of its own.
PYTHON ?= python3
VENV ?= .venv
TORCH ?= torch
BIN := $(abspath $(VENV))/bin
SOURCES := pyproject.toml setup.py CMakeLists.txt \
	$(shell find csrc neaw_kernels python -type f -not -name '*.pyc' -not -path '*.egg-info/*')
# The tests of each CPU module of csrc/. tests/ops has those of cpu, checks and gradients.
KERNEL_TESTS := tests/ops tests/layers/test_conv_cpu.py tests/losses/test_values.py \
	tests/training/test_classifier_steps.py

# Packages are installed without bytecode, so Python has to keep what it compiles: else torch imports three times slower.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint sanitize oldest-triton installs clean

demo: $(VENV)/installed
	$(BIN)/neaw train --data shapes --out runs/demo --overwrite

test: $(VENV)/installed $(VENV)/tools
	PATH="$(BIN):$$PATH" pytest -q -n auto --dist worksteal

lint: $(VENV)/installed $(VENV)/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The kernels' tests under ASan and UBSan (GCC on Linux), with AVX-512's vector width emulated as well.
# Python itself is not instrumented, so the runtimes are preloaded, and its leaks at exit are not ours.
sanitize: $(VENV)/installed $(VENV)/tools
	NEAW_CUDA=0 PATH="$(BIN):$$PATH" cmake -S . -B build/sanitize -G Ninja -DPython_EXECUTABLE=$(BIN)/python \
		-DNEAW_SANITIZE=address,undefined -DNEAW_EMULATE_WIDE=ON
	$(BIN)/cmake --build build/sanitize
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0 PYTHONPATH=build/sanitize/lib \
		$(BIN)/pytest -q -n auto --capture=sys $(KERNEL_TESTS) -k 'not (reference or test_compile or two_to_the_31)'

oldest-triton: $(VENV)/installed $(VENV)/tools
	$(BIN)/pip install -q --no-compile --no-deps --upgrade --target build/triton-3.6 triton==3.6.0
	PYTHONPATH=build/triton-3.6 $(BIN)/pytest -q -n auto tests/gpu/test_compilation.py -k ahead_of_time

# Every way to install, each in a new environment. It downloads several GB.
installs: $(VENV)/torch
	$(BIN)/pip install -q --no-compile --group release
	TORCH='$(TORCH)' PATH="$(BIN):$$PATH" pytest -v --noconftest tests/install/routes.py

clean:
	rm -rf build $(VENV) *.egg-info

$(VENV)/torch:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q --no-compile '$(TORCH)' 'pip>=25.1'
	touch $@

$(VENV)/tools: pyproject.toml $(VENV)/torch
	$(BIN)/pip install -q --no-compile --group test --group lint
	touch $@

$(VENV)/installed: $(SOURCES) $(VENV)/torch
	rm -rf build/lib.*
	$(BIN)/pip install -q --no-compile '.[hdf5,las]'
	touch $@
