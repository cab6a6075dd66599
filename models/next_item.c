// The recommender's head for the next item: a softmax of cosines, as in Zhai et al. (2024).
#include "encoder.h"
#include "repeats.h"

enum { PIECE = 1 << 14 }; // in items

static const double COSINE_EPS = 1e-12;

// These two are stored divided by their gains, so that they learn that much faster than the rest.
static const double POPULARITY_GAIN = 10, LOG_SCALE_GAIN = 3;

typedef struct {
    fg_recommender_options options;
    Encoder encoder;
    RepeatHead repeats;
    fg_tensor log_scale; // [1], of the cosines, if the temperature is learned
} NextItem;

// An item's bias is one more entry of its vector, where a user's has 1. So every loss takes it, and
// a score is still a dot product.
static fg_tensor vectors_of(const NextItem *model, fg_tensor items) {
    fg_tensor vectors = fg_l2_norm(fgi_embed_items(&model->encoder, items), COSINE_EPS);
    if (!model->options.popularity) return vectors;
    fg_tensor biases = fg_scale(fgi_look_up(model->encoder.biases, items),
                                POPULARITY_GAIN * model->options.temperature);
    return fg_concat((fg_tensor[]){vectors, biases}, 2, -1);
}

static bool has_batch(const NextItem *model, const fg_batch *batch) {
    return model && (batch || fg_fail(model->encoder.fg, "recommender: the batch is NULL"));
}

static fg_tensor encode(void *state, const fg_batch *batch) {
    if (!has_batch(state, batch)) return fg_absent();
    const NextItem *model = state;
    fg_tensor users = fg_l2_norm(fgi_run_encoder(&model->encoder, batch), COSINE_EPS);
    if (model->options.learn_temperature)
        users = fg_multiply(users, fg_exp(fg_scale(model->log_scale, LOG_SCALE_GAIN)));
    if (!model->options.popularity) return users;
    fg_shape column = fg_shape2(fg_shape_of(users).size[0], 1);
    return fg_concat(
        (fg_tensor[]){users, fg_full(model->encoder.fg, fg_dtype_of(users), column, 1)}, 2, 1);
}

static fg_tensor piece_of(fg_tensor table, int64_t first, int64_t count) {
    return fg_is_absent(table) ? table : fg_slice(table, 0, first, count);
}

// Under fg_inference they are made a piece at a time, so that a large catalogue is held only once.
static fg_tensor item_vectors(void *state) {
    const NextItem *model = state;
    if (!model) return fg_absent();
    const Encoder *e = &model->encoder;
    int64_t items = model->options.items;
    if (items <= PIECE || !fg_in_inference(e->fg)) return vectors_of(model, fg_absent());
    fg_shape shape = fg_shape2(items, model->options.dim + model->options.popularity);
    fg_tensor all = fg_full(e->fg, fg_dtype_of(e->items.table), shape, 0);
    for (int64_t first = 0; first < items; first += PIECE) {
        int64_t count = items - first < PIECE ? items - first : PIECE;
        fg_scope scope = fg_scope_open(e->fg);
        NextItem piece = *model;
        piece.encoder.items.table = piece_of(e->items.table, first, count);
        piece.encoder.biases.table = piece_of(e->biases.table, first, count);
        piece.encoder.item_bags = piece_of(e->item_bags, first, count);
        fg_copy(fg_slice(all, 0, first, count), vectors_of(&piece, fg_absent()));
        fg_scope_close(scope);
    }
    return all;
}

// Cold items are no negatives: the loss would only ever push them down.
static int64_t warm_items(const NextItem *model) {
    return model->options.items - model->encoder.schema.cold_items;
}

static fg_tensor warm_vectors(NextItem *model) {
    fg_tensor all = item_vectors(model);
    return model->encoder.schema.cold_items > 0 ? fg_slice(all, 0, 0, warm_items(model)) : all;
}

static fg_tensor shared_loss(const NextItem *model, fg_tensor users, fg_tensor targets) {
    fg_candidates drawn = fg_draw_candidates(targets, warm_items(model), model->options.negatives);
    fg_tensor positives = vectors_of(model, drawn.positives);
    fg_tensor negatives = vectors_of(model, drawn.negatives);
    return fg_shared_softmax(users, positives, negatives, drawn);
}

static fg_tensor item_loss(NextItem *model, fg_tensor users, const fg_batch *batch) {
    fg_tensor targets = batch->targets;
    fg_sampling sampling = {model->options.negatives, model->options.temperature};
    if (model->options.loss == FG_SAMPLED_SOFTMAX)
        return fg_sampled_softmax(users, warm_vectors(model), targets, sampling);
    users = fg_scale(users, 1 / sampling.temperature);
    if (model->options.loss == FG_SHARED_SOFTMAX) return shared_loss(model, users, targets);
    if (model->options.mask_seen)
        return fg_unseen_softmax(users, warm_vectors(model), targets, batch->items,
                                 batch->positions);
    return fg_softmax_loss(users, warm_vectors(model), targets, fg_absent());
}

static fg_recent recent_in(const NextItem *model, const fg_batch *batch, fg_tensor rows) {
    return fg_recent_items(batch->items, batch->positions, batch->targets, rows,
                           model->options.repeats);
}

// Unless the catalogue is the larger, it is normalised before the rows are looked up.
static fg_tensor repeat_logits(NextItem *model, fg_recent recent, fg_tensor users) {
    users = fg_scale(users, 1 / model->options.temperature);
    if (!model->options.sparse && model->options.items <= fg_count(recent.items))
        return fgi_repeat_logits(model->repeats, recent,
                                 fg_embedding_dots(item_vectors(model), recent.items, users));
    fg_tensor products = fg_multiply(vectors_of(model, recent.items), fg_unsqueeze(users, 1));
    fg_tensor logits = fg_squeeze(fg_sum_along(products, -1), -1);
    return fgi_repeat_logits(model->repeats, recent, logits);
}

static fg_tensor rescore(void *state, const fg_batch *batch, fg_tensor rows, fg_tensor users,
                         fg_tensor scores) {
    NextItem *model = state;
    if (!has_batch(model, batch)) return fg_absent();
    fg_recent recent = recent_in(model, batch, rows);
    return fgi_mix_repeats(recent, repeat_logits(model, recent, users),
                           fg_scale(scores, 1 / model->options.temperature));
}

// The published loss is one op, from before the norms.
static fg_tensor loss(void *state, const fg_batch *batch) {
    NextItem *model = state;
    if (!has_batch(model, batch)) return fg_absent();
    fg_recommender_options o = model->options;
    fg_sampling sampling = {o.negatives, o.temperature};
    bool plain = !o.popularity && !o.learn_temperature && fg_is_absent(model->encoder.item_bags);
    if (o.loss == FG_SAMPLED_SOFTMAX && plain && o.repeats == 0)
        return fg_cosine_softmax(fgi_run_encoder(&model->encoder, batch),
                                 model->encoder.items.table, batch->targets, sampling, COSINE_EPS);
    fg_tensor users = encode(state, batch), of_items = item_loss(model, users, batch);
    if (o.repeats == 0) return of_items;
    fg_recent recent = recent_in(model, batch, fg_absent());
    return fg_add(of_items, fg_cross_entropy(repeat_logits(model, recent, users), recent.choices));
}

fg_model fgi_next_item_model(fg_parameters *set, Encoder encoder) {
    NextItem *model = fg_allocate(encoder.fg, 1, sizeof *model);
    if (!model) return (fg_model){0};
    fg_recommender_options options = encoder.options;
    *model = (NextItem){options, encoder};
    if (options.learn_temperature)
        model->log_scale =
            fg_parameter(set, "log_scale", fg_shape1(1), (fg_init){.no_decay = true});
    if (options.repeats > 0) model->repeats = fgi_repeat_head(set, options.repeats);
    return (fg_model){model, set, loss, encode, item_vectors, options.repeats > 0 ? rescore : NULL};
}
