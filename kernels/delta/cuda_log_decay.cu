#include "cuda_gates.cuh"

namespace {

template <bool BACKWARD>
__global__ void decay_kernel(DecayArgs a) {
    int64_t width = a.heads * a.channels;
    for_each_element(a.rows, width, [&](int64_t row, int64_t i) {
        int64_t head = i / a.channels;
        Activation f = activation_of(a.gate, head);
        float z = get_either(a.x, a.gate.wide, row, i) + bias_of(a.gate, i);
        if (!BACKWARD) return put<float>(a.g, row, i, activate(f, z));
        GateTerms terms = activate_backward(f, z, get<float>(a.g, row, i));
        floats(a.bias_terms)[row * width + i] = terms.dz;
        floats(a.a_terms)[row * width + i % a.channels * a.heads + head] = terms.d_a_log;
        if (a.dx.data) put_either(a.dx, a.gate.wide, row, i, terms.dz);
    });
}

template <bool BACKWARD>
void log_decay(const DecayArgs &a, fg_queue *queue) {
    launch(decay_kernel<BACKWARD>, a.rows * a.heads * a.channels, queue, a);
}

} // namespace

DEFINE_KERNEL(log_decay, log_decay<false>)
DEFINE_KERNEL(log_decay_backward, log_decay<true>)
