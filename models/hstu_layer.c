// The HSTU block of Zhai et al. (2024), with the paper's initial values.
#include <fusegrad/models.h>
#include <math.h>
#include <stdio.h>

enum { TIME_BUCKETS = 129 };

static fg_tensor parameter(fg_parameters *set, const char *layer, const char *part, fg_shape shape,
                           fg_init init) {
    char name[256];
    if (snprintf(name, sizeof name, "%s.%s", layer, part) >= (int)sizeof name)
        fg_fail(fg_parameters_context(set), "hstu layer: the name %.40s... is too long", layer);
    return fg_parameter(set, name, shape, init);
}

fg_hstu_layer fg_make_hstu_layer(fg_parameters *set, const char *name,
                                 fg_hstu_layer_options options) {
    int64_t dim = options.dim, length = options.max_seq_len;
    int heads = options.heads ? options.heads : 1;
    if (dim < 1 || length < 1 || heads < 1 || dim % heads != 0)
        fg_fail(fg_parameters_context(set),
                "hstu layer: dim %d, heads %d and max_seq_len %d must be positive, and heads must "
                "divide dim",
                options.dim, heads, options.max_seq_len);
    int head_size = heads > 0 ? options.dim / heads : 0;
    fg_init small = {.normal = 0.02}, xavier = {.uniform = sqrt(3.0 / options.dim)};
    fg_hstu_layer layer = {
        .projection = {heads, head_size, head_size, .silu_vqk = true},
        .attention = {.max_seq_len = options.max_seq_len, .attn_alpha = 1},
        .gate = {.dropout = options.dropout},
    };
    layer.projection.uvqk_weight =
        parameter(set, name, "uvqk_weight", fg_shape2(dim, 4 * dim), small);
    layer.attention.pos_bias = parameter(set, name, "pos_bias", fg_shape1(2 * length - 1), small);
    if (options.time_bias)
        layer.attention.time_bias =
            parameter(set, name, "time_bias", fg_shape1(TIME_BUCKETS), small);
    layer.gate.weight = parameter(set, name, "output_weight", fg_shape2(dim, dim), xavier);
    layer.gate.bias = parameter(set, name, "output_bias", fg_shape1(dim),
                                (fg_init){.uniform = 1 / sqrt(options.dim)});
    return layer;
}

fg_tensor fg_run_hstu_layer(const fg_hstu_layer *layer, fg_tensor x, fg_sequences sequences) {
    fg_scope scope = fg_scope_open(x.context);
    fg_hstu_halves halves =
        fg_hstu_preprocess_attention(x, layer->projection, sequences, layer->attention);
    return fg_scope_return(scope, fg_hstu_output(halves, x, layer->gate));
}
