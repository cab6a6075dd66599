#include "delta_problem.h"

static int64_t rows_of(const Problem *p) {
    return p->offsets[p->sequences];
}

fg_tensor wide(fg_tensor x) {
    return fg_cast(x, fg_wide(fg_dtype_of(x)));
}

static fg_tensor rounded(fg_tensor x) {
    return fg_cast(fg_cast(x, FG_BF16), fg_config_of(x.context).dtype);
}

Problem drawn(fg_context *fg, Problem p, double steepness) {
    int64_t rows = rows_of(&p), heads = p.heads * p.group;
    fg_shape keys = fg_shape3(rows, p.heads, p.key_dim);
    fg_shape gates = p.kda ? fg_shape3(rows, heads, p.key_dim) : fg_shape2(rows, heads);
    p.q = fg_require_grad(exact_normal(fg, keys));
    p.k = fg_require_grad(rounded(fg_l2_norm(exact_normal(fg, keys), 1e-9)));
    p.v = fg_require_grad(exact_normal(fg, fg_shape3(rows, heads, p.value_dim)));
    p.g =
        fg_require_grad(wide(rounded(fg_scale(fg_softplus(exact_normal(fg, gates)), -steepness))));
    p.beta = fg_require_grad(rounded(fg_sigmoid(exact_normal(fg, fg_shape2(rows, heads)))));
    p.state = fg_require_grad(
        wide(exact_normal(fg, (fg_shape){4, {p.sequences, heads, p.key_dim, p.value_dim}})));
    return p;
}

fg_delta_outputs apply_delta(const Problem *p) {
    fg_delta_options options = {fg_offsets(p->q.context, p->sequences, p->offsets), p->state, 1,
                                p->normalise, true};
    return (p->kda ? fg_kda : fg_gated_delta_rule)(p->q, p->k, p->v, p->g, p->beta, options);
}

typedef struct {
    const double *q, *k, *v, *g, *beta;
    double *o, *states;
} Host;

static double unit_factor(const Problem *p, const double *x) {
    double squares = 1e-6;
    for (int64_t c = 0; c < p->key_dim; c++) squares += x[c] * x[c];
    return p->normalise ? 1 / sqrt(squares) : 1;
}

// `at` counts tokens and value heads together.
static void step(const Problem *p, Host h, int64_t at, double *state) {
    const double *q = h.q + at / p->group * p->key_dim, *k = h.k + at / p->group * p->key_dim;
    double q_factor = unit_factor(p, q), k_factor = unit_factor(p, k);
    for (int64_t c = 0; c < p->key_dim; c++) {
        double decay = exp(h.g[p->kda ? at * p->key_dim + c : at]);
        for (int64_t j = 0; j < p->value_dim; j++) state[c * p->value_dim + j] *= decay;
    }
    for (int64_t j = 0; j < p->value_dim; j++) {
        double surprise = h.v[at * p->value_dim + j];
        for (int64_t c = 0; c < p->key_dim; c++)
            surprise -= k_factor * k[c] * state[c * p->value_dim + j];
        for (int64_t c = 0; c < p->key_dim; c++) {
            state[c * p->value_dim + j] += h.beta[at] * k_factor * k[c] * surprise;
            h.o[at * p->value_dim + j] += q_factor * q[c] * state[c * p->value_dim + j];
        }
    }
}

fg_delta_outputs expect_recurrence(const Problem *p) {
    int64_t heads = p->heads * p->group;
    Host h = {values_of(p->q),    values_of(p->k),    values_of(p->v),
              values_of(p->g),    values_of(p->beta), test_memory(fg_count(p->v), sizeof(double)),
              values_of(p->state)};
    for (int64_t n = 0; n < p->sequences; n++)
        for (int64_t at = p->offsets[n] * heads; at < p->offsets[n + 1] * heads; at++)
            step(p, h, at, h.states + (n * heads + at % heads) * p->key_dim * p->value_dim);
    fg_delta_outputs got = apply_delta(p);
    expect_close("o", got.o, h.o);
    expect_close("final_state", got.final_state, h.states);
    return got;
}
