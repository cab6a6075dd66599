#include "kernels/embedding.h"
#include "stages.h"

enum { TABLE, INDICES };

static int64_t index_count(const fg_node *node) {
    return fg_input_rows(node, INDICES) * fg_input_width(node, INDICES);
}

static void forward(fg_node *node) {
    GatherArgs args = {.table = fg_input(node, TABLE),
                       .y = fg_output(node, 0),
                       .indices = fg_input_indices(node, INDICES),
                       .count = index_count(node),
                       .table_rows = fg_size(node, 'I'),
                       .width = fg_size(node, 'D')};
    fg_run_kernel(node, "gather", &args, sizeof args);
}

static void backward(fg_node *node) {
    fg_scatter_gradient(node, TABLE, fg_cotangent(node, 0), fg_input(node, INDICES).data, NULL,
                        index_count(node), 1);
}

const fg_op fg_op_embedding = {
    .name = "embedding",
    .inputs = {{"table", "I D", FG_WEIGHT},
               {"indices", "...", FG_INDEX, .saved = true, .rule = "each is a row of the table"}},
    .outputs = {{"y", "... D"}},
    .forward = forward,
    .backward = backward,
    .examples = (const char *const[]){"I=6 D=11 ...=3x5 indices=..6", NULL},
};

fg_tensor fg_embedding(fg_tensor table, fg_tensor indices) {
    return fg_apply(&fg_op_embedding, &(fg_call){{table, indices}}).at[0];
}
