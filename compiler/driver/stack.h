// A deep stack that a thread can borrow.
#ifndef TD_DRIVER_STACK_H
#define TD_DRIVER_STACK_H

// NULL if there is no room for one. Freeing accepts NULL.
void *stack_new(void);
void stack_free(void *stack);

// Runs `work` on this thread, on `stack` or, if that is NULL, where it is. It must return normally.
void stack_run(void *stack, void (*work)(void *data), void *data);

#endif
