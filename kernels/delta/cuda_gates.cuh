// The delta rule's g and beta as they are given, and their gradients. Each is in the op's type or
// in f32, and may still need its activation.
#ifndef KERNELS_DELTA_CUDA_GATES_CUH
#define KERNELS_DELTA_CUDA_GATES_CUH

#include "delta.h"
#include "gate_formula.h"
#include "kernels/chunks/cuda.cuh"

namespace {

inline __device__ float get_either(fg_rows rows, bool wide, int64_t row, int64_t column) {
    return wide ? get<float>(rows, row, column) : get(rows, row, column);
}

inline __device__ void put_either(fg_rows rows, bool wide, int64_t row, int64_t column, float x) {
    wide ? put<float>(rows, row, column, x) : put(rows, row, column, x);
}

inline __device__ void zero_spare_either(const Chunking &c, fg_rows rows, bool wide,
                                         int64_t width) {
    wide ? zero_spare_rows<float>(c, rows, width) : zero_spare_rows(c, rows, width);
}

// The step size; 0 past the chunk's end.
inline __device__ float get_beta(const DeltaInputs &given, Chunk chunk, int token, int64_t head) {
    if (token >= chunk.length) return 0;
    return step_size(given.beta_limit,
                     get_either(given.beta, given.wide_beta, chunk.start + token, head));
}

// From the step size `beta`, and its gradient.
inline __device__ void put_d_beta(const DeltaInputs &given, fg_rows to, Chunk chunk, int token,
                                  int64_t head, float beta, float d_beta) {
    if (!to.data || token >= chunk.length) return;
    d_beta *= step_size_slope(given.beta_limit, beta);
    put_either(to, given.wide_beta, chunk.start + token, head, d_beta);
}

// Neighbouring entries of a row, as they lie in memory.
template <class T, int COUNT>
struct alignas(COUNT * sizeof(T) < 16 ? COUNT * sizeof(T) : 16) Neighbours {
    T at[COUNT];

    __device__ float operator[](int i) const {
        return float(at[i]);
    }
};

template <class T, int COUNT>
__device__ Neighbours<T, COUNT> &neighbours_at(fg_rows rows, int64_t row, int column) {
    return *reinterpret_cast<Neighbours<T, COUNT> *>(row_of<T>(rows, row) + column);
}

} // namespace

#endif
