// HSTU attention on tensor cores, with both bias tables, at any length. A block takes one task, and
// loads the other side's next tile while it multiplies this one.
#include "tiled_bias.cuh"

namespace {

// Zeros pad each head to HEAD. Two warpgroups share the widest heads' tiles, which the L2 cache
// could not send fast enough for one.
template <Pass THE_PASS, int HEAD_SIZE>
struct Shared {
    static constexpr Pass PASS = THE_PASS;
    static constexpr bool SUMS_P = sums_p(PASS, HEAD_SIZE), SUMS_DS = sums_ds(PASS);
    static constexpr int HEAD = HEAD_SIZE, GROUPS = HEAD > 128 ? 2 : 1, OWN = SUMS_DS ? 2 : 1;
    static constexpr int TOKENS = GROUPS * ROWS, THREADS = GROUPS * WARPGROUP;
    static constexpr int BLOCKS = HEAD == 64 ? 3 : HEAD == 128 ? 2 : 1;

    // Four own tiles leave room for only one of VO. But ds is done with that early in a step.
    static constexpr int VO_STAGES = GROUPS * OWN > 2 ? 1 : 2;

    SwizzledTile<ROWS, HEAD> own[GROUPS][OWN]; // then the sums of ds and of p
    SwizzledTile<ROWS, HEAD> other_qk[2], other_vo[VO_STAGES];
    TimeTable times;
    Barrier landed[2];

    static __device__ int group() {
        return GROUPS > 1 ? warpgroup() : 0;
    }
};

struct Job {
    HstuBackwardArgs b;
    TensorMap<ROWS> own[2], other[2], ds_sums, p_sums;
    Factors factors;
    unsigned numbers;
};

// The other side's tile at `token`, if there is one. Turns count a block's steps over all its
// tasks.
struct Step {
    int token;
    unsigned turn;
};

// The tiles that the mask leaves anything of. The lanes look at one each, and then hand them out.
template <class S>
struct Steps {
    static constexpr int AT_ONCE = WARP * ROWS;
    unsigned left = 0;

    __device__ Step after(const Task &task, Step step) {
        int first = step.token & -AT_ONCE;
        while (!left) {
            first += AT_ONCE;
            if (first >= task.mask.length) return {task.mask.length, step.turn + 1};
            left = __ballot_sync(ALL_LANES,
                                 tile_matters<S::TOKENS, ROWS>(task.mask, S::PASS, task.token,
                                                               first + lane() * ROWS));
        }
        int tile = __ffs(left) - 1;
        left &= left - 1;
        return {first + tile * ROWS, step.turn + 1};
    }
};

template <int WHICH, class S>
__device__ void load_other(S &shared, const Job &job, const Task &task, Step step) {
    if (step.token >= task.mask.length || !starts_copies(WHICH)) return;
    auto &tile =
        WHICH == QK ? shared.other_qk[step.turn % 2] : shared.other_vo[step.turn % S::VO_STAGES];
    load_async(tile, job.other[WHICH], task.place(step.token), shared.landed[step.turn % 2]);
    shared.landed[step.turn % 2].arrive();
}

template <class S>
__device__ void load_own(S &shared, const Job &job, const Task &task, unsigned turn) {
    await_stores();
#pragma unroll
    for (int i = 0; i < S::GROUPS * S::OWN; i++)
        load_async(shared.own[i / S::OWN][i % S::OWN], job.own[i % S::OWN],
                   task.own_place(task.token + i / S::OWN * ROWS), shared.landed[turn % 2]);
}

template <int HEAD>
struct Sums {
    Fragment<HEAD> p, ds;
};

// A warpgroup's tokens against the other side's tile. A tile that only the other warpgroup sees is
// hidden like any masked one.
template <class S>
__device__ void add_step(Sums<S::HEAD> &sums, S &shared, const Job &job, const Task &task,
                         Step step, Step next) {
    const HstuArgs &a = job.b.forward;
    int group = S::group(), own = task.token + group * ROWS + group_row();
    const auto &qk = shared.other_qk[step.turn % 2],
               &vo = shared.other_vo[step.turn % S::VO_STAGES];
    auto load_next = [&] {
        load_other<QK>(shared, job, task, next);
        if (S::VO_STAGES == 2) load_other<VO>(shared, job, task, next);
    };
    Fragment<ROWS> h, ds;
    constexpr bool LOADS_LATE = HAS_TMA && S::PASS != KEYS; // which has no registers to spare
    if (!LOADS_LATE) load_next();
    if constexpr (S::SUMS_DS)
        gemm_async<S::HEAD>(ds, rows_of(shared.own[group][VO]), rows_of(vo), OVERWRITE);
    gemm_async<S::HEAD>(h, rows_of(shared.own[group][QK]), rows_of(qk), OVERWRITE);
    if (LOADS_LATE) load_next(); // while the tensor cores work
    if constexpr (S::VO_STAGES == 1) {
        await_gemms<1>(ds);
        __syncthreads();
        load_other<VO>(shared, job, task, next);
    }
    Diagonals positions = {};
    if (a.pos_bias) positions.load<S::PASS>(a, own, step.token);
    bool open = tile_is_open<ROWS>(task.mask, S::PASS, task.token + group * ROWS, step.token);
    await_gemms(h);
    if constexpr (S::SUMS_DS) fence_registers(ds);
#pragma unroll
    for (int e = 0; e < h.ENTRIES; e++)
        h.at[e] = fmaf(h.at[e], job.factors.half_alpha, positions.of(e));
    Buckets buckets = {};
    if (a.time_bias) buckets = shared.times.template add_to<S::PASS>(h, a, task, own, step.token);
    if (!open) hide_unseen<S::PASS>(h, task.mask, own, step.token);
    Packed<ROWS> p = activate(h);
    if constexpr (S::SUMS_P) gemm_async(sums.p, p, columns_of(vo), ADD);
    if constexpr (S::SUMS_DS) {
        silu_backward(ds, h);
        gemm_async(sums.ds, packed(ds), columns_of(qk), ADD);
        if (S::PASS == QUERIES && job.b.partials)
            add_table_gradients(job.b, ds, buckets, own, step.token, job.factors.of_p / 2);
        await_gemms(sums.ds);
    }
    if constexpr (S::SUMS_P) await_gemms(sums.p);
}

// By way of the task's own tiles. A warp has read only the rows of them that it writes.
template <class S>
__device__ void store_sums(Sums<S::HEAD> &sums, S &shared, const Job &job, const Task &task) {
    auto *own = shared.own[S::group()];
    scale(sums.p, job.factors.of_p);
    scale(sums.ds, job.factors.of_ds);
    if (S::SUMS_P) store_packed(own[S::OWN - 1], packed(sums.p), group_row());
    if (S::SUMS_DS) store_packed(own[0], packed(sums.ds), group_row());
    fence_async_proxy();
    __syncthreads();
    if (!starts_copies()) return;
    for (int group = 0; group < S::GROUPS; group++) {
        Place place = task.own_place(task.token + group * ROWS);
        if (S::SUMS_P) store_async(job.p_sums, shared.own[group][S::OWN - 1], place);
        if (S::SUMS_DS) store_async(job.ds_sums, shared.own[group][0], place);
    }
}

// Every token sees itself, so a task has at least one step.
template <class S>
__device__ void run_task(S &shared, const Job &job, const Task &task, unsigned &turn) {
    Sums<S::HEAD> sums = {};
    Steps<S> steps;
    Step step = steps.after(task, {-1, turn - 1});
    if (starts_copies()) load_own(shared, job, task, turn);
    load_other<QK>(shared, job, task, step);
    load_other<VO>(shared, job, task, step);
    while (step.token < task.mask.length) {
        Step next = steps.after(task, step);
        shared.landed[step.turn % 2].await(step.turn / 2);
        if (HAS_TMA) __syncthreads(); // every warp has finished with the other stage
        add_step(sums, shared, job, task, step, next);
        step = next;
    }
    turn = step.turn;
    store_sums(sums, shared, job, task);
}

template <class S>
__global__ void __launch_bounds__(S::THREADS, S::BLOCKS)
    tiled_kernel(const __grid_constant__ Job job) {
    S &shared = shared_as<S>();
    const HstuArgs &a = job.b.forward;
    if (starts_copies())
        for (Barrier &landed : shared.landed) landed.start(2);
    shared.times.load(a);
    __syncthreads();
    unsigned turn = 0;
    for (unsigned number = blockIdx.x; number < job.numbers; number += gridDim.x)
        if (Task task; S::PASS == OUT && a.newest
                           ? find_cached_task<S::TOKENS>(a, number, task)
                           : find_task<S::TOKENS, true>(a, number, S::PASS, 1, task))
            run_task(shared, job, task, turn);
    if (S::PASS == OUT) check_sequences(a);
    if (S::SUMS_P)
        zero_spare_rows(a, S::PASS == OUT ? a.out : job.b.dv, a.heads * a.hidden_dim, blockIdx.x,
                        gridDim.x);
    if (S::SUMS_DS)
        zero_spare_rows(a, S::PASS == KEYS ? job.b.dk : job.b.dq, a.heads * a.attn_dim, blockIdx.x,
                        gridDim.x);
    await_stores();
}

template <class S>
void launch_pass(const HstuBackwardArgs &b, fg_queue *queue) {
    static_assert(sizeof(S) <= MAX_SHARED_BYTES);
    const HstuArgs &a = b.forward;
    constexpr bool OWNS_KEYS = owns_keys(S::PASS);
    auto qk = [&](fg_rows matrix) { return qk_map<ROWS>(a, matrix, queue); };
    auto vo = [&](fg_rows matrix) { return vo_map<ROWS>(a, matrix, queue); };
    Job job = {b,
               {qk(OWNS_KEYS ? a.k : a.q), vo(OWNS_KEYS ? a.v : b.d_out)},
               {qk(OWNS_KEYS ? a.q : a.k), vo(OWNS_KEYS ? b.d_out : a.v)},
               qk(OWNS_KEYS ? b.dk : b.dq),
               vo(OWNS_KEYS ? b.dv : a.out),
               factors_of(a),
               task_numbers(a, S::TOKENS, 1)};
    bool in_order = S::PASS == QUERIES && b.partials && queue->deterministic;
    int64_t blocks = in_order ? b.parts * WARP / S::THREADS : job.numbers;
    launch_with<S>(tiled_kernel<S>, blocks, S::THREADS, queue, job);
}

template <int HEAD>
void launch_backward(const HstuBackwardArgs &b, fg_queue *queue) {
    if (b.partials)
        cudaMemsetAsync(b.partials, 0, b.parts * hstu_partial_width(&b.forward) * sizeof(float),
                        stream_of(queue));
    if (b.dq.data || b.partials) launch_pass<Shared<QUERIES, HEAD>>(b, queue);
    if (b.dk.data || (b.dv.data && sums_p(KEYS, HEAD))) launch_pass<Shared<KEYS, HEAD>>(b, queue);
    if constexpr (!sums_p(KEYS, HEAD))
        if (b.dv.data) launch_pass<Shared<VALUES, HEAD>>(b, queue);
}

template <bool BACKWARD, int HEAD = 64>
void launch_at(const HstuBackwardArgs &b, fg_queue *queue) {
    if constexpr (HEAD < (HAS_TMA ? int{HSTU_MAX_HEAD} : int{HSTU_SMALL_HEAD}))
        if (larger(b.forward.attn_dim, b.forward.hidden_dim) > HEAD)
            return launch_at<BACKWARD, 2 * HEAD>(b, queue);
    if constexpr (BACKWARD)
        launch_backward<HEAD>(b, queue);
    else
        launch_pass<Shared<OUT, HEAD>>(b, queue);
}

void forward(const HstuArgs &a, fg_queue *queue) {
    launch_at<false>(HstuBackwardArgs{a}, queue);
}

} // namespace

DEFINE_KERNEL(hstu_tiled_forward, forward)
DEFINE_KERNEL(hstu_tiled_backward, launch_at<true>)
