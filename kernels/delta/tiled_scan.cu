// The scan (6.28), in both directions. A warpgroup scans one slab of one head along a sequence,
// with the state in its registers. Everything is transposed, so that a value is a row: then the
// state is the left side of each GEMM that reads it, and never goes through memory.
#include "tiled_carry.cuh"

namespace {

struct Parameters {
    DeltaTiledArgs a;
    bool summing; // the first of two scans, which writes nothing but summaries
    ChunkMap<> q_in, k_in, k_out, pn, n_low;
    ChunkMap<> values;            // v, or d_o
    ChunkMap<> states, solved, o; // h and y, or dh and r; o in forward alone
};

template <int K>
struct Shared {
    SwizzledTile<CHUNK, K> q_in, k_in, k_out, state;
    SwizzledTile<CHUNK, CHUNK> p, n_low, values[HAS_TMA ? 2 : 1];
    union {
        SwizzledTile<CHUNK, CHUNK> n_turned, o;
    };
    DeltaFactors factors;
    Barrier ready; // the loads have landed, and the last step's stores have left
    Barrier done;  // with two stages: the results are ready to be stored

    // A warp writes only the columns that it has read, so one tile can serve both. TMA needs two,
    // to load the next while it stores this one.
    __device__ SwizzledTile<CHUNK, CHUNK> &solved() {
        return values[HAS_TMA];
    }
};

// A summary has more slabs than the state. The extra ones start as the identity and meet no values,
// so they end as the matrix by which the part multiplies a state.
__host__ __device__ int slabs_of(const Parameters &p) {
    const DeltaSizes &s = p.a.call.sizes;
    return (padded_values(&s) + (p.summing ? padded_keys(&s) : 0)) / DELTA_SLAB;
}

struct Scan {
    int slab, head, part, sequence;

    __device__ explicit Scan(const Parameters &p) {
        int slabs = slabs_of(p), heads = p.a.call.sizes.value_heads, parts = p.a.parts;
        slab = blockIdx.x % slabs;
        head = blockIdx.x / slabs % heads;
        part = blockIdx.x / slabs / heads % parts;
        sequence = blockIdx.x / slabs / heads / parts;
    }
    // The value that a state fragment's entry belongs to.
    __device__ int value_of(int entry) const {
        return slab * DELTA_SLAB + warp_row() + Sums::row(entry);
    }
    // Where a state fragment's entry, and the next, lie in a part's summary.
    __device__ float2 &in_summary(const DeltaTiledArgs &a, int of_part, int entry) const {
        float *at =
            summary_of(a, sequence, head, of_part) + value_of(entry) * padded_keys(&a.call.sizes);
        return *reinterpret_cast<float2 *>(at + Sums::column(entry));
    }
};

template <int K>
__device__ Fragment<K> first_state(const Parameters &p, const Scan &scan) {
    const DeltaCall &call = p.a.call;
    if (p.summing) {
        int values = padded_values(&call.sizes);
        return entries<K>(
            [&](int e) { return float(scan.value_of(e) - values == Sums::column(e)); });
    }
    if (scan.part > 0)
        return entries<K>([&](int e) {
            float2 pair = scan.in_summary(p.a, scan.part - 1, e & ~1);
            return e % 2 ? pair.y : pair.x;
        });
    if (!call.start.data) return {};
    return entries<K>([&](int e) {
        return starting_state(call, scan.sequence, scan.head, Sums::column(e), scan.value_of(e));
    });
}

// A tile that no result depends on is asked for with no rows, which costs no traffic.
template <int K, bool REVERSED>
__device__ void load_chunk(Shared<K> &shared, const Parameters &p, const Scan &scan,
                           const Task &task) {
    const DeltaSizes &s = p.a.call.sizes;
    bool has_values = scan.slab * DELTA_SLAB < s.value_dim;
    bool has_output = REVERSED ? has_values : !p.summing;
    Place keys = task.tokens(s.gate_dim > 1 ? task.head : task.key_head), none = {};
    Place values = task.tokens(task.head, scan.slab * DELTA_SLAB);
    load_async(shared.k_in, p.k_in, keys, shared.ready);
    if (s.gate_dim > 1) load_async(shared.k_out, p.k_out, keys, shared.ready);
    load_async(shared.q_in, p.q_in, has_output ? keys : none, shared.ready);
    load_async(shared.p, p.pn, task.tokens(task.head), shared.ready);
    load_async(shared.n_low, p.n_low, task.tokens(task.head), shared.ready);
    load_async(shared.values[0], p.values, has_values ? values : none, shared.ready);
    load_async(shared.factors, task.factors(p.a), shared.ready, factor_bytes(&s));
}

// P and N^T arrive as one square, in P's tile.
template <int K>
__device__ void part_triangles(Shared<K> &shared) {
    Packed<CHUNK> both = load_packed<CHUNK>(shared.p, warp_row());
    store_packed(shared.p, where(both, [](int i, int j) { return j <= i; }), warp_row());
    store_packed(shared.n_turned, where(both, [](int i, int j) { return j > i; }), warp_row());
    fence_async_proxy();
    sync_warpgroup();
}

// From x to y = x - N beta x, which it stores, and returns beta y. That starts from the same
// rounded beta x as the GEMM, so the rounding acts as a small change to x, and does not build
// up.
template <int K, bool DOWN>
__device__ Sums solve(const Sums &x, Operand<DOWN> n, Operand<!DOWN> n_low, Shared<K> &shared) {
    Sums earlier;
    Packed<CHUNK> beta_x = packed(x * across(shared.factors.beta));
    split_gemm_async(earlier, beta_x, n, n_low);
    await_gemms(earlier);
    store_packed<true>(shared.solved(), packed(x + -earlier), warp_row());
    return unpacked(beta_x) + -earlier * across(shared.factors.beta);
}

template <int K>
__device__ void decay(Fragment<K> &state, const DeltaFactors &f, bool by_channel) {
    if (by_channel)
        state = state * across<K>(f.decay);
    else
        state = state * filled<K>(decay_of_chunk(f.gate));
}

// Stores the state rounded, starts c = state keys^T, decays the state and parts the triangles. A
// large state leaves no registers for its rounded copy, so the GEMM reads that from shared memory.
template <int K>
__device__ void start_step(Sums &c, Fragment<K> &state, const SwizzledTile<CHUNK, K> &keys,
                           Shared<K> &shared, bool by_channel) {
    if constexpr (K <= DELTA_SMALL_KEY) {
        Packed<K> rounded = packed(state);
        decay(state, shared.factors, by_channel);
        gemm_async(c, rounded, rows_of(keys), OVERWRITE);
        store_packed(shared.state, rounded, warp_row());
        part_triangles(shared);
    } else {
        store_packed(shared.state, packed(state), warp_row());
        decay(state, shared.factors, by_channel);
        fence_registers(state);
        part_triangles(shared);
        gemm_async<K>(c, rows_of(shared.state), rows_of(keys), OVERWRITE);
    }
}

template <int K>
__device__ void step_forward(Fragment<K> &h, Shared<K> &shared, bool by_channel) {
    const DeltaFactors &f = shared.factors;
    const auto &k_out = by_channel ? shared.k_out : shared.k_in;
    Sums recalled, o;
    start_step(recalled, h, shared.k_in, shared, by_channel);
    await_gemms(recalled);
    Sums v = unpacked(load_packed<CHUNK, true>(shared.values[0], warp_row()));
    Sums u = solve(v + -recalled * across(f.k_in), columns_of(shared.n_turned),
                   rows_of(shared.n_low), shared);
    Packed<CHUNK> packed_u = packed(u), written = packed(u * across(f.k_out));
    fence_registers(packed_u), fence_registers(written); // now, to free u's registers for o
    gemm_async<K>(o, rows_of(shared.state), rows_of(shared.q_in), OVERWRITE);
    gemm_async(h, written, columns_of(k_out), ADD);
    await_gemms(o, h);
    o = o * across(f.q_in);
    gemm_async(o, packed_u, rows_of(shared.p), ADD);
    sync_warpgroup(); // o goes where the other warps were reading N
    await_gemms(o);
    store_packed<true>(shared.o, packed(o), warp_row());
}

template <int K>
__device__ void step_backward(Fragment<K> &dh, Shared<K> &shared, bool by_channel) {
    const DeltaFactors &f = shared.factors;
    Sums du;
    start_step(du, dh, by_channel ? shared.k_out : shared.k_in, shared, by_channel);
    Packed<CHUNK> d_o = load_packed<CHUNK, true>(shared.values[0], warp_row());
    await_gemms(du);
    du = du * across(f.k_out);
    gemm_async(du, d_o, columns_of(shared.p), ADD);
    gemm_async(dh, packed(unpacked(d_o) * across(f.q_in)), columns_of(shared.q_in), ADD);
    await_gemms(du, dh);
    Sums dv = solve(du, rows_of(shared.n_turned), columns_of(shared.n_low), shared);
    gemm_async(dh, packed(-dv * across(f.k_in)), columns_of(shared.k_in), ADD);
    await_gemms(dh);
}

template <int K>
__device__ void leave_state(const Fragment<K> &state, const Parameters &p, const Scan &scan) {
    const DeltaCall &call = p.a.call;
    if (p.summing) {
#pragma unroll
        for (int e = 0; e < state.ENTRIES; e += 2)
            scan.in_summary(p.a, scan.part, e) = {state.at[e], state.at[e + 1]};
    } else if (call.end.data && scan.part == p.a.parts - 1) {
#pragma unroll
        for (int e = 0; e < state.ENTRIES; e++) {
            int64_t column =
                state_column(&call.sizes, scan.head, Sums::column(e), scan.value_of(e));
            if (column >= 0) put<float>(call.end, scan.sequence, column, state.at[e]);
        }
    }
}

template <int K, bool REVERSED>
__device__ void store_chunk(Shared<K> &shared, const Parameters &p, const Scan &scan,
                            const Task &task) {
    Place values = task.tokens(task.head, scan.slab * DELTA_SLAB);
    store_async(p.states, shared.state, task.state(p.a.call.sizes, scan.slab));
    store_async(p.solved, shared.solved(), values);
    if (!REVERSED) store_async(p.o, shared.o, values);
}

// The chunks that a scan takes, in its order.
template <bool REVERSED>
struct Steps {
    int first, count;

    __device__ Steps(const Parameters &p, const Scan &scan) {
        const int64_t *firsts = p.a.call.sizes.chunking.first + scan.sequence;
        int64_t all = firsts[1] - firsts[0];
        int begin = all * scan.part / p.a.parts;
        count = all * (scan.part + 1) / p.a.parts - begin;
        first = firsts[0] + (REVERSED ? all - 1 - begin : begin);
    }
    __device__ Task at(const Parameters &p, const Scan &scan, int step) const {
        return Task(p.a.call.sizes, REVERSED ? first - step : first + step, scan.head);
    }
};

template <bool REVERSED, int K>
__device__ void take_step(Fragment<K> &state, Shared<K> &shared, const Parameters &p) {
    bool by_channel = p.a.call.sizes.gate_dim > 1;
    REVERSED ? step_backward(state, shared, by_channel) : step_forward(state, shared, by_channel);
    fence_async_proxy();
}

// Blocks that share a multiprocessor hide each other's loads.
template <int K, bool REVERSED>
__global__ void __launch_bounds__(WARPGROUP, BLOCKS_THAT_FIT<Shared<K>>)
    scan_kernel(const __grid_constant__ Parameters p) {
    auto &shared = shared_as<Shared<K>>();
    Scan scan(p);
    if (p.summing && scan.part == p.a.parts - 1) return;
    Steps<REVERSED> steps(p, scan);
    auto load = [&](int step) {
        if (step < steps.count) load_chunk<K, REVERSED>(shared, p, scan, steps.at(p, scan, step));
        await_stores();
        shared.ready.arrive();
    };
    if (starts_copies()) shared.ready.start(1), load(0);
    __syncthreads();
    Fragment<K> state = first_state<K>(p, scan);
    for (int step = 0; step < steps.count; step++) {
        shared.ready.await(step);
        take_step<REVERSED>(state, shared, p);
        __syncthreads();
        if (!starts_copies()) continue;
        if (!p.summing) store_chunk<K, REVERSED>(shared, p, scan, steps.at(p, scan, step));
        load(step + 1);
    }
    leave_state(state, p, scan);
}

// Starting a step's copies takes a third as long as the step, so here a thread does nothing else.
template <int K, bool REVERSED>
__device__ void copy_chunks(Shared<K> (&stages)[2], const Parameters &p, const Scan &scan,
                            Steps<REVERSED> steps) {
    for (int step = -2; step < steps.count; step++) {
        Shared<K> &shared = stages[step & 1];
        if (step >= 0) shared.done.await(step / 2);
        if (step + 2 < steps.count)
            load_chunk<K, REVERSED>(shared, p, scan, steps.at(p, scan, step + 2));
        if (step >= 0 && !p.summing)
            store_chunk<K, REVERSED>(shared, p, scan, steps.at(p, scan, step));
        await_stores();
        shared.ready.arrive();
    }
}

// For long scans on Hopper. A block has a multiprocessor to itself, with a second stage, and a warp
// that loads and stores one chunk while the others work on the next.
template <int K, bool REVERSED>
__global__ void __launch_bounds__(WARPGROUP + WARP, 1)
    pipelined_scan_kernel(const __grid_constant__ Parameters p) {
    auto &stages = shared_as<Shared<K>[2]>();
    Scan scan(p);
    if (p.summing && scan.part == p.a.parts - 1) return;
    Steps<REVERSED> steps(p, scan);
    if (threadIdx.x < 2)
        stages[threadIdx.x].ready.start(1), stages[threadIdx.x].done.start(WARPGROUP);
    __syncthreads();
    if (warpgroup() > 0) {
        if (starts_copies(WARPGROUP / WARP)) copy_chunks(stages, p, scan, steps);
        return;
    }
    Fragment<K> state = first_state<K>(p, scan);
    for (int step = 0; step < steps.count; step++) {
        Shared<K> &shared = stages[step % 2];
        shared.ready.await(step / 2);
        take_step<REVERSED>(state, shared, p);
        shared.done.arrive();
    }
    leave_state(state, p, scan);
}

// In chunks. A shorter scan would spend its time filling the pipeline.
constexpr int LONG_SCAN = 4;

template <int K, bool REVERSED>
void launch_scans(const Parameters &p, fg_queue *queue) {
    static_assert(sizeof(Shared<K>) <= MAX_SHARED_BYTES);
    const DeltaSizes &s = p.a.call.sizes;
    int64_t scans = s.chunking.sequences * p.a.parts * s.value_heads * slabs_of(p);
    if constexpr (HAS_TMA && K <= DELTA_SMALL_KEY)
        if (scans <= queue->multiprocessors ||
            s.chunking.capacity >= LONG_SCAN * s.chunking.sequences * p.a.parts)
            return launch_with<Shared<K>[2]>(pipelined_scan_kernel<K, REVERSED>, scans,
                                             WARPGROUP + WARP, queue, p);
    launch_with<Shared<K>>(scan_kernel<K, REVERSED>, scans, WARPGROUP, queue, p);
}

template <int K, bool REVERSED>
void launch_for(Parameters p, fg_queue *queue) {
    if (p.a.parts > 1) {
        p.summing = true;
        launch_scans<K, REVERSED>(p, queue);
        launch_carry<K>(p.a, queue);
    }
    p.summing = false;
    launch_scans<K, REVERSED>(p, queue);
}

template <bool REVERSED>
void scan(const DeltaTiledArgs &a, fg_queue *queue) {
    const DeltaSizes &s = a.call.sizes;
    const DeltaInputs &given = a.call.given;
    bool decayed = s.gate_dim > 1;
    auto keys = [&](fg_rows matrix) {
        return token_map(s, matrix, decayed ? s.value_heads : s.heads, s.key_dim, queue);
    };
    auto values = [&](fg_rows matrix) {
        return token_map(s, matrix, s.value_heads, s.value_dim, queue);
    };
    Parameters p = {a,
                    false,
                    keys(decayed ? a.q_in : given.q),
                    keys(decayed ? a.k_in : given.k),
                    keys(a.k_out),
                    token_map(s, a.pn, s.value_heads, CHUNK, queue),
                    token_map(s, a.n_low, s.value_heads, CHUNK, queue),
                    values(REVERSED ? a.call.o : given.v),
                    state_map(s, REVERSED ? a.dh : a.h, queue),
                    values(REVERSED ? a.r : a.y),
                    values(REVERSED ? fg_rows{} : a.call.o)};
    if constexpr (HAS_TMA)
        if (s.key_dim > DELTA_SMALL_KEY) return launch_scans<256, REVERSED>(p, queue);
    (padded_keys(&s) == 64 ? launch_for<64, REVERSED> : launch_for<128, REVERSED>)(p, queue);
}

} // namespace

DEFINE_KERNEL(delta_tiled_scan, scan<false>)
DEFINE_KERNEL(delta_tiled_scan_backward, scan<true>)
