// A warp to a row. It gathers each candidate once, for both its logit and the row's dx.
#include "hopper_sampled.cuh"
#include "kernels/common/cuda/philox.cuh"

namespace {

// A team of lanes reads a panel of an item, 16 bytes to each member.
constexpr int TEAM = COSINE_PANEL * sizeof(real) / sizeof(uint4);

__device__ unsigned team() {
    return threadIdx.x % WARP / TEAM;
}

__device__ unsigned member() {
    return threadIdx.x % TEAM;
}

// A lane's pair of a panel is one of the four that it reads of an item.
__device__ unsigned own_pair() {
    return 4 * member() + team();
}

template <int PANELS>
struct Unit {
    uint32_t pair[PANELS];
    float factor;

    __device__ Unit(const Row<PANELS> &x, float eps) : factor(rsqrtf(row_dot(x, x) + eps)) {
#pragma unroll
        for (int p = 0; p < PANELS; p++)
            pair[p] = pack_pair(factor * x.pair[p].x, factor * x.pair[p].y);
    }
};

template <int PANELS>
__device__ Row<PANELS> load_row(const real *row, int width) {
    return row_from<PANELS>([&](int panel) {
        int column = panel * COSINE_PANEL + 2 * own_pair();
        return float2{column < width ? float(row[column]) : 0,
                      column + 1 < width ? float(row[column + 1]) : 0};
    });
}

template <int PANELS>
__device__ uint32_t &pair_in(void *rows, int64_t row, int panel) {
    return static_cast<uint32_t *>(rows)[first_pair<PANELS>(row, panel) + own_pair()];
}

template <int PANELS>
__global__ void units_kernel(const __grid_constant__ CosineSoftmaxArgs a) {
    for_each_row(a.items, [&](int64_t item) {
        Unit<PANELS> unit(load_row<PANELS>(row_of(a.table, item), a.width), a.eps);
#pragma unroll
        for (int p = 0; p < PANELS; p++) pair_in<PANELS>(a.units, item, p) = unit.pair[p];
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

template <class T>
struct alignas(16) PerTeam {
    T at[TEAM];
};

// A round takes 32 of a group's negatives, eight to each team.
template <int PANELS>
struct Items {
    PerTeam<uint4> panel[PANELS];

    __device__ Items(const CosineSoftmaxArgs &a, const uint32_t *ids) {
        auto own_ids = reinterpret_cast<const PerTeam<uint32_t> *>(ids)[team()];
        auto *units = static_cast<const uint4 *>(a.units);
#pragma unroll
        for (int j = 0; j < TEAM; j++)
#pragma unroll
            for (int p = 0; p < PANELS; p++)
                panel[p].at[j] = units[(own_ids.at[j] * PANELS + p) * TEAM + member()];
    }
};

// A row as the left side of the tensor cores' GEMM. What a team reads is two columns of the
// right side, one for each half of its panel; so rows 0 to 7 hold the first half, and 8 to 15 the
// second.
template <int PANELS>
struct Scorer {
    uint4 left[PANELS][2];

    explicit __device__ Scorer(const Unit<PANELS> &x) {
#pragma unroll
        for (int p = 0; p < PANELS; p++) {
            auto of = [&](int word, int half) {
                return __shfl_sync(ALL_LANES, x.pair[p],
                                   word * TEAM + half * TEAM / 2 + lane() % 4);
            };
            left[p][0] = {of(0, 0), of(0, 1), of(1, 0), of(1, 1)};
            left[p][1] = {of(2, 0), of(2, 1), of(3, 0), of(3, 1)};
        }
    }

    // The dot product with item j of team lane() % 4.
    __device__ float operator()(const Items<PANELS> &items, int j) const {
        float sums[4] = {};
#pragma unroll
        for (int p = 0; p < PANELS; p++) {
            uint4 item = items.panel[p].at[j];
            mma(sums, left[p][0], item.x, item.y);
            mma(sums, left[p][1], item.z, item.w);
        }
        return sums[0] + sums[3];
    }
};

__device__ uint32_t transposed(uint32_t square) {
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(square));
    return square;
}

// Sums over the negatives so far. Each lane has a part of `weight`.
template <int PANELS>
struct Sums {
    float weight, dx[PANELS][8];
    float gain = 1; // of dx

    // The gain falls if these weights are the largest so far.
    __device__ void fit(float own_weight, bool first) {
        float largest = __uint_as_float(__reduce_max_sync(ALL_LANES, __float_as_uint(own_weight)));
        float next = __fdividef(TOP, fmaxf(largest, 0x1p-100F));
        if (!first) next = fminf(next, gain);
        for (auto &panel : dx)
            for (float &x : panel) x *= __fdividef(next, gain);
        gain = next;
    }

    // In bf16 it is rounded already.
    __device__ uint32_t in_upper_half(float weight) const {
        return USES_GAINS ? pack_pair(0, gain * weight) : __float_as_uint(weight);
    }

    // Transposed, one word of what the warp has read is a left side, whose depth runs over the
    // teams' half items. The right side has their weights, in even or odd columns by the half.
    __device__ void add(const Items<PANELS> &items, const PerTeam<float> &weights, int j) {
        uint32_t choice = lane() & 4 ? 0x3244 : 0x4432;
        uint32_t top = __byte_perm(in_upper_half(weights.at[j]), 0, choice);
        uint32_t bottom = __byte_perm(in_upper_half(weights.at[j + 1]), 0, choice);
#pragma unroll
        for (int p = 0; p < PANELS; p++) {
            uint4 a = items.panel[p].at[j], b = items.panel[p].at[j + 1];
            mma(dx[p], {transposed(a.x), transposed(a.y), transposed(b.x), transposed(b.y)}, top,
                bottom);
            mma(dx[p] + 4, {transposed(a.z), transposed(a.w), transposed(b.z), transposed(b.w)},
                top, bottom);
        }
    }

    // This lane's pairs of dx, by way of a panel's room in shared memory.
    __device__ Row<PANELS> own_dx(float *room) const {
        return row_from<PANELS>([&](int p) {
            __syncwarp();
#pragma unroll
            for (int e = 0; e < 8; e++)
                if (lane() % 4 == 0)
                    room[e % 2 * 32 + lane() / 8 * 8 + e / 2 * 2 + lane() / 4 % 2] =
                        dx[p][e] * (1 / gain);
            __syncwarp();
            return reinterpret_cast<float2 *>(room)[own_pair()];
        });
    }
};

// Which of a round's negatives this lane looks after.
__device__ unsigned own_negative() {
    return threadIdx.x % 4 * TEAM + threadIdx.x % WARP / 4;
}

// Multiplies their weights by exp(logit), and returns this lane's.
template <int PANELS>
__device__ float add_negatives(const CosineSoftmaxArgs &a, const Scorer<PANELS> &score,
                               Group &group, int first, Sums<PANELS> &sums) {
    Items<PANELS> items(a, group.ids + first);
    float cosine = 0, *weights = group.weights + first;
#pragma unroll
    for (int j = 0; j < TEAM; j++)
        if (float scored = score(items, j); lane() / 4 == j) cosine = scored;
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
    for (int j = 0; j < TEAM; j += 2) sums.add(items, own_weights, j);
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
template <int PANELS>
__device__ Sums<PANELS> sum_negatives(const CosineSoftmaxArgs &a, int64_t row, fg_draw draw,
                                      uint32_t target, const Unit<PANELS> &x, Group &group) {
    Scorer<PANELS> score(x);
    Sums<PANELS> sums = {};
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

template <int PANELS>
__device__ void write_row(const CosineSoftmaxArgs &a, int64_t row, float loss,
                          uint32_t target_entry, float scale, const Row<PANELS> &x,
                          const Row<PANELS> &dx) {
#pragma unroll
    for (int p = 0; p < PANELS; p++) {
        pair_in<PANELS>(a.scaled_x, row, p) = pack_pair(scale * x.pair[p].x, scale * x.pair[p].y);
        reinterpret_cast<float2 *>(a.dx_unscaled)[first_pair<PANELS>(row, p) + own_pair()] =
            dx.pair[p];
    }
    if (lane() > 0) return;
    a.row_losses[row] = loss;
    a.target_entries[row] = target_entry;
}

// The softmax less the target's 1 is weight / total for a negative, and -others / total for it.
template <int PANELS>
__device__ void softmax_row(const CosineSoftmaxArgs &a, int64_t row, fg_draw draw,
                            const Unit<PANELS> &unit, Group &group) {
    int target = a.targets.data[row];
    uint32_t target_pairs[PANELS];
#pragma unroll
    for (int p = 0; p < PANELS; p++) target_pairs[p] = pair_in<PANELS>(a.units, target, p);
    Sums<PANELS> sums = sum_negatives(a, row, draw, target, unit, group);
    auto x = row_from<PANELS>([&](int p) { return widened(unit.pair[p]); });
    auto wanted = row_from<PANELS>([&](int p) { return widened(target_pairs[p]); });
    float logit = a.inverse_temperature * row_dot(x, wanted), others = warp_sum(sums.weight);
    float own = __expf(logit), total = others + own;
    float scale = __fdividef(a.inverse_temperature, total), gain = USES_GAINS ? TOP / total : 1;
    for (int n = 0; USES_GAINS && n < NEGATIVES_PER_GROUP; n += WARP)
        entries_of(a, row, 0)[n + lane()] =
            own_entry(group, n, row, gain * group.weights[n + own_negative()]);
    auto dx = scaled_difference(scale, sums.own_dx(group.weights), others, wanted);
    if (USES_GAINS) scale = a.inverse_temperature; // 1 / total is in the entries
    write_row(a, row, __logf(total) - __logf(own), entry_of(target, row, -gain * others), scale, x,
              through_norm(dx, x, unit.factor));
}

template <int PANELS>
__device__ void leave_row_out(const CosineSoftmaxArgs &a, int64_t row) {
    for (int first = 0; first < a.negatives; first += NEGATIVES_PER_GROUP)
        for (int n = lane(); n < NEGATIVES_PER_GROUP; n += WARP)
            entries_of(a, row, first)[n] = NO_ENTRY;
    write_row<PANELS>(a, row, 0, NO_ENTRY, 0, {}, {});
}

// A block is one warp, so that all that follows from the row is known to be the same in every lane.
template <int PANELS>
__global__ void __launch_bounds__(WARP, PANELS > 2 ? 8 : (USES_GAINS ? 16 : 24) / PANELS)
    softmax_kernel(const __grid_constant__ CosineSoftmaxArgs a) {
    int64_t row = blockIdx.x;
    Row<PANELS> x = load_row<PANELS>(row_of(a.x, row), a.width);
    fg_draw draw = settled(a.draw);
    if (has_target(a.targets, row, a.items))
        softmax_row(a, row, draw, Unit<PANELS>(x, a.eps), shared_as<Group>());
    else
        leave_row_out<PANELS>(a, row);
}

template <int PANELS>
void launch_for(const CosineSoftmaxArgs &a, fg_queue *queue) {
    launch(units_kernel<PANELS>, a.items * WARP, queue, a);
    launch_with<Group>(softmax_kernel<PANELS>, a.rows, WARP, queue, a);
}

void cosine_softmax(const CosineSoftmaxArgs &a, fg_queue *queue) {
    constexpr decltype(&launch_for<1>) BY_PANELS[] = {launch_for<1>, launch_for<2>, launch_for<3>,
                                                      launch_for<4>};
    BY_PANELS[panels_of(&a) - 1](a, queue);
}

} // namespace

DEFINE_KERNEL(cosine_softmax, cosine_softmax)
