#include "dots.h"
#include "kernels/common/cpu/slab.h"

static bool can_read(const RowDotsArgs *a, int64_t row) {
    for (int64_t i = row * a->per_row; i < (row + 1) * a->per_row; i++)
        if (!index_within(a->indices, i, 0, a->table_rows - 1)) return false;
    return true;
}

static void row_dots(const RowDotsArgs *a, fg_queue *queue) {
#pragma omp parallel for schedule(static) num_threads(team_for(queue, a->rows * a->per_row))
    for (int64_t row = 0; row < a->rows; row++) {
        const int64_t *indices = a->indices.data + row * a->per_row;
        if (can_read(a, row))
            dots_with_rows(row_of(a->y, row), row_of(a->x, row), a->table, indices, a->per_row,
                           a->width);
    }
}

static void row_dots_backward(const RowDotsArgs *a, fg_queue *queue) {
#pragma omp parallel for schedule(static) num_threads(team_for(queue, a->rows * a->per_row))
    for (int64_t row = 0; row < a->rows; row++) {
        const int64_t *indices = a->indices.data + row * a->per_row;
        if (!a->x.add) zero_row(row_of(a->x, row), a->width);
        if (can_read(a, row))
            add_weighted_rows(row_of(a->x, row), row_of(a->y, row), a->table, indices, a->per_row,
                              a->width);
    }
}

DEFINE_KERNEL(row_dots, row_dots)
DEFINE_KERNEL(row_dots_backward, row_dots_backward)
