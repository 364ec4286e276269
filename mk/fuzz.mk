# The fuzzers of tests/fuzz, in $(BUILD)/fuzz.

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

.PHONY: fuzz
fuzz:
	$(NEED) build python fuzz
	$(VENV) $(TEST_VENV) tests/requirements.txt
	@$(MAKE) $(FUZZERS:%=fuzz-%)

# The checker recurses, and here has no deep stack of its own.
fuzz-%: $(FUZZ)/% $(FUZZ)/corpus FORCE
	@ulimit -s 262144; $< $(FUZZ)/corpus/$* -max_total_time=$(FUZZ_SECONDS) -max_len=6000 -timeout=60 \
		-rss_limit_mb=4096 -artifact_prefix=$<- 2> $<.log || { tail -40 $<.log; exit 1; }
	@echo "$*: $$(tail -1 $<.log)"
