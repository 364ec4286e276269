// Tries every order of multiplying a network's factors, by keeping the best part for each set of
// them. Costs are in multiply-adds of a matrix product.
#include "transform/sums/network.h"

#include "ir/contraction.h"
#include "ir/nest.h"

#include <math.h>

enum {
    PLAIN_STEP_COST = 2,
    PACK_COST = 2,
    CHECK_COST = 3,
    READ_COST = 4,
    WRITE_COST = 6,
    COMPUTED_COST = 16
};

typedef unsigned Factors; // A bit for each.

typedef struct {
    Compiler *c;
    const Network *n;
    double room; // For the elements of a part.
} Search;

static double room_for_part(const Network *n) {
    if (site_is_open(&n->site)) return INFINITY; // The code will test it.
    double room = ROOM_FOR_PART;
    for (const Factor *f = n->factors; f < n->factors + n->factor_count; f++)
        if (f->is_view) room = fmax(room, VIEWS_IN_PART * site_steps(&n->site, f->axes));
    return room;
}

static double cost_to_store(const Search *s, Axes axes) {
    double elements = site_steps(&s->n->site, axes);
    return elements > s->room ? INFINITY : WRITE_COST * elements;
}

static double cost_to_read(const Search *s, const Part *p) {
    return p ? p->cost + READ_COST * site_steps(&s->n->site, p->axes) : 0;
}

// Those that cannot be summed until the other factors have had their turn.
static Axes axes_wanted_beyond(const Network *n, Factors set) {
    Axes wanted = site_outer_axes(&n->site);
    for (int i = 0; i < n->factor_count; i++)
        if (!(set >> i & 1)) wanted |= n->factors[i].axes;
    return wanted;
}

// A product reads its larger operand where it lies only if the terms run along its rows.
static double cost_to_pack(const Search *s, const Part *larger, Axes kept) {
    const Site *site = &s->n->site;
    if (!larger->factor || !larger->factor->is_view || !larger->axes) return 0;
    const Index *last = VEC_LAST(larger->factor->value->def->indices);
    for (int i = 0; i < site->count; i++)
        if (!(kept >> i & 1) && index_mentions(last, nest_axis(site->nests[i]))) return 0;
    return PACK_COST * site_steps(site, larger->axes);
}

// Whatever multiplies a product is first searched for its largest element.
static double cost_to_check(const Search *s, const Part *multiplier, const Part *multiplied) {
    return multiplied->right ? CHECK_COST * site_steps(&s->n->site, multiplier->axes) : 0;
}

static Part sum_of(const Search *s, const Part *left, const Part *right, Axes wanted) {
    Part p = {.left = left, .right = right};
    p.axes = part_step_axes(&p) & wanted;
    bool reuses_left = right && right->axes & ~left->axes;
    p.cost = cost_to_read(s, left) + cost_to_read(s, right) + cost_to_store(s, p.axes) +
             (reuses_left ? 1 : PLAIN_STEP_COST) * site_steps(&s->n->site, part_step_axes(&p));
    if (right) p.cost += cost_to_check(s, left, right) + cost_to_check(s, right, left);
    bool is_lopsided =
        reuses_left && site_steps(&s->n->site, left->axes) > site_steps(&s->n->site, right->axes);
    if (is_lopsided && p.axes != part_step_axes(&p)) p.cost += cost_to_pack(s, left, p.axes);
    return p;
}

static Part first_part(const Search *s, int position) {
    const Factor *f = &s->n->factors[position];
    Part p = {.factor = f, .axes = f->axes};
    if (!f->is_view)
        p.cost = COMPUTED_COST * site_steps(&s->n->site, f->axes) + cost_to_store(s, f->axes);
    Axes wanted = axes_wanted_beyond(s->n, 1U << position);
    return f->axes & ~wanted ? sum_of(s, compiler_copy(s->c, &p, sizeof p), NULL, wanted) : p;
}

// The larger of the two goes on the left. Neither is `avoided`, which may be NULL.
static Part best_product(const Search *s, const Part *parts, Factors set, const Part *avoided) {
    Part best = {.cost = INFINITY};
    Axes wanted = axes_wanted_beyond(s->n, set);
    for (Factors some = (set - 1) & set; some; some = (some - 1) & set) {
        const Part *left = &parts[some], *right = &parts[set ^ some];
        if (left == avoided || right == avoided) continue;
        if (site_steps(&s->n->site, left->axes) < site_steps(&s->n->site, right->axes)) continue;
        Part p = sum_of(s, left, right, wanted);
        if (p.cost <= best.cost) best = p;
    }
    return best;
}

static double cost_as_written(const Search *s, bool is_product) {
    const Network *n = s->n;
    double cost =
        (is_product ? 1 : PLAIN_STEP_COST) * site_steps(&n->site, site_all_axes(&n->site));
    for (const Factor *f = n->factors; f < n->factors + n->factor_count; f++)
        cost += (READ_COST + (f->is_view ? 0 : COMPUTED_COST)) * site_steps(&n->site, f->axes);
    return cost;
}

static bool sums_early(const Network *n, const Part *last) {
    return part_step_axes(last) != site_all_axes(&n->site);
}

static bool holds_matrix_product(const Site *s, const Part *p) {
    enum { FEWEST = 16 };
    if (!p || !p->right) return false;
    Axes left = p->left->axes, right = p->right->axes;
    return (site_steps(s, left & ~right) >= FEWEST && site_steps(s, right & ~left) >= FEWEST &&
            site_steps(s, left & right & ~p->axes) >= FEWEST) ||
           holds_matrix_product(s, p->left) || holds_matrix_product(s, p->right);
}

static bool is_matrix_product(Compiler *c, const Site *s) {
    BuriedContraction found;
    return contraction_find_buried(c, site_reduction(s), &found) &&
           contraction_sums_float_products(&found.inner);
}

double network_fewest_terms(const Site *s) { return instr_on_gpu(s->nests[0]) ? 1 << 26 : 1 << 18; }

// An order that only moves brackets is for the sake of a matrix product. Integers that are written
// out can often be narrowed, and their partial sums cannot.
static bool gains(const Search *s, const Part *last) {
    enum { WIDE_INTEGER_COST = 8 };
    const Site *site = &s->n->site;
    bool is_product = is_matrix_product(s->c, site);
    double cost = last->cost * (site_term(site)->type.dtype == DT_I64 ? WIDE_INTEGER_COST : 1);
    return cost < cost_as_written(s, is_product || s->n->factor_count == 2) &&
           (sums_early(s->n, last) || (!is_product && holds_matrix_product(site, last)));
}

Orders network_orders(Compiler *c, const Network *n) {
    if (site_steps(&n->site, site_all_axes(&n->site)) < network_fewest_terms(&n->site) &&
        !site_is_open(&n->site))
        return (Orders){0};
    Search s = {c, n, room_for_part(n)};
    Factors all = (1U << n->factor_count) - 1;
    Part *parts = NEW_ARRAY(c, Part, all + 1);
    for (int i = 0; i < n->factor_count; i++) parts[1U << i] = first_part(&s, i);
    for (Factors set = 1; set <= all; set++)
        if (set & (set - 1)) parts[set] = best_product(&s, parts, set, NULL);
    const Part *best = &parts[all];
    if (!gains(&s, best)) return (Orders){0};
    Part second = best_product(&s, parts, all, best->left);
    if (!site_is_open(&n->site) || second.cost > 2 * best->cost || !gains(&s, &second))
        return (Orders){{best}, 1};
    return (Orders){{best, compiler_copy(c, &second, sizeof second)}, 2};
}
