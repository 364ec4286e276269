// Per-thread state is under pthread keys: `_Thread_local` would make libraries need the loader.
#include "runtime/shared.h"

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>

Shared td_shared_1 = {.once = PTHREAD_ONCE_INIT};

void td_stay_loaded(void) {
    static const char here = 0;
    Dl_info info;
    struct link_map *object;
    // The program itself has no name, and is never unloaded.
    if (dladdr1(&here, &info, (void **)&object, RTLD_DL_LINKMAP) && *object->l_name)
        (void)dlopen(object->l_name, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

static void make_keys(void) {
    td_stay_loaded(); // Or a library that is loaded again and again would use the keys up.
    for (int local = 0; local < LOCAL_COUNT; local++) {
        bool is_owned = local <= LOCAL_DIAGNOSTICS;
        if (pthread_key_create(&td_shared_1.keys[local], is_owned ? free : NULL) != 0) return;
    }
    atomic_store(&td_shared_1.has_keys, true);
}

bool td_set_local(Local local, void *value) {
    pthread_once(&td_shared_1.once, make_keys);
    return td_shared_1.has_keys && pthread_setspecific(td_shared_1.keys[local], value) == 0;
}
