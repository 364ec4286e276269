# libtd and libtdrt, in $(BUILD)/lib with their headers in $(BUILD)/include. They are linked from the
# same objects as tdc, and export only what the sources mark as public.

PUBLIC_HEADERS := $(wildcard runtime/include/td/*.h)
BUILT_HEADERS := $(addprefix $(BUILD)/include/td/,$(notdir $(PUBLIC_HEADERS)))

LINK_SHARED = $(LINKER) -shared -Wl,--gc-sections,-z,relro,--version-script=mk/exports.map \
	-Wl,-Bsymbolic-functions,-soname,$(@F:.$(VERSION)=.$(SOVERSION)) $(if $(SANITIZE),,-z defs)

.PHONY: libraries libtd libtdrt
libraries: libtd libtdrt
libtd: $(BUILD)/lib/libtd.so $(BUILT_HEADERS)
libtdrt: $(BUILD)/lib/libtdrt.so $(BUILD)/lib/libtdrt.a $(BUILT_HEADERS)

$(BUILD)/include/td/%.h: runtime/include/td/%.h
	@mkdir -p $(@D) && cp $< $@

$(BUILD)/lib/libtdrt.a: $(RUNTIME_OBJECTS) $(BUILD)/members
	$(call say,AR,$@)
	@rm -f $@ && $(AR) qcsD $@ $(RUNTIME_OBJECTS)

$(BUILD)/lib/libtdrt.so.$(VERSION): $(RUNTIME_OBJECTS) mk/exports.map $(BUILD)/members
	$(call say,LINK,$@)
	@$(LINK_SHARED) $(RUNTIME_OBJECTS) -ldl -lm -o $@

$(BUILD)/lib/libtd.so.$(VERSION): $(CORE_OBJECTS) $(call objects,$(SHARED_SOURCES)) mk/exports.map \
		$(BUILD)/members
	$(call say,LINK,$@)
	@$(LINK_SHARED) $(KEEP_STATICS) $(filter %.o,$^) $(LIBS) -o $@

$(BUILD)/lib/%.so: $(BUILD)/lib/%.so.$(VERSION)
	@ln -sf $(<F) $@.$(SOVERSION) && ln -sf $(@F).$(SOVERSION) $@
