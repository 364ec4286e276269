# Builds the compiler at build/tdc. `make help` lists the targets and settings.

define HELP
make                 Build $(BUILD)/tdc, and libtd and libtdrt in $(BUILD)/lib. Installs nothing.
make python          Build the Python package in $(BUILD)/python, to use through PYTHONPATH.
make demo            Build, and run an example.
make test            Build, and run the tests.
make test-full       The tests again under the sanitizers, with many more random programs.
make test-random     Compare 20,000 random programs in every way (another number in PROGRAMS=).
make fuzz            Fuzz each parser for 10 minutes (or FUZZ_SECONDS=).
make lint            clang-format, clang-tidy, ruff, mypy, tdc fmt, and the layers.
make format          Format the C, Python and td sources in place.
make docs            Write docs/library.md from the comments in stdlib.
make test-peers      The tests that need PyTorch, JAX or Numba, which it installs.
make test-aarch64    Run AArch64 code under qemu-user, which it installs.
make gpt2            Write text with GPT-2; `make resnet` and `make digits` are the other models.
make bench           Time the benchmarks beside their peers (options in ARGS=).
make bench-counts    Count the traffic and registers of GPU kernels. Plain `make bench` does too.
make bench-dist      Time collectives and training on two ranks. Plain `make bench` does too.
make gpu-bundle      Pack the GPU's tests and benchmark, for a machine that has one.
make install         Build, and install in PREFIX (/usr/local), under DESTDIR if that is set.
make uninstall       Remove what that installed.
make dist            Pack a relocatable installation as $(BUILD)/tdc-*.tar.xz.
make bench-shipped   Time compiled libraries beside the JIT (options in ARGS=).
make bench-growth    Time compiling a program and a model at ten times their size.
make bench-calls     Time a repeated small call from C.
make objects         Only compile.
make unit-TOPIC      Build and run tests/unit/TOPIC.c alone.
make lang            Run only tests/lang; with ONLY=text, the files whose names contain it.
make clean           Remove $(BUILD).

BUILD=folder         Build somewhere other than build.
LLVM_CONFIG=program  Use another LLVM, version 19 or later.
MPICC=program        Build the MPI plug-in with another MPI.
SANITIZE=list        As for -fsanitize, such as address,undefined. Use it with its own BUILD.
INSTALL=no           Only name the packages that a target lacks, and do not install them.
endef

BUILD ?= build
LLVM_CONFIG ?= llvm-config-19
INSTALL ?= yes
CFLAGS ?= -O2 -g
WARNINGS ?= -Wall -Wextra -Werror
PYTHON ?= python3
JOBS ?= $(shell nproc)

MAKEFLAGS += --no-builtin-rules --no-print-directory $(if $(filter 0,$(MAKELEVEL)),-j$(JOBS))
.DELETE_ON_ERROR:
.SECONDARY:

# Flags. Those that ask LLVM are expanded late, so that a missing LLVM is reported by `packages`.
LANGUAGE = -std=c11 -D_GNU_SOURCE -Icompiler -I. -isystem $(LLVM_INCLUDE)
LLVM_INCLUDE = $(eval LLVM_INCLUDE := $$(shell $(LLVM_CONFIG) --includedir))$(LLVM_INCLUDE)
SANITIZERS = $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) $(CFLAGS) $(SANITIZERS) -ffp-contract=off -pthread \
	-fPIC -fvisibility=hidden -ffunction-sections -fdata-sections -MMD -MP

# Static LLVM at a fixed address leaves the loader nothing to relocate, so tdc starts in a few ms.
LLVM_LIBS = $(shell $(LLVM_CONFIG) --link-static --ldflags --libs orcjit passes x86 aarch64)
LINK = $(LINKER) -no-pie
LINKER = $(CC) $(SANITIZERS) $(if $(shell command -v ld.lld),-fuse-ld=lld) -pthread \
	-Wl,--as-needed,--build-id $(LDFLAGS)
LIBS = $(LLVM_LIBS) $(if $(SANITIZE),-lstdc++,-l:libstdc++.a -static-libgcc) -lz -lzstd -ldl -lm

# Those of the prompt, the language server and pictures. They are static too, so that tdc can be moved.
TOOL_LIBS ?= -Wl,-Bstatic -ledit -ltinfo -lbsd -lmd -ljansson -lpng -Wl,-Bdynamic

VERSION := $(shell sed -n 's/^.define TD_VERSION "\(.*\)"/\1/p' runtime/include/td/runtime.h)
SOVERSION := $(firstword $(subst ., ,$(VERSION)))

# Sources.
find = $(sort $(wildcard $(1)/*.$(2) $(1)/*/*.$(2) $(1)/*/*/*.$(2)))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
LAUNCHER_SOURCES := compiler/cli/launcher.c
CLI_SOURCES := $(call find,compiler/cli,c) $(call find,compiler/aot,c)
SHARED_SOURCES := compiler/jit/keep_statics.c
KEEP_STATICS = -Wl,--wrap=__cxa_atexit,--wrap=atexit
CORE_SOURCES := $(filter-out $(CLI_SOURCES) $(SHARED_SOURCES),$(call find,compiler,c)) $(call find,runtime,c)
SIM_SOURCES := $(filter-out tests/cudasim/nccl/%,$(call find,tests/cudasim,c))
TEST_SOURCES := $(filter-out tests/api/% tests/cuda% tests/dist/% tests/fuzz/% tests/robust/% tests/random/list.c,$(call find,tests,c))
SOURCES := $(CLI_SOURCES) $(CORE_SOURCES) $(SHARED_SOURCES) $(call find,tests,c)
RUNTIME_OBJECTS := $(call objects,$(call find,runtime,c)) $(BUILD)/gen/device.o
HEADERS := $(foreach folder,compiler runtime tests,$(call find,$(folder),h))
STDLIB := $(call find,stdlib,td)
GENERATED := $(patsubst grammar/%.re,%,$(wildcard grammar/*.re)) stdlib cuda_text

CLI_OBJECTS := $(call objects,$(CLI_SOURCES))
CORE_OBJECTS := $(call objects,$(CORE_SOURCES)) $(GENERATED:%=$(BUILD)/gen/%.o)
TEST_OBJECTS := $(call objects,$(TEST_SOURCES))

.PHONY: all help objects packages demo test run-tests test-full lang lint format bench bench-shipped \
	bench-growth clean FORCE

all: $(BUILD)/tdc libraries

help:
	@: $(info $(HELP))

objects: $(CLI_OBJECTS) $(CORE_OBJECTS)

clean:
	rm -rf $(BUILD)

# Building.
PACKAGES = LLVM_CONFIG='$(LLVM_CONFIG)' CC='$(CC)' PYTHON='$(PYTHON)' scripts/packages.sh
say = @mkdir -p $(@D) && echo '  $(1) $(2)'

packages:
	@INSTALL=no $(PACKAGES) build

# These files change only when their text does, so that new flags or a removed source rebuild.
record = @mkdir -p $(@D) && echo '$(1)' | cmp -s - $@ || echo '$(1)' > $@
$(BUILD)/flags: FORCE | packages
	$(call record,$(COMPILE))
$(BUILD)/members: FORCE
	$(call record,$(SOURCES) $(GENERATED) $(STDLIB) $(LDFLAGS))

$(BUILD)/obj/%.o: %.c $(BUILD)/flags
	$(call say,CC,$<)
	@$(COMPILE) -c $< -o $@

$(BUILD)/gen/%.o: $(BUILD)/gen/%.c $(BUILD)/flags
	$(call say,CC,$<)
	@$(COMPILE) -c $< -o $@

$(BUILD)/gen/%.c: grammar/%.re | packages
	$(call say,RE2C,$<)
	@re2c -W --no-generation-date $< -o $@

$(BUILD)/gen/stdlib.c: scripts/embed_stdlib.sh $(STDLIB) $(BUILD)/members
	$(call say,EMBED,stdlib)
	@scripts/embed_stdlib.sh $(sort $(wildcard stdlib/*.td) $(dir $(wildcard stdlib/*/*.td))) > $@

$(BUILD)/core.a: $(CORE_OBJECTS) $(BUILD)/members
	@rm -f $@ && $(AR) rcsT $@ $(CORE_OBJECTS)

$(BUILD)/tdc: $(filter-out $(call objects,$(LAUNCHER_SOURCES)),$(CLI_OBJECTS)) \
		$(call objects,$(SHARED_SOURCES)) $(BUILD)/core.a
	$(call say,LINK,$@)
	@$(LINK) -Wl,--gc-sections $(KEEP_STATICS) $^ $(TOOL_LIBS) $(LIBS) -o $@

# Criterion finds tests in sections that nothing refers to, so --gc-sections would drop them. It also
# succeeds when it finds none, so that is refused here.
LINK_TESTS = @$(LINK) $^ $(LIBS) -lcriterion -o $@ && \
	{ [ -n "$$($@ --list 2>&1)" ] || { echo 'error: $@ holds no tests' >&2; exit 1; }; }

$(BUILD)/tests: $(TEST_OBJECTS) $(BUILD)/core.a
$(BUILD)/lang: $(BUILD)/obj/tests/lang.o $(BUILD)/core.a
$(BUILD)/tests $(BUILD)/lang:
	$(call say,LINK,$@)
	$(LINK_TESTS)

$(BUILD)/unit/%: $(BUILD)/obj/tests/unit/%.o $(call objects,$(wildcard tests/evaluator/*.c)) $(BUILD)/core.a
	$(call say,LINK,$@)
	$(LINK_TESTS)

$(BUILD)/random-programs: $(call objects,$(addprefix tests/random/,list.c generate.c rules.c sketch.c)) \
		$(BUILD)/core.a
	$(call say,LINK,$@)
	@$(LINK) $^ $(LIBS) -o $@

-include $(wildcard $(patsubst %.o,%.d,$(CLI_OBJECTS) $(CORE_OBJECTS) $(TEST_OBJECTS)))

# Using it. Each of these installs what it lacks before it builds anything.
NEED = @INSTALL=$(INSTALL) $(PACKAGES)
VENV = @INSTALL=$(INSTALL) PYTHON='$(PYTHON)' scripts/venv.sh
TEST_VENV ?= $(BUILD)/venv
BENCH_VENV ?= $(BUILD)/bench-venv
TEST_ENV = $(WITH_NVRTC) TD_SANITIZERS='$(SANITIZERS)' TD_VERIFY=1 TD_CACHE_MB=0 TDC=$(abspath $(BUILD)/tdc)

demo:
	$(NEED) build
	@$(MAKE) all
	$(BUILD)/tdc run examples/demo.td

test:
	$(NEED) build test python extension mpi
	$(VENV) $(TEST_VENV) tests/requirements.txt
	@$(MAKE) run-tests

run-tests: all $(BUILD)/tests $(BUILD)/random-programs nvrtc
	$(TEST_ENV) $(BUILD)/tests --jobs $(JOBS)
	$(TEST_ENV) $(TEST_VENV)/bin/python -m pytest -q -n $(JOBS) tests

test-full: test
	$(TEST_ENV) TD_RANDOM_PROGRAMS=5000 $(BUILD)/tests --jobs $(JOBS) --filter 'random*/*'
	$(TEST_ENV) TD_RANDOM_PROGRAMS=5000 $(TEST_VENV)/bin/python -m pytest -q -n $(JOBS) \
		$(patsubst %,tests/compiler/test_%.py,mapped_loops loop_slices subscripts small_integers chains \
			random_windows convolutions wavefronts permutations factored_sums searches \
			overlapping_steps cells branchless squares checkerboards phases branching_steps)
	@$(MAKE) test-python-full
	@$(MAKE) test-cuda-full
	$(TEST_ENV) TD_TEST_FULL=1 $(TEST_VENV)/bin/python -m pytest -q -n $(JOBS) tests/gradients \
		tests/robust/test_allocations.py tests/api tests/aot/test_install.py::test_dist
	@$(MAKE) fuzz FUZZ_SECONDS=60
	@$(MAKE) test-peers
	@$(MAKE) test-aarch64
	@ulimit -s 262144 && $(MAKE) run-tests BUILD=$(BUILD)/sanitized TEST_VENV=$(TEST_VENV) \
		SANITIZE=address,undefined

unit-%: $(BUILD)/unit/% FORCE
	$(TEST_ENV) $< --jobs $(JOBS)

lang: $(BUILD)/lang
	TD_ONLY='$(ONLY)' $< --jobs $(JOBS)

bench: peers
	$(WITH_PEERS) bench/run.py --chart $(BUILD)/performance.svg $(ARGS)
	$(if $(ARGS),,$(WITH_PEERS) bench/models.py)
	$(if $(ARGS),,$(WITH_PEERS) bench/variations.py)
	$(if $(ARGS),,$(WITH_PEERS) bench/open_sizes.py)
	$(if $(ARGS),,@$(MAKE) bench-dist)
	$(if $(ARGS),,@$(MAKE) bench-counts TEST_VENV=$(BENCH_VENV) REQUIREMENTS=bench/requirements.txt)

bench-shipped:
	$(NEED) build python
	$(VENV) $(TEST_VENV) tests/requirements.txt
	@$(MAKE) all
	TDC=$(abspath $(BUILD)/tdc) $(TEST_VENV)/bin/python bench/shipped.py $(ARGS)

bench-growth: $(BUILD)/tdc
	TDC=$(abspath $<) $(PYTHON) bench/growth.py

lint:
	$(NEED) build test python extension mpi lint
	$(VENV) $(TEST_VENV) tests/requirements.txt
	@$(MAKE) --keep-going lint-format lint-python lint-project $(TIDY_STAMPS)

TD_FOLDERS := bench examples stdlib tests

docs:
	$(PYTHON) scripts/library_reference.py > docs/library.md

format: $(BUILD)/tdc
	$(BUILD)/tdc fmt $(TD_FOLDERS)
	$(VENV) $(TEST_VENV) tests/requirements.txt
	clang-format-14 -i $(SOURCES) $(HEADERS) $(EXTENSION_SOURCES) $(EXTENSION_HEADERS) $(MPI_SOURCES)
	$(TEST_VENV)/bin/ruff format .

.PHONY: docs lint-format lint-python lint-project
TIDY_STAMPS = $(patsubst %.c,$(BUILD)/tidy/%.ok,$(CLI_SOURCES) $(CORE_SOURCES) $(SHARED_SOURCES))

lint-format:
	@clang-format-14 --dry-run --Werror $(SOURCES) $(HEADERS)

lint-project: $(BUILD)/tdc
	$(BUILD)/tdc fmt --check $(TD_FOLDERS)
	$(PYTHON) scripts/check_layers.py

lint-python:
	$(TEST_VENV)/bin/ruff check .
	$(TEST_VENV)/bin/ruff format --check .
	$(TEST_VENV)/bin/mypy

$(BUILD)/tidy/%.ok: %.c $(HEADERS) .clang-tidy
	$(call say,TIDY,$<)
	@clang-tidy-14 --quiet $< -- $(LANGUAGE) -fno-caret-diagnostics && touch $@

include $(sort $(wildcard mk/*.mk))
