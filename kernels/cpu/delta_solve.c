// The triangular system of a chunk, which turns its tokens' successive corrections into w and u.
#include "delta.h"

enum { SIZE = DELTA_CPU_CHUNK };

static real beta_of(const DeltaArgs *a, const Task *t, int64_t token) {
    return *line(part_of(t, a->given.beta, 1), token);
}

// By substitution. A power series of beta M would overflow when one key repeats.
static Panel invert(const DeltaArgs *a, const Task *t) {
    Panel inverse = part_of(t, a->inverse, SIZE), m = part_of(t, a->m, SIZE);
    for (int64_t i = 0; i < t->length; i++) {
        real row[SIZE] = {0}, beta = beta_of(a, t, i);
        for (int64_t j = 0; j < i; j++)
            add_scaled(row, -beta * line(m, i)[j], line(inverse, j), SIZE);
        row[i] = 1;
        put_row(line(inverse, i), row, SIZE, false);
    }
    return inverse;
}

// Writes q_in and k_out, and returns -beta k exp(G).
static Panel decay_keys(const DeltaArgs *a, Task *t) {
    int64_t width = a->sizes.key_dim;
    Panel erased = new_panel(t, t->length, width);
    real *since_start = new_panel(t, 1, width).data, *until_end = new_panel(t, 1, width).data;
    for (int64_t i = 0; i < t->length; i++) {
        const real *q = line(key_part_of(t, a->q), i), *k = line(key_part_of(t, a->k), i);
        real *q_in = line(part_of(t, a->q_in, width), i),
             *k_out = line(part_of(t, a->k_out, width), i);
        real *row = line(erased, i), beta = beta_of(a, t, i), scale = (real)a->sizes.scale;
        decay_between(t, a->g, -1, i, since_start);
        decay_between(t, a->g, i, t->length - 1, until_end);
#pragma omp simd
        for (int64_t c = 0; c < width; c++) {
            q_in[c] = scale * q[c] * since_start[c];
            k_out[c] = k[c] * until_end[c];
            row[c] = -beta * k[c] * since_start[c];
        }
    }
    return erased;
}

static void solve_chunk(const void *arguments, Task *t) {
    const DeltaArgs *a = arguments;
    int64_t length = t->length, key_dim = a->sizes.key_dim, value_dim = a->sizes.value_dim;
    Factor inverse = as_is(invert(a, t));
    Panel minus_w = product(t, inverse, as_is(decay_keys(a, t)), key_dim, length);
    store_panel(part_of(t, a->minus_w, key_dim), minus_w, length, key_dim);
    Panel written = zero_panel(t, length, value_dim), v = part_of(t, a->given.v, value_dim);
    for (int64_t i = 0; i < length; i++)
        add_scaled(line(written, i), beta_of(a, t, i), line(v, i), value_dim);
    Panel u = product(t, inverse, as_is(written), value_dim, length);
    store_panel(part_of(t, a->u, value_dim), u, length, value_dim);
}

static void solve(const void *arguments, fg_queue *queue) {
    for_each_task(arguments, queue, solve_chunk);
}

// Each of these three turns a row into its gradient, and returns its part of d_beta.

static real value_row(const DeltaArgs *a, const Task *t, int64_t i, const real *r) {
    int64_t width = a->sizes.value_dim;
    fg_rows to = a->gradients.v;
    if (to.data && !to.add) zero_row(line(part_of(t, to, width), i), width);
    if (to.data) add_scaled(line(part_of(t, to, width), i), beta_of(a, t, i), r, width);
    return dot(r, line(part_of(t, a->given.v, width), i), width);
}

static real key_row(const DeltaArgs *a, const Task *t, int64_t i, real *z) {
    int64_t width = a->sizes.key_dim;
    real *dw = line(part_of(t, a->dw, width), i), beta = beta_of(a, t, i);
    decay_between(t, a->g, -1, i, dw);
#pragma omp simd
    for (int64_t c = 0; c < width; c++) {
        z[c] *= dw[c];
        dw[c] = beta * z[c];
    }
    return dot(z, line(key_part_of(t, a->k), i), width);
}

static real system_row(const DeltaArgs *a, const Task *t, int64_t i, const real *r_dot_u) {
    real *m = line(part_of(t, a->m, SIZE), i), beta = beta_of(a, t, i),
         d_beta = -dot(r_dot_u, m, i);
    for (int64_t j = 0; j < i; j++) m[j] = -beta * r_dot_u[j];
    return d_beta;
}

static void solve_chunk_backward(const void *arguments, Task *t) {
    const DeltaArgs *a = arguments;
    int64_t length = t->length, key_dim = a->sizes.key_dim, value_dim = a->sizes.value_dim;
    Factor inverse = across(part_of(t, a->inverse, SIZE));
    Panel r = product(t, inverse, as_is(part_of(t, a->du, value_dim)), value_dim, length);
    Panel z = product(t, inverse, as_is(part_of(t, a->dw, key_dim)), key_dim, length);
    Panel r_dot_u = product(t, as_is(r), across(part_of(t, a->u, value_dim)), length, value_dim);
    fg_rows to = a->gradients.beta;
    for (int64_t i = 0; i < length; i++) {
        real d_beta = value_row(a, t, i, line(r, i)) + key_row(a, t, i, line(z, i)) +
                      system_row(a, t, i, line(r_dot_u, i));
        if (to.data) put(line(part_of(t, to, 1), i), d_beta, to.add);
    }
}

static void solve_backward(const void *arguments, fg_queue *queue) {
    for_each_task(arguments, queue, solve_chunk_backward);
}

const fg_kernel KERNEL_TABLE(delta_solve)[] = {
    {"delta_solve", solve}, {"delta_solve_backward", solve_backward}, {0}};
