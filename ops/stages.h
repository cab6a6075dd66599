// Steps that several ops take. The fused ops are made of the same ones as the plain ops.
#ifndef OPS_STAGES_H
#define OPS_STAGES_H

#include "kernels/matmul.h"
#include "kernels/norm.h"
#include "kernels/pointwise.h"
#include <fusegrad/ops.h>

// For a stage's optional input that an op does not have.
enum { NO_INPUT = -1 };

// Launches the kernel of this name that was built for the node's device and dtype.
void fg_run_kernel(fg_node *node, const char *name, const void *arguments, size_t size);
void fg_run_kernel_in(fg_node *node, fg_dtype dtype, const char *name, const void *arguments,
                      size_t size);

fg_dtype fg_node_wide(const fg_node *node);
bool fg_node_on_cpu(const fg_node *node);

// Whether any input needs a gradient, so that what forward keeps will be read.
bool fg_has_backward(const fg_node *node);

// A matrix of `dtype` from a column on, or from a row on. Absent rows stay absent.
fg_rows fg_columns_from(fg_rows rows, fg_dtype dtype, int64_t column);
fg_rows fg_rows_from(fg_rows rows, fg_dtype dtype, int64_t row);

// How many stretches of rows to sum a weight's gradient over, before those sums are added up.
int64_t fg_row_parts(int64_t rows);

// These do nothing if their destination is absent.
void fg_run_matmul(fg_node *node, MatmulArgs args);
void fg_run_map(fg_node *node, MapArgs args);
void fg_run_column_sums(fg_node *node, fg_dtype dtype, fg_rows x, int64_t rows, int64_t width,
                        fg_rows sums);

// With the node's own draw, so that backward drops what forward did.
void fg_run_dropout(fg_node *node, fg_rows x, fg_rows y, int64_t rows, int64_t width, double rate);

// y [rows, out] = x [rows, in] * weight + bias. `weight` and `bias` are numbers of inputs.
typedef struct {
    fg_rows x;
    int weight, bias;
    int64_t rows, in, out;
    bool weight_transposed; // it is stored as [out, in]
} Projection;

void fg_project(fg_node *node, Projection projection, fg_rows residual, fg_rows y);

// Writes dx, and the gradients of the weight and the bias. Only the weight's needs projection.x.
void fg_project_backward(fg_node *node, Projection projection, fg_rows dy, fg_rows dx);

// Writes dx and d_gate, and the gradients of the inputs `weight` and `bias`.
void fg_norm_backward(fg_node *node, NormBackwardArgs args, int weight, int bias);

// Adds rows of x to the gradient of the input `table`, as the "scatter" kernel describes.
void fg_scatter_gradient(fg_node *node, int table, fg_rows x, const int64_t *indices,
                         const void *weights, int64_t rows, int64_t per_row);

#endif
