// A thread takes one value head of one sequence, whose state stays in its cache for all tokens.
#include "gate_formula.h"
#include "recurrent.h"

// What normalises q or k (6.24), or 1.
static real unit_of(const DeltaCall *c, const real *x) {
    return c->normalise ? (real)(1 / sqrt(dot(x, x, c->sizes.key_dim) + DELTA_L2_EPS)) : 1;
}

// One token of one head. q and k have their factors in them.
typedef struct {
    real q[DELTA_MAX_HEAD], k[DELTA_MAX_HEAD], decay[DELTA_MAX_HEAD], beta;
    const real *v;
    real *o;
} Token;

static void load_token(Token *t, const DeltaCall *c, int64_t row, int64_t head) {
    const DeltaSizes *s = &c->sizes;
    int64_t key = key_head_of(s, head) * s->key_dim;
    const real *q = row_of(c->given.q, row) + key, *k = row_of(c->given.k, row) + key;
    const real *g = row_of(c->given.g, row) + head * s->gate_dim;
    put_scaled(t->q, unit_of(c, q) * (real)s->scale, q, s->key_dim, false);
    put_scaled(t->k, unit_of(c, k), k, s->key_dim, false);
    for (int64_t i = 0; i < s->key_dim; i++)
        t->decay[i] = i < s->gate_dim ? (real)exp(g[i]) : t->decay[0];
    t->beta = step_size(c->given.beta_limit, row_of(c->given.beta, row)[head]);
    t->v = row_of(c->given.v, row) + head * s->value_dim;
    t->o = row_of(c->o, row) + head * s->value_dim;
}

static void step_k_first(const Token *t, real *h, int64_t keys, int64_t values) {
    real u[DELTA_MAX_HEAD];
    put_row(u, t->v, values, false);
    for (int64_t i = 0; i < keys; i++) {
        scale_row(h + i * values, t->decay[i], values);
        add_scaled(u, -t->k[i], h + i * values, values);
    }
    scale_row(u, t->beta, values);
    for (int64_t i = 0; i < keys; i++) {
        add_scaled(h + i * values, t->k[i], u, values);
        put_scaled(t->o, t->q[i], h + i * values, values, i > 0);
    }
}

static void step_v_first(const Token *t, real *h, int64_t keys, int64_t values) {
    for (int64_t j = 0; j < values; j++, h += keys) {
#pragma omp simd
        for (int64_t i = 0; i < keys; i++) h[i] *= t->decay[i];
        add_scaled(h, t->beta * (t->v[j] - dot(t->k, h, keys)), t->k, keys);
        t->o[j] = dot(t->q, h, keys);
    }
}

// The state is worked on where it ends up. One that nobody keeps is in `spare`.
static void run_head(const DeltaRecurrentArgs *a, int64_t n, int64_t head, real *spare) {
    const DeltaCall *c = &a->call;
    int64_t slot = slot_of(a, n), size = c->sizes.key_dim * c->sizes.value_dim;
    real *h = slot >= 0 && c->end.data ? row_of(c->end, slot) + head * size : spare;
    if (slot < 0 || !c->start.data)
        zero_row(h, size);
    else
        memmove(h, row_of(c->start, slot) + head * size, (size_t)size * sizeof *h);
    Chunk whole = whole_sequence(&c->sizes.chunking, n);
    Token token;
    for (int64_t t = 0; t < whole.length; t++) {
        load_token(&token, c, whole.start + t, head);
        (c->sizes.v_first ? step_v_first : step_k_first)(&token, h, c->sizes.key_dim,
                                                         c->sizes.value_dim);
    }
}

static void recurrent(const DeltaRecurrentArgs *a, fg_queue *queue) {
    const DeltaSizes *s = &a->call.sizes;
    const Chunking *c = &s->chunking;
    for (int64_t n = 0; n < c->sequences; n++) check_distinct(a, n, 0, 1);
#pragma omp parallel for schedule(static)                                                          \
    num_threads(team_for(queue, state_offset(s, c->sequences, 0)))
    for (int64_t task = 0; task < c->sequences * s->value_heads; task++)
        run_head(a, task / s->value_heads, task % s->value_heads,
                 row_of(a->spare_states, omp_get_thread_num()));
    for (int64_t row = used_rows(c); row < c->rows; row++)
        zero_row(row_of(a->call.o, row), s->value_heads * s->value_dim);
}

DEFINE_KERNEL(delta_recurrent, recurrent)
