#include "kernels/embedding.h"
#include "stages.h"

enum { TABLE, INDICES, TOUCHED };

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

static void sparse_forward(fg_node *node) {
    int64_t rows = fg_size(node, 'I');
    fg_derive_size(node, 'W', 1 + 2 * rows, "1 + 2 I");
    forward(node);
    if (!fg_needs_gradient(node, TABLE) || fg_error(fg_node_context(node))) return;
    TouchArgs args = {touched_in(fg_input(node, TOUCHED).data, rows), fg_input(node, INDICES).data,
                      index_count(node), rows};
    fg_run_kernel(node, "touch", &args, sizeof args);
}

static const fg_op sparse_embedding = {
    .name = "sparse_embedding",
    .inputs = {{"table", "I D", FG_WEIGHT},
               {"indices", "...", FG_INDEX, .saved = true, .rule = "each is a row of the table"},
               {"touched", "W", FG_INDEX, .updated = true}},
    .outputs = {{"y", "... D"}},
    .forward = sparse_forward,
    .backward = backward,
};

fg_tensor fg_sparse_embedding(fg_sparse_table table, fg_tensor indices) {
    return fg_apply(&sparse_embedding, &(fg_call){{table.table, indices, table.touched}}).at[0];
}
