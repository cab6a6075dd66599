// A task is one pass over one tile of one head's tokens. The tasks of a head are neighbours, so
// that they share its rows in the L2 cache, and the longest come first.
#ifndef KERNELS_HSTU_TASKS_CUH
#define KERNELS_HSTU_TASKS_CUH

#include "passes.cuh"

namespace {

struct Task {
    HstuMask mask; // of length 0 when no task is left
    int start, token, head;
    Pass pass;
    int query_start; // of q and out; with a cache, it is not `start`

    __device__ Place place(int first_token) const {
        return {start + first_token, 0, mask.length - first_token, head};
    }
    __device__ Place own_place(int first_token) const {
        return {query_start + first_token, 0, mask.length - first_token, head};
    }
};

// Every task has a number below this, but not every number has a task.
inline unsigned task_numbers(const HstuArgs &a, int tokens, unsigned passes) {
    if (a.newest) return a.sequences * a.heads * divide_up(a.newest, tokens);
    return (a.rows / tokens + a.sequences) * a.heads * passes;
}

// Among the tasks of `passes` passes from `first_pass` on. If a whole warp asks, it searches
// faster.
template <int TOKENS, bool BY_WARP>
__device__ bool find_task(const HstuArgs &a, unsigned number, Pass first_pass, unsigned passes,
                          Task &task) {
    unsigned heads = a.heads, per_slot = heads * passes;
    unsigned n =
        (BY_WARP ? sequence_of_slot_by_warp : sequence_of_slot)(a, number / per_slot, TOKENS);
    HstuSequence sequence = hstu_sequence(&a, n);
    unsigned tiles = (sequence.mask.length + TOKENS - 1) / TOKENS;
    unsigned rank = number - (unsigned(sequence.start) / TOKENS + n) * per_slot;
    if (rank >= tiles * per_slot) return false;
    Pass pass = Pass(first_pass + rank % passes);
    unsigned head = rank / passes / tiles, tile = rank / passes % tiles;
    task = {sequence.mask,
            int(sequence.start),
            int(owns_keys(pass) ? tile : tiles - 1 - tile) * TOKENS,
            int(head),
            pass,
            int(sequence.start)};
    return true;
}

// With a cache. Its first token may be any, and not only a multiple of TOKENS.
template <int TOKENS>
__device__ bool find_cached_task(const HstuArgs &a, unsigned number, Task &task) {
    unsigned heads = a.heads, tiles = (a.newest + TOKENS - 1) / TOKENS, n = number / tiles / heads;
    HstuSequence sequence = hstu_sequence(&a, n);
    task = {sequence.mask,
            int(sequence.start),
            hstu_first_query(&a, sequence.mask) + int(number % tiles) * TOKENS,
            int(number / tiles % heads),
            OUT,
            int(hstu_query_start(&a, n, sequence))};
    return sequence.mask.length > 0;
}

template <int ROWS>
TensorMap<ROWS> qk_map(const HstuArgs &a, fg_rows matrix, fg_queue *queue) {
    return tensor_map<ROWS>(matrix, a.rows, a.attn_dim, queue, a.heads);
}

template <int ROWS>
TensorMap<ROWS> vo_map(const HstuArgs &a, fg_rows matrix, fg_queue *queue) {
    return tensor_map<ROWS>(matrix, a.rows, a.hidden_dim, queue, a.heads);
}

} // namespace

#endif
