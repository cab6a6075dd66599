// The plain ops. The floats of one call share a dtype, and integers are i64.
// In shapes, "..." stands for any leading axes. A negative axis counts from the end.
#ifndef FUSEGRAD_OPS_H
#define FUSEGRAD_OPS_H

#include <fusegrad/op.h>
#include <fusegrad/parameters.h>

#ifdef __cplusplus
extern "C" {
#endif

// The descriptors of the built-in ops, but for fg_cast, fg_sparse_embedding, fg_draw_candidates,
// fg_embedding_dots, fg_take, fg_recent_items and fg_put_recent. NULL past the last one, and for an
// unknown name.
const fg_op *fg_op_at(int index);
const fg_op *fg_find_op(const char *name);

// Entry by entry. Shapes broadcast as in NumPy: they are aligned at their last axes, and an axis
// that is missing or of size 1 repeats. As from every op, the result is a new tensor in the current
// scope, or after an error a failed one.
fg_tensor fg_add(fg_tensor a, fg_tensor b);
fg_tensor fg_subtract(fg_tensor a, fg_tensor b);
fg_tensor fg_multiply(fg_tensor a, fg_tensor b);
fg_tensor fg_divide(fg_tensor a, fg_tensor b);
fg_tensor fg_power(fg_tensor a, fg_tensor b);
fg_tensor fg_scale(fg_tensor x, double factor);
fg_tensor fg_exp(fg_tensor x);
fg_tensor fg_log(fg_tensor x);
fg_tensor fg_sqrt(fg_tensor x);
fg_tensor fg_tanh(fg_tensor x);
fg_tensor fg_gelu(fg_tensor x); // the exact one, by the normal distribution
fg_tensor fg_silu(fg_tensor x);
fg_tensor fg_relu(fg_tensor x); // its slope at 0 is 0
fg_tensor fg_sigmoid(fg_tensor x);
fg_tensor fg_softplus(fg_tensor x);

// Masks: 1 where the comparison holds and 0 elsewhere, in a's dtype. No gradient flows through
// them.
fg_tensor fg_less(fg_tensor a, fg_tensor b);
fg_tensor fg_less_equal(fg_tensor a, fg_tensor b);
fg_tensor fg_greater(fg_tensor a, fg_tensor b);
fg_tensor fg_greater_equal(fg_tensor a, fg_tensor b);
fg_tensor fg_equal(fg_tensor a, fg_tensor b);
fg_tensor fg_not_equal(fg_tensor a, fg_tensor b);

// a where the mask is not 0, and b elsewhere, whatever the other holds there. All three broadcast.
fg_tensor fg_where(fg_tensor mask, fg_tensor a, fg_tensor b);

// The lower or upper triangle of each matrix of x [..., M, N], with zeros for the rest. Diagonal 0
// is the main one, 1 is above it, and -1 below. The lower triangle of ones is the causal mask.
fg_tensor fg_tril(fg_tensor x, int diagonal);
fg_tensor fg_triu(fg_tensor x, int diagonal);

// Zeroes a share `rate` of x, and divides the rest by 1 - rate. At rate 0, or under fg_inference,
// returns x itself.
fg_tensor fg_dropout(fg_tensor x, double rate);

// x [..., D], weight [O, D], optional bias [O] -> [..., O]
fg_tensor fg_linear(fg_tensor x, fg_tensor weight, fg_tensor bias);

// a [..., K], b [K, N] -> [..., N]; or in batches, a [..., M, K], b [..., K, N] -> [..., M, N],
// where the leading axes broadcast.
fg_tensor fg_matmul(fg_tensor a, fg_tensor b);

typedef struct {
    bool upper;         // the triangle of a that is read; by default the lower
    bool unit_diagonal; // takes the diagonal for ones, and does not read it
} fg_triangle;

// The x for which a x = b: a [..., N, N], b [..., N, R] -> [..., N, R]. Leading axes broadcast.
fg_tensor fg_solve_triangular(fg_tensor a, fg_tensor b, fg_triangle triangle);

// Along one axis, which stays in the result with size 1, so that it broadcasts against x. The mean
// of an empty axis is 0, and its maximum an error. NaN counts as the largest value.
fg_tensor fg_sum_along(fg_tensor x, int axis);
fg_tensor fg_mean_along(fg_tensor x, int axis);
fg_tensor fg_max_along(fg_tensor x, int axis);    // equal maxima share the gradient evenly
fg_tensor fg_argmax_along(fg_tensor x, int axis); // i64: the first of them

// Along one axis, with results of x's shape.
fg_tensor fg_cumsum(fg_tensor x, int axis);
fg_tensor fg_softmax(fg_tensor x, int axis);
fg_tensor fg_log_softmax(fg_tensor x, int axis);

// Over the last axis of x [..., D], with optional weight and bias [D].
// eps is added under the root, and must be above 0.
fg_tensor fg_layer_norm(fg_tensor x, fg_tensor weight, fg_tensor bias, double eps);
fg_tensor fg_rms_norm(fg_tensor x, fg_tensor weight, double eps);
fg_tensor fg_l2_norm(fg_tensor x, double eps);

// table [I, D], indices [...] from 0 to I - 1 -> [..., D]
fg_tensor fg_embedding(fg_tensor table, fg_tensor indices);

// The same, and unless gradients are off it notes the rows, for the optimizer's next step.
fg_tensor fg_sparse_embedding(fg_sparse_table table, fg_tensor indices);

// Sums of rows: table [I, D], indices [..., W] -> [..., D]
fg_tensor fg_embedding_bag(fg_tensor table, fg_tensor indices);

// y[t, k] = x[t] . table[indices[t, k]], for table [I, D], i64 indices [T, K] and x [T, D]. On the
// CPU, the rows are read where they lie, and nothing of shape [T, K, D] is made.
fg_tensor fg_embedding_dots(fg_tensor table, fg_tensor indices, fg_tensor x);

// As fg_embedding, for integers: table i64 [I, W], indices [...] -> i64 [..., W]
fg_tensor fg_take(fg_tensor table, fg_tensor indices);

typedef struct {
    fg_tensor items, positions; // [I, D] and [P, D]
    fg_tensor touched;          // optional: that of the fg_sparse_table that `items` belongs to
    double scale;               // default 1
    double dropout;
} fg_input_tables;

// dropout(scale * items[indices] + tables.positions[positions]) as one node: [...] -> [..., D]
fg_tensor fg_input_embedding(fg_input_tables tables, fg_tensor indices, fg_tensor positions);

// Mixes each row of x [T, C] with the W - 1 before it in its sequence, channel by channel; the last
// row of weight [W, C] is for the row itself. Rows after the last of offsets [B + 1] get zeros.
fg_tensor fg_causal_conv(fg_tensor x, fg_tensor weight, fg_tensor offsets);

// These three make copies. Axis i of a permutation is x's axes[i], and `count` is x's rank.
fg_tensor fg_permute(fg_tensor x, const int *axes, int count);
fg_tensor fg_transpose(fg_tensor x, int axis, int other_axis);
fg_tensor fg_expand(fg_tensor x, fg_shape shape); // broadcasts x to the shape

// Cuts x along an axis into `count` views, whose `sizes` there must add up to x's.
void fg_split(fg_tensor x, int axis, const int64_t *sizes, int count, fg_tensor *parts);

// Joins tensors whose shapes differ only along the axis. With no parts, the result is absent.
fg_tensor fg_concat(const fg_tensor *parts, int count, int axis);

// Sums and losses are scalars of the wide type. The mean of nothing is 0.

fg_tensor fg_sum(fg_tensor x);
fg_tensor fg_mean(fg_tensor x);

// The mean of (x - target)^2.
fg_tensor fg_squared_error(fg_tensor x, fg_tensor target);

// The mean cross-entropy of sigmoid(logits) against targets from 0 to 1, of the same shape.
fg_tensor fg_binary_cross_entropy(fg_tensor logits, fg_tensor targets);

// Softmax cross-entropy of logits [..., C] against targets [...], averaged over the targets that
// are not -1. A row whose target is -1 gets a zero gradient.
fg_tensor fg_cross_entropy(fg_tensor logits, fg_tensor targets);

// As fg_cross_entropy over the logits x [..., D] . table [I, D] + bias [I], which are never all in
// memory at once. The bias is optional, and wide.
fg_tensor fg_softmax_loss(fg_tensor x, fg_tensor table, fg_tensor targets, fg_tensor bias);

// The same for x [T, D], but a row's softmax leaves out the items that its window has had: those of
// items [T] at the row, and at the positions[t] rows before it. Its target always counts.
fg_tensor fg_unseen_softmax(fg_tensor x, fg_tensor table, fg_tensor targets, fg_tensor items,
                            fg_tensor positions);

typedef struct {
    int negatives;      // for each row; default 128
    double temperature; // divides the scores; default 1
} fg_sampling;

// As fg_cross_entropy over the scores x [..., D] . table [I, D], but against negatives drawn
// uniformly for each row, less any that equal its target.
fg_tensor fg_sampled_softmax(fg_tensor x, fg_tensor table, fg_tensor targets, fg_sampling sampling);

// The same over cosines: as if x and the table had first gone through fg_l2_norm with this eps.
fg_tensor fg_cosine_softmax(fg_tensor x, fg_tensor table, fg_tensor targets, fg_sampling sampling,
                            double eps);

// The items that a batch's rows choose among. Look up the positives' and the negatives' vectors.
typedef struct {
    fg_tensor targets;   // [...], as given
    fg_tensor positives; // [...]: the targets, with item 0 for -1
    fg_tensor negatives; // [N], for all rows alike
    fg_tensor bias;      // [N], wide: the logQ correction, which is added to the negatives' logits
} fg_candidates;

// Draws negatives from 0 to items - 1: about half uniformly, and half from the targets.
fg_candidates fg_draw_candidates(fg_tensor targets, int64_t items, int negatives);

// An estimate of fg_softmax_loss over all items, from x [..., D], the positives' vectors [..., D]
// and the negatives' [N, D]. A negative that is a row's target is left out of that row.
fg_tensor fg_shared_softmax(fg_tensor x, fg_tensor positive_vectors, fg_tensor negative_vectors,
                            fg_candidates candidates);

// The distinct items that a row's window has had so far, the latest first, in K slots.
typedef struct {
    fg_tensor items, counts; // i64 [B, K]; both are 0 in a slot that is left over
    fg_tensor choices;       // i64 [B]: the slot of the row's target, K for none, or -1 for -1
} fg_recent;

// items, positions and targets are i64 [T], and row t's window begins positions[t] rows before it.
// The optional rows [B] chooses among them; by default B is T.
fg_recent fg_recent_items(fg_tensor items, fg_tensor positions, fg_tensor targets, fg_tensor rows,
                          int slots);

// Writes values [B, K] over those items' scores [B, I], in place. Both are wide. No gradient flows.
void fg_put_recent(fg_tensor scores, fg_recent recent, fg_tensor values);

#ifdef __cplusplus
}
#endif
#endif
