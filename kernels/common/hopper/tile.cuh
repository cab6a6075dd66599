// Hopper's own instructions, as operations on tiles. TMA moves them between device and shared
// memory, and a warpgroup of four warps multiplies them with wgmma. Both are asynchronous, so each
// has a way to wait. tests/hopper checks each on exact integers.
#ifndef KERNELS_COMMON_HOPPER_TILE_CUH
#define KERNELS_COMMON_HOPPER_TILE_CUH

#include "kernels/common/cuda/swizzled.cuh"
#include "wgmma.cuh"
#include <cuda.h>
#include <cudaTypedefs.h>

namespace {

// The most shared memory that a block may have.
constexpr int MAX_SHARED_BYTES = 227 * 1024;

constexpr bool HAS_TMA = true;

// Waiting ---------------------------------------------------------------------------------------

// Lets TMA and wgmma see this thread's writes to shared memory. A barrier must follow.
inline __device__ void fence_async_proxy() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// A barrier for some of a block's threads. `name` is from 1 to 15.
inline __device__ void sync_threads(int name, int threads) {
    asm volatile("bar.sync %0, %1;" ::"r"(name), "r"(threads) : "memory");
}

// For a block's only multiplying warpgroup, without the warp that copies for it.
inline __device__ void sync_warpgroup() {
    sync_threads(1, WARPGROUP);
}

// A round ends once `arrivals` threads have arrived, and all that loads announced has landed.
struct Barrier {
    uint64_t state;

    // By one thread, before a __syncthreads.
    __device__ void start(int arrivals) {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)),
                     "r"(arrivals));
        fence_async_proxy();
    }
    __device__ void expect(int bytes) {
        asm volatile("mbarrier.expect_tx.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)),
                     "r"(bytes)
                     : "memory");
    }
    __device__ void arrive() {
        asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this))
                     : "memory");
    }
    // Rounds count from 0, and round -1 has always ended. No waiter may fall two rounds behind.
    __device__ void await(int round) {
        asm volatile("{ .reg .pred ended;\n"
                     "again: mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1;\n"
                     "@!ended bra again; }" ::"r"(shared_address(this)),
                     "r"(round & 1)
                     : "memory");
    }
};

// A warpgroup that only copies gives its registers to those that multiply.
template <int COUNT>
__device__ void shrink_registers() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(COUNT));
}

template <int COUNT>
__device__ void grow_registers() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(COUNT));
}

// Copies, each started by one thread ------------------------------------------------------------

// True in one lane. The compiler knows that, and so starts copies in far fewer instructions.
inline __device__ bool is_elected() {
    int elected;
    asm volatile(
        "{ .reg .pred chosen; elect.sync _|chosen, 0xFFFFFFFF; selp.b32 %0, 1, 0, chosen; }"
        : "=r"(elected));
    return elected;
}

// Whether this thread starts the copies that are dealt to a warp. Every lane must ask. Starting a
// copy takes a while, so a kernel with many deals them out.
inline __device__ bool starts_copies(int warp = 0) {
    return __shfl_sync(ALL_LANES, threadIdx.x / WARP, 0) == warp && is_elected();
}

// A matrix in device memory, for tiles of ROWS rows. Pass it inside a __grid_constant__ parameter.
//
// TMA stops only at a matrix's edge, but a jagged sequence ends anywhere. So the map has five axes.
// The first is the column within a head, and the last is the head. The second is a long window of
// rows: a tile of n rows starts n before its end, and the rest of the tile falls off that edge. The
// third moves the window by rows. The fourth takes the window's length off again, by wrapping
// around 2^64. An address before the matrix would do that too, but TMA faults unless the map's own
// address is mapped.
//
// Such strides are outside the rule in cuda.h, by which each includes the one before. Within it, a
// short tile would take up to 15 copies, which makes jagged batches 6% to 10% slower. Where a
// driver refuses them, a context opens with the general kernels alone.
constexpr int WINDOW = 1 << 30;

template <int ROWS, class T = real>
struct TensorMap {
    CUtensorMap map;
    bool present, add;
};

// Each head of each row must start at a multiple of 16 bytes. An absent matrix gives an absent map.
template <int ROWS, class T = real>
TensorMap<ROWS, T> tensor_map(fg_rows matrix, int64_t rows, int64_t columns, fg_queue *queue,
                              int64_t heads = 1, int axes = 5) {
    static const auto encode = [] {
        void *function = nullptr;
        cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000,
                                         cudaEnableDefault);
        return reinterpret_cast<PFN_cuTensorMapEncodeTiled_v12000>(function);
    }();
    TensorMap<ROWS, T> result = {{}, matrix.data != nullptr, matrix.add};
    if (!result.present) return result;
    uint64_t pitch = matrix.stride * sizeof(T),
             head_pitch = heads > 1 ? columns * sizeof(T) : pitch;
    uint64_t pitches[] = {pitch, pitch, (1ULL << 34) - pitch, head_pitch};
    uint64_t sizes[] = {uint64_t(columns), WINDOW, uint64_t(rows) + 1, WINDOW + 1, uint64_t(heads)};
    uint32_t box[] = {128 / sizeof(T), ROWS, 1, 1, 1}, steps[] = {1, 1, 1, 1, 1};
    fg_dtype dtype = sizeof(T) == 2 ? DTYPE : FG_F32;
    auto type = dtype == FG_BF16  ? CU_TENSOR_MAP_DATA_TYPE_BFLOAT16
                : dtype == FG_F16 ? CU_TENSOR_MAP_DATA_TYPE_FLOAT16
                                  : CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
    if (!encode || !tma_aligned(matrix, rows, dtype) ||
        encode(&result.map, type, axes, matrix.data, sizes, pitches, box, steps,
               CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
               CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE))
        queue->error = "TMA cannot address this matrix";
    return result;
}

// The bytes count towards the barrier's round, so the thread arrives after its last load.
template <int ROWS, int COLUMNS, class T>
__device__ void load_async(SwizzledTile<ROWS, COLUMNS, T> &tile, const TensorMap<ROWS, T> &from,
                           Place at, Barrier &landed) {
    int rows = max(0, min(at.rows, ROWS));
    landed.expect(sizeof tile);
#pragma unroll
    for (int p = 0; p < tile.COUNT; p++)
        asm volatile("cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes "
                     "[%0], [%1, {%2, %3, %4, %6, %7}], [%5];" ::"r"(shared_address(tile.panel[p])),
                     "l"(&from.map), "r"(at.column + p * tile.WIDTH), "r"(WINDOW - rows),
                     "r"(rows ? at.row + rows : 0), "r"(shared_address(&landed)), "n"(WINDOW),
                     "r"(at.head)
                     : "memory");
}

// A struct, or its start, in whole and aligned pieces of 16 bytes.
template <class T>
__device__ void load_async(T &to, const T *from, Barrier &landed, unsigned bytes = sizeof(T)) {
    landed.expect(bytes);
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes "
                 "[%0], [%1], %2, [%3];" ::"r"(shared_address(&to)),
                 "l"(from), "r"(bytes), "r"(shared_address(&landed))
                 : "memory");
}

// Obeys the map's `add`, atomically. Does nothing if the map is absent.
template <int ROWS, int COLUMNS, class T>
__device__ void store_async(const TensorMap<ROWS, T> &to,
                            const SwizzledTile<ROWS, COLUMNS, T> &tile, Place at) {
    int rows = min(at.rows, ROWS);
    if (!to.present || rows <= 0) return;
#pragma unroll
    for (int p = 0; p < tile.COUNT; p++) {
        int column = at.column + p * tile.WIDTH;
        if (to.add)
            asm volatile("cp.reduce.async.bulk.tensor.5d.global.shared::cta.add.bulk_group "
                         "[%0, {%1, %2, %3, %5, %6}], [%4];" ::"l"(&to.map),
                         "r"(column), "r"(WINDOW - rows), "r"(at.row + rows),
                         "r"(shared_address(tile.panel[p])), "n"(WINDOW), "r"(at.head)
                         : "memory");
        else
            asm volatile("cp.async.bulk.tensor.5d.global.shared::cta.bulk_group "
                         "[%0, {%1, %2, %3, %5, %6}], [%4];" ::"l"(&to.map),
                         "r"(column), "r"(WINDOW - rows), "r"(at.row + rows),
                         "r"(shared_address(tile.panel[p])), "n"(WINDOW), "r"(at.head)
                         : "memory");
    }
    asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

// Adds eight numbers to a matrix, without waiting for the old ones.
inline __device__ void add_async(real *to, uint4 x) {
    asm volatile("red.global.add.noftz.v4." REAL_PTX "x2 [%0], {%1, %2, %3, %4};" ::"l"(to),
                 "r"(x.x), "r"(x.y), "r"(x.z), "r"(x.w));
}

// Until this thread's stores, but for its PENDING latest, have read their tiles. A block must not
// end, or write those tiles again, before that.
template <int PENDING = 0>
__device__ void await_stores() {
    asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(PENDING) : "memory");
}

// GEMMs, by a warpgroup ----------------------------------------------------------------------

// wgmma's descriptor of an operand's entries from `depth` to depth + 15.
template <bool DOWN>
__device__ uint64_t descriptor(Operand<DOWN> x, int depth) {
    constexpr uint64_t SWIZZLE_128 = 1ULL << 62, EIGHT_ROWS = 1024ULL / 16 << 32;
    uint32_t offset = DOWN ? depth * 128 : depth / 64 * x.panel_bytes + depth % 64 * 2;
    return SWIZZLE_128 | EIGHT_ROWS | (x.panel_bytes / 16 << 16) + x.address / 16 + offset / 16;
}

// Keeps the compiler from moving its own work on these registers past a start or a wait.
template <int COLUMNS>
__device__ void fence_registers(Fragment<COLUMNS> &x) {
#pragma unroll
    for (int e = 0; e < x.ENTRIES; e++) asm volatile("" : "+f"(x.at[e])::"memory");
}

template <int COLUMNS>
__device__ void fence_registers(Packed<COLUMNS> &x) {
#pragma unroll
    for (int p = 0; p < COLUMNS / 4; p++) asm volatile("" : "+r"(x.pair[p])::"memory");
}

// Starts c[i][j] (+)= a[i] . b[j], for 64 vectors of a and N of b, each DEPTH long. Each warp holds
// 16 rows of c. Until await_gemms, only other GEMMs may touch c, and a and b must not change.
template <int DEPTH, int N, bool A_DOWN, bool B_DOWN>
__device__ void gemm_async(Fragment<N> &c, Operand<A_DOWN> a, Operand<B_DOWN> b, Sum sum) {
    if (sum == ADD) fence_registers(c);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int k = 0; k < DEPTH; k += 16)
        wgmma<A_DOWN, B_DOWN>(c.at, descriptor(a, k), descriptor(b, k), sum == ADD || k > 0);
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// The same, with a's vectors the rows that the warps hold.
template <int DEPTH, int N, bool B_DOWN>
__device__ void gemm_async(Fragment<N> &c, Packed<DEPTH> a, Operand<B_DOWN> b, Sum sum) {
    if (sum == ADD) fence_registers(c);
    fence_registers(a);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int k = 0; k < DEPTH; k += 16)
        wgmma<B_DOWN>(c.at, a.square(k / 16), descriptor(b, k), sum == ADD || k > 0);
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// The same, overwriting c, with each of b's vectors the sum of a high and a low part.
template <int DEPTH, int N, bool HIGH_DOWN, bool LOW_DOWN>
__device__ void split_gemm_async(Fragment<N> &c, Packed<DEPTH> a, Operand<HIGH_DOWN> high,
                                 Operand<LOW_DOWN> low) {
    fence_registers(a);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int k = 0; k < DEPTH; k += 16) {
        wgmma<LOW_DOWN>(c.at, a.square(k / 16), descriptor(low, k), k > 0);
        wgmma<HIGH_DOWN>(c.at, a.square(k / 16), descriptor(high, k), true);
    }
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Until all GEMMs but the PENDING latest are done. Name the results that are now to be read.
template <int PENDING = 0, class... Results>
__device__ void await_gemms(Results &...results) {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
    (fence_registers(results), ...);
}

} // namespace

#endif
