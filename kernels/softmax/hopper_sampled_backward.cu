// The table's gradient, without scattering to device memory: a block owns a panel of 512 items,
// spreads the weights that 64 rows gave them over a tile of zeros, and multiplies that by the rows.
#include "hopper_sampled.cuh"
#include "kernels/common/hopper/band.cuh"

namespace {

constexpr int THREADS = 4 * WARPGROUP, GROUP_ITEMS = 128, BLOCK_ITEMS = 4 * GROUP_ITEMS;
constexpr int STEP_ROWS = 64, ROWS_PER_WARP = STEP_ROWS * WARP / THREADS;

using Spread = SwizzledTile<STEP_ROWS, BLOCK_ITEMS>;
using Rows = SwizzledTile<STEP_ROWS, COSINE_PANEL>;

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

template <int PANELS>
__device__ void fetch_rows(Rows &x, const CosineSoftmaxArgs &a, Step step, int panel) {
    if (warpgroup() > 0) return;
    fg_rows columns = {static_cast<real *>(a.scaled_x) + panel * COSINE_PANEL,
                       PANELS * COSINE_PANEL};
    fetch_band(band_in(x, threadIdx.x / WARP),
               band_of(columns, step.top + warp_row(), a.rows, COSINE_PANEL));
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

// A warpgroup's sums are transposed: a row for each of the panel's columns.
template <int PANELS>
__device__ void write_partials(const CosineSoftmaxArgs &a, float *partials, int first_item,
                               int panel, const Fragment<GROUP_ITEMS> &sums) {
    constexpr int PADDED = PANELS * COSINE_PANEL;
    int first_column = panel * COSINE_PANEL + group_row();
    int items = a.items - first_item - sums.column(0), columns = a.width - first_column;
    partials += (first_item + sums.column(0)) * PADDED + first_column + sums.row(0);
#pragma unroll
    for (int e = 0; e < sums.ENTRIES; e++)
        if (int item = e / 4 * 8 + e % 2, column = half_of(e) * 8; item < items && column < columns)
            partials[item * PADDED + column] = sums.at[e];
}

// Steps are dealt to `parts` blocks for each panel of a range of items, and each leaves its sums in
// its own part of `partials` [parts, items, padded width]. A step is spread while the last is
// multiplied.
template <int PANELS>
__global__
__launch_bounds__(THREADS) void spread_kernel(const __grid_constant__ CosineSoftmaxArgs a,
                                              float *partials, int parts, int steps) {
    auto &s = shared_as<Shared>();
    int part = blockIdx.x % parts, panel = blockIdx.x / parts % PANELS;
    int first_item = blockIdx.x / parts / PANELS * BLOCK_ITEMS;
    int own_items = warpgroup() * GROUP_ITEMS;
    Fragment<GROUP_ITEMS> sums = {};
    fence_registers(sums);
    fetch_rows<PANELS>(s.x[0], a, Step(a, part), panel);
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
        fetch_rows<PANELS>(s.x[turn ^ 1], a, next, panel);
        entries = later;
    }
    await_bands();
    await_gemms(sums);
    write_partials<PANELS>(a, partials + part * a.items * PANELS * COSINE_PANEL,
                           first_item + own_items, panel, sums);
}

__device__ int own_column(int panel) {
    return panel * COSINE_PANEL + 2 * lane();
}

template <class T, int PANELS>
__device__ void put_row(fg_rows to, int64_t row, int width, float factor, const Row<PANELS> &x) {
#pragma unroll
    for (int p = 0; p < PANELS; p++) {
        int column = own_column(p);
        if (column < width) put<T>(to, row, column, factor * x.pair[p].x);
        if (column + 1 < width) put<T>(to, row, column + 1, factor * x.pair[p].y);
    }
}

template <int PANELS>
__device__ float2 own_pair(const float *rows, int64_t row, int panel) {
    return reinterpret_cast<const float2 *>(rows)[first_pair<PANELS>(row, panel) + lane()];
}

template <int PANELS>
__device__ float2 sum_of_parts(const CosineSoftmaxArgs &a, const float *partials, int parts,
                               int item, int panel) {
    constexpr int AT_ONCE = 8;
    float2 sum = {};
    for (int first = 0; own_column(panel) < a.width && first < parts; first += AT_ONCE) {
        float2 some[AT_ONCE];
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            some[i] = first + i < parts
                          ? own_pair<PANELS>(partials, (first + i) * a.items + item, panel)
                          : float2{};
        for (float2 term : some) sum = {sum.x + term.x, sum.y + term.y};
    }
    return sum;
}

template <int PANELS>
__device__ Row<PANELS> item_gradient(const CosineSoftmaxArgs &a, const float *partials, int parts,
                                     int item) {
    auto unit = row_from<PANELS>([&](int p) {
        return widened(static_cast<uint32_t *>(a.units)[first_pair<PANELS>(item, p) + lane()]);
    });
    float factor = a.factors[item];
    auto sum =
        row_from<PANELS>([&](int p) { return sum_of_parts<PANELS>(a, partials, parts, item, p); });
    return through_norm(sum, unit, factor);
}

template <int PANELS>
constexpr int DX_ROWS_PER_WARP = 8 / PANELS;

template <int PANELS>
__device__ void scale_dx(const CosineSoftmaxBackwardArgs &b, int64_t first, float scale) {
    constexpr int ROWS = DX_ROWS_PER_WARP<PANELS>;
    const CosineSoftmaxArgs &a = b.forward;
    Row<PANELS> dx_unscaled[ROWS];
#pragma unroll
    for (int r = 0; r < ROWS; r++)
        dx_unscaled[r] = row_from<PANELS>([&](int p) {
            return own_pair<PANELS>(a.dx_unscaled, smaller(first + r, a.rows - 1), p);
        });
#pragma unroll
    for (int r = 0; r < ROWS; r++)
        if (first + r < a.rows) put_row<real>(b.dx, first + r, a.width, scale, dx_unscaled[r]);
}

// A warp to each of the first `items` items, and the other warps to x's gradient.
template <int PANELS>
__global__ void __launch_bounds__(BLOCK, PANELS > 1 ? 4 : 6)
    gradients_kernel(const __grid_constant__ CosineSoftmaxBackwardArgs b, const float *partials,
                     int parts, int64_t items, int64_t warps) {
    const CosineSoftmaxArgs &a = b.forward;
    float scale = *b.d_loss * *b.inv_count;
    for_each_row(warps, [&](int64_t warp) {
        if (warp < items)
            put_row<float>(b.d_table, warp, a.width, scale / TOP,
                           item_gradient<PANELS>(a, partials, parts, warp));
        else
            scale_dx<PANELS>(b, (warp - items) * DX_ROWS_PER_WARP<PANELS>, scale);
    });
}

// The partial sums take 128 KiB for each block. The workspace has that for 256, which is as many as
// the largest table needs.
template <int PANELS>
void launch_for(const CosineSoftmaxBackwardArgs &b, fg_queue *queue) {
    const CosineSoftmaxArgs &a = b.forward;
    int64_t items = b.d_table.data ? a.items : 0, rows = b.dx.data ? a.rows : 0;
    int blocks = divide_up(items, BLOCK_ITEMS) * PANELS;
    int steps = divide_up(a.rows, STEP_ROWS) * negative_groups(&a);
    int parts = smaller(larger(queue->multiprocessors / larger(blocks, 1), 1), steps);
    float *partials = floats(queue->workspace);
    launch_with<Shared>(spread_kernel<PANELS>, blocks * parts, THREADS, queue, a, partials, parts,
                        steps);
    int64_t warps = items + divide_up(rows, DX_ROWS_PER_WARP<PANELS>);
    launch(gradients_kernel<PANELS>, warps * WARP, queue, b, partials, parts, items, warps);
}

void cosine_softmax_backward(const CosineSoftmaxBackwardArgs &b, fg_queue *queue) {
    constexpr decltype(&launch_for<1>) BY_PANELS[] = {launch_for<1>, launch_for<2>, launch_for<3>,
                                                      launch_for<4>};
    BY_PANELS[panels_of(&b.forward) - 1](b, queue);
}

} // namespace

DEFINE_KERNEL(cosine_softmax_backward, cosine_softmax_backward)
