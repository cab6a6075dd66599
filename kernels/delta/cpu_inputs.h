// Into a chunk and out of it: normalising q and k, turning gates into decays, and their gradients.
#ifndef KERNELS_DELTA_CPU_INPUTS_H
#define KERNELS_DELTA_CPU_INPUTS_H

#include "cpu_chunk.h"
#include "gate_formula.h"

static real unit_factor(const DeltaCall *a, const real *x) {
    return a->normalise ? (real)(1 / sqrt(dot(x, x, a->sizes.key_dim) + DELTA_L2_EPS)) : 1;
}

static Panel load_keys(const DeltaCall *a, Task *t, fg_rows given, real scale) {
    Panel keys = key_panel(t);
    int64_t width = a->sizes.key_dim;
    for (int64_t i = 0; i < t->length; i++) {
        const real *x = line(key_part_of(t, given), i);
        real factor = scale * unit_factor(a, x);
        for (int64_t c = 0; c < width; c += LANES)
            *vector_at(keys, i, c) = factor * load_vector(x, c, width);
    }
    return keys;
}

static void exponentiate(real *x, int64_t count) {
#pragma omp simd
    for (int64_t i = 0; i < count; i++) x[i] = exponential(x[i]);
}

// A gate for each channel, though they may all be the head's one.
static Panel load_gates(Task *t, fg_rows given) {
    Panel g = part_of(t, given, t->sizes->gate_dim);
    if (t->sizes->gate_dim > 1) return packed(t, g, t->sizes->gate_dim);
    Panel gates = key_panel(t);
    for (int64_t i = 0; i < t->length; i++)
        for (int64_t c = 0; c < gates.stride; c += LANES)
            *vector_at(gates, i, c) = *line(g, i) + (vector){0};
    return gates;
}

// The whole chunk's decay acts on the state again and again, and a product of gentle steps would
// let their rounding pile up. So that one comes from the sum of the gates.
static void load_decays(Task *t, fg_rows given) {
    int64_t last = t->length - 1;
    t->step = load_gates(t, given);
    t->since_start = key_panel(t);
    t->until_end = key_panel(t);
    real *whole = line(t->since_start, last);
    zero_row(whole, t->step.stride);
    for (int64_t i = 0; i <= last; i++) put_row(whole, line(t->step, i), t->step.stride, true);
    exponentiate(whole, t->step.stride);
    exponentiate(t->step.data, t->length * t->step.stride);
    for (int64_t c = 0; c < t->step.stride; c += LANES) {
        vector since = 1 + (vector){0}, until = since;
        *vector_at(t->until_end, last, c) = until;
        for (int64_t i = 0, j = last; j > 0; i++, j--) {
            *vector_at(t->since_start, i, c) = since *= *vector_at(t->step, i, c);
            *vector_at(t->until_end, j - 1, c) = until *= *vector_at(t->step, j, c);
        }
    }
}

static Panel load_beta(const DeltaInputs *given, Task *t) {
    Panel beta = {new_panel(t, 1, t->length).data, 1};
    for (int64_t i = 0; i < t->length; i++)
        beta.data[i] = step_size(given->beta_limit, *line(part_of(t, given->beta, 1), i));
    return beta;
}

static void load_chunk(const DeltaCall *a, Task *t) {
    const DeltaSizes *s = &a->sizes;
    prefetch(key_part_of(t, a->given.q), t->length, s->key_dim);
    prefetch(key_part_of(t, a->given.k), t->length, s->key_dim);
    prefetch(part_of(t, a->given.g, s->gate_dim), t->length, s->gate_dim);
    prefetch(part_of(t, a->o, s->value_dim), t->length, s->value_dim);
    t->q = load_keys(a, t, a->given.q, (real)a->sizes.scale);
    t->k = load_keys(a, t, a->given.k, 1);
    t->beta = load_beta(&a->given, t);
    load_decays(t, a->given.g);
}

// Equation (6.24), back through y = scale x f: dx = scale f (dy - x f^2 (x . dy)). A key head's
// first value head writes its gradient, and the others add to it.
static void store_key_gradient(const DeltaCall *a, const Task *t, fg_rows given, real scale,
                               Panel d, fg_rows to) {
    int64_t width = a->sizes.key_dim;
    bool add = to.add || t->head % (a->sizes.value_heads / a->sizes.heads) > 0;
    for (int64_t i = 0; to.data && i < t->length; i++) {
        const real *x = line(key_part_of(t, given), i);
        real *dy = line(d, i), *dx = line(key_part_of(t, to), i), factor = unit_factor(a, x);
        if (a->normalise) add_scaled(dy, -factor * factor * dot(x, dy, width), x, width);
        put_scaled(dx, scale * factor, dy, width, add);
    }
}

static void store_gate_gradient(const Task *t, Panel dg, fg_rows to) {
    int64_t gate_dim = t->sizes->gate_dim;
    for (int64_t i = 0; to.data && i < t->length; i++) {
        real sum = gate_dim == 1 ? sum_row(line(dg, i), dg.stride) : 0;
        put_row(line(part_of(t, to, gate_dim), i), gate_dim == 1 ? &sum : line(dg, i), gate_dim,
                to.add);
    }
}

// `states` is one row, of all heads.
static void load_state(const DeltaSizes *s, Panel to, const real *states, int64_t head) {
    Factor from = {states + state_offset(s, 0, head), s->v_first ? s->key_dim : s->value_dim, 1};
    pack(to, s->v_first ? transposed(from) : from, s->key_dim, s->value_dim);
}

static void store_state(const DeltaSizes *s, real *states, int64_t head, Panel from, bool add) {
    real *to = states + state_offset(s, 0, head);
    if (!s->v_first) unpack((Panel){to, s->value_dim}, from, s->key_dim, s->value_dim, add);
    for (int64_t value = 0; s->v_first && value < s->value_dim; value++)
        for (int64_t c = 0; c < s->key_dim; c++) put(to++, line(from, c)[value], add);
}

#endif
