// What every CUDA kernel starts from. Memory holds the build's type; arithmetic is in float.
#ifndef KERNELS_COMMON_CUDA_REAL_CUH
#define KERNELS_COMMON_CUDA_REAL_CUH

#include "kernels/kernel.h"
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

// real2 is two of a 16-bit type in one register, and REAL_PTX is that type's name in PTX.
#if defined(BUILD_BF16)
using real = __nv_bfloat16;
using real2 = __nv_bfloat162;
#define REAL_PTX "bf16"
constexpr fg_dtype DTYPE = FG_BF16;
#elif defined(BUILD_F16)
using real = __half;
using real2 = __half2;
#define REAL_PTX "f16"
constexpr fg_dtype DTYPE = FG_F16;
#else
using real = float;
using real2 = float2;
constexpr fg_dtype DTYPE = FG_F32;
#endif

// Makes the launcher `function` this build's form of a kernel that KERNEL has declared.
#define DEFINE_KERNEL(name, function)                                                              \
    extern "C" void KERNEL_SYMBOL(name)(const void *arguments, fg_queue *queue) {                  \
        function(*static_cast<const name##_kernel_args *>(arguments), queue);                      \
    }

namespace {

constexpr int WARP = 32, BLOCK = 256;
constexpr unsigned ALL_LANES = 0xFFFFFFFF;

// Enough blocks to fill any GPU many times over. Kernels loop over whatever is left.
constexpr int64_t MAX_BLOCKS = 1 << 16;

inline cudaStream_t stream_of(const fg_queue *queue) {
    return static_cast<cudaStream_t>(queue->stream);
}

// Runs a kernel in blocks of BLOCK, with `threads` threads in all if the grid has room for them.
template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), int64_t threads, const fg_queue *queue,
            const Arguments &...arguments) {
    unsigned blocks = smaller(divide_up(threads, BLOCK), MAX_BLOCKS);
    if (blocks > 0) kernel<<<blocks, BLOCK, 0, stream_of(queue)>>>(arguments...);
}

inline __device__ int lane() {
    return threadIdx.x % WARP;
}

inline __device__ int64_t grid_thread() {
    return int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
}

inline __device__ int64_t grid_threads() {
    return int64_t{gridDim.x} * blockDim.x;
}

// Calls visit(row, column) once for each element of a matrix, a thread to an element.
template <class Visit>
__device__ void for_each_element(int64_t rows, int64_t width, Visit visit) {
    for (int64_t i = grid_thread(); i < rows * width; i += grid_threads())
        visit(i / width, i % width);
}

// Calls visit(row) once for each row, with all lanes of a warp.
template <class Visit>
__device__ void for_each_row(int64_t rows, Visit visit) {
    for (int64_t row = grid_thread() / WARP; row < rows; row += grid_threads() / WARP) visit(row);
}

template <class T = real>
__device__ T *row_of(fg_rows rows, int64_t row) {
    return static_cast<T *>(rows.data) + row * rows.stride;
}

template <class T = real>
__device__ float get(fg_rows rows, int64_t row, int64_t column) {
    return float(row_of<T>(rows, row)[column]);
}

// Reads the old value only if it is wanted: a fresh gradient may hold NaN.
template <class T = real>
__device__ void put(fg_rows rows, int64_t row, int64_t column, float value) {
    T &to = row_of<T>(rows, row)[column];
    to = T(rows.add ? float(to) + value : value);
}

inline __device__ real2 rounded_pair(float first, float second) {
#if defined(BUILD_BF16)
    return __floats2bfloat162_rn(first, second);
#elif defined(BUILD_F16)
    return __floats2half2_rn(first, second);
#else
    return {first, second};
#endif
}

// Entry i of an optional vector.
inline __device__ float entry_or(const void *optional, int64_t i, float otherwise) {
    return optional ? float(static_cast<const real *>(optional)[i]) : otherwise;
}

inline __host__ __device__ float *floats(const void *wide) {
    return static_cast<float *>(const_cast<void *>(wide));
}

template <class T>
__device__ T warp_sum(T value) {
    for (int reach = WARP / 2; reach; reach /= 2) value += __shfl_xor_sync(ALL_LANES, value, reach);
    return value;
}

inline __device__ float warp_max(float value) {
    for (int reach = WARP / 2; reach; reach /= 2)
        value = fmaxf(value, __shfl_xor_sync(ALL_LANES, value, reach));
    return value;
}

// Every thread gets the sum, formed in a fixed order.
template <class T>
__device__ T block_sum(T value) {
    __shared__ T sums[WARP];
    value = warp_sum(value);
    __syncthreads();
    if (lane() == 0) sums[threadIdx.x / WARP] = value;
    __syncthreads();
    return warp_sum(lane() < blockDim.x / WARP ? sums[lane()] : T(0));
}

// Unlike __expf, it spends no instructions on results below f32's normal numbers.
inline __device__ float fast_exp(float x) {
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * float(M_LOG2E)));
    return x;
}

inline __device__ float sigmoid(float x) {
    return __fdividef(1, 1 + __expf(-x));
}

// max(x, 0) + log(1 + e) with e = exp(-|x|); and log(1 + e) = 2 atanh(z) with z = e / (2 + e),
// which is at most 1/3. It keeps a small result's digits, in half the instructions of log1pf.
inline __device__ float softplus(float x) {
    float e = __expf(-fabsf(x)), z = __fdividef(e, 2 + e), series = 0;
#pragma unroll
    for (int k = 6; k >= 0; k--) series = series * (z * z) + 2.0F / (2 * k + 1);
    return fmaxf(x, 0) + z * series;
}

// d silu(x) / dx, given sigmoid(x).
inline __device__ float silu_derivative(float x, float sigmoid_x) {
    return sigmoid_x * (1 + x * (1 - sigmoid_x));
}

} // namespace

#endif
