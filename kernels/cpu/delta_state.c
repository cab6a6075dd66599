// The stages that touch the state: the scan, the output, and the gradients through both.
#include "delta.h"

// The state's columns do not interact, so a thread scans this many of them at a time.
enum { SIZE = DELTA_CPU_CHUNK, SLAB = 64 };

static void scan_chunk(const DeltaScanArgs *a, Task *t, Panel state, int64_t column,
                       int64_t columns) {
    int64_t key_dim = a->sizes.key_dim;
    Panel slot = panel_from(state_of(t, a->slots), 0, column);
    Panel stored = panel_from(part_of(t, a->values, a->sizes.value_dim), 0, column);
    Panel values = new_panel(t, t->length, columns);
    pack(values, as_is(stored), t->length, columns);
    multiply(values, as_is(part_of(t, a->read, key_dim)), state, t->length, columns, key_dim, true);
    store_panel(stored, values, t->length, columns);
    real *decay = new_panel(t, 1, key_dim).data;
    decay_between(t, a->g, -1, t->length - 1, decay);
    for (int64_t c = 0; c < key_dim; c++) {
        real *running = line(state, c), *kept = line(slot, c), factor = decay[c];
        bool reversed = a->reversed;
#pragma omp simd
        for (int64_t i = 0; i < columns; i++) {
            real old = running[i];
            running[i] = reversed ? factor * old + kept[i] : factor * old;
            kept[i] = old;
        }
    }
    multiply(state, across(part_of(t, a->write, key_dim)), values, key_dim, columns, t->length,
             true);
}

static void scan_slab(const DeltaScanArgs *a, int64_t n, int64_t head, int64_t column,
                      const fg_queue *queue) {
    const DeltaSizes *s = &a->sizes;
    int64_t columns = smaller(SLAB, s->value_dim - column),
            place = state_offset(s, 0, head) + column;
    Task space = {.free_space = thread_workspace(queue)};
    Panel state = zero_panel(&space, s->key_dim, columns);
    if (a->start.data)
        pack(state, (Factor){row_of(a->start, n) + place, s->value_dim, 1}, s->key_dim, columns);
    int64_t first = s->chunking.first[n], count = s->chunking.first[n + 1] - first;
    for (int64_t i = 0; i < count; i++) {
        Task task = task_at(s, first + (a->reversed ? count - 1 - i : i), head, queue);
        task.free_space = space.free_space;
        scan_chunk(a, &task, state, column, columns);
    }
    for (int64_t c = 0; a->end.data && c < s->key_dim; c++)
        put_row(row_of(a->end, n) + place + c * s->value_dim, line(state, c), columns, a->end.add);
}

static void scan(const void *arguments, fg_queue *queue) {
    const DeltaScanArgs *a = arguments;
    int64_t slabs = divide_up(a->sizes.value_dim, SLAB), heads = a->sizes.value_heads;
#pragma omp parallel for schedule(dynamic) num_threads(delta_team(&a->sizes, queue))
    for (int64_t index = 0; index < a->sizes.chunking.sequences * heads * slabs; index++)
        scan_slab(a, index / slabs / heads, index / slabs % heads, index % slabs * SLAB, queue);
}

static void output_chunk(const void *arguments, Task *t) {
    const DeltaArgs *a = arguments;
    int64_t key_dim = a->sizes.key_dim, value_dim = a->sizes.value_dim;
    Panel o = product(t, as_is(part_of(t, a->q_in, key_dim)), as_is(state_of(t, a->h)), value_dim,
                      key_dim);
    add_product(t, o, as_is(part_of(t, a->p, SIZE)), as_is(part_of(t, a->u, value_dim)), t->length,
                value_dim, t->length);
    store_panel(part_of(t, a->o, value_dim), o, t->length, value_dim);
}

static void output(const void *arguments, fg_queue *queue) {
    for_each_task(arguments, queue, output_chunk);
}

static void output_chunk_backward(const void *arguments, Task *t) {
    const DeltaArgs *a = arguments;
    int64_t length = t->length, key_dim = a->sizes.key_dim, value_dim = a->sizes.value_dim;
    Factor d_o = as_is(part_of(t, a->d_o, value_dim)), q_in = across(part_of(t, a->q_in, key_dim));
    Panel p = part_of(t, a->p, SIZE), du = product(t, across(p), d_o, value_dim, length);
    store_panel(part_of(t, a->du, value_dim), du, length, value_dim);
    Panel dp = product(t, d_o, across(part_of(t, a->u, value_dim)), length, value_dim);
    for (int64_t i = 0; i < length; i++)
        for (int64_t j = 0; j <= i; j++) line(p, i)[j] = (real)a->sizes.scale * line(dp, i)[j];
    Panel dh = new_panel(t, SLAB, value_dim);
    for (int64_t c = 0; c < key_dim; c += SLAB) {
        int64_t rows = smaller(SLAB, key_dim - c);
        zero_row(dh.data, rows * dh.stride);
        add_product(t, dh, factor_from(q_in, c, 0), d_o, rows, value_dim, length);
        store_panel(panel_from(state_of(t, a->dh), c, 0), dh, rows, value_dim);
    }
}

static void output_backward(const void *arguments, fg_queue *queue) {
    for_each_task(arguments, queue, output_chunk_backward);
}

// to = factor * rows * state^T. The state is the larger, so it is the rows that are transposed.
static void times_state(Task task, fg_rows rows, const void *states, real factor, fg_rows to) {
    int64_t length = task.length, key_dim = task.sizes->key_dim, value_dim = task.sizes->value_dim;
    Panel result = zero_panel(&task, key_dim, length), destination = part_of(&task, to, key_dim);
    add_product(&task, result, as_is(state_of(&task, states)),
                across(part_of(&task, rows, value_dim)), key_dim, length, value_dim);
    for (int64_t i = 0; i < length; i++)
        for (int64_t c = 0; c < key_dim; c++) line(destination, i)[c] = factor * line(result, c)[i];
}

// d *= decay; then sum += x * d.
static void decay_and_sum(real *d, const real *decay, const real *x, real *sum, int64_t width) {
#pragma omp simd
    for (int64_t c = 0; c < width; c++) {
        d[c] *= decay[c];
        sum[c] += x[c] * d[c];
    }
}

static void dqkwg_chunk(const void *arguments, Task *t) {
    const DqkwgArgs *a = arguments;
    int64_t width = a->sizes.key_dim, last = t->length - 1;
    times_state(*t, a->d_o, a->h, (real)a->sizes.scale, a->dq);
    times_state(*t, a->u, a->dh, 1, a->dk);
    times_state(*t, a->du, a->h, -1, a->dw);
    Panel dq = part_of(t, a->dq, width), dk = part_of(t, a->dk, width),
          dg = part_of(t, a->dg, width);
    real *decay = new_panel(t, 1, width).data, *sum = new_panel(t, 1, width).data;
    decay_between(t, a->g, -1, last, decay);
    for (int64_t c = 0; c < width; c++)
        sum[c] = decay[c] *
                 dot(line(state_of(t, a->h), c), line(state_of(t, a->dh), c), a->sizes.value_dim);
    for (int64_t j = 0; j <= last; j++) {
        put_row(line(dg, j), sum, width, false);
        decay_between(t, a->g, j, last, decay);
        decay_and_sum(line(dk, j), decay, line(key_part_of(t, a->k), j), sum, width);
    }
    zero_row(sum, width);
    for (int64_t i = last; i >= 0; i--) {
        decay_between(t, a->g, -1, i, decay);
        decay_and_sum(line(dq, i), decay, line(key_part_of(t, a->q), i), sum, width);
        put_row(line(dg, i), sum, width, true);
    }
}

static void dqkwg(const void *arguments, fg_queue *queue) {
    for_each_task(arguments, queue, dqkwg_chunk);
}

const fg_kernel KERNEL_TABLE(delta_state)[] = {{"delta_scan", scan},
                                               {"delta_output", output},
                                               {"delta_output_backward", output_backward},
                                               {"kda_bwd_dqkwg", dqkwg},
                                               {0}};
