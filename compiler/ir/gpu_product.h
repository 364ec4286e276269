// Recognises the kernels that are nothing but a contraction, and the plain products among them.
#ifndef TD_IR_GPU_PRODUCT_H
#define TD_IR_GPU_PRODUCT_H

#include "ir/contraction.h"

// Maps over a batch, around a contraction whose result has one shape throughout.
typedef struct {
    const Instr *root, *batch[MAX_RANK];
    int batch_count;
    double items; // An estimate of the batch's size.
    Contraction inner;
} GpuContraction;

bool gpu_contraction_match(Compiler *c, const Instr *root, GpuContraction *found);

// A sum of products of two matrices in memory, as BLAS does it.
typedef struct {
    const Instr *reads[2];
    const Index *strides[2][3]; // Along the batch, the operand's rows and its columns.
    bool is_bare;               // The result is that sum, or that rounded to the operands' type.
} PlainProduct;

bool plain_product_match(Algebra *a, const GpuContraction *found, PlainProduct *plain);

#endif
