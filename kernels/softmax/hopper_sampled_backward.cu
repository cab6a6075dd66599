// The table's gradient, without scattering to device memory: a block owns 512 items, spreads the
// weights that 64 rows gave them over a tile of zeros, and multiplies that by the rows.
#include "hopper_sampled.cuh"
#include "kernels/common/hopper/band.cuh"

namespace {

constexpr int THREADS = 4 * WARPGROUP, GROUP_ITEMS = 128, BLOCK_ITEMS = 4 * GROUP_ITEMS;
constexpr int STEP_ROWS = 64, ROWS_PER_WARP = STEP_ROWS * WARP / THREADS;

using Spread = SwizzledTile<STEP_ROWS, BLOCK_ITEMS>;
using Rows = SwizzledTile<STEP_ROWS, COSINE_WIDTH>;

struct Shared {
    Spread spread[2];
    Rows x[2];
};

// A step takes one group of the negatives of 64 rows, and with the first group their targets.
struct Step {
    int64_t top;
    int group;

    __device__ Step(const CosineSoftmaxArgs &a, unsigned number) {
        unsigned groups = negative_groups(&a);
        top = int64_t{number / groups} * STEP_ROWS, group = number % groups;
    }
};

struct Entries {
    uint4 negatives[ROWS_PER_WARP];
    uint32_t target; // of the warp's row number lane()
};

__device__ int first_own_row() {
    return threadIdx.x / WARP * ROWS_PER_WARP;
}

__device__ Entries load_entries(const CosineSoftmaxArgs &a, Step step) {
    int64_t first = step.top + first_own_row();
    int rows = smaller(a.rows - first, ROWS_PER_WARP);
    auto *from =
        reinterpret_cast<const uint4 *>(a.entries) + (step.group * a.rows + first) * WARP + lane();
    Entries entries;
#pragma unroll
    for (int r = 0; r < ROWS_PER_WARP; r++)
        entries.negatives[r] =
            r < rows ? __ldcg(from + r * WARP) : uint4{NO_ENTRY, NO_ENTRY, NO_ENTRY, NO_ENTRY};
    entries.target = step.group == 0 && lane() < rows ? a.target_entries[first + lane()] : NO_ENTRY;
    return entries;
}

__device__ void fetch_rows(Rows &x, const CosineSoftmaxArgs &a, Step step) {
    if (warpgroup() > 0) return;
    fetch_band(band_in(x, threadIdx.x / WARP),
               band_of({a.scaled_x, COSINE_WIDTH}, step.top + warp_row(), a.rows, COSINE_WIDTH));
}

__device__ void spread_entries(Spread &spread, uint32_t first_item, const Entries &entries) {
    int first = first_own_row();
    auto place = [&](int row, uint32_t entry) {
        uint32_t own = entry - (first_item << 16), column = own >> 16;
        real &cell = spread.panel[column / Spread::WIDTH][first + row][column % Spread::WIDTH];
        if (own < BLOCK_ITEMS << 16) reinterpret_cast<uint16_t &>(cell) = entry;
    };
#pragma unroll
    for (auto &panel : spread.panel) reinterpret_cast<uint4 *>(panel[first])[lane()] = {};
    __syncwarp();
#pragma unroll
    for (int r = 0; r < ROWS_PER_WARP; r++) {
        uint4 four = entries.negatives[r];
        place(r, four.x), place(r, four.y), place(r, four.z), place(r, four.w);
    }
    place(lane(), entries.target);
}

// A warpgroup's sums are transposed: a row for each of the table's columns.
__device__ void write_partials(const CosineSoftmaxArgs &a, float *partials, int first_item,
                               const Fragment<GROUP_ITEMS> &sums) {
    int items = a.items - first_item - sums.column(0), columns = a.width - group_row();
    partials += (first_item + sums.column(0)) * COSINE_WIDTH + group_row() + sums.row(0);
#pragma unroll
    for (int e = 0; e < sums.ENTRIES; e++)
        if (int item = e / 4 * 8 + e % 2, column = half_of(e) * 8; item < items && column < columns)
            partials[item * COSINE_WIDTH + column] = sums.at[e];
}

// Steps are dealt to `parts` blocks for each range of items, and each leaves its sums in its own
// part of `partials` [parts, items, COSINE_WIDTH]. A step is spread while the last is multiplied.
__global__
__launch_bounds__(THREADS) void spread_kernel(const __grid_constant__ CosineSoftmaxArgs a,
                                              float *partials, int parts, int steps) {
    auto &s = shared_as<Shared>();
    int part = blockIdx.x % parts, first_item = blockIdx.x / parts * BLOCK_ITEMS;
    int own_items = warpgroup() * GROUP_ITEMS;
    Fragment<GROUP_ITEMS> sums = {};
    fetch_rows(s.x[0], a, Step(a, part));
    Entries entries = load_entries(a, Step(a, part));
    for (int step = part, turn = 0; step < steps; step += parts, turn ^= 1) {
        Step next(a, step + parts);
        Entries later = load_entries(a, next);
        spread_entries(s.spread[turn], first_item, entries);
        await_bands();
        fence_async_proxy();
        await_gemms(sums);
        __syncthreads();
        gemm_async<STEP_ROWS>(sums, columns_of(s.x[turn]), columns_of(s.spread[turn], own_items),
                              ADD);
        fetch_rows(s.x[turn ^ 1], a, next);
        entries = later;
    }
    await_bands();
    await_gemms(sums);
    write_partials(a, partials + part * a.items * COSINE_WIDTH, first_item + own_items, sums);
}

template <class T>
__device__ void put_pair(fg_rows to, int64_t row, int width, float factor, float2 pair) {
    if (2 * lane() < width) put<T>(to, row, 2 * lane(), factor * pair.x);
    if (2 * lane() + 1 < width) put<T>(to, row, 2 * lane() + 1, factor * pair.y);
}

__device__ float2 own_pair(const float *rows, int64_t row) {
    return reinterpret_cast<const float2 *>(rows)[row * PAIRS + lane()];
}

__device__ float2 item_gradient(const CosineSoftmaxArgs &a, const float *partials, int parts,
                                int item) {
    constexpr int AT_ONCE = 8;
    float2 sum = {}, unit = widened(static_cast<uint32_t *>(a.units)[item * PAIRS + lane()]);
    float factor = a.factors[item];
    for (int first = 0; 2 * lane() < a.width && first < parts; first += AT_ONCE) {
        float2 some[AT_ONCE];
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            some[i] =
                first + i < parts ? own_pair(partials, (first + i) * a.items + item) : float2{};
        for (float2 term : some) sum = {sum.x + term.x, sum.y + term.y};
    }
    return through_norm(sum, unit, factor);
}

constexpr int DX_ROWS_PER_WARP = 8;

__device__ void scale_dx(const CosineSoftmaxBackwardArgs &b, int64_t first, float scale) {
    const CosineSoftmaxArgs &a = b.forward;
    float2 dx_unscaled[DX_ROWS_PER_WARP];
#pragma unroll
    for (int r = 0; r < DX_ROWS_PER_WARP; r++)
        dx_unscaled[r] = own_pair(a.dx_unscaled, smaller(first + r, a.rows - 1));
#pragma unroll
    for (int r = 0; r < DX_ROWS_PER_WARP; r++)
        if (first + r < a.rows) put_pair<real>(b.dx, first + r, a.width, scale, dx_unscaled[r]);
}

// A warp to each of the first `items` items, and the other warps to x's gradient.
__global__ void __launch_bounds__(BLOCK, 6)
    gradients_kernel(const __grid_constant__ CosineSoftmaxBackwardArgs b, const float *partials,
                     int parts, int64_t items, int64_t warps) {
    const CosineSoftmaxArgs &a = b.forward;
    float scale = *b.d_loss * *b.inv_count;
    for_each_row(warps, [&](int64_t warp) {
        if (warp < items)
            put_pair<float>(b.d_table, warp, a.width, scale / TOP,
                            item_gradient(a, partials, parts, warp));
        else
            scale_dx(b, (warp - items) * DX_ROWS_PER_WARP, scale);
    });
}

// The partial sums take 128 KiB for each multiprocessor, which the workspace has.
void cosine_softmax_backward(const CosineSoftmaxBackwardArgs &b, fg_queue *queue) {
    const CosineSoftmaxArgs &a = b.forward;
    int64_t items = b.d_table.data ? a.items : 0, rows = b.dx.data ? a.rows : 0;
    int item_blocks = divide_up(items, BLOCK_ITEMS);
    int steps = divide_up(a.rows, STEP_ROWS) * negative_groups(&a);
    int parts = smaller(larger(queue->multiprocessors / larger(item_blocks, 1), 1), steps);
    float *partials = floats(queue->workspace);
    launch_with<Shared>(spread_kernel, item_blocks * parts, THREADS, queue, a, partials, parts,
                        steps);
    int64_t warps = items + divide_up(rows, DX_ROWS_PER_WARP);
    launch(gradients_kernel, warps * WARP, queue, b, partials, parts, items, warps);
}

} // namespace

DEFINE_KERNEL(cosine_softmax_backward, cosine_softmax_backward)
