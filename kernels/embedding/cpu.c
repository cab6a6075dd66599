#include "embedding.h"
#include "kernels/common/cpu/dropout.h"
#include "kernels/common/cpu/slab.h"

enum { BATCH = 256, EMBED_ROWS = 8 * DROPOUT_PER_BLOCK };

static const real *gathered_row(const GatherArgs *a, int64_t i) {
    return row_of(a->table, a->indices.data[i]);
}

static void gather(const GatherArgs *a, fg_queue *queue) {
#pragma omp parallel for schedule(static) num_threads(team_for(queue, a->count * a->width))
    for (int64_t i = 0; i < a->count; i++)
        if (can_gather(a, i)) put_row(row_of(a->y, i), gathered_row(a, i), a->width, false);
}

static void gather_sum(const GatherSumArgs *a, fg_queue *queue) {
    const GatherArgs *g = &a->gather;
    int64_t bag = a->per_row;
#pragma omp parallel for schedule(static) num_threads(team_for(queue, g->count *bag * g->width))
    for (int64_t i = 0; i < g->count; i++) {
        memset(row_of(g->y, i), 0, (size_t)g->width * sizeof(real));
        for (int64_t k = i * bag; k < (i + 1) * bag; k++)
            if (can_gather(g, k)) put_row(row_of(g->y, i), gathered_row(g, k), g->width, true);
    }
}

static void take(const GatherArgs *a, fg_queue *queue) {
#pragma omp parallel for schedule(static) num_threads(team_for(queue, a->count * a->width))
    for (int64_t i = 0; i < a->count; i++) take_row(a, i);
}

static void embed(const EmbedArgs *a, fg_queue *queue) {
    int64_t rows = a->items.count, width = a->items.width;
#pragma omp parallel for schedule(static) num_threads(team_for(queue, rows *width))
    for (int64_t first = 0; first < rows; first += EMBED_ROWS) {
        int64_t end = smaller(first + EMBED_ROWS, rows);
        for (int64_t i = first; i < end; i++) {
            if (!can_gather(&a->items, i) || !can_gather(&a->positions, i)) continue;
            put_row(row_of(a->items.y, i), gathered_row(&a->positions, i), width, false);
            add_scaled(row_of(a->items.y, i), (real)a->scale, gathered_row(&a->items, i), width);
        }
        drop_values(a->draw, a->rate, row_of(a->items.y, first), first * width,
                    (end - first) * width);
    }
}

// Adds x's row to table rows `first` to `end`, for entries `begin` on. Which entries those are is
// unpredictable, so they are listed first, without a branch.
static void scatter_batch(const ScatterArgs *a, const real *x, int64_t begin, int count,
                          int64_t first, int64_t end) {
    const real *given = a->weights;
    int64_t ids[BATCH], found = 0;
    real weights[BATCH], factor = (real)a->factor;
    for (int64_t i = begin; i < begin + count; i++) {
        ids[found] = a->indices[i];
        weights[found] = given ? factor * given[i] : factor;
        found += (uint64_t)a->indices[i] - (uint64_t)first < (uint64_t)(end - first);
    }
    add_to_rows(x, weights, a->table, ids, found, a->width);
}

// Each thread owns a range of the table, so every row's terms are added in their given order.
static void scatter(const ScatterArgs *a, fg_queue *queue) {
    int parts = team_for(queue, a->count * a->width);
    int64_t per_part = divide_up(a->table_rows, parts);
#pragma omp parallel for schedule(static) num_threads(parts)
    for (int part = 0; part < parts; part++) {
        int64_t first = smaller(part * per_part, a->table_rows);
        int64_t end = smaller(first + per_part, a->table_rows);
        for (int64_t row = 0; row * a->per_row < a->count; row++)
            for (int64_t at = 0; at < a->per_row; at += BATCH)
                scatter_batch(a, row_of(a->x, row), row * a->per_row + at,
                              (int)smaller(BATCH, a->per_row - at), first, end);
    }
}

static void touch(const TouchArgs *a, fg_queue *queue) {
    (void)queue;
    for (int64_t i = 0; i < a->count; i++) {
        int64_t row = a->indices[i];
        if (row < 0 || row >= a->table_rows || a->touched.marks[row]) continue;
        a->touched.marks[row] = 1;
        a->touched.list[(*a->touched.count)++] = row;
    }
}

DEFINE_KERNEL(gather, gather)
DEFINE_KERNEL(gather_sum, gather_sum)
DEFINE_KERNEL(take, take)
DEFINE_KERNEL(embed, embed)
DEFINE_KERNEL(scatter, scatter)
DEFINE_KERNEL(touch, touch)
