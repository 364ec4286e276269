// Sorted groups, or the flat parts of an image, make a scatter add to one element again and again,
// and each addition waits for the last to be stored. So it takes its steps from several places.
#include "transform/passes.h"

#include "ir/nest.h"
#include "transform/chunks.h"

enum { PLACES = 4, LARGEST_STEP = 16 };

// Steps that gather have other work to do while they wait.
static bool only_adds_elements(const void *algebra, const Instr *nest) {
    if (nest->kind != IR_NEST || nest->results.count || nest->traits & HAS_EFFECTS ||
        !scatter_is_long(nest) || nest_writes_apart((Algebra *)algebra, nest))
        return false;
    const Instr *write = block_last_writer(nest->blocks[0]);
    if (!write || write->kind != IR_WRITE || !write->flag) return false;
    VEC_EACH (instr, nest->blocks[0]->instrs)
        if (instr->blocks[0] || instr_gathers(nest, instr)) return false;
    return instr_code_size(nest) <= LARGEST_STEP;
}

static void jam(Rewriter *r, const Instr *old) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    const Index *total = rewrite_index(r, nest_extent(old));
    const Index *part = index_div(a, total, index_const(a, PLACES));
    Grid grid = ir_begin_grid(b, 1, &part);
    for (int place = 0; place < PLACES; place++) {
        rewrite_bind_axis(r, old, index_add(a, grid.axes[0], index_scale(a, part, place)));
        rewrite_block(r, old->blocks[0]);
    }
    ir_end_grid(b, &grid, NULL, COMBINE_STACK);
    Chunks last = {.first = index_scale(a, part, PLACES)};
    last.count = index_mod(a, total, index_const(a, PLACES));
    chunks_reduce(r, &last, old);
}

Function *jam_scatters(const Function *f) {
    return rewrite_cpu_where(f, only_adds_elements, jam, f->algebra);
}
