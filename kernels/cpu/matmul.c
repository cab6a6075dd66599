// Each thread takes a rectangle of c. It packs a slice of b that fits its L2 cache, and passes a
// few rows of a at a time, which stay in L1, along the whole slice.
#include "kernels/matmul.h"
#include "tile.h"

// A tile of c is TILE_ROWS by STRIP, and its sums take three quarters of the vector registers.
enum { STRIP_VECTORS = VECTOR_BYTES == 64 ? 4 : 2, STRIP = STRIP_VECTORS * LANES };
enum { SLICE_DEPTH = 256, SLICE_COLUMNS = 32 * LANES, BAND_ROWS = 16 * TILE_ROWS };

// A thread's workspace holds a slice of b, a band of a, and a small c of its own.
enum { BAND_AT = SLICE_DEPTH * SLICE_COLUMNS, SMALL_AT = BAND_AT + BAND_ROWS * SLICE_DEPTH };
enum { SMALL_ELEMENTS = (256 << 10) / sizeof(real) };

// Part of the product: a rectangle of c, over some of the depth.
typedef struct {
    int64_t row, rows, column, columns, k, depth;
} Block;

static Factor operand(fg_rows rows, bool is_transposed) {
    Factor factor = {rows.data, rows.stride, 1};
    return is_transposed ? transposed(factor) : factor;
}

// Strip after strip, each [depth, STRIP].
static void pack_slice(real *slice, Factor b, int64_t depth, int64_t columns) {
    int64_t whole = b.column_step == 1 ? columns / STRIP * STRIP : 0;
    for (int64_t k = 0; k < depth; k++)
        for (int64_t at = 0; at < whole; at += STRIP)
            put_row(slice + at * depth + k * STRIP, factor_from(b, k, at).data, STRIP, false);
    for (int64_t at = whole; at < columns; at += STRIP)
        pack((Panel){slice + at * depth, STRIP}, factor_from(b, 0, at), depth,
             smaller(STRIP, columns - at));
}

// A transposed a has a cache line for each step of depth; this makes it [depth, TILE_ROWS] a tile.
static void pack_band(real *band, Factor a, int64_t rows, int64_t depth) {
    for (int64_t k = 0; k < depth; k++) {
        const real *from = factor_from(a, 0, k).data;
        real *to = band + k * TILE_ROWS;
        int64_t r = 0;
        __builtin_prefetch(from + 8 * a.column_step);
        for (; r + TILE_ROWS <= rows; r += TILE_ROWS)
            put_row(to + r * depth, from + r, TILE_ROWS, false);
        if (r < rows) put_row(to + r * depth, from + r, rows - r, false);
    }
}

// c [rows, vectors] (+)= a * strip. Rows beyond the last repeat it, and are not stored.
static inline __attribute__((always_inline)) void multiply_vectors(Panel c, Factor a,
                                                                   const real *strip, int64_t rows,
                                                                   int vectors, int64_t depth,
                                                                   bool add) {
    vector sums[TILE_ROWS][STRIP_VECTORS] = {0};
    const real *a_rows[TILE_ROWS];
#pragma GCC unroll 6
    for (int r = 0; r < TILE_ROWS; r++) {
        a_rows[r] = factor_from(a, smaller(r, rows - 1), 0).data;
#pragma GCC unroll 4
        for (int v = 0; v < vectors; v++) __builtin_prefetch(panel_from(c, r, v * LANES).data, 1);
    }
#pragma GCC unroll 2
    for (int64_t k = 0; k < depth; k++)
#pragma GCC unroll 6
        for (int r = 0; r < TILE_ROWS; r++)
#pragma GCC unroll 4
            for (int v = 0; v < vectors; v++)
                sums[r][v] +=
                    a_rows[r][k * a.column_step] * ((const vector *)(strip + k * STRIP))[v];
#pragma GCC unroll 6
    for (int r = 0; r < TILE_ROWS; r++) {
        vector *c_row = (vector *)panel_from(c, r, 0).data;
#pragma GCC unroll 4
        for (int v = 0; v < vectors; v++) {
            if (r < rows && add) sums[r][v] += c_row[v];
            if (r < rows) c_row[v] = sums[r][v];
        }
    }
}

// Unrolling this loop gives each width a tile of its own, with its sums in registers.
static __attribute__((noinline)) void multiply_by_strip(Panel c, Factor a, const real *strip,
                                                        int64_t rows, int64_t columns,
                                                        int64_t depth, bool add) {
#pragma GCC unroll 4
    for (int vectors = 1; vectors <= STRIP_VECTORS; vectors++)
        if (vectors == divide_up(columns, LANES))
            multiply_vectors(c, a, strip, rows, vectors, depth, add);
}

// Up to TILE_ROWS rows of c. A last strip that ends within a vector goes by way of `edge`.
static void multiply_rows(Panel c, Factor a, const real *slice, Block block, bool add) {
    real edge[TILE_ROWS * STRIP];
    for (int64_t at = 0; at < block.columns; at += STRIP) {
        int64_t columns = smaller(STRIP, block.columns - at);
        bool whole = columns % LANES == 0;
        multiply_by_strip(whole ? panel_from(c, 0, at) : (Panel){edge, STRIP}, a,
                          slice + at * block.depth, block.rows, columns, block.depth, whole && add);
        for (int64_t r = 0; !whole && r < block.rows; r++)
            put_row(panel_from(c, r, at).data, edge + r * STRIP, columns, add);
    }
}

// c (+)= bias + residual. Returns whether c now holds anything to add the product to.
static bool start_rows(const MatmulArgs *a, Block block) {
    for (int64_t row = block.row; row < block.row + block.rows; row++) {
        real *c = row_of(a->c, row) + block.column;
        if (a->residual.data)
            put_row(c, row_of(a->residual, row) + block.column, block.columns, a->c.add);
        if (a->bias)
            put_row(c, (const real *)a->bias + block.column, block.columns,
                    a->c.add || a->residual.data);
    }
    return a->c.add || a->bias || a->residual.data;
}

// A block of at most SLICE_DEPTH by SLICE_COLUMNS of b.
static void multiply_slice(const MatmulArgs *a, Block block, bool first, real *workspace) {
    real *slice = workspace, *band = workspace + BAND_AT;
    pack_slice(slice, factor_from(operand(a->b, a->b_transposed), block.k, block.column),
               block.depth, block.columns);
    for (int64_t r = 0; r < block.rows; r += TILE_ROWS) {
        Block few = block;
        few.row += r;
        few.rows = smaller(TILE_ROWS, block.rows - r);
        Factor left = factor_from(operand(a->a, a->a_transposed), few.row, block.k);
        if (a->a_transposed) {
            if (r % BAND_ROWS == 0)
                pack_band(band, left, smaller(BAND_ROWS, block.rows - r), block.depth);
            left = (Factor){band + r % BAND_ROWS * block.depth, 1, TILE_ROWS};
        }
        Panel c = {row_of(a->c, few.row) + block.column, a->c.stride};
        multiply_rows(c, left, slice, few, !first || start_rows(a, few));
    }
}

// The size of the fewest equal parts of at most `most`, in whole units.
static int64_t even_step(int64_t count, int64_t most, int64_t unit) {
    return count <= most ? most : round_up(divide_up(count, divide_up(count, most)), unit);
}

static void multiply_block(const MatmulArgs *a, Block block, real *workspace) {
    int64_t depth = even_step(block.depth, SLICE_DEPTH, 1);
    int64_t columns = even_step(block.columns, SLICE_COLUMNS, STRIP);
    for (int64_t at = 0; at < block.columns; at += columns)
        for (int64_t k = 0; k == 0 || k < block.depth; k += depth)
            multiply_slice(a,
                           (Block){block.row, block.rows, block.column + at,
                                   smaller(columns, block.columns - at), block.k + k,
                                   smaller(depth, block.depth - k)},
                           k == 0, workspace);
}

// A weight's gradient is a small product of great depth, so threads share out the depth instead.
static void multiply_deep(const MatmulArgs *a, int parts, const fg_queue *queue) {
    int64_t share = divide_up(a->k, parts);
#pragma omp parallel for ordered schedule(static, 1) num_threads(parts)
    for (int part = 0; part < parts; part++) {
        real *workspace = thread_workspace(queue);
        MatmulArgs own = *a;
        if (part > 0) {
            own.c = (fg_rows){workspace + SMALL_AT, a->n};
            own.bias = own.residual.data = NULL;
        }
        multiply_block(&own,
                       (Block){0, a->m, 0, a->n, part * share, smaller(share, a->k - part * share)},
                       workspace);
#pragma omp ordered
        for (int64_t row = 0; part > 0 && row < a->m; row++)
            put_row(row_of(a->c, row), row_of(own.c, row), a->n, true);
    }
}

// Of the ways to cut c into a rectangle for each thread, the one that reads least of a and b.
static int parts_down(const MatmulArgs *a, int team) {
    int best = team;
    for (int down = team - 1; down > 0; down--)
        if (team % down == 0 &&
            a->m * (team / down) + a->n * down < a->m * (team / best) + a->n * best)
            best = down;
    return best;
}

static void matmul(const void *arguments, fg_queue *queue) {
    const MatmulArgs *a = arguments;
    int team = team_for(queue, a->m * a->n * divide_up(a->k, LANES));
    if (a->m * a->n <= SMALL_ELEMENTS && a->k >= (int64_t)SLICE_DEPTH * team && a->k > a->m) {
        multiply_deep(a, team, queue);
        return;
    }
    int down = parts_down(a, team);
    int64_t rows = round_up(divide_up(a->m, down), TILE_ROWS);
    int64_t columns = round_up(divide_up(a->n, team / down), STRIP);
#pragma omp parallel for schedule(static) num_threads(team)
    for (int part = 0; part < team; part++) {
        int64_t row = part % down * rows, column = part / down * columns;
        Block block = {row, smaller(rows, a->m - row), column, smaller(columns, a->n - column), 0,
                       a->k};
        if (block.rows > 0) multiply_block(a, block, thread_workspace(queue));
    }
}

const fg_kernel KERNEL_TABLE(matmul)[] = {{"matmul", matmul}, {0}};
