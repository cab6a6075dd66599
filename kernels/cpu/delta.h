// What the delta rule's CPU kernels share: a thread takes one chunk of one value head at a time.
#ifndef KERNELS_CPU_DELTA_H
#define KERNELS_CPU_DELTA_H

#include "activation.h"
#include "kernels/delta.h"
#include "tile.h"

enum { SLICE_DEPTH = 32 };

typedef struct {
    const DeltaSizes *sizes;
    int64_t number, start, length, head;
    real *slice, *free_space; // in the thread's workspace
} Task;

static inline Task task_at(const DeltaSizes *sizes, int64_t number, int64_t head,
                           const fg_queue *queue) {
    Chunk chunk = sizes->chunking.chunks[number];
    real *space = thread_workspace(queue);
    return (Task){sizes,
                  number,
                  chunk.start,
                  chunk.length,
                  head,
                  space,
                  space + SLICE_DEPTH * DELTA_MAX_HEAD};
}

static inline int delta_team(const DeltaSizes *s, const fg_queue *queue) {
    return team_for(queue, s->chunking.rows * s->value_heads * (s->key_dim + s->value_dim));
}

// `arguments` begins with its DeltaSizes.
static inline void for_each_task(const void *arguments, const fg_queue *queue,
                                 void (*run)(const void *arguments, Task *task)) {
    const DeltaSizes *s = arguments;
#pragma omp parallel for schedule(dynamic, 4) num_threads(delta_team(s, queue))
    for (int64_t index = 0; index < s->chunking.capacity * s->value_heads; index++) {
        Task task = task_at(s, index / s->value_heads, index % s->value_heads, queue);
        if (task.length > 0) run(arguments, &task);
    }
}

// The task's rows and head of a matrix. Unlike a true panel, its rows may not be overrun.
static inline Panel part_of(const Task *t, fg_rows all, int64_t width) {
    return (Panel){row_of(all, t->start) + t->head * width, all.stride};
}

static inline Panel key_part_of(const Task *t, fg_rows all) {
    int64_t column = key_head_of(t->sizes, t->head) * t->sizes->key_dim;
    return (Panel){row_of(all, t->start) + column, all.stride};
}

static inline Panel state_of(const Task *t, const void *states) {
    return (Panel){(real *)states + state_offset(t->sizes, t->number, t->head),
                   t->sizes->value_dim};
}

static inline real *line(Panel panel, int64_t row) {
    return panel.data + row * panel.stride;
}

static inline Factor across(Panel panel) {
    return transposed(as_is(panel));
}

static inline Panel new_panel(Task *t, int64_t rows, int64_t columns) {
    Panel panel = {t->free_space, round_up(columns, LANES)};
    t->free_space += rows * panel.stride;
    return panel;
}

static inline Panel zero_panel(Task *t, int64_t rows, int64_t columns) {
    Panel panel = new_panel(t, rows, columns);
    zero_row(panel.data, rows * panel.stride);
    return panel;
}

static inline void store_panel(Panel to, Panel from, int64_t rows, int64_t columns) {
    for (int64_t r = 0; r < rows; r++) put_row(line(to, r), line(from, r), columns, false);
}

// c += a * b, where b may be anything: it is packed unless its rows are whole vectors already.
static inline void add_product(const Task *t, Panel c, Factor a, Factor b, int64_t rows,
                               int64_t columns, int64_t depth) {
    if (b.column_step == 1 && columns % LANES == 0) {
        multiply(c, a, (Panel){(real *)b.data, b.row_step}, rows, columns, depth, true);
        return;
    }
    Panel slice = {t->slice, round_up(columns, LANES)};
    for (int64_t k = 0; k < depth; k += SLICE_DEPTH) {
        pack(slice, factor_from(b, k, 0), smaller(SLICE_DEPTH, depth - k), columns);
        multiply(c, factor_from(a, 0, k), slice, rows, columns, smaller(SLICE_DEPTH, depth - k),
                 true);
    }
}

// A new [length, columns] panel, a * b.
static inline Panel product(Task *t, Factor a, Factor b, int64_t columns, int64_t depth) {
    Panel c = zero_panel(t, t->length, columns);
    add_product(t, c, a, b, t->length, columns, depth);
    return c;
}

// decay[c] = exp(G_later - G_earlier) for each of key_dim channels. Token -1 has G = 0.
static inline void decay_between(const Task *t, fg_rows g, int64_t earlier, int64_t later,
                                 real *decay) {
    static const real zeros[DELTA_MAX_HEAD];
    int64_t gate_dim = t->sizes->gate_dim, key_dim = t->sizes->key_dim;
    Panel sums = part_of(t, g, gate_dim);
    const real *from = earlier < 0 ? zeros : line(sums, earlier), *to = line(sums, later);
#pragma omp simd
    for (int64_t c = 0; c < gate_dim; c++) decay[c] = exponential(to[c] - from[c]);
    if (gate_dim == key_dim) return;
    real same = decay[0];
    for (int64_t c = 0; c < key_dim; c++) decay[c] = same;
}

#endif
