# The checks that need a GPU. docs/hardware.md describes them.

BUILD ?= build
GPU_CHECK := $(BUILD)/bin/gpu-check
NO_KERNELS = grep -Eq '^RANKWIRE_(NVCC|CUDA_INCLUDE_DIR):.*NOTFOUND|^RANKWIRE_CUDA:BOOL=OFF' $(BUILD)/CMakeCache.txt
NO_NVML = grep -q '^RANKWIRE_NVML_INCLUDE_DIR:.*NOTFOUND' $(BUILD)/CMakeCache.txt

.PHONY: gpu-check gpu-bundle gpu-configure test-clients bench-dropin dropin-tests

# CHECKS picks some groups of rows, as in `make gpu-check CHECKS="exactness speed"`.
gpu-check: gpu-configure
	@if $(NO_KERNELS); then echo "skipped: nothing was checked, because the kernels need nvcc and cuda.h"; \
	else cmake --build $(BUILD) --target gpu-check --parallel $$(nproc) && $(GPU_CHECK) $(CHECKS); fi

# Under Python 3.12 or later, its wheel serves every such Python.
gpu-bundle: gpu-configure wheel
	@if $(NO_KERNELS); then echo "cannot make the bundle: the kernels need nvcc and cuda.h" >&2; exit 1; fi
	cmake --build $(BUILD) --target gpu-check rankwire_program --parallel $$(nproc)
	scripts/pack-gpu-bundle.sh $(BUILD)/gpu-bundle.tar.gz $(BUILD)/wheel/*.whl $(GPU_CHECK) $(BUILD)/bin/rankwire

gpu-configure:
	cmake -S . -B $(BUILD)
	@if ! $(NO_KERNELS) && $(NO_NVML); then \
	  scripts/fetch-nvml-header.sh $(BUILD) && cmake -S . -B $(BUILD) || echo "going on without nvml.h"; fi

# The drop-in under torch, vLLM and SGLang, whose downloads are too large for CI.
test-clients: dropin-tests
	tests/dropin/clients/run.sh $(BUILD)

# What passing a call on costs the host. The fake NCCL's calls return at once.
bench-dropin: dropin-tests
	FAKE_NCCL_IS_IDLE=1 $(BUILD)/bin/rankwire run -n 2 -- $(BUILD)/tests/bin/dropin_rank bench

dropin-tests:
	@scripts/install-packages.sh build test launchers python
	scripts/fetch-nvml-header.sh $(BUILD)
	cmake -S . -B $(BUILD) -DRANKWIRE_TESTS=ON $(CMAKE_FLAGS)
	cmake --build $(BUILD) --parallel $(JOBS) --target rankwire_program dropin_rank fake_nvml
