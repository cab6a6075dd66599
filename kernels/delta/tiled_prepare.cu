// All that a chunk can do before it knows its state. A warpgroup takes one chunk of one value head,
// and each warp one block of its tokens. The channels come through shared memory K at a time.
#include "tiled_gates.cuh"
#include "tiled_inverse.cuh"
#include <algorithm>

namespace {

struct Parameters {
    DeltaTiledArgs a;
    ChunkMap<> q, k, q_in, k_in, k_out, pn, n_low;
    ChunkMap<float> g;
};

// With one gate for each head.
template <int K, bool CHANNELS>
struct Shared {
    SwizzledTile<CHUNK, K> q, k;
    Solving solving;
    DeltaFactors factors;
    Barrier landed;
};

template <int K>
struct Shared<K, true> {
    SwizzledTile<CHUNK, K> q, k; // then q_in and k_in
    union {
        SwizzledTile<CHUNK, K, float> g;
        SwizzledTile<CHUNK, K> k_out;
    };
    union {
        SwizzledTile<CHUNK, K> k_block; // decayed to the end of its block
        Solving solving;
    };
    float block_decay[BLOCKS][K];
    DeltaFactors factors;
    Barrier landed;
};

// P and M of (6.4), of q and k as they were given.
struct Scores {
    Sums p, m;
};

// Each token's sum of squares, of which four lanes have a part each.
struct Squares {
    RowPair q, k;
};

template <int K, bool CHANNELS>
__device__ void add_squares(const Shared<K, CHANNELS> &shared, Squares &squares) {
    Fragment<K> q = unpacked(load_packed<K>(shared.q, warp_row()));
    squares.q.add_products(q, q);
    Fragment<K> k = unpacked(load_packed<K>(shared.k, warp_row()));
    squares.k.add_products(k, k);
}

__device__ void store_units(DeltaFactors &f, Squares squares, bool normalise) {
    squares.q.sum_lanes();
    squares.k.sum_lanes();
#pragma unroll
    for (int e = 0; e <= 2 && lane() % 4 == 0; e += 2) {
        int token = warp_row() + Square::row(e);
        f.q_unit[token] = normalise ? rsqrtf(squares.q.of(e) + float(DELTA_L2_EPS)) : 1;
        f.k_unit[token] = normalise ? rsqrtf(squares.k.of(e) + float(DELTA_L2_EPS)) : 1;
    }
}

// The channels that are in shared memory: `count` of them from `first` on, and then zeros.
struct Channels {
    int first, count;
};

// Lower gates, down to -infinity, are raised to this before they are summed. Its decay is below
// f32's normal numbers, and it leaves the sums more bits than a real has for the gates after it.
constexpr float LEAST_GATE = -88;

// (6.2), by one warp with two tokens to a lane.
__device__ void sum_gates(float *sums, fg_rows g, const Task &task) {
    float pair[2];
#pragma unroll
    for (int i = 0; i < 2; i++) {
        int token = 2 * lane() + i;
        pair[i] =
            token < task.chunk.length ? get<float>(g, task.chunk.start + token, task.head) : 0;
        if (pair[i] < LEAST_GATE) pair[i] = LEAST_GATE;
    }
    float sum = pair[0] + pair[1];
#pragma unroll
    for (int reach = 1; reach < WARP; reach *= 2) {
        float earlier = __shfl_up_sync(ALL_LANES, sum, reach);
        if (lane() >= reach) sum += earlier;
    }
    float before = __shfl_up_sync(ALL_LANES, sum, 1);
    sums[2 * lane()] = (lane() ? before : 0) + pair[0];
    sums[2 * lane() + 1] = sum;
}

// One gate factors out of the sum over channels (5.7), so its decays are applied afterwards.
template <int K>
__device__ void add_scores(Shared<K, false> &shared, Channels channels, Scores &scores) {
    Sum sum = channels.first > 0 ? ADD : OVERWRITE;
    gemm_async<K>(scores.p, rows_of(shared.q), rows_of(shared.k), sum);
    gemm_async<K>(scores.m, rows_of(shared.k), rows_of(shared.k), sum);
    await_gemms(scores.p, scores.m);
    __syncthreads();
}

// The scores of a warp's tokens with each other: a GEMM for each length of run. Leaves q and k
// decayed from the block's start, and k_block.
template <int K>
__device__ void score_own_block(Shared<K, true> &shared, int count, Square &p, Square &m) {
    constexpr int LEVELS = 4;
    Square level_p[LEVELS] = {}, level_m[LEVELS] = {};
    p = m = {};
#pragma unroll 1
    for (int channel = 0; channel < count; channel += WARP_ROWS) {
        PackedSquare given_q = load_packed<16>(shared.q, warp_row(), channel);
        PackedSquare given_k = load_packed<16>(shared.k, warp_row(), channel);
        add_dots(p, given_q, given_k); // right on the diagonal
        Square q = unpacked(given_q), k = unpacked(given_k);
        Decays<true> decays(entries([&](int e) {
            return (&shared.g.at(warp_row() + q.row(e), channel + q.column(e & ~1)))[e % 2];
        }));
#pragma unroll
        for (int level = 0; level < LEVELS; level++) {
            PackedSquare earlier = packed(k * decays.until_end);
            add_dots(level_p[level], packed(q * decays.since_start), earlier);
            add_dots(level_m[level], packed(k * decays.since_start), earlier);
            decays.join(1 << level);
        }
        store_packed(shared.q, packed(q * decays.since_start), warp_row(), channel);
        store_packed(shared.k, packed(k * decays.since_start), warp_row(), channel);
        store_packed(shared.k_block, packed(k * decays.until_end), warp_row(), channel);
#pragma unroll
        for (int e = 0; e < q.ENTRIES; e++)
            if (q.row(e) == 0)
                shared.block_decay[warp_row() / WARP_ROWS][channel + q.column(e)] =
                    decays.whole.at[e];
    }
#pragma unroll
    for (int level = 0; level < LEVELS; level++)
#pragma unroll
        for (int e = 0; e < p.ENTRIES; e++)
            if (meet_at(1 << level, p.row(e), p.column(e)))
                p.at[e] = level_p[level].at[e], m.at[e] = level_m[level].at[e];
}

// A warp's q and k decay back through the earlier blocks, meeting each one's keys on the way, and
// so end as q_in and k_in. Its k_block decays through the later ones, to k_out.
template <int K>
__device__ void score_earlier_blocks(Shared<K, true> &shared, int count, Scores &scores) {
    int own = warp_row() / WARP_ROWS;
#pragma unroll 2
    for (int channel = 0; channel < count; channel += WARP_ROWS) {
        Square q = unpacked(load_packed<16>(shared.q, warp_row(), channel));
        Square k = unpacked(load_packed<16>(shared.k, warp_row(), channel));
        Square k_out = unpacked(load_packed<16>(shared.k_block, warp_row(), channel));
#pragma unroll
        for (int n = BLOCKS - 1; n >= 0; n--) {
            Square decay = across<16>(&shared.block_decay[n][channel]);
            if (n > own) k_out = k_out * decay;
            if (n >= own || n == BLOCKS - 1) continue;
            PackedSquare earlier = load_packed<16>(shared.k_block, n * WARP_ROWS, channel);
            add_dots(block_of(scores.p, n), packed(q), earlier);
            add_dots(block_of(scores.m, n), packed(k), earlier);
            q = q * decay, k = k * decay;
        }
        store_packed(shared.q, packed(q), warp_row(), channel);
        store_packed(shared.k, packed(k), warp_row(), channel);
        store_packed(shared.k_out, packed(k_out), warp_row(), channel);
    }
}

// From the sum of the gates. A product of their decays would round a gate of -1e-8 away.
template <int K>
__device__ void find_chunk_decay(Shared<K, true> &shared, int first) {
    if (threadIdx.x >= K) return;
    float sum = 0;
#pragma unroll
    for (int token = 0; token < CHUNK; token++) sum += shared.g.at(token, threadIdx.x);
    shared.factors.decay[first + threadIdx.x] = fast_exp(sum);
}

template <int K>
__device__ void add_scores(Shared<K, true> &shared, Channels channels, Scores &scores) {
    Square p, m;
    find_chunk_decay(shared, channels.first);
    score_own_block(shared, channels.count, p, m);
    if (channels.first == 0) scores = {};
#pragma unroll
    for (int n = 0; n < BLOCKS; n++)
        if (n * WARP_ROWS == warp_row()) {
            block_of(scores.p, n) = block_of(scores.p, n) + p;
            block_of(scores.m, n) = block_of(scores.m, n) + m;
        }
    __syncthreads();
    score_earlier_blocks(shared, channels.count, scores);
    fence_async_proxy();
    __syncthreads();
}

// A thread to a token.
template <bool CHANNELS>
__device__ void find_factors(DeltaFactors &f, float scale) {
    int i = threadIdx.x;
    if (i >= CHUNK) return;
    float since_start = CHANNELS ? 1 : fast_exp(f.gate[i]);
    f.q_in[i] = scale * f.q_unit[i] * since_start;
    f.k_in[i] = f.k_unit[i] * since_start;
    f.k_out[i] = f.k_unit[i] * (CHANNELS ? 1 : fast_exp(f.gate[CHUNK - 1] - f.gate[i]));
}

template <int K, bool CHANNELS>
__device__ void load_channels(Shared<K, CHANNELS> &shared, const Parameters &p, const Task &task,
                              int first) {
    await_stores();
    load_async(shared.q, p.q, task.tokens(task.key_head, first), shared.landed);
    load_async(shared.k, p.k, task.tokens(task.key_head, first), shared.landed);
    if constexpr (CHANNELS)
        if (is_ready(p.a.call.given.gate))
            load_async(shared.g, p.g, task.tokens(task.head, first), shared.landed);
    shared.landed.arrive();
}

template <int K>
__device__ void store_channels(Shared<K, true> &shared, const Parameters &p, const Task &task,
                               int first) {
    store_async(p.q_in, shared.q, task.tokens(task.head, first));
    store_async(p.k_in, shared.k, task.tokens(task.head, first));
    store_async(p.k_out, shared.k_out, task.tokens(task.head, first));
}

template <int K, bool CHANNELS>
__device__ void start_loads(Shared<K, CHANNELS> &shared, const Parameters &p, const Task &task) {
    const DeltaInputs &given = p.a.call.given;
    if (starts_copies()) {
        shared.landed.start(1);
        load_channels(shared, p, task, 0);
    }
    if (!CHANNELS && threadIdx.x / WARP == 1) sum_gates(shared.factors.gate, given.g, task);
    if (int token = threadIdx.x - CHUNK; token >= 0)
        shared.factors.beta[token] = get_beta(given, task.chunk, token, task.head);
}

// Everything that sums over channels. It also stores q_in, k_in and k_out, and the norms' factors.
template <int TILES, int K, bool CHANNELS>
__device__ Scores find_scores(Shared<K, CHANNELS> &shared, const Parameters &p, const Task &task) {
    Scores scores;
    Squares squares = {};
#pragma unroll 1
    for (int tile = 0; tile < TILES; tile++) {
        Channels channels = {tile * K, min(K, int(p.a.call.sizes.key_dim) - tile * K)};
        if (tile > 0 && starts_copies()) load_channels(shared, p, task, channels.first);
        if constexpr (CHANNELS)
            if (!is_ready(p.a.call.given.gate)) {
                if (tile > 0) __syncthreads(); // k_out has left the gates' place
                activate_gates<WARPGROUP>(shared.g, p.a.call, task, channels.first);
                __syncthreads();
            }
        shared.landed.await(tile);
        add_squares(shared, squares);
        if (tile == TILES - 1) store_units(shared.factors, squares, p.a.call.normalise);
        add_scores(shared, channels, scores);
        if constexpr (CHANNELS)
            if (starts_copies()) store_channels(shared, p, task, channels.first);
    }
    if (CHANNELS) return scores;
    Sums decays = decays_between(shared.factors.gate);
    return {scores.p * decays, scores.m * decays};
}

// Leaves P, and N^T above its diagonal, in space.p; and N's low part in space.low.
__device__ void fill_square(Solving &space, const Scores &scores, const DeltaFactors &f,
                            float scale) {
    Sums p = scores.p * across(f.k_unit) * (down(f.q_unit + warp_row()) * filled<CHUNK>(scale));
    Sums m = scores.m * across(f.k_unit) * down(f.k_unit + warp_row());
    store_packed(space.p, where(packed(p), [](int i, int j) { return j <= i; }), warp_row());
    m = entries<CHUNK>([&](int e) { return m.column(e) < warp_row() + m.row(e) ? m.at[e] : 0; });
    Split<CHUNK> n = split(inverse_of(m, f.beta, space));
    __syncthreads();
    store_packed(space.high, n.high, warp_row());
    store_packed(space.low, n.low, warp_row());
    __syncthreads();
    Packed<CHUNK> n_turned = load_packed<CHUNK, true>(space.high, warp_row());
    store_packed(space.p, load_packed<CHUNK>(space.p, warp_row()) + n_turned, warp_row());
    fence_async_proxy();
    __syncthreads();
}

// A head's keys are TILES tiles of K channels.
template <int K, int TILES, bool CHANNELS>
__global__ void __launch_bounds__(WARPGROUP, std::min(4, BLOCKS_THAT_FIT<Shared<K, CHANNELS>>))
    prepare_kernel(const __grid_constant__ Parameters p) {
    auto &shared = shared_as<Shared<K, CHANNELS>>();
    const DeltaSizes &s = p.a.call.sizes;
    Task task(s, blockIdx.x / int(s.value_heads), blockIdx.x % int(s.value_heads));
    if (task.chunk.length > 0) start_loads(shared, p, task);
    zero_spare_rows(s.chunking, p.a.call.o, s.value_heads * s.value_dim);
    if (task.chunk.length == 0) return;
    __syncthreads();
    Scores scores = find_scores<TILES>(shared, p, task);
    find_factors<CHANNELS>(shared.factors, s.scale);
    fill_square(shared.solving, scores, shared.factors, s.scale);
    if (starts_copies()) {
        store_async(p.pn, shared.solving.p, task.tokens(task.head));
        store_async(p.n_low, shared.solving.low, task.tokens(task.head));
    }
    for (int i = threadIdx.x; i < factor_bytes(&s) / sizeof(float2); i += WARPGROUP)
        reinterpret_cast<float2 *>(task.factors(p.a))[i] =
            reinterpret_cast<float2 *>(&shared.factors)[i];
    await_stores();
}

template <int K, int TILES>
void launch_for(const Parameters &p, fg_queue *queue) {
    static_assert(sizeof(Shared<K, true>) <= MAX_SHARED_BYTES);
    const DeltaSizes &s = p.a.call.sizes;
    int64_t tasks = s.chunking.capacity * s.value_heads;
    if (s.gate_dim > 1)
        launch_with<Shared<K, true>>(prepare_kernel<K, TILES, true>, tasks, WARPGROUP, queue, p);
    else
        launch_with<Shared<K, false>>(prepare_kernel<K, TILES, false>, tasks, WARPGROUP, queue, p);
}

void prepare(const DeltaTiledArgs &a, fg_queue *queue) {
    const DeltaSizes &s = a.call.sizes;
    Parameters p = {a,
                    token_map(s, a.call.given.q, s.heads, s.key_dim, queue),
                    token_map(s, a.call.given.k, s.heads, s.key_dim, queue),
                    token_map(s, a.q_in, s.value_heads, s.key_dim, queue),
                    token_map(s, a.k_in, s.value_heads, s.key_dim, queue),
                    token_map(s, a.k_out, s.value_heads, s.key_dim, queue),
                    token_map(s, a.pn, s.value_heads, CHUNK, queue),
                    token_map(s, a.n_low, s.value_heads, CHUNK, queue)};
    if (s.gate_dim > 1 && is_ready(a.call.given.gate))
        p.g = token_map<float>(s, a.call.given.g, s.value_heads, s.key_dim, queue);
    if constexpr (HAS_TMA)
        if (s.key_dim > DELTA_SMALL_KEY) return launch_for<128, 2>(p, queue);
    (padded_keys(&s) == 64 ? launch_for<64, 1> : launch_for<128, 1>)(p, queue);
}

} // namespace

DEFINE_KERNEL(delta_tiled_prepare, prepare)
