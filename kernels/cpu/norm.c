#include "kernels/norm.h"
#include "real.h"

// Entry i of an optional vector. The compiler lifts the test out of each loop.
static inline real entry_or(const real *optional, int64_t i, real otherwise) {
    return optional ? optional[i] : otherwise;
}

static real terms_per_mean(const NormArgs *a) {
    return a->kind == NORM_L2 ? 1 : (real)a->width;
}

// Two passes: E[x^2] - E[x]^2 would lose a small variance beside a large mean.
static void measure_row(const NormArgs *a, const real *x, real *statistics) {
    real sum = 0, squares = 0;
    if (a->kind == NORM_LAYER) {
#pragma omp simd reduction(+ : sum)
        for (int64_t i = 0; i < a->width; i++) sum += x[i];
    }
    real mean = sum / (real)a->width;
#pragma omp simd reduction(+ : squares)
    for (int64_t i = 0; i < a->width; i++) squares += (x[i] - mean) * (x[i] - mean);
    statistics[0] = mean;
    statistics[1] = (real)(1 / sqrt(squares / terms_per_mean(a) + a->eps));
}

static void normalise_row(const NormArgs *a, int64_t row) {
    const real *x = row_of(a->x, row), *gate = optional_row(a->gate, row);
    const real *weight = a->weight, *bias = a->bias;
    real *y = row_of(a->y, row), *statistics = (real *)a->statistics + 2 * row;
    measure_row(a, x, statistics);
    real mean = statistics[0], factor = statistics[1];
#pragma omp simd
    for (int64_t i = 0; i < a->width; i++)
        y[i] = ((x[i] - mean) * factor * entry_or(weight, i, 1) + entry_or(bias, i, 0)) *
               entry_or(gate, i, 1);
}

static void norm_forward(const void *arguments, fg_queue *queue) {
    const NormArgs *a = arguments;
#pragma omp parallel for schedule(static) num_threads(team_for(queue, a->rows * a->width))
    for (int64_t row = 0; row < a->rows; row++) normalise_row(a, row);
}

typedef struct {
    const real *x, *dy, *gate, *weight, *bias;
    real mean, factor;
    int64_t width;
} Row;

static Row row_at(const NormBackwardArgs *b, int64_t row) {
    const NormArgs *a = &b->forward;
    const real *statistics = (const real *)a->statistics + 2 * row;
    return (Row){row_of(a->x, row),
                 row_of(b->dy, row),
                 optional_row(a->gate, row),
                 a->weight,
                 a->bias,
                 statistics[0],
                 statistics[1],
                 a->width};
}

static inline real normalised(Row r, int64_t i) {
    return (r.x[i] - r.mean) * r.factor;
}

// The gradient of weight * normalised + bias.
static inline real d_affine(Row r, int64_t i) {
    return r.dy[i] * entry_or(r.gate, i, 1);
}

static void write_dx(const NormArgs *a, Row r, real *dx, bool add) {
    real sum = 0, along = 0;
#pragma omp simd reduction(+ : sum, along)
    for (int64_t i = 0; i < r.width; i++) {
        real g = d_affine(r, i) * entry_or(r.weight, i, 1);
        sum += g;
        along += g * normalised(r, i);
    }
    real shift = a->kind == NORM_LAYER ? sum / (real)r.width : 0, turn = along / terms_per_mean(a);
#pragma omp simd
    for (int64_t i = 0; i < r.width; i++) {
        real g = d_affine(r, i) * entry_or(r.weight, i, 1);
        put(&dx[i], r.factor * (g - shift - normalised(r, i) * turn), add);
    }
}

static void write_d_gate(Row r, real *d_gate, bool add) {
#pragma omp simd
    for (int64_t i = 0; i < r.width; i++) {
        real affine = normalised(r, i) * entry_or(r.weight, i, 1) + entry_or(r.bias, i, 0);
        put(&d_gate[i], r.dy[i] * affine, add);
    }
}

static void add_to_partial(Row r, real *partial) {
#pragma omp simd
    for (int64_t i = 0; i < r.width; i++) {
        partial[i] += d_affine(r, i) * normalised(r, i);
        partial[r.width + i] += d_affine(r, i);
    }
}

static void norm_backward(const void *arguments, fg_queue *queue) {
    const NormBackwardArgs *b = arguments;
    const NormArgs *a = &b->forward;
    int64_t stretch = divide_up(a->rows, b->parts);
#pragma omp parallel for schedule(static) num_threads(team_for(queue, a->rows * a->width))
    for (int64_t part = 0; part < b->parts; part++) {
        real *partial = b->partials ? (real *)b->partials + part * 2 * a->width : NULL;
        if (partial) zero_row(partial, 2 * a->width);
        for (int64_t row = part * stretch; row < smaller((part + 1) * stretch, a->rows); row++) {
            Row r = row_at(b, row);
            if (b->dx.data) write_dx(a, r, row_of(b->dx, row), b->dx.add);
            if (b->d_gate.data) write_d_gate(r, row_of(b->d_gate, row), b->d_gate.add);
            if (partial) add_to_partial(r, partial);
        }
    }
}

const fg_kernel KERNEL_TABLE(norm)[] = {
    {"norm_forward", norm_forward}, {"norm_backward", norm_backward}, {0}};
