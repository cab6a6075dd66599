// The decayed products within a chunk, P and M. One gate for a head factors out of the sum over
// channels, which leaves plain matrix products. A gate for each channel does not; there the decay
// between two tokens is built up as a product of single steps, none of which exceeds 1.
#include "delta.h"

enum { SIZE = DELTA_CPU_CHUNK, VECTORS = SIZE / LANES };

// Multiplies entry (i, j) of both by exp(G_i - G_j) below the diagonal, and zeroes the others.
static void decay_pairs(const Task *t, fg_rows g, Panel first, Panel second) {
    Panel gates = part_of(t, g, 1);
    real sums[SIZE] = {0};
    for (int64_t i = 0; i < t->length; i++) sums[i] = *line(gates, i);
    for (int i = 0; i < t->length; i++) {
        real *one = line(first, i), *other = line(second, i);
#pragma omp simd
        for (int j = 0; j < SIZE; j++) {
            real decay = exponential(sums[i] - sums[j]);
            one[j] = j < i ? one[j] * decay : 0;
            other[j] = j < i ? other[j] * decay : 0;
        }
    }
}

static void score_by_head(const DeltaArgs *a, Task *t, Panel p, Panel m) {
    int64_t key_dim = a->sizes.key_dim;
    Panel k = key_part_of(t, a->k), k_across = new_panel(t, key_dim, SIZE);
    pack(k_across, across(k), key_dim, t->length);
    multiply(p, as_is(key_part_of(t, a->q)), k_across, t->length, t->length, key_dim, false);
    multiply(m, as_is(k), k_across, t->length, t->length, key_dim, false);
    decay_pairs(t, a->g, p, m);
}

// Column j of `earlier` is k_j, decayed up to the token in hand.
static void score_by_channel(const DeltaArgs *a, Task *t, Panel p, Panel m) {
    int64_t key_dim = a->sizes.key_dim;
    Panel earlier = zero_panel(t, key_dim, SIZE);
    real *step = new_panel(t, 1, key_dim).data;
    for (int64_t i = 0; i < t->length; i++) {
        const real *q = line(key_part_of(t, a->q), i), *k = line(key_part_of(t, a->k), i);
        vector with_q[VECTORS] = {0}, with_k[VECTORS] = {0};
        decay_between(t, a->g, i - 1, i, step);
        for (int64_t c = 0; c < key_dim; c++) {
            vector *keys = (vector *)line(earlier, c);
            real decay = step[c], q_c = q[c], k_c = k[c];
#pragma GCC unroll 16
            for (int v = 0; v < VECTORS; v++) {
                vector decayed = keys[v] * decay;
                keys[v] = decayed;
                with_q[v] += q_c * decayed;
                with_k[v] += k_c * decayed;
            }
            line(earlier, c)[i] = k_c;
        }
        memcpy(line(p, i), with_q, sizeof with_q);
        memcpy(line(m, i), with_k, sizeof with_k);
    }
}

static void score(const void *arguments, Task *t) {
    const DeltaArgs *a = arguments;
    Panel p = zero_panel(t, t->length, SIZE), m = zero_panel(t, t->length, SIZE);
    (a->sizes.gate_dim == 1 ? score_by_head : score_by_channel)(a, t, p, m);
    for (int64_t i = 0; i < t->length; i++) {
        line(p, i)[i] =
            dot(line(key_part_of(t, a->q), i), line(key_part_of(t, a->k), i), a->sizes.key_dim);
        for (int j = 0; j < SIZE; j++) line(p, i)[j] *= (real)a->sizes.scale;
    }
    store_panel(part_of(t, a->p, SIZE), p, t->length, SIZE);
    store_panel(part_of(t, a->m, SIZE), m, t->length, SIZE);
}

static void scores(const void *arguments, fg_queue *queue) {
    for_each_task(arguments, queue, score);
}

// What pairs of different tokens give to dq, and to dk of their later and their earlier token.
typedef struct {
    Panel dq, later, earlier;
} PairGradients;

static Panel packed(Task *t, Panel part, int64_t width) {
    Panel panel = new_panel(t, t->length, width);
    pack(panel, as_is(part), t->length, width);
    return panel;
}

static void pairs_by_head(const DeltaArgs *a, Task *t, PairGradients to) {
    int64_t length = t->length, key_dim = a->sizes.key_dim;
    Factor q = as_is(key_part_of(t, a->q)), k = as_is(key_part_of(t, a->k));
    Panel dp = packed(t, part_of(t, a->p, SIZE), SIZE),
          dm = packed(t, part_of(t, a->m, SIZE), SIZE);
    decay_pairs(t, a->g, dp, dm);
    add_product(t, to.dq, as_is(dp), k, length, key_dim, length);
    add_product(t, to.later, as_is(dm), k, length, key_dim, length);
    add_product(t, to.earlier, across(dp), q, length, key_dim, length);
    add_product(t, to.earlier, across(dm), k, length, key_dim, length);
}

static vector *vector_at(Panel panel, int64_t row, int64_t column) {
    return (vector *)(line(panel, row) + column);
}

static void pairs_by_channel(const DeltaArgs *a, Task *t, PairGradients to) {
    int64_t key_dim = a->sizes.key_dim;
    Panel q = packed(t, key_part_of(t, a->q), key_dim),
          k = packed(t, key_part_of(t, a->k), key_dim);
    Panel dp = part_of(t, a->p, SIZE), dm = part_of(t, a->m, SIZE),
          steps = zero_panel(t, t->length, key_dim);
    for (int64_t i = 1; i < t->length; i++) decay_between(t, a->g, i - 1, i, line(steps, i));
    for (int64_t c = 0; c < key_dim; c += LANES)
        for (int64_t i = 1; i < t->length; i++) {
            vector q_i = *vector_at(q, i, c), k_i = *vector_at(k, i, c),
                   decay = *vector_at(steps, i, c);
            vector dq = {0}, later = {0};
            for (int64_t j = i - 1; j >= 0; j--) {
                real dp_ij = line(dp, i)[j], dm_ij = line(dm, i)[j];
                vector k_j = *vector_at(k, j, c) * decay;
                dq += dp_ij * k_j;
                later += dm_ij * k_j;
                *vector_at(to.earlier, j, c) += (dp_ij * q_i + dm_ij * k_i) * decay;
                decay *= *vector_at(steps, j, c);
            }
            *vector_at(to.dq, i, c) = dq;
            *vector_at(to.later, i, c) = later;
        }
}

// A gate is in the sums of its own token and all later ones, so dg is dG summed from the end.
static void score_backward(const void *arguments, Task *t) {
    const DeltaArgs *a = arguments;
    int64_t width = a->sizes.key_dim;
    PairGradients pairs = {zero_panel(t, t->length, width), zero_panel(t, t->length, width),
                           zero_panel(t, t->length, width)};
    (a->sizes.gate_dim == 1 ? pairs_by_head : pairs_by_channel)(a, t, pairs);
    real *tail = zero_panel(t, 1, width).data;
    for (int64_t i = t->length - 1; i >= 0; i--) {
        const real *q = line(key_part_of(t, a->q), i), *k = line(key_part_of(t, a->k), i);
        const real *from_w = line(part_of(t, a->dw, width), i), *from_p = line(pairs.dq, i);
        const real *as_later = line(pairs.later, i), *as_earlier = line(pairs.earlier, i);
        real *dq = line(part_of(t, a->dq, width), i), *dk = line(part_of(t, a->dk, width), i);
        real *dg = line(part_of(t, a->dg, width), i), dp_ii = line(part_of(t, a->p, SIZE), i)[i];
#pragma omp simd
        for (int64_t c = 0; c < width; c++) {
            real later = as_later[c] + from_w[c];
            tail[c] += q[c] * from_p[c] + k[c] * (later - as_earlier[c]);
            dq[c] += from_p[c] + dp_ii * k[c];
            dk[c] += later + as_earlier[c] + dp_ii * q[c];
            dg[c] += tail[c];
        }
    }
}

static void scores_backward(const void *arguments, fg_queue *queue) {
    for_each_task(arguments, queue, score_backward);
}

const fg_kernel KERNEL_TABLE(delta_scores)[] = {
    {"delta_scores", scores}, {"delta_scores_backward", scores_backward}, {0}};
