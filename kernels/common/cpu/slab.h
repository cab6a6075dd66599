// A few vectors of one row, which stay in registers while many rows of a table come past them.
#ifndef KERNELS_COMMON_CPU_SLAB_H
#define KERNELS_COMMON_CPU_SLAB_H

#include "real.h"

enum { SLAB_VECTORS = 8, SLAB_WIDTH = (SLAB_VECTORS + 1) * LANES };

// Some columns of a row. The last vector ends where they do, and so may overlap the `vectors`
// before it. That way only a slab narrower than a vector needs masks, which cost more than the rest
// of a row.
typedef struct {
    int64_t column, width;
    int vectors;
} Columns;

typedef struct {
    vector at[SLAB_VECTORS], last;
} Slab;

// Calls visit(job, columns) for each slab of a row. Unrolling the inner loop gives each number of
// vectors a copy of `visit` with no branches on it.
static inline __attribute__((always_inline)) void
for_each_slab(int64_t width, void (*visit)(const void *job, Columns columns), const void *job) {
    for (int64_t column = 0; column < width; column += SLAB_WIDTH) {
        int64_t own = smaller(width - column, SLAB_WIDTH);
#pragma GCC unroll 9
        for (int vectors = 0; vectors <= SLAB_VECTORS; vectors++)
            if (vectors == (own - 1) / LANES) visit(job, (Columns){column, own, vectors});
    }
}

static inline __attribute__((always_inline)) vector load_last(const real *row, Columns c) {
    if (c.vectors == 0) return load_vector(row + c.column, 0, c.width);
    return *(const vector *)(row + c.column + c.width - LANES);
}

static inline __attribute__((always_inline)) void add_to_slab(Slab *sum, real factor,
                                                              const real *row, Columns c) {
#pragma GCC unroll 8
    for (int v = 0; v < c.vectors; v++)
        sum->at[v] += factor * ((const vector *)(row + c.column))[v];
    sum->last += factor * load_last(row, c);
}

static inline __attribute__((always_inline)) Slab load_slab(const real *row, Columns c) {
    Slab slab = {0};
    add_to_slab(&slab, 1, row, c);
    return slab;
}

// row += factor * slab. The last vector is read first, so that the overlap is added to only once.
static inline __attribute__((always_inline)) void add_slab(real *row, real factor, const Slab *slab,
                                                           Columns c) {
    vector last = load_last(row, c) + factor * slab->last;
#pragma GCC unroll 8
    for (int v = 0; v < c.vectors; v++) ((vector *)(row + c.column))[v] += factor * slab->at[v];
    if (c.vectors == 0)
        store_vector(row + c.column, 0, c.width, last);
    else
        *(vector *)(row + c.column + c.width - LANES) = last;
}

// One row x, the rows table[ids[j]] that it meets, and a number for each of those.
typedef struct {
    real *x, *numbers;
    fg_rows table;
    const int64_t *ids;
    int64_t count;
} Meeting;

enum { DOTS_AT_ONCE = 256 };

// dots[j] += the sum of the lanes of vector j. Adding neighbours, again and again, does many at
// once. It overwrites `vectors`.
static inline void add_lanes_of_each(real *dots, real *vectors, int64_t count) {
    real halved[DOTS_AT_ONCE * LANES / 2], *from = vectors, *to = halved;
    for (int lanes = LANES / 2; lanes > 0; lanes /= 2) {
#pragma omp simd simdlen(LANES)
        for (int64_t i = 0; i < count * lanes; i++) to[i] = from[2 * i] + from[2 * i + 1];
        real *spare = from;
        from = to, to = spare;
    }
    put_row(dots, from, count, true);
}

// With the overlap cleared, the lanes of a row's products add up to its dot product.
static inline __attribute__((always_inline)) void add_dots(const void *job, Columns c) {
    const Meeting m = *(const Meeting *)job;
    Slab own = load_slab(m.x, c);
    if (c.vectors > 0) own.last *= 1 - ones_before(round_up(c.width, LANES) - c.width);
    real products[DOTS_AT_ONCE * LANES];
    for (int64_t first = 0; first < m.count; first += DOTS_AT_ONCE) {
        int64_t some = smaller(DOTS_AT_ONCE, m.count - first);
        for (int64_t j = 0; j < some; j++) {
            const real *row = row_of(m.table, m.ids[first + j]);
            vector sum = own.last * load_last(row, c);
#pragma GCC unroll 8
            for (int v = 0; v < c.vectors; v++)
                sum += own.at[v] * ((const vector *)(row + c.column))[v];
            ((vector *)products)[j] = sum;
        }
        add_lanes_of_each(m.numbers + first, products, some);
    }
}

// dots[j] = x . table[ids[j]]
static inline void dots_with_rows(real *dots, const real *x, fg_rows table, const int64_t *ids,
                                  int64_t count, int64_t width) {
    zero_row(dots, count);
    for_each_slab(width, add_dots, &(Meeting){(real *)x, dots, table, ids, count});
}

// From the last row, which is the likeliest to be in cache.
static inline __attribute__((always_inline)) void add_rows(const void *job, Columns c) {
    const Meeting m = *(const Meeting *)job;
    Slab sum = {0};
    for (int64_t j = m.count - 1; j >= 0; j--)
        add_to_slab(&sum, m.numbers[j], row_of(m.table, m.ids[j]), c);
    add_slab(m.x, 1, &sum, c);
}

// y += the sum of weights[j] * table[ids[j]]
static inline void add_weighted_rows(real *y, const real *weights, fg_rows table,
                                     const int64_t *ids, int64_t count, int64_t width) {
    for_each_slab(width, add_rows, &(Meeting){y, (real *)weights, table, ids, count});
}

static inline __attribute__((always_inline)) void spread_row(const void *job, Columns c) {
    const Meeting m = *(const Meeting *)job;
    Slab own = load_slab(m.x, c);
    for (int64_t j = 0; j < m.count; j++)
        add_slab(row_of(m.table, m.ids[j]), m.numbers[j], &own, c);
}

// table[ids[j]] += weights[j] * x
static inline void add_to_rows(const real *x, const real *weights, fg_rows table,
                               const int64_t *ids, int64_t count, int64_t width) {
    for_each_slab(width, spread_row, &(Meeting){(real *)x, (real *)weights, table, ids, count});
}

#endif
