#include "gate_formula.h"

static void activate_row(const DecayArgs *a, int64_t row) {
    const real *x = row_of(a->x, row);
    real *g = row_of(a->g, row);
    Gate gate = a->gate;
    for (int64_t head = 0; head < a->heads; head++) {
        Activation f = activation_of(gate, head);
#pragma omp simd
        for (int64_t i = head * a->channels; i < (head + 1) * a->channels; i++)
            g[i] = activate(f, x[i] + bias_of(gate, i));
    }
}

static void differentiate_row(const DecayArgs *a, int64_t row) {
    int64_t width = a->heads * a->channels;
    const real *x = row_of(a->x, row), *dg = row_of(a->g, row);
    real *dz = (real *)a->bias_terms + row * width, *a_terms = (real *)a->a_terms + row * width;
    Gate gate = a->gate;
    for (int64_t head = 0; head < a->heads; head++) {
        Activation f = activation_of(gate, head);
#pragma omp simd
        for (int64_t c = 0; c < a->channels; c++) {
            int64_t i = head * a->channels + c;
            GateTerms terms = activate_backward(f, x[i] + bias_of(gate, i), dg[i]);
            dz[i] = terms.dz;
            a_terms[c * a->heads + head] = terms.d_a_log;
        }
    }
    if (a->dx.data) put_row(row_of(a->dx, row), dz, width, a->dx.add);
}

static int64_t gate_count(const DecayArgs *a) {
    return a->rows * a->heads * a->channels;
}

static void log_decay(const DecayArgs *a, fg_queue *queue) {
#pragma omp parallel for schedule(static) num_threads(team_for(queue, gate_count(a)))
    for (int64_t row = 0; row < a->rows; row++) activate_row(a, row);
}

static void log_decay_backward(const DecayArgs *a, fg_queue *queue) {
#pragma omp parallel for schedule(static) num_threads(team_for(queue, gate_count(a)))
    for (int64_t row = 0; row < a->rows; row++) differentiate_row(a, row);
}

DEFINE_KERNEL(log_decay, log_decay)
DEFINE_KERNEL(log_decay_backward, log_decay_backward)
