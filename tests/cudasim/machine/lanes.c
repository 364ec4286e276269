// Operands as 64-bit values, for the handlers that serve many types.
#include "machine/warp.h"

u64 extend(u64 bits, Type type) {
    u32 spare = 64 - size_of(type) * 8;
    return is_signed(type) ? (u64)((s64)(bits << spare) >> spare) : bits << spare >> spare;
}

void get_lanes(const Warp *w, Operand operand, Type type, u64 values[restrict 32]) {
    const u32 *narrow = lanes(w, operand);
    if (operand & WIDE)
        memcpy(values, narrow, 32 * sizeof(u64));
    else
        FOR_LANES(l) values[l] = narrow[l];
    if (size_of(type) == 8) return;
    u64 kept = (1ull << size_of(type) * 8) - 1, sign = is_signed(type) ? kept / 2 + 1 : 0;
    FOR_LANES(l) values[l] = ((values[l] & kept) ^ sign) - sign;
}

void set_lanes(Warp *w, Operand operand, const u64 values[32], u32 mask) {
    if (operand & WIDE)
        SET_LANES(u64, operand, values[l]);
    else
        SET_LANES(u32, operand, values[l]);
}

void run_scalar(Warp *w, const Instruction *i, u32 mask) {
    u64 in[4][32];
    for (u32 n = 0; n < 4; n++) {
        if (n < i->count)
            get_lanes(w, i->op[1 + n], i->from, in[n]);
        else
            memset(in[n], 0, sizeof in[n]);
    }
    FOR_MASK(l, mask) in[0][l] = i->scalar(i, in[0][l], in[1][l], in[2][l], in[3][l]);
    set_lanes(w, i->op[0], in[0], mask);
}
