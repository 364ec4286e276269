# Runs AArch64 code under qemu-user. The runtime is compiled for it here.

CROSS_CC ?= aarch64-linux-gnu-gcc
CROSS_OBJECTS := $(patsubst $(BUILD)/%,$(BUILD)/aarch64/%,$(RUNTIME_OBJECTS))
CROSS_COMPILE = $(CROSS_CC) $(LANGUAGE) $(WARNINGS) -O2 -ffp-contract=off -pthread -c $< -o $@

$(BUILD)/aarch64/obj/%.o: %.c $(HEADERS)
	$(call say,CROSS,$<)
	@$(CROSS_COMPILE)

$(BUILD)/aarch64/gen/%.o: $(BUILD)/gen/%.c $(HEADERS)
	$(call say,CROSS,$<)
	@$(CROSS_COMPILE)

$(BUILD)/aarch64/runtime.o: $(CROSS_OBJECTS)
	@$(CROSS_CC) -r -nostdlib $^ -o $@

.PHONY: test-aarch64
test-aarch64:
	$(NEED) build python aarch64
	$(VENV) $(TEST_VENV) tests/requirements.txt
	@$(MAKE) all $(BUILD)/aarch64/runtime.o
	$(TEST_ENV) TD_CROSS_CC=$(CROSS_CC) $(TEST_VENV)/bin/python -m pytest -q -n $(JOBS) \
		tests/aot/test_aarch64.py
