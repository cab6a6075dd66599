// The triangular system of a chunk, which turns its tokens' successive corrections into w and u.
#include "cuda.cuh"

namespace {

// With nearly equal keys and beta near 2, T's rounding errors add up over the chunk, so it is
// split.
struct ForwardShared {
    alignas(16) WideSquare system; // (beta M)^T
    Square inverse[SPLIT_TERMS], rows;
    float beta[SIDE];
};

__device__ Part<real> inverse_term(const DeltaArgs &a, const Task &task, int term) {
    return task.part(a.inverse, SPLIT_TERMS * SIDE).from(0, term * SIDE);
}

// By substitution in f32, a thread to a column. A power series would overflow when one key repeats.
__device__ void invert(const DeltaArgs &a, const Task &task, ForwardShared &shared) {
    Part<float> m = task.part<float>(a.m, SIDE);
    for_each_place([&](int i, int j) { shared.system[j][i] = shared.beta[i] * m(i, j); });
    __syncthreads();
    if (threadIdx.x >= SIDE) return;
    float column[SIDE];
#pragma unroll
    for (int i = 0; i < SIDE; i++) column[i] = i == threadIdx.x;
#pragma unroll
    for (int j = 0; j < SIDE; j++) {
#pragma unroll
        for (int i = 0; i < SIDE; i++)
            if (i > j) column[i] -= shared.system[j][i] * column[j];
        for (Square &term : shared.inverse) {
            term.at[j][threadIdx.x] = real(column[j]);
            column[j] = rounding_error(column[j]);
        }
    }
}

// to = T * (the square whose entries are entry(row, column)).
template <class Entry>
__device__ void solve_slab(ForwardShared &shared, Part<real> to, Entry entry) {
    for_each_place([&](int i, int c) { shared.rows.at[i][c] = real(entry(i, c)); });
    __syncthreads();
    Sums solved = {};
    for (const Square &term : shared.inverse) multiply<false>(solved, term, shared.rows);
    store(to, solved);
    __syncthreads();
}

// Equations (6.5) and (6.7).
__global__ void __launch_bounds__(THREADS) solve_kernel(const __grid_constant__ DeltaArgs a) {
    auto &shared = shared_memory<ForwardShared>();
    Task task(a.sizes, blockIdx.x);
    if (task.chunk.length == 0) return;
    int key_dim = a.sizes.key_dim, value_dim = a.sizes.value_dim;
    Part<real> q = task.key_part(a.q), k = task.key_part(a.k), v = task.part(a.given.v, value_dim);
    Gates gates = task.gates(a.g, a.g_rest);
    if (threadIdx.x < SIDE) shared.beta[threadIdx.x] = task.beta(a, threadIdx.x);
    __syncthreads();
    invert(a, task, shared);
    for (int first = 0; first < key_dim; first += SIDE)
        solve_slab(shared, task.part(a.minus_w, key_dim).from(0, first), [&](int i, int c) {
            float since_start = gates.since_start(i, first + c), key = k(i, first + c);
            float q_in = float(a.sizes.scale) * q(i, first + c) * since_start;
            float k_out = key * gates.until_end(i, first + c),
                  erased = -shared.beta[i] * key * since_start;
            task.part(a.q_in, key_dim).put(i, first + c, q_in);
            task.part(a.k_out, key_dim).put(i, first + c, k_out);
            return erased;
        });
    for (int first = 0; first < value_dim; first += SIDE)
        solve_slab(shared, task.part(a.u, value_dim).from(0, first),
                   [&](int i, int c) { return shared.beta[i] * v(i, first + c); });
    for (int term = 0; term < SPLIT_TERMS; term++)
        for_each_place([&](int i, int j) {
            inverse_term(a, task, term).put(i, j, float(shared.inverse[term].at[i][j]));
        });
}

void solve(const DeltaArgs &a, fg_queue *queue) {
    launch_tasks(solve_kernel, task_count(a.sizes), sizeof(ForwardShared), a, queue);
}

struct BackwardShared {
    Square inverse[SPLIT_TERMS], rows, u;
};

// T^T * a slab, for r and z in (6.18).
__device__ Sums solve_across(BackwardShared &shared, Part<real> slab) {
    Sums solved = {};
    fetch(shared.rows, slab);
    await_tiles();
    for (const Square &term : shared.inverse) multiply_across(solved, term, shared.rows);
    __syncthreads();
    return solved;
}

// Writes dv, and returns r u^T.
__device__ Sums values_backward(const DeltaArgs &a, const Task &task, BackwardShared &shared,
                                RowPair beta, RowPair &d_beta) {
    int width = a.sizes.value_dim;
    Part<real> v = task.part(a.given.v, width);
    Sums r_dot_u = {};
    for (int first = 0; first < width; first += SIDE) {
        fetch(shared.u, task.part(a.u, width).from(0, first));
        Sums r = solve_across(shared, task.part(a.du, width).from(0, first));
        for_each_entry([&](int i, int c, int e) {
            d_beta.of(e) += r.at[e] * v(i, first + c);
            shared.rows.at[i][c] = real(r.at[e]);
            r.at[e] *= beta.of(e);
        });
        store(task.part(a.gradients.v, width).from(0, first), r);
        __syncthreads();
        multiply<true>(r_dot_u, shared.rows, shared.u);
        __syncthreads();
    }
    return r_dot_u;
}

// Equation (6.19). dM replaces M, and the part of dk replaces dw.
__global__ void __launch_bounds__(THREADS)
    solve_backward_kernel(const __grid_constant__ DeltaArgs a) {
    auto &shared = shared_memory<BackwardShared>();
    Task task(a.sizes, blockIdx.x);
    if (task.chunk.length == 0) return;
    Part<real> k = task.key_part(a.k), dw = task.part(a.dw, a.sizes.key_dim);
    Part<float> m = task.part<float>(a.m, SIDE);
    Gates gates = task.gates(a.g);
    RowPair beta, d_beta = {};
    for (int e = 0; e <= 2; e += 2) beta.of(e) = task.beta(a, warp_row() + Sums::row(e));
    for (int term = 0; term < SPLIT_TERMS; term++)
        fetch(shared.inverse[term], inverse_term(a, task, term));
    Sums dm = values_backward(a, task, shared, beta, d_beta);
    for_each_entry([&](int i, int j, int e) {
        d_beta.of(e) -= dm.at[e] * m(i, j);
        dm.at[e] *= j < i ? -beta.of(e) : 0;
    });
    store(m, dm);
    for (int first = 0; first < a.sizes.key_dim; first += SIDE) {
        Sums z = solve_across(shared, dw.from(0, first));
        for_each_entry([&](int i, int c, int e) {
            z.at[e] *= gates.since_start(i, first + c);
            d_beta.of(e) += z.at[e] * k(i, first + c);
            z.at[e] *= beta.of(e);
        });
        store(dw.from(0, first), z);
    }
    d_beta.sum_lanes();
#pragma unroll
    for (int e = 0; e <= 2 && lane() % 4 == 0; e += 2)
        put_d_beta(a.given, a.gradients.beta, task.chunk, warp_row() + Sums::row(e), task.head,
                   beta.of(e), d_beta.of(e));
}

void solve_backward(const DeltaArgs &a, fg_queue *queue) {
    launch_tasks(solve_backward_kernel, task_count(a.sizes), sizeof(BackwardShared), a, queue);
}

} // namespace

DEFINE_KERNEL(delta_solve, solve)
DEFINE_KERNEL(delta_solve_backward, solve_backward)
