# The CUDA C that the compiler carries as text, and the simulated GPU of the tests in $(BUILD)/cudasim.

$(BUILD)/gen/cuda_text.o: compiler/cuda/text.S $(call find,compiler/cuda,cu)
	$(call say,AS,$<)
	@$(CC) -c $< -o $@

SIM := $(BUILD)/cudasim
SIM_DRIVER := $(filter-out tests/cudasim/cublas/%,$(SIM_SOURCES))
SIM_CUBLAS := tests/cudasim/cublas/cublas.c $(addprefix tests/cudasim/,base.c machine/floats.c ptx/lexer.c)
sim_objects = $(patsubst tests/cudasim/%.c,$(SIM)/obj/%.o,$(1))

# It stands for a system library, so it is never sanitized. It runs only where it is built.
SIM_FLAGS := -std=gnu11 -D_GNU_SOURCE -Itests/cudasim -O3 -g -march=native -ffp-contract=off \
	-frounding-math -fno-strict-aliasing -fno-math-errno -pthread -fPIC -fvisibility=hidden

$(SIM)/obj/%.o: tests/cudasim/%.c | packages
	$(call say,CC,$<)
	@$(CC) $(SIM_FLAGS) $(WARNINGS) -MMD -MP -c $< -o $@

$(SIM)/libcuda.so.1: $(call sim_objects,$(SIM_DRIVER))
$(SIM)/libcublas.so.13: $(call sim_objects,$(SIM_CUBLAS)) $(SIM)/libcuda.so.1
$(SIM)/libcuda.so.1 $(SIM)/libcublas.so.13:
	$(call say,LINK,$@)
	@$(CC) -shared -pthread -Wl,--gc-sections,-z,defs,-soname,$(@F) $^ -lm -o $@

-include $(wildcard $(patsubst %.o,%.d,$(call sim_objects,$(SIM_SOURCES))))

.PHONY: cudasim
cudasim: $(SIM)/libcuda.so.1 $(SIM)/libcublas.so.13
all: cudasim

# Where tdc finds no NVRTC, the tests take the one in NVIDIA's wheel.
WITH_NVRTC = env $$(cat $(BUILD)/nvrtc-setting 2>/dev/null)
REQUIREMENTS := tests/requirements.txt

.PHONY: nvrtc test-cuda-full bench-counts gpu-bundle
nvrtc: $(BUILD)/tdc cudasim
	@INSTALL=$(INSTALL) scripts/nvrtc.sh $(BUILD) $(TEST_VENV) > $(BUILD)/nvrtc-setting

test-cuda-full: all $(BUILD)/tests nvrtc
	$(TEST_ENV) TD_RANDOM_PROGRAMS=600 $(TEST_VENV)/bin/python -m pytest -q -n $(JOBS) \
		tests/cuda/test_language.py -k random_programs
	$(TEST_ENV) TD_TEST_DEVICE=cuda $(TEST_VENV)/bin/python -m pytest -q -n $(JOBS) \
		tests/library tests/examples tests/gradients/test_differences.py \
		tests/gradients/test_constructs.py

bench-counts:
	$(NEED) build python
	$(VENV) $(TEST_VENV) $(REQUIREMENTS)
	@$(MAKE) nvrtc
	$(WITH_NVRTC) TDC=$(abspath $(BUILD)/tdc) $(TEST_VENV)/bin/python bench/gpu_counts.py $(ARGS)

gpu-bundle:
	$(NEED) build test python extension
	$(VENV) $(TEST_VENV) tests/requirements.txt
	@$(MAKE) all python $(BUILD)/tests
	@STRIP='$(STRIP)' tests/cuda/bundle/pack.sh $(BUILD) $(TEST_VENV)/bin/python tdc-$(VERSION)-gpu-bundle
