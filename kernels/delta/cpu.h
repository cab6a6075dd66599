// The delta rule as the CPU runs it. A thread scans one head of one sequence, and takes each chunk
// through every stage while it is in the cache. With the state h at hand there is no need for
// delta.h's T and w: the same system is solved for u by substitution, a token at a time. With
// k_in = k exp(G), and e the error of the value that the state predicts for a token's key,
//
//   forward    o = q_in h + P u                                                              (6.25)
//              e = k_in h + M u - v,  u = -beta e
//              h <- exp(G_end) h + k_out^T u
//   backward   du = k_out dh + P^T d_o + M^T de,  de = -beta du,  dv = -de (6.26)
//              d_beta = -du . e
//              dP = d_o u^T,  dM = de u^T,  and dqkwg as in delta.h, with -de in place of du
//              dh <- exp(G_end) dh + q_in^T d_o + k_in^T de
//
// o and e have the same form. So q and k, P and M, o and e, and their gradients are each stacked
// in one matrix, and one GEMM serves both halves.
#ifndef KERNELS_DELTA_CPU_H
#define KERNELS_DELTA_CPU_H

#include "delta.h"

enum { DELTA_CPU_CHUNK = 32 };

// `delta_cpu_forward` and `delta_cpu_backward`.
typedef struct {
    DeltaCall call;
    fg_rows space;   // a row of delta_space() for each thread
    fg_rows p, m, e; // kept for backward, as is h; absent if there will be none
    void *h;
    Chunking outputs;    // of the intermediate states; a multiple of the size of the call's chunks
    void *output_states; // optional
} DeltaCpuArgs;

KERNEL(delta_cpu_forward, DeltaCpuArgs);
KERNEL(delta_cpu_backward, DeltaCpuArgs);

// A state, and the panels that the CPU's kernels hold at once; none is larger than a chunk's rows
// by the longest side, each padded to the widest vector.
static inline int64_t delta_space(const DeltaSizes *s) {
    enum { MOST_PANELS = 24, MOST_LANES = 16 };
    int64_t rows = round_up(s->chunking.size, MOST_LANES);
    int64_t side = round_up(larger(rows, larger(s->key_dim, s->value_dim)), MOST_LANES);
    return (s->key_dim + MOST_PANELS * rows) * side;
}

#endif
