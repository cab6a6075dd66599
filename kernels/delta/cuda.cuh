// What the delta rule's CUDA kernels share. A block of four warps takes one chunk of one value
// head, and takes heads of any size in slabs of 64 columns, so that every operand is a 64 x 64
// square. Equations are cited from docs/derivations/kda.md and gated_delta_rule.md.
#ifndef KERNELS_DELTA_CUDA_CUH
#define KERNELS_DELTA_CUDA_CUH

#include "cuda_gates.cuh"
#include "kernels/common/cuda/tile.cuh"

namespace {

constexpr int SIDE = DELTA_MAX_CHUNK, THREADS = SIDE / WARP_ROWS * WARP;

// What every GPU from Ampere on allows a block. These kernels must declare no static shared memory.
constexpr int MOST_SHARED_BYTES = 99 * 1024;

using Square = Tile<SIDE, SIDE>;
using Sums = Fragment<SIDE>;
using WideSquare = float[SIDE][SIDE + 4];

// A matrix in device memory that is zero beyond its edges, and ignores writes there.
template <class T>
struct Part {
    T *data;
    int64_t stride;
    int rows, columns;
    bool add;

    __device__ float operator()(int row, int column) const {
        return row < rows && column < columns ? float(data[row * stride + column]) : 0;
    }
    __device__ void put(int row, int column, float value) const {
        if (row >= rows || column >= columns) return;
        T &to = data[row * stride + column];
        to = T(add ? float(to) + value : value);
    }
    __device__ Part from(int row, int column) const {
        return {data + row * stride + column, stride, rows - row, columns - column, add};
    }
    __device__ Part adding() const {
        return {data, stride, rows, columns, true};
    }
};

// The gates summed from the chunk's start and, optionally, from its end. Tokens past the end have
// the last one's, and a head's one gate fills all channels.
struct Gates {
    Part<float> sums, rest;

    static __device__ float at(const Part<float> &x, int token, int channel) {
        return x.data[min(token, x.rows - 1) * x.stride + min(channel, x.columns - 1)];
    }
    __device__ float since_start(int token, int channel) const {
        return __expf(at(sums, token, channel));
    }
    __device__ float until_end(int token, int channel) const {
        return __expf(rest.rows ? at(rest, token, channel)
                                : at(sums, SIDE, channel) - at(sums, token, channel));
    }
};

struct Task {
    const DeltaSizes &sizes;
    int64_t number, head;
    Chunk chunk;

    __device__ Task(const DeltaSizes &s, int64_t index)
        : sizes(s), number(index / s.value_heads), head(index % s.value_heads),
          chunk(s.chunking.chunks[number]) {}

    template <class T = real>
    __device__ Part<T> part(fg_rows all, int width) const {
        return {row_of<T>(all, chunk.start) + head * width, all.stride,
                all.data ? int(chunk.length) : 0, width, all.add};
    }
    __device__ Part<real> key_part(fg_rows all) const {
        return {row_of(all, chunk.start) + key_head_of(&sizes, head) * sizes.key_dim, all.stride,
                int(chunk.length), int(sizes.key_dim), false};
    }
    __device__ Part<real> state(const void *states) const {
        return {static_cast<real *>(const_cast<void *>(states)) +
                    state_offset(&sizes, number, head),
                sizes.value_dim, int(sizes.key_dim), int(sizes.value_dim), false};
    }
    __device__ Gates gates(fg_rows sums, fg_rows rest = {}) const {
        return {part<float>(sums, sizes.gate_dim), part<float>(rest, sizes.gate_dim)};
    }
    __device__ float beta(const DeltaArgs &a, int token) const {
        return get_beta(a.given, chunk, token, head);
    }
};

template <int COLUMNS>
__device__ void fetch(Tile<SIDE, COLUMNS> &tile, Part<real> part) {
    fetch_tile(tile, part.data, part.stride, part.rows, part.columns);
}

// Calls visit(row, column) for each place in a square, with a warp along a row.
template <class Visit>
__device__ void for_each_place(Visit visit) {
#pragma unroll 8
    for (int row = threadIdx.x / SIDE; row < SIDE; row += THREADS / SIDE)
        visit(row, threadIdx.x % SIDE);
}

// Calls visit(row, column, e) for each entry e that this thread holds of the block's fragments.
template <int COLUMNS = SIDE, class Visit>
__device__ void for_each_entry(Visit visit) {
    using Layout = Fragment<COLUMNS>;
#pragma unroll
    for (int e = 0; e < Layout::ENTRIES; e++)
        visit(warp_row() + Layout::row(e), Layout::column(e), e);
}

template <class T, int COLUMNS>
__device__ void store(Part<T> to, const Fragment<COLUMNS> &sums) {
    for_each_entry<COLUMNS>([&](int row, int column, int e) { to.put(row, column, sums.at[e]); });
}

template <class Shared>
__device__ Shared &shared_memory() {
    static_assert(sizeof(Shared) <= MOST_SHARED_BYTES);
    extern __shared__ uint4 memory[];
    return *reinterpret_cast<Shared *>(memory);
}

template <class Args>
void launch_tasks(void (*kernel)(Args), int64_t blocks, size_t shared_bytes, const Args &a,
                  fg_queue *queue) {
    queue->variant = sizeof(real) == 2 ? "tensor cores" : "f32";
    if (blocks > INT32_MAX) queue->error = "too many chunks for one launch";
    if (blocks == 0 || queue->error) return;
    cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, MOST_SHARED_BYTES);
    kernel<<<blocks, THREADS, shared_bytes, stream_of(queue)>>>(a);
}

inline int64_t task_count(const DeltaSizes &s) {
    return s.chunking.capacity * s.value_heads;
}

inline __host__ __device__ int key_slabs(const DeltaSizes &s) {
    return divide_up(s.key_dim, SIDE);
}

} // namespace

#endif
