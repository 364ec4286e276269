# The MPI plug-in, which is built if there is an MPI, and a stand-in for NCCL for the tests.

MPICC ?= mpicc
MPI_SOURCES := mpi/plugin.c tests/cudasim/nccl/nccl.c bench/all_reduce.c
MPI_LINK = $(MPICC) -std=c11 -D_GNU_SOURCE -I. $(WARNINGS) $(CFLAGS) -pthread -fPIC -shared

$(BUILD)/lib/libtdmpi.so: mpi/plugin.c runtime/dist/plugin.h runtime/dtype.h
	$(call say,MPICC,$<)
	@$(MPI_LINK) -fvisibility=hidden $< -o $@

$(BUILD)/python/tdc/libtdmpi.so: $(BUILD)/lib/libtdmpi.so
	@mkdir -p $(@D) && cp $< $@

$(SIM)/libnccl.so.2: tests/cudasim/nccl/nccl.c runtime/dist/nccl.h $(SIM)/libcuda.so.1
	$(call say,MPICC,$<)
	@$(MPI_LINK) $< $(SIM)/libcuda.so.1 -o $@

ifneq ($(shell command -v $(MPICC)),)
libraries: $(BUILD)/lib/libtdmpi.so
python: $(BUILD)/python/tdc/libtdmpi.so
cudasim: $(SIM)/libnccl.so.2
endif

$(BUILD)/all_reduce: bench/all_reduce.c libtd
	$(call say,MPICC,$<)
	@$(MPICC) -std=c11 $(WARNINGS) $(CFLAGS) -I$(BUILD)/include $< -L$(BUILD)/lib -ltd \
		-Wl,-rpath,'$$ORIGIN/lib' -o $@

# Open MPI needs these to run as root, and where a container forbids reading another process.
MPIRUN = OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 \
	OMPI_MCA_btl_vader_single_copy_mechanism=none mpirun -n 2

.PHONY: bench-dist lint-mpi
bench-dist: peers
	$(NEED) mpi
	@$(MAKE) all python $(BUILD)/all_reduce
	$(MPIRUN) $(BUILD)/all_reduce
	$(MPIRUN) env $(WITH_PEERS) bench/data_parallel.py

lint-python: lint-mpi
lint-mpi:
	@clang-format-14 --dry-run --Werror $(MPI_SOURCES)
	@clang-tidy-14 --quiet mpi/plugin.c -- -std=c11 -D_GNU_SOURCE -I. -fno-caret-diagnostics \
		$(patsubst -I%,-isystem %,$(filter -I%,$(shell $(MPICC) -show)))
