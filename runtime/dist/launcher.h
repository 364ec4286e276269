// What a launcher such as mpirun or srun says of this process in its environment. None of this
// starts MPI.
#ifndef TD_RUNTIME_DIST_LAUNCHER_H
#define TD_RUNTIME_DIST_LAUNCHER_H

// How many ranks were started: 1 without a launcher, and 0 if it does not say.
int td_launched_ranks(void);

int td_launched_neighbours(void); // How many of them are on this machine.
int td_launched_local_rank(void); // Which of those this is.

#endif
