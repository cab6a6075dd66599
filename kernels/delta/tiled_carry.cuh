// Between the two scans of a sequence that is cut into parts: state <- state * matrix + offset, for
// each part in turn. It is all in f32, since along a state that hardly decays, a rounding error in
// each part would add up without bound.
#ifndef KERNELS_DELTA_TILED_CARRY_CUH
#define KERNELS_DELTA_TILED_CARRY_CUH

#include "tiled.cuh"

namespace {

// A block carries this many values. A thread multiplies them by this much of the matrix's column.
constexpr int CARRIED_ROWS = 8, CARRY_DEPTH = 32;

inline __device__ float starting_state(const DeltaCall &call, int sequence, int head, int channel,
                                       int value) {
    int64_t column = state_column(&call.sizes, head, channel, value);
    return call.start.data && column >= 0 ? get<float>(call.start, sequence, column) : 0;
}

// The offset's rows, and then the matrix's.
inline __device__ float *summary_of(const DeltaTiledArgs &a, int sequence, int head, int part) {
    const DeltaSizes &s = a.call.sizes;
    int64_t index = (sequence * s.value_heads + head) * (a.parts - 1) + part;
    return a.summaries + index * (padded_values(&s) + padded_keys(&s)) * padded_keys(&s);
}

// Leaves the state that comes out of each part in place of the part's offset.
template <int K>
__global__ void __launch_bounds__(K / CARRY_DEPTH * K)
    carry_kernel(const __grid_constant__ DeltaTiledArgs a) {
    constexpr int SPLITS = K / CARRY_DEPTH, OWN = CARRIED_ROWS / SPLITS;
    __shared__ __align__(16) float state[CARRIED_ROWS][K], partials[SPLITS][CARRIED_ROWS][K];
    const DeltaSizes &s = a.call.sizes;
    int values = padded_values(&s), heads = s.value_heads;
    int strips = values / CARRIED_ROWS, first = blockIdx.x % strips * CARRIED_ROWS;
    int head = blockIdx.x / strips % heads, sequence = blockIdx.x / strips / heads;
    int column = threadIdx.x % K, split = threadIdx.x / K, depth = split * CARRY_DEPTH;

    float matrix[CARRY_DEPTH], next[CARRY_DEPTH], offsets[OWN];
    auto fetch_matrix = [&](int part) {
        const float *from = summary_of(a, sequence, head, part) + (values + depth) * K + column;
#pragma unroll
        for (int j = 0; j < CARRY_DEPTH; j++) next[j] = from[j * K];
    };
    fetch_matrix(0);
    for (int row = split * OWN; row < (split + 1) * OWN; row++)
        state[row][column] = starting_state(a.call, sequence, head, column, first + row);
    for (int part = 0; part < a.parts - 1; part++) {
        float *own = summary_of(a, sequence, head, part) + (first + split * OWN) * K + column;
#pragma unroll
        for (int j = 0; j < CARRY_DEPTH; j++) matrix[j] = next[j];
#pragma unroll
        for (int i = 0; i < OWN; i++) offsets[i] = own[i * K];
        if (part + 2 < a.parts) fetch_matrix(part + 1);
        __syncthreads();
#pragma unroll
        for (int row = 0; row < CARRIED_ROWS; row++) {
            float sum = 0;
#pragma unroll
            for (int j = 0; j < CARRY_DEPTH; j++) sum += state[row][depth + j] * matrix[j];
            partials[split][row][column] = sum;
        }
        __syncthreads();
#pragma unroll
        for (int i = 0; i < OWN; i++) {
            for (const auto &partial : partials) offsets[i] += partial[split * OWN + i][column];
            own[i * K] = state[split * OWN + i][column] = offsets[i];
        }
    }
}

template <int K>
void launch_carry(const DeltaTiledArgs &a, const fg_queue *queue) {
    const DeltaSizes &s = a.call.sizes;
    unsigned blocks = s.chunking.sequences * s.value_heads * padded_values(&s) / CARRIED_ROWS;
    carry_kernel<K><<<blocks, K / CARRY_DEPTH * K, 0, stream_of(queue)>>>(a);
}

} // namespace

#endif
