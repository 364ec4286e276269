# The host whose allocations fail, and the long run of random programs.

# Only tdc's own requests for memory go through the wrappers, and not LLVM's.
WRAPPED := malloc calloc realloc aligned_alloc strdup strndup asprintf vasprintf open_memstream \
	fopen fdopen mmap munmap pthread_create
ifeq ($(SANITIZE),)
$(BUILD)/starved.o: $(patsubst %.c,$(API)/address/%.o,$(API_WATCHED)) $(API_UNWATCHED)
	$(call say,JOIN,$@)
	@$(LD) -r $(WRAPPED:%=--wrap=%) $^ -o $@

$(BUILD)/starved: $(API)/address/tests/robust/starved.o $(API)/address/tests/robust/failing.o $(BUILD)/starved.o
	$(call say,LINK,$@)
	@$(LINK) $(API_FLAGS_address) $^ $(LIBS:-l:libstdc++.a=-lstdc++) -o $@
run-tests: $(BUILD)/starved
endif

PROGRAMS ?= 20000
COMPARE = $(TEST_ENV) TD_GUARD_PAGES=1 $(TEST_VENV)/bin/python tests/random/compare.py

.PHONY: test-random
test-random:
	$(NEED) build test python extension
	$(VENV) $(TEST_VENV) tests/requirements.txt
	@$(MAKE) all python nvrtc $(BUILD)/tests $(BUILD)/random-programs
	$(TEST_ENV) TD_RANDOM_PROGRAMS=$(PROGRAMS) $(BUILD)/tests --jobs $(JOBS) --filter 'random/*half'
	$(COMPARE) numpy 1 $(PROGRAMS)
	$(COMPARE) library 1 $$(($(PROGRAMS) / 10))
	$(TEST_ENV) LD_LIBRARY_PATH=$(SIM) TD_CUDA_CACHE_MB=0 TD_RANDOM_DEVICE=cuda \
		TD_RANDOM_PROGRAMS=$$(($(PROGRAMS) / 10)) $(BUILD)/tests --jobs $(JOBS) --filter 'random/*half'
