# The Python package, laid out in $(BUILD)/python as a wheel holds it. `pip install .` comes here
# through python/build_backend.py.

PACKAGE := $(BUILD)/python/tdc
PACKAGE_FILES := $(patsubst python/%,$(BUILD)/python/%,$(wildcard python/tdc/*.py* python/tdc/py.*))
EXTENSION_SOURCES := $(call find,python/extension,c)
EXTENSION_HEADERS := $(call find,python/extension,h)
PYTHON_INCLUDE = $(shell '$(PYTHON)' -c 'import sysconfig; print(sysconfig.get_path("include"))')
EXTENSION_FLAGS = -std=c11 -I$(BUILD)/include -isystem '$(PYTHON_INCLUDE)'
STRIP ?= strip

.PHONY: python python-packages
python: $(PACKAGE_FILES) $(PACKAGE)/_core.abi3.so

python-packages:
	@INSTALL=no $(PACKAGES) extension

$(PACKAGE_FILES): $(BUILD)/python/%: python/%
	@mkdir -p $(@D) && cp $< $@

$(PACKAGE)/libtd.so.$(SOVERSION): $(BUILD)/lib/libtd.so.$(VERSION)
	@mkdir -p $(@D) && $(if $(SANITIZE),cp,$(STRIP)) $< $(if $(SANITIZE),,-o) $@

# It sees only the public headers, and finds libtd beside itself before any other.
$(PACKAGE)/_core.abi3.so: $(EXTENSION_SOURCES) $(EXTENSION_HEADERS) $(BUILT_HEADERS) \
		$(PACKAGE)/libtd.so.$(SOVERSION) | python-packages
	$(call say,LINK,$@)
	@$(CC) $(EXTENSION_FLAGS) $(WARNINGS) $(CFLAGS) $(SANITIZERS) -pthread -fPIC -fno-plt \
		-fvisibility=hidden -shared $(EXTENSION_SOURCES) $(PACKAGE)/libtd.so.$(SOVERSION) \
		-Wl,--disable-new-dtags,-rpath,'$$ORIGIN' $(LDFLAGS) -o $@

# A sanitized extension needs the sanitizer's library in Python before it starts, which would then
# also be in every compiler and installer that the other tests run.
ifeq ($(SANITIZE),)
run-tests: python
else
run-tests: export PYTEST_ADDOPTS = --ignore=tests/python --ignore=tests/cuda/test_python.py
endif

.PHONY: test-python-full lint-extension
test-python-full: $(BUILD)/tdc python
	$(TEST_ENV) TD_TEST_FULL=1 $(TEST_VENV)/bin/python -m pytest -q tests/python/test_wheel.py

lint-python: lint-extension
lint-extension: $(BUILT_HEADERS)
	@clang-format-14 --dry-run --Werror $(EXTENSION_SOURCES) $(EXTENSION_HEADERS)
	@clang-tidy-14 --quiet $(EXTENSION_SOURCES) -- $(EXTENSION_FLAGS) -fno-caret-diagnostics
