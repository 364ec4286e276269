// Releasing the GIL for a call, and still answering Ctrl-C.
//
// Python runs signal handlers only on its main thread, so only that thread's calls poll. An
// exception that a handler raises stays set on the thread until the call has stopped.
#include "extension.h"

#include <pthread.h>

static unsigned long main_thread;
static td_interrupt *interrupt; // Lasts as long as the process, as the extension does.

static bool handler_raised(void *context) {
    (void)context;
    PyGILState_STATE state = PyGILState_Ensure();
    bool raised = PyErr_Occurred() || PyErr_CheckSignals() < 0;
    PyGILState_Release(state);
    return raised;
}

// The thread that forks becomes the child's main thread.
static void note_main_thread(void) { main_thread = (unsigned long)pthread_self(); }

bool signals_start(void) {
    PyObject *threading = PyImport_ImportModule("threading");
    PyObject *thread = threading ? PyObject_CallMethod(threading, "main_thread", NULL) : NULL;
    PyObject *ident = thread ? PyObject_GetAttrString(thread, "ident") : NULL;
    if (ident) main_thread = PyLong_AsUnsignedLong(ident);
    Py_XDECREF(ident);
    Py_XDECREF(thread);
    Py_XDECREF(threading);
    if (PyErr_Occurred()) return false;
    if (td_interrupt_new(handler_raised, NULL, &interrupt) == TD_OK &&
        pthread_atfork(NULL, NULL, note_main_thread) == 0)
        return true;
    PyErr_NoMemory();
    return false;
}

Unlocked unlocked_begin(void) {
    Unlocked unlocked = {.is_main = (unsigned long)pthread_self() == main_thread};
    if (unlocked.is_main) unlocked.outer = td_interrupt_attach(interrupt);
    unlocked.thread = PyEval_SaveThread();
    return unlocked;
}

bool unlocked_end(Unlocked unlocked) {
    PyEval_RestoreThread(unlocked.thread);
    if (unlocked.is_main) td_interrupt_attach(unlocked.outer);
    return !PyErr_Occurred();
}
