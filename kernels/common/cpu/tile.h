// The register-tiled GEMM under the CPU's matrix kernels.
#ifndef KERNELS_COMMON_CPU_TILE_H
#define KERNELS_COMMON_CPU_TILE_H

#include "panel.h"

// A tile is TILE_ROWS by STRIP, and its sums take three quarters of the vector registers.
enum { TILE_ROWS = 6, TILE_VECTORS = VECTOR_BYTES == 64 ? 4 : 2, STRIP = TILE_VECTORS * LANES };

// `rows` and `vectors` are constants wherever this is inlined, so `sums` lives in registers.
static inline __attribute__((always_inline)) void
multiply_tile(Panel c, Factor a, Panel b, int rows, int vectors, int64_t depth, bool add) {
    vector sums[TILE_ROWS][TILE_VECTORS + 1] = {0};
    for (int64_t k = 0; k < depth; k++) {
        const vector *b_row = vector_at(b, k, 0);
#pragma GCC unroll 6
        for (int r = 0; r < rows; r++)
#pragma GCC unroll 5
            for (int v = 0; v < vectors; v++)
                sums[r][v] += a.data[r * a.row_step + k * a.column_step] * b_row[v];
    }
#pragma GCC unroll 6
    for (int r = 0; r < rows; r++) {
        vector *c_row = vector_at(c, r, 0);
#pragma GCC unroll 5
        for (int v = 0; v < vectors; v++) {
            if (add) sums[r][v] += c_row[v];
            c_row[v] = sums[r][v];
        }
    }
}

static inline __attribute__((always_inline)) void
multiply_strip(Panel c, Factor a, Panel b, int64_t rows, int vectors, int64_t depth, bool add) {
    int height = vectors > TILE_VECTORS ? 4 : TILE_ROWS;
    int64_t r = 0;
    for (; r + height <= rows; r += height)
        multiply_tile(panel_from(c, r, 0), factor_from(a, r, 0), b, height, vectors, depth, add);
    for (; r + 2 <= rows; r += 2)
        multiply_tile(panel_from(c, r, 0), factor_from(a, r, 0), b, 2, vectors, depth, add);
    if (r < rows)
        multiply_tile(panel_from(c, r, 0), factor_from(a, r, 0), b, 1, vectors, depth, add);
}

// c [rows, columns] (+)= a [rows, depth] * b [depth, columns], with columns rounded up to vectors.
// One vector alone has too few sums to keep the multipliers busy, so it joins the strip before it.
// Unrolling the inner loop gives each width tiles of its own.
static __attribute__((noinline)) void multiply(Panel c, Factor a, Panel b, int64_t rows,
                                               int64_t columns, int64_t depth, bool add) {
    for (int64_t at = 0, width; at < columns; at += width * LANES) {
        int64_t left = divide_up(columns - at, LANES);
        width = left > TILE_VECTORS + 1 ? TILE_VECTORS : left;
#pragma GCC unroll 5
        for (int vectors = 1; vectors <= TILE_VECTORS + 1; vectors++)
            if (vectors == width)
                multiply_strip(panel_from(c, 0, at), a, panel_from(b, 0, at), rows, vectors, depth,
                               add);
    }
}

#endif
