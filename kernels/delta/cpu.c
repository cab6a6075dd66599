// The scan over a sequence's chunks, in either direction. kernels/delta/cpu.h has the formulas.
#include "cpu_inputs.h"
#include "cpu_scores.h"
#include "kernels/common/cpu/subnormal.h"

// For each row i in turn: sums_i += the sum over j < i of m_ij solved_j; solved_i = -beta_i sums_i.
// Rows before the current tile go through one GEMM.
static void substitute(Panel sums, Factor m, Panel solved, Panel beta, int64_t rows,
                       int64_t width) {
    for (int64_t i = 0, first = 0; i < rows; i++) {
        if (i == first + TILE_ROWS) {
            first = i;
            multiply(panel_from(sums, i, 0), factor_from(m, i, 0), solved,
                     smaller(TILE_ROWS, rows - i), width, i, true);
        }
        real factor = -*line(beta, i);
        for (int64_t c = 0; c < width; c += LANES) {
            vector sum = *vector_at(sums, i, c);
            for (int64_t j = first; j < i; j++)
                sum += *factor_from(m, i, j).data * *vector_at(solved, j, c);
            *vector_at(sums, i, c) = sum;
            *vector_at(solved, i, c) = factor * sum;
        }
    }
}

// state = exp(G_end) state + keys^T values
static void advance(const Task *t, Panel state, Panel keys, Panel values, int64_t rows) {
    const real *decay = line(t->since_start, t->length - 1);
    for (int64_t c = 0; c < t->sizes->key_dim; c++)
        scale_row(line(state, c), decay[c], state.stride);
    multiply(state, across(keys), values, t->sizes->key_dim, t->sizes->value_dim, rows, true);
}

// q_in stacked on k_in.
static Panel readers_of(Task *t) {
    Panel readers = decayed(t, t->q, t->since_start);
    decayed(t, t->k, t->since_start);
    return readers;
}

static void forward_chunk(const DeltaCpuArgs *a, Task t, Panel h) {
    int64_t length = t.length, key_dim = t.sizes->key_dim, width = t.sizes->value_dim;
    Panel p = score(&t), m = lower_half(&t, p), readers = readers_of(&t);
    Panel o = new_panel(&t, 2 * length, width), e = lower_half(&t, o);
    Panel u = new_panel(&t, length, width), v = part_of(&t, a->call.given.v, width);
    prefetch(v, length, width);
    multiply(o, as_is(readers), h, 2 * length, width, key_dim, false);
    for (int64_t i = 0; i < length; i++) add_scaled(line(e, i), -1, line(v, i), width);
    substitute(e, as_is(m), u, t.beta, length, width);
    multiply(o, as_is(p), u, length, width, length, true);
    unpack(part_of(&t, a->call.o, width), o, length, width, false);
    if (a->h) {
        unpack(state_of(&t, a->h), h, key_dim, width, false);
        unpack(part_of(&t, a->e, width), e, length, width, false);
        unpack(part_of(&t, a->p, SIZE), p, length, SIZE, false);
        unpack(part_of(&t, a->m, SIZE), m, length, SIZE, false);
    }
    Panel k_out = decayed(&t, t.k, t.until_end);
    advance(&t, h, k_out, u, length);
}

static Panel upside_down(const Task *t, Panel panel) {
    return (Panel){line(panel, t->length - 1), -panel.stride};
}

// Fills in de, below d_o in `arriving`, and stores dv and d_beta. The system is M^T, which read
// from its last row and column back is a lower triangle again.
static void through_values(const DeltaCpuArgs *a, Task t, Panel arriving, Panel e, Panel dh) {
    int64_t length = t.length, width = t.sizes->value_dim;
    Panel du = new_panel(&t, length, width), de = lower_half(&t, arriving);
    Panel k_out = decayed(&t, t.k, t.until_end), m = upside_down(&t, part_of(&t, a->m, SIZE));
    multiply(du, as_is(k_out), dh, length, width, t.sizes->key_dim, false);
    multiply(du, across(part_of(&t, a->p, SIZE)), arriving, length, width, length, true);
    substitute(upside_down(&t, du), (Factor){m.data + length - 1, -1, m.stride},
               upside_down(&t, de), upside_down(&t, t.beta), length, width);
    fg_rows dv = a->call.gradients.v, d_beta = a->call.gradients.beta;
    for (int64_t i = 0; dv.data && i < length; i++)
        put_scaled(line(part_of(&t, dv, width), i), -1, line(de, i), width, dv.add);
    for (int64_t i = 0; d_beta.data && i < length; i++) {
        real slope = step_size_slope(a->call.given.beta_limit, t.beta.data[i]);
        put(line(part_of(&t, d_beta, 1), i), -slope * dot(line(du, i), line(e, i), width),
            d_beta.add);
    }
}

static void through_keys(const DeltaCpuArgs *a, Task t, Panel arriving, Panel e, Panel dh) {
    int64_t length = t.length, width = t.sizes->value_dim;
    Panel u = scaled_rows(&t, e, -1, t.beta);
    Panel u_across = packed_across(&t, u, length, width);
    Panel d_scores = new_panel(&t, 2 * length, SIZE);
    multiply(d_scores, as_is(arriving), u_across, 2 * length, length, width, false);
    StateGradients d = dqkwg(&t, arriving, u_across, state_of(&t, a->h), dh);
    score_backward(t, d_scores, d);
    store_key_gradient(&a->call, &t, a->call.given.q, (real)t.sizes->scale, d.dq,
                       a->call.gradients.q);
    store_key_gradient(&a->call, &t, a->call.given.k, 1, d.dk, a->call.gradients.k);
    store_gate_gradient(&t, d.dg, a->call.gradients.g);
}

static void backward_chunk(const DeltaCpuArgs *a, Task t, Panel dh) {
    int64_t width = t.sizes->value_dim;
    Panel e = packed(&t, part_of(&t, a->e, width), width);
    Panel arriving = new_panel(&t, 2 * t.length, width);
    pack(arriving, as_is(part_of(&t, a->call.o, width)), t.length, width);
    through_values(a, t, arriving, e, dh);
    if (a->call.gradients.q.data || a->call.gradients.k.data || a->call.gradients.g.data)
        through_keys(a, t, arriving, e, dh);
    Panel readers = readers_of(&t);
    advance(&t, dh, readers, arriving, 2 * t.length);
}

// If the state before chunk i of sequence n is one of the intermediate states.
static void output_state(const DeltaCpuArgs *a, int64_t n, int64_t i, int64_t head, Panel state) {
    const DeltaSizes *s = &a->call.sizes;
    if (!a->output_states || i * SIZE % a->outputs.size != 0) return;
    int64_t index = a->outputs.first[n] + i * SIZE / a->outputs.size;
    if (index < a->outputs.capacity)
        store_state(s, (real *)a->output_states + state_offset(s, index, 0), head, state, false);
}

static void scan(const DeltaCpuArgs *a, int64_t n, int64_t head, bool backward) {
    const DeltaSizes *s = &a->call.sizes;
    int64_t first = s->chunking.first[n], count = s->chunking.first[n + 1] - first;
    real *space = row_of(a->space, omp_get_thread_num());
    Panel state = take_zeros(&space, s->key_dim, s->value_dim);
    if (a->call.start.data) load_state(s, state, row_of(a->call.start, n), head);
    for (int64_t i = 0; i < count; i++) {
        Task t = task_at(s, first + (backward ? count - 1 - i : i), head, space);
        output_state(a, n, i, head, state);
        load_chunk(&a->call, &t);
        (backward ? backward_chunk : forward_chunk)(a, t, state);
    }
    if (a->call.end.data) store_state(s, row_of(a->call.end, n), head, state, a->call.end.add);
}

// Value heads that share a key head add to one gradient, so one thread takes them all.
static void scan_all(const DeltaCpuArgs *a, const fg_queue *queue, bool backward) {
    const DeltaSizes *s = &a->call.sizes;
    int64_t group = backward ? s->value_heads / s->heads : 1;
#pragma omp parallel num_threads(delta_team(s, queue))
    {
        unsigned mode = flush_subnormals();
#pragma omp for schedule(dynamic)
        for (int64_t first = 0; first < s->chunking.sequences * s->value_heads; first += group)
            for (int64_t index = first; index < first + group; index++)
                scan(a, index / s->value_heads, index % s->value_heads, backward);
        restore_subnormals(mode);
    }
}

static void forward(const DeltaCpuArgs *a, fg_queue *queue) {
    const DeltaSizes *s = &a->call.sizes;
    scan_all(a, queue, false);
    int64_t width = state_offset(s, 1, 0);
    if (a->output_states)
        zero_rows((fg_rows){a->output_states, width}, a->outputs.first[s->chunking.sequences],
                  a->outputs.capacity, width);
    zero_rows(a->call.o, used_rows(&s->chunking), s->chunking.rows, s->value_heads * s->value_dim);
}

static void backward(const DeltaCpuArgs *a, fg_queue *queue) {
    const DeltaSizes *s = &a->call.sizes;
    int64_t used = used_rows(&s->chunking), rows = s->chunking.rows;
    scan_all(a, queue, true);
    zero_rows(a->call.gradients.q, used, rows, s->heads * s->key_dim);
    zero_rows(a->call.gradients.k, used, rows, s->heads * s->key_dim);
    zero_rows(a->call.gradients.v, used, rows, s->value_heads * s->value_dim);
    zero_rows(a->call.gradients.g, used, rows, s->value_heads * s->gate_dim);
    zero_rows(a->call.gradients.beta, used, rows, s->value_heads);
}

DEFINE_KERNEL(delta_cpu_forward, forward)
DEFINE_KERNEL(delta_cpu_backward, backward)
