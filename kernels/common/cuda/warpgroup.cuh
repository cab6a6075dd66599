// The tile operations of common/hopper/tile.cuh for any GPU from Ampere on, with cp.async in place
// of TMA and mma.sync in place of wgmma. That header documents each. Here the whole block makes
// every copy, and only loads are asynchronous.
#ifndef KERNELS_COMMON_CUDA_WARPGROUP_CUH
#define KERNELS_COMMON_CUDA_WARPGROUP_CUH

#include "swizzled.cuh"

namespace {

// What every such GPU allows a block.
constexpr int MAX_SHARED_BYTES = 99 * 1024;

constexpr bool HAS_TMA = false;

// Waiting ---------------------------------------------------------------------------------------

inline __device__ void fence_async_proxy() {}

// A kernel has only one warpgroup that calls this.
inline __device__ void sync_warpgroup() {
    __syncthreads();
}

// The whole block waits, for all of its loads.
struct Barrier {
    __device__ void start(int) {}
    __device__ void arrive() {}
    __device__ void await(int) {
        asm volatile("cp.async.wait_all;" ::: "memory");
        __syncthreads();
    }
};

// Copies ----------------------------------------------------------------------------------------

inline __device__ bool starts_copies(int = 0) {
    return true;
}

template <int ROWS, class T = real>
struct TensorMap {
    fg_rows matrix;
    int columns; // of a head
};

template <int ROWS, class T = real>
TensorMap<ROWS, T> tensor_map(fg_rows matrix, int64_t rows, int64_t columns, fg_queue *queue,
                              int64_t = 1) {
    if (!tma_aligned(matrix, rows, sizeof(T) == 2 ? DTYPE : FG_F32))
        queue->error = "this matrix's rows are not aligned to 16 bytes";
    return {matrix, int(columns)};
}

// Calls visit(in the tile, in the matrix, whether the matrix has it) for each of this thread's
// pieces of 16 bytes. A thread keeps to one column of each panel.
template <int ROWS, int COLUMNS, class T, class Visit>
__device__ void for_each_piece(const SwizzledTile<ROWS, COLUMNS, T> &tile,
                               const TensorMap<ROWS, T> &map, Place at, Visit visit) {
    constexpr int ACROSS = 8;
    int first = threadIdx.x / ACROSS, down = blockDim.x / ACROSS;
    int column = threadIdx.x % ACROSS * tile.PIECE, columns = map.columns - at.column;
    T *address = row_of<T>(map.matrix, at.row + first) + at.head * map.columns + at.column + column;
#pragma unroll 2
    for (int row = first; row < ROWS; row += down, address += down * map.matrix.stride)
#pragma unroll
        for (int left = 0; left < COLUMNS; left += tile.WIDTH)
            visit(&tile.at(row, column) + left * ROWS, address + left,
                  row < at.rows && left + column < columns);
}

// Of 16 bytes, or else of zeros.
inline __device__ void copy_async(const void *to, const void *from, bool present) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
                 "l"(from), "r"(present ? 16 : 0)
                 : "memory");
}

template <int ROWS, int COLUMNS, class T>
__device__ void load_async(SwizzledTile<ROWS, COLUMNS, T> &tile, const TensorMap<ROWS, T> &from,
                           Place at, Barrier &) {
    for_each_piece(tile, from, at, [](const T *to, const T *address, bool present) {
        copy_async(to, address, present);
    });
}

template <class T>
__device__ void load_async(T &to, const T *from, Barrier &, unsigned bytes = sizeof(T)) {
    for (unsigned i = threadIdx.x; i < bytes / sizeof(uint4); i += blockDim.x)
        copy_async(reinterpret_cast<uint4 *>(&to) + i, reinterpret_cast<const uint4 *>(from) + i,
                   true);
}

// The tile may be written again as soon as this returns.
template <int ROWS, int COLUMNS, class T>
__device__ void store_async(const TensorMap<ROWS, T> &to,
                            const SwizzledTile<ROWS, COLUMNS, T> &tile, Place at) {
    struct alignas(16) Piece {
        T at[16 / sizeof(T)];
    };
    if (!to.matrix.data) return;
    for_each_piece(tile, to, at, [&](const T *from, T *address, bool present) {
        if (!present) return;
        Piece piece = *reinterpret_cast<const Piece *>(from);
        if (to.matrix.add) {
            Piece old = *reinterpret_cast<const Piece *>(address);
#pragma unroll
            for (int i = 0; i < tile.PIECE; i++) piece.at[i] += old.at[i];
        }
        *reinterpret_cast<Piece *>(address) = piece;
    });
    __syncthreads();
}

inline __device__ void add_async(real *to, uint4 x) {
    uint4 sum = *reinterpret_cast<const uint4 *>(to);
#pragma unroll
    for (int i = 0; i < 4; i++)
        reinterpret_cast<real2 *>(&sum)[i] += reinterpret_cast<const real2 *>(&x)[i];
    *reinterpret_cast<uint4 *>(to) = sum;
}

inline __device__ void await_stores() {}

// GEMMs -----------------------------------------------------------------------------------------

// Entries `depth` to depth + 15 of an operand's 16 vectors from `first` on. The left side is laid
// out as a Packed. The right has each eight vectors in neighbouring registers, as mma.sync needs.
template <bool LEFT, bool DOWN>
__device__ uint4 load_square(Operand<DOWN> x, int first, int depth) {
    constexpr bool ROWS_FIRST = LEFT != DOWN;
    unsigned row =
        (DOWN ? depth : first) + (ROWS_FIRST ? lane() % 16 : lane() / 16 * 8 + lane() % 8);
    unsigned left = DOWN ? first : depth, half = ROWS_FIRST ? lane() / 16 : lane() / 8 % 2;
    uint32_t piece = left % 64 / 8 ^ (half ^ lane() % 8);
    return load_matrices<DOWN>(x.address + left / 64 * x.panel_bytes + row * 128 + piece * 16);
}

// c += a [16, 16] times entries `depth` to depth + 15 of b's vectors.
template <int N, bool DOWN>
__device__ void add_slice(Fragment<N> &c, uint4 a, Operand<DOWN> b, int depth) {
#pragma unroll
    for (int n = 0; n < N; n += 16) {
        uint4 square = load_square<false>(b, n, depth);
        mma(&c.at[n / 2], a, square.x, square.y);
        mma(&c.at[n / 2 + 4], a, square.z, square.w);
    }
}

template <int DEPTH, int N, bool A_DOWN, bool B_DOWN>
__device__ void gemm_async(Fragment<N> &c, Operand<A_DOWN> a, Operand<B_DOWN> b, Sum sum) {
    if (sum == OVERWRITE) c = {};
#pragma unroll
    for (int k = 0; k < DEPTH; k += 16) add_slice(c, load_square<true>(a, group_row(), k), b, k);
}

template <int DEPTH, int N, bool B_DOWN>
__device__ void gemm_async(Fragment<N> &c, Packed<DEPTH> a, Operand<B_DOWN> b, Sum sum) {
    if (sum == OVERWRITE) c = {};
#pragma unroll
    for (int k = 0; k < DEPTH; k += 16) add_slice(c, a.square(k / 16), b, k);
}

template <int DEPTH, int N, bool HIGH_DOWN, bool LOW_DOWN>
__device__ void split_gemm_async(Fragment<N> &c, Packed<DEPTH> a, Operand<HIGH_DOWN> high,
                                 Operand<LOW_DOWN> low) {
    gemm_async(c, a, low, OVERWRITE);
    gemm_async(c, a, high, ADD);
}

template <class Registers>
__device__ void fence_registers(Registers &) {}

template <int PENDING = 0, class... Results>
__device__ void await_gemms(Results &...) {}

} // namespace

#endif
