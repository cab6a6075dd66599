// The mixers of Gated DeltaNet (Yang et al., 2025) and of Kimi Linear (Kimi Team, 2025). KDA's has
// a decay for each channel, computes both of its gates at low rank, and ends in a sigmoid gate.
#include "layer.h"
#include <math.h>
#include <stdio.h>

enum { CONV_KERNEL_SIZE = 4 };

typedef struct {
    fg_tensor down, up; // `down` is absent at full rank
} Projection;

typedef struct {
    bool kda;
    int64_t heads, head_size, gate_size;
    fg_tensor qkv, convolution, beta, a_log, dt_bias, output_norm, output;
    Projection decay, gate;
} Mixer;

static fg_tensor project(fg_tensor x, fg_tensor weight) {
    return fg_linear(x, weight, fg_absent());
}

static fg_tensor by_head(const Mixer *m, fg_tensor x, int64_t size) {
    return fg_reshape(x, fg_shape3(-1, m->heads, size));
}

static fg_tensor project_by_head(const Mixer *m, fg_tensor x, Projection projection, int64_t size) {
    return by_head(m, project(m->kda ? project(x, projection.down) : x, projection.up), size);
}

// The casts read the master copies: bf16 has too few bits for a rate of decay.
static fg_delta_gates gates_of(const Mixer *m, fg_dtype wide) {
    fg_tensor dt_bias = fg_cast(m->dt_bias, wide);
    return (fg_delta_gates){.use_gate = true,
                            .a_log = fg_cast(m->a_log, wide),
                            .dt_bias = m->kda ? dt_bias : fg_squeeze(dt_bias, 1),
                            .use_beta_sigmoid = true};
}

// x [T, ...] as the op takes it: with offsets as it is, and otherwise as T sequences of one token.
static fg_tensor batched(fg_tensor x, fg_delta_options options) {
    return fg_is_absent(options.cu_seqlens) ? fg_unsqueeze(x, 1) : x;
}

// All that follows the convolution. It brings the options' initial state, if any, up to date.
static fg_tensor mix(const Mixer *m, fg_tensor x, fg_tensor convolved, fg_delta_options options) {
    int64_t dim = m->heads * m->head_size;
    fg_tensor packed = fg_silu(convolved), qkv[3];
    for (int i = 0; i < 3; i++)
        qkv[i] = batched(by_head(m, fg_slice(packed, 1, i * dim, dim), m->head_size), options);
    fg_tensor g = project_by_head(m, x, m->decay, m->gate_size);
    g = batched(m->kda ? g : fg_squeeze(g, 2), options);
    fg_tensor beta = batched(project(x, m->beta), options);
    options.gates = gates_of(m, fg_wide(fg_dtype_of(x)));
    options.use_qk_l2norm = true;
    options.output_final_state = !fg_is_absent(options.initial_state);
    fg_delta_outputs out =
        (m->kda ? fg_kda : fg_gated_delta_rule)(qkv[0], qkv[1], qkv[2], g, beta, options);
    if (options.output_final_state) fg_copy(options.initial_state, out.final_state);
    fg_tensor gate = (m->kda ? fg_sigmoid : fg_silu)(project_by_head(m, x, m->gate, m->head_size));
    fg_tensor o =
        fg_multiply(fg_rms_norm(by_head(m, out.o, m->head_size), m->output_norm, 1e-5), gate);
    return project(fg_reshape(o, fg_shape2(-1, dim)), m->output);
}

static fg_tensor run(const void *state, fg_tensor x, fg_sequences sequences) {
    const Mixer *m = state;
    if (fg_is_absent(sequences.offsets)) fg_fail(x.context, "layer: sequences.offsets is missing");
    return mix(m, x, fg_causal_conv(project(x, m->qkv), m->convolution, sequences.offsets),
               (fg_delta_options){sequences.offsets});
}

enum { WINDOW, MEMORY };

static fg_layer_state start(const void *state, fg_context *fg, int64_t sequences) {
    const Mixer *m = state;
    fg_shape memory = FG_SHAPE(sequences, m->heads, m->head_size, m->head_size);
    return (fg_layer_state){{[WINDOW] = fgi_start_conv(m->convolution, sequences),
                             [MEMORY] = fg_full(fg, fg_wide(fg_config_of(fg).dtype), memory, 0)}};
}

static fg_tensor step(const void *state, fg_tensor x, fg_layer_state before,
                      fg_sequences times __attribute__((unused))) {
    const Mixer *m = state;
    return mix(m, x, fgi_step_conv(before.at[WINDOW], project(x, m->qkv), m->convolution),
               (fg_delta_options){.initial_state = before.at[MEMORY]});
}

static Projection make_projection(const LayerBuilder *builder, const Mixer *m, const char *name,
                                  int64_t size) {
    Projection projection = {0};
    char down[32];
    snprintf(down, sizeof down, "%s_down", name);
    if (m->kda)
        projection.down = fgi_linear_weight(builder, down, m->head_size, builder->options.dim);
    projection.up = fgi_linear_weight(builder, name, m->heads * size,
                                      m->kda ? m->head_size : builder->options.dim);
    return projection;
}

// Log-uniform between two values, and exempt from weight decay.
static fg_init log_uniform(double least, double most) {
    return (fg_init){
        .constant = log(least * most) / 2, .uniform = log(most / least) / 2, .no_decay = true};
}

static fg_layer make(const LayerBuilder *builder) {
    int64_t dim = builder->options.dim, heads = builder->options.heads;
    Mixer *m = fg_allocate(builder->fg, 1, sizeof *m);
    if (!m) return (fg_layer){0};
    bool kda = builder->options.kind == FG_KDA;
    *m = (Mixer){kda, heads, dim / heads, kda ? dim / heads : 1};
    m->qkv = fgi_linear_weight(builder, "qkv_weight", 3 * dim, dim);
    m->convolution = fgi_layer_parameter(
        builder, "convolution", fg_shape2(CONV_KERNEL_SIZE, 3 * dim), (fg_init){.uniform = 0.5});
    m->beta = fgi_linear_weight(builder, "beta_weight", heads, dim);
    m->decay = make_projection(builder, m, "decay_weight", m->gate_size);
    m->a_log = fgi_layer_parameter(builder, "a_log", fg_shape1(heads), log_uniform(1, 16));
    m->dt_bias = fgi_layer_parameter(builder, "dt_bias", fg_shape2(heads, m->gate_size),
                                     log_uniform(1e-3, 0.1));
    m->gate = make_projection(builder, m, "gate_weight", m->head_size);
    m->output_norm = fgi_norm_weight(builder, "output_norm", m->head_size);
    m->output = fgi_linear_weight(builder, "output_weight", dim, dim);
    return fgi_residual_block(builder, (fg_layer){run, m, start, step});
}

const LayerKind fgi_delta_layer = {make, 512, 512};
