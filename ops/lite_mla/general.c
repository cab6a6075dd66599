// LiteMLA on the tiled kernels and on the general ones. These also keep a scale for each token and
// head, and in 16 bits what rounding took from attention's output.
#include "call.h"

static LiteMlaArgs arguments_for(fg_node *node, int64_t plain_span) {
    fg_dtype dtype = fg_node_dtype(node), wide = fg_node_wide(node);
    LiteMlaArgs a =
        fgi_lite_mla_args(node, fg_node_option(node, CAUSAL) != 0 ? MLA_CHUNK : plain_span);
    a.scales = fg_kept(node, KEPT_SCALES, wide, a.rows, a.heads).data;
    if (dtype != wide && fg_has_backward(node))
        a.out_low = fg_kept(node, KEPT_OUT_LOW, dtype, a.rows, a.heads * a.size);
    int threads = fg_config_of(fg_node_context(node)).threads;
    if (fgi_on_cpu(node)) a.cpu_space = fg_scratch(node, wide, threads, mla_cpu_space(&a)).data;
    return a;
}

static void run_forward(fg_node *node, bool tiled) {
    LiteMlaArgs a = arguments_for(node, tiled ? fgi_lite_mla_long_span(node) : PLAIN_SPAN);
    fg_project(node, fgi_lite_mla_qkv(node), (fg_rows){0}, a.qkv);
    if (tiled)
        LAUNCH(node, lite_mla_tiled_forward, &a);
    else
        LAUNCH(node, lite_mla_forward, &a);
    fg_project(node, fgi_lite_mla_output(node, a.out), (fg_rows){0}, fg_output(node, 0));
}

static bool suits_tiles(const fg_node *node) {
    int64_t heads = (int64_t)fg_node_option(node, NUM_HEADS), size = fg_size(node, 'C') / heads,
            rows = fg_input_rows(node, X);
    bool fits = size <= 64 || fg_node_option(node, CAUSAL) == 0 || fgi_on_hopper(node);
    bool has_sequences = !fg_has_input(node, SEQ_OFFSETS) || fg_size(node, 'E') > 1;
    return fgi_on_tensor_cores(node) && size % 8 == 0 && size <= MLA_TILED_MAX_SIZE && fits &&
           has_sequences && rows > 0 && (rows + fg_size(node, 'E')) * heads < TMA_MAX_ROWS;
}

// Both sets of kernels keep the same matrices, so backward may take the general ones in a context
// that lacks room for the others.
static void run_backward(fg_node *node, bool tiled) {
    LiteMlaArgs a = arguments_for(node, tiled ? fgi_lite_mla_long_span(node) : PLAIN_SPAN);
    if (!fgi_lite_mla_output_backward(node, a.out)) return;
    a.d_out = fg_scratch(node, fg_node_dtype(node), a.rows, fg_size(node, 'C'));
    a.d_qkv = fg_scratch(node, fg_node_dtype(node), a.rows, fg_size(node, 'W'));
    a.shifts = fg_scratch(node, fg_node_wide(node), a.rows, a.heads).data;
    fgi_lite_mla_start_backward(node, &a);
    if (tiled && suits_tiles(node))
        LAUNCH(node, lite_mla_tiled_backward, &a);
    else
        LAUNCH(node, lite_mla_backward, &a);
    fg_project_backward(node, fgi_lite_mla_qkv(node), a.d_qkv, fg_gradient(node, X));
}

static void tiled_forward(fg_node *node) {
    run_forward(node, true);
}

static void tiled_backward(fg_node *node) {
    run_backward(node, true);
}

const fg_implementation fgi_lite_mla_tiled = {"tiled", suits_tiles, tiled_forward, tiled_backward};

static void forward(fg_node *node) {
    run_forward(node, false);
}

static void backward(fg_node *node) {
    run_backward(node, false);
}

const fg_implementation fgi_lite_mla_general = {"general", NULL, forward, backward};
