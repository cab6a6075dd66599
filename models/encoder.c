#include "encoder.h"
#include "layers/layer.h"
#include <math.h>
#include <stdio.h>
#include <string.h>

// The published model leaves room for this many generated items after a history. Nothing here
// generates any, but the room is part of the attention's divisor.
enum { MAX_OUTPUT_LEN = 11 };

// A gate has whole units to go, so it is stored divided by this.
static const double GATE_GAIN = 30;

// The kind that the list names first, or -1.
static int first_kind(const char *list) {
    size_t length = strcspn(list, ",");
    for (int kind = 0; fgi_layer_names[kind]; kind++)
        if (strlen(fgi_layer_names[kind]) == length &&
            !strncmp(fgi_layer_names[kind], list, length))
            return kind;
    return -1;
}

bool fgi_check_layer_names(fg_context *fg, const char *layers) {
    char names[128] = "";
    for (int kind = 0, at = 0; fgi_layer_names[kind]; kind++)
        at += snprintf(names + at, sizeof names - (size_t)at, " %s", fgi_layer_names[kind]);
    for (;; layers = strchr(layers, ',') + 1) {
        if (first_kind(layers) < 0)
            return fg_fail(fg, "recommender: --layers has '%.*s', but the kinds are%s",
                           (int)strcspn(layers, ","), layers, names);
        if (!strchr(layers, ',')) return true;
    }
}

static fg_layer_kind kind_at(const char *layers, int block) {
    const char *rest = layers;
    for (; block > 0; block--) rest = strchr(rest, ',') ? strchr(rest, ',') + 1 : layers;
    return (fg_layer_kind)first_kind(rest);
}

// HSTU's position bias would tell a history's candidates apart by their order. So a ranking model
// has none, and without times it gives the positions to the time bias.
fg_layer_options fgi_block_options(fg_recommender_options o, int block, bool ranks) {
    fg_layer_kind kind = o.layers ? kind_at(o.layers, block) : o.layer;
    bool is_hstu = kind == FG_HSTU || kind == FG_HSTU_PRODUCTION;
    return (fg_layer_options){kind,
                              o.dim,
                              o.heads,
                              o.max_len + MAX_OUTPUT_LEN,
                              o.dropout,
                              .time_bias =
                                  is_hstu ? o.time_bias || ranks : o.time_bias && !o.layers,
                              .no_position_bias = ranks,
                              .target_room = ranks ? MAX_TARGETS : 0};
}

static fg_sparse_table item_table(fg_parameters *set, fg_recommender_options options,
                                  const char *name, int width, fg_init init) {
    if (options.sparse) return fg_sparse_parameter(set, name, options.items, width, init);
    return (fg_sparse_table){fg_parameter(set, name, fg_shape2(options.items, width), init)};
}

// It starts at zero, so a value that training never meets changes nothing.
static fg_tensor feature_table(fg_parameters *set, const char *name, fg_bags bags, int width) {
    if (bags.width == 0) return fg_absent();
    return fg_parameter(set, name, fg_shape2(bags.values, width), (fg_init){0});
}

// A cold item is never an input, a target or a negative, so its own vector stays at zero, and its
// features alone speak for it.
static void add_features(Encoder *e, fg_parameters *set) {
    fg_schema s = e->schema;
    int dim = e->options.dim;
    e->item_features = feature_table(set, "item_features", s.item_features, dim);
    e->user_features = feature_table(set, "user_features", s.user_features, dim);
    e->actions = feature_table(set, "actions", s.actions, 2 * dim);
    if (s.item_features.width == 0) return;
    e->item_bags = fg_indices(e->fg, fg_shape2(s.items, s.item_features.width),
                              s.item_features.indices, s.item_features.values);
    fg_scope scope = fg_scope_open(e->fg);
    fg_inference(e->fg);
    fg_fill(fg_slice(e->items.table, 0, s.items - s.cold_items, s.cold_items), 0);
    fg_scope_close(scope);
}

Encoder fgi_encoder(fg_parameters *set, fg_recommender_options options, fg_schema schema) {
    Encoder e = {fg_parameters_context(set), options, schema};
    bool ranks = schema.labels > 0;
    int length = options.max_len + MAX_OUTPUT_LEN;
    fg_init xavier = {.normal = sqrt(2 / ((double)length + options.dim))};
    e.items = item_table(set, options, "items", options.dim, (fg_init){.truncated_normal = 0.02});
    if (options.popularity)
        e.biases = item_table(set, options, "popularity", ranks ? schema.labels : 1,
                              (fg_init){.no_decay = true});
    e.positions = fg_parameter(set, "positions", fg_shape2(length, options.dim), xavier);
    e.layers = fg_allocate(e.fg, (size_t)options.blocks, sizeof *e.layers);
    for (int i = 0; i < options.blocks && !fg_error(e.fg); i++) {
        char name[32];
        snprintf(name, sizeof name, "blocks.%d", i);
        e.layers[i] = fg_make_layer(set, name, fgi_block_options(options, i, ranks));
    }
    add_features(&e, set);
    return e;
}

fg_tensor fgi_look_up(fg_sparse_table table, fg_tensor items) {
    if (fg_is_absent(items)) return table.table;
    return fg_is_absent(table.touched) ? fg_embedding(table.table, items)
                                       : fg_sparse_embedding(table, items);
}

// However many features there are, together they learn about as fast as one vector.
static fg_tensor sum_of(fg_tensor table, fg_tensor bags) {
    fg_shape shape = fg_shape_of(bags);
    double width = shape.rank > 0 ? (double)shape.size[shape.rank - 1] : 1;
    return fg_scale(fg_embedding_bag(table, bags), 1 / sqrt(width));
}

fg_tensor fgi_embed_items(const Encoder *e, fg_tensor items) {
    fg_tensor own = fgi_look_up(e->items, items);
    if (fg_is_absent(e->item_bags)) return own;
    fg_tensor bags = fg_is_absent(items) ? e->item_bags : fg_take(e->item_bags, items);
    return fg_add(own, sum_of(e->item_features, bags));
}

// An action can scale its item's vector, and so turn a dislike into the opposite of a like.
static fg_tensor with_actions(const Encoder *e, fg_tensor items, fg_tensor bags) {
    int64_t dim = e->options.dim;
    fg_tensor both = sum_of(e->actions, bags);
    fg_tensor gates = fg_scale(fg_slice(both, 1, 0, dim), GATE_GAIN);
    return fg_add(fg_multiply(items, gates), fg_slice(both, 1, dim, dim));
}

// The user's features are the context of every row. HSTU's context tokens would see later events,
// and hand them on to earlier rows in the next block.
static fg_tensor embed_rows(const Encoder *e, const fg_batch *batch) {
    bool ranks = e->schema.labels > 0;
    fg_tensor items = fgi_embed_items(e, batch->items);
    fg_tensor x = ranks ? fgi_embed_items(e, batch->candidates) : items;
    if (!fg_is_absent(e->actions)) x = fg_add(x, with_actions(e, items, batch->actions));
    if (!fg_is_absent(e->user_features))
        x = fg_add(x, sum_of(e->user_features, batch->user_features));
    x = fg_add(fg_scale(x, sqrt(e->options.dim)), fg_embedding(e->positions, batch->positions));
    return fg_dropout(x, e->options.dropout);
}

// With ids alone, that is one op.
static fg_tensor embed_ids(const Encoder *e, const fg_batch *batch) {
    fg_input_tables tables = {e->items.table, e->positions, e->items.touched, sqrt(e->options.dim),
                              e->options.dropout};
    return fg_input_embedding(tables, batch->items, batch->positions);
}

fg_tensor fgi_run_encoder(const Encoder *e, const fg_batch *batch) {
    fg_schema s = e->schema;
    bool ids_alone =
        s.labels + s.actions.width + s.item_features.width + s.user_features.width == 0;
    fg_scope scope = fg_scope_open(e->fg);
    fg_tensor x = ids_alone ? embed_ids(e, batch) : embed_rows(e, batch);
    fg_sequences sequences = batch->sequences;
    if (s.labels > 0 && !e->options.time_bias)
        sequences.q_time = sequences.k_time = batch->positions;
    for (int i = 0; i < e->options.blocks; i++) x = fg_run_layer(e->layers[i], x, sequences);
    return fg_scope_return(scope, x);
}
