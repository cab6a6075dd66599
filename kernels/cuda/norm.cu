// A warp to a row. Later passes over the row find it in the L1 cache.
#include "kernels/norm.h"
#include "real.cuh"

namespace {

struct Statistics {
    float mean, factor;
};

__device__ Statistics &statistics_of(const NormArgs &a, int64_t row) {
    return static_cast<Statistics *>(a.statistics)[row];
}

__device__ float terms_per_mean(const NormArgs &a) {
    return a.kind == NORM_L2 ? 1 : a.width;
}

// Two passes: E[x^2] - E[x]^2 would lose a small variance beside a large mean.
__device__ Statistics measure_row(const NormArgs &a, int64_t row) {
    float mean = 0, squares = 0;
    if (a.kind == NORM_LAYER) {
        for (int64_t i = lane(); i < a.width; i += WARP) mean += get(a.x, row, i);
        mean = warp_sum(mean) / a.width;
    }
    for (int64_t i = lane(); i < a.width; i += WARP) {
        float centred = get(a.x, row, i) - mean;
        squares += centred * centred;
    }
    return {mean, rsqrtf(warp_sum(squares) / terms_per_mean(a) + float(a.eps))};
}

__device__ float normalised(const NormArgs &a, Statistics s, int64_t row, int64_t i) {
    return (get(a.x, row, i) - s.mean) * s.factor;
}

__device__ float affine(const NormArgs &a, float normal, int64_t i) {
    return normal * entry_or(a.weight, i, 1) + entry_or(a.bias, i, 0);
}

__device__ float gate_at(const NormArgs &a, int64_t row, int64_t i) {
    return a.gate.data ? get(a.gate, row, i) : 1;
}

__global__ void forward_kernel(NormArgs a) {
    for_each_row(a.rows, [&](int64_t row) {
        Statistics s = measure_row(a, row);
        if (lane() == 0) statistics_of(a, row) = s;
        for (int64_t i = lane(); i < a.width; i += WARP)
            put(a.y, row, i, affine(a, normalised(a, s, row, i), i) * gate_at(a, row, i));
    });
}

void norm_forward(const void *arguments, fg_queue *queue) {
    const auto &a = arguments_as<NormArgs>(arguments);
    launch(forward_kernel, a.rows * WARP, queue, a);
}

// The gradient of weight * normalised + bias.
__device__ float d_affine(const NormBackwardArgs &b, int64_t row, int64_t i) {
    return get(b.dy, row, i) * gate_at(b.forward, row, i);
}

__global__ void backward_kernel(NormBackwardArgs b) {
    const NormArgs &a = b.forward;
    for_each_row(a.rows, [&](int64_t row) {
        Statistics s = statistics_of(a, row);
        float sum = 0, along = 0;
        for (int64_t i = lane(); i < a.width; i += WARP) {
            float g = d_affine(b, row, i) * entry_or(a.weight, i, 1);
            sum += g;
            along += g * normalised(a, s, row, i);
        }
        float shift = a.kind == NORM_LAYER ? warp_sum(sum) / a.width : 0;
        float turn = warp_sum(along) / terms_per_mean(a);
        for (int64_t i = lane(); i < a.width; i += WARP) {
            float g = d_affine(b, row, i) * entry_or(a.weight, i, 1), dy = get(b.dy, row, i);
            float normal = normalised(a, s, row, i);
            if (b.dx.data) put(b.dx, row, i, s.factor * (g - shift - normal * turn));
            if (b.d_gate.data) put(b.d_gate, row, i, dy * affine(a, normal, i));
        }
    });
}

// A thread to one column of one stretch of rows.
__global__ void partials_kernel(NormBackwardArgs b) {
    const NormArgs &a = b.forward;
    int64_t stretch = divide_up(a.rows, b.parts);
    for_each_element(b.parts, a.width, [&](int64_t part, int64_t i) {
        float d_weight = 0, d_bias = 0;
        for (int64_t row = part * stretch; row < smaller((part + 1) * stretch, a.rows); row++) {
            d_weight += d_affine(b, row, i) * normalised(a, statistics_of(a, row), row, i);
            d_bias += d_affine(b, row, i);
        }
        float *partial = floats(b.partials) + part * 2 * a.width;
        partial[i] = d_weight;
        partial[a.width + i] = d_bias;
    });
}

void norm_backward(const void *arguments, fg_queue *queue) {
    const auto &b = arguments_as<NormBackwardArgs>(arguments);
    if (b.dx.data || b.d_gate.data) launch(backward_kernel, b.forward.rows * WARP, queue, b);
    if (b.partials) launch(partials_kernel, b.parts * b.forward.width, queue, b);
}

} // namespace

extern "C" const fg_kernel KERNEL_TABLE(norm)[] = {
    {"norm_forward", norm_forward}, {"norm_backward", norm_backward}, {}};
