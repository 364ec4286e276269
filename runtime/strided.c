// A strided tensor is walked a row at a time, after its trailing axes have been merged where they
// continue one another.
#include "runtime/strided.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    const Datum *tensor;
    int outer_rank;
    int64_t length, step; // Of a row; the step is in bytes.
    int64_t rows_left, index[MAX_RANK];
    char *row;
} Rows;

static Rows rows_of(const Datum *tensor) {
    const Tensor *t = &tensor->tensor;
    int bytes = dtype_bytes(t->dtype);
    Rows rows = {tensor, t->rank, .length = 1, .step = bytes, .row = t->data};
    if (td_tensor_count(t) == 0) return rows;
    if (!tensor->is_strided) {
        rows.outer_rank = 0;
        rows.length = td_tensor_count(t);
    }
    for (; rows.outer_rank; rows.outer_rank--) {
        int axis = rows.outer_rank - 1;
        if (t->sizes[axis] == 1) continue;
        if (rows.length == 1) rows.step = tensor->strides[axis] * bytes;
        if (tensor->strides[axis] * bytes != rows.length * rows.step) break;
        rows.length *= t->sizes[axis];
    }
    rows.rows_left = td_tensor_count(t) / rows.length;
    return rows;
}

static void next_row(Rows *rows) {
    const Tensor *t = &rows->tensor->tensor;
    rows->rows_left--;
    for (int axis = rows->outer_rank - 1; axis >= 0; axis--) {
        if (t->sizes[axis] == 1) continue;
        int64_t step = rows->tensor->strides[axis] * dtype_bytes(t->dtype);
        if (++rows->index[axis] < t->sizes[axis]) {
            rows->row += step;
            return;
        }
        rows->index[axis] = 0;
        rows->row -= step * (t->sizes[axis] - 1);
    }
}

#define COPY_ELEMENTS(bytes)                                                                       \
    for (int64_t i = 0; i < count; i++) memcpy(to + i * to_step, from + i * from_step, bytes)

static void copy_row(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t count,
                     int bytes) {
    if (to_step == bytes && from_step == bytes) {
        memcpy(to, from, (size_t)(count * bytes));
        return;
    }
    switch (bytes) {
    case 1: COPY_ELEMENTS(1); break;
    case 2: COPY_ELEMENTS(2); break;
    case 4: COPY_ELEMENTS(4); break;
    default: COPY_ELEMENTS(8);
    }
}

static void copy_rows(const Datum *tensor, char *dense, bool packs) {
    int bytes = dtype_bytes(tensor->tensor.dtype);
    for (Rows r = rows_of(tensor); r.rows_left; next_row(&r), dense += r.length * bytes) {
        if (packs) {
            copy_row(dense, bytes, r.row, r.step, r.length, bytes);
        } else {
            copy_row(r.row, r.step, dense, bytes, r.length, bytes);
        }
    }
}

static void copy_whole(void *to, const void *from, const Tensor *t) {
    size_t bytes = (size_t)(td_tensor_count(t) * dtype_bytes(t->dtype));
    if (bytes) memcpy(to, from, bytes);
}

void td_strided_pack(const Datum *from, void *dense) {
    if (from->is_strided) {
        copy_rows(from, dense, true);
    } else {
        copy_whole(dense, from->tensor.data, &from->tensor);
    }
}

void td_strided_unpack(Datum *to, const void *dense) {
    if (to->is_strided) {
        copy_rows(to, (char *)dense, false);
    } else {
        copy_whole(to->tensor.data, dense, &to->tensor);
    }
}

Extent td_strided_extent(const Datum *tensor) {
    const Tensor *t = &tensor->tensor;
    int bytes = dtype_bytes(t->dtype);
    int64_t count = td_tensor_count(t);
    if (count == 0) return (Extent){0};
    uintptr_t start = (uintptr_t)t->data;
    if (!tensor->is_strided) return (Extent){start, start + (uintptr_t)(count * bytes)};
    Extent extent = {start, start + (uintptr_t)bytes};
    for (int axis = 0; axis < t->rank; axis++) {
        int64_t reach = (t->sizes[axis] - 1) * tensor->strides[axis] * bytes;
        *(reach < 0 ? &extent.low : &extent.high) += (uintptr_t)reach;
    }
    return extent;
}

// True if each axis steps past all that the finer ones reach, as in any slice or transpose.
static bool is_plainly_distinct(const Datum *tensor) {
    const Tensor *t = &tensor->tensor;
    for (int axis = 0; axis < t->rank; axis++) {
        if (t->sizes[axis] == 1) continue;
        int64_t stride = llabs(tensor->strides[axis]), reach = 0;
        for (int other = 0; other < t->rank; other++) {
            if (other == axis || t->sizes[other] == 1) continue;
            int64_t finer = llabs(tensor->strides[other]);
            if (finer <= stride) reach += (t->sizes[other] - 1) * finer;
        }
        if (stride <= reach) return false;
    }
    return true;
}

// A bit for each `unit` bytes of a window of addresses.
typedef struct {
    Extent window;
    uintptr_t unit;
    uint8_t *bits;
} Marks;

// Returns whether an element was marked already, and if `sets`, marks each.
static bool visit(const Marks *marks, const Datum *tensor, bool sets) {
    bool found = false;
    for (Rows r = rows_of(tensor); r.rows_left; next_row(&r)) {
        for (int64_t i = 0; i < r.length; i++) {
            uintptr_t address = (uintptr_t)(r.row + i * r.step) & ~(marks->unit - 1);
            if (address < marks->window.low || address >= marks->window.high) continue;
            uintptr_t bit = (address - marks->window.low) / marks->unit;
            found |= marks->bits[bit / 8] >> bit % 8 & 1;
            marks->bits[bit / 8] |= (uint8_t)(sets << bit % 8);
        }
    }
    return found;
}

bool td_strided_overlap(const Datum *a, const Datum *b, bool *shares) {
    *shares = false;
    Extent one = td_strided_extent(a), other = b ? td_strided_extent(b) : one;
    if (one.low >= other.high || other.low >= one.high) return true;
    if (!b && is_plainly_distinct(a)) return true;
    *shares = b && !a->is_strided && !b->is_strided;
    if (*shares) return true;

    // Elements are aligned, so one of the narrower type lies within one unit of the wider.
    int bytes = dtype_bytes(a->tensor.dtype), other_bytes = b ? dtype_bytes(b->tensor.dtype) : 1;
    Marks marks = {.unit = (uintptr_t)(bytes > other_bytes ? bytes : other_bytes)};
    marks.window.low = (one.low > other.low ? one.low : other.low) & ~(marks.unit - 1);
    marks.window.high = one.high < other.high ? one.high : other.high;
    size_t length = (marks.window.high - marks.window.low) / marks.unit / 8 + 1;
    marks.bits = td_memory_take((int64_t)length);
    if (!marks.bits) return false;
    memset(marks.bits, 0, length);
    *shares = visit(&marks, a, true);
    if (b) *shares = visit(&marks, b, false);
    td_memory_free(marks.bits);
    return true;
}
