// The delta rule by chunks, for KDA (a gate for each channel) and the gated delta rule (one gate
// for each head). The numbers are the equations of docs/derivations/kda.md. For one chunk of one
// value head, with h the state that enters it, G_i the gates summed up to token i, and G_end all:
//
//   scores   P_ij = scale * sum over c of q_ic k_jc exp(G_ic - G_jc), for j <= i             (6.4)
//            M_ij =         sum over c of k_ic k_jc exp(G_ic - G_jc), for j <  i
//   solve    T = (I + beta M)^-1,  u = T (beta v),  w = T (beta k exp(G))                    (6.7)
//            q_in = scale q exp(G),  k_out = k exp(G_end - G)                                (6.5)
//   scan     u <- u - w h,  then  h <- exp(G_end) h + k_out^T u                              (6.8)
//   output   o = q_in h + P u                                                                (6.9)
//
// Only the scan goes from chunk to chunk. No exponent is ever positive, whatever the gates.
// Backward takes the stages in reverse. dh is the gradient of the state that leaves the chunk, and
// dP and dM are triangles like P and M.
//
//   output   dP = d_o u^T,  du = P^T d_o                                                     (6.12)
//   scan     du <- du + k_out dh,  then  dh <- exp(G_end) dh - w^T du + q_in^T d_o           (6.13)
//   dqkwg    what flows through h and dh: see DqkwgArgs
//   solve    r = T^T du,  z = (T^T dw) exp(G)                                                (6.18)
//            dv = beta r,  dM = -beta r u^T,  dk += beta z,  dG += k beta z                  (6.19)
//            d_beta_i = r_i . v_i + z_i . k_i - sum over j of (r_i . u_j) M_ij
//   scores   dP and dM into dq and dk. Each term adds itself times its q or k to dG where    (6.21)
//            that is the later token of its pair, and subtracts it where it is the earlier.  (6.22)
//
// General CUDA has a kernel for each stage. The CPU and Hopper fuse them: see cpu.h and tiled.h.
#ifndef KERNELS_DELTA_DELTA_H
#define KERNELS_DELTA_DELTA_H

#include "kernels/chunks/chunks.h"
#include "log_decay.h"

enum {
    DELTA_MAX_HEAD = 512,
    DELTA_MAX_CHUNK = 64, // and the GPU's size
};

#define DELTA_L2_EPS 1e-6

// Matrices have a row for each token, with the heads side by side.
typedef struct {
    Chunking chunking;
    int64_t heads, value_heads, key_dim, value_dim;
    int64_t gate_dim; // key_dim, or 1
    double scale;
    bool v_first; // the states that the op takes and gives are [value_dim, key_dim]
} DeltaSizes;

SHARED int64_t key_head_of(const DeltaSizes *s, int64_t value_head) {
    return value_head / (s->value_heads / s->heads);
}

// States are [chunks, value_heads, key_dim, value_dim].
SHARED int64_t state_offset(const DeltaSizes *s, int64_t chunk, int64_t head) {
    return (chunk * s->value_heads + head) * s->key_dim * s->value_dim;
}

// Where an entry lies in a row of the states that the op takes or gives; -1 for padding.
SHARED int64_t state_column(const DeltaSizes *s, int64_t head, int64_t channel, int64_t value) {
    if (channel >= s->key_dim || value >= s->value_dim) return -1;
    int64_t within = s->v_first ? value * s->key_dim + channel : channel * s->value_dim + value;
    return state_offset(s, 0, head) + within;
}

// The op's own tensors. Only the tiled and recurrent kernels take a gate that is not ready.
typedef struct {
    fg_rows q, k, v, g, beta;
    Gate gate;
    bool wide_beta;
    int beta_limit; // 1 or 2 if the step size is that times sigmoid(beta), and else 0
} DeltaInputs;

// Each is in its input's type, and may be absent.
typedef struct {
    fg_rows q, k, v, g, beta;
} DeltaGradients;

// One run of the op, forward or backward.
typedef struct {
    DeltaSizes sizes;
    bool normalise;
    DeltaInputs given;
    DeltaGradients gradients;
    fg_rows o;          // in backward, its gradient
    fg_rows start, end; // the initial and final state; in backward, their gradients swapped
} DeltaCall;

// "delta_STAGE" and "delta_STAGE_backward", for the stages inputs, scores, solve and output.
// Backward's results overwrite what they are the gradients of, where that is needed no more.
typedef struct {
    DeltaSizes sizes;
    bool normalise;
    DeltaInputs given;
    DeltaGradients gradients;
    fg_rows q, k;    // normalised, or else as given
    fg_rows g;       // G; wide
    fg_rows g_rest;  // G_end - G, summed from the end, so that steep earlier gates cost no digits
    fg_rows p, m;    // a chunk's size wide; m is wide. Then scale * dP, and dM
    fg_rows inverse; // T; in 16 bits, its high and its low part side by side
    fg_rows minus_w, q_in, k_out, u, o;
    void *h, *dh; // dh first holds q_in^T d_o
    fg_rows d_o, du;
    fg_rows dq, dk, dg; // for each value head and channel; wide
    fg_rows dw;         // then beta z
} DeltaArgs;

KERNEL(delta_inputs, DeltaArgs);
KERNEL(delta_inputs_backward, DeltaArgs);
KERNEL(delta_output, DeltaArgs);
KERNEL(delta_output_backward, DeltaArgs);
KERNEL(delta_scores, DeltaArgs);
KERNEL(delta_scores_backward, DeltaArgs);
KERNEL(delta_solve, DeltaArgs);
KERNEL(delta_solve_backward, DeltaArgs);

// `delta_scan`, in either direction. For each chunk in turn, with s the running state (wide):
//   values += read s;  slot = s;  s = exp(G_end) s + write^T values (+ the old slot, if reversed)
typedef struct {
    DeltaSizes sizes;
    fg_rows g, read, write, values;
    void *slots;
    fg_rows start, end; // [sequences, value_heads * key_dim * value_dim], wide; optional
    bool reversed;
} DeltaScanArgs;

KERNEL(delta_scan, DeltaScanArgs);

// `kda_bwd_dqkwg`, which is (6.14) to (6.16):
//   dq = scale (d_o h^T) exp(G),  dk = (u dh^T) exp(G_end - G),  dw = -du h^T
// Gate t lies inside exp(G_i) for i >= t, inside exp(G_end - G_j) for j < t, and always inside
// exp(G_end). So, with no term that has to cancel another,
//   dg_t = sum over i >= t of q_i dq_i + sum over j < t of k_j dk_j + exp(G_end) rowsum(h dh)
typedef struct {
    DeltaSizes sizes;
    fg_rows q, k, g, u, d_o, du;
    const void *h, *dh;
    fg_rows dq, dk, dw, dg; // for each value head and channel; all but dw are wide
    fg_rows space;          // on the CPU: see DeltaCpuArgs
    fg_rows g_rest;         // optional: see DeltaArgs
} DqkwgArgs;

KERNEL(kda_bwd_dqkwg, DqkwgArgs);
KERNEL(kda_bwd_dqkwg_hopper, DqkwgArgs);

#endif
