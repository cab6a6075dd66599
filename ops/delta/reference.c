// The gated delta rule and KDA, a token at a time. The names and the numbers are those of
// docs/derivations/gated_delta_rule.md. KDA's (6.1) differs only in having a gate for each row of
// S.
#include "ops/reference/reference.h"
#include "call.h"
#include "reference_gates.h"

// `decayed` is the page's S with a minus. `error` is v - k decayed, so u is beta times that.
// q and k are made from the given ones by (6.24), or are copies of them.
typedef struct {
    Matrix given_q, given_k, q, k, v, g, beta, decayed, error, o, initial, final;
    Matrix intermediate; // a row for each chunk
} Delta;

typedef struct {
    Delta x, d;
    Matrix S, dS, r; // of the head and the token at hand
    Batch batch;
    int64_t key_heads, heads, K, V, chunk_size;
    double alpha;
    bool kda, normalise, v_first;
} Call;

// Token t's rows in one head. With one gate for the head, each of g's K entries is that one, so
// adding to them in backward is (5.9).
static Delta token_of(const Call *c, Delta x, int64_t t, int64_t head) {
    int64_t key_head = head / (c->heads / c->key_heads);
    return (Delta){.q = head_at(x.q, t, key_head, 1, c->K),
                   .k = head_at(x.k, t, key_head, 1, c->K),
                   .v = head_at(x.v, t, head, 1, c->V),
                   .g = c->kda ? head_at(x.g, t, head, 1, c->K)
                               : (Matrix){at(x.g, t, head), 1, c->K},
                   .beta = {at(x.beta, t, head), 1, 1},
                   .decayed = head_at(x.decayed, t, head, c->K, c->V),
                   .error = head_at(x.error, t, head, 1, c->V),
                   .o = head_at(x.o, t, head, 1, c->V)};
}

// Makes S_t.
static void write_state(const Call *c, Delta x) {
    fgi_set_all(c->S, 0);
    fgi_add(c->S, 1, x.decayed);
    fgi_add_product(c->S, *x.beta.data, transposed(x.k), x.error);
}

// (5.1)
static void step(const Call *c, Delta x) {
    for (int64_t i = 0; i < c->K; i++)
        fgi_add(row(x.decayed, i), exp(*at(x.g, 0, i)), row(c->S, i)); // decay
    fgi_add(x.error, 1, x.v);                                          // correct
    fgi_add_product(x.error, -1, x.k, x.decayed);
    write_state(c, x);                         // write
    fgi_add_product(x.o, c->alpha, x.q, c->S); // read
}

// dS comes in as the adjoint that the later tokens give S_t, and leaves as S_{t-1}'s.
static void step_backward(const Call *c, Delta x, Delta d) {
    double beta = *x.beta.data;
    write_state(c, x);
    fgi_add_product(d.q, c->alpha, d.o, transposed(c->S)); // (5.3)
    fgi_add_product(c->dS, c->alpha, transposed(x.q), d.o);

    fgi_set_all(c->r, 0); // (5.4)
    fgi_add_product(c->r, 1, x.k, c->dS);
    fgi_add(d.v, beta, c->r);
    *d.beta.data += fgi_inner(c->r, x.error);

    fgi_add_product(d.k, beta, x.error, transposed(c->dS)); // (5.5)
    fgi_add_product(d.k, -beta, c->r, transposed(x.decayed));
    fgi_add_product(c->dS, -beta, transposed(x.k), c->r);

    for (int64_t i = 0; i < c->K; i++) { // (5.6)
        double decay = exp(*at(x.g, 0, i));
        *at(d.g, 0, i) += fgi_inner(row(c->dS, i), row(x.decayed, i));
        for (int64_t j = 0; j < c->V; j++) *at(c->dS, i, j) *= decay;
    }
}

// One head of a row of the states that the op takes or gives.
static Matrix state_of(const Call *c, Matrix states, int64_t index, int64_t head) {
    return c->v_first ? transposed(head_at(states, index, head, c->V, c->K))
                      : head_at(states, index, head, c->K, c->V);
}

// `chunk` counts the chunks of all sequences.
static void scan(const Call *c, int64_t n, int64_t head, int64_t *chunk) {
    Sequence sequence = fgi_sequence(c->batch, n);
    fgi_set_all(c->S, 0);
    fgi_add(c->S, 1, state_of(c, c->x.initial, n, head));
    for (int64_t t = sequence.start; t < sequence.end; t++) {
        if ((t - sequence.start) % c->chunk_size == 0 && *chunk < c->x.intermediate.rows)
            fgi_add(state_of(c, c->x.intermediate, (*chunk)++, head), 1, c->S);
        step(c, token_of(c, c->x, t, head));
    }
    fgi_add(state_of(c, c->x.final, n, head), 1, c->S);
}

static void scan_backward(const Call *c, int64_t n, int64_t head) {
    Sequence sequence = fgi_sequence(c->batch, n);
    fgi_set_all(c->dS, 0);
    fgi_add(c->dS, 1, state_of(c, c->d.final, n, head));
    for (int64_t t = sequence.end - 1; t >= sequence.start; t--)
        step_backward(c, token_of(c, c->x, t, head), token_of(c, c->d, t, head));
    fgi_add(state_of(c, c->d.initial, n, head), 1, c->dS);
}

static double unit_factor(const Call *c, Matrix x) {
    return c->normalise ? 1 / sqrt(fgi_inner(x, x) + 1e-6) : 1;
}

// (6.24), on each head of each token of q or of k.
static void normalise(const Call *c, Matrix given, Matrix q) {
    for (int64_t t = 0; t < given.rows; t++)
        for (int64_t head = 0; head < c->key_heads; head++) {
            Matrix x = head_at(given, t, head, 1, c->K);
            fgi_add(head_at(q, t, head, 1, c->K), unit_factor(c, x), x);
        }
}

static void normalise_backward(const Call *c, Matrix given, Matrix d_given, Matrix d_unit) {
    for (int64_t t = 0; t < given.rows; t++)
        for (int64_t head = 0; head < c->key_heads; head++) {
            Matrix x = head_at(given, t, head, 1, c->K), dx = head_at(d_given, t, head, 1, c->K);
            Matrix dq = head_at(d_unit, t, head, 1, c->K);
            double f = unit_factor(c, x);
            fgi_add(dx, f, dq);
            if (c->normalise) fgi_add(dx, -f * f * f * fgi_inner(x, dq), x);
        }
}

static void forward(const void *call) {
    const Call *c = call;
    normalise(c, c->x.given_q, c->x.q);
    normalise(c, c->x.given_k, c->x.k);
    for (int64_t head = 0; head < c->heads; head++)
        for (int64_t n = 0, chunk = 0; n < c->batch.count; n++) scan(c, n, head, &chunk);
}

static void backward(const void *call) {
    const Call *c = call;
    for (int64_t n = 0; n < c->batch.count; n++)
        for (int64_t head = 0; head < c->heads; head++) scan_backward(c, n, head);
    normalise_backward(c, c->x.given_q, c->d.given_q, c->d.q);
    normalise_backward(c, c->x.given_k, c->d.given_k, c->d.k);
}

// The rest ties those two to the node.

static Delta bind(fg_node *node, Side side) {
    int64_t tokens = fg_input_rows(node, Q), keys = fg_input_width(node, Q),
            values = fg_input_width(node, V);
    int64_t states = values * fg_size(node, 'K');
    Delta x = {.given_q = fgi_bind_input(node, side, Q),
               .given_k = fgi_bind_input(node, side, K),
               .q = fgi_bind_kept(node, side, 0, tokens, keys),
               .k = fgi_bind_kept(node, side, 1, tokens, keys),
               .v = fgi_bind_input(node, side, V),
               .g = fgi_bind_kept(node, side, 4, tokens, fg_input_width(node, G)),
               .beta = fgi_bind_kept(node, side, 5, tokens, fg_input_width(node, BETA)),
               .o = fgi_bind_output(node, side, O, tokens, values),
               .initial = fgi_bind_input(node, side, INITIAL_STATE)};
    if (side != ADJOINTS) x.decayed = fgi_bind_kept(node, side, 2, tokens, states);
    if (side != ADJOINTS) x.error = fgi_bind_kept(node, side, 3, tokens, values);
    if (is_set(node, OUTPUT_FINAL_STATE))
        x.final = fgi_bind_output(node, side, FINAL_STATE, fg_size(node, 'N'), states);
    if (is_set(node, OUTPUT_INTERMEDIATE_STATES)) {
        x.intermediate = fgi_bind_output(node, side, INTERMEDIATE_STATES, 1,
                                         fg_size(node, 'B') * fg_size(node, 'C') * states);
        x.intermediate = (Matrix){x.intermediate.data, fg_size(node, 'B') * fg_size(node, 'C'),
                                  states, states, 1};
    }
    return x;
}

static void run(fg_node *node, void (*pass)(const void *), Delta x, Delta d) {
    int64_t key_size = fg_size(node, 'K'), value_size = fg_size(node, 'V');
    double scale = fg_node_option(node, SCALE);
    Call call = {x,
                 d,
                 .S = fgi_bind_scratch(node, key_size, value_size),
                 .dS = fgi_bind_scratch(node, key_size, value_size),
                 .r = fgi_bind_scratch(node, 1, value_size),
                 .batch = fgi_bind_batch(node, CU_SEQLENS, fg_input_rows(node, Q)),
                 .key_heads = fg_size(node, 'H'),
                 .heads = fg_size(node, 'G'),
                 .K = key_size,
                 .V = value_size,
                 .chunk_size = fgi_delta_chunk_size(node),
                 .alpha = scale != 0 ? scale : 1 / sqrt((double)key_size),
                 .kda = fg_input_shape(node, G).rank == fg_input_shape(node, Q).rank,
                 .normalise = is_set(node, USE_QK_L2NORM),
                 .v_first = is_set(node, STATE_V_FIRST)};
    fgi_run_reference(node, pass, &call, sizeof call);
}

static void run_forward(fg_node *node) {
    Delta x = bind(node, VALUES);
    fgi_reference_gates(node, x.g, x.beta);
    run(node, forward, x, (Delta){0});
}

static void run_backward(fg_node *node) {
    Delta d = bind(node, ADJOINTS);
    run(node, backward, bind(node, SAVED), d);
    fgi_reference_gates_backward(node, d.g, d.beta);
}

const fg_implementation fgi_delta_reference = {"reference", fgi_wants_reference, run_forward,
                                               run_backward};
