#include "runtime/dist/launcher.h"

#include <limits.h>
#include <stdlib.h>

// The number that the first of these variables starts with. The list ends in NULL.
static int first_number(const char *const *names, int otherwise) {
    for (; *names; names++) {
        const char *text = getenv(*names);
        char *end = NULL;
        long number = text ? strtol(text, &end, 10) : -1;
        if (end != text && number >= 0 && number <= INT_MAX) return (int)number;
    }
    return otherwise;
}

#define FIRST_NUMBER(otherwise, ...)                                                               \
    first_number((const char *const[]){__VA_ARGS__, NULL}, otherwise)

// Slurm's come after MPI's own, since mpirun may itself run under srun. torchrun is no launcher of
// MPI, but its ranks must not each take themselves for the whole world.
int td_launched_ranks(void) {
    int otherwise = getenv("PMIX_RANK")             ? 0
                    : getenv("TORCHELASTIC_RUN_ID") ? FIRST_NUMBER(1, "WORLD_SIZE")
                                                    : 1;
    return FIRST_NUMBER(otherwise, "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE",
                        "SLURM_STEP_NUM_TASKS");
}

int td_launched_neighbours(void) {
    int count = FIRST_NUMBER(1, "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS",
                             "MV2_COMM_WORLD_LOCAL_SIZE", "SLURM_STEP_TASKS_PER_NODE");
    return count ? count : 1;
}

int td_launched_local_rank(void) {
    return FIRST_NUMBER(0, "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID",
                        "MV2_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID");
}
