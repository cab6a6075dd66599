// What every CPU kernel starts from: the build's number type, its vectors, and rows of them.
#ifndef KERNELS_CPU_REAL_H
#define KERNELS_CPU_REAL_H

#include "kernels/kernels.h"
#include <math.h>
#include <omp.h>
#include <string.h>

#ifdef BUILD_F64
typedef double real;
typedef int64_t real_bits;
#else
typedef float real;
typedef int32_t real_bits;
#endif

#if defined(__AVX512F__)
enum { VECTOR_BYTES = 64 };
#elif defined(__AVX2__)
enum { VECTOR_BYTES = 32 };
#else
enum { VECTOR_BYTES = 16 };
#endif

enum { LANES = VECTOR_BYTES / sizeof(real) };

// May be read from, and written to, any address of a real.
typedef real vector __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(real)), may_alias));

// Less work than this, in elements, is not worth waking other threads for.
enum { PARALLEL_WORK = 1 << 14 };

static inline int team_for(const fg_queue *queue, int64_t work) {
    return work < PARALLEL_WORK ? 1 : queue->threads;
}

// The calling thread's part of the queue's workspace.
static inline real *thread_workspace(const fg_queue *queue) {
    size_t share = queue->workspace_bytes / (size_t)queue->threads;
    return (real *)((char *)queue->workspace + share * (size_t)omp_get_thread_num());
}

static inline real *row_of(fg_rows rows, int64_t row) {
    return (real *)rows.data + row * rows.stride;
}

static inline real *optional_row(fg_rows rows, int64_t row) {
    return rows.data ? row_of(rows, row) : NULL;
}

// Reads the old value only if it is wanted: a fresh gradient may hold NaN.
static inline void put(real *to, real value, bool add) {
    *to = add ? *to + value : value;
}

static inline void put_row(real *to, const real *from, int64_t count, bool add) {
    if (!add) {
        memcpy(to, from, (size_t)count * sizeof *to);
        return;
    }
#pragma omp simd
    for (int64_t i = 0; i < count; i++) to[i] += from[i];
}

static inline void zero_row(real *row, int64_t count) {
    memset(row, 0, (size_t)count * sizeof *row);
}

// Rows `begin` to `end` of a destination, unless it is absent or to be added to.
static inline void zero_rows(fg_rows to, int64_t begin, int64_t end, int64_t width) {
    for (int64_t row = begin; to.data && !to.add && row < end; row++)
        zero_row(row_of(to, row), width);
}

// to = factor * from
static inline void scale_row(real *to, real factor, const real *from, int64_t count) {
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        *(vector *)(to + i) = factor * *(const vector *)(from + i);
    for (; i < count; i++) to[i] = factor * from[i];
}

// to += factor * from
static inline void add_scaled(real *to, real factor, const real *from, int64_t count) {
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        *(vector *)(to + i) += factor * *(const vector *)(from + i);
    for (; i < count; i++) to[i] += factor * from[i];
}

static inline real sum_lanes(vector v) {
    real sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int lane = 0; lane < LANES; lane++) sum += v[lane];
    return sum;
}

static inline real dot(const real *a, const real *b, int64_t count) {
    vector sums = {0};
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        sums += *(const vector *)(a + i) * *(const vector *)(b + i);
    real sum = sum_lanes(sums);
    for (; i < count; i++) sum += a[i] * b[i];
    return sum;
}

static inline uint64_t draw_number(fg_draw draw) {
    return draw.offset + (draw.base ? *draw.base : 0);
}

#endif
