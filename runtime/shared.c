// Per-thread state is under pthread keys: `_Thread_local` would make libraries need the loader.
#include "runtime/shared.h"

#include "runtime/unload.h"

#include <stdlib.h>

Shared td_shared_1 = {.once = PTHREAD_ONCE_INIT};

// Another copy that uses these keys keeps this one loaded, and may have made them itself.
__attribute__((alias("td_shared_1"))) static Shared own;

// Other threads' last errors cannot be reached from here, and are lost.
static void delete_keys(void) {
    if (!atomic_exchange(&own.has_keys, false)) return;
    for (int local = 0; local < LOCAL_COUNT; local++) {
        if (local <= LOCAL_STREAMS) free(pthread_getspecific(own.keys[local]));
        pthread_key_delete(own.keys[local]);
    }
}

static void make_keys(void) {
    td_on_unload(delete_keys);
    for (int local = 0; local < LOCAL_COUNT; local++) {
        bool is_owned = local <= LOCAL_STREAMS;
        if (pthread_key_create(&td_shared_1.keys[local], is_owned ? free : NULL) != 0) return;
    }
    atomic_store(&td_shared_1.has_keys, true);
}

bool td_set_local(Local local, void *value) {
    pthread_once(&td_shared_1.once, make_keys);
    return td_shared_1.has_keys && pthread_setspecific(td_shared_1.keys[local], value) == 0;
}
