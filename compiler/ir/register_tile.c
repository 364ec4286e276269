#include "ir/register_tile.h"

#include <math.h>

// Two multiply-adds or two loads start in a cycle, and the first take four to finish.
static double step_work(int rows, int vectors) {
    return fmax(fmax(rows * vectors, rows + vectors), 8);
}

double register_tile_work(RegisterTile tile, double rows, double vectors) {
    double whole = floor(vectors / tile.vectors);
    int over = (int)(vectors - whole * tile.vectors);
    double across =
        whole * step_work(tile.rows, tile.vectors) + (over ? step_work(tile.rows, over) : 0);
    double loading = 1 + 0.2 * (1.0 / tile.rows + 1.0 / tile.vectors); // Loads are not free.
    return ceil(rows / tile.rows) * across * loading;
}

// Whether a term is added with no register to hold it meanwhile.
static bool is_one_instruction(const Contraction *found) {
    return contraction_sums_float_products(found) || contraction_adds_dots(found);
}

// Of equals, the one with the fewest rows: rows that lie a power of two apart compete for one set
// of the cache.
RegisterTile register_tile_for(const Contraction *found, int registers, double rows, double vectors,
                               bool must_fill) {
    static const struct {
        RegisterTile tile;
        bool is_low; // The cache would not keep up with it, so it is only for so few rows.
    } shapes[] = {{{6, 4}, false}, {{8, 3}, false}, {{8, 2}, false},
                  {{6, 2}, false}, {{4, 3}, false}, {{8, 1}, false},
                  {{3, 4}, true},  {{4, 4}, true},  {{3, 3}, true}};
    int for_operands = 1 + !is_one_instruction(found);
    RegisterTile best = {0};
    double least = INFINITY;
    for (int i = 0; i < COUNT_OF(shapes); i++) {
        RegisterTile tile = shapes[i].tile;
        if ((tile.rows + 1) * tile.vectors + for_operands > registers) continue;
        if (shapes[i].is_low && tile.rows < rows) continue;
        if (must_fill && !shapes[i].is_low && tile.vectors > fmax(vectors, 1)) continue;
        double work = register_tile_work(tile, rows, vectors);
        if (work >= least) continue;
        least = work;
        best = tile;
    }
    return best;
}
