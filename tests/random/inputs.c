#include "inputs.h"

#include "sketch.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static Scalar random_float(DataKind data, uint64_t bits) {
    static const double wild[] = {NAN, INFINITY, -INFINITY, -0.0, 1000, -300};
    if (data == DATA_ROUGH) return (Scalar){.f = ldexp((double)(int64_t)bits, -61)};
    if (data == DATA_WILD && bits >> 60 == 0) return (Scalar){.f = wild[bits % COUNT_OF(wild)]};
    return (Scalar){.f = ((double)(bits % 33) - 16) / 4};
}

static Scalar random_integer(DType t, DataKind data, uint64_t bits) {
    uint64_t top = (uint64_t)1 << (8 * dtype_bytes(t) - 1);
    uint64_t wild[] = {top, top - 1, ~(uint64_t)0, 0};
    Scalar x = {.i = (int64_t)(bits % 17) - (dtype_is_signed(t) ? 6 : 0)};
    if (data == DATA_ROUGH) x.i = (int64_t)bits >> bits % 64;
    if (data == DATA_WILD && bits >> 61 == 0) x.i = (int64_t)wild[bits % COUNT_OF(wild)];
    return td_element_convert(x, DT_I64, t);
}

static Scalar random_element(DType t, DataKind data, uint64_t bits) {
    if (t == DT_BOOL) return (Scalar){.i = bits % 5 < 3};
    return dtype_is_float(t) ? random_float(data, bits) : random_integer(t, data, bits);
}

// The data ends at an unmapped page or, half of the time, starts at one.
static bool fill(Tensor *tensor, DataKind data, uint64_t state) {
    size_t page = (size_t)getpagesize(), bytes = (size_t)td_tensor_bytes(tensor);
    size_t room = (bytes / page + 1) * page;
    char *start = mmap(NULL, room + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED || mprotect(start += page, room, PROT_READ | PROT_WRITE)) return false;
    tensor->data = random_next(&(uint64_t){state + bytes}) % 2 ? start : start + room - bytes;
    for (int64_t i = 0, count = td_tensor_count(tensor); i < count; i++)
        td_element_store(tensor->dtype, tensor->data, i,
                         random_element(tensor->dtype, data, random_next(&state)));
    return !mprotect(start, room, PROT_READ);
}

static Datum *make_argument(const char *description) {
    char name[32], data_name[8], dtype[8];
    int length = 0, data = 0, t = 0;
    if (sscanf(description, "%31s %7s %7s%n", name, data_name, dtype, &length) != 3) return NULL;
    while (data <= DATA_WILD && strcmp(data_name, data_kind_names[data])) data++;
    while (t < ELEMENT_DTYPE_COUNT && strcmp(dtype, dtype_name((DType)t))) t++;
    Datum *argument = td_datum_new(DATUM_TENSOR, NULL);
    if (data > DATA_WILD || t == ELEMENT_DTYPE_COUNT || !argument) return NULL;

    Tensor *tensor = &argument->tensor;
    tensor->dtype = (DType)t;
    for (char *at = (char *)description + length; *at == ' ' && tensor->rank < MAX_RANK;)
        tensor->sizes[tensor->rank++] = strtoll(at + 1, &at, 10);
    uint64_t seed = 0;
    for (const char *at = name; *at; at++) seed = seed * 257 + (unsigned char)*at;
    return fill(tensor, (DataKind)data, seed) ? argument : NULL;
}

bool inputs_make(const char *program, Inputs *inputs) {
    static const char marker[] = "# input:";
    *inputs = (Inputs){0};
    const char *cpu = strstr(program, "# cpu:");
    if (cpu && sscanf(cpu, "# cpu: %63s", inputs->cpu) != 1) return false;
    const char *machine = strstr(program, "# machine:");
    Machine *m = &inputs->machine;
    if (machine) *m = (Machine){.l1_bytes = 48 << 10, .l2_bytes = 1 << 20};
    if (machine && sscanf(machine, "# machine: %d %d", &m->vector_bytes, &m->vector_registers) != 2)
        return false;
    for (const char *at = program; (at = strstr(at, marker));) {
        at += strlen(marker);
        if (inputs->count == MAX_INPUTS) return false;
        if (!(inputs->arguments[inputs->count++] = make_argument(at))) return false;
    }
    return true;
}
