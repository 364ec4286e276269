# The fuzzers, the host whose allocations fail, and the long runs of docs/testing.md.

FUZZ := $(BUILD)/fuzz
FUZZ_CC ?= clang-14
FUZZ_SECONDS ?= 600
FUZZERS := source npy safetensors csv device state
FUZZ_FLAGS = $(LANGUAGE) -O1 -g -pthread -ffunction-sections -fno-sanitize-recover=all
FUZZED := $(patsubst %.c,$(FUZZ)/obj/%.o,$(call find,runtime,c) \
	$(foreach layer,base syntax ir elaborate,$(call find,compiler/$(layer),c)) \
	$(patsubst %,$(BUILD)/gen/%.c,tokens device stdlib))

$(FUZZ)/obj/%.o: %.c
	$(call say,FUZZ,$<)
	@$(FUZZ_CC) $(FUZZ_FLAGS) -fsanitize=fuzzer-no-link,address,undefined -MMD -MP -c $< -o $@
-include $(wildcard $(FUZZED:.o=.d))

$(FUZZ)/source $(FUZZ)/device $(FUZZ)/state: $(FUZZ)/%: tests/fuzz/%.c
$(FUZZ)/npy $(FUZZ)/safetensors $(FUZZ)/csv: tests/fuzz/file.c
$(FUZZERS:%=$(FUZZ)/%): $(FUZZED)
	$(call say,LINK,$@)
	@$(FUZZ_CC) $(FUZZ_FLAGS) -fsanitize=fuzzer,address,undefined '-DEXTENSION="$(@F)"' $^ -lm -o $@

$(FUZZ)/corpus: tests/fuzz/seeds.py | $(BUILD)/tdc
	@$(TEST_VENV)/bin/python $< $(BUILD)/tdc $@

.PHONY: fuzz test-random
fuzz:
	$(NEED) build python fuzz
	$(VENV) $(TEST_VENV) tests/requirements.txt
	@$(MAKE) $(FUZZERS:%=fuzz-%)

# The checker recurses, and here has no deep stack of its own.
fuzz-%: $(FUZZ)/% $(FUZZ)/corpus FORCE
	@ulimit -s 262144; $< $(FUZZ)/corpus/$* -max_total_time=$(FUZZ_SECONDS) -max_len=6000 -timeout=60 \
		-rss_limit_mb=4096 -artifact_prefix=$<- 2> $<.log || { tail -40 $<.log; exit 1; }
	@echo "$*: $$(tail -1 $<.log)"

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
test-random: all python nvrtc $(BUILD)/tests $(BUILD)/random-programs
	$(TEST_ENV) TD_RANDOM_PROGRAMS=$(PROGRAMS) $(BUILD)/tests --jobs $(JOBS) --filter 'random/*half'
	$(COMPARE) numpy 1 $(PROGRAMS)
	$(COMPARE) library 1 $$(($(PROGRAMS) / 10))
	$(TEST_ENV) LD_LIBRARY_PATH=$(SIM) TD_CUDA_CACHE_MB=0 TD_RANDOM_DEVICE=cuda \
		TD_RANDOM_PROGRAMS=$$(($(PROGRAMS) / 10)) $(BUILD)/tests --jobs $(JOBS) --filter 'random/*half'

.PHONY: bench-growth
bench-growth: $(BUILD)/tdc
	TDC=$(abspath $<) $(PYTHON) bench/growth.py
