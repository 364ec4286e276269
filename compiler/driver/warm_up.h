// LLVM's first compilation in a process takes some milliseconds more than later ones. A command can
// have a spare processor get that over with, while it reads and checks the source.
#ifndef TD_DRIVER_WARM_UP_H
#define TD_DRIVER_WARM_UP_H

// Nothing waits for it, so the program must be linked with jit/keep_statics.c.
void warm_up_begin(void);

// Has the C heap grow in a few system calls and not in hundreds, and start on huge pages. Faults on
// small ones would take a fifth of a short compilation. A library must leave its host's heap alone.
void heap_prepare(void);

#endif
