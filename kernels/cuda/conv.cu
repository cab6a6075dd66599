#include "kernels/conv.h"
#include "real.cuh"

namespace {

__global__ void positions_kernel(const __grid_constant__ ConvArgs a) {
    for (int64_t n = blockIdx.x; n <= a.sequences.sequences; n += gridDim.x)
        fill_positions(&a, n, threadIdx.x, blockDim.x);
}

void conv_positions(const void *arguments, fg_queue *queue) {
    const auto &a = arguments_as<ConvArgs>(arguments);
    launch(positions_kernel, (a.sequences.sequences + 1) * BLOCK, queue, a);
}

__global__ void conv_kernel(const __grid_constant__ ConvArgs a) {
    for_each_element(a.sequences.rows, a.width, [&](int64_t row, int64_t column) {
        float sum = 0;
        for (int64_t lag = 0; lag < a.taps; lag++) {
            int64_t source = a.reversed ? row + lag : row - lag;
            if (reaches_back(&a, larger(row, source), lag))
                sum += get(a.weight, a.taps - 1 - lag, column) * get(a.x, source, column);
        }
        put(a.y, row, column, sum);
    });
}

void conv(const void *arguments, fg_queue *queue) {
    const auto &a = arguments_as<ConvArgs>(arguments);
    launch(conv_kernel, divide_up(a.sequences.rows * a.width, 4), queue, a);
}

// A thread to one weight and one stretch of rows.
__global__ void weight_kernel(const __grid_constant__ ConvArgs a) {
    int64_t stretch = divide_up(a.sequences.rows, a.parts);
    for_each_element(a.parts, a.taps * a.width, [&](int64_t part, int64_t entry) {
        int64_t lag = a.taps - 1 - entry / a.width, column = entry % a.width;
        float sum = 0;
        for (int64_t row = part * stretch; row < (part + 1) * stretch; row++)
            if (reaches_back(&a, row, lag))
                sum += get(a.y, row, column) * get(a.x, row - lag, column);
        floats(a.partials)[part * a.taps * a.width + entry] = sum;
    });
}

void conv_weight(const void *arguments, fg_queue *queue) {
    const auto &a = arguments_as<ConvArgs>(arguments);
    launch(weight_kernel, a.parts * a.taps * a.width, queue, a);
}

} // namespace

extern "C" const fg_kernel KERNEL_TABLE(conv)[] = {
    {"conv_positions", conv_positions}, {"conv", conv}, {"conv_weight", conv_weight}, {}};
