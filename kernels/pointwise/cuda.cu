#include "kernels/common/cuda/dropout.cuh"
#include "kernels/common/cuda/pack.cuh"
#include "pointwise.h"

namespace {

__device__ float apply(fg_map_kind map, float x, float other, float factor) {
    switch (map) {
    case FG_MAP_SCALE:
        return factor * x;
    case FG_MAP_ADD:
        return x + other;
    case FG_MAP_MULTIPLY:
        return x * other;
    case FG_MAP_SILU:
        return x * sigmoid(x);
    case FG_MAP_RELU:
        return x < 0 ? 0 : x;
    case FG_MAP_SIGMOID:
        return sigmoid(x);
    case FG_MAP_SOFTPLUS:
        return softplus(x);
    case FG_MAP_SILU_BACKWARD:
        return silu_derivative(x, sigmoid(x)) * other;
    case FG_MAP_RELU_BACKWARD:
        return x > 0 ? other : 0;
    case FG_MAP_SIGMOID_BACKWARD:
        return sigmoid(x) * sigmoid(-x) * other;
    case FG_MAP_SOFTPLUS_BACKWARD:
        return sigmoid(x) * other;
    }
    return 0;
}

template <fg_map_kind MAP>
__global__ void map_kernel(fg_map_args a, float factor) {
    for_each_pack(a.rows, a.width, [&](int64_t row, int64_t column) {
        int64_t left = a.width - column;
        Pack x = load_pack(row_of(a.x, row) + column, left);
        Pack other = a.other.data ? load_pack(row_of(a.other, row) + column, left) : Pack{};
#pragma unroll
        for (int i = 0; i < PACK; i++) x.at[i] = apply(MAP, x.at[i], other.at[i], factor);
        put_pack(a.y, row, column, x, left);
    });
}

// Each map has a kernel of its own, so that no element pays for the switch.
template <int EACH = 0>
auto map_kernel_for(fg_map_kind map) {
    if constexpr (EACH < FG_MAP_SOFTPLUS_BACKWARD)
        if (map != EACH) return map_kernel_for<EACH + 1>(map);
    return map_kernel<fg_map_kind(EACH)>;
}

// Rows without gaps are one long row, whose packs are all aligned.
void map(fg_map_args a, fg_queue *queue) {
    if (a.x.stride == a.width && a.y.stride == a.width &&
        (!a.other.data || a.other.stride == a.width))
        a.width *= a.rows, a.rows = 1;
    launch(map_kernel_for(a.map), a.rows * divide_up(a.width, PACK), queue, a, float(a.factor));
}

__global__ void dropout_kernel(DropoutArgs a) {
    drop_elements(
        a.rows, a.width, a.rate, a.draw,
        [&](int64_t row, int64_t column) { return get(a.x, row, column); },
        [&](int64_t row, int64_t column, float value) { put(a.y, row, column, value); });
}

// Without gaps between the rows, a thread's block of the draw is for whole packs.
__global__ void dense_dropout_kernel(DropoutArgs a) {
    int64_t count = a.rows * a.width;
    uint32_t threshold = dropout_threshold(a.rate);
    float scale = 1 / float(1 - a.rate);
    for (int64_t block = grid_thread(); block * DROPOUT_PER_BLOCK < count;
         block += grid_threads()) {
        fg_random_block random = random_block(a.draw, block);
#pragma unroll
        for (int first = 0; first < DROPOUT_PER_BLOCK; first += PACK) {
            int64_t at = block * DROPOUT_PER_BLOCK + first;
            Pack x = load_pack(row_of(a.x, 0) + at, count - at);
            x = pack_of([&](int i) {
                return dropout_bits(random, first + i) >= threshold ? x.at[i] * scale : 0;
            });
            put_pack(a.y, 0, at, x, count - at);
        }
    }
}

void dropout(const DropoutArgs &a, fg_queue *queue) {
    bool dense = a.x.stride == a.width && a.y.stride == a.width;
    launch(dense ? dense_dropout_kernel : dropout_kernel, dropout_threads(a.rows, a.width), queue,
           a);
}

} // namespace

DEFINE_KERNEL(map, map)
DEFINE_KERNEL(dropout, dropout)
