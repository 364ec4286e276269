// A destructor runs both at exit and at dlclose. A handler given to atexit runs before it in the
// first case and after it in the second, which tells them apart. Nothing here takes a lock, so a
// fork can come at any moment.
#include "runtime/unload.h"

#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { MAX_UNDOS = 8 };
static void (*undos[MAX_UNDOS])(void);
static atomic_int undo_count;
static atomic_bool is_staying;

// The path of the library that holds this copy, or NULL if the program itself does.
static const char *own_library(void) {
    Dl_info info;
    struct link_map *object;
    return dladdr1(undos, &info, (void **)&object, RTLD_DL_LINKMAP) && *object->l_name
               ? object->l_name
               : NULL;
}

void td_stay_loaded(void) {
    if (is_staying || atomic_exchange(&is_staying, true)) return;
    const char *library = own_library();
    if (library) (void)dlopen(library, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

static void note_exit(void) { is_staying = true; }

void td_on_unload(void (*undo)(void)) {
    int position = undo_count++;
    if (position < MAX_UNDOS) undos[position] = undo;
    if (position >= MAX_UNDOS || (position == 0 && atexit(note_exit) != 0)) td_stay_loaded();
}

__attribute__((destructor)) static void unload(void) {
    if (is_staying || !undo_count || !own_library()) return;
    while (undo_count) undos[--undo_count]();
}

typedef struct Node {
    WorkerCell cell;
    struct Node *next;
} Node;

static _Atomic(Node *) nodes;

WorkerCell *td_workers_add(Worker *worker) {
    for (Node *node = nodes; node; node = node->next) {
        Worker *empty = NULL;
        if (atomic_compare_exchange_strong(&node->cell, &empty, worker)) return &node->cell;
    }
    Node *node = malloc(sizeof *node);
    if (!node) return NULL;
    atomic_init(&node->cell, worker);
    node->next = nodes;
    while (!atomic_compare_exchange_weak(&nodes, &node->next, node)) continue;
    return &node->cell;
}

void td_workers_free(void (*free_worker)(void *worker)) {
    for (Node *node = atomic_exchange(&nodes, NULL), *next; node; node = next) {
        next = node->next;
        if (node->cell) free_worker(node->cell);
        free(node);
    }
}
