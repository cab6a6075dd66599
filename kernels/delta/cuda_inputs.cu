// The first stage and the last: normalising q and k, summing the gates, and their gradients.
#include "cuda_gates.cuh"

namespace {

__device__ float unit_factor(const real *x, int width) {
    float squares = 0;
    for (int c = lane(); c < width; c += WARP) squares += float(x[c]) * float(x[c]);
    return rsqrtf(warp_sum(squares) + float(DELTA_L2_EPS));
}

__device__ void normalise_heads(const DeltaSizes &s, fg_rows from, fg_rows to) {
    for_each_row(s.chunking.rows * s.heads, [&](int64_t index) {
        int64_t row = index / s.heads, column = index % s.heads * s.key_dim;
        const real *x = row_of(from, row) + column;
        float factor = unit_factor(x, s.key_dim);
        for (int c = lane(); c < s.key_dim; c += WARP)
            put(to, row, column + c, factor * float(x[c]));
    });
}

// Equation (6.2), from both ends of the chunk.
__device__ void sum_gates(const DeltaArgs &a, Chunk chunk, int64_t column) {
    float since_start = 0, until_end = 0;
#pragma unroll 8
    for (int64_t i = 0; i < chunk.length; i++) {
        int64_t early = chunk.start + i, late = chunk.start + chunk.length - 1 - i;
        since_start += __ldg(row_of<float>(a.given.g, early) + column);
        row_of<float>(a.g, early)[column] = since_start;
        row_of<float>(a.g_rest, late)[column] = until_end;
        until_end += __ldg(row_of<float>(a.given.g, late) + column);
    }
}

// That, and the forward half of (6.24).
__global__ void inputs_kernel(const __grid_constant__ DeltaArgs a) {
    const DeltaSizes &s = a.sizes;
    for_each_element(
        s.chunking.capacity, s.value_heads * s.gate_dim,
        [&](int64_t n, int64_t column) { sum_gates(a, s.chunking.chunks[n], column); });
    if (a.normalise) normalise_heads(s, a.given.q, a.q);
    if (a.normalise) normalise_heads(s, a.given.k, a.k);
    zero_spare_rows(s.chunking, a.o, s.value_heads * s.value_dim);
}

void inputs(const DeltaArgs &a, fg_queue *queue) {
    launch(inputs_kernel, a.sizes.chunking.rows * a.sizes.value_heads * WARP, queue, a);
}

// Sums each key head's value heads, and goes back through y = x f by (6.24):
// dx = f (dy - x f^2 (x . dy)).
__device__ void gather_heads(const DeltaArgs &a, fg_rows given, fg_rows by_value_head, fg_rows to) {
    const DeltaSizes &s = a.sizes;
    int width = s.key_dim, group = s.value_heads / s.heads;
    for_each_row(to.data ? used_rows(&s.chunking) * s.heads : 0, [&](int64_t index) {
        int64_t row = index / s.heads, column = index % s.heads * width;
        const real *x = row_of(given, row) + column;
        float *dy = row_of<float>(by_value_head, row) + column * group, along = 0;
        for (int c = lane(); c < width; c += WARP) {
            for (int other = 1; other < group; other++) dy[c] += dy[other * width + c];
            along += dy[c] * float(x[c]);
        }
        float factor = a.normalise ? unit_factor(x, width) : 1;
        along = a.normalise ? factor * factor * warp_sum(along) : 0;
        for (int c = lane(); c < width; c += WARP)
            put(to, row, column + c, factor * (dy[c] - along * float(x[c])));
    });
    zero_spare_rows(s.chunking, to, s.heads * width);
}

// A head's one gate gets the sum over its channels (5.9).
__device__ void gather_gates(const DeltaSizes &s, fg_rows by_channel, fg_rows to) {
    int64_t used = used_rows(&s.chunking);
    for_each_row(to.data ? s.chunking.rows * s.value_heads : 0, [&](int64_t index) {
        int64_t row = index / s.value_heads, head = index % s.value_heads;
        float sum = 0;
        for (int64_t column = head * s.key_dim + lane(); column < (head + 1) * s.key_dim;
             column += WARP) {
            float dg = row < used ? get<float>(by_channel, row, column) : 0;
            if (s.gate_dim > 1) put<float>(to, row, column, dg);
            sum += dg;
        }
        sum = warp_sum(sum);
        if (s.gate_dim == 1 && lane() == 0) put<float>(to, row, head, sum);
    });
}

__global__ void inputs_backward_kernel(const __grid_constant__ DeltaArgs a) {
    const DeltaSizes &s = a.sizes;
    gather_heads(a, a.given.q, a.dq, a.gradients.q);
    gather_heads(a, a.given.k, a.dk, a.gradients.k);
    gather_gates(s, a.dg, a.gradients.g);
    zero_spare_rows(s.chunking, a.gradients.v, s.value_heads * s.value_dim);
    zero_spare_either(s.chunking, a.gradients.beta, a.given.wide_beta, s.value_heads);
}

void inputs_backward(const DeltaArgs &a, fg_queue *queue) {
    launch(inputs_backward_kernel, a.sizes.chunking.rows * a.sizes.value_heads * WARP, queue, a);
}

} // namespace

DEFINE_KERNEL(delta_inputs, inputs)
DEFINE_KERNEL(delta_inputs_backward, inputs_backward)
