// From a chunk's d_o, y, r, h and dh to the gradients of all the inputs, in one kernel: the sums
// over values, then the pairs of tokens (tiled_pairs.cuh), then the norms. A block takes one
// chunk of one value head, and its channels K at a time.
#include "tiled_pairs.cuh"

namespace {

struct Parameters {
    DeltaTiledArgs a;
    int member; // which of each key head's value heads; a launch for each keeps their sum in order
    ChunkMap<> q, k, d_o, y, r, h, dh;
    ChunkMap<float> g, dg;
};

// A task, at the tile of channels that is in hand.
struct Turn : Task {
    int tile, channel;
    bool last;
};

template <int K>
__device__ void load_slab(Shared<K> &shared, const Parameters &p, const Turn &task, int number) {
    const DeltaSizes &s = p.a.call.sizes;
    Slab<K> &slab = shared.slabs[number % shared.GROUPS];
    Barrier &landed = shared.slab_landed[number % shared.GROUPS];
    Place tokens = task.tokens(task.head, number * DELTA_SLAB);
    load_async(slab.d_o, p.d_o, tokens, landed);
    load_async(slab.y, p.y, tokens, landed);
    load_async(slab.r, p.r, tokens, landed);
    load_async(slab.h, p.h, task.state(s, number, task.channel), landed);
    load_async(slab.dh, p.dh, task.state(s, number, task.channel), landed);
    landed.arrive();
}

// The round of its barrier in which a slab lands. Slabs take turns in GROUPS buffers.
template <int GROUPS>
__device__ int round_of(const DeltaSizes &s, const Turn &task, int slab) {
    int slabs = padded_values(&s) / DELTA_SLAB;
    return task.tile * ((slabs + GROUPS - 1 - slab % GROUPS) / GROUPS) + slab / GROUPS;
}

// The first warp loads q, k and g, and each of the next a slab.
template <int K, bool CHANNELS>
__device__ void start_loads(Shared<K> &shared, const Parameters &p, const Turn &task) {
#pragma unroll
    for (int i = 0; i < shared.GROUPS; i++)
        if (starts_copies(1 + i)) {
            if (task.tile == 0) shared.slab_landed[i].start(1);
            if (i * DELTA_SLAB < p.a.call.sizes.value_dim) load_slab(shared, p, task, i);
        }
    if (!starts_copies()) return;
    if (task.tile == 0) {
        shared.landed.start(1);
        load_async(shared.factors, task.factors(p.a), shared.landed, factor_bytes(&p.a.call.sizes));
    }
    load_async(shared.q, p.q, task.tokens(task.key_head, task.channel), shared.landed);
    load_async(shared.k, p.k, task.tokens(task.key_head, task.channel), shared.landed);
    await_stores();
    if (CHANNELS && is_ready(p.a.call.given.gate))
        load_async(shared.g, p.g, task.tokens(task.head, task.channel), shared.landed);
    shared.landed.arrive();
}

// From d_o y^T to dP, or from r y^T to dM and d_beta, as in (6.26). One gate's decays go in here.
template <int K, bool CHANNELS>
__device__ void store_triangle(Shared<K> &shared, const Parameters &p, const Turn &task,
                               const Sums &dots, bool is_dm) {
    const DeltaFactors &f = shared.factors;
    RowPair later, diagonal = {};
    float gain = range_gain(f);
    for (int e = 0; e <= 2; e += 2) {
        int i = group_row() + dots.row(e);
        later.of(e) = is_dm ? -f.beta[i] * f.k_unit[i] : float(p.a.call.sizes.scale) * f.q_unit[i];
    }
    Sums triangle = dots * across(f.beta) * across(f.k_unit);
    if (!CHANNELS) triangle = triangle * decays_between(f.gate);
#pragma unroll
    for (int e = 0; e < dots.ENTRIES; e++) {
        if (group_row() + dots.row(e) == dots.column(e)) diagonal.of(e) = dots.at[e];
        triangle.at[e] *= gain * later.of(e);
    }
    auto below = [](int i, int j) { return j < i; };
    Split<CHUNK> parts = split(triangle);
    store_packed(shared.triangles[is_dm], where(parts.high, below), group_row());
    if (!CHANNELS && is_dm)
        store_packed(shared.one_gate.dm_low, where(parts.low, below), group_row());
    diagonal.sum_lanes();
#pragma unroll
    for (int e = 0; e <= 2 && lane() % 4 == 0; e += 2) {
        int i = group_row() + dots.row(e);
        if (!is_dm)
            shared.diagonal[i] = diagonal.of(e) * later.of(e) * f.beta[i] * f.k_unit[i];
        else if (task.last)
            put_d_beta(p.a.call.given, p.a.call.gradients.beta, task.chunk, i, task.head, f.beta[i],
                       diagonal.of(e));
    }
}

template <class T>
__device__ T *aligned(T *address) {
    return static_cast<T *>(__builtin_assume_aligned(address, 16));
}

__device__ void put_aligned(real *to, const Pack &x, bool add) {
    uint4 bits = {pack_pair(x.at[0], x.at[1]), pack_pair(x.at[2], x.at[3]),
                  pack_pair(x.at[4], x.at[5]), pack_pair(x.at[6], x.at[7])};
    if (add)
        add_async(to, bits);
    else
        *reinterpret_cast<uint4 *>(to) = bits;
}

// dv = beta r. The slab's r has been read, so dv may take its place in device memory.
template <int K>
__device__ void write_dv(const Shared<K> &shared, const Parameters &p, const Turn &task, int n) {
    constexpr int ACROSS = DELTA_SLAB / PACK;
    fg_rows dv = p.a.call.gradients.v;
    int values = p.a.call.sizes.value_dim, first = task.head * values + n * DELTA_SLAB;
#pragma unroll 1
    for (unsigned pack = threadIdx.x; dv.data && pack < task.chunk.length * ACROSS;
         pack += blockDim.x) {
        int i = pack / ACROSS, column = pack % ACROSS * PACK;
        if (n * DELTA_SLAB + column >= values) continue;
        Pack r = load_pack(aligned(&shared.slabs[n % shared.GROUPS].r.at(i, column)));
        Pack x = pack_of([&](int c) { return shared.factors.beta[i] * r.at[c]; });
        real *at = aligned(row_of(dv, task.chunk.start + i) + first + column);
        put_aligned(at, x, dv.add);
    }
}

// Every sum over values: (6.14), the last term of (6.16), and the two triangles, which the
// warpgroups share out.
template <int K, bool CHANNELS>
__device__ Adjoints sum_over_values(Shared<K> &shared, const Parameters &p, const Turn &task) {
    constexpr int GROUPS = Shared<K>::GROUPS, TRIANGLES = 2 / GROUPS;
    int group = warpgroup(), channel = group * WARPGROUP_ROWS;
    Adjoints d = {};
    Sums dots[TRIANGLES] = {};
#pragma unroll 1
    for (int n = 0; n * DELTA_SLAB < p.a.call.sizes.value_dim; n++) {
        if (n >= GROUPS) __syncthreads();
        if (n >= GROUPS && starts_copies()) load_slab(shared, p, task, n);
        shared.slab_landed[n % GROUPS].await(round_of<GROUPS>(p.a.call.sizes, task, n));
        const Slab<K> &slab = shared.slabs[n % GROUPS];
        gemm_async<DELTA_SLAB>(d.q, columns_of(slab.h, channel), rows_of(slab.d_o), ADD);
        gemm_async<DELTA_SLAB>(d.k_later, columns_of(slab.h, channel), rows_of(slab.r), ADD);
        gemm_async<DELTA_SLAB>(d.k_earlier, columns_of(slab.dh, channel), rows_of(slab.y), ADD);
#pragma unroll
        for (int t = 0; t < TRIANGLES; t++)
            gemm_async<DELTA_SLAB>(dots[t], rows_of(group + t ? slab.r : slab.d_o), rows_of(slab.y),
                                   ADD);
        d.gate.add_products(unpacked(load_packed<DELTA_SLAB, true>(slab.h, warp_row())),
                            unpacked(load_packed<DELTA_SLAB, true>(slab.dh, warp_row())));
        await_gemms(d.q, d.k_later, d.k_earlier, dots[0], dots[TRIANGLES - 1]);
        shared.landed.await(task.tile);
        if (task.last) write_dv(shared, p, task, n);
    }
#pragma unroll
    for (int t = 0; t < TRIANGLES; t++)
        store_triangle<K, CHANNELS>(shared, p, task, dots[t], group + t);
    const DeltaFactors &f = shared.factors;
    float gain = range_gain(f);
    Sums beta = across(f.beta) * filled<CHUNK>(gain);
    d.q = d.q * (across(f.q_in) * filled<CHUNK>(gain));
    d.k_later = -d.k_later * (beta * across(f.k_in));
    d.k_earlier = d.k_earlier * (beta * across(f.k_out));
    for (int e = 0; e <= 2; e += 2)
        d.gate.of(e) *= gain * (CHANNELS ? f.decay[task.channel + warp_row() + Sums::row(e)]
                                         : decay_of_chunk(f.gate));
    fence_async_proxy();
    __syncthreads();
    return d;
}

// At the end, tokens are rows again: K / PACK neighbouring lanes take one.
template <int K>
__device__ float row_sum(const Pack &x) {
    float sum = total(x);
#pragma unroll
    for (int reach = 1; reach < K / PACK; reach *= 2) sum += __shfl_xor_sync(ALL_LANES, sum, reach);
    return sum;
}

// Calls visit(block, token, channel) for this thread's packs of the tile in hand.
template <int K, class Visit>
__device__ void for_each_own_pack(Visit visit) {
#pragma unroll
    for (int n = 0; n < BLOCKS; n++)
        visit(n, n * WARP_ROWS + threadIdx.x / (K / PACK), threadIdx.x % (K / PACK) * PACK);
}

// Adds a row's entries to a sum over the tiles so far, and returns that.
template <int K>
__device__ float carry(float &sum, const Turn &task, const Pack &x) {
    float total = row_sum<K>(x) + (task.tile > 0 ? sum : 0);
    if (task.tile == 0 && task.last) return total;
    __syncwarp();
    if (threadIdx.x % (K / PACK) == 0) sum = total;
    return total;
}

// Where a pack of q, k or their gradients lies; NULL if it is padding, or the matrix is absent.
__device__ real *key_address(fg_rows matrix, const DeltaSizes &s, const Task &task, int token,
                             int channel) {
    if (!matrix.data || token >= task.chunk.length || channel >= s.key_dim) return nullptr;
    return aligned(row_of(matrix, task.chunk.start + token) + task.key_head * int(s.key_dim) +
                   channel);
}

inline __device__ Pack plus_multiple(const Pack &x, float factor, const Pack &y) {
    return pack_of([&](int i) { return x.at[i] + factor * y.at[i]; });
}

// Adds the diagonal's term, which has no decay, and goes back through the norm (6.24). That needs a
// sum over all channels, so only the last tile can do it here. No store comes between the sums, so
// their shuffles overlap.
template <int K>
__device__ void write_rows(Shared<K> &shared, const Parameters &p, const Turn &task) {
    const DeltaCall &call = p.a.call;
    Pack dq[BLOCKS], dk[BLOCKS];
    for_each_own_pack<K>([&](int n, int token, int channel) {
        auto from = [&](const auto &tile) { return load_pack(aligned(&tile.at(token, channel))); };
        auto finish = [&](Pack dx, const Pack &x, const Pack &partner, float &sum, float unit) {
            dx = plus_multiple(dx, shared.diagonal[token], partner);
            float along = unit * unit * carry<K>(sum, task, x * dx);
            return plus_multiple(dx, call.normalise && task.last ? -along : 0, x);
        };
        Pack q = from(shared.q), k = from(shared.k);
        dq[n] = finish(from(shared.dq), q, k, shared.sums[token].q, shared.factors.q_unit[token]);
        dk[n] = finish(from(shared.dk), k, q, shared.sums[token].k, shared.factors.k_unit[token]);
    });
    auto write = [&](fg_rows to, const Pack *dx) {
        for_each_own_pack<K>([&](int n, int token, int channel) {
            if (real *at = key_address(to, call.sizes, task, token, task.channel + channel))
                put_aligned(at, dx[n], to.add || p.member > 0);
        });
    };
    write(call.gradients.q, dq);
    write(call.gradients.k, dk);
}

// The rest of (6.24), for the channels of the tiles before the last. Each thread mends what it
// wrote.
template <int K>
__device__ void finish_norms(const Shared<K> &shared, const DeltaCall &call, const Task &task,
                             int first) {
    for_each_own_pack<K>([&](int, int token, int channel) {
        auto mend = [&](fg_rows to, fg_rows given, float sum, float unit) {
            real *at = key_address(to, call.sizes, task, token, first + channel);
            if (!at) return;
            Pack x = load_pack(key_address(given, call.sizes, task, token, first + channel));
            put_aligned(at, plus_multiple({}, -unit * unit * sum, x), true);
        };
        mend(call.gradients.q, call.given.q, shared.sums[token].q, shared.factors.q_unit[token]);
        mend(call.gradients.k, call.given.k, shared.sums[token].k, shared.factors.k_unit[token]);
    });
}

// A head's one gate gets the sum over its channels (5.9), and then from the end (6.23). One warp
// does it, with two tokens to a lane. A later tile of channels adds to the first's.
template <int K>
__device__ void write_gate_sums(const Shared<K> &shared, fg_rows dg, const Turn &task) {
    if (threadIdx.x / WARP != K / WARP_ROWS - 1 || !dg.data) return;
    float2 pair = {};
    for (const auto &of_warp : shared.one_gate.terms)
        pair.x += of_warp[2 * lane()], pair.y += of_warp[2 * lane() + 1];
    float sum = pair.x + pair.y, undo = 1 / range_gain(shared.factors);
#pragma unroll
    for (int reach = 1; reach < WARP; reach *= 2) {
        float later = __shfl_down_sync(ALL_LANES, sum, reach);
        if (lane() + reach < WARP) sum += later;
    }
    dg.add |= task.tile > 0;
    for (int i = 0; i < 2; i++)
        if (int token = 2 * lane() + i; token < task.chunk.length)
            put<float>(dg, task.chunk.start + token, task.head, undo * (i ? sum - pair.x : sum));
}

// Where a chunk's part of dt_bias's gradient goes, for a thread's channel; NULL if nowhere.
__device__ float *bias_term(const DeltaTiledArgs &a, const Task &task, int channel) {
    int keys = a.call.sizes.key_dim;
    if (channel >= keys) return nullptr;
    return floats(a.bias_terms.data) + int64_t{task.index} * keys + channel;
}

// The chunk's parts of the gradients of dt_bias and a_log. A later tile adds to the latter.
template <int K>
__device__ void write_gate_terms(const Shared<K> &shared, const DeltaTiledArgs &a,
                                 const Turn &task) {
    if (float *to = threadIdx.x < K ? bias_term(a, task, task.channel + threadIdx.x) : nullptr)
        *to = shared.gate_sums[threadIdx.x].dz;
    if (threadIdx.x / WARP != K / WARP_ROWS - 1) return;
    float sum = 0, &to = floats(a.a_terms.data)[task.index];
#pragma unroll
    for (int first = 0; first < K; first += WARP) sum += shared.gate_sums[first + lane()].d_a_log;
    sum = warp_sum(sum);
    if (lane() == 0) to = sum + (task.tile > 0 ? to : 0);
}

template <int K>
__device__ void write_channel_gates(Shared<K> &shared, const Parameters &p, const Turn &task) {
    if (!p.a.call.given.gate.wide)
        store_narrow_gradient<2 * K>(shared.g, p.a.call, task, task.channel);
    else if (starts_copies())
        store_async(p.dg, shared.g, task.tokens(task.head, task.channel));
    if (p.a.a_terms.data) write_gate_terms(shared, p.a, task);
}

__device__ void zero_spare_gradients(const DeltaTiledArgs &a, const Task &task) {
    const DeltaSizes &s = a.call.sizes;
    const DeltaGradients &gradients = a.call.gradients;
    const DeltaInputs &given = a.call.given;
    if (task.chunk.length == 0 && a.a_terms.data) {
        floats(a.a_terms.data)[task.index] = 0;
        for (int channel = threadIdx.x; float *to = bias_term(a, task, channel);
             channel += blockDim.x)
            *to = 0;
    }
    if (used_rows(&s.chunking) == s.chunking.rows) return;
    zero_spare_rows(s.chunking, gradients.q, s.heads * s.key_dim);
    zero_spare_rows(s.chunking, gradients.k, s.heads * s.key_dim);
    zero_spare_rows(s.chunking, gradients.v, s.value_heads * s.value_dim);
    zero_spare_either(s.chunking, gradients.g, given.gate.wide, s.value_heads * s.gate_dim);
    zero_spare_either(s.chunking, gradients.beta, given.wide_beta, s.value_heads);
}

template <int K, bool CHANNELS>
__device__ __forceinline__ void run_turn(Shared<K> &shared, const Parameters &p, const Turn &task) {
    Gate gate = p.a.call.given.gate;
    if (CHANNELS && !is_ready(gate)) {
        if (task.tile > 0) __syncthreads(); // the last tile's gradient has left the gates' place
        Activation activation = activate_gates<2 * K>(shared.g, p.a.call, task, task.channel);
        if (threadIdx.x == 0) shared.activation = activation;
    }
    Adjoints d = sum_over_values<K, CHANNELS>(shared, p, task);
    CHANNELS ? add_pairs_of_channels(shared, d, gate.raw) : add_pairs_of_head(shared, d);
    fence_async_proxy();
    __syncthreads();
    CHANNELS ? write_channel_gates(shared, p, task)
             : write_gate_sums(shared, p.a.call.gradients.g, task);
    write_rows(shared, p, task);
}

// A head's keys are TILES tiles of K channels.
template <int K, int TILES, bool CHANNELS>
__global__ void __launch_bounds__(2 * K, 1) gradients_kernel(const __grid_constant__ Parameters p) {
    auto &shared = shared_as<Shared<K>>();
    const DeltaSizes &s = p.a.call.sizes;
    int heads = s.heads, group = int(s.value_heads) / heads;
    Task task(s, blockIdx.x / heads, blockIdx.x % heads * group + p.member);
    if (task.chunk.length > 0) start_loads<K, CHANNELS>(shared, p, {task, 0, 0});
    zero_spare_gradients(p.a, task);
    if (task.chunk.length == 0) return;
#pragma unroll 1
    for (int tile = 0; tile < TILES; tile++) {
        Turn turn = {task, tile, tile * K, tile == TILES - 1};
        __syncthreads();
        if (tile > 0) start_loads<K, CHANNELS>(shared, p, turn);
        run_turn<K, CHANNELS>(shared, p, turn);
    }
    __syncwarp();
    for (int tile = 0; tile < TILES - 1 && p.a.call.normalise; tile++)
        finish_norms(shared, p.a.call, task, tile * K);
    await_stores();
}

template <int K, int TILES>
void launch_for(const Parameters &p, fg_queue *queue) {
    static_assert(sizeof(Shared<K>) <= MAX_SHARED_BYTES);
    const DeltaSizes &s = p.a.call.sizes;
    auto kernel =
        s.gate_dim > 1 ? gradients_kernel<K, TILES, true> : gradients_kernel<K, TILES, false>;
    launch_with<Shared<K>>(kernel, s.chunking.capacity * s.heads, 2 * K, queue, p);
}

void launch_member(const Parameters &p, fg_queue *queue) {
    constexpr int WIDEST = HAS_TMA ? 128 : 64;
    int keys = padded_keys(&p.a.call.sizes);
    if (keys == 64) return launch_for<64, 1>(p, queue);
    (keys == WIDEST ? launch_for<WIDEST, 1> : launch_for<WIDEST, 2>)(p, queue);
}

void gradients(const DeltaTiledArgs &a, fg_queue *queue) {
    const DeltaSizes &s = a.call.sizes;
    Parameters p = {a,
                    0,
                    token_map(s, a.call.given.q, s.heads, s.key_dim, queue),
                    token_map(s, a.call.given.k, s.heads, s.key_dim, queue),
                    token_map(s, a.call.o, s.value_heads, s.value_dim, queue),
                    token_map(s, a.y, s.value_heads, s.value_dim, queue),
                    token_map(s, a.r, s.value_heads, s.value_dim, queue),
                    state_map(s, a.h, queue),
                    state_map(s, a.dh, queue)};
    if (s.gate_dim > 1 && a.call.given.gate.wide) {
        p.g = token_map<float>(s, a.call.given.g, s.value_heads, s.key_dim, queue);
        p.dg = token_map<float>(s, a.call.gradients.g, s.value_heads, s.key_dim, queue);
    }
    for (; p.member < s.value_heads / s.heads; p.member++) launch_member(p, queue);
}

} // namespace

DEFINE_KERNEL(delta_tiled_gradients, gradients)
