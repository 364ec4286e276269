# What tdc carries for `tdc compile`: the runtime, and an executable's `main` with the parts of the
# compiler that read arguments. Each is joined into one object, which compiler/aot/embedded.S takes in.

LAUNCHER_OBJECTS := $(BUILD)/gen/tokens.o $(call objects,$(LAUNCHER_SOURCES) \
	$(wildcard compiler/base/*.c compiler/syntax/*.c compiler/cli/argument*.c) \
	compiler/cli/options.c compiler/cli/report.c compiler/cli/result.c compiler/cli/signals.c)

# Users link these without the sanitizers, so a sanitized tdc carries plain ones.
ifeq ($(SANITIZE),)
EMBEDDED := $(BUILD)/embedded
$(EMBEDDED)/runtime.o: $(RUNTIME_OBJECTS)
$(EMBEDDED)/launcher.o: $(LAUNCHER_OBJECTS)
$(EMBEDDED)/runtime.o $(EMBEDDED)/launcher.o: $(BUILD)/members
	$(call say,JOIN,$@)
	@$(CC) -r -nostdlib -Wl,--strip-debug $(filter %.o,$^) -o $@
else
EMBEDDED := $(BUILD)/plain/embedded
$(EMBEDDED)/runtime.o $(EMBEDDED)/launcher.o &: FORCE
	@$(MAKE) BUILD=$(BUILD)/plain SANITIZE= $(EMBEDDED)/runtime.o $(EMBEDDED)/launcher.o
endif

$(BUILD)/gen/embedded.o: compiler/aot/embedded.S runtime/include/td/runtime.h \
		$(EMBEDDED)/runtime.o $(EMBEDDED)/launcher.o
	$(call say,AS,$<)
	@$(CC) -Wa,-I$(EMBEDDED) -c $< -o $@

$(BUILD)/tdc: $(BUILD)/gen/embedded.o
