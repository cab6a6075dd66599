// From a node's ports to a reference's matrices.
#include "kernels/kernel.h"
#include "reference.h"
#include <string.h>

bool fgi_wants_reference(const fg_node *node) {
    return fg_config_of(fg_node_context(node)).reference;
}

typedef struct {
    void (*pass)(const void *call);
    max_align_t call[96];
} Launch;

static void run(const void *arguments, fg_queue *queue __attribute__((unused))) {
    const Launch *launch = arguments;
    launch->pass(launch->call);
}

void fgi_run_reference(fg_node *node, void (*pass)(const void *call), const void *call,
                       size_t size) {
    Launch launch = {pass};
    if (fg_node_dtype(node) != FG_F64)
        fg_node_fail(node, "its reference computes in f64, not %s",
                     fg_dtype_name(fg_node_dtype(node)));
    else if (size > sizeof launch.call)
        fg_node_fail(node, "its reference's arguments are too large");
    else
        memcpy(launch.call, call, size);
    fg_launch(fg_node_context(node), (fg_kernel){"reference", run, "reference"}, &launch,
              sizeof launch);
}

static Matrix as_matrix(fg_rows given, int64_t rows, int64_t columns) {
    return (Matrix){given.data, rows, columns, given.stride, 1};
}

static void zero(const void *matrix) {
    fgi_set_all(*(const Matrix *)matrix, 0);
}

static Matrix zeroed(fg_node *node, Matrix m) {
    fgi_run_reference(node, zero, &m, sizeof m);
    return m;
}

Matrix fgi_bind_scratch(fg_node *node, int64_t rows, int64_t columns) {
    return zeroed(node, as_matrix(fg_scratch(node, FG_F64, rows, columns), rows, columns));
}

Matrix fgi_bind_input(fg_node *node, Side side, int input) {
    int64_t rows = fg_input_rows(node, input), columns = fg_input_width(node, input);
    if (!fg_has_input(node, input)) return (Matrix){0};
    if (side != ADJOINTS) return as_matrix(fg_input(node, input), rows, columns);
    if (!fg_needs_gradient(node, input)) return fgi_bind_scratch(node, rows, columns);
    return as_matrix(fg_gradient_sum(node, input), rows, columns);
}

Matrix fgi_bind_unsaved(fg_node *node, Side side, int input) {
    return side == SAVED ? (Matrix){0} : fgi_bind_input(node, side, input);
}

Matrix fgi_bind_output(fg_node *node, Side side, int output, int64_t rows, int64_t columns) {
    if (side == SAVED) return (Matrix){0};
    if (side == ADJOINTS) return as_matrix(fg_cotangent(node, output), rows, columns);
    return zeroed(node, as_matrix(fg_output(node, output), rows, columns));
}

Matrix fgi_bind_saved_output(fg_node *node, Side side, int output, int64_t rows, int64_t columns) {
    if (side == SAVED) return as_matrix(fg_output(node, output), rows, columns);
    return fgi_bind_output(node, side, output, rows, columns);
}

Matrix fgi_bind_kept(fg_node *node, Side side, int slot, int64_t rows, int64_t columns) {
    if (side == ADJOINTS) return fgi_bind_scratch(node, rows, columns);
    Matrix kept = as_matrix(fg_kept(node, slot, FG_F64, rows, columns), rows, columns);
    return side == VALUES ? zeroed(node, kept) : kept;
}

Batch fgi_bind_batch(fg_node *node, int offsets, int64_t rows) {
    int64_t count = fg_has_input(node, offsets) ? fg_input_width(node, offsets) - 1
                                                : fg_input_shape(node, 0).size[0];
    return (Batch){fg_input_indices(node, offsets), count, rows, rows};
}

Sequence fgi_sequence(Batch batch, int64_t n) {
    const int64_t *offsets = batch.offsets.data;
    if (!offsets)
        return (Sequence){n * (batch.rows / batch.count), (n + 1) * (batch.rows / batch.count)};
    bool valid = index_within(batch.offsets, n, 0, n == 0 ? 0 : batch.rows) &&
                 index_within(batch.offsets, n + 1, offsets[n],
                              smaller(offsets[n] + batch.longest, batch.rows));
    return valid ? (Sequence){offsets[n], offsets[n + 1]} : (Sequence){0};
}
