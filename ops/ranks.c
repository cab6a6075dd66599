#include "kernels/history.h"
#include "kernels/matmul.h"
#include "stages.h"
#include "training.h"

enum { USERS, ITEMS, EVENT_ITEMS, BEGINS, ENDS };

// The scores are wide: in bf16 many would tie, and ties count as misses.
static void forward(fg_node *node) {
    int64_t users = fg_size(node, 'B'), items = fg_size(node, 'I');
    MatmulArgs product = {.a = fg_input(node, USERS),
                          .b = fg_input(node, ITEMS),
                          .b_transposed = true,
                          .c = fg_scratch(node, fg_node_wide(node), users, items),
                          .wide = true,
                          .m = users,
                          .n = items,
                          .k = fg_size(node, 'D')};
    fg_run_kernel(node, "matmul", &product, sizeof product);
    RankArgs args = {.scores = product.c,
                     .event_items = fg_input_indices(node, EVENT_ITEMS),
                     .begins = fg_input_indices(node, BEGINS),
                     .ends = fg_input_indices(node, ENDS),
                     .ranks = fg_output(node, 0).data,
                     .users = users,
                     .items = items,
                     .events = fg_size(node, 'N')};
    fg_run_kernel(node, "ranks", &args, sizeof args);
}

static const fg_op ranks = {
    .name = "ranks",
    .inputs = {{"encodings", "B D"},
               {"item_vectors", "I D"},
               {"event_items", "N", FG_INDEX, .rule = "each is a row of item_vectors"},
               {"begins", "B", FG_INDEX},
               {"ends", "B", FG_INDEX}},
    .outputs = {{"ranks", "B", FG_INDEX}},
    .forward = forward,
};

fg_tensor fg_ranks(fg_tensor users, fg_tensor items, Events events, fg_tensor begins,
                   fg_tensor ends) {
    return fg_apply(&ranks, &(fg_call){{users, items, events.items, begins, ends}}).at[0];
}
