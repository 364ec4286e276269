// Ahead of time: from a module's functions to a library and its header, or to an executable.
#ifndef TD_AOT_AOT_H
#define TD_AOT_AOT_H

#include "aot/link.h"
#include "driver/driver.h"

// What to make.
typedef struct {
    ProductKind kind;
    const char *path;
    const char *cpu;        // NULL for every processor of this machine's architecture.
    const char *cuda_archs; // NULL for the usual ones.
    Device device;          // The default one.
    bool use_cache;
    // One for each function. Its arguments serve only as examples of types.
    VEC(Request) requests;
    int main; // The request that an executable runs unless it is told another, or -1.
} Order;

typedef struct {
    const char *header_path, *header; // NULL for an executable.
    CpuObject file;
} Product;

// What a path's extension asks for. False if it is none of ours.
bool product_kind(const char *path, ProductKind *kind);

// As the driver's calls, these return false after a failure. The first changes no file, and its
// product lives as long as the module. The second replaces the files, or leaves them as they were.
bool aot_build(Module *module, const Order *order, Product *product);
bool aot_write(const Order *order, const Product *product);

#endif
