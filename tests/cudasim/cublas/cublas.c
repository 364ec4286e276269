// A stand-in for cuBLAS, which holds a caller to the documented contract: matrices are
// column-major, and the types, the leading dimensions and the memory must all fit.
#include "driver/library.h"
#include "machine/floats.h"

#include <stdio.h>

enum {
    SUCCESS = 0,
    NOT_INITIALIZED = 1,
    INVALID_VALUE = 7,
    EXECUTION_FAILED = 13,
    NOT_SUPPORTED = 15
};
enum { PLAIN = 0, TRANSPOSED = 1, CONJUGATED = 2 };
enum { R_32F = 0, R_64F = 1, R_16F = 2, R_16BF = 14 };
enum { COMPUTE_32F = 68, COMPUTE_64F = 70, COMPUTE_32F_FAST_TF32 = 77 };

typedef struct {
    int device, math_mode;
    void *stream;
} Handle;

// As it lies in memory, before any transposition.
typedef struct {
    u64 address;
    Type type;
    s64 rows, columns, leading, stride;
    bool is_transposed;
    View view;
} Matrix;

typedef struct {
    Matrix a, b, c;
    int device, terms, batch;
    double alpha, beta;
    bool is_tf32;
} Product;

FOR_LIBRARIES int cublasCreate_v2(Handle **handle) {
    if (cudasimDevice() < 0) return NOT_INITIALIZED;
    *handle = duplicate(&(Handle){.device = cudasimDevice()}, sizeof **handle);
    return SUCCESS;
}

FOR_LIBRARIES int cublasSetStream_v2(Handle *handle, void *stream) {
    handle->stream = stream;
    return SUCCESS;
}

FOR_LIBRARIES int cublasSetMathMode(Handle *handle, int mode) {
    handle->math_mode = mode;
    return SUCCESS;
}

static bool open_matrix(Matrix *m, const Product *p) {
    s64 count = (p->batch - 1) * m->stride + (m->columns - 1) * m->leading + m->rows;
    return !m->rows || !m->columns ||
           cudasimView(m->address, count * size_of(m->type), p->device, &m->view);
}

static u64 offset_of(const Matrix *m, s64 item, s64 row, s64 column) {
    if (m->is_transposed) return (item * m->stride + row * m->leading + column) * size_of(m->type);
    return (item * m->stride + column * m->leading + row) * size_of(m->type);
}

// Clears `*is_written` if the element is unwritten.
static double element(const Product *p, const Matrix *m, u64 offset, bool *is_written) {
    u64 bits = 0;
    memcpy(&bits, m->view.data + offset, size_of(m->type));
    *is_written &= m->view.state[offset] == WRITTEN;
    return float_value(p->is_tf32 && m != &p->c ? (bits + 0x1000) & ~0x1fffull : bits, m->type);
}

static void set_element(const Product *p, s64 item, s64 row, s64 column) {
    bool is_written = true;
    double sum = 0;
    for (s64 k = 0; k < p->terms; k++)
        sum += element(p, &p->a, offset_of(&p->a, item, row, k), &is_written) *
               element(p, &p->b, offset_of(&p->b, item, k, column), &is_written);
    u64 offset = offset_of(&p->c, item, row, column);
    sum = p->alpha * sum + (p->beta ? p->beta * element(p, &p->c, offset, &is_written) : 0);
    u64 bits = float_bits(sum, p->c.type, TO_NEAREST);
    memcpy(p->c.view.data + offset, &bits, size_of(p->c.type));
    memset(p->c.view.state + offset, is_written ? WRITTEN : UNWRITTEN, size_of(p->c.type));
}

static CUresult multiply(const void *data) {
    Product p = *(const Product *)data;
    if (!open_matrix(&p.a, &p) || !open_matrix(&p.b, &p) || !open_matrix(&p.c, &p))
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    for (s64 item = 0; item < p.batch; item++)
        for (s64 column = 0; column < p.c.columns; column++)
            for (s64 row = 0; row < p.c.rows; row++) set_element(&p, item, row, column);
    return CUDA_SUCCESS;
}

static Type type_of(int code) {
    return code == R_32F    ? F32
           : code == R_64F  ? F64
           : code == R_16F  ? F16
           : code == R_16BF ? BF16
                            : NO_TYPE;
}

static Matrix matrix(u64 address, int type, int operation, int rows, int columns, int leading,
                     s64 stride) {
    bool is_transposed = operation != PLAIN;
    return (Matrix){address,
                    type_of(type),
                    is_transposed ? columns : rows,
                    is_transposed ? rows : columns,
                    leading,
                    stride,
                    is_transposed,
                    {0}};
}

static bool is_valid(const Matrix *m) {
    return m->rows >= 0 && m->columns >= 0 && m->leading >= MAX(m->rows, 1) &&
           m->address % size_of(m->type) == 0;
}

static bool has_supported_types(const Product *p, int compute) {
    Type in = p->a.type, out = p->c.type;
    if (!in || in != p->b.type) return false;
    if (compute == COMPUTE_64F) return in == F64 && out == F64;
    if (compute == COMPUTE_32F_FAST_TF32) return in == F32 && out == F32;
    return compute == COMPUTE_32F && in != F64 && (out == in || out == F32);
}

#define REFUSE(status, why) return report("cublasGemmStridedBatchedEx: " why), status

FOR_LIBRARIES int cublasGemmStridedBatchedEx(Handle *handle, int operation_a, int operation_b,
                                             int m, int n, int k, const void *alpha, u64 a,
                                             int type_a, int leading_a, s64 stride_a, u64 b,
                                             int type_b, int leading_b, s64 stride_b,
                                             const void *beta, u64 c, int type_c, int leading_c,
                                             s64 stride_c, int batch, int compute,
                                             int algorithm UNUSED) {
    if (handle->device != cudasimDevice())
        REFUSE(EXECUTION_FAILED, "the handle's device is not the current one");
    Product p = {matrix(a, type_a, operation_a, m, k, leading_a, stride_a),
                 matrix(b, type_b, operation_b, k, n, leading_b, stride_b),
                 matrix(c, type_c, PLAIN, m, n, leading_c, stride_c),
                 handle->device,
                 k,
                 batch,
                 .is_tf32 = compute == COMPUTE_32F_FAST_TF32};
    if (!has_supported_types(&p, compute)) REFUSE(NOT_SUPPORTED, "these types do not go together");
    if ((unsigned)operation_a > CONJUGATED || (unsigned)operation_b > CONJUGATED || batch < 0 ||
        !is_valid(&p.a) || !is_valid(&p.b) || !is_valid(&p.c))
        REFUSE(INVALID_VALUE, "an operation, a size, a leading dimension or an alignment is wrong");
    if (batch > 1 && stride_c < (s64)(n - 1) * leading_c + m)
        REFUSE(INVALID_VALUE, "the results overlap");
    p.alpha = compute == COMPUTE_64F ? *(const double *)alpha : *(const float *)alpha;
    p.beta = compute == COMPUTE_64F ? *(const double *)beta : *(const float *)beta;
    char fields[200];
    snprintf(fields, sizeof fields,
             "\"name\": \"gemm\", \"batch\": %d, \"compute\": %d, \"math_mode\": %d", batch,
             compute, handle->math_mode);
    return batch && cudasimEnqueue(handle->stream, multiply, &p, sizeof p, fields)
               ? EXECUTION_FAILED
               : SUCCESS;
}
