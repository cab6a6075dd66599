// HSTU attention for any head size up to 256.
//
// The output and the three gradients have one form. A block owns a tile of tokens and loops over
// the tiles on the other side; at each it forms a square of weights, and adds weights * (the other
// side's rows) to its result:
//
//   result   owns      weights   times   equation
//   out      queries   p         v       (4.2)
//   dq       queries   ds        k       (4.5)
//   dv       keys      p^T       d_out   (4.4)
//   dk       keys      ds^T      q       (4.5)
//
// So one function serves all four, and no two blocks write the same row: there are no atomics.
#include "cuda_batch.cuh"
#include "cuda_bias.cuh"
#include <algorithm>

namespace {

enum Pass { OUT, DQ, DV, DK };

constexpr __device__ bool owns_keys(Pass pass) {
    return pass == DV || pass == DK;
}

constexpr __device__ bool uses_ds(Pass pass) {
    return pass == DQ || pass == DK;
}

// Heads are padded to WIDTH. Wide ones get fewer rows, so that a block needs under 99 KB.
template <int WIDTH>
struct Shared {
    static constexpr int ROWS = std::min<int>(64, 16384 / (WIDTH * sizeof(real)));
    static constexpr int WARPS = ROWS / WARP_ROWS;

    struct Side {
        Tile<ROWS, WIDTH> qk; // q or k
        Tile<ROWS, WIDTH> vo; // d_out or v
        int64_t times[ROWS];
    };

    Side own, other;
    Tile<ROWS, ROWS> weights;
    float pos_bias[2 * ROWS]; // by diagonal
    TimeBias<ROWS> time_bias;
};

struct Task {
    HstuSequence sequence;
    int64_t query_start, head;
    int token; // the first of the block's own, within the sequence
};

// Under sort_by_length, slots go by depth instead of by sequence: the tiles with most to see come
// first, and every sequence has slots for the longest possible length.
inline __host__ __device__ int64_t slot_count(const HstuArgs &a, int rows) {
    if (a.sequences == 0) return 0;
    if (a.newest) return a.sequences * divide_up(a.newest, rows);
    if (a.sort_by_length) return a.sequences * divide_up(hstu_longest(&a), rows);
    return a.rows / rows + a.sequences;
}

// False for an empty slot.
template <int ROWS>
__device__ bool find_task(const HstuArgs &a, int64_t number, bool keys, Task &task) {
    int64_t slot = number / a.heads;
    bool by_depth = a.sort_by_length || a.newest;
    int64_t n = by_depth ? slot % a.sequences : sequence_of_slot(a, slot, ROWS);
    task.sequence = hstu_sequence(&a, n);
    task.query_start = hstu_query_start(&a, n, task.sequence);
    task.head = number % a.heads;
    int first = hstu_first_query(&a, task.sequence.mask);
    int64_t tiles = divide_up(task.sequence.mask.length - first, ROWS);
    int64_t depth = by_depth ? (slot_count(a, ROWS) - 1 - slot) / a.sequences
                             : slot - task.sequence.start / ROWS - n;
    task.token = first + (keys ? tiles - 1 - depth : depth) * ROWS;
    return depth >= 0 && depth < tiles;
}

template <class Side>
__device__ void fetch_side(const HstuBackwardArgs &b, const Task &task, int token, bool keys,
                           bool with_vo, Side &side) {
    const HstuArgs &a = b.forward;
    int64_t row = task.sequence.start + token;
    int rows = task.sequence.mask.length - token;
    fg_rows qk = keys ? a.k : a.q, vo = keys ? a.v : b.d_out;
    fetch_tile(side.qk, row_of(qk, keys ? row : task.query_start + token) + task.head * a.attn_dim,
               qk.stride, rows, a.attn_dim);
    if (with_vo)
        fetch_tile(side.vo, row_of(vo, row) + task.head * a.hidden_dim, vo.stride, rows,
                   a.hidden_dim);
    int i = threadIdx.x;
    if (a.time_bias && i < sizeof side.times / sizeof *side.times)
        side.times[i] = (keys ? a.k_time : a.q_time)[row + min(i, rows - 1)];
}

// The 1 / N of (4.2) would push f16 weights below the normal numbers, so there it goes into the
// sums.
constexpr bool DIVIDES_LAST = DTYPE == FG_F16;

__device__ float factor_of_sums(const HstuArgs &a) {
    return DIVIDES_LAST ? 1.0F / a.max_seq_len : 1;
}

// Fills this warp's rows of shared.weights with p or ds, against the other side's tile at `token`.
template <Pass PASS, int WIDTH>
__device__ void form_weights(const HstuArgs &a, const Task &task, int token, bool sum_time_bias,
                             Shared<WIDTH> &shared) {
    constexpr int ROWS = Shared<WIDTH>::ROWS;
    Fragment<ROWS> scores = {}, weights = {};
    multiply<true>(scores, shared.own.qk, shared.other.qk);
    if (uses_ds(PASS)) multiply<true>(weights, shared.own.vo, shared.other.vo);
    float alpha = a.alpha, inv_length = DIVIDES_LAST ? 1 : 1.0F / a.max_seq_len;
#pragma unroll
    for (int e = 0; e < scores.ENTRIES; e++) {
        int ahead = scores.column(e) - warp_row() - scores.row(e);
        scores.at[e] =
            alpha * scores.at[e] + shared.pos_bias[ROWS - 1 + (owns_keys(PASS) ? -ahead : ahead)];
    }
    if (a.time_bias)
        shared.time_bias.add_to(scores, shared.own.times, shared.other.times, a.buckets);
#pragma unroll
    for (int e = 0; e < scores.ENTRIES; e++) {
        int own = task.token + warp_row() + scores.row(e), other = token + scores.column(e);
        bool seen = hstu_sees(task.sequence.mask, owns_keys(PASS) ? other : own,
                              owns_keys(PASS) ? own : other);
        float s = scores.at[e], gate = sigmoid(s);
        float weight =
            inv_length * (uses_ds(PASS) ? weights.at[e] * silu_derivative(s, gate) : s * gate);
        weights.at[e] = seen ? weight : 0;
    }
    store_rows(shared.weights, weights);
    if (PASS == DQ && sum_time_bias) shared.time_bias.add_gradients(weights);
}

__device__ fg_rows result_of(const HstuBackwardArgs &b, Pass pass) {
    return pass == OUT ? b.forward.out : pass == DQ ? b.dq : pass == DV ? b.dv : b.dk;
}

__device__ int result_width(const HstuArgs &a, Pass pass) {
    return uses_ds(pass) ? a.attn_dim : a.hidden_dim;
}

// By way of shared memory, so that a warp writes whole rows.
template <Pass PASS, int WIDTH, int ROWS>
__device__ void store_result(const HstuBackwardArgs &b, const Task &task, Fragment<WIDTH> &sums,
                             Tile<ROWS, WIDTH> &tile) {
    int width = result_width(b.forward, PASS);
    if (uses_ds(PASS))
        for (float &sum : sums.at) sum *= float(b.forward.alpha);
    for (float &sum : sums.at) sum *= factor_of_sums(b.forward);
    store_rows(tile, sums);
    __syncwarp();
#pragma unroll 1
    for (int column = lane(); column < width; column += WARP)
#pragma unroll 2
        for (int row = warp_row();
             row < min(warp_row() + WARP_ROWS, task.sequence.mask.length - task.token); row++)
            put(result_of(b, PASS), task.query_start + task.token + row, task.head * width + column,
                float(tile.at[row][column]));
    __syncthreads();
}

template <Pass PASS, int WIDTH>
__device__ void run_task(const HstuBackwardArgs &b, const Task &task, float *partial,
                         Shared<WIDTH> &shared) {
    constexpr int ROWS = Shared<WIDTH>::ROWS;
    const HstuArgs &a = b.forward;
    Fragment<WIDTH> sums = {};
    fetch_side(b, task, task.token, owns_keys(PASS), uses_ds(PASS), shared.own);
    for (int token = 0; token < task.sequence.mask.length; token += ROWS) {
        int query = owns_keys(PASS) ? token : task.token,
            key = owns_keys(PASS) ? task.token : token;
        if (!hstu_tile_matters(task.sequence.mask, query, ROWS, key, ROWS)) continue;
        fetch_side(b, task, token, !owns_keys(PASS), true, shared.other);
        int pos = own_pos_index<ROWS>(a, query, key);
        shared.pos_bias[threadIdx.x] = pos < 0 ? 0 : entry_or(a.pos_bias, pos, 0);
        await_tiles();
        form_weights<PASS>(a, task, token, partial && a.time_bias, shared);
        __syncthreads();
        multiply<false>(sums, shared.weights, uses_ds(PASS) ? shared.other.qk : shared.other.vo);
        if (PASS == DQ && partial)
            add_pos_gradients(shared.weights, pos, factor_of_sums(a), partial);
        __syncthreads();
    }
    if (result_of(b, PASS).data) store_result<PASS>(b, task, sums, shared.other.qk);
}

// This block is one of `workers` that share the pass.
template <Pass PASS, int WIDTH>
__device__ void run_pass(const HstuBackwardArgs &b, int64_t worker, int64_t workers) {
    constexpr int ROWS = Shared<WIDTH>::ROWS;
    extern __shared__ uint4 memory[];
    auto &shared = *reinterpret_cast<Shared<WIDTH> *>(memory);
    const HstuArgs &a = b.forward;
    float *partial = nullptr;
    if (PASS == DQ && b.partials) partial = floats(b.partials) + worker * hstu_partial_width(&a);
    for (int64_t i = threadIdx.x; partial && i < hstu_pos_entries(&a); i += blockDim.x)
        partial[i] = 0;
    shared.time_bias.load(a);
    Task task;
    for (int64_t number = worker; number < slot_count(a, ROWS) * a.heads; number += workers)
        if (find_task<ROWS>(a, number, owns_keys(PASS), task))
            run_task<PASS>(b, task, partial, shared);
    if (partial)
        shared.time_bias.store_gradients(a.buckets, factor_of_sums(a),
                                         partial + hstu_pos_entries(&a));
    zero_spare_rows(a, result_of(b, PASS), a.heads * result_width(a, PASS), worker, workers);
}

template <int WIDTH>
__global__ void __launch_bounds__(Shared<WIDTH>::WARPS *WARP)
    forward_kernel(const __grid_constant__ HstuBackwardArgs b) {
    check_sequences(b.forward);
    run_pass<OUT, WIDTH>(b, blockIdx.x, gridDim.x);
}

// One launch holds all three passes, which fills the GPU better when the batch is small.
template <int WIDTH>
__global__ void __launch_bounds__(Shared<WIDTH>::WARPS *WARP)
    backward_kernel(const __grid_constant__ HstuBackwardArgs b, unsigned dq, unsigned dk) {
    if (blockIdx.x < dq)
        run_pass<DQ, WIDTH>(b, blockIdx.x, dq);
    else if (blockIdx.x < dq + dk)
        run_pass<DK, WIDTH>(b, blockIdx.x - dq, dk);
    else
        run_pass<DV, WIDTH>(b, blockIdx.x - dq - dk, gridDim.x - dq - dk);
}

template <int WIDTH, class... Counts>
void launch_blocks(void (*kernel)(HstuBackwardArgs, Counts...), unsigned blocks, fg_queue *queue,
                   const HstuBackwardArgs &b, Counts... counts) {
    constexpr int BYTES = sizeof(Shared<WIDTH>), THREADS = Shared<WIDTH>::WARPS * WARP;
    static_assert(BYTES <= 99 * 1024, "the most that every GPU from sm_80 on gives a block");
    cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, BYTES);
    if (blocks > 0) kernel<<<blocks, THREADS, BYTES, stream_of(queue)>>>(b, counts...);
}

template <int WIDTH>
void launch_at(const HstuBackwardArgs &b, bool backward, fg_queue *queue) {
    const HstuArgs &a = b.forward;
    if constexpr (WIDTH < HSTU_MAX_HEAD)
        if (larger(a.attn_dim, a.hidden_dim) > WIDTH)
            return launch_at<2 * WIDTH>(b, backward, queue);
    unsigned each = smaller(larger(slot_count(a, Shared<WIDTH>::ROWS) * a.heads, 1), 1 << 24);
    unsigned dq = b.partials ? b.parts : b.dq.data ? each : 0;
    unsigned dk = b.dk.data ? each : 0, dv = b.dv.data ? each : 0;
    queue->variant = sizeof(real) == 2 ? "tensor cores" : "f32";
    if (backward)
        launch_blocks<WIDTH>(backward_kernel<WIDTH>, dq + dk + dv, queue, b, dq, dk);
    else
        launch_blocks<WIDTH>(forward_kernel<WIDTH>, each, queue, b);
}

void hstu_forward(const HstuArgs &a, fg_queue *queue) {
    launch_at<32>(HstuBackwardArgs{a}, false, queue);
}

void hstu_backward(const HstuBackwardArgs &a, fg_queue *queue) {
    launch_at<32>(a, true, queue);
}

} // namespace

DEFINE_KERNEL(hstu_forward, hstu_forward)
DEFINE_KERNEL(hstu_backward, hstu_backward)
