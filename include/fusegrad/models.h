// Layers, and a next-item recommender made of them.
#ifndef FUSEGRAD_MODELS_H
#define FUSEGRAD_MODELS_H

#include <fusegrad/hstu.h>
#include <fusegrad/parameters.h>

#ifdef __cplusplus
extern "C" {
#endif

// An HSTU block. Its fields may be changed between calls.
typedef struct {
    fg_hstu_projection projection;
    fg_hstu_options attention;
    fg_hstu_gate gate;
} fg_hstu_layer;

typedef struct {
    int dim, max_seq_len; // required
    int heads;            // must divide dim; default 1
    double dropout;
    bool time_bias; // then batches need times
} fg_hstu_layer_options;

// The block as published, with a position bias. Its parameters' names begin with `name`.
fg_hstu_layer fg_make_hstu_layer(fg_parameters *set, const char *name,
                                 fg_hstu_layer_options options);

// x [T, dim] -> [T, dim]
fg_tensor fg_run_hstu_layer(const fg_hstu_layer *layer, fg_tensor x, fg_sequences sequences);

// Windows of users' histories, end to end. Each tensor is i64 [T]; a spare row's target is -1.
typedef struct {
    fg_tensor items, positions; // a position counts from the start of its window
    fg_tensor targets;          // the item that came next
    fg_sequences sequences;     // k_time is an event's own time, and q_time the next event's
} fg_batch;

// What the trainer needs of a model. Each function gets `state`. `loss` is captured as a graph, so
// it may not read or write host data.
typedef struct {
    void *state;
    fg_parameters *parameters;
    fg_tensor (*loss)(void *state, const fg_batch *batch); // a scalar

    // For evaluation: item i's score after row t is encode(batch)[t] . item_vectors()[i].
    fg_tensor (*encode)(void *state, const fg_batch *batch); // [T, D]
    fg_tensor (*item_vectors)(void *state);                  // [items, D]
} fg_model;

// The defaults are the published HSTU model's, but for dropout, which there is 0.2.
typedef struct {
    int64_t items; // required
    int dim;       // default 50
    int blocks;    // default 2
    int heads;     // default 1
    int max_len;   // the longest window; default 200
    double dropout;
    bool time_bias;
    int negatives;      // default 128
    double temperature; // default 0.05
} fg_recommender_options;

// Item and position vectors, HSTU blocks, and a sampled softmax of cosines. Lasts until fg_close.
fg_model fg_recommender(fg_context *fg, fg_recommender_options options);

#ifdef __cplusplus
}
#endif
#endif
