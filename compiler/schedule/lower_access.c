// Lowers reads and writes. Across the lanes a position is the same, grows evenly, or is anything;
// these become a scalar access, a contiguous or strided one, and a gather or a scatter.
#include "schedule/lower.h"

#include "ir/gpu_limits.h"
#include "ir/nest.h"
#include "schedule/gpu/gpu.h"

#include <stdlib.h>

static const Index *offset_of(Lowering *l, const Place *place) {
    return place->offset ? place->offset : index_const(l->algebra, 0);
}

static const Index *const *strides_of(Lowering *l, const Place *place, Type type) {
    if (place->strides) return place->strides;
    const Index **strides = NEW_ARRAY(l->c, const Index *, type.rank);
    const Index *stride = index_const(l->algebra, 1);
    for (int axis = type.rank - 1; axis >= 0; axis--) {
        strides[axis] = stride;
        stride = index_mul(l->algebra, stride, type.sizes[axis]);
    }
    return strides;
}

const Index *place_position(Lowering *l, const Place *place, Type type,
                            const Index *const *subscripts) {
    Algebra *a = l->algebra;
    const Index *position = offset_of(l, place);
    if (!place->strides)
        return index_add(a, position, index_flatten(a, subscripts, type.sizes, type.rank));
    for (int axis = 0; axis < type.rank; axis++)
        position = index_add(a, position, index_mul(a, subscripts[axis], place->strides[axis]));
    return position;
}

Place place_part(Lowering *l, const Place *whole, const Instr *nest, int position) {
    Algebra *a = l->algebra;
    Type type = nest->results.items[position]->type;
    const Index *const *strides = strides_of(l, whole, type);
    const Index *row = index_var(a, nest_axis(nest));
    bool joins = nest->combines.items[position] == COMBINE_CONCAT;
    if (joins) row = index_mul(a, row, nest->indices.items[1]);
    Place part = *whole;
    int joined = nest_join_axis(nest, type.rank);
    part.offset = index_add(a, offset_of(l, whole), index_mul(a, row, strides[joined]));
    if (!whole->strides && !joined) return part;
    const Index **kept = NEW_ARRAY(l->c, const Index *, type.rank);
    for (int axis = 0, count = 0; axis < type.rank; axis++)
        if (joins || axis != joined) kept[count++] = strides[axis];
    part.strides = kept;
    return part;
}

Step *place_address(Lowering *l, const Place *place, DType dtype) {
    return emit_offset(l->e, place->address, lower_first_lane(l, offset_of(l, place)), dtype);
}

static const Index *zero_if_axis(void *algebra, const Atom *atom) {
    const Value *value = atom->kind == ATOM_VALUE ? atom->value : NULL;
    bool is_axis =
        value && !value->def && value->block->owner && value->block->owner->kind == IR_NEST;
    return is_axis ? index_const(algebra, 0) : NULL;
}

static bool has_opaque_value(const Index *x) {
    for (int i = 0; i < x->value_count; i++)
        if (value_def(x->values[i], IR_MARK)) return true;
    return false;
}

// Rows that a remainder picks, as in a ring, are no fixed distance apart. Each then gets a pointer
// of its own outside the nests, and one index serves them all.
static Step *address_at(Lowering *l, const Place *place, const Index *position, DType dtype) {
    Algebra *a = l->algebra;
    Step *address = place->address;
    if (!index_is_polynomial(position) && has_opaque_value(position)) {
        const Index *row = index_rewrite_atoms(a, position, zero_if_axis, a);
        row = index_offset(a, row, -row->constant);
        if (!index_varies(l, row)) {
            address = emit_offset(l->e, address, lower_index(l, row), dtype);
            position = index_sub(a, position, row);
        }
    }
    return emit_offset(l->e, address, lower_first_lane(l, position), dtype);
}

Step *element_address(Lowering *l, const Value *tensor, const Index *const *subscripts) {
    const Place *place = place_of(l, tensor);
    return address_at(l, place, place_position(l, place, tensor->type, subscripts),
                      tensor->type.dtype);
}

typedef struct {
    Step *address;
    int64_t stride; // 0 if every lane has the same element.
    Step *offsets;  // From `address`, or NULL if the stride says it all.
} Access;

typedef struct {
    const Plan *plan;
    const Index *zero;
} Uniform;

static const Index *zero_if_varying(void *data, Value *value) {
    const Uniform *uniform = data;
    return plan_varies(uniform->plan, value) ? uniform->zero : NULL;
}

static Access locate_in_lane_scratch(Lowering *l, const Place *place, const Index *position,
                                     DType dtype) {
    Emitter *e = l->e;
    Step *first = emit_with(e, OP_MUL, lower_index(l, position), place->lanes);
    if (first->lanes == 1) return (Access){emit_offset(e, place->address, first, dtype), 1, NULL};
    Step *offsets =
        emit_binary(e, OP_ADD, emit_cast(e, first, DT_I32), emit_iota(e, DT_I32, place->lanes));
    return (Access){place->address, 1, offsets};
}

static Access locate(Lowering *l, const Place *place, const Index *position, DType dtype) {
    Emitter *e = l->e;
    Algebra *a = l->algebra;
    if (place->lanes > 1) return locate_in_lane_scratch(l, place, position, dtype);
    if (place->is_threads_own)
        return (Access){emit_offset(e, place->address, l->gpu->own_position, dtype),
                        l->lanes.count > 1, NULL};
    const Index *stride = index_varies(l, position) ? lane_stride(l, position) : index_const(a, 0);
    if (!stride) {
        const Index *shared = index_const(a, 0);
        if (index_is_polynomial(position))
            shared = index_rewrite(a, position, zero_if_varying, &(Uniform){l->lanes.plan, shared});
        Step *address = emit_offset(e, place->address, lower_index(l, shared), dtype);
        return (Access){
            address, 1,
            emit_splat(e, lower_offsets(l, index_sub(a, position, shared)), l->lanes.count)};
    }
    Step *address = address_at(l, place, position, dtype);
    if (index_is_const(stride)) return (Access){address, stride->constant, NULL};
    return (Access){
        address, 1,
        emit_binary(e, OP_MUL, emit_iota(e, DT_I64, l->lanes.count), lower_index(l, stride))};
}

// A GPU's loop has lanes only if all its contiguous accesses are aligned.
static Step *with_stride(const Lowering *l, Step *access, int64_t stride) {
    access->number = stride;
    access->flag = l->gpu && l->lanes.count > 1 && stride == 1;
    return access;
}

static Step *load(Lowering *l, Access at, DType dtype) {
    Lanes lanes = l->lanes;
    if (!at.stride) return emit_load(l->e, dtype, 1, at.address, scalar_mask(l));
    if (at.offsets)
        return emit_step(l->e, STEP_GATHER, dtype, lanes.count,
                         STEPS(at.address, lanes.mask, at.offsets));
    return with_stride(l, emit_load(l->e, dtype, lanes.count, at.address, lanes.mask), at.stride);
}

// Stores half of the lanes if that many are wanted, then a quarter, and so on.
static void store_in_pieces(Emitter *e, Step *address, Step *count, Step *value) {
    while (value->lanes > 1) {
        Step *lower = emit_half(e, value, false),
             *taken = emit_with(e, OP_AND, count, lower->lanes);
        Step *rest = emit_var_from(e, lower, lower->lanes);
        Region is_wanted = emit_if(e, emit_with(e, OP_NE, taken, 0));
        emit_store(e, address, NULL, lower);
        emit_set(e, rest, emit_half(e, value, true));
        emit_end(e, is_wanted);
        address = emit_offset(e, address, taken, value->dtype);
        value = emit_get(e, rest);
    }
}

// The pieces that store_in_pieces would have stored. The other lanes are zero.
static Step *load_in_pieces(Emitter *e, Step *address, Step *count, DType t, int lanes) {
    int half = lanes / 2, picks[MOST_LANES];
    if (!half) return emit_number(e, t, 0);
    for (int i = 0; i < lanes; i++) picks[i] = i;
    Step *taken = emit_with(e, OP_AND, count, half);
    Step *rest = load_in_pieces(e, emit_offset(e, address, taken, t), count, t, half);
    Step *zeros = emit_splat(e, emit_number(e, t, 0), half);
    Step *value = emit_var_from(e, emit_shuffle(e, rest, zeros, picks, lanes), lanes);
    Region is_wanted = emit_if(e, emit_with(e, OP_NE, taken, 0));
    emit_set(e, value, emit_shuffle(e, emit_load(e, t, half, address, NULL), rest, picks, lanes));
    emit_end(e, is_wanted);
    return emit_get(e, value);
}

// A load must wait for the cache unless one store has all its bytes. So a short row that may just
// have been stored is loaded in the same pieces.
static Step *load_fresh(Lowering *l, Access at, DType dtype) {
    enum { SHORT_ROW = 15 };
    Lanes lanes = l->lanes;
    if (l->gpu || l->planner.machine->vector_bytes >= 64 || !lanes.mask ||
        lanes.mask != lanes.tail_mask || at.stride != 1 || at.offsets ||
        lanes.left->kind != STEP_CONST || lanes.left->constant.i >= lanes.count ||
        index_estimate(lanes.plan->extent) > SHORT_ROW)
        return load(l, at, dtype);
    return load_in_pieces(l->e, at.address, lanes.left, dtype, lanes.count);
}

// Without mask registers, some processors take ten times as long over a masked store.
static void store_tail(Lowering *l, Step *address, Step *value) {
    Emitter *e = l->e;
    Region is_full = emit_if(e, emit_not(e, emit_with(e, OP_LT, l->lanes.left, l->lanes.count)));
    emit_store(e, address, NULL, value);
    emit_else(e, is_full);
    if (l->planner.machine->vector_bytes < 64)
        store_in_pieces(e, address, l->lanes.left, value);
    else
        emit_store(e, address, l->lanes.mask, value);
    emit_end(e, is_full);
}

static void store(Lowering *l, Access at, Step *value) {
    Lanes lanes = l->lanes;
    if (!at.stride && lanes.plan && lanes.count > 1)
        at.offsets = emit_splat(l->e, emit_int(l->e, 0), lanes.count);
    if (!at.stride && !at.offsets) {
        emit_store(l->e, at.address, scalar_mask(l), value);
        return;
    }
    value = emit_splat(l->e, value, lanes.count);
    if (at.offsets) {
        emit_step(l->e, STEP_SCATTER, value->dtype, 0,
                  STEPS(at.address, lanes.mask, at.offsets, value));
        return;
    }
    if (lanes.mask && lanes.mask == lanes.tail_mask && at.stride == 1 && !l->gpu)
        store_tail(l, at.address, value);
    else
        with_stride(l, emit_store(l->e, at.address, lanes.mask, value), at.stride);
}

// Only an aligned vector can be streamed.
static void store_streaming(Lowering *l, Access at, Step *value, const Index *excess) {
    Emitter *e = l->e;
    Step *is_small = emit_cast(e, emit_with(e, OP_LT, lower_index(l, excess), 0), DT_I64);
    Step *spare =
        emit_with(e, OP_AND, emit_binary(e, OP_OR, emit_cast(e, at.address, DT_I64), is_small),
                  CACHE_LINE - 1);
    Region is_aligned = emit_if(e, emit_with(e, OP_EQ, spare, 0));
    emit_store(e, at.address, NULL, emit_splat(e, value, l->lanes.count))->flag = true;
    emit_else(e, is_aligned);
    store(l, at, value);
    emit_end(e, is_aligned);
}

void place_store(Lowering *l, const Place *place, Step *value) {
    Step *mask = l->lanes.mask;
    // Every lane has room in its scratch, and whole stores are faster.
    if (place->lanes > 1) l->lanes.mask = NULL;
    Region once = l->gpu ? team_leader(l) : (Region){NULL, l->e->body};
    Access at = locate(l, place, offset_of(l, place), value->dtype);
    bool fills_lines = at.stride == 1 && !at.offsets && !l->lanes.mask &&
                       l->lanes.count * dtype_bytes(value->dtype) >= CACHE_LINE;
    if (place->excess && fills_lines)
        store_streaming(l, at, value, place->excess);
    else
        store(l, at, value);
    emit_end(l->e, once);
    l->lanes.mask = mask;
}

static Place place_after(Lowering *l, const Place *place, Step *elements, DType t) {
    Place moved = *place;
    moved.address =
        emit_offset(l->e, place->address,
                    emit_with(l->e, OP_MUL, elements, place->lanes > 1 ? place->lanes : 1), t);
    moved.excess = NULL;
    return moved;
}

// Scratch is copied in all lanes, since those that have left a loop keep their results there.
void place_copy_in_lanes(Lowering *l, const Value *tensor, const Place *destination) {
    if (copy_own_rows(l, tensor, destination)) return;
    DType t = tensor->type.dtype;
    const Index *count = index_product(l->algebra, tensor->type.sizes, tensor->type.rank);
    Region each = emit_count(l->e, lower_index(l, count));
    Place from = place_after(l, place_of(l, tensor), each.step, t),
          to = place_after(l, destination, each.step, t);
    Step *mask = l->lanes.mask;
    if (from.lanes > 1) l->lanes.mask = NULL;
    Step *element = load(l, locate(l, &from, offset_of(l, &from), t), t);
    l->lanes.mask = mask;
    place_store(l, &to, element);
    emit_end(l->e, each);
}

Place place_to_read(Lowering *l, const Value *tensor) {
    Place place = *place_of(l, tensor);
    bool is_steady = function_borrows(l->function, tensor) ||
                     (l->reader && !instr_contains(l->reader, tensor->block));
    if (is_steady && !l->gpu && !in_host(l))
        place.address = emit_step(l->e, STEP_STEADY, DT_PTR, 1, STEPS(place.address));
    return place;
}

static Access locate_element(Lowering *l, const Instr *access) {
    const Value *tensor = access->operands.items[0];
    Place place = access->kind == IR_READ ? place_to_read(l, tensor) : *place_of(l, tensor);
    return locate(l, &place, place_position(l, &place, tensor->type, access->indices.items),
                  tensor->type.dtype);
}

// Of the reads beside this one, that which likely starts at a cache line and lies less than a
// register away. Gives how far past it this one lies, or 0 if there is none.
static int distance_from_aligned(Lowering *l, const Instr *read, int register_lanes) {
    const Index *own = access_position(l->algebra, read);
    if (read->parent->owner->traits & HAS_WRITES) return 0;
    VEC_EACH (other, read->parent->instrs) {
        if (other->kind != IR_READ || other->operands.items[0] != read->operands.items[0]) continue;
        const Index *position = access_position(l->algebra, other);
        const Index *apart = index_sub(l->algebra, own, position);
        const Index *across =
            index_sub(l->algebra, VEC_LAST(read->indices), VEC_LAST(other->indices));
        if (apart == across && index_is_const(apart) && llabs(apart->constant) < register_lanes &&
            VEC_LAST(other->indices)->constant % register_lanes == 0)
            return (int)apart->constant;
    }
    return 0;
}

// A register as wide as a cache line straddles two whenever it is not aligned, and a stencil would
// spend most of its time on that. So all but one register are shifted out of a neighbouring read's.
static Step *shift_from_aligned(Lowering *l, const Instr *read, Access at, Step *own) {
    int lanes = l->lanes.count, width = CACHE_LINE / dtype_bytes(own->dtype), picks[MOST_LANES];
    if (l->gpu || l->planner.machine->vector_bytes != CACHE_LINE || dtype_bytes(own->dtype) < 4 ||
        at.stride != 1 || at.offsets || l->lanes.mask || own->lanes < 2 * width ||
        place_of(l, read->operands.items[0])->lanes > 1)
        return own;
    int shift = distance_from_aligned(l, read, width);
    if (!shift) return own;
    at.address = emit_offset(l->e, at.address, emit_int(l->e, -shift), own->dtype);
    for (int i = 0; i < lanes; i++)
        picks[i] = (shift < 0 ? i < width : i >= lanes - width) ? lanes + i : i + shift;
    return emit_shuffle(l->e, load(l, at, own->dtype), own, picks, lanes);
}

static Step *load_periodic(Lowering *l, const Instr *read, const Index *position, Period period) {
    Emitter *e = l->e;
    DType t = read->results.items[0]->type.dtype;
    Step *loaded = emit_var(e, t, l->lanes.count);
    Region is_crossed = emit_if(e, emit_not(e, period_suits_lanes(l, period, read)));
    if (is_crossed.step) is_crossed.step->flag = true;
    emit_set(e, loaded, load(l, locate_element(l, read), t));
    emit_else(e, is_crossed);
    Step *first = emit_offset(e, place_of(l, read->operands.items[0])->address,
                              lower_first_lane(l, position), t);
    emit_set(e, loaded, period_load(l, period, first, t));
    emit_end(e, is_crossed);
    return emit_get(e, loaded);
}

// Where the lanes take one channel of neighbouring pixels, whole pixels can be loaded: the other
// channels then need no loads of their own.
static Step *load_member(Lowering *l, const Instr *read, Access at) {
    const Value *tensor = read->operands.items[0];
    const Place *place = place_of(l, tensor);
    DType t = tensor->type.dtype;
    if (l->gpu || l->lanes.mask || at.offsets || at.stride < 2 || at.stride > MOST_COMPONENTS ||
        place->strides)
        return NULL;
    const Index *member = VEC_LAST(read->indices);
    if (!index_is_const(member) || member->constant < 0 || member->constant >= at.stride ||
        !index_is(tensor->type.sizes[tensor->type.rank - 1], at.stride))
        return NULL;
    const Index *position = place_position(l, place, tensor->type, read->indices.items);
    Access groups = locate(l, place, index_sub(l->algebra, position, member), t);
    Step *step = emit_step(l->e, STEP_MEMBER, t, l->lanes.count, STEPS(groups.address));
    step->number = at.stride;
    step->constant.i = member->constant;
    return step;
}

void lower_read(Lowering *l, const Instr *read) {
    const Value *tensor = read->operands.items[0], *result = read->results.items[0];
    const Place *place = place_of(l, tensor);
    *scalar_of(l, result) = (Step *)map_get(&l->loaded, read);
    if (*scalar_of(l, result)) return;
    if (!l->gpu && l->lanes.count > 1 && !l->lanes.mask && place->lanes <= 1) {
        const Index *position = place_position(l, place, tensor->type, read->indices.items);
        Period period =
            plan_period(l->algebra, l->lanes.plan, position, tensor->type.dtype, l->lanes.count);
        if (period.step && !(period.picked && place->strides)) {
            *scalar_of(l, result) = load_periodic(l, read, position, period);
            return;
        }
    }
    *scalar_of(l, result) = lower_table_read(l, read);
    if (!*scalar_of(l, result)) *scalar_of(l, result) = lower_buffered_read(l, read);
    if (*scalar_of(l, result)) return;
    Access at = locate_element(l, read);
    if (!at.offsets) read_ahead(l, read, at.address, at.stride);
    if (!at.offsets) read_ahead_listed(l, read, at.address);
    Step *member = load_member(l, read, at);
    bool is_carried = !tensor->def && tensor->block->owner && tensor->block->owner->kind == IR_LOOP;
    *scalar_of(l, result) =
        member ? member
               : shift_from_aligned(l, read, at,
                                    (is_carried ? load_fresh : load)(l, at, result->type.dtype));
}

static void write_element(Lowering *l, const Instr *write) {
    Access at = locate_element(l, write);
    if (!at.offsets) read_ahead_listed(l, write, at.address);
    Step *value = lower_value(l, write->operands.items[1]);
    if (l->gpu && gpu_write_is_atomic(l->algebra, write)) {
        if (l->lanes.plan && l->lanes.count > 1)
            diag_internal(l->c, "an atomic addition has lanes");
        gpu_add_atomically(l, write->operands.items[0], at.address, value);
        return;
    }
    DType t = value->dtype, wide = dtype_is_half(t) ? DT_F32 : t;
    if (write->flag) {
        Step *old = emit_cast(l->e, load_fresh(l, at, t), wide);
        value = emit_cast(
            l->e,
            emit_binary(l->e, t == DT_BOOL ? OP_OR : OP_ADD, old, emit_cast(l->e, value, wide)), t);
    }
    store(l, at, value);
}

void lower_write(Lowering *l, const Instr *write) {
    if (!l->gpu) {
        write_element(l, write);
        return;
    }
    team_wait(l);
    Region once = team_leader(l);
    write_element(l, write);
    emit_end(l->e, once);
    team_wait(l);
}
