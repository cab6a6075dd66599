// A model of your own under the library's trainer: a KDA layer, an HSTU layer, and a full softmax.
#include <fusegrad/fusegrad.h>
#include <stdio.h>

enum { DIM = 32, MAX_LEN = 50 };

typedef struct {
    fg_tensor items;
    fg_layer layers[2];
} Model;

static fg_tensor encode(void *state, const fg_batch *batch) {
    const Model *model = state;
    fg_tensor x = fg_embedding(model->items, batch->items);
    for (int i = 0; i < 2; i++) x = fg_run_layer(model->layers[i], x, batch->sequences);
    return x;
}

static fg_tensor item_vectors(void *state) {
    return ((const Model *)state)->items;
}

static fg_tensor loss(void *state, const fg_batch *batch) {
    fg_tensor logits = fg_linear(encode(state, batch), item_vectors(state), fg_absent());
    return fg_cross_entropy(logits, batch->targets);
}

int main(int argc, char **argv) {
    fg_context *fg = fg_open((fg_config){.device = "auto", .seed = 1});
    const fg_data *data =
        argc > 1 ? fg_data_load(fg, argv[1], (fg_data_options){0}) : fg_data_generate(fg);
    fg_parameters *set = fg_parameters_new(fg);

    Model model;
    model.items = fg_parameter(set, "items", fg_shape2(data ? data->items : 0, DIM),
                               (fg_init){.normal = 0.1});
    model.layers[0] = fg_make_layer(set, "first", (fg_layer_options){FG_KDA, DIM});
    model.layers[1] =
        fg_make_layer(set, "second", (fg_layer_options){FG_HSTU, DIM, .max_seq_len = MAX_LEN});

    fg_train_options options = {.max_len = MAX_LEN, .epochs = 12, .adamw.learning_rate = 0.01};
    fg_trainer *trainer =
        fg_trainer_new((fg_model){&model, set, loss, encode, item_vectors}, data, options);
    while (fg_train_step(trainer)) continue;
    fg_metrics test = fg_trainer_test(trainer);

    const char *error = fg_error(fg);
    if (error)
        fprintf(stderr, "%s\n", error);
    else
        printf("HR@10 %.3f\n", test.hr);
    fg_close(fg);
    return error ? 1 : 0;
}
