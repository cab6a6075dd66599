#include "kernels/adamw.h"
#include "stages.h"
#include "training.h"

enum { WEIGHTS, GRADIENTS, MEANS, SQUARES, ROUNDED, DECAYS, CLOCK, SQUARED_NORM };
enum { BETA1, BETA2, EPS, WEIGHT_DECAY, MAX_NORM };

static void forward(fg_node *node) {
    AdamwArgs args = {.weights = fg_input(node, WEIGHTS).data,
                      .gradients = fg_input(node, GRADIENTS).data,
                      .means = fg_input(node, MEANS).data,
                      .squares = fg_input(node, SQUARES).data,
                      .rounded = fg_input(node, ROUNDED).data,
                      .decays = fg_input(node, DECAYS).data,
                      .squared_norm = fg_input(node, SQUARED_NORM).data,
                      .clock = fg_input(node, CLOCK).data,
                      .count = fg_size(node, 'N'),
                      .decay_block = FG_PARAMETER_ALIGNMENT,
                      .beta1 = fg_node_option(node, BETA1),
                      .beta2 = fg_node_option(node, BETA2),
                      .eps = fg_node_option(node, EPS),
                      .weight_decay = fg_node_option(node, WEIGHT_DECAY),
                      .max_norm = fg_node_option(node, MAX_NORM)};
    fg_run_kernel(node, "adamw", &args, sizeof args);
}

static const fg_op adamw = {
    .name = "adamw",
    .inputs = {{"weights", "N", FG_WIDE, .updated = true},
               {"gradients", "N", FG_WIDE, .updated = true},
               {"means", "N", FG_WIDE, .updated = true},
               {"squares", "N", FG_WIDE, .updated = true},
               {"rounded", "N", .optional = true, .updated = true},
               {"decays", "B", FG_WIDE},
               {"clock", "C", FG_UNTYPED, .updated = true},
               {"squared_norm", "", FG_WIDE, .optional = true}},
    .options = {{"beta1", FG_FRACTION},
                {"beta2", FG_FRACTION},
                {"eps", FG_POSITIVE},
                {"weight_decay", FG_NUMBER},
                {"max_norm", FG_NUMBER}},
    .forward = forward,
};

void fg_adamw_update(const AdamwState *state, fg_adamw_options options) {
    fg_flat_parameters flat = state->flat;
    fg_scope scope = fg_scope_open(flat.weights.context);
    fg_call call = {
        {flat.weights, flat.gradients, state->means, state->squares, flat.rounded, flat.decays,
         state->clock},
        {options.beta1, options.beta2, options.eps, options.weight_decay, options.max_norm}};
    if (options.max_norm > 0) {
        fg_tensor blocks = fg_reshape(flat.gradients, fg_shape2(-1, FG_PARAMETER_ALIGNMENT));
        call.inputs[SQUARED_NORM] = fg_sum(fg_multiply(blocks, blocks));
    }
    fg_apply(&adamw, &call);
    fg_scope_close(scope);
}
