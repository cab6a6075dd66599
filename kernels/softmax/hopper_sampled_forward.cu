// A warp to a row. It gathers each candidate once, for both its logit and the row's dx.
#include "hopper_sampled.cuh"
#include "kernels/common/cuda/philox.cuh"

namespace {

// A team of lanes reads an item, 16 bytes to each member.
constexpr int TEAM = COSINE_WIDTH * sizeof(real) / sizeof(uint4);

__device__ unsigned team() {
    return threadIdx.x % WARP / TEAM;
}

__device__ unsigned member() {
    return threadIdx.x % TEAM;
}

// A lane's pair of a row is one of the four that it reads of an item.
__device__ unsigned own_pair() {
    return 4 * member() + team();
}

struct Unit {
    uint32_t pair;
    float factor;
};

__device__ float2 load_pair(const real *row, int width) {
    int column = 2 * own_pair();
    return {column < width ? float(row[column]) : 0,
            column + 1 < width ? float(row[column + 1]) : 0};
}

__device__ Unit normalise(float2 x, float eps) {
    float factor = rsqrtf(row_dot(x, x) + eps);
    return {pack_pair(factor * x.x, factor * x.y), factor};
}

__device__ uint32_t &pair_in(void *rows, int64_t row) {
    return static_cast<uint32_t *>(rows)[row * PAIRS + own_pair()];
}

__global__ void units_kernel(const __grid_constant__ CosineSoftmaxArgs a) {
    for_each_row(a.items, [&](int64_t item) {
        Unit unit = normalise(load_pair(row_of(a.table, item), a.width), a.eps);
        pair_in(a.units, item) = unit.pair;
        if (lane() == 0) a.factors[item] = unit.factor;
    });
}

// Drawing ---------------------------------------------------------------------------------------

// A group of one row's negatives. An item's first place has the number of times that it was drawn,
// and any other 0, as has the target.
struct alignas(16) Group {
    uint32_t ids[NEGATIVES_PER_GROUP];
    float weights[NEGATIVES_PER_GROUP]; // those counts, and then times exp(logit)
    uint32_t seen[4 * WARP];            // a bit for each id, modulo their number
};

// A lane's four places, which are one block of the draw.
struct Drawn {
    uint32_t ids[4];
    float counts[4];

    __device__ void count(uint32_t id) {
        int own = 0, first = NEGATIVES_PER_GROUP;
#pragma unroll
        for (int i = 3; i >= 0; i--)
            if (ids[i] == id) own++, first = 4 * lane() + i;
        int all = __reduce_add_sync(ALL_LANES, own);
        first = __reduce_min_sync(ALL_LANES, first);
#pragma unroll
        for (int i = 0; i < 4; i++)
            if (ids[i] == id) counts[i] = 4 * lane() + i == first ? all : 0;
    }
};

// Repeats are few, so only an id whose bit was already set is counted.
__device__ void draw_group(const CosineSoftmaxArgs &a, int64_t row, fg_draw draw, int first,
                           uint32_t target, Group &group) {
    first += 4 * lane();
    fg_random_block block = random_block(draw, negative_block(row, first, a.negatives + 1));
    reinterpret_cast<uint4 *>(group.seen)[lane()] = {};
    __syncwarp();
    Drawn drawn;
    bool suspect[4];
#pragma unroll
    for (int i = 0; i < 4; i++) {
        uint32_t id = first + i < a.negatives ? __umulhi(block.word[i], a.items) : target;
        uint32_t bit = 1U << id % 32;
        suspect[i] = id != target && atomicOr(&group.seen[id / 32 % (4 * WARP)], bit) & bit;
        drawn.ids[i] = id;
        drawn.counts[i] = id != target;
    }
#pragma unroll
    for (int i = 0; i < 4; i++)
        for (unsigned left = __ballot_sync(ALL_LANES, suspect[i]); left; left &= left - 1)
            drawn.count(__shfl_sync(ALL_LANES, drawn.ids[i], __ffs(left) - 1));
    reinterpret_cast<uint4 *>(group.ids)[lane()] = {drawn.ids[0], drawn.ids[1], drawn.ids[2],
                                                    drawn.ids[3]};
    reinterpret_cast<float4 *>(group.weights)[lane()] = {drawn.counts[0], drawn.counts[1],
                                                         drawn.counts[2], drawn.counts[3]};
    __syncwarp();
}

// Scoring ---------------------------------------------------------------------------------------

// A row as the left side of the tensor cores' GEMM. What a team reads is two columns of the
// right side, one for each half of its item; so rows 0 to 7 hold the first half, and 8 to 15 the
// second.
struct Scorer {
    uint4 left[2];

    explicit __device__ Scorer(uint32_t pair) {
        auto of = [&](int word, int half) {
            return __shfl_sync(ALL_LANES, pair, word * TEAM + half * TEAM / 2 + lane() % 4);
        };
        left[0] = {of(0, 0), of(0, 1), of(1, 0), of(1, 1)};
        left[1] = {of(2, 0), of(2, 1), of(3, 0), of(3, 1)};
    }

    // The dot product with the item that team lane() % 4 holds.
    __device__ float operator()(uint4 item) const {
        float sums[4] = {};
        mma(sums, left[0], item.x, item.y);
        mma(sums, left[1], item.z, item.w);
        return sums[0] + sums[3];
    }
};

template <class T>
struct alignas(16) PerTeam {
    T at[TEAM];
};

__device__ uint32_t transposed(uint32_t square) {
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(square));
    return square;
}

// Sums over the negatives so far. Each lane has a part of `weight`.
struct Sums {
    float weight, dx[8];
    float gain = 1; // of dx

    // The gain falls if these weights are the largest so far.
    __device__ void fit(float own_weight, bool first) {
        float largest = __uint_as_float(__reduce_max_sync(ALL_LANES, __float_as_uint(own_weight)));
        float next = __fdividef(TOP, fmaxf(largest, 0x1p-100F));
        if (!first) next = fminf(next, gain);
        for (float &x : dx) x *= __fdividef(next, gain);
        gain = next;
    }

    // In bf16 it is rounded already.
    __device__ uint32_t in_upper_half(float weight) const {
        return USES_GAINS ? pack_pair(0, gain * weight) : __float_as_uint(weight);
    }

    // Transposed, one word of what the warp has read is a left side, whose depth runs over the
    // teams' half items. The right side has their weights, in even or odd columns by the half.
    __device__ void add(uint4 first, uint4 second, float first_weight, float second_weight) {
        uint32_t choice = lane() & 4 ? 0x3244 : 0x4432;
        uint32_t top = __byte_perm(in_upper_half(first_weight), 0, choice);
        uint32_t bottom = __byte_perm(in_upper_half(second_weight), 0, choice);
        mma(dx,
            {transposed(first.x), transposed(first.y), transposed(second.x), transposed(second.y)},
            top, bottom);
        mma(dx + 4,
            {transposed(first.z), transposed(first.w), transposed(second.z), transposed(second.w)},
            top, bottom);
    }

    // This lane's pair of dx, by way of a row in shared memory.
    __device__ float2 own_dx(float *row) const {
        __syncwarp();
#pragma unroll
        for (int e = 0; e < 8; e++)
            if (lane() % 4 == 0)
                row[e % 2 * 32 + lane() / 8 * 8 + e / 2 * 2 + lane() / 4 % 2] = dx[e] * (1 / gain);
        __syncwarp();
        return reinterpret_cast<float2 *>(row)[own_pair()];
    }
};

// A round takes 32 of a group's negatives, eight to each team.
__device__ PerTeam<uint4> load_items(const CosineSoftmaxArgs &a, const uint32_t *ids) {
    auto own_ids = reinterpret_cast<const PerTeam<uint32_t> *>(ids)[team()];
    PerTeam<uint4> items;
#pragma unroll
    for (int j = 0; j < TEAM; j++)
        items.at[j] = static_cast<const uint4 *>(a.units)[own_ids.at[j] * TEAM + member()];
    return items;
}

// Which of a round's negatives this lane looks after.
__device__ unsigned own_negative() {
    return threadIdx.x % 4 * TEAM + threadIdx.x % WARP / 4;
}

// Multiplies their weights by exp(logit), and returns this lane's.
__device__ float add_negatives(const CosineSoftmaxArgs &a, const Scorer &score, Group &group,
                               int first, Sums &sums) {
    PerTeam<uint4> items = load_items(a, group.ids + first);
    float cosine = 0, *weights = group.weights + first;
#pragma unroll
    for (int j = 0; j < TEAM; j++)
        if (float scored = score(items.at[j]); lane() / 4 == j) cosine = scored;
    unsigned own = own_negative();
    float weight = weights[own] * __expf(a.inverse_temperature * cosine);
    if (USES_GAINS)
        sums.fit(weight, first == 0);
    else
        weight = float(real(weight));
    weights[own] = weight;
    __syncwarp();
    auto own_weights = reinterpret_cast<const PerTeam<float> *>(weights)[lane() % 4];
#pragma unroll
    for (int j = 0; j < TEAM; j += 2)
        sums.add(items.at[j], items.at[j + 1], own_weights.at[j], own_weights.at[j + 1]);
    sums.weight += weight;
    return weight;
}

__device__ uint32_t *entries_of(const CosineSoftmaxArgs &a, int64_t row, int first) {
    return a.entries + first * a.rows + row * NEGATIVES_PER_GROUP;
}

__device__ uint32_t own_entry(const Group &group, int first, int64_t row, float weight) {
    return weight == 0 ? NO_ENTRY : entry_of(group.ids[first + own_negative()], row, weight);
}

// In f16, the entries are left for the caller to write.
__device__ Sums sum_negatives(const CosineSoftmaxArgs &a, int64_t row, fg_draw draw,
                              uint32_t target, uint32_t x, Group &group) {
    Scorer score(x);
    Sums sums = {};
#pragma unroll 1
    for (int first = 0; first < (USES_GAINS ? 1 : a.negatives); first += NEGATIVES_PER_GROUP) {
        draw_group(a, row, draw, first, target, group);
        uint32_t *entries = entries_of(a, row, first);
#pragma unroll 1
        for (int n = 0; n < NEGATIVES_PER_GROUP; n += WARP) {
            float weight = add_negatives(a, score, group, n, sums);
            if (!USES_GAINS) entries[n + lane()] = own_entry(group, n, row, weight);
        }
    }
    return sums;
}

__device__ void write_row(const CosineSoftmaxArgs &a, int64_t row, float loss,
                          uint32_t target_entry, uint32_t scaled_x, float2 dx) {
    pair_in(a.scaled_x, row) = scaled_x;
    reinterpret_cast<float2 *>(a.dx_unscaled)[row * PAIRS + own_pair()] = dx;
    if (lane() > 0) return;
    a.row_losses[row] = loss;
    a.target_entries[row] = target_entry;
}

// The softmax less the target's 1 is weight / total for a negative, and -others / total for it.
__device__ void softmax_row(const CosineSoftmaxArgs &a, int64_t row, fg_draw draw, Unit unit,
                            Group &group) {
    int target = a.targets.data[row];
    uint32_t target_pair = pair_in(a.units, target);
    Sums sums = sum_negatives(a, row, draw, target, unit.pair, group);
    float2 x = widened(unit.pair), wanted = widened(target_pair);
    float logit = a.inverse_temperature * row_dot(x, wanted), others = warp_sum(sums.weight);
    float own = __expf(logit), total = others + own;
    float scale = __fdividef(a.inverse_temperature, total), gain = USES_GAINS ? TOP / total : 1;
    for (int n = 0; USES_GAINS && n < NEGATIVES_PER_GROUP; n += WARP)
        entries_of(a, row, 0)[n + lane()] =
            own_entry(group, n, row, gain * group.weights[n + own_negative()]);
    float2 dx = sums.own_dx(group.weights);
    dx = {scale * (dx.x - others * wanted.x), scale * (dx.y - others * wanted.y)};
    if (USES_GAINS) scale = a.inverse_temperature; // 1 / total is in the entries
    write_row(a, row, __logf(total) - __logf(own), entry_of(target, row, -gain * others),
              pack_pair(scale * x.x, scale * x.y), through_norm(dx, x, unit.factor));
}

__device__ void leave_row_out(const CosineSoftmaxArgs &a, int64_t row) {
    for (int first = 0; first < a.negatives; first += NEGATIVES_PER_GROUP)
        for (int n = lane(); n < NEGATIVES_PER_GROUP; n += WARP)
            entries_of(a, row, first)[n] = NO_ENTRY;
    write_row(a, row, 0, NO_ENTRY, 0, {});
}

// A block is one warp, so that all that follows from the row is known to be the same in every lane.
__global__ void __launch_bounds__(WARP, USES_GAINS ? 20 : 24)
    softmax_kernel(const __grid_constant__ CosineSoftmaxArgs a) {
    int64_t row = blockIdx.x;
    float2 x = load_pair(row_of(a.x, row), a.width);
    fg_draw draw = settled(a.draw);
    if (has_target(a.targets, row, a.items))
        softmax_row(a, row, draw, normalise(x, a.eps), shared_as<Group>());
    else
        leave_row_out(a, row);
}

void cosine_softmax(const CosineSoftmaxArgs &a, fg_queue *queue) {
    launch(units_kernel, a.items * WARP, queue, a);
    launch_with<Group>(softmax_kernel, a.rows, WARP, queue, a);
}

} // namespace

DEFINE_KERNEL(cosine_softmax, cosine_softmax)
