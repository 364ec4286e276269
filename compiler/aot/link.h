// From objects to a library or an executable, through the system's tools. Failures are raised.
#ifndef TD_AOT_LINK_H
#define TD_AOT_LINK_H

#include "cpu/cpu.h"

typedef enum { PRODUCT_SHARED, PRODUCT_ARCHIVE, PRODUCT_EXECUTABLE } ProductKind;
typedef VEC(CpuObject) ObjectList;

// The bytes of the finished file. A shared library calls itself `file_name`.
CpuObject link_product(Compiler *c, ProductKind kind, const char *file_name, ObjectList objects,
                       bool uses_mpi);

#endif
