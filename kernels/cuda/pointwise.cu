#include "kernels/pointwise.h"
#include "philox.cuh"

namespace {

__device__ float apply(Map map, float x, float other, float factor) {
    switch (map) {
    case MAP_SCALE:
        return factor * x;
    case MAP_ADD:
        return x + other;
    case MAP_MULTIPLY:
        return x * other;
    case MAP_SILU:
        return x * sigmoid(x);
    case MAP_RELU:
        return x < 0 ? 0 : x;
    case MAP_SIGMOID:
        return sigmoid(x);
    case MAP_SOFTPLUS:
        return softplus(x);
    case MAP_SILU_SLOPE:
        return silu_slope(x, sigmoid(x)) * other;
    case MAP_RELU_SLOPE:
        return x > 0 ? other : 0;
    case MAP_SIGMOID_SLOPE:
        return sigmoid(x) * sigmoid(-x) * other;
    case MAP_SOFTPLUS_SLOPE:
        return sigmoid(x) * other;
    }
    return 0;
}

__global__ void map_kernel(MapArgs a, float factor) {
    for_each_element(a.rows, a.width, [&](int64_t row, int64_t column) {
        float other = a.other.data ? get(a.other, row, column) : 0;
        put(a.y, row, column, apply(a.map, get(a.x, row, column), other, factor));
    });
}

void map(const void *arguments, fg_queue *queue) {
    const auto &a = arguments_as<MapArgs>(arguments);
    launch(map_kernel, divide_up(a.rows * a.width, 4), queue, a, float(a.factor));
}

// A thread to a block of the draw.
__global__ void dropout_kernel(DropoutArgs a, uint32_t threshold, float scale) {
    int64_t count = a.rows * a.width;
    for (int64_t block = grid_thread(); block * DROPOUT_PER_BLOCK < count;
         block += grid_threads()) {
        fg_random_block random = random_block(a.draw, block);
        int64_t first = block * DROPOUT_PER_BLOCK, row = first / a.width, column = first % a.width;
#pragma unroll
        for (int i = 0; i < DROPOUT_PER_BLOCK; i++) {
            bool kept = dropout_bits(random, i) >= threshold;
            if (row < a.rows) put(a.y, row, column, kept ? get(a.x, row, column) * scale : 0);
            column = column + 1 < a.width ? column + 1 : 0;
            row += column == 0;
        }
    }
}

void dropout(const void *arguments, fg_queue *queue) {
    const auto &a = arguments_as<DropoutArgs>(arguments);
    launch(dropout_kernel, divide_up(a.rows * a.width, DROPOUT_PER_BLOCK), queue, a,
           dropout_threshold(a.rate), float(1 / (1 - a.rate)));
}

} // namespace

extern "C" const fg_kernel KERNEL_TABLE(pointwise)[] = {{"map", map}, {"dropout", dropout}, {}};
