// The first stage and the last: normalising q and k, summing the gates, and their gradients.
#include "delta.h"

static real unit_factor(const real *x, int64_t width) {
    return (real)(1 / sqrt(dot(x, x, width) + DELTA_L2_EPS));
}

static void normalise_heads(const DeltaSizes *s, const real *x, real *y) {
    for (int64_t head = 0; head < s->heads; head++, x += s->key_dim, y += s->key_dim) {
        zero_row(y, s->key_dim);
        add_scaled(y, unit_factor(x, s->key_dim), x, s->key_dim);
    }
}

static void prepare_chunk(const DeltaArgs *a, Chunk chunk) {
    int64_t width = a->sizes.value_heads * a->sizes.gate_dim;
    for (int64_t row = chunk.start; row < chunk.start + chunk.length; row++) {
        const real *g = row_of(a->given.g, row);
        real *sums = row_of(a->g, row);
#pragma omp simd
        for (int64_t i = 0; i < width; i++)
            sums[i] = g[i] < DELTA_LEAST_GATE ? (real)DELTA_LEAST_GATE : g[i];
        if (row > chunk.start) put_row(sums, row_of(a->g, row - 1), width, true);
        if (!a->normalise) continue;
        normalise_heads(&a->sizes, row_of(a->given.q, row), row_of(a->q, row));
        normalise_heads(&a->sizes, row_of(a->given.k, row), row_of(a->k, row));
    }
}

static void zero_spare_rows(const DeltaSizes *s, fg_rows rows, int64_t width) {
    for (int64_t row = used_rows(&s->chunking); rows.data && !rows.add && row < s->chunking.rows;
         row++)
        zero_row(row_of(rows, row), width);
}

static void inputs(const void *arguments, fg_queue *queue) {
    const DeltaArgs *a = arguments;
    const DeltaSizes *s = &a->sizes;
#pragma omp parallel for schedule(dynamic, 4) num_threads(delta_team(s, queue))
    for (int64_t chunk = 0; chunk < s->chunking.capacity; chunk++)
        prepare_chunk(a, s->chunking.chunks[chunk]);
    zero_spare_rows(s, a->o, s->value_heads * s->value_dim);
}

// Sums each key head's value heads, and goes back through y = x f: dx = f (dy - x f^2 (x . dy)).
static void gather_heads(const DeltaArgs *a, int64_t row, fg_rows given, fg_rows by_value_head,
                         fg_rows to) {
    const DeltaSizes *s = &a->sizes;
    int64_t width = s->key_dim, group = s->value_heads / s->heads;
    for (int64_t head = 0; to.data && head < s->heads; head++) {
        const real *x = row_of(given, row) + head * width;
        real *dy = row_of(by_value_head, row) + head * group * width,
             *dx = row_of(to, row) + head * width;
        for (int64_t other = 1; other < group; other++)
            put_row(dy, dy + other * width, width, true);
        real factor = a->normalise ? unit_factor(x, width) : 1;
        if (a->normalise) add_scaled(dy, -factor * factor * dot(x, dy, width), x, width);
#pragma omp simd
        for (int64_t c = 0; c < width; c++) put(&dx[c], factor * dy[c], to.add);
    }
}

static void gather_gates(const DeltaArgs *a, int64_t row) {
    const DeltaSizes *s = &a->sizes;
    const real *by_channel = row_of(a->dg, row);
    real *dg = row_of(a->gradients.g, row);
    if (s->gate_dim == s->key_dim) {
        put_row(dg, by_channel, s->value_heads * s->key_dim, a->gradients.g.add);
        return;
    }
    for (int64_t head = 0; head < s->value_heads; head++) {
        real sum = 0;
#pragma omp simd reduction(+ : sum)
        for (int64_t c = 0; c < s->key_dim; c++) sum += by_channel[head * s->key_dim + c];
        put(&dg[head], sum, a->gradients.g.add);
    }
}

static void inputs_backward(const void *arguments, fg_queue *queue) {
    const DeltaArgs *a = arguments;
    const DeltaSizes *s = &a->sizes;
    const DeltaInputs *to = &a->gradients;
#pragma omp parallel for schedule(static) num_threads(delta_team(s, queue))
    for (int64_t row = 0; row < used_rows(&s->chunking); row++) {
        gather_heads(a, row, a->given.q, a->dq, to->q);
        gather_heads(a, row, a->given.k, a->dk, to->k);
        if (to->g.data) gather_gates(a, row);
    }
    zero_spare_rows(s, to->q, s->heads * s->key_dim);
    zero_spare_rows(s, to->k, s->heads * s->key_dim);
    zero_spare_rows(s, to->v, s->value_heads * s->value_dim);
    zero_spare_rows(s, to->g, s->value_heads * s->gate_dim);
    zero_spare_rows(s, to->beta, s->value_heads);
}

const fg_kernel KERNEL_TABLE(delta_inputs)[] = {
    {"delta_inputs", inputs}, {"delta_inputs_backward", inputs_backward}, {0}};
