// Starts MPI itself, and hands over a communicator of the ranks whose parity is its own.
#include <mpi.h>
#include <stdio.h>

#include "sums.h"

int main(void) {
    int rank, size;
    MPI_Comm half;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &half);
    float own = (float)(1 << rank), total;
    if (td_set_communicator(MPI_Comm_c2f(half)) || td_world(NULL, &size, NULL) ||
        sums_total(&own, 1, &total)) {
        fputs(td_last_error(), stderr);
        return 1;
    }
    printf("%d: %g of %d, again %d\n", rank, total, size, td_set_communicator(MPI_Comm_c2f(half)));
    return MPI_Finalize();
}
