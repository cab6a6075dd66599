// Where there are too few lines to fill the GPU, each is cut into interleaved parts. Their results
// meet in a second kernel, through the workspace, so the order of terms is fixed.
#include "axis.h"
#include "kernels/common/cuda/real.cuh"

namespace {

// A thread loads 16 bytes at once where they are aligned, and has this many loads in flight. Across
// lines there are fewer threads, so each has more.
constexpr int WIDE = 16 / sizeof(real), IN_FLIGHT = 4, IN_FLIGHT_ACROSS = 8;

// Enough to fill any GPU. The parts' results then take at most 8 * WIDE bytes each: 16 MiB.
constexpr int64_t ENOUGH_THREADS = 1 << 18;

template <int EACH>
struct alignas(EACH * sizeof(real)) Run {
    real at[EACH];
};

struct alignas(8) Result {
    float value;
    int place;
};

template <Reduction KIND>
__device__ Result nothing() {
    return {KIND == REDUCE_SUM ? 0 : -INFINITY, INT32_MAX};
}

template <Reduction KIND>
__device__ Result merge(Result a, Result b) {
    if (KIND == REDUCE_SUM) return {a.value + b.value, 0};
    if (KIND == REDUCE_MAX) return {b.value > a.value || isnan(b.value) ? b.value : a.value, 0};
    bool tie = a.value == b.value || (isnan(a.value) && isnan(b.value));
    return (tie ? b.place < a.place : b.value > a.value || isnan(b.value)) ? b : a;
}

// The parts' results are [parts, lines]. There are none if a line has only one part.
struct Split {
    Result *results;
    int64_t parts;
};

template <Reduction KIND>
__device__ void store(const ReduceArgs &a, Split split, int64_t part, int64_t line, Result result) {
    if (split.parts > 1)
        split.results[part * a.lines.outer * a.lines.inner + line] = result;
    else if (KIND == REDUCE_ARGMAX)
        static_cast<int64_t *>(a.y)[line] = result.place;
    else if (a.wide)
        floats(a.y)[line] = float(a.factor) * result.value;
    else
        static_cast<real *>(a.y)[line] = real(float(a.factor) * result.value);
}

// Gives each task a group of `lanes` threads, a power of two up to a warp. Each calls
// work(task, member), and the first then calls finish(task, the merged result).
template <Reduction KIND, class Work, class Finish>
__device__ void reduce_in_groups(int64_t tasks, int lanes, Work work, Finish finish) {
    int shift = __ffs(lanes) - 1, member = lane() & (lanes - 1);
    for (int64_t warp = grid_thread() - lane(); warp >> shift < tasks; warp += grid_threads()) {
        int64_t task = (warp + lane()) >> shift;
        Result result = task < tasks ? work(task, member) : nothing<KIND>();
        for (int reach = lanes / 2; reach > 0; reach /= 2)
            result = merge<KIND>(result, {__shfl_xor_sync(ALL_LANES, result.value, reach),
                                          __shfl_xor_sync(ALL_LANES, result.place, reach)});
        if (task < tasks && member == 0) finish(task, result);
    }
}

// Calls visit(i, the run at x + i * pitch) for i = first, first + step and so on, below `end`.
template <int EACH, int LOADS, class Visit>
__device__ void for_each_run(const real *x, int64_t pitch, int64_t first, int64_t step, int64_t end,
                             Visit visit) {
    auto load = [&](int64_t i) { return *reinterpret_cast<const Run<EACH> *>(x + i * pitch); };
    for (; first + (LOADS - 1) * step < end; first += LOADS * step) {
        Run<EACH> runs[LOADS];
#pragma unroll
        for (int k = 0; k < LOADS; k++) runs[k] = load(first + k * step);
#pragma unroll
        for (int k = 0; k < LOADS; k++) visit(first + k * step, runs[k]);
    }
    for (; first < end; first += step) visit(first, load(first));
}

// inner is 1, and a group takes a part of a line.
template <Reduction KIND, int EACH>
__global__ void along_kernel(ReduceArgs a, Split split, int lanes) {
    auto line_of = [&](int64_t task) { return split.parts > 1 ? task / split.parts : task; };
    auto work = [&](int64_t task, int member) {
        int64_t line = line_of(task), part = task - line * split.parts;
        Result result = nothing<KIND>();
        for_each_run<EACH, IN_FLIGHT>(
            static_cast<const real *>(a.x) + line * a.lines.length, EACH, part * lanes + member,
            split.parts * lanes, a.lines.length / EACH, [&](int64_t at, Run<EACH> run) {
#pragma unroll
                for (int i = 0; i < EACH; i++)
                    result = merge<KIND>(result, {float(run.at[i]), int(at * EACH + i)});
            });
        return result;
    };
    reduce_in_groups<KIND>(
        a.lines.outer * split.parts, lanes, work, [&](int64_t task, Result result) {
            store<KIND>(a, split, task - line_of(task) * split.parts, line_of(task), result);
        });
}

// A thread takes a part of EACH neighbouring lines.
template <Reduction KIND, int EACH>
__global__ void across_kernel(ReduceArgs a, Split split) {
    int64_t inner = a.lines.inner;
    for_each_element(a.lines.outer * split.parts, inner / EACH, [&](int64_t task, int64_t column) {
        int64_t outer = task / split.parts, part = task % split.parts;
        Result results[EACH];
#pragma unroll
        for (Result &result : results) result = nothing<KIND>();
        for_each_run<EACH, IN_FLIGHT_ACROSS>(
            static_cast<const real *>(a.x) + outer * a.lines.length * inner + column * EACH, inner,
            part, split.parts, a.lines.length, [&](int64_t at, Run<EACH> run) {
#pragma unroll
                for (int i = 0; i < EACH; i++)
                    results[i] = merge<KIND>(results[i], {float(run.at[i]), int(at)});
            });
#pragma unroll
        for (int i = 0; i < EACH; i++)
            store<KIND>(a, split, part, outer * inner + column * EACH + i, results[i]);
    });
}

template <Reduction KIND>
__global__ void parts_kernel(ReduceArgs a, Split split, int lanes) {
    int64_t lines = a.lines.outer * a.lines.inner;
    auto work = [&](int64_t line, int member) {
        Result result = nothing<KIND>();
#pragma unroll 8
        for (int64_t part = member; part < split.parts; part += lanes)
            result = merge<KIND>(result, split.results[part * lines + line]);
        return result;
    };
    reduce_in_groups<KIND>(lines, lanes, work, [&](int64_t line, Result result) {
        store<KIND>(a, Split{nullptr, 1}, 0, line, result);
    });
}

// The largest group in which each thread has its fill of loads.
int lanes_for(int64_t loads) {
    int lanes = 1;
    while (lanes < WARP && 2 * lanes * IN_FLIGHT <= loads) lanes *= 2;
    return lanes;
}

// `threads` would take the lines whole, with `loads` each. A part is left at least 16 of those.
Split split_for(const ReduceArgs &a, int64_t threads, int64_t loads, const fg_queue *queue) {
    int64_t room = queue->workspace_bytes / sizeof(Result) / (a.lines.outer * a.lines.inner);
    int64_t parts = smaller(smaller(ENOUGH_THREADS / threads, loads / 16), smaller(room, 8192));
    return {static_cast<Result *>(queue->workspace), larger(parts, 1)};
}

template <Reduction KIND, int EACH>
void reduce_in_runs(const ReduceArgs &a, fg_queue *queue) {
    int64_t lines = a.lines.outer * a.lines.inner;
    Split split;
    if (a.lines.inner == 1) {
        int lanes = lanes_for(a.lines.length / EACH);
        split = split_for(a, lines * lanes, a.lines.length / EACH / lanes, queue);
        launch(along_kernel<KIND, EACH>, lines * lanes * split.parts, queue, a, split, lanes);
    } else {
        split = split_for(a, lines / EACH, a.lines.length, queue);
        // Wide loads fill the bus with fewer threads, and each of those leaves EACH results to
        // merge.
        if (EACH > 1)
            split.parts = smaller(split.parts, divide_up(ENOUGH_THREADS / 4, lines / EACH));
        launch(across_kernel<KIND, EACH>, lines / EACH * split.parts, queue, a, split);
    }
    int lanes = lanes_for(split.parts);
    if (split.parts > 1) launch(parts_kernel<KIND>, lines * lanes, queue, a, split, lanes);
}

template <Reduction KIND>
void reduce_as(const ReduceArgs &a, fg_queue *queue) {
    int64_t fastest = a.lines.inner == 1 ? a.lines.length : a.lines.inner;
    if (fastest % WIDE == 0 && reinterpret_cast<uintptr_t>(a.x) % 16 == 0)
        reduce_in_runs<KIND, WIDE>(a, queue);
    else
        reduce_in_runs<KIND, 1>(a, queue);
}

void reduce(const ReduceArgs &a, fg_queue *queue) {
    if (a.lines.outer * a.lines.inner == 0) return;
    if (a.kind == REDUCE_SUM) reduce_as<REDUCE_SUM>(a, queue);
    if (a.kind == REDUCE_MAX) reduce_as<REDUCE_MAX>(a, queue);
    if (a.kind == REDUCE_ARGMAX) reduce_as<REDUCE_ARGMAX>(a, queue);
}

} // namespace

DEFINE_KERNEL(reduce, reduce)
