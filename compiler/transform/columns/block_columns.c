// Every row of a map may read the same few long rows, as `w @ points` does with few terms. Row by
// row, those would come from memory each time. This takes a block of columns through all the rows.
#include "transform/passes.h"

#include "ir/nest.h"
#include "transform/maps.h"
#include "transform/tiles.h"

#include <math.h>

enum { FEWEST_SHARED = 2, FEWEST_ROWS = 3, FEWEST_COLUMNS = 256, FEWEST_BLOCKS = 6 };

typedef struct {
    Maps maps;
    double bytes; // That the rows share, for each column.
} Sharing;

static bool is_shared(Algebra *a, const Sharing *s, const Instr *read) {
    const Index *position = access_position(a, read);
    for (int i = 0; i < s->maps.count; i++) {
        const Index *stride = index_stride(a, position, nest_axis(s->maps.nests[i]));
        if (!stride || !index_is(stride, i == s->maps.count - 1)) return false;
    }
    return !index_uses_results(position, s->maps.nests[0]);
}

static double block_bytes(const Function *f) { return (double)function_l1_bytes(f) / 2; }

static bool find_sharing(const Function *f, const Instr *root, Sharing *s) {
    Algebra *a = f->algebra;
    *s = (Sharing){.maps = maps_of_tensor(root)};
    if (s->maps.count < 2) return false;
    const Instr *columns = s->maps.nests[s->maps.count - 1];
    int shared = 0, reads = 0;
    VEC_EACH (instr, columns->blocks[0]->instrs) {
        if (!instr_is_light(instr)) return false;
        reads += instr->kind == IR_READ;
        if (instr->kind != IR_READ || !is_shared(a, s, instr)) continue;
        shared++;
        s->bytes += dtype_bytes(instr->results.items[0]->type.dtype);
    }
    return shared >= FEWEST_SHARED && shared > 2 * (reads - shared) &&
           index_estimate(nests_extent(a, s->maps.nests, s->maps.count - 1)) >= FEWEST_ROWS &&
           s->bytes * nest_steps(columns) > FEWEST_BLOCKS * block_bytes(f);
}

static bool shares_long_rows(const void *f, const Instr *root) {
    return find_sharing(f, root, &(Sharing){0});
}

static void block(Rewriter *r, const Instr *root) {
    Sharing s;
    find_sharing(r->from, root, &s);
    Tiles tiles = {.r = r, .maps = s.maps.nests, .count = s.maps.count};
    int64_t columns =
        (int64_t)exp2(floor(log2(fmax(block_bytes(r->from) / s.bytes, FEWEST_COLUMNS))));
    tiles_cut(&tiles, s.maps.count - 1, index_const(r->b.algebra, columns));
    tiles_end(&tiles, tiles_finish(&tiles, (ValueList){0}, (ValueList){0}));
}

Function *block_columns(const Function *f) {
    return rewrite_cpu_where(f, shares_long_rows, block, (void *)f);
}
