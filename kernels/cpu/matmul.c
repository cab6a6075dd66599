#include "kernels/matmul.h"
#include "tile.h"

// A block of c and a slice of b fit a thread's workspace and its L2 cache. Their stride is no power
// of two, which would put all rows in the same few sets of the cache.
enum { BLOCK_ROWS = 120, BLOCK_COLUMNS = 256, SLICE_DEPTH = 128, STRIDE = BLOCK_COLUMNS + 16 };

typedef struct {
    int64_t row, column, rows, columns;
} Block;

static Factor operand(fg_rows rows, bool is_transposed) {
    Factor factor = {rows.data, rows.stride, 1};
    return is_transposed ? transposed(factor) : factor;
}

static Block block_at(const MatmulArgs *a, int64_t index) {
    int64_t down = divide_up(a->m, BLOCK_ROWS);
    int64_t row = index % down * BLOCK_ROWS, column = index / down * BLOCK_COLUMNS;
    return (Block){row, column, smaller(BLOCK_ROWS, a->m - row),
                   smaller(BLOCK_COLUMNS, a->n - column)};
}

// The block's product over depths `begin` to `end`, left at the start of the thread's workspace.
static Panel multiply_block(const MatmulArgs *a, Block block, int64_t begin, int64_t end,
                            const fg_queue *queue) {
    Panel sums = {thread_workspace(queue), STRIDE}, slice = panel_from(sums, BLOCK_ROWS, 0);
    Factor left = operand(a->a, a->a_transposed), right = operand(a->b, a->b_transposed);
    if (begin >= end) zero_row(sums.data, block.rows * STRIDE);
    for (int64_t k = begin; k < end; k += SLICE_DEPTH) {
        int64_t depth = smaller(SLICE_DEPTH, end - k);
        pack(slice, factor_from(right, k, block.column), depth, block.columns);
        multiply(sums, factor_from(left, block.row, k), slice, block.rows, block.columns, depth,
                 k > begin);
    }
    return sums;
}

// The first part of a product to be stored brings the bias and the residual with it.
static void store_block(const MatmulArgs *a, Block block, Panel sums, bool first) {
    for (int64_t r = 0; r < block.rows; r++) {
        real *row = panel_from(sums, r, 0).data;
        if (first && a->bias)
            put_row(row, (const real *)a->bias + block.column, block.columns, true);
        if (first && a->residual.data)
            put_row(row, row_of(a->residual, block.row + r) + block.column, block.columns, true);
        put_row(row_of(a->c, block.row + r) + block.column, row, block.columns, a->c.add || !first);
    }
}

// A weight's gradient is a small product of great depth, so threads share out the depth instead.
static void multiply_deep(const MatmulArgs *a, int64_t blocks, int parts, const fg_queue *queue) {
    int64_t share = divide_up(a->k, parts);
#pragma omp parallel for ordered schedule(static, 1) num_threads(parts)
    for (int64_t task = 0; task < blocks * parts; task++) {
        Block block = block_at(a, task / parts);
        int64_t begin = task % parts * share;
        Panel sums = multiply_block(a, block, begin, smaller(begin + share, a->k), queue);
#pragma omp ordered
        store_block(a, block, sums, task % parts == 0);
    }
}

static void matmul(const void *arguments, fg_queue *queue) {
    const MatmulArgs *a = arguments;
    int64_t blocks = divide_up(a->m, BLOCK_ROWS) * divide_up(a->n, BLOCK_COLUMNS);
    int team = team_for(queue, a->m * a->n * divide_up(a->k, LANES));
    if (blocks < 2L * team && a->k >= 2L * SLICE_DEPTH * team) {
        multiply_deep(a, blocks, team, queue);
        return;
    }
#pragma omp parallel for schedule(static) num_threads(team)
    for (int64_t index = 0; index < blocks; index++) {
        Block block = block_at(a, index);
        store_block(a, block, multiply_block(a, block, 0, a->k, queue), true);
    }
}

const fg_kernel KERNEL_TABLE(matmul)[] = {{"matmul", matmul}, {0}};
