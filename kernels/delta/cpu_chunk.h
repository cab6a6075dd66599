// One chunk of one value head, as a thread holds it, and the stage dqkwg.
#ifndef KERNELS_DELTA_CPU_CHUNK_H
#define KERNELS_DELTA_CPU_CHUNK_H

#include "cpu.h"
#include "kernels/common/cpu/activation.h"
#include "kernels/common/cpu/tile.h"

// New panels are cut from free_space. A function that takes its task by value frees its own.
typedef struct {
    const DeltaSizes *sizes;
    int64_t number, start, length, head;
    real *free_space;
    Panel q, k;                         // stacked; q is scaled
    Panel beta;                         // the step sizes, as a column
    Panel step, since_start, until_end; // for each channel: exp(g), exp(G), exp(G_end - G)
} Task;

static inline Task task_at(const DeltaSizes *sizes, int64_t number, int64_t head, real *space) {
    Chunk chunk = sizes->chunking.chunks[number];
    return (Task){sizes, number, chunk.start, chunk.length, head, space};
}

static inline int delta_team(const DeltaSizes *s, const fg_queue *queue) {
    return team_for(queue, s->chunking.rows * s->value_heads * (s->key_dim + s->value_dim));
}

static inline Panel new_panel(Task *t, int64_t rows, int64_t columns) {
    return take_panel(&t->free_space, rows, round_up(columns, LANES));
}

// A row for each token and a column for each channel.
static inline Panel key_panel(Task *t) {
    return new_panel(t, t->length, t->sizes->key_dim);
}

static inline Panel lower_half(const Task *t, Panel stacked) {
    return panel_from(stacked, t->length, 0);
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

static inline Panel packed(Task *t, Panel part, int64_t width) {
    Panel panel = new_panel(t, t->length, width);
    pack(panel, as_is(part), t->length, width);
    return panel;
}

static inline Panel packed_across(Task *t, Panel from, int64_t rows, int64_t columns) {
    Panel panel = new_panel(t, columns, rows);
    pack(panel, across(from), columns, rows);
    return panel;
}

// A new panel of x, its row i multiplied by factor * by[i].
static inline Panel scaled_rows(Task *t, Panel x, real factor, Panel by) {
    Panel panel = new_panel(t, t->length, x.stride);
    for (int64_t i = 0; i < t->length; i++)
        put_scaled(line(panel, i), factor * *line(by, i), line(x, i), x.stride, false);
    return panel;
}

static inline Panel decayed(Task *t, Panel x, Panel decay) {
    Panel panel = key_panel(t);
    for (int64_t at = 0; at < t->length * panel.stride; at += LANES)
        *vector_at(panel, 0, at) = *vector_at(x, 0, at) * *vector_at(decay, 0, at);
    return panel;
}

// What flows through h and dh: see DqkwgArgs.
typedef struct {
    Panel dq, dw, dk, dg;
} StateGradients;

// to [rows, key_dim] = x * state^T. The state is the larger, so it is x that is transposed.
static inline void times_state(Task t, Panel to, Panel x_across, Panel state, int64_t rows) {
    int64_t key_dim = t.sizes->key_dim;
    Panel result = new_panel(&t, key_dim, rows);
    multiply(result, as_is(state), x_across, key_dim, rows, t.sizes->value_dim, false);
    pack(to, across(result), rows, key_dim);
}

// Decays dq and dk, and sums dg from them.
static inline void gate_gradient(Task t, StateGradients d, Panel h, Panel dh) {
    int64_t last = t.length - 1;
    Panel overlap = take_zeros(&t.free_space, 1, t.sizes->key_dim);
    for (int64_t c = 0; c < t.sizes->key_dim; c++)
        overlap.data[c] = dot(line(h, c), line(dh, c), t.sizes->value_dim);
    for (int64_t c = 0; c < overlap.stride; c += LANES) {
        vector earlier = *vector_at(overlap, 0, c) * *vector_at(t.since_start, last, c),
               later = {0};
        for (int64_t j = 0; j <= last; j++) {
            *vector_at(d.dg, j, c) = earlier;
            *vector_at(d.dk, j, c) *= *vector_at(t.until_end, j, c);
            earlier += *vector_at(t.k, j, c) * *vector_at(d.dk, j, c);
        }
        for (int64_t i = last; i >= 0; i--) {
            *vector_at(d.dq, i, c) *= *vector_at(t.since_start, i, c);
            later += *vector_at(t.q, i, c) * *vector_at(d.dq, i, c);
            *vector_at(d.dg, i, c) += later;
        }
    }
}

// Equations (6.14) to (6.16). `arriving` is d_o stacked on -du. dq is the gradient of the scaled q.
static StateGradients dqkwg(Task *task, Panel arriving, Panel u_across, Panel h, Panel dh) {
    StateGradients d;
    d.dq = key_panel(task);
    d.dw = key_panel(task);
    d.dk = key_panel(task);
    d.dg = key_panel(task);
    Task t = *task;
    times_state(t, d.dk, u_across, dh, t.length);
    Panel arriving_across = packed_across(&t, arriving, 2 * t.length, t.sizes->value_dim);
    times_state(t, d.dq, arriving_across, h, 2 * t.length);
    gate_gradient(t, d, h, dh);
    return d;
}

#endif
