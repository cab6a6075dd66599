// A block keeps 32 columns of one state in registers: a thread has four of them, in eight rows.
// With d the decayed state, o = q d + (q . k) u, so one sum over the rows serves a whole token.
#include "cuda_gates.cuh"
#include "recurrent.h"

namespace {

constexpr int ROWS = 8, COLUMNS = 4, ACROSS = 8, STRIP = ACROSS * COLUMNS;
constexpr int MAX_THREADS = DELTA_RECURRENT_MAX_KEY / ROWS * ACROSS;

// A thread's part of a state. It may lie past the edges, and is then zeros.
struct Part {
    int head, row, column;
    int key, gate, value; // its first column in a token's q and k, in g, and in v
    bool has_rows, has_columns;
    int64_t sequence;
    float h[ROWS][COLUMNS];

    __device__ explicit Part(const DeltaSizes &s) {
        unsigned strips = (unsigned(s.value_dim) + STRIP - 1) / STRIP, heads = s.value_heads;
        head = blockIdx.x / strips % heads;
        sequence = blockIdx.x / strips / heads;
        row = threadIdx.x / ACROSS * ROWS;
        column = blockIdx.x % strips * STRIP + threadIdx.x % ACROSS * COLUMNS;
        has_rows = row < s.key_dim, has_columns = column < s.value_dim;
        // Past an edge, a thread reads the head's first entries, so that no load needs a branch.
        int channel = has_rows ? row : 0;
        key = head / (heads / unsigned(s.heads)) * int(s.key_dim) + channel;
        gate = s.gate_dim > 1 ? head * int(s.key_dim) + channel : head;
        value = head * int(s.value_dim) + (has_columns ? column : 0);
    }

    // Calls visit(four entries in registers, the same in a matrix of states), for all that both
    // have.
    template <bool V_FIRST, class Visit>
    __device__ void for_each_quad(const DeltaSizes &s, fg_rows states, int64_t slot, Visit visit) {
        if (!states.data || slot < 0 || !has_rows || !has_columns) return;
        int keys = s.key_dim, values = s.value_dim;
        float *first = row_of<float>(states, slot) + head * keys * values +
                       (V_FIRST ? column * keys + row : row * values + column);
#pragma unroll
        for (int n = 0; n < ROWS; n++) {
            int c = n / 2, i = n % 2 * 4;
            float *at = first + (V_FIRST ? c * keys + i : n * values);
            float4 &stored = *reinterpret_cast<float4 *>(at);
            if (V_FIRST)
                visit(h[i][c], h[i + 1][c], h[i + 2][c], h[i + 3][c], stored);
            else
                visit(h[n][0], h[n][1], h[n][2], h[n][3], stored);
        }
    }
};

// Over a state's rows: k d and q d for a thread's columns, and the dot products of q and k.
struct alignas(16) RowSums {
    float recalled[COLUMNS], read[COLUMNS], qq, kk, qk;

    template <class Combine>
    __device__ void add(const RowSums &other, Combine term) {
#pragma unroll
        for (int c = 0; c < COLUMNS; c++)
            recalled[c] += term(other.recalled[c]), read[c] += term(other.read[c]);
        qq += term(other.qq), kk += term(other.kk), qk += term(other.qk);
    }
};

// Over the lanes that have the same columns.
__device__ void sum_over_lanes(RowSums &sums) {
#pragma unroll
    for (int reach = ACROSS; reach < WARP; reach *= 2)
        sums.add(sums, [&](float x) { return __shfl_xor_sync(ALL_LANES, x, reach); });
}

// Every thread gets the sums for its columns.
__device__ RowSums sum_over_rows(RowSums own) {
    __shared__ RowSums of_warp[MAX_THREADS / WARP][ACROSS];
    sum_over_lanes(own);
    __syncthreads();
    if (lane() < ACROSS) of_warp[threadIdx.x / WARP][lane()] = own;
    __syncthreads();
    RowSums total = {};
#pragma unroll 1
    for (unsigned warp = lane() / ACROSS; warp < blockDim.x / WARP; warp += WARP / ACROSS)
        total.add(of_warp[warp][lane() % ACROSS], [](float x) { return x; });
    sum_over_lanes(total);
    return total;
}

// Numbers that were given in one of two types. The other part stays zero, so adding the two needs
// no branch, and nothing waits for the load until then.
template <int COUNT>
struct Either {
    Neighbours<float, COUNT> wide = {};
    Neighbours<real, COUNT> narrow = {};

    __device__ void load(fg_rows from, bool is_wide, int64_t row, int column) {
        if (is_wide) wide = neighbours_at<float, COUNT>(from, row, column);
        if (!is_wide) narrow = neighbours_at<real, COUNT>(from, row, column);
    }
    __device__ float operator[](int i) const {
        return wide[i] + narrow[i];
    }
};

// What a thread needs of one token, with all its loads in flight at once.
template <int GATES>
struct Token {
    Neighbours<real, ROWS> q, k;
    Either<GATES> g;
    Either<1> beta;
    float v[COLUMNS];

    __device__ Token(const DeltaCall &call, const Part &part, int64_t row) {
        const DeltaInputs &given = call.given;
        beta.load(given.beta, given.wide_beta, row, part.head);
        g.load(given.g, given.gate.wide, row, part.gate);
        q = neighbours_at<real, ROWS>(given.q, row, part.key);
        k = neighbours_at<real, ROWS>(given.k, row, part.key);
#pragma unroll
        for (int c = 0; c < COLUMNS; c++) v[c] = get(given.v, row, part.value + c);
        if (!part.has_rows) q = k = {};
    }
};

template <int GATES>
__device__ void find_decays(float (&decays)[GATES], Gate gate, const Part &part,
                            const Token<GATES> &t) {
#pragma unroll
    for (int i = 0; i < GATES; i++) decays[i] = t.g[i];
    if (gate.raw) {
        Activation f = activation_of(gate, part.head);
#pragma unroll
        for (int i = 0; i < GATES; i++)
            decays[i] = activate(f, decays[i] + bias_of(gate, part.gate + i));
    }
#pragma unroll
    for (float &decay : decays) decay = expf(decay);
}

template <int GATES>
__device__ RowSums decay_and_read(Part &part, Gate gate, const Token<GATES> &t) {
    RowSums sums = {};
    float decays[GATES];
    find_decays(decays, gate, part, t);
#pragma unroll
    for (int i = 0; i < ROWS; i++) {
        float decay = decays[i % GATES], q = t.q[i], k = t.k[i];
        sums.qq += q * q, sums.kk += k * k, sums.qk += q * k;
#pragma unroll
        for (int c = 0; c < COLUMNS; c++) {
            float h = part.h[i][c] *= decay;
            sums.recalled[c] += k * h, sums.read[c] += q * h;
        }
    }
    return sums;
}

template <int GATES>
__device__ void step(Part &part, const DeltaCall &call, int64_t row) {
    Token<GATES> t(call, part, row);
    RowSums sums = sum_over_rows(decay_and_read(part, call.given.gate, t));
    float beta = step_size(call.given.beta_limit, t.beta[0]);
    auto unit = [&](float squares) {
        return call.normalise ? rsqrtf(squares + float(DELTA_L2_EPS)) : 1;
    };
#pragma unroll
    for (int c = 0; c < COLUMNS; c++) {
        float u = unit(sums.kk) * beta * (t.v[c] - unit(sums.kk) * sums.recalled[c]);
        float o = float(call.sizes.scale) * unit(sums.qq) * (sums.read[c] + sums.qk * u);
        if (part.row == 0 && part.has_columns) row_of(call.o, row)[part.value + c] = o;
#pragma unroll
        for (int i = 0; i < ROWS; i++) part.h[i][c] += t.k[i] * u;
    }
}

// A thread has one gate, or one for each of its rows.
template <int GATES, bool V_FIRST>
__global__ void __launch_bounds__(MAX_THREADS)
    recurrent_kernel(const __grid_constant__ DeltaRecurrentArgs a) {
    const DeltaSizes &s = a.call.sizes;
    Part part(s);
    if (part.sequence < s.chunking.sequences) {
        int64_t slot = slot_of(&a, part.sequence);
        if (part.head == 0) check_distinct(&a, part.sequence, threadIdx.x, blockDim.x);
        Chunk whole = whole_sequence(&s.chunking, part.sequence);
        memset(part.h, 0, sizeof part.h);
        part.for_each_quad<V_FIRST>(s, a.call.start, slot,
                                    [](float &x, float &y, float &z, float &w, float4 stored) {
                                        x = stored.x, y = stored.y, z = stored.z, w = stored.w;
                                    });
        for (int t = 0; t < whole.length; t++) step<GATES>(part, a.call, whole.start + t);
        part.for_each_quad<V_FIRST>(s, a.call.end, slot,
                                    [](float x, float y, float z, float w, float4 &stored) {
                                        stored = {x, y, z, w};
                                    });
    }
    zero_spare_rows(s.chunking, a.call.o, s.value_heads * s.value_dim);
}

void recurrent(const DeltaRecurrentArgs &a, fg_queue *queue) {
    const DeltaSizes &s = a.call.sizes;
    unsigned blocks =
        larger(s.chunking.sequences * s.value_heads * divide_up(s.value_dim, STRIP), 1);
    unsigned threads = round_up(divide_up(s.key_dim, ROWS) * ACROSS, WARP);
    auto k_first = s.gate_dim > 1 ? recurrent_kernel<ROWS, false> : recurrent_kernel<1, false>;
    auto v_first = s.gate_dim > 1 ? recurrent_kernel<ROWS, true> : recurrent_kernel<1, true>;
    auto kernel = s.v_first ? v_first : k_first;
    kernel<<<blocks, threads, 0, stream_of(queue)>>>(a);
}

} // namespace

DEFINE_KERNEL(delta_recurrent, recurrent)
