# Hosts of the public C API, in $(BUILD)/api: its tests, its example and its benchmark.
#
# The tests are linked three times: against libtd.so, and with each kind of sanitizer. Those two
# instrument what a call runs, and take the rest of the compiler as it is; test-full does all of it.

API := $(BUILD)/api
API_TESTS := $(wildcard tests/api/*.c)
API_WATCHED := $(call find,runtime,c) $(call find,compiler/driver,c) \
	$(filter-out $(SHARED_SOURCES),$(call find,compiler/jit,c))
API_UNWATCHED = $(filter-out $(call objects,$(API_WATCHED)),$(CORE_OBJECTS))
API_FLAGS_address := -fsanitize=address,undefined -fno-sanitize-recover=all -DWATCHES_ALLOCATIONS
API_FLAGS_thread := -fsanitize=thread
API_LINK_address := -Wl,--wrap=td_heap_take,--wrap=td_heap_alloc
WITH_LIBTD = -L$(BUILD)/lib -ltd '-Wl,-rpath,$(abspath $(BUILD)/lib)'

# Sanitizers do not mix, so a build that is sanitized throughout has only the first.
define sanitized_tests
ifeq ($$(SANITIZE),)
$(API)/$(1)/%.o: %.c $(BUILD)/flags
	$$(call say,CC,$$< ($(1)))
	@$$(COMPILE) -O1 $(API_FLAGS_$(1)) -c $$< -o $$@
$(API)/$(1)/host: $(patsubst %.c,$(API)/$(1)/%.o,$(API_TESTS) $(API_WATCHED)) $$(API_UNWATCHED)
	$$(call say,LINK,$$@)
	@$$(LINK) $(API_FLAGS_$(1)) $(API_LINK_$(1)) $$^ $$(LIBS:-l:libstdc++.a=-lstdc++) -o $$@
-include $(wildcard $(patsubst %.c,$(API)/$(1)/%.d,$(API_TESTS) $(API_WATCHED)))
endif
endef
$(foreach kind,address thread,$(eval $(call sanitized_tests,$(kind))))

$(API)/plain/host: $(call objects,$(API_TESTS)) $(BUILD)/lib/libtd.so
	$(call say,LINK,$@)
	@$(LINKER) $(filter %.o,$^) $(WITH_LIBTD) -o $@
-include $(wildcard $(patsubst %.o,%.d,$(call objects,$(API_TESTS))))

$(API)/example: examples/embed/host.c
$(API)/call_cost: bench/call_cost.c
$(API)/example $(API)/call_cost: $(BUILD)/lib/libtd.so $(BUILT_HEADERS)
	$(call say,CC,$(filter %.c,$^))
	@$(LINKER) $(WARNINGS) $(CFLAGS) -I$(BUILD)/include $(filter %.c,$^) $(WITH_LIBTD) -o $@

.PHONY: api-hosts bench-calls
api-hosts: $(API)/plain/host $(API)/example $(API)/call_cost \
	$(if $(SANITIZE),,$(API)/address/host $(API)/thread/host)
run-tests: api-hosts

bench-calls: $(API)/call_cost
	$<
