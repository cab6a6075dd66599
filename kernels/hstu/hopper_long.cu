// HSTU attention without bias tables, at any length, on wgmma and TMA.
//
// One block stays on each multiprocessor, and takes tasks from a counter. A task has 64 tokens for
// each multiplying warpgroup. A block's threads have three roles, joined by barriers:
//
//   scheduler   one thread claims a task, loads its own tiles, and stores its results; a task ahead
//   producer    one warp sends the other side's tiles through a ring of stages, but for masked ones
//   consumers   warpgroups multiply; while one is busy with SiLU, the others have the tensor cores
#include "tasks.cuh"
#include <algorithm>

namespace {

constexpr int ROWS = WARPGROUP_ROWS;

struct Job {
    HstuBackwardArgs b;
    TensorMap<ROWS> queries[2], keys[2]; // QK and VO
    TensorMap<ROWS> results[4][2];       // of each pass, which take the place of its own tiles
    Factors factors;
    Pass first_pass;
    unsigned passes, numbers;
    unsigned *claimed;
};

// What a stage holds: its tiles' first token. That is a multiple of ROWS, which leaves the low bits
// for MATTERS and OPEN of each warpgroup in turn.
using Step = unsigned;

enum : Step { MATTERS = 1, OPEN = 2, FLAG_BITS = 2, LAST = 1U << 31 };

__device__ int token_of(Step step) {
    return step & (LAST - ROWS);
}

// Zeros pad each head to HEAD_SIZE. The widest leave room for only three of the other side's tiles,
// so each has a stage to itself; and in backward, for only one task's own.
template <int HEAD_SIZE, bool IS_BACKWARD>
struct Shared {
    static constexpr bool BACKWARD = IS_BACKWARD, WIDE = HEAD_SIZE > HSTU_SMALL_HEAD;
    static constexpr int HEAD = HEAD_SIZE, GROUPS = BACKWARD || WIDE ? 2 : 3,
                         OWN = BACKWARD ? 2 : 1;
    static constexpr int STAGES = HEAD <= 64 ? 8 : BACKWARD || WIDE ? 3 : 4;
    static constexpr int BUFFERS = BACKWARD && WIDE ? 1 : 2;
    static constexpr int THREADS = (GROUPS + 1) * WARPGROUP, TOKENS = GROUPS * ROWS;
    static_assert(1 << GROUPS * FLAG_BITS <= ROWS);

    SwizzledTile<ROWS, std::max(HEAD, 64)> own[BUFFERS][GROUPS][OWN], other[STAGES][WIDE ? 1 : 2];
    Task task[2];
    Step step[STAGES];
    Barrier scheduled[2], own_landed[2], finished[2], landed[STAGES], freed[STAGES];

    __device__ void start_barriers() {
        for (int i = 0; i < 2; i++) {
            scheduled[i].start(1);
            own_landed[i].start(1);
            finished[i].start(GROUPS * WARPGROUP);
        }
        for (int i = 0; i < STAGES; i++) {
            landed[i].start(1);
            freed[i].start(GROUPS * WARPGROUP / WARP);
        }
    }
};

// A place in the ring.
template <int STAGES>
struct Cursor {
    int stage = 0, round = 0;

    __device__ void advance() {
        if (++stage == STAGES) stage = 0, round ^= 1;
    }
};

// The scheduler --------------------------------------------------------------------------------

template <class S>
__device__ bool claim_task(const Job &job, bool first, Task &task) {
    for (;; first = false) {
        unsigned number = first ? blockIdx.x : gridDim.x + atomicAdd(job.claimed, 1);
        if (number >= job.numbers) break;
        if (find_task<S::TOKENS, false>(job.b.forward, number, job.first_pass, job.passes, task))
            return true;
    }
    task.mask.length = 0;
    return false;
}

// Calls visit(tile, its place, QK or VO) for each of a task's own tiles.
template <class S, class Visit>
__device__ void for_each_own_tile(S &shared, int buffer, Visit visit) {
    const Task &task = shared.task[buffer];
#pragma unroll 1
    for (int i = 0; i < S::GROUPS * S::OWN; i++) {
        Place place = task.place(task.token + i / S::OWN * ROWS);
        if (place.rows > 0 && !(S::WIDE && task.pass == VALUES && i % S::OWN == VO))
            visit(shared.own[buffer % S::BUFFERS][i / S::OWN][i % S::OWN], place, i % S::OWN);
    }
}

template <class S>
__device__ void store_results(const Job &job, S &shared, int turn) {
    if (turn < 0) return;
    shared.finished[turn % 2].await(turn / 2);
    for_each_own_tile(shared, turn % 2, [&](auto &tile, Place place, int which) {
        store_async(job.results[shared.task[turn % 2].pass][which], tile, place);
    });
}

template <class S>
__device__ void schedule(const Job &job, S &shared) {
    bool more = true;
    for (int turn = 0;; turn++) {
        int buffer = turn % 2;
        Task &task = shared.task[buffer];
        if (S::BUFFERS == 2) store_results(job, shared, turn - 2);
        if (!more) return await_stores();
        more = claim_task<S>(job, turn == 0, task);
        shared.scheduled[buffer].arrive();
        if (S::BUFFERS == 1) store_results(job, shared, turn - 1);
        await_stores();
        if (more)
            for_each_own_tile(shared, buffer, [&](auto &tile, Place place, int which) {
                load_async(tile, (owns_keys(task.pass) ? job.keys : job.queries)[which], place,
                           shared.own_landed[buffer]);
            });
        shared.own_landed[buffer].arrive();
    }
}

// The producer ---------------------------------------------------------------------------------

template <int GROUPS>
__device__ unsigned flags_at(const Task &task, int token) {
    unsigned flags = 0;
#pragma unroll 1
    for (int group = 0; group < GROUPS; group++) {
        int own = task.token + group * ROWS;
        if (!tile_matters<ROWS>(task.mask, task.pass, own, token)) continue;
        bool open = tile_is_open<ROWS>(task.mask, task.pass, own, token);
        flags |= (open ? MATTERS | OPEN : MATTERS) << group * FLAG_BITS;
    }
    return flags;
}

// Of a wide head's two tiles, the one that is done with first comes first.
template <class S>
__device__ void send(const Job &job, const Task &task, Step step, Cursor<S::STAGES> &at,
                     S &shared) {
    const TensorMap<ROWS> *side = owns_keys(task.pass) ? job.queries : job.keys;
    for (int i = 0; i < (S::WIDE ? 2 : 1); i++, at.advance()) {
        if (lane() > 0) continue;
        Place place = task.place(token_of(step));
        auto *tiles = shared.other[at.stage];
        shared.freed[at.stage].await(at.round - 1);
        shared.step[at.stage] = step;
        load_async(tiles[0], side[S::WIDE ? i ^ sums_ds(task.pass) : QK], place,
                   shared.landed[at.stage]);
        if (!S::WIDE) load_async(tiles[VO], side[VO], place, shared.landed[at.stage]);
        shared.landed[at.stage].arrive();
    }
}

// The lanes look at a tile each. A step is held back until it is known whether it is the last.
template <class S>
__device__ void produce_task(const Job &job, const Task &task, Cursor<S::STAGES> &at, S &shared) {
    Step held = 0;
    for (int first = 0; first < task.mask.length; first += WARP * ROWS) {
        unsigned flags = flags_at<S::GROUPS>(task, first + lane() * ROWS);
        for (unsigned left = __ballot_sync(ALL_LANES, flags); left; left &= left - 1) {
            if (held) send(job, task, held, at, shared);
            int tile = __ffs(left) - 1;
            held = (first + tile * ROWS) | __shfl_sync(ALL_LANES, flags, tile);
        }
    }
    send(job, task, held | LAST, at, shared);
}

template <class S>
__device__ void produce(const Job &job, S &shared) {
    Cursor<S::STAGES> at;
    for (int turn = 0;; turn++) {
        shared.scheduled[turn % 2].await(turn / 2);
        if (shared.task[turn % 2].mask.length == 0) return;
        produce_task(job, shared.task[turn % 2], at, shared);
    }
}

// The consumers --------------------------------------------------------------------------------

// Adds one step's terms to sums[QK], which is out, dq or dk; and under KEYS, to dv.
template <Pass PASS, int HEAD, class Tile, class Hide>
__device__ void add_step(Fragment<HEAD> *sums, const Tile *own, const Tile *other, float half_alpha,
                         Hide hide) {
    Fragment<ROWS> h, dp;
    gemm_async<HEAD>(h, rows_of(own[QK]), rows_of(other[QK]), OVERWRITE);
    if (PASS != OUT) gemm_async<HEAD>(dp, rows_of(own[VO]), rows_of(other[VO]), OVERWRITE);
    await_gemms<PASS != OUT>(h);
    scale(h, half_alpha);
    hide(h);
    Packed<ROWS> p = activate(h);
    if (PASS != QUERIES) gemm_async(sums[PASS == KEYS ? VO : QK], p, columns_of(other[VO]), ADD);
    if (PASS != OUT) {
        fence_registers(h);
        await_gemms<PASS == KEYS>(dp);
        silu_backward(dp, h);
        gemm_async(sums[QK], packed(dp), columns_of(other[QK]), ADD);
    }
    await_gemms(sums[QK]);
    if (PASS == KEYS) fence_registers(sums[VO]);
}

template <class S>
__device__ void release(S &shared, int stage) {
    __syncwarp();
    if (lane() == 0) shared.freed[stage].arrive();
}

// The same for a wide head, which has one sum. The second tile is in the stage at `next`.
template <Pass PASS, class S, class Hide>
__device__ void add_wide_step(Fragment<S::HEAD> &sums, S &shared, int buffer, int stage,
                              Cursor<S::STAGES> next, float half_alpha, Hide hide) {
    // Found anew in each step, or the compiler would hold all their descriptors in registers.
    const auto *own = shared.own[buffer % S::BUFFERS][warpgroup()];
    const auto &first = shared.other[stage][0], &second = shared.other[next.stage][0];
    Fragment<ROWS> h, dp;
    if constexpr (sums_ds(PASS)) {
        gemm_async<S::HEAD>(dp, rows_of(own[VO]), rows_of(first), OVERWRITE);
        shared.landed[next.stage].await(next.round);
        gemm_async<S::HEAD>(h, rows_of(own[QK]), rows_of(second), OVERWRITE);
        await_gemms<1>(dp);
        release(shared, stage);
        await_gemms(h);
    } else {
        gemm_async<S::HEAD>(h, rows_of(own[QK]), rows_of(first), OVERWRITE);
        await_gemms(h);
        release(shared, stage);
    }
    scale(h, half_alpha);
    hide(h);
    Packed<ROWS> weights = activate(h);
    if constexpr (sums_ds(PASS)) {
        silu_backward(dp, h);
        weights = packed(dp);
    } else {
        shared.landed[next.stage].await(next.round);
    }
    gemm_async(sums, weights, columns_of(second), ADD);
    await_gemms(sums);
}

template <Pass PASS, class S>
__device__ void run_task(const Job &job, int buffer, int group, Cursor<S::STAGES> &at, S &shared) {
    constexpr int SUMS = sums_ds(PASS) + sums_p(PASS, S::HEAD);
    const Task &task = shared.task[buffer];
    auto *own = shared.own[buffer % S::BUFFERS][group];
    Fragment<S::HEAD> sums[SUMS] = {};
    for (Step step = 0; !(step & LAST); at.advance()) {
        shared.landed[at.stage].await(at.round);
        if (lane() == 0) step = shared.step[at.stage]; // the lane that will free it
        step = __shfl_sync(ALL_LANES, step, 0);
        bool matters = step >> group * FLAG_BITS & MATTERS;
        auto hide = [&](Fragment<ROWS> &h) {
            if (step >> group * FLAG_BITS & OPEN) return;
            hide_unseen<PASS>(h, task.mask, task.token + group * ROWS + group_row(),
                              token_of(step));
        };
        if constexpr (S::WIDE) {
            int stage = at.stage;
            at.advance();
            if (matters)
                add_wide_step<PASS>(sums[0], shared, buffer, stage, at, job.factors.half_alpha,
                                    hide);
            else
                release(shared, stage), shared.landed[at.stage].await(at.round);
        } else if (matters) {
            add_step<PASS>(sums, own, shared.other[at.stage], job.factors.half_alpha, hide);
        }
        release(shared, at.stage);
    }
#pragma unroll
    for (int which = 0; which < SUMS; which++) {
        scale(sums[which], sums_ds(PASS) && which == QK ? job.factors.of_ds : job.factors.of_p);
        store_packed(own[which], packed(sums[which]), group_row());
    }
    fence_async_proxy();
    shared.finished[buffer].arrive();
}

template <class S>
__device__ void consume(const Job &job, int group, S &shared) {
    Cursor<S::STAGES> at;
    for (int turn = 0;; turn++) {
        int buffer = turn % 2;
        shared.own_landed[buffer].await(turn / 2);
        if (__shfl_sync(ALL_LANES, shared.task[buffer].mask.length, 0) == 0) return;
        int pass = __shfl_sync(ALL_LANES, shared.task[buffer].pass, 0);
        if constexpr (!S::BACKWARD)
            run_task<OUT>(job, buffer, group, at, shared);
        else if (pass == QUERIES)
            run_task<QUERIES>(job, buffer, group, at, shared);
        else if (pass == KEYS || !S::WIDE)
            run_task<KEYS>(job, buffer, group, at, shared);
        else if constexpr (S::WIDE)
            run_task<VALUES>(job, buffer, group, at, shared);
    }
}

template <class S>
__global__ void __launch_bounds__(S::THREADS, 1) long_kernel(const __grid_constant__ Job job) {
    S &shared = shared_as<S>();
    if (threadIdx.x == 0) shared.start_barriers();
    if (!S::BACKWARD) check_sequences(job.b.forward);
    zero_spare_results<S::BACKWARD>(job.b);
    __syncthreads();
    if (int group = warpgroup(); group < S::GROUPS) {
        grow_registers<S::GROUPS == 2 ? 232 : 152>();
        consume(job, group, shared);
    } else {
        shrink_registers<40>();
        if (threadIdx.x % WARPGROUP == WARP) schedule(job, shared);
        if (threadIdx.x % WARPGROUP < WARP) produce(job, shared);
    }
}

template <class S>
void launch_job(const HstuBackwardArgs &b, fg_queue *queue) {
    const HstuArgs &a = b.forward;
    auto qk = [&](fg_rows matrix) { return qk_map<ROWS>(a, matrix, queue); };
    auto vo = [&](fg_rows matrix) { return vo_map<ROWS>(a, matrix, queue); };
    Job job = {b,
               {qk(a.q), vo(b.d_out)},
               {qk(a.k), vo(a.v)},
               {{vo(a.out)}, {qk(b.dq)}, {qk(b.dk), vo(S::WIDE ? fg_rows{} : b.dv)}, {vo(b.dv)}},
               factors_of(a)};
    Pass of_dv = S::WIDE ? VALUES : KEYS;
    Pass last_pass = !S::BACKWARD ? OUT : b.dv.data ? of_dv : b.dk.data ? KEYS : QUERIES;
    job.first_pass = b.dq.data ? QUERIES : b.dk.data ? KEYS : last_pass;
    job.passes = last_pass - job.first_pass + 1;
    job.numbers = task_numbers(a, S::TOKENS, job.passes);
    job.claimed = static_cast<unsigned *>(queue->workspace);
    queue->variant = "wgmma";
    cudaMemsetAsync(job.claimed, 0, sizeof *job.claimed, stream_of(queue));
    launch_with<S>(long_kernel<S>, smaller(job.numbers, queue->multiprocessors), S::THREADS, queue,
                   job);
}

template <bool BACKWARD>
void launch_long(const HstuBackwardArgs &b, fg_queue *queue) {
    int64_t head = larger(b.forward.attn_dim, b.forward.hidden_dim);
    if (head <= 32) return launch_job<Shared<32, BACKWARD>>(b, queue);
    if (head <= 64) return launch_job<Shared<64, BACKWARD>>(b, queue);
    if (head <= 128) return launch_job<Shared<128, BACKWARD>>(b, queue);
    launch_job<Shared<256, BACKWARD>>(b, queue);
}

void hstu_long_forward(const HstuArgs &a, fg_queue *queue) {
    launch_long<false>(HstuBackwardArgs{a}, queue);
}

void hstu_long_backward(const HstuBackwardArgs &a, fg_queue *queue) {
    launch_long<true>(a, queue);
}

} // namespace

DEFINE_KERNEL(hstu_long_forward, hstu_long_forward)
DEFINE_KERNEL(hstu_long_backward, hstu_long_backward)
