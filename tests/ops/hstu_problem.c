#include "hstu_problem.h"

// Spelled out by kinds of token, where the kernels use ranks.
static bool sees(const Problem *p, int64_t n, int64_t i, int64_t j) {
    int64_t context = p->options.contextual_seq_len, window = p->options.max_attn_len;
    int64_t first_target = p->offsets[n + 1] - p->offsets[n] - p->targets[n];
    if (i == j) return true;
    if (i < context && j < first_target) return true;
    if (i >= first_target && j >= first_target) return false;
    if (j > i && !p->options.non_causal) return false;
    int64_t early = i < j ? i : j, late = i < j ? j : i;
    int64_t distance =
        (late < first_target ? late : first_target) - (early < context ? context - 1 : early);
    return window == 0 || distance <= window;
}

static void solve_pair(Problem *p, int64_t i, int64_t j, int64_t head) {
    int64_t qi = (i * p->heads + head) * p->attn, kj = (j * p->heads + head) * p->attn;
    int64_t oi = (i * p->heads + head) * p->hidden, vj = (j * p->heads + head) * p->hidden;
    int64_t place = j - i + p->options.max_seq_len - 1;
    double gap = fmax((double)llabs(p->times[i + 1] - p->times[j]), 1);
    int64_t bucket = (int64_t)fmin(log(gap) / 0.301, (double)p->buckets - 1);
    double s = 0, ds = 0, alpha = p->options.attn_alpha;
    if (p->with_pos) s += p->pos[place];
    if (p->with_time) s += p->time[bucket];
    for (int64_t c = 0; c < p->attn; c++) s += alpha * p->q[qi + c] * p->k[kj + c];
    double sigmoid = 1 / (1 + exp(-s)), weight = s * sigmoid / p->options.max_seq_len;
    for (int64_t c = 0; c < p->hidden; c++) {
        p->out[oi + c] += weight * p->v[vj + c];
        p->dv[vj + c] += weight * p->d_out[oi + c];
        ds += p->d_out[oi + c] * p->v[vj + c];
    }
    ds *= (sigmoid + s * sigmoid * (1 - sigmoid)) / p->options.max_seq_len;
    p->d_pos[place] += ds;
    p->d_time[bucket] += ds;
    for (int64_t c = 0; c < p->attn; c++) {
        p->dq[qi + c] += alpha * ds * p->k[kj + c];
        p->dk[kj + c] += alpha * ds * p->q[qi + c];
    }
}

static void solve(Problem *p) {
    for (int64_t n = 0; n < p->sequences; n++)
        for (int64_t i = p->offsets[n]; i < p->offsets[n + 1]; i++)
            for (int64_t j = p->offsets[n]; j < p->offsets[n + 1]; j++)
                for (int64_t head = 0; head < p->heads; head++)
                    if (sees(p, n, i - p->offsets[n], j - p->offsets[n])) solve_pair(p, i, j, head);
}

Problem random_attention(uint64_t seed, int64_t attn, int64_t hidden, int stretch) {
    static const int64_t lengths[] = {0, 1, 15, 16, 17, 63, 64, 65, 130, 200};
    uint64_t state = seed * 0x9E3779B97F4A7C15U;
    Problem p = {.sequences = pick(&state, 1, FEW_SEQUENCES), .attn = attn, .hidden = hidden};
    int longest = 211 * stretch;
    p.heads = pick(&state, 1, 2);
    p.margin = pick(&state, 0, 1);
    p.buckets = pick(&state, 2, 60);
    p.options = (fg_hstu_options){longest, 1 / sqrt((double)p.attn), pick(&state, 0, 2) == 0};
    if (pick(&state, 0, 1)) p.options.max_attn_len = (int)pick(&state, 1, 90L * stretch);
    if (pick(&state, 0, 1)) p.options.contextual_seq_len = (int)pick(&state, 1, 70);
    p.options.sort_by_length = pick(&state, 0, 1);
    for (int64_t n = 0; n < p.sequences; n++) {
        int64_t free_tokens = lengths[pick(&state, n == 0 ? 2 : 0, 9)];
        free_tokens *= pick(&state, 1, stretch);
        int64_t length = free_tokens ? free_tokens + p.options.contextual_seq_len : 0;
        p.offsets[n + 1] = p.offsets[n] + (length < longest ? length : longest);
        p.targets[n] = pick(&state, 0, 1) * pick(&state, 0, free_tokens * 2 / 3);
    }
    p.rows = p.offsets[p.sequences] + pick(&state, 0, 1) * 70;
    p.times = test_memory(p.rows + 1, sizeof *p.times);
    for (int64_t i = 1; i <= p.rows; i++)
        p.times[i] = p.times[i - 1] + pick(&state, 0, 1LL << pick(&state, 0, 20));
    return p;
}

static fg_tensor operand(fg_tensor x, const double **values, double **gradient) {
    *values = values_of(x);
    *gradient = test_memory(fg_count(x), sizeof **gradient);
    return x;
}

static fg_tensor heads_of(fg_context *fg, const Problem *p, int64_t size) {
    fg_tensor wider = exact_normal(fg, fg_shape3(p->rows, p->margin + p->heads, size));
    return fg_slice(wider, 1, p->margin, p->heads);
}

// Draws the operands, and finds the answers. Returns d_out.
static fg_tensor pose(fg_context *fg, Problem *p, fg_tensor *x) {
    x[Q] = operand(heads_of(fg, p, p->attn), &p->q, &p->dq);
    x[K] = operand(heads_of(fg, p, p->attn), &p->k, &p->dk);
    x[V] = operand(heads_of(fg, p, p->hidden), &p->v, &p->dv);
    x[POS] =
        operand(exact_normal(fg, fg_shape1(2L * p->options.max_seq_len - 1)), &p->pos, &p->d_pos);
    x[TIME] = operand(exact_normal(fg, fg_shape1(p->buckets)), &p->time, &p->d_time);
    fg_tensor d_out = operand(heads_of(fg, p, p->hidden), &p->d_out, &p->out);
    solve(p);
    return d_out;
}

void check_attention(fg_context *fg, Problem p, unsigned needed) {
    static const char *const names[] = {"dq", "dk", "dv", "d_pos_bias", "d_time_bias"};
    fg_tensor x[OPERANDS], d_out = pose(fg, &p, x);
    const double *wanted[] = {p.dq, p.dk, p.dv, p.d_pos, p.d_time};
    needed &= ~((p.with_pos ? 0U : 1U << POS) | (p.with_time ? 0U : 1U << TIME));
    for (int i = 0; i < OPERANDS; i++)
        if (needed >> i & 1) x[i] = fg_require_grad(x[i]);
    if (p.with_pos) p.options.pos_bias = x[POS];
    if (p.with_time) p.options.time_bias = x[TIME];
    fg_sequences sequences = {fg_offsets(fg, p.sequences, p.offsets),
                              fg_integers(fg, fg_shape1(p.sequences), p.targets),
                              fg_integers(fg, fg_shape1(p.rows), p.times + 1),
                              fg_integers(fg, fg_shape1(p.rows), p.times)};
    for (int passes = 1; passes <= 2; passes++) {
        fg_tensor out = fg_hstu_attention(x[Q], x[K], x[V], sequences, p.options);
        expect_close("out", out, p.out);
        if (needed) fg_backward_from(&out, &d_out, 1);
        for (int i = 0; i < OPERANDS; i++)
            if (needed >> i & 1)
                expect_close(names[i], fg_scale(fg_grad(x[i]), 1.0 / passes), wanted[i]);
    }
}

// The rows of x that `rows` lists, where -1 stands for a row of NaN.
static fg_tensor gathered(fg_tensor x, const int64_t *rows, int64_t count) {
    fg_shape shape = fg_shape_of(x);
    int64_t width = shape.size[1] * shape.size[2];
    double *all = values_of(x), *values = test_memory(count * width, sizeof *values);
    for (int64_t i = 0; i < count * width; i++)
        values[i] = rows[i / width] < 0 ? NAN : all[rows[i / width] * width + i % width];
    shape.size[0] = count;
    return tensor_of(x.context, shape, values);
}

typedef struct {
    int64_t sequences, offsets[FEW_SEQUENCES + 1], lengths[FEW_SEQUENCES], targets[FEW_SEQUENCES];
    int64_t *queries, *keys; // their rows in the problem
    int64_t *q_time, *k_time;
} Cache;

static Cache cache_of(const Problem *p, int64_t newest, int64_t room) {
    Cache c = {0};
    int64_t **lists[] = {&c.queries, &c.keys, &c.q_time, &c.k_time}, row = 0;
    for (int i = 0; i < 4; i++) *lists[i] = test_memory(p->rows + FEW_SEQUENCES * room, sizeof row);
    for (int64_t n = 0; n < p->sequences; n++) {
        int64_t start = p->offsets[n], length = p->offsets[n + 1] - start;
        if (length < newest) continue;
        for (int64_t i = 0; i < length + room && i < p->options.max_seq_len; i++, row++) {
            c.keys[row] = i < length ? start + i : -1;
            if (i < length)
                c.k_time[row] = p->times[start + i], c.q_time[row] = p->times[start + i + 1];
        }
        for (int64_t i = 0; i < newest; i++)
            c.queries[c.sequences * newest + i] = start + length - newest + i;
        c.lengths[c.sequences] = length;
        c.targets[c.sequences] = p->targets[n];
        c.offsets[++c.sequences] = row;
    }
    return c;
}

void check_cached_attention(fg_context *fg, Problem p, int64_t newest, int64_t room) {
    fg_tensor x[OPERANDS];
    pose(fg, &p, x);
    Cache c = cache_of(&p, newest, room);
    int64_t rows = c.offsets[c.sequences], queries = c.sequences * newest,
            width = p.heads * p.hidden;
    fg_hstu_cache cache = {gathered(x[K], c.keys, rows), gathered(x[V], c.keys, rows)};
    if (room > 0) cache.lengths = fg_integers(fg, fg_shape1(c.sequences), c.lengths);
    if (p.with_pos) p.options.pos_bias = x[POS];
    if (p.with_time) p.options.time_bias = x[TIME];
    fg_sequences sequences = {
        fg_offsets(fg, c.sequences, c.offsets), fg_integers(fg, fg_shape1(c.sequences), c.targets),
        fg_integers(fg, fg_shape1(rows), c.q_time), fg_integers(fg, fg_shape1(rows), c.k_time)};
    double *wanted = test_memory(queries * width, sizeof *wanted);
    for (int64_t i = 0; i < queries * width; i++)
        wanted[i] = p.out[c.queries[i / width] * width + i % width];
    fg_tensor q = gathered(x[Q], c.queries, queries);
    expect_close("out", fg_hstu_cached_attention(q, cache, sequences, p.options), wanted);
}
