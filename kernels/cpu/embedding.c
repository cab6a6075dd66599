#include "kernels/embedding.h"
#include "real.h"

enum { BATCH = 256 };

static void gather(const void *arguments, fg_queue *queue) {
    const GatherArgs *a = arguments;
#pragma omp parallel for schedule(static) num_threads(team_for(queue, a->count * a->width))
    for (int64_t i = 0; i < a->count; i++)
        if (index_within(a->indices, i, 0, a->table_rows - 1))
            put_row(row_of(a->y, i), row_of(a->table, a->indices.data[i]), a->width, false);
}

// Adds x's row to table rows `first` to `end`, for entries `begin` on. Which entries those are is
// unpredictable, so they are listed first, without a branch.
static void scatter_batch(const ScatterArgs *a, const real *x, int64_t begin, int count,
                          int64_t first, int64_t end) {
    const int64_t *indices = a->indices + begin;
    const real *weights = a->weights ? (const real *)a->weights + begin : NULL;
    int mine[BATCH], found = 0;
    for (int i = 0; i < count; i++) {
        mine[found] = i;
        found += (indices[i] >= first) & (indices[i] < end);
    }
    for (int i = 0; i < found; i++)
        add_scaled(row_of(a->table, indices[mine[i]]), weights ? weights[mine[i]] : 1, x, a->width);
}

// Each thread owns a stretch of the table, so every row's terms are added in their given order.
static void scatter(const void *arguments, fg_queue *queue) {
    const ScatterArgs *a = arguments;
    int parts = team_for(queue, a->count * a->width);
    int64_t stretch = divide_up(a->table_rows, parts);
#pragma omp parallel for schedule(static) num_threads(parts)
    for (int part = 0; part < parts; part++) {
        int64_t first = part * stretch, end = smaller(first + stretch, a->table_rows);
        for (int64_t row = 0; row * a->per_row < a->count; row++)
            for (int64_t at = 0; at < a->per_row; at += BATCH)
                scatter_batch(a, row_of(a->x, row), row * a->per_row + at,
                              (int)smaller(BATCH, a->per_row - at), first, end);
    }
}

static void touch(const void *arguments, fg_queue *queue) {
    (void)queue;
    const TouchArgs *a = arguments;
    for (int64_t i = 0; i < a->count; i++) {
        int64_t row = a->indices[i];
        if (row < 0 || row >= a->table_rows || a->touched.marks[row]) continue;
        a->touched.marks[row] = 1;
        a->touched.list[(*a->touched.count)++] = row;
    }
}

const fg_kernel KERNEL_TABLE(embedding)[] = {
    {"gather", gather}, {"scatter", scatter}, {"touch", touch}, {0}};
