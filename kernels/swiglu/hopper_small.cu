// A whole SwiGLU block whose x and y are at most 64 wide. The hidden width is cut into slices of 64
// units, whose a, b and hidden value exist only in registers.
//
// y and dx sum over the slices, and the weights' gradients over the rows. A block has room for
// either sum but not both, so backward makes a and b twice: once by rows, and once by slices.
#include "cuda.cuh"
#include "kernels/common/cuda/arithmetic.cuh"
#include "kernels/common/hopper/tile.cuh"

namespace {

constexpr int SIDE = SWIGLU_SMALL_WIDTH, ENTRIES = Fragment<SIDE>::ENTRIES;
using Square = SwizzledTile<SIDE, SIDE>;

struct Slice {
    Square w1, w2, w3; // [unit, in] twice, and [out, unit]
};

struct Job {
    SwigluSmallArgs a;
    TensorMap<SIDE> x, dy, result, w1, w2, w3; // the result is y or dx
    int slices, parts;                         // backward by slices has a block for each of both
    float *partials;                           // [parts, slices] of Partial

    __device__ void load(Slice &to, int slice, Barrier &landed) const {
        int unit = slice * SIDE, units = int(a.width) - unit;
        load_async(to.w1, w1, {unit, 0, units}, landed);
        load_async(to.w2, w2, {unit, 0, units}, landed);
        load_async(to.w3, w3, {0, unit, int(a.out)}, landed);
        landed.arrive();
    }
    __device__ Place place_of(int tile) const {
        int row = min(tile * SIDE, int(a.rows));
        return {row, 0, int(a.rows) - row};
    }
};

__device__ float bias_at(fg_rows bias, int i, int64_t count) {
    return i < count ? entry_or(bias.data, i, 0) : 0;
}

__device__ bool leads_group() {
    return threadIdx.x % WARPGROUP == 0;
}

// By slices: the weights' gradients --------------------------------------------------------------

// A warpgroup's sums. The rows of each matrix are hidden units, so w3's gradient is transposed.
// The biases' have an entry for each of a lane's two rows, which four lanes share.
enum { D_W1, D_W2, D_W3, MATRICES };
constexpr int BIAS_ENTRIES = MATRICES * ENTRIES, PARTIAL_ENTRIES = BIAS_ENTRIES + MATRICES * 2;

struct Sums {
    Fragment<SIDE> weights[MATRICES];
    float biases[MATRICES][2];
};

// The same in memory, as the threads hold it.
struct Partial {
    float at[PARTIAL_ENTRIES][WARPGROUP];
};

constexpr int SLICE_GROUPS = 2, TILE_STAGES = 2;

struct SliceShared {
    Slice slice;
    struct {
        Square x, dy;
    } tiles[SLICE_GROUPS][TILE_STAGES];
    Partial second_group;
    Barrier slice_landed, landed[SLICE_GROUPS][TILE_STAGES];
};

// Here a, b and d_hidden are [unit, token], so that their gradients can be a GEMM's left side.
__device__ void add_tile(Sums &sums, const Slice &w, const Square &x, const Square &dy,
                         const float (&biases)[2][2]) {
    Fragment<SIDE> a, b, hidden;
    gemm_async<SIDE>(a, rows_of(w.w1), rows_of(x), OVERWRITE);
    gemm_async<SIDE>(b, rows_of(w.w2), rows_of(x), OVERWRITE);
    gemm_async<SIDE>(hidden, columns_of(w.w3), rows_of(dy), OVERWRITE);
    await_gemms(a, b, hidden);
#pragma unroll
    for (int e = 0; e < ENTRIES; e++) {
        int row = half_of(e);
        GateGradients g =
            differentiate(a.at[e] + biases[0][row], b.at[e] + biases[1][row], hidden.at[e]);
        hidden.at[e] = g.hidden;
        sums.biases[D_W1][row] += a.at[e] = g.da;
        sums.biases[D_W2][row] += b.at[e] = g.db;
    }
    Packed<SIDE> da = packed(a), db = packed(b), h = packed(hidden);
    fence_registers(db), fence_registers(h);
    gemm_async(sums.weights[D_W1], da, columns_of(x), ADD);
    gemm_async(sums.weights[D_W2], db, columns_of(x), ADD);
    gemm_async(sums.weights[D_W3], h, columns_of(dy), ADD);
    await_gemms(sums.weights[D_W1], sums.weights[D_W2], sums.weights[D_W3]);
}

// The rows of b3's sums are y's columns.
__device__ void add_to_b3(Sums &sums, const Square &dy) {
    Packed<SIDE> columns = load_packed<SIDE, true>(dy, group_row());
#pragma unroll
    for (int e = 0; e < ENTRIES; e++) sums.biases[D_W3][half_of(e)] += columns[e];
}

__device__ void store_partial(const Sums &sums, Partial &second_group, Partial &to) {
    auto entry = [&](int e) {
        return e < BIAS_ENTRIES ? sums.weights[e / ENTRIES].at[e % ENTRIES]
                                : sums.biases[(e - BIAS_ENTRIES) / 2][e % 2];
    };
    int thread = threadIdx.x % WARPGROUP;
    if (warpgroup() == 1)
#pragma unroll
        for (int e = 0; e < PARTIAL_ENTRIES; e++) second_group.at[e][thread] = entry(e);
    __syncthreads();
    if (warpgroup() == 0)
#pragma unroll
        for (int e = 0; e < PARTIAL_ENTRIES; e++)
            to.at[e][thread] = entry(e) + second_group.at[e][thread];
}

__global__ void __launch_bounds__(SLICE_GROUPS *WARPGROUP, 1)
    by_slices_kernel(const __grid_constant__ Job job) {
    auto &shared = shared_as<SliceShared>();
    int slice = blockIdx.x % job.slices, group = warpgroup();
    auto place_of = [&](int turn) {
        return job.place_of((turn * SLICE_GROUPS + group) * job.parts + blockIdx.x / job.slices);
    };
    auto fetch = [&](int turn) {
        if (!leads_group() || place_of(turn).rows == 0) return;
        auto &tile = shared.tiles[group][turn % TILE_STAGES];
        Barrier &landed = shared.landed[group][turn % TILE_STAGES];
        load_async(tile.x, job.x, place_of(turn), landed);
        load_async(tile.dy, job.dy, place_of(turn), landed);
        landed.arrive();
    };
    if (threadIdx.x == 0) shared.slice_landed.start(1);
    if (leads_group())
        for (Barrier &landed : shared.landed[group]) landed.start(1);
    __syncthreads();
    if (threadIdx.x == 0) job.load(shared.slice, slice, shared.slice_landed);
    for (int turn = 0; turn < TILE_STAGES; turn++) fetch(turn);

    int unit = slice * SIDE + group_row() + Fragment<SIDE>::row(0);
    const SwigluWeights &w = job.a.weights;
    float biases[2][2] = {{bias_at(w.b1, unit, job.a.width), bias_at(w.b1, unit + 8, job.a.width)},
                          {bias_at(w.b2, unit, job.a.width), bias_at(w.b2, unit + 8, job.a.width)}};
    Sums sums = {};
    shared.slice_landed.await(0);
    for (int turn = 0; place_of(turn).rows > 0; turn++) {
        auto &tile = shared.tiles[group][turn % TILE_STAGES];
        shared.landed[group][turn % TILE_STAGES].await(turn / TILE_STAGES);
        if (slice == 0 && job.a.gradients.b3.data) add_to_b3(sums, tile.dy);
        add_tile(sums, shared.slice, tile.x, tile.dy, biases);
        sync_threads(1 + group, WARPGROUP);
        fetch(turn + TILE_STAGES);
    }
    store_partial(sums, shared.second_group, reinterpret_cast<Partial *>(job.partials)[blockIdx.x]);
}

// A warpgroup adds up one entry of a slice's partial sums, and puts it in its gradient.
__device__ void add_up_entry(const Job &job, int slice, int entry) {
    const Partial *partials = reinterpret_cast<const Partial *>(job.partials) + slice;
    float sum = 0;
#pragma unroll 33
    for (int part = 0; part < job.parts; part++)
        sum += partials[part * job.slices].at[entry][threadIdx.x % WARPGROUP];
    const SwigluWeights &d = job.a.gradients;
    auto put_within = [&](fg_rows to, int row, int64_t rows, int column, int64_t columns) {
        if (!to.data || row >= rows || column >= columns) return;
        job.a.narrow ? put<real>(to, row, column, sum) : put<float>(to, row, column, sum);
    };
    if (entry < BIAS_ENTRIES) {
        int matrix = entry / ENTRIES, column = Fragment<SIDE>::column(entry % ENTRIES);
        int unit = slice * SIDE + group_row() + Fragment<SIDE>::row(entry);
        if (matrix == D_W3) sum *= swiglu_headroom(DTYPE);
        if (matrix == D_W3)
            put_within(d.w3, column, job.a.out, unit, job.a.width);
        else
            put_within(matrix == D_W1 ? d.w1 : d.w2, unit, job.a.width, column, job.a.in);
        return;
    }
    int matrix = (entry - BIAS_ENTRIES) / 2, row = group_row() + Fragment<SIDE>::row(entry % 2 * 2);
    sum = quad_sum(sum);
    if (lane() % 4 != 0) return;
    if (matrix != D_W3)
        put_within(matrix == D_W1 ? d.b1 : d.b2, 0, 1, slice * SIDE + row, job.a.width);
    else if (slice == 0)
        put_within(d.b3, 0, 1, row, job.a.out);
}

// By rows: y and dx -------------------------------------------------------------------------------

constexpr int ROW_GROUPS = 4, SLICE_STAGES = 4, ADDING_BLOCKS = 8; // the last, for each slice

struct RowShared {
    Slice slices[SLICE_STAGES];
    Square x[ROW_GROUPS], dy[ROW_GROUPS];
    float b1[SWIGLU_SMALL_HIDDEN], b2[SWIGLU_SMALL_HIDDEN], b3[SIDE];
    Barrier slice_landed[SLICE_STAGES], landed[ROW_GROUPS];
};

// a or b of (2.1), for one slice.
__device__ Fragment<SIDE> widen(const Square &x, const Square &weight, const float *bias) {
    Fragment<SIDE> half = across(bias);
    gemm_async<SIDE>(half, rows_of(x), rows_of(weight), ADD);
    await_gemms(half);
    return half;
}

// (2.2) and (2.3).
__device__ void add_to_y(Fragment<SIDE> &y, const RowShared &shared, int slice, int group) {
    const Slice &w = shared.slices[slice % SLICE_STAGES];
    Fragment<SIDE> a = widen(shared.x[group], w.w1, shared.b1 + slice * SIDE);
    Fragment<SIDE> b = widen(shared.x[group], w.w2, shared.b2 + slice * SIDE);
#pragma unroll
    for (int e = 0; e < ENTRIES; e++) b.at[e] = hidden_of(a.at[e], b.at[e]);
    gemm_async(y, packed(b), rows_of(w.w3), ADD);
    await_gemms(y);
}

// (2.6) to (2.8). There are registers for only one of a, b and d_hidden at a time in f32.
__device__ void add_to_dx(Fragment<SIDE> &dx, const RowShared &shared, int slice, int group) {
    const Slice &w = shared.slices[slice % SLICE_STAGES];
    Packed<SIDE> da = packed(widen(shared.x[group], w.w2, shared.b2 + slice * SIDE)), db;
    Fragment<SIDE> x = widen(shared.x[group], w.w1, shared.b1 + slice * SIDE);
#pragma unroll
    for (int e = 0; e < ENTRIES; e += 2) {
        GateGradients left = differentiate(x.at[e], da[e], 1),
                      right = differentiate(x.at[e + 1], da[e + 1], 1);
        da.pair[e / 2] = pack_pair(left.da, right.da);
        db.pair[e / 2] = pack_pair(left.db, right.db);
    }
    gemm_async<SIDE>(x, rows_of(shared.dy[group]), columns_of(w.w3), OVERWRITE);
    await_gemms(x);
    da = da * packed(x), db = db * packed(x);
    fence_registers(db);
    gemm_async(dx, da, columns_of(w.w1), ADD);
    gemm_async(dx, db, columns_of(w.w2), ADD);
    await_gemms(dx);
}

template <bool BACKWARD>
__device__ void start_block(const Job &job, RowShared &shared, Place place, int group) {
    if (leads_group()) {
        shared.landed[group].start(1);
        load_async(shared.x[group], job.x, place, shared.landed[group]);
        if (BACKWARD) load_async(shared.dy[group], job.dy, place, shared.landed[group]);
        shared.landed[group].arrive();
    }
    if (threadIdx.x == WARP)
        for (int slice = 0; slice < min(job.slices, SLICE_STAGES); slice++) {
            shared.slice_landed[slice].start(1);
            job.load(shared.slices[slice], slice, shared.slice_landed[slice]);
        }
    for (int unit = threadIdx.x; unit < job.slices * SIDE; unit += blockDim.x) {
        shared.b1[unit] = bias_at(job.a.weights.b1, unit, job.a.width);
        shared.b2[unit] = bias_at(job.a.weights.b2, unit, job.a.width);
        if (unit < SIDE) shared.b3[unit] = bias_at(job.a.weights.b3, unit, job.a.out);
    }
    __syncthreads();
}

// A warpgroup takes a tile of rows. In backward, blocks after those add up the partial sums.
template <bool BACKWARD>
__global__ void __launch_bounds__(ROW_GROUPS *WARPGROUP, 1)
    by_rows_kernel(const __grid_constant__ Job job, int row_blocks) {
    auto &shared = shared_as<RowShared>();
    int group = warpgroup(), extra = int(blockIdx.x) - row_blocks;
    if (BACKWARD && extra >= 0) {
        for (int entry = extra % ADDING_BLOCKS * ROW_GROUPS + group; entry < PARTIAL_ENTRIES;
             entry += ADDING_BLOCKS * ROW_GROUPS)
            add_up_entry(job, extra / ADDING_BLOCKS, entry);
        return;
    }
    Place place = job.place_of(blockIdx.x * ROW_GROUPS + group);
    start_block<BACKWARD>(job, shared, place, group);
    float headroom = BACKWARD ? 1 : swiglu_headroom(DTYPE);
    Fragment<SIDE> result = across(shared.b3) * filled<SIDE>(1 / headroom);
    fence_registers(result);
    shared.landed[group].await(0);
    for (int slice = 0; slice < job.slices; slice++) {
        int stage = slice % SLICE_STAGES;
        shared.slice_landed[stage].await(slice / SLICE_STAGES);
        (BACKWARD ? add_to_dx : add_to_y)(result, shared, slice, group);
        if (slice + SLICE_STAGES >= job.slices) continue;
        __syncthreads();
        if (threadIdx.x == 0)
            job.load(shared.slices[stage], slice + SLICE_STAGES, shared.slice_landed[stage]);
    }
    sync_threads(1 + group, WARPGROUP);
    store_packed(shared.x[group], packed(result * filled<SIDE>(headroom)), group_row());
    fence_async_proxy();
    sync_threads(1 + group, WARPGROUP);
    if (leads_group()) store_async(job.result, shared.x[group], place), await_stores();
}

Job describe(const SwigluSmallArgs &a, fg_queue *queue) {
    return {a,
            tensor_map<SIDE>(a.x, a.rows, a.in, queue),
            tensor_map<SIDE>(a.dy, a.rows, a.out, queue),
            tensor_map<SIDE>(a.y.data ? a.y : a.dx, a.rows, a.y.data ? a.out : a.in, queue),
            tensor_map<SIDE>(a.weights.w1, a.width, a.in, queue),
            tensor_map<SIDE>(a.weights.w2, a.width, a.in, queue),
            tensor_map<SIDE>(a.weights.w3, a.out, a.width, queue),
            int(divide_up(a.width, SIDE))};
}

template <bool BACKWARD>
void launch_by_rows(const Job &job, int extra_blocks, const fg_queue *queue) {
    int blocks = job.result.present ? divide_up(job.a.rows, ROW_GROUPS * SIDE) : 0;
    launch_with<RowShared>(by_rows_kernel<BACKWARD>, blocks + extra_blocks, ROW_GROUPS * WARPGROUP,
                           queue, job, blocks);
}

void small_forward(const SwigluSmallArgs &a, fg_queue *queue) {
    launch_by_rows<false>(describe(a, queue), 0, queue);
}

// The partial sums take 51 KiB for each multiprocessor, which the workspace has many times over.
void small_backward(const SwigluSmallArgs &a, fg_queue *queue) {
    Job job = describe(a, queue);
    const SwigluWeights &d = job.a.gradients;
    if (d.w1.data || d.w2.data || d.w3.data || d.b1.data || d.b2.data || d.b3.data)
        job.parts = smaller(divide_up(job.a.rows, SLICE_GROUPS * SIDE),
                            larger(queue->multiprocessors / job.slices, 1));
    job.partials = floats(queue->workspace);
    launch_with<SliceShared>(by_slices_kernel, job.parts * job.slices, SLICE_GROUPS * WARPGROUP,
                             queue, job);
    launch_by_rows<true>(job, job.parts ? job.slices * ADDING_BLOCKS : 0, queue);
}

} // namespace

DEFINE_KERNEL(swiglu_small_forward, small_forward)
DEFINE_KERNEL(swiglu_small_backward, small_backward)
