// The delta rule on tensor cores, in 16 bits: two kernels each way, on chunks of 64. The numbers
// are the equations of docs/derivations/kda.md, and the names are delta.h's. One matrix N stands
// for the inverse, and does the same work in both directions:
//
//   prepare     P and M,  N = (I + M beta)^-1 M,  and q_in, k_in, k_out                      (6.27)
//   scan        x = v - k_in h,  y = x - N beta x,  u = beta y                               (6.28)
//               o = q_in h + P u,  then  h <- exp(G_end) h + k_out^T u
//   scan back   du = k_out dh + P^T d_o,  r = du - N^T beta du                               (6.28)
//               dh <- exp(G_end) dh + q_in^T d_o - k_in^T beta r
//   gradients   dv = beta r; dq, dk, dg and d_beta, from d_o, y, r, h and dh                (6.26)
#ifndef KERNELS_DELTA_TILED_H
#define KERNELS_DELTA_TILED_H

#include "delta.h"

// A head's values are taken in slabs, whose states do not depend on each other.
enum { DELTA_SLAB = 64, DELTA_TILED_MAX_KEY = 256 };

// Keys longer than this need Hopper's shared memory, and their sequences are not cut into parts.
enum { DELTA_SMALL_KEY = 128 };

// Heads are multiples of 8 wide. In shared memory and registers, zeros pad them to these sizes.
SHARED int padded_keys(const DeltaSizes *s) {
    return s->key_dim <= 64 ? 64 : s->key_dim <= 128 ? 128 : 256;
}

SHARED int padded_values(const DeltaSizes *s) {
    return (int)round_up(s->value_dim, DELTA_SLAB);
}

// For each chunk and value head. Whatever multiplies a whole row is kept here and not applied to
// the row; so under one gate for each head, q_in, k_in and k_out need no memory: they are q, k and
// k.
typedef struct {
    float q_in[DELTA_MAX_CHUNK], k_in[DELTA_MAX_CHUNK], k_out[DELTA_MAX_CHUNK];
    float beta[DELTA_MAX_CHUNK];
    float q_unit[DELTA_MAX_CHUNK], k_unit[DELTA_MAX_CHUNK]; // f of (6.24), or 1
    union {
        float gate[DELTA_MAX_CHUNK];      // G, if the head has one gate
        float decay[DELTA_TILED_MAX_KEY]; // or else exp(G_end)
    };
} DeltaFactors;

// Device memory has only the part of each that is in use.
SHARED int factor_bytes(const DeltaSizes *s) {
    int gates = s->gate_dim > 1 ? padded_keys(s) : DELTA_MAX_CHUNK;
    return (int)(offsetof(DeltaFactors, gate) + gates * sizeof(float));
}

// `delta_tiled_prepare`, `delta_tiled_scan`, `delta_tiled_scan_backward` and
// `delta_tiled_gradients`.
typedef struct {
    DeltaCall call;
    char *factors;             // [chunks, value_heads, factor_bytes]
    fg_rows q_in, k_in, k_out; // but for their factors; absent if a head has one gate
    fg_rows pn;                // P, and above its diagonal N^T; a chunk wide for each value head
    fg_rows n_low;             // what rounding took from N, in pn's shape but not transposed
    fg_rows y, r;              // y and h are absent if there will be no backward; r may be dv
    fg_rows h, dh;             // transposed: [chunks * value_heads * value_dim, key_dim]
    fg_rows a_terms;           // for KDA's raw gates: each chunk's part of a_log's gradient
    fg_rows bias_terms;        // and of dt_bias's. Both are wide, or both absent
    // Too few sequences to fill the GPU are each cut into parts. A part's effect on the state that
    // enters it is affine, so a first scan finds each part's matrix and offset. Those give the
    // state between parts, from which a second scan starts.
    int64_t parts;
    float *summaries; // [sequences, value_heads, parts - 1, values + keys, keys], padded
} DeltaTiledArgs;

KERNEL(delta_tiled_gradients, DeltaTiledArgs);
KERNEL(delta_tiled_prepare, DeltaTiledArgs);
KERNEL(delta_tiled_scan, DeltaTiledArgs);
KERNEL(delta_tiled_scan_backward, DeltaTiledArgs);

#endif
