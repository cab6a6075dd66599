// The register-tiled product under the CPU's matrix kernels.
#ifndef KERNELS_CPU_TILE_H
#define KERNELS_CPU_TILE_H

#include "real.h"

// 12 accumulators, 2 vectors of b and 1 of a fill AVX2's 16 registers.
enum { TILE_ROWS = 6, TILE_VECTORS = 2 };

// A matrix whose rows can be read and written in whole vectors.
typedef struct {
    real *data;
    int64_t stride;
} Panel;

// A matrix that is read one number at a time, so may be transposed for free.
typedef struct {
    const real *data;
    int64_t row_step, column_step;
} Factor;

static inline Panel panel_from(Panel panel, int64_t row, int64_t column) {
    return (Panel){panel.data + row * panel.stride + column, panel.stride};
}

static inline Factor as_is(Panel panel) {
    return (Factor){panel.data, panel.stride, 1};
}

static inline Factor transposed(Factor factor) {
    return (Factor){factor.data, factor.column_step, factor.row_step};
}

static inline Factor factor_from(Factor factor, int64_t row, int64_t column) {
    factor.data += row * factor.row_step + column * factor.column_step;
    return factor;
}

// Copies [rows, columns] into a panel, and zeroes what is left of each row's last vector.
static inline void pack(Panel to, Factor from, int64_t rows, int64_t columns) {
    for (int64_t r = 0; r < rows; r++) {
        real *row = to.data + r * to.stride;
        const real *source = from.data + r * from.row_step;
        if (columns % LANES) *(vector *)(row + columns / LANES * LANES) = (vector){0};
        if (from.column_step == 1)
            put_row(row, source, columns, false);
        else
            for (int64_t c = 0; c < columns; c++) row[c] = source[c * from.column_step];
    }
}

// `rows` and `vectors` are constants wherever this is inlined, so `sums` lives in registers.
static inline __attribute__((always_inline)) void
multiply_tile(Panel c, Factor a, Panel b, int rows, int vectors, int64_t depth, bool add) {
    vector sums[TILE_ROWS][TILE_VECTORS] = {0};
    for (int64_t k = 0; k < depth; k++) {
        const vector *b_row = (const vector *)(b.data + k * b.stride);
#pragma GCC unroll 6
        for (int r = 0; r < rows; r++)
#pragma GCC unroll 2
            for (int v = 0; v < vectors; v++)
                sums[r][v] += a.data[r * a.row_step + k * a.column_step] * b_row[v];
    }
#pragma GCC unroll 6
    for (int r = 0; r < rows; r++) {
        vector *c_row = (vector *)(c.data + r * c.stride);
#pragma GCC unroll 2
        for (int v = 0; v < vectors; v++) {
            if (add) sums[r][v] += c_row[v];
            c_row[v] = sums[r][v];
        }
    }
}

static inline __attribute__((always_inline)) void
multiply_strip(Panel c, Factor a, Panel b, int64_t rows, int vectors, int64_t depth, bool add) {
    int64_t r = 0;
    for (; r + TILE_ROWS <= rows; r += TILE_ROWS)
        multiply_tile(panel_from(c, r, 0), factor_from(a, r, 0), b, TILE_ROWS, vectors, depth, add);
    for (; r + 2 <= rows; r += 2)
        multiply_tile(panel_from(c, r, 0), factor_from(a, r, 0), b, 2, vectors, depth, add);
    if (r < rows)
        multiply_tile(panel_from(c, r, 0), factor_from(a, r, 0), b, 1, vectors, depth, add);
}

// c [rows, columns] (+)= a [rows, depth] * b [depth, columns], with columns rounded up to vectors.
static __attribute__((noinline, unused)) void multiply(Panel c, Factor a, Panel b, int64_t rows,
                                                       int64_t columns, int64_t depth, bool add) {
    int64_t at = 0;
    for (; at + LANES < columns; at += (int64_t)TILE_VECTORS * LANES)
        multiply_strip(panel_from(c, 0, at), a, panel_from(b, 0, at), rows, TILE_VECTORS, depth,
                       add);
    if (at < columns)
        multiply_strip(panel_from(c, 0, at), a, panel_from(b, 0, at), rows, 1, depth, add);
}

#endif
