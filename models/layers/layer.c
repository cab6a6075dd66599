#include "layer.h"
#include <math.h>
#include <stdio.h>

enum { MAX_HIDDEN = 8 * FG_MAX_DIM, MAX_SEQ_LEN = 1 << 20 };

fg_tensor fgi_layer_parameter(const LayerBuilder *builder, const char *part, fg_shape shape,
                              fg_init init) {
    char name[256];
    if (snprintf(name, sizeof name, "%s.%s", builder->name, part) >= (int)sizeof name)
        fg_fail(builder->fg, "layer: the name %.40s... is too long", builder->name);
    return fg_parameter(builder->set, name, shape, init);
}

fg_tensor fgi_linear_weight(const LayerBuilder *builder, const char *part, int64_t out,
                            int64_t in) {
    return fgi_layer_parameter(builder, part, fg_shape2(out, in),
                               (fg_init){.uniform = 1 / sqrt((double)in)});
}

fg_tensor fgi_norm_weight(const LayerBuilder *builder, const char *part, int64_t size) {
    return fgi_layer_parameter(builder, part, fg_shape1(size),
                               (fg_init){.constant = 1, .no_decay = true});
}

static bool check_sizes(fg_context *fg, const fg_layer_options *o) {
    if (o->dim < 1 || o->heads < 1 || o->hidden < 0)
        return fg_fail(fg, "layer: dim %d, heads %d and hidden %d must be positive", o->dim,
                       o->heads, o->hidden);
    if (o->dim % o->heads != 0)
        return fg_fail(fg, "layer: %d heads do not divide dim %d", o->heads, o->dim);
    if (o->dim > FG_MAX_DIM || o->hidden > MAX_HIDDEN)
        return fg_fail(fg, "layer: dim %d and hidden %d may be at most %d and %d", o->dim,
                       o->hidden, FG_MAX_DIM, MAX_HIDDEN);
    return (o->dropout >= 0 && o->dropout < 1) ||
           fg_fail(fg, "layer: dropout is %g, but must be from 0 to below 1", o->dropout);
}

static bool check_kind(fg_context *fg, const fg_layer_options *o) {
    for (unsigned i = 0; i <= (unsigned)o->kind; i++)
        if (!fgi_layer_kinds[i]) return fg_fail(fg, "layer: unknown kind %d", o->kind);
    const LayerKind *kind = fgi_layer_kinds[o->kind];
    const char *name = fgi_layer_names[o->kind];
    int limit = fg_device_of(fg) == FG_CUDA ? kind->max_cuda_head_size : kind->max_head_size;
    if (o->dim / o->heads > limit)
        return fg_fail(fg, "layer: a head has size %d, over the limit of %d: use more heads",
                       o->dim / o->heads, limit);
    if (kind->has_window && (o->max_seq_len < 1 || o->max_seq_len > MAX_SEQ_LEN))
        return fg_fail(fg, "layer: %s needs a max_seq_len from 1 to %d", name, MAX_SEQ_LEN);
    if (o->target_room < 0 || o->target_room > (o->no_position_bias ? MAX_SEQ_LEN : 0))
        return fg_fail(fg, "layer: target_room must be from 0 to %d, and needs no_position_bias",
                       MAX_SEQ_LEN);
    if (o->time_bias && !kind->has_biases) return fg_fail(fg, "layer: %s has no time bias", name);
    if (o->non_causal && !kind->may_be_non_causal)
        return fg_fail(fg, "layer: %s is always causal", name);
    return !fg_error(fg);
}

bool fgi_resolve_layer(fg_context *fg, fg_layer_options *options) {
    if (options->heads == 0) options->heads = 1;
    return check_sizes(fg, options) && check_kind(fg, options);
}

fg_layer fg_make_layer(fg_parameters *set, const char *name, fg_layer_options options) {
    fg_context *fg = fg_parameters_context(set);
    if (!name) fg_fail(fg, "layer: it needs a name");
    if (!fgi_resolve_layer(fg, &options)) return (fg_layer){0};
    return fgi_layer_kinds[options.kind]->make(&(LayerBuilder){fg, set, name, options});
}

fg_tensor fg_run_layer(fg_layer layer, fg_tensor x, fg_sequences sequences) {
    if (!layer.run) fg_fail(x.context, "fg_run_layer: the layer has not been made");
    if (!layer.takes_targets && !fg_is_absent(sequences.num_targets))
        fg_fail(x.context, "fg_run_layer: the sequences have num_targets, but this layer cannot "
                           "keep targets apart: of the built-in kinds, HSTU and attention can");
    if (!layer.run || fg_error(x.context)) return x;
    fg_scope scope = fg_scope_open(x.context);
    return fg_scope_return(scope, layer.run(layer.state, x, sequences));
}
