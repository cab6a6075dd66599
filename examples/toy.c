#include "toy.h"
#include <stdio.h>

enum { DIM = 48, BATCH = 32, TEST_BATCHES = 20 };

typedef struct {
    fg_context *fg;
    Toy toy;
    fg_tensor table, readout;
    fg_layer layer;
    fg_sequences sequences;
    int64_t *tokens, *targets; // the latest batch
} Model;

int64_t random_below(int64_t limit) {
    static uint64_t block;
    return fg_philox(1, 0, block++).word[0] % limit;
}

static fg_tensor logits_of_new_batch(const Model *m) {
    int64_t rows = BATCH * m->toy.length;
    for (int64_t row = 0; row < rows; row += m->toy.length)
        m->toy.make_sequence(m->tokens + row, m->targets + row);
    fg_tensor x = fg_embedding(m->table, fg_integers(m->fg, fg_shape1(rows), m->tokens));
    x = fg_rms_norm(fg_run_layer(m->layer, x, m->sequences), fg_absent(), 1e-6);
    return fg_linear(x, m->readout, fg_absent());
}

static double accuracy(const Model *m) {
    int64_t rows = BATCH * m->toy.length, asked = 0, right = 0;
    float *logits = fg_allocate(m->fg, (size_t)(rows * m->toy.tokens), sizeof *logits);
    fg_inference(m->fg);
    for (int batch = 0; batch < TEST_BATCHES && fg_read(logits_of_new_batch(m), FG_F32, logits);
         batch++)
        for (int64_t row = 0; row < rows; row++) {
            const float *scores = logits + row * m->toy.tokens;
            int best = 0;
            for (int token = 1; token < m->toy.tokens; token++)
                best = scores[token] > scores[best] ? token : best;
            asked += m->targets[row] >= 0;
            right += m->targets[row] == best;
        }
    return (double)right / (double)asked;
}

static void train(const Model *m, fg_optimizer *optimizer) {
    for (int step = 0; step < m->toy.steps && !fg_error(m->fg); step++) {
        fg_scope scope = fg_scope_open(m->fg);
        fg_tensor logits = logits_of_new_batch(m);
        fg_backward(fg_cross_entropy(
            logits, fg_integers(m->fg, fg_shape1(BATCH * m->toy.length), m->targets)));
        fg_set_learning_rate(optimizer, 0.01 * (m->toy.steps - step) / m->toy.steps);
        fg_optimizer_step(optimizer);
        fg_scope_close(scope);
    }
}

bool train_toy(Toy toy, const char *name, fg_layer_options layer) {
    fg_context *fg = fg_open((fg_config){.device = "auto", .seed = 1});
    fg_parameters *set = fg_parameters_new(fg);
    int64_t offsets[BATCH + 1];
    for (int64_t n = 0; n <= BATCH; n++) offsets[n] = n * toy.length;
    layer.dim = DIM;
    Model model = {fg, toy, .sequences.offsets = fg_offsets(fg, BATCH, offsets)};
    model.table = fg_parameter(set, "table", fg_shape2(toy.tokens, DIM), (fg_init){.normal = 0.3});
    model.readout =
        fg_parameter(set, "readout", fg_shape2(toy.tokens, DIM), (fg_init){.normal = 0.05});
    model.layer = fg_make_layer(set, "layer", layer);
    model.tokens = fg_allocate(fg, (size_t)offsets[BATCH], sizeof *model.tokens);
    model.targets = fg_allocate(fg, (size_t)offsets[BATCH], sizeof *model.targets);
    train(&model, fg_adamw(set, (fg_adamw_options){.max_norm = 1}));
    double score = fg_error(fg) ? 0 : accuracy(&model);

    bool trained = !fg_error(fg);
    if (trained)
        printf("%-9s accuracy %.3f\n", name, score);
    else
        fprintf(stderr, "%s\n", fg_error(fg));
    fg_close(fg);
    return trained;
}
