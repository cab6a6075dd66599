// KDA's gates where they are not ready, and so cannot simply be copied to and from shared memory.
// The block's THREADS threads read them and activate them, and a thread keeps to eight channels.
#ifndef KERNELS_DELTA_TILED_GATES_CUH
#define KERNELS_DELTA_TILED_GATES_CUH

#include "kernels/common/cuda/pack.cuh"
#include "tiled.cuh"

namespace {

template <int K>
using GateTile = SwizzledTile<CHUNK, K, float>;

// A thread's part of a tile of gates, which has the K channels from `first` on.
template <int K, int THREADS>
struct OwnGates {
    static constexpr int ACROSS = K / PACK, DOWN = THREADS / ACROSS, TURNS = CHUNK / DOWN;
    GateTile<K> &tile;
    int64_t start;
    int channel, column, tokens; // in the tile; in a row of g; those that have these channels

    __device__ OwnGates(GateTile<K> &gates, const DeltaSizes &s, const Task &task, int first)
        : tile(gates), start(task.chunk.start), channel(threadIdx.x % ACROSS * PACK) {
        column = task.head * int(s.key_dim) + first + channel;
        tokens = first + channel < s.key_dim ? task.chunk.length : 0;
    }

    __device__ static int token(int turn) {
        return turn * DOWN + threadIdx.x / ACROSS;
    }
    __device__ float4 &quad(int turn, int c) const {
        return reinterpret_cast<float4 &>(tile.at(token(turn), channel + c));
    }
    __device__ Pack load(int turn) const {
        float4 low = quad(turn, 0), high = quad(turn, 4);
        return {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
    }
    __device__ void store(int turn, const Pack &p) const {
        quad(turn, 0) = {p.at[0], p.at[1], p.at[2], p.at[3]};
        quad(turn, 4) = {p.at[4], p.at[5], p.at[6], p.at[7]};
    }

    // From a matrix of T, with all loads in flight at once.
    template <class T>
    __device__ void fetch(fg_rows g) const {
        Neighbours<T, PACK> x[TURNS] = {};
#pragma unroll
        for (int turn = 0; turn < TURNS; turn++)
            if (token(turn) < tokens)
                x[turn] = neighbours_at<T, PACK>(g, start + token(turn), column);
#pragma unroll
        for (int turn = 0; turn < TURNS; turn++)
            store(turn, pack_of([&](int c) { return x[turn][c]; }));
    }
};

// Calls visit(activation) in a branch for each formula, so that its elements need none.
template <class Visit>
__device__ void with_formula(Activation f, Visit visit) {
    if (f.lower_bound != 0)
        visit(Activation{true, f.rate, f.lower_bound});
    else
        visit(Activation{true, f.rate, 0});
}

// Fills the tile with the logs of decays. The loop is not unrolled, because a block runs it only
// once, and would wait for the instructions.
template <int THREADS, int K>
__device__ Activation activate_gates(GateTile<K> &tile, const DeltaCall &call, const Task &task,
                                     int first) {
    OwnGates<K, THREADS> own(tile, call.sizes, task, first);
    Gate gate = call.given.gate;
    Pack bias = pack_of([&](int c) { return own.tokens ? bias_of(gate, own.column + c) : 0; });
    gate.wide ? own.template fetch<float>(call.given.g) : own.template fetch<real>(call.given.g);
    Activation activation = activation_of(gate, task.head);
    if (!gate.raw) return activation;
    with_formula(activation, [&](Activation f) {
#pragma unroll 1
        for (int turn = 0; turn < own.TURNS && own.token(turn) < own.tokens; turn++) {
            Pack z = own.load(turn) + bias;
            own.store(turn, pack_of([&](int c) { return activate(f, z.at[c]); }));
        }
    });
    return activation;
}

// As activate_backward, but from g, which the tile still has, in place of z. If g is
// -rate softplus(z), then sigmoid(z) is 1 - exp(g / rate).
inline __device__ GateTerms terms_from_gate(Activation f, float g, float dg) {
    if (f.lower_bound != 0) {
        float s = __fdividef(g, f.lower_bound), slope = s * (1 - s);
        float d_logit = dg * f.lower_bound * slope, logit = __logf(__fdividef(s, 1 - s));
        return {d_logit * f.rate, slope > 1e-30F ? d_logit * logit : 0};
    }
    float x = __fdividef(g, fmaxf(f.rate, 1e-30F));
    float s = x > -0.01F ? -x * (1 + x / 2) : 1 - __expf(x);
    return {-dg * f.rate * s, dg == 0 ? 0 : dg * g};
}

// From the tile to the gradient of gates that were given in the op's type.
template <int THREADS, int K>
__device__ void store_narrow_gradient(GateTile<K> &tile, const DeltaCall &call, const Task &task,
                                      int first) {
    OwnGates<K, THREADS> own(tile, call.sizes, task, first);
    fg_rows to = call.gradients.g;
#pragma unroll 1
    for (int turn = 0; to.data && turn < own.TURNS && own.token(turn) < own.tokens; turn++)
        put_pack(to, own.start + own.token(turn), own.column, own.load(turn), PACK);
}

} // namespace

#endif
