// The sequential recommender of Zhai et al. (2024): its settings, and their checks.
#include "encoder.h"
#include "layers/layer.h"
#include <string.h>

// Of blocks * dim * dim. A block has five to eleven times dim * dim weights.
enum { MAX_BLOCKS_DIM_SQUARED = 1 << 28 };

// Enough for a model to serve as well without times as one that never had them.
static const double TIME_DROPOUT = 0.5;

#define AT(member) offsetof(fg_recommender_options, member)

static const fg_setting SETTINGS[] = {
    {"layer", FG_SETTING_ENUM, AT(layer), .choices = fgi_layer_names},
    {"layers", FG_SETTING_TEXT, AT(layers), .flag = "layers", .placeholder = "A,B",
     .help = "kinds of layer to mix, repeated to fill the blocks: kda,attention"},
    {"items", FG_SETTING_INT64, AT(items), .limit = INT32_MAX},
    {"dim", FG_SETTING_COUNT, AT(dim), 50, FG_MAX_DIM, "dim", "the model's width"},
    {"blocks", FG_SETTING_COUNT, AT(blocks), 2, FG_MAX_BLOCKS, "blocks", "its depth"},
    {"heads", FG_SETTING_COUNT, AT(heads), 1, .flag = "heads",
     .help = "must divide dim, into at most 512 (gdn, kda) or 256 (hstu, attention on CUDA)"},
    {"max_len", FG_SETTING_COUNT, AT(max_len), 200, FG_MAX_LEN, "max-len", "events in a window"},
    {"dropout", FG_SETTING_FRACTION, AT(dropout), .flag = "dropout", .help = "its rate"},
    {"time_bias", FG_SETTING_SWITCH, AT(time_bias), .off_flag = "no-time",
     .help = "no time bias, even if the data has times"},
    {"negatives", FG_SETTING_COUNT, AT(negatives), 0, FG_MAX_NEGATIVES, "negatives",
     "by default 128 for each position, or 2048 shared"},
    {"temperature", FG_SETTING_POSITIVE, AT(temperature), 0.05, .flag = "temperature",
     .help = "divides the cosines"},
    {"learn_temperature", FG_SETTING_SWITCH, AT(learn_temperature), .flag = "learn-temperature",
     .help = "that is only where it starts", .off_flag = "no-learn-temperature"},
    {"loss", FG_SETTING_ENUM, AT(loss), .flag = "loss", .help = "which softmax",
     .choices = (const char *const[]){"sampled", "shared", "full", NULL}},
    {"sparse", FG_SETTING_SWITCH, AT(sparse), .flag = "sparse",
     .help = "update only the items that a step meets; needs --loss shared"},
    {"popularity", FG_SETTING_SWITCH, AT(popularity), .flag = "popularity",
     .help = "learn a bias for each item", .off_flag = "no-popularity"},
    {"repeats", FG_SETTING_WHOLE, AT(repeats), 0, FG_MAX_REPEATS, "repeats",
     "the user's latest items to score as repeats, if seen ones are kept"},
    {"mask_seen", FG_SETTING_SWITCH, AT(mask_seen), .flag = "mask-seen",
     .help = "leave seen items out of --loss full, if they are filtered",
     .off_flag = "no-mask-seen"},
    {0},
};

// Shared negatives move every row the same way, so their noise does not average out over a batch,
// and it takes many more.
fg_recommender_options fg_recommender_defaults(fg_recommender_options options) {
    fg_apply_defaults(SETTINGS, &options);
    int listed = 1;
    for (const char *at = options.layers; at && *at; at++) listed += *at == ',';
    if (options.blocks > 0 && options.blocks < listed) options.blocks = listed;
    if (options.negatives == 0) options.negatives = options.loss == FG_SHARED_SOFTMAX ? 2048 : 128;
    return options;
}

static bool check_blocks(fg_context *fg, fg_recommender_options options) {
    bool timed = false;
    for (int i = 0; i < options.blocks; i++) {
        fg_layer_options layer = fgi_block_options(options, i, false);
        if (!fgi_resolve_layer(fg, &layer)) return false;
        timed |= layer.time_bias;
    }
    return timed || !options.time_bias ||
           fg_fail(fg, "recommender: only HSTU layers have a time bias, and there is none");
}

bool fg_check_recommender(fg_context *fg, fg_recommender_options options) {
    options = fg_recommender_defaults(options);
    if (!fg_check_ranges(fg, "recommender", SETTINGS, &options)) return false;
    if (options.items == 0) return fg_fail(fg, "recommender: items is 0, but must be 1 or more");
    if (options.sparse && options.loss != FG_SHARED_SOFTMAX)
        return fg_fail(fg, "recommender: --sparse needs --loss shared, since the other losses read "
                           "every item");
    if (options.mask_seen && options.loss != FG_FULL_SOFTMAX)
        return fg_fail(fg, "recommender: --mask-seen needs --loss full; or pass --no-mask-seen");
    double size = (double)options.blocks * options.dim * options.dim;
    if (size > MAX_BLOCKS_DIM_SQUARED)
        return fg_fail(fg, "recommender: blocks * dim * dim is %.0f, over the limit of %d", size,
                       MAX_BLOCKS_DIM_SQUARED);
    return (!options.layers || fgi_check_layer_names(fg, options.layers)) &&
           check_blocks(fg, options);
}

static fg_model build(fg_parameters *set, void *settings, fg_schema schema) {
    fg_recommender_options *options = settings;
    options->items = schema.items;
    options->max_len = schema.max_len;
    if (!fg_check_recommender(fg_parameters_context(set), *options)) return (fg_model){0};
    Encoder encoder = fgi_encoder(set, fg_recommender_defaults(*options), schema);
    return schema.labels > 0 ? fgi_ranking_model(set, encoder) : fgi_next_item_model(set, encoder);
}

fg_model fg_recommender(fg_context *fg, fg_recommender_options options) {
    if (!fg_check_recommender(fg, options)) return (fg_model){0};
    options = fg_recommender_defaults(options);
    return build(fg_parameters_new(fg), &options,
                 (fg_schema){options.items, NULL, options.max_len});
}

static bool resolve(fg_context *fg, void *settings, fg_train_options *training,
                    const fg_data *data) {
    fg_recommender_options *model = settings;
    *model = fg_recommender_defaults(*model);
    model->items = data ? data->items : 1;
    training->max_len = model->max_len;
    if (model->layers && !strstr(model->layers, "hstu")) model->time_bias = false;
    if (model->time_bias && !training->request_time && training->time_dropout == 0)
        training->time_dropout = TIME_DROPOUT;
    if (model->time_bias && data && !data->event_times)
        return fg_fail(fg, "the model has a time bias, but the data has no times");
    if (training->request_time && !model->time_bias)
        return fg_fail(fg,
                       "--request-time needs an HSTU model's time bias, and excludes --no-time");
    if (!fg_check_recommender(fg, *model)) return false;
    if (training->labels || (data && !training->keep_seen)) model->repeats = 0; // none would show
    if (training->labels || (data && training->keep_seen)) model->mask_seen = false;
    return true;
}

const fg_architecture *fg_recommender_architecture(void) {
    static const fg_architecture architecture = {"recommender", SETTINGS,
                                                 sizeof(fg_recommender_options), build, resolve};
    return &architecture;
}
