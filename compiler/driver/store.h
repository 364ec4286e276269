// A folder of values by key, of bounded size, that any number of threads and processes may share.
// It may forget or refuse any value, but never gives a wrong one.
#ifndef TD_DRIVER_STORE_H
#define TD_DRIVER_STORE_H

#include "base/compiler.h"
#include "base/digest.h"

typedef struct {
    Compiler *c;
    const char *folder; // Made when it is first written. NULL if there is to be no store.
    int64_t limit;      // In bytes.
} Store;

typedef struct {
    const char *data;
    size_t size;
} Bytes;

// The folder is $TD_CACHE_DIR, $XDG_CACHE_HOME/tdc or $HOME/.cache/tdc, and the limit is
// $TD_CACHE_MB mebibytes, of which 0 turns the store off.
Store store_from_environment(Compiler *c);

// A missing or damaged value is empty. Others are in the compiler's memory.
Bytes store_get(const Store *store, Digest key);
void store_put(const Store *store, Digest key, Bytes value);
void store_make_folder(const Store *store);

#endif
