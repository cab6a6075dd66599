// KDA's gates where they are not ready, and so cannot simply be copied to and from shared memory.
// The block's THREADS threads read them and activate them, and a thread keeps to eight channels.
#ifndef KERNELS_DELTA_TILED_GATES_CUH
#define KERNELS_DELTA_TILED_GATES_CUH

#include "kernels/common/cuda/pack.cuh"
#include "tiled.cuh"

namespace {

template <int K>
using GateTile = SwizzledTile<CHUNK, K, float>;

// A thread's part of a chunk's gates, for the K channels from `first` on. They were given as T.
template <class T, int K, int THREADS>
struct GivenGates {
    static constexpr int ACROSS = K / PACK, DOWN = THREADS / ACROSS, TURNS = CHUNK / DOWN;
    Neighbours<T, PACK> x[TURNS];
    Pack bias;
    Activation activation;
    int channel, column, tokens; // in the tile; in a row of g; those that have these channels

    __device__ GivenGates(const DeltaCall &call, const Task &task, int first) {
        int keys = call.sizes.key_dim;
        channel = threadIdx.x % ACROSS * PACK;
        column = task.head * keys + first + channel;
        tokens = first + channel < keys ? task.chunk.length : 0;
#pragma unroll
        for (int turn = 0; turn < TURNS; turn++)
            x[turn] =
                token(turn) < tokens
                    ? neighbours_at<T, PACK>(call.given.g, task.chunk.start + token(turn), column)
                    : Neighbours<T, PACK>{};
        bias = pack_of([&](int c) { return tokens ? bias_of(call.given.gate, column + c) : 0; });
        activation = activation_of(call.given.gate, task.head);
    }

    __device__ static int token(int turn) {
        return turn * DOWN + threadIdx.x / ACROSS;
    }
    __device__ float4 &quad(GateTile<K> &tile, int turn, int c) const {
        return reinterpret_cast<float4 &>(tile.at(token(turn), channel + c));
    }
    __device__ void store(GateTile<K> &tile, int turn, const Pack &p) const {
        quad(tile, turn, 0) = {p.at[0], p.at[1], p.at[2], p.at[3]};
        quad(tile, turn, 4) = {p.at[4], p.at[5], p.at[6], p.at[7]};
    }

    __device__ void activate_into(GateTile<K> &tile) const {
#pragma unroll
        for (int turn = 0; turn < TURNS; turn++) {
            Pack g = pack_of([&](int c) { return activate(activation, x[turn][c] + bias.at[c]); });
            store(tile, turn, token(turn) < tokens ? g : Pack{});
        }
    }

    // Replaces a token's dg in the tile with dz, which it also writes to dx. Returns its part of
    // a_log's gradient.
    __device__ Pack differentiate(GateTile<K> &tile, int turn, fg_rows dx, const Task &task) const {
        float4 low = quad(tile, turn, 0), high = quad(tile, turn, 4);
        Pack dz = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}, d_a_log;
        bool present = token(turn) < tokens;
#pragma unroll
        for (int c = 0; c < PACK; c++) {
            GateTerms terms =
                activate_backward(activation, x[turn][c] + bias.at[c], present ? dz.at[c] : 0);
            dz.at[c] = terms.dz, d_a_log.at[c] = terms.d_a_log;
        }
        store(tile, turn, dz);
        if (!present || !dx.data) return d_a_log;
        auto &to = neighbours_at<T, PACK>(dx, task.chunk.start + token(turn), column);
        Neighbours<T, PACK> sum = dx.add ? to : Neighbours<T, PACK>{};
#pragma unroll
        for (int c = 0; c < PACK; c++) sum.at[c] = T(sum[c] + dz.at[c]);
        to = sum;
        return d_a_log;
    }
};

// Calls visit(this thread's GivenGates).
template <int K, int THREADS, class Visit>
__device__ void with_given_gates(const DeltaCall &call, const Task &task, int first, Visit visit) {
    if (call.given.gate.wide)
        visit(GivenGates<float, K, THREADS>(call, task, first));
    else
        visit(GivenGates<real, K, THREADS>(call, task, first));
}

template <int THREADS, int K>
__device__ void activate_gates(GateTile<K> &tile, const DeltaCall &call, const Task &task,
                               int first) {
    with_given_gates<K, THREADS>(call, task, first,
                                 [&](const auto &gates) { gates.activate_into(tile); });
}

} // namespace

#endif
