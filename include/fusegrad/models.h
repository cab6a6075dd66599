// Layers, and a next-item recommender made of them.
#ifndef FUSEGRAD_MODELS_H
#define FUSEGRAD_MODELS_H

#include <fusegrad/hstu.h>
#include <fusegrad/parameters.h>

#ifdef __cplusplus
extern "C" {
#endif

// Larger models are refused before anything is allocated.
#define FG_MAX_DIM 4096
#define FG_MAX_BLOCKS 256
#define FG_MAX_LEN 65536
#define FG_MAX_NEGATIVES 65536
#define FG_MAX_REPEATS 1024
#define FG_MAX_LABELS 16

// docs/reference/layers.md describes each, and has the limits on their heads.
typedef enum {
    FG_HSTU,            // as published
    FG_HSTU_PRODUCTION, // with norm weights, a projection bias, and SiLU on u only
    FG_LITE_MLA,        // the rest end in a SwiGLU feed-forward
    FG_GATED_DELTA_NET,
    FG_KDA,
    FG_SOFTMAX_ATTENTION,
} fg_layer_kind;

typedef struct {
    fg_layer_kind kind;
    int dim;         // required
    int heads;       // must divide dim; default 1
    int max_seq_len; // required for HSTU and softmax attention, and ignored by the others
    double dropout;
    int hidden;      // the feed-forward's width; default 2 * dim
    bool time_bias;  // HSTU only; then batches need times
    bool non_causal; // not the delta rules: tokens see ahead, so it cannot learn what comes next

    // HSTU only. That bias goes by a token's place, so with it a target's result depends on its
    // own.
    bool no_position_bias;
    int target_room; // then a sequence with targets may be this much longer than max_seq_len
} fg_layer_options;

#define FG_MAX_STATE_TENSORS 4

// What a layer remembers of B sequences between tokens. Each tensor has B as its first axis, and a
// size that never changes; the unused ones are absent. Zeros are the state before any token.
typedef struct {
    fg_tensor at[FG_MAX_STATE_TENSORS];
} fg_layer_state;

// Any function from [T, dim] to [T, dim] over a jagged batch. Kinds may be stacked in any order.
typedef struct {
    fg_tensor (*run)(const void *state, fg_tensor x, fg_sequences sequences);
    const void *state;

    // Optional: what fg_start_layer and fg_step_layer call.
    fg_layer_state (*start)(const void *state, fg_context *fg, int64_t sequences);
    fg_tensor (*step)(const void *state, fg_tensor x, fg_layer_state before, fg_sequences times);

    // Whether `run` honours sequences.num_targets. If not, fg_run_layer refuses them.
    bool takes_targets;
} fg_layer;

// Its parameters' names begin with `name`. It lasts until fg_close. Bad options fail the context.
fg_layer fg_make_layer(fg_parameters *set, const char *name, fg_layer_options options);

// Runs it in a scope of its own.
fg_tensor fg_run_layer(fg_layer layer, fg_tensor x, fg_sequences sequences);

// The state of sequences that have no tokens yet, in the current scope. The layer must be causal.
fg_layer_state fg_start_layer(fg_context *fg, fg_layer layer, int64_t sequences);

// Takes the next token of each sequence, x [B, dim], and updates the state in place. The result is
// that of fg_run_layer under fg_inference. Only a time bias reads `times`: q_time and k_time, [B].
fg_tensor fg_step_layer(fg_layer layer, fg_tensor x, fg_layer_state before, fg_sequences times);

// Windows of users' histories, end to end. Each tensor is i64 [T]; a padding row's target is -1.
typedef struct {
    fg_tensor items, positions; // a position counts from the start of its window
    fg_tensor targets;          // the item that came next
    fg_sequences sequences; // its times are the events' own; see fg_train_options for exceptions

    // i64 [T, width], if the data has them: the bags of the row's own event, and of its user.
    fg_tensor actions, user_features;

    // Under the ranking task a history begins with a row for no event, whose item is its target and
    // whose actions are unknown.
    fg_tensor candidates; // the targets, which the model may see; item 0 in a padding row
    fg_tensor labels;     // wide [T, labels], of the target's event: 0, 1, or -1 for not known
} fg_batch;

// What the trainer needs of a model. Each function gets `state`. `loss` is captured as a graph, so
// it may not read or write host data.
typedef struct {
    void *state;
    fg_parameters *parameters;
    fg_tensor (*loss)(void *state, const fg_batch *batch); // a scalar; see fg_model_loss if NULL

    // For evaluation: item i's score after row t is encode(batch)[t] . item_vectors()[i].
    fg_tensor (*encode)(void *state, const fg_batch *batch); // [T, D]
    fg_tensor (*item_vectors)(void *state);                  // [items, D]

    // Optional, for what no dot product can say. Gets those scores [B, items], in the wide type,
    // for rows [B] of the batch, whose encodings are users [B, D]. Returns the scores to rank by,
    // in the same type, which must not depend on the targets.
    fg_tensor (*rescore)(void *state, const fg_batch *batch, fg_tensor rows, fg_tensor users,
                         fg_tensor scores);

    // For ranking, in place of the three above: [T, labels], for each row's candidate. It gets no
    // `labels` to read. The candidates of a request share a history's rows as its num_targets, up
    // to `max_targets` at a time; if that is 0, each gets a copy of the history.
    fg_tensor (*label_logits)(void *state, const fg_batch *batch);
    int max_targets;
} fg_model;

// The model's own loss. Without one, it is the softmax cross-entropy of all the items' scores, or
// for a batch with labels their binary cross-entropy. Each is a mean over the rows with a target.
fg_tensor fg_model_loss(fg_model model, const fg_batch *batch);

// docs/guide/training.md compares them.
typedef enum {
    FG_SAMPLED_SOFTMAX, // against uniform negatives for each position, as published
    FG_SHARED_SOFTMAX,  // against negatives for the whole batch, with the logQ correction
    FG_FULL_SOFTMAX,    // against all items
} fg_loss_kind;

// The defaults are the published HSTU model's, but for dropout, which there is 0.2.
typedef struct {
    int64_t items; // required
    int dim;       // default 50
    int blocks;    // default 2
    int heads;     // default 1
    int max_len;   // the longest window; default 200
    double dropout;
    bool time_bias;
    int negatives;      // default 128 for each position, or 2048 shared
    double temperature; // default 0.05
    fg_layer_kind layer;
    fg_loss_kind loss;
    bool sparse; // a step updates only the items that it met; needs FG_SHARED_SOFTMAX

    // docs/reference/presets.md describes these three, which the default recipe has.
    bool learn_temperature; // `temperature` is only where it starts
    bool popularity;        // each item has a learned bias
    int repeats; // how many of a user's latest distinct items the repeat head scores, if any

    // Kinds of layer by name, in place of `layer`: "kda,kda,kda,attention". The list repeats to
    // fill `blocks`, which is raised to its length if need be. Only HSTU layers get a time bias.
    const char *layers;

    // The full softmax leaves out the window's earlier items. Their scores are then never learned,
    // so the model must be used with seen items filtered.
    bool mask_seen;
} fg_recommender_options;

// The same options, with the default in place of each 0 that has one.
fg_recommender_options fg_recommender_defaults(fg_recommender_options options);

// Fails unless fg_recommender takes the options on this device. It allocates nothing.
bool fg_check_recommender(fg_context *fg, fg_recommender_options options);

// Item and position vectors, blocks, and a softmax of cosines. Lasts until fg_close. Bad options
// fail the context.
fg_model fg_recommender(fg_context *fg, fg_recommender_options options);

#ifdef __cplusplus
}
#endif
#endif
