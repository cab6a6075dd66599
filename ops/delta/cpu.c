// The delta rules on the CPU: one kernel each way, which kernels/delta/cpu.h describes.
#include "kernels/delta/cpu.h"
#include "call.h"

enum { KEPT_P, KEPT_M, KEPT_E, KEPT_H };

static DeltaCpuArgs arguments_for(fg_node *node, DeltaCall call) {
    const DeltaSizes *s = &call.sizes;
    DeltaCpuArgs a = {call, fgi_delta_space(node, s)};
    if (fg_has_backward(node)) {
        fg_dtype dtype = fg_node_dtype(node);
        int64_t rows = s->chunking.rows;
        a.p = fg_kept(node, KEPT_P, dtype, rows, s->value_heads * s->chunking.size);
        a.m = fg_kept(node, KEPT_M, dtype, rows, s->value_heads * s->chunking.size);
        a.e = fg_kept(node, KEPT_E, dtype, rows, s->value_heads * s->value_dim);
        a.h = fg_kept(node, KEPT_H, dtype, s->chunking.capacity, state_offset(s, 1, 0)).data;
    }
    return a;
}

static void forward(fg_node *node) {
    DeltaCall call = fgi_with_log_decays(node, fgi_delta_forward_call(node, DELTA_CPU_CHUNK));
    DeltaCpuArgs a = arguments_for(node, call);
    if (is_set(node, OUTPUT_INTERMEDIATE_STATES)) {
        a.outputs = fgi_delta_call_sizes(node, fgi_delta_chunk_size(node)).chunking;
        fgi_cut_chunks(node, CU_SEQLENS, &a.outputs);
        a.output_states = fg_output(node, INTERMEDIATE_STATES).data;
    }
    LAUNCH(node, delta_cpu_forward, &a);
}

static void backward(fg_node *node) {
    DeltaCall call = fgi_with_log_decays(node, fgi_delta_backward_call(node, DELTA_CPU_CHUNK));
    fgi_ask_for_gradients(node, &call, fgi_log_decays_gradient(node, &call.sizes));
    DeltaCpuArgs a = arguments_for(node, call);
    LAUNCH(node, delta_cpu_backward, &a);
    fgi_log_decays_backward(node, &call);
}

const fg_implementation fgi_delta_cpu = {"cpu", fgi_on_cpu, forward, backward};
