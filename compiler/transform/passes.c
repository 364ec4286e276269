// The order of the passes.
#include "transform/passes.h"

#include "ir/nest.h"
#include "transform/transform.h"

static Function *inline_views(const Function *f) { return inline_producers(f, INLINE_VIEWS); }
static Function *inline_light(const Function *f) { return inline_producers(f, INLINE_LIGHT); }
static Function *inline_once(const Function *f) { return inline_producers(f, INLINE_ONCE); }
static Function *inline_copies(const Function *f) { return inline_producers(f, INLINE_COPIES); }

typedef Function *Transform(const Function *f);

// Takes turns at the two, for as long as `pass` changes anything. `tidy` may be NULL.
static Function *repeat(const Function *f, Transform *pass, Transform *tidy) {
    for (int round = 0; round < MOST_ROUNDS; round++) {
        const Function *changed = pass(f);
        if (changed == f) break;
        f = tidy ? tidy(changed) : changed;
    }
    return (Function *)f;
}

// What an inner loop has added to a counter is the outer one's stride.
static Function *solve_all_counters(const Function *f) { return repeat(f, solve_counters, NULL); }

static Function *unflatten_and_inline(const Function *f) {
    return repeat(f, unflatten_folds, inline_views);
}

// Runs `tidy` only if `pass` changes anything.
static Function *then(const Function *f, Transform *pass, Transform *tidy) {
    Function *changed = pass(f);
    return changed == f ? changed : tidy(changed);
}

static Function *drop_and_inline(const Function *f) {
    return then(f, drop_unit_axes, inline_light);
}
static Function *band_triangles_and_inline(const Function *f) {
    return then(f, band_triangles, inline_light);
}
static Function *scan_and_inline(const Function *f) { return then(f, scan_prefixes, inline_light); }
static Function *scatter_and_inline(const Function *f) {
    return then(f, scatter_groups, inline_light);
}

// A row of terms can go into its sum once the reductions in it have left. That is kept only for the
// sake of factors: a contraction would store its operand whole.
static Function *tabulate_and_factor(const Function *f) {
    Function *tabulated = tabulate_invariants(f);
    const Function *plain = tabulated == f ? f : inline_light(tabulated);
    Function *factored = factor_sums(plain);
    return factored == plain ? tabulated : inline_light(factored);
}

// An operand may hold the next one, as the layers of a network do.
static Function *isolate_fully(const Function *f) {
    return repeat(f, isolate_contractions, inline_light);
}

static Function *join_all_sums(const Function *f) { return repeat(f, join_sums, NULL); }

static Function *join_all_scatters(const Function *f) { return repeat(f, join_scatters, NULL); }

static Function *separate_passes_fully(const Function *f) {
    return repeat(f, separate_column_passes, inline_light);
}

// Each round takes one side of a box.
static Function *share_all_windows(const Function *f) { return repeat(f, share_windows, NULL); }

// A tensor that has turned gives its readers reason to.
static Function *turn_all_tensors(const Function *f) {
    return repeat(f, turn_tensors, inline_light);
}

// A loop may be able to carry scalars once it has only a row, or its updates have become maps.
static Function *unpack_again(const Function *f) { return inline_views(unpack_small_tensors(f)); }

// Each round takes one axis of a grid.
static Function *split_all_neighbours(const Function *f) {
    return repeat(f, split_neighbours, NULL);
}

// An outer loop goes first, and leaves the inner ones a row each.
static Function *map_all_loops(const Function *f) { return repeat(f, map_loops, unpack_again); }
static Function *cut_and_map_loops(const Function *f) {
    return then(f, cut_at_delays, map_all_loops);
}
static Function *map_all_updates(const Function *f) { return repeat(f, map_updates, unpack_again); }

static Function *unwrap_all_steps(const Function *f) {
    return repeat(f, unwrap_steps, inline_views);
}

static Function *lift_and_inline(const Function *f) { return then(f, lift_loops, inline_views); }

// What is left of the loop after its recurrence may be a map, and the products are new ones.
static Function *batch_and_isolate(const Function *f) {
    Function *batched = batch_steps(f);
    if (batched == f) return batched;
    return isolate_fully(inline_light(map_all_loops(inline_views(batched))));
}

static Function *band_and_inline(const Function *f) { return then(f, band_loops, inline_views); }

// A step may use its weights several times.
static Function *pack_and_share(const Function *f) {
    Function *packed = pack_weights(f);
    return packed == f ? packed : inline_light(share_nests(packed));
}

static Function *copy_and_band(const Function *f) { return then(f, copy_transposed, band_squares); }

static Function *merge_fully(const Function *f) { return repeat(f, merge_nests, inline_copies); }

// A stencil that has become a map can run together with what follows it, such as its residual. A
// reduction shares only the outer nest, since in the inner one it would put the border under masks.
static Function *stage_and_merge(const Function *f) {
    Function *staged = stage_updates(f);
    if (staged == f) return staged;
    staged = inline_copies(staged);
    if (!stages_large_tensor(f)) return staged;
    return repeat(inline_copies(merge_nests(staged)), merge_maps, inline_copies);
}

// An inner loop goes first, and leaves the outer one's step a single map.
static Function *sink_all_loops(const Function *f) { return repeat(f, sink_loops, unpack_again); }

// A row's nests meet for the first time, and what it stores at each step may be one element.
static Function *run_loops_in_rows(const Function *f) {
    Function *turned = rows_run_loops(f);
    return turned == f ? turned : carry_recurrences(merge_fully(inline_once(inline_views(turned))));
}

// The gradient of scalars is scalars again, with none of the journals that updates need.
static Function *write_out_for_gradients(const Function *f) {
    return function_holds(f, IR_DERIVE) ? write_out_small_tensors(f) : (Function *)f;
}

// As those of `x[where(j == 0, N - 1, j - 1)]` are, for a tensor of positions `j`.
static Function *branch_on_inlined_choices(const Function *f) {
    return then(f, branch_on_choices, hoist_checks);
}

// A table of sines may itself repeat the powers that make its frequencies.
static Function *tabulate_fully(const Function *f) { return repeat(f, tabulate_terms, NULL); }

// What follows from two equal branches is only equal in the next round.
static Function *share_all_branches(const Function *f) { return repeat(f, share_branches, NULL); }

static Function *scan_rows_fully(const Function *f) { return repeat(f, scan_rows, inline_views); }

// A chunk's rows are views, which go into the copies that are made of them.
static Function *cut_and_lay_out_loops(const Function *f) {
    f = branch_on_coverage(f);
    Function *cut = cut_loops(f);
    return cut == f ? lay_out_loops(f) : inline_views(lay_out_loops(cut));
}

// A scan of a scan runs down columns only once the first has been laid out.
static Function *lay_out_all_scans(const Function *f) { return repeat(f, lay_out_scans, NULL); }

// A window that is cut short at the border has one length in the interior.
static Function *peel_and_unroll(const Function *f) {
    Function *peeled = peel_windows(f);
    return peeled == f ? peeled : inline_copies(unroll_reductions(tabulate_terms(peeled)));
}

static Function *tile_small_and_inline(const Function *f) {
    return then(f, tile_small_products, inline_views);
}

// What is taken apart may hold more to take apart.
static Function *distribute_fully(const Function *f) {
    return repeat(f, distribute_for_gpus, inline_light);
}

const Pass transform_passes[] = {
    {"equate sizes", equate_sizes},
    {"sort by networks", sort_by_networks},
    {"write out levels", write_out_levels},
    {"solve counters", solve_all_counters},
    {"branch on choices", branch_on_choices},
    {"lift loops", lift_and_inline}, // So that the gradient too has matrix products.
    {"check values", check_nans},
    {"write out for gradients", write_out_for_gradients},
    {"differentiate", differentiate},
    {"settle tallies", settle_tallies},
    {"check derivatives", check_nans},
    {"hoist checks", hoist_checks}, // Early, so that a check holds for the nest as it was written.
    {"unpack small tensors", unpack_small_tensors},
    {"inline views", inline_views},
    {"gather loops on GPUs", gather_gpu_loops},
    {"carry rivals", carry_rivals},
    {"name extremes", name_extremes},
    {"recompute delays", recompute_delays},
    {"own scratch", own_scratch},
    {"scatter loops", scatter_loops},
    {"split neighbours", split_all_neighbours},
    {"split at pivots", split_at_pivots},
    {"fill gaps", fill_gaps},
    {"interchange loops", interchange_loops},
    {"map loops", map_all_loops},
    {"cut at delays", cut_and_map_loops},
    {"share segments", share_segments},
    {"unlist masks", unlist_masks},
    {"compact masks", compact_masks}, // While the mask is still a tensor of its own.
    {"unroll channel loops", unroll_channel_loops},
    {"map components", map_components},
    {"map updates", map_all_updates},
    {"write out small tensors", write_out_small_tensors},
    {"write out small states", write_out_small_states},
    {"skip overwritten", skip_overwritten}, // While a fill can still move into its readers.
    {"share", share_nests},
    {"join scatters", join_all_scatters},
    {"inline element-wise", inline_light},
    {"scatter loops of rows", scatter_loops}, // Each row's sum now lies inside its update.
    {"drop unit axes", drop_and_inline},
    {"keep halves wide", keep_halves_wide}, // So that their sums show as contractions.
    {"expand powers", expand_powers},       // Once an exponent from `arange` shows its range.
    {"check sizes first", check_sizes_first},
    {"check ahead of products", check_ahead_of_products},
    {"join sums", join_all_sums},
    {"scatter groups", scatter_and_inline},
    {"pick terms", pick_terms},
    {"scan prefixes", scan_and_inline},
    {"split addends", split_addends},
    {"count matches", count_matches},
    {"split phases", split_phases},
    {"unguard products", unguard_products},
    {"band triangles", band_triangles_and_inline},
    {"box triangles", box_triangles},
    {"unguard terms", unguard_terms},
    {"factor sums", tabulate_and_factor},
    {"unflatten folds", unflatten_and_inline},
    {"split groups", split_groups},
    {"isolate contractions", isolate_fully},
    {"join batches", join_batches},
    {"unpad convolutions", unpad_convolutions},
    {"find batch", find_batch},
    {"write out layers", write_out_layers},
    {"batch steps", batch_and_isolate},
    {"band loops", band_and_inline},
    {"pack weights", pack_and_share},
    {"swap operands", swap_operands},
    {"pack terms", pack_terms},
    {"tile thin products", tile_thin_products},
    {"fold tiles", fold_tiles},
    {"share windows", share_all_windows},
    {"pad windows", pad_windows},
    {"unroll components", unroll_components},
    {"group lags", group_lags},
    {"separate windows", separate_windows}, // Before a box's rows are taken for a column reduction.
    {"separate column passes", separate_passes_fully},
    {"turn tensors", turn_all_tensors},
    {"order axes", order_axes},
    {"spread planes", spread_planes},
    {"widen columns", widen_columns},
    {"band columns on GPUs", band_gpu_columns},
    {"split columns", split_columns}, // While each reduction is still a nest of its own.
    {"split folds", split_folds},
    {"inline reductions", inline_once},
    {"join assignments", join_assignments},
    {"carry recurrences", carry_recurrences},
    {"fuse operations", fuse_operations}, // Before copies are made, so that all round alike.
    {"recompute", inline_copies},
    {"read candidates", read_candidates},
    {"branch on inlined choices", branch_on_inlined_choices},
    {"tabulate terms", tabulate_fully},
    {"unwrap steps", unwrap_all_steps},
    {"split planes", split_planes},
    {"merge", merge_fully},
    {"write out small assignments", write_out_small_assignments},
    {"share branches", share_all_branches},
    {"keep terms", keep_terms},
    {"stage updates", stage_and_merge},
    {"sink loops", sink_all_loops}, // After merging, which leaves a step one map.
    {"rows run loops", run_loops_in_rows},
    {"unroll loops", unroll_loops},
    {"skip ahead", skip_ahead},
    {"count steps", count_steps},
    {"set always", set_always},
    {"sift loops", sift_loops},
    {"stage terms", stage_terms},
    {"lay out loops", cut_and_lay_out_loops},
    {"find large items", find_large_items},
    {"branch on small loops", branch_on_small_loops},
    {"distribute for GPUs", distribute_fully},
    {"flatten planes", flatten_planes},
    {"pack halves", pack_halves}, // Once it has its epilogue, which could not enter a branch.
    {"split long sums", split_long_sums},
    {"tile small products", tile_small_and_inline}, // Once the threads share their terms.
    {"merge bands", merge_bands},
    {"cut triangles", cut_triangles},
    {"join bands", join_bands},
    {"scan rows", scan_rows_fully},
    {"split scans", split_scans},
    {"share scatters", share_scatters},
    {"swap layers", swap_layers},
    {"tile contractions", tile_contractions},
    {"join maps", join_maps},
    {"branch on short rows", branch_on_short_rows},
    {"split bands", split_bands}, // After merging, so that sibling reductions share the strips.
    {"join channels", join_channels},
    {"jam windows", jam_windows},
    {"unroll reductions", unroll_reductions}, // After tiling, which wants a window's axes whole.
    {"recompute unrolled", inline_copies},
    {"bound shifts", bound_shifts},
    {"peel windows", peel_and_unroll},
    {"step ragged rows", step_ragged_rows},
    {"fuse merged operations", fuse_operations},
    {"band squares", band_squares},
    {"tile permutations", tile_permutations},
    {"mirror pairs", mirror_pairs}, // While both axes still read the same tensors.
    {"tile crossed reductions", tile_crossed_reductions},
    {"copy transposed", copy_and_band},
    {"block columns", block_columns},
    {"run wavefronts", run_wavefronts},
    {"tile time", tile_time},
    // After all merging, which could interleave the checks with the reads.
    {"check once", check_once},
    {"split parities", split_parities},
    {"peel borders", peel_borders},
    {"jam looped tables", jam_looped_tables}, // Before each row turns the columns for itself.
    {"repeat rows", repeat_rows},
    {"turn rows", turn_rows},
    {"jam tables", jam_tables},
    {"jam rows", jam_rows},
    {"jam halves", jam_halves},
    {"batch epilogues", batch_epilogues},
    {"split reductions", split_reductions},
    {"batch passes", batch_passes}, // After splitting, so that a batch is one thread's work.
    {"deal rows", deal_rows},
    {"sift scatters", sift_scatters},
    {"stage scatters", stage_scatters},
    {"jam scatters", jam_scatters},
    {"map cells", map_cells}, // Late, since few passes expect an update that writes several places.
    {"skew rows", skew_rows},
    {"lay out scans", lay_out_all_scans},
    {"flatten branches", flatten_branches},
    {"narrow sorts", narrow_sorts},
    {"split counts", split_counts},
    {"narrow integers", narrow_integers}, // After splitting, which leaves short sums.
    {"order operations", order_operations},
    {"restore unit axes", restore_unit_axes},
    {"serialise for GPUs", serialise_for_gpus},
    {"feed loops on GPUs", feed_gpu_loops},
    {"add scatters exactly", add_scatters_exactly},
    {"sort scatters for GPUs", sort_gpu_scatters},
    {"split for GPUs", split_for_gpus},
    {"tile transposes", tile_transposes},
    {"place on devices", place_on_devices},
};

const int transform_pass_count = COUNT_OF(transform_passes);
