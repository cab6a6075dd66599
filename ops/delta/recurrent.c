// The delta rules while decoding: a few tokens for each sequence, and no gradients.
#include "kernels/delta/recurrent.h"
#include "call.h"

// Up to this many tokens a sequence, the recurrence costs less than a chunk does.
enum { MAX_TOKENS = 4 };

static bool takes_sizes(const fg_node *node) {
    int64_t keys = fg_size(node, 'K'), values = fg_size(node, 'V');
    return fgi_on_cpu(node) ||
           (keys % 8 == 0 && keys <= DELTA_RECURRENT_MAX_KEY && values % 4 == 0 &&
            fgi_delta_sequences(node, CU_SEQLENS) * fg_size(node, 'G') * values < INT32_MAX);
}

static void launch(fg_node *node, DeltaRecurrentArgs args) {
    int threads = fg_config_of(fg_node_context(node)).threads;
    if (fgi_on_cpu(node)) {
        args.call = fgi_with_log_decays(node, args.call);
        args.spare_states =
            fg_scratch(node, fg_node_wide(node), threads, fg_size(node, 'K') * fg_size(node, 'V'));
    }
    LAUNCH(node, delta_recurrent, &args);
}

static bool has_few_tokens(const fg_node *node) {
    return takes_sizes(node) && !is_set(node, OUTPUT_INTERMEDIATE_STATES) &&
           fg_input_rows(node, Q) <= MAX_TOKENS * fgi_delta_sequences(node, CU_SEQLENS);
}

static void forward(fg_node *node) {
    launch(node, (DeltaRecurrentArgs){fgi_delta_forward_call(node, 0)});
}

const fg_implementation fgi_delta_recurrent = {"recurrent", has_few_tokens, forward,
                                               .aligned = true};

static void forward_in_pool(fg_node *node) {
    DeltaRecurrentArgs args = {fgi_delta_forward_call(node, 0), fg_input_indices(node, SLOTS),
                               fg_size(node, 'P')};
    args.call.end = args.call.start;
    if (!takes_sizes(node) || (!fgi_on_cpu(node) && !tma_aligned(args.call.end, 0, FG_F32)))
        fg_node_fail(node,
                     "on the GPU, K must be a multiple of 8 up to %d, V a multiple of 4, and the "
                     "pool aligned to 16 bytes",
                     DELTA_RECURRENT_MAX_KEY);
    launch(node, args);
}

const fg_implementation fgi_delta_in_pool = {"recurrent", NULL, forward_in_pool, .aligned = true};
