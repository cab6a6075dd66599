// The stages that touch the state: the scan, the output, and the gradients through both.
#include "cuda.cuh"

namespace {

// The state's columns do not interact, so a block scans this many of them.
constexpr int STRIP = 32;
using StripSums = Fragment<STRIP>;

struct ScanShared {
    Square keys;
    Tile<SIDE, STRIP> state, values;
    // The running state in f32, as each thread's fragment of each slab of channels. A launch asks
    // for only as many slabs as it needs.
    float running[DELTA_MAX_HEAD / SIDE][StripSums::ENTRIES][THREADS];
};

// values += read * state. On the way, the state goes to its slot and is decayed.
__device__ void read_state(const DeltaScanArgs &a, const Task &task, int column,
                           ScanShared &shared) {
    Part<real> values = task.part(a.values, a.sizes.value_dim).from(0, column);
    Gates gates = task.gates(a.g);
    StripSums sums;
    for_each_entry<STRIP>([&](int i, int c, int e) { sums.at[e] = values(i, c); });
    for (int slab = 0; slab < key_slabs(a.sizes); slab++) {
        Part<real> slot = task.state(a.slots).from(slab * SIDE, column);
        fetch(shared.keys, task.part(a.read, a.sizes.key_dim).from(0, slab * SIDE));
        StripSums old;
        for_each_entry<STRIP>([&](int r, int c, int e) {
            float &running = shared.running[slab][e][threadIdx.x];
            old.at[e] = running;
            shared.state.at[r][c] = real(running);
            running =
                running * gates.since_start(SIDE, slab * SIDE + r) + (a.reversed ? slot(r, c) : 0);
        });
        store(slot, old);
        await_tiles();
        multiply<false>(sums, shared.keys, shared.state);
        __syncthreads();
    }
    for_each_entry<STRIP>([&](int i, int c, int e) { shared.values.at[i][c] = real(sums.at[e]); });
    store(values, sums);
}

// state += write^T * values.
__device__ void write_state(const DeltaScanArgs &a, const Task &task, ScanShared &shared) {
    for (int slab = 0; slab < key_slabs(a.sizes); slab++) {
        StripSums written = {};
        fetch(shared.keys, task.part(a.write, a.sizes.key_dim).from(0, slab * SIDE));
        await_tiles();
        multiply_across(written, shared.keys, shared.values);
        for_each_entry<STRIP>(
            [&](int, int, int e) { shared.running[slab][e][threadIdx.x] += written.at[e]; });
        __syncthreads();
    }
}

// Equation (6.8), or if reversed, (6.13).
__global__ void __launch_bounds__(THREADS) scan_kernel(const __grid_constant__ DeltaScanArgs a) {
    auto &shared = shared_memory<ScanShared>();
    const DeltaSizes &s = a.sizes;
    int strips = divide_up(s.value_dim, STRIP), column = blockIdx.x % strips * STRIP;
    int64_t head = blockIdx.x / strips % s.value_heads, n = blockIdx.x / strips / s.value_heads;
    auto column_of = [&](int slab, int r, int c) {
        return state_column(&s, head, slab * SIDE + r, column + c);
    };
    for (int slab = 0; slab < key_slabs(s); slab++)
        for_each_entry<STRIP>([&](int r, int c, int e) {
            int64_t at = column_of(slab, r, c);
            shared.running[slab][e][threadIdx.x] =
                a.start.data && at >= 0 ? get<float>(a.start, n, at) : 0;
        });
    int64_t first = s.chunking.first[n], count = s.chunking.first[n + 1] - first;
    for (int64_t i = 0; i < count; i++) {
        Task task(s, (first + (a.reversed ? count - 1 - i : i)) * s.value_heads + head);
        read_state(a, task, column, shared);
        write_state(a, task, shared);
    }
    for (int slab = 0; slab < key_slabs(s); slab++)
        for_each_entry<STRIP>([&](int r, int c, int e) {
            int64_t at = column_of(slab, r, c);
            if (a.end.data && at >= 0)
                put<float>(a.end, n, at, shared.running[slab][e][threadIdx.x]);
        });
}

void scan(const DeltaScanArgs &a, fg_queue *queue) {
    const DeltaSizes &s = a.sizes;
    size_t bytes = offsetof(ScanShared, running) + key_slabs(s) * sizeof ScanShared::running[0];
    launch_tasks(scan_kernel, s.chunking.sequences * s.value_heads * divide_up(s.value_dim, STRIP),
                 bytes, a, queue);
}

struct Operands {
    Square left, right, p;
};

// Equation (6.9), a block to a slab of the value's columns.
__global__ void __launch_bounds__(THREADS) output_kernel(const __grid_constant__ DeltaArgs a) {
    auto &shared = shared_memory<Operands>();
    int key_dim = a.sizes.key_dim, value_dim = a.sizes.value_dim,
        slabs = divide_up(value_dim, SIDE);
    Task task(a.sizes, blockIdx.x / slabs);
    if (task.chunk.length == 0) return;
    int column = blockIdx.x % slabs * SIDE;
    Sums o = {};
    auto add_product = [&](Part<real> left, Part<real> right) {
        fetch(shared.left, left);
        fetch(shared.right, right);
        await_tiles();
        multiply<false>(o, shared.left, shared.right);
        __syncthreads();
    };
    for (int channel = 0; channel < key_dim; channel += SIDE)
        add_product(task.part(a.q_in, key_dim).from(0, channel),
                    task.state(a.h).from(channel, column));
    add_product(task.part(a.p, SIDE), task.part(a.u, value_dim).from(0, column));
    store(task.part(a.o, value_dim).from(0, column), o);
}

void output(const DeltaArgs &a, fg_queue *queue) {
    int64_t blocks = task_count(a.sizes) * divide_up(a.sizes.value_dim, SIDE);
    launch_tasks(output_kernel, blocks, offsetof(Operands, p), a, queue);
}

// Equation (6.12) times the scale, and the two terms of (6.13) that hold d_o.
__global__ void __launch_bounds__(THREADS)
    output_backward_kernel(const __grid_constant__ DeltaArgs a) {
    auto &shared = shared_memory<Operands>();
    Square &d_o = shared.right;
    Task task(a.sizes, blockIdx.x);
    if (task.chunk.length == 0) return;
    int key_dim = a.sizes.key_dim, value_dim = a.sizes.value_dim;
    auto store_across = [&](Part<real> to, const Square &left) {
        Sums sums = {};
        multiply_across(sums, left, d_o);
        store(to, sums);
        __syncthreads();
    };
    Sums dp = {};
    fetch(shared.p, task.part(a.p, SIDE));
    for (int column = 0; column < value_dim; column += SIDE) {
        fetch(d_o, task.part(a.d_o, value_dim).from(0, column));
        fetch(shared.left, task.part(a.u, value_dim).from(0, column));
        await_tiles();
        multiply<true>(dp, d_o, shared.left);
        store_across(task.part(a.du, value_dim).from(0, column), shared.p);
        for (int channel = 0; channel < key_dim; channel += SIDE) {
            fetch(shared.left, task.part(a.q_in, key_dim).from(0, channel));
            await_tiles();
            store_across(task.state(a.dh).from(channel, column), shared.left);
        }
    }
    for_each_entry([&](int i, int j, int e) { dp.at[e] *= j <= i ? float(a.sizes.scale) : 0; });
    store(task.part(a.p, SIDE), dp);
}

void output_backward(const DeltaArgs &a, fg_queue *queue) {
    launch_tasks(output_backward_kernel, task_count(a.sizes), sizeof(Operands), a, queue);
}

union DqkwgShared {
    struct {
        Square d_o, u, du, h, dh;
    } tiles;
    struct {
        WideSquare from_q, from_k;
    } dg;
};

// The sums of (6.16). Half the threads sum q dq from the end. The others sum k dk from the start,
// after `through_state`.
__device__ void sum_gate_terms(DqkwgShared &shared, float through_state) {
    int c = threadIdx.x % SIDE;
    if (threadIdx.x < SIDE) {
        for (int i = SIDE - 2; i >= 0; i--) shared.dg.from_q[i][c] += shared.dg.from_q[i + 1][c];
        return;
    }
    for (int j = 0; j < SIDE; j++) {
        float term = shared.dg.from_k[j][c];
        shared.dg.from_k[j][c] = through_state;
        through_state += term;
    }
}

// Equations (6.14) to (6.16), a block to a slab of channels.
__global__ void __launch_bounds__(THREADS) dqkwg_kernel(const __grid_constant__ DqkwgArgs a) {
    auto &shared = shared_memory<DqkwgShared>();
    auto &tiles = shared.tiles;
    Task task(a.sizes, blockIdx.x / key_slabs(a.sizes));
    if (task.chunk.length == 0) return;
    int key_dim = a.sizes.key_dim, value_dim = a.sizes.value_dim;
    int channel = blockIdx.x % key_slabs(a.sizes) * SIDE, own = threadIdx.x % SIDE;
    Sums dq = {}, dk = {}, dw = {};
    float h_dot_dh = 0;
    for (int column = 0; column < value_dim; column += SIDE) {
        fetch(tiles.d_o, task.part(a.d_o, value_dim).from(0, column));
        fetch(tiles.u, task.part(a.u, value_dim).from(0, column));
        fetch(tiles.du, task.part(a.du, value_dim).from(0, column));
        fetch(tiles.h, task.state(a.h).from(channel, column));
        fetch(tiles.dh, task.state(a.dh).from(channel, column));
        await_tiles();
        multiply<true>(dq, tiles.d_o, tiles.h);
        multiply<true>(dk, tiles.u, tiles.dh);
        multiply<true>(dw, tiles.du, tiles.h);
        if (threadIdx.x >= SIDE)
            for (int c = 0; c < SIDE; c++)
                h_dot_dh += float(tiles.h.at[own][c]) * float(tiles.dh.at[own][c]);
        __syncthreads();
    }
    Part<real> q = task.key_part(a.q).from(0, channel), k = task.key_part(a.k).from(0, channel);
    Gates gates = task.gates(a.g, a.g_rest);
    for_each_entry([&](int i, int c, int e) {
        dq.at[e] *= float(a.sizes.scale) * gates.since_start(i, channel + c);
        dk.at[e] *= gates.until_end(i, channel + c);
        dw.at[e] = -dw.at[e];
        shared.dg.from_q[i][c] = q(i, c) * dq.at[e];
        shared.dg.from_k[i][c] = k(i, c) * dk.at[e];
    });
    store(task.part<float>(a.dq, key_dim).from(0, channel), dq);
    store(task.part<float>(a.dk, key_dim).from(0, channel), dk);
    store(task.part(a.dw, key_dim).from(0, channel), dw);
    __syncthreads();
    sum_gate_terms(shared, gates.since_start(SIDE, channel + own) * h_dot_dh);
    __syncthreads();
    Part<float> dg = task.part<float>(a.dg, key_dim).from(0, channel);
    for_each_place(
        [&](int i, int c) { dg.put(i, c, shared.dg.from_q[i][c] + shared.dg.from_k[i][c]); });
}

void dqkwg(const DqkwgArgs &a, fg_queue *queue) {
    launch_tasks(dqkwg_kernel, task_count(a.sizes) * key_slabs(a.sizes), sizeof(DqkwgShared), a,
                 queue);
}

} // namespace

DEFINE_KERNEL(delta_scan, scan)
DEFINE_KERNEL(delta_output, output)
DEFINE_KERNEL(delta_output_backward, output_backward)
DEFINE_KERNEL(kda_bwd_dqkwg, dqkwg)
