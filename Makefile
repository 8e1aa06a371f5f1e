# A thin front for CMake. CONTRIBUTING.md describes the targets.
BUILD ?= build
VENV ?= $(BUILD)/venv
DIST ?= dist
FUZZ_SECONDS ?= 900
FUZZ_FORMATS ?= onnx tflite npy report
JOBS ?= $(shell nproc)

python := $(abspath $(VENV))/bin/python
# $(call cmake,FOLDER,OPTIONS,TARGET)
cmake = cmake -S . -B $(1) -G Ninja --log-level=WARNING $(2) $(CMAKE_FLAGS) && cmake --build $(1) -j $(JOBS) $(if $(3),-t $(3))
ctest = ctest --test-dir $(1) -j $(JOBS) --output-on-failure --no-tests=error
sanitized = -DLAMINA_TESTS=ON -DLAMINA_PYTHON=OFF -DCMAKE_BUILD_TYPE=None -DCMAKE_C_FLAGS=-O1 -DLAMINA_SANITIZE=$(1)
comma := ,
zoo := zoo:mobilenet_v2 zoo:ssd_mobilenet_v1 zoo:yolov5n
export LAMINA_BUILD := $(abspath $(BUILD))

.PHONY: all demo dev venv test test-full lint sanitize fuzz bench bench-gpu deb wheel aarch64 test-aarch64 clean
.NOTPARALLEL:

all:
	$(call cmake,$(BUILD))

demo:
	@scripts/install-packages build
	$(call cmake,$(BUILD))
	$(BUILD)/lamina profile zoo:mobilenet_v2

venv:
	@scripts/install-packages build test package
	@test -x $(python) || { echo "Creating a Python environment in $(VENV)"; python3 -m venv $(VENV); }
	@cmp -s requirements.txt $(VENV)/requirements.txt || { echo "Installing requirements.txt into $(VENV)"; \
		$(python) -m pip install -q -r requirements.txt && cp requirements.txt $(VENV); }

dev: venv
	$(call cmake,$(BUILD),-DLAMINA_TESTS=ON -DLAMINA_PYTHON=ON -DPython_EXECUTABLE=$(python))

test: dev
	$(call ctest,$(BUILD))
	$(python) -m pytest -q -n $(JOBS) --dist worksteal $(ARGS)

test-full: venv
	-@scripts/install-packages browser
	@echo "Installing PyTorch and Ray, several gigabytes, into $(VENV) unless they are there"
	$(python) -m pip install -q -r bench/requirements-families.txt -r examples/requirements.txt
	$(MAKE) test ARGS="--full all $(ARGS)"
	$(MAKE) sanitize
	@scripts/install-packages simulate
	$(MAKE) test-aarch64 ARGS="--full all"

lint: dev
	@scripts/install-packages lint
	find include src python tests examples -name '*.[ch]' | xargs clang-format --dry-run --Werror
	$(python) -m ruff format --check
	$(python) -m ruff check
	$(python) -m mypy
	run-clang-tidy -quiet -j $(JOBS) -p $(BUILD) '^$(CURDIR)/(src|python|tests)/' >$(BUILD)/tidy.log 2>&1 || \
		{ grep -vE 'clang-tidy.* -p=|warnings? generated' $(BUILD)/tidy.log; false; }

# Older sanitizer runtimes cannot start under the address randomisation of newer kernels: hence setarch.
sanitize:
	@scripts/install-packages build test
	$(call cmake,$(BUILD)/asan,$(call sanitized,address$(comma)undefined))
	LAMINA_CHECK_ROUNDS=0.1 setarch -R $(call ctest,$(BUILD)/asan)
	printf '%s\n' $(zoo) $(if $(LAMINA_CORPUS),$(wildcard $(addprefix $(LAMINA_CORPUS)/models/*.,onnx tflite))) | \
		xargs -t -P $(JOBS) -I MODEL setarch -R $(BUILD)/asan/lamina profile MODEL --threads 2 --runs 1 --warmup 0 >/dev/null
	$(call cmake,$(BUILD)/tsan,$(call sanitized,thread),base_test threads_test)
	setarch -R $(call ctest,$(BUILD)/tsan) -R '^(base|threads)_test$$'

# An input that fails is left in $(BUILD)/fuzz/; pass it to its fuzz_FORMAT there to see the fault again.
fuzz: venv
	@scripts/install-packages fuzz
	$(call cmake,$(BUILD)/fuzz,-DCMAKE_C_COMPILER=clang -DLAMINA_FUZZ=ON -DLAMINA_TOOLS=OFF -DCMAKE_BUILD_TYPE=None \
		-DCMAKE_C_FLAGS=-O1 -DLAMINA_SANITIZE=address$(comma)undefined)
	$(python) tests/fuzz/fuzz_seeds.py $(BUILD)/fuzz/corpus
	$(python) tests/report/report_samples.py $(BUILD)/fuzz/corpus/report
	cd $(BUILD)/fuzz && for format in $(FUZZ_FORMATS); do setarch -R ./fuzz_$$format -max_total_time=$(FUZZ_SECONDS) \
		-max_len=16384 -timeout=25 -artifact_prefix=$$format- corpus/$$format || exit; done

# One static command for any Armv8.0 Linux.
aarch64:
	@scripts/install-packages build aarch64
	@scripts/aarch64-libraries $(BUILD)/aarch64/libraries
	$(call cmake,$(BUILD)/aarch64,--toolchain cmake/aarch64.cmake -DLAMINA_TESTS=ON -DLAMINA_PYTHON=OFF,lamina)

test-aarch64: aarch64 dev
	@scripts/install-packages aarch64-test
	cmake --build $(BUILD)/aarch64 -j $(JOBS) -t kernels_test layers_test
	LAMINA_AARCH64=$(LAMINA_BUILD)/aarch64 $(python) -m pytest -q -n $(JOBS) --dist worksteal tests/models/test_aarch64.py $(ARGS)

bench: dev
	@$(python) -m bench $(ARGS)

bench-gpu: dev
	@$(python) -c 'import torch' 2>/dev/null || { echo "Installing PyTorch, several gigabytes, into $(VENV)"; \
		$(python) -m pip install -q "$$(grep '^torch[<>=]' bench/requirements-families.txt)"; }
	@$(python) -m bench.gpu $(ARGS)

deb:
	@scripts/install-packages build package
	$(call cmake,$(BUILD))
	cpack --config $(BUILD)/CPackConfig.cmake -B $(BUILD)/deb && mkdir -p $(DIST) && cp $(BUILD)/deb/*.deb $(DIST)

# The wheel is built from the sdist, and auditwheel copies into it the libraries that it needs.
wheel: venv
	rm -rf $(BUILD)/wheel
	$(python) -m build --no-isolation --outdir $(BUILD)/wheel
	PATH="$(dir $(python)):$$PATH" auditwheel repair --wheel-dir $(DIST) $(BUILD)/wheel/*.whl
	cp $(BUILD)/wheel/*.tar.gz $(DIST)

clean:
	rm -rf $(BUILD) $(DIST)
