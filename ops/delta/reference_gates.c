// The options of fg_delta_gates, an entry at a time.
#include "reference_gates.h"
#include "call.h"

typedef struct {
    Matrix given_g, given_beta, a_log, dt_bias, g, beta;
} Gates;

typedef struct {
    Gates x, d;
    Batch batch;
    int64_t channels; // of each head's gate
    bool use_gate;
    double lower_bound; // or 0
    double beta_limit;  // what multiplies the sigmoid, or 0 without one
} Call;

static double sigmoid(double a) {
    return 1 / (1 + exp(-a));
}

static double softplus(double a) {
    return fmax(a, 0) + log1p(exp(-fabs(a)));
}

static double rate_of(const Call *c, int64_t i) {
    return c->x.a_log.data ? exp(c->x.a_log.data[i / c->channels]) : 1;
}

static double z_of(const Call *c, int64_t t, int64_t i) {
    return *at(c->x.given_g, t, i) + (c->x.dt_bias.data ? c->x.dt_bias.data[i] : 0);
}

static void activate(const Call *c, int64_t t) {
    for (int64_t i = 0; i < c->x.g.columns; i++) {
        double z = z_of(c, t, i), rate = rate_of(c, i);
        *at(c->x.g, t, i) = !c->use_gate          ? z
                            : c->lower_bound != 0 ? c->lower_bound * sigmoid(rate * z)
                                                  : -rate * softplus(z);
    }
    for (int64_t i = 0; i < c->x.beta.columns; i++) {
        double given = *at(c->x.given_beta, t, i);
        *at(c->x.beta, t, i) = c->beta_limit != 0 ? c->beta_limit * sigmoid(given) : given;
    }
}

static void activate_backward(const Call *c, int64_t t) {
    for (int64_t i = 0; i < c->d.g.columns; i++) {
        double z = z_of(c, t, i), rate = rate_of(c, i), dg = *at(c->d.g, t, i);
        double dz = dg, d_a_log = 0;
        if (c->lower_bound != 0) {
            dz = dg * c->lower_bound * rate * sigmoid(rate * z) * sigmoid(-rate * z);
            d_a_log = dz * z;
        } else if (c->use_gate) {
            dz = -dg * rate * sigmoid(z);
            d_a_log = -dg * rate * softplus(z);
        }
        *at(c->d.given_g, t, i) += dz;
        if (c->d.dt_bias.data) c->d.dt_bias.data[i] += dz;
        if (c->d.a_log.data) c->d.a_log.data[i / c->channels] += d_a_log;
    }
    for (int64_t i = 0; i < c->d.beta.columns; i++) {
        double given = *at(c->x.given_beta, t, i);
        double slope = c->beta_limit != 0 ? c->beta_limit * sigmoid(given) * sigmoid(-given) : 1;
        *at(c->d.given_beta, t, i) += slope * *at(c->d.beta, t, i);
    }
}

static void for_each_token(const Call *c, void (*visit)(const Call *c, int64_t t)) {
    for (int64_t n = 0; n < c->batch.count; n++) {
        Sequence sequence = fgi_sequence(c->batch, n);
        for (int64_t t = sequence.start; t < sequence.end; t++) visit(c, t);
    }
}

static void forward(const void *call) {
    for_each_token(call, activate);
}

static void backward(const void *call) {
    for_each_token(call, activate_backward);
}

// The rest ties those two to the node.

static Gates bind(fg_node *node, Side side, Matrix g, Matrix beta) {
    return (Gates){fgi_bind_input(node, side, G),
                   fgi_bind_input(node, side, BETA),
                   fgi_bind_input(node, side, A_LOG),
                   fgi_bind_input(node, side, DT_BIAS),
                   g,
                   beta};
}

static void run(fg_node *node, void (*pass)(const void *), Gates x, Gates d) {
    Call call = {x,
                 d,
                 fgi_bind_batch(node, CU_SEQLENS, fg_input_rows(node, Q)),
                 fg_input_width(node, G) / fg_size(node, 'G'),
                 is_set(node, USE_GATE),
                 fg_node_option(node, LOWER_BOUND),
                 is_set(node, USE_BETA_SIGMOID) + is_set(node, ALLOW_NEG_EIGVAL)};
    fgi_run_reference(node, pass, &call, sizeof call);
}

void fgi_reference_gates(fg_node *node, Matrix g, Matrix beta) {
    run(node, forward, bind(node, VALUES, g, beta), (Gates){0});
}

void fgi_reference_gates_backward(fg_node *node, Matrix d_g, Matrix d_beta) {
    run(node, backward, bind(node, SAVED, (Matrix){0}, (Matrix){0}),
        bind(node, ADJOINTS, d_g, d_beta));
}
