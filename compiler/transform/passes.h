// The steps behind transform_passes. Each gives `f` itself if it finds nothing to do.
#ifndef TD_TRANSFORM_PASSES_H
#define TD_TRANSFORM_PASSES_H

#include "ir/ir.h"

// Which producers may be computed where they are read. Each level includes those before it.
typedef enum {
    INLINE_VIEWS,  // Those that only read.
    INLINE_LIGHT,  // Element-wise ones, if each element is still computed once.
    INLINE_ONCE,   // Reductions too.
    INLINE_COPIES, // Those that are cheaper to compute again than to store.
} InlineLevel;

// Each round of fusion exposes more, but seldom more than a few do.
enum { MOST_ROUNDS = 24 };

// Those of gradient/. The first leaves sums in tallies, which the second makes into plain IR.
Function *differentiate(const Function *f);
Function *settle_tallies(const Function *f);

Function *check_nans(const Function *f); // Before those two, and again after them.
Function *expand_powers(const Function *f);
Function *check_sizes_first(const Function *f);
Function *equate_sizes(const Function *f);
Function *hoist_checks(const Function *f);
Function *check_once(const Function *f);
Function *check_ahead_of_products(const Function *f);
Function *map_components(const Function *f);
Function *split_planes(const Function *f);
Function *split_folds(const Function *f);
Function *inline_producers(const Function *f, InlineLevel level);
Function *inline_scratch(const Function *f); // INLINE_LIGHT, for what lies inside nests.
Function *unpack_small_tensors(const Function *f);
Function *write_out_small_tensors(const Function *f);
Function *unlist_masks(const Function *f);
Function *compact_masks(const Function *f);
Function *scatter_loops(const Function *f);
Function *write_out_levels(const Function *f);
Function *write_out_small_assignments(const Function *f);
Function *unroll_loops(const Function *f);
Function *unroll_channel_loops(const Function *f);
Function *sort_by_networks(const Function *f);
Function *split_at_pivots(const Function *f);
Function *fill_gaps(const Function *f);
Function *interchange_loops(const Function *f);
Function *map_loops(const Function *f);
Function *carry_rivals(const Function *f);
Function *read_candidates(const Function *f);
Function *flatten_branches(const Function *f);
Function *cut_at_delays(const Function *f);
Function *split_neighbours(const Function *f);
Function *share_windows(const Function *f);
Function *skip_ahead(const Function *f);
Function *split_groups(const Function *f);
Function *sift_loops(const Function *f);
bool is_guarded_loop(const void *algebra, const Instr *loop); // One that it sifts.
Function *write_out_small_states(const Function *f);
Function *map_cells(const Function *f);
Function *map_updates(const Function *f);
Function *skip_overwritten(const Function *f);
Function *share_branches(const Function *f);
Function *share_nests(const Function *f);
Function *count_matches(const Function *f);
Function *split_phases(const Function *f);
Function *unguard_products(const Function *f);
Function *band_triangles(const Function *f);
Function *box_triangles(const Function *f);
Function *unguard_terms(const Function *f);
Function *scatter_groups(const Function *f);
Function *pick_terms(const Function *f);
Function *scan_prefixes(const Function *f);
Function *split_addends(const Function *f);
Function *join_sums(const Function *f);
Function *factor_sums(const Function *f);
Function *isolate_contractions(const Function *f);
Function *isolate_triples(const Function *f);
Function *lift_loops(const Function *f);
Function *write_out_layers(const Function *f);
Function *batch_steps(const Function *f);
Function *band_loops(const Function *f);
Function *pack_weights(const Function *f);
Function *find_batch(const Function *f);
Function *find_large_items(const Function *f);
Function *mirror_pairs(const Function *f);
Function *copy_transposed(const Function *f);
Function *tile_crossed_reductions(const Function *f);
bool has_crossed_operands(const void *algebra, const Instr *rows);
bool map_has_crossed_operands(Algebra *a, const Instr *root); // Large ones, as in `a + b.T`.
Function *keep_terms(const Function *f);
Function *narrow_sorts(const Function *f);
Function *branch_on_short_rows(const Function *f);
Function *branch_on_small_loops(const Function *f);
Function *join_maps(const Function *f);
Function *turn_rows(const Function *f);
Function *repeat_rows(const Function *f);
Function *narrow_integers(const Function *f);
Function *pack_halves(const Function *f);
Function *pack_terms(const Function *f);
Function *tile_thin_products(const Function *f);
Function *tile_small_products(const Function *f);
Function *drop_unit_axes(const Function *f);
Function *restore_unit_axes(const Function *f);
Function *fold_tiles(const Function *f);
Function *swap_layers(const Function *f);
Function *batch_epilogues(const Function *f);
Function *batch_passes(const Function *f);
Function *split_long_sums(const Function *f);
Function *merge_bands(const Function *f);
Function *cut_triangles(const Function *f);
Function *join_bands(const Function *f);
Function *join_batches(const Function *f);
Function *unpad_convolutions(const Function *f);
Function *swap_operands(const Function *f);
Function *separate_column_passes(const Function *f);
Function *turn_tensors(const Function *f);
Function *spread_planes(const Function *f);
Function *widen_columns(const Function *f);
Function *jam_halves(const Function *f);
Function *jam_looped_tables(const Function *f);
Function *jam_tables(const Function *f);
Function *jam_rows(const Function *f);
Function *block_columns(const Function *f);
Function *deal_rows(const Function *f);
Function *band_squares(const Function *f);
Function *tile_permutations(const Function *f);
Function *jam_windows(const Function *f);
Function *pad_windows(const Function *f);
bool has_windows_with_borders(const void *algebra, const Instr *nest);
Function *join_channels(const Function *f);
bool has_channels_to_join(const void *algebra, const Instr *root);
bool has_windows_to_jam(const void *algebra, const Instr *rows);
Function *split_parities(const Function *f);
Function *separate_windows(const Function *f);
Function *peel_windows(const Function *f);
Function *peel_borders(const Function *f);
Function *split_columns(const Function *f);
Function *band_gpu_columns(const Function *f);
Function *split_bands(const Function *f);
Function *keep_halves_wide(const Function *f);
Function *fuse_operations(const Function *f);
Function *unroll_components(const Function *f);
Function *group_lags(const Function *f);
Function *unwrap_steps(const Function *f);
Function *merge_nests(const Function *f);
Function *merge_maps(const Function *f); // Leaves reductions alone.
Function *share_segments(const Function *f);
Function *join_assignments(const Function *f);
Function *carry_recurrences(const Function *f);
Function *skew_rows(const Function *f);
Function *step_ragged_rows(const Function *f);
Function *count_steps(const Function *f);
Function *sink_loops(const Function *f);
Function *set_always(const Function *f);
Function *stage_terms(const Function *f);
Function *sift_scatters(const Function *f);
Function *stage_scatters(const Function *f);
Function *jam_scatters(const Function *f);
bool scatter_is_long(const Instr *nest);
Function *stage_updates(const Function *f);
bool stages_large_tensor(const Function *f);
Function *flatten_planes(const Function *f);
Function *tile_contractions(const Function *f);
Function *tile_transposes(const Function *f);
Function *unroll_reductions(const Function *f);
Function *cut_loops(const Function *f);
Function *branch_on_choices(const Function *f);
Function *solve_counters(const Function *f);
Function *bound_shifts(const Function *f);
Function *order_axes(const Function *f);
Function *unflatten_folds(const Function *f);
Function *order_operations(const Function *f);
Function *name_extremes(const Function *f);
Function *recompute_delays(const Function *f);
Function *own_scratch(const Function *f);
Function *branch_on_coverage(const Function *f);
Function *lay_out_loops(const Function *f);
Function *lay_out_scans(const Function *f);
Function *split_reductions(const Function *f);
Function *split_counts(const Function *f);
Function *run_wavefronts(const Function *f);
Function *tile_time(const Function *f);
Function *tabulate_invariants(const Function *f);
Function *tabulate_terms(const Function *f);
Function *scan_rows(const Function *f);
Function *split_scans(const Function *f);
Function *join_scatters(const Function *f);
Function *share_scatters(const Function *f);
bool scatter_will_be_shared(Algebra *a, const Instr *nest);

// Those of gpu/, which leave the CPU's work alone.
Function *gather_gpu_loops(const Function *f);
Function *rows_run_loops(const Function *f);
Function *distribute_for_gpus(const Function *f);
Function *serialise_for_gpus(const Function *f);
Function *feed_gpu_loops(const Function *f);
Function *add_scatters_exactly(const Function *f);
Function *sort_gpu_scatters(const Function *f);
Function *split_for_gpus(const Function *f);
Function *place_on_devices(const Function *f);

#endif
