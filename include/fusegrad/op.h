// Defining an op. The built-in ops use this interface, primitives.h and kernels of their own.
#ifndef FUSEGRAD_OP_H
#define FUSEGRAD_OP_H

#include <fusegrad/kernel.h>
#include <fusegrad/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FG_MAX_INPUTS 16
#define FG_MAX_OUTPUTS 8
#define FG_MAX_OPTIONS 16
#define FG_MAX_KEPT 8

// An op computes in one type: that of its first activation or weight.
typedef enum {
    FG_ACTIVATION, // the op's type, and so is its gradient
    FG_WEIGHT,     // the op's type, with a gradient in the wide type
    FG_WIDE,       // the wide type: f32 beside bf16 and f16
    FG_INDEX,      // i64, dense, no gradient
    FG_UNTYPED,    // any type: the op checks it
    FG_MAYBE_WIDE, // the op's type or the wide one, and so is its gradient
} fg_role;

// An input or an output. `shape` is a pattern such as "T H A" or "... D": a capital letter is a
// size, "..." is any leading axes, and each must agree wherever it appears. "" is a scalar, and "*"
// is any shape at all, which the op checks itself.
// Kernels see a matrix. Its rows are the leading axes ("...", or else the first of two or more);
// under a bare "..." or "*" they are all axes but the last.
typedef struct {
    const char *name, *shape;
    fg_role role;
    bool optional;
    bool saved;       // backward reads its values
    bool dense;       // kernels get this input, and its gradient, without gaps between its rows
    bool updated;     // the op writes to this input in place
    const char *rule; // for an index: what its values must obey, quoted when one does not
    struct {
        int option;
        const char *shape;
    } when; // the pattern in a call that sets this flag, if that has another
} fg_port;

typedef enum {
    FG_NUMBER,   // finite
    FG_POSITIVE, // above 0
    FG_FRACTION, // at least 0, below 1
    FG_WHOLE,    // 0, 1, 2, ... below 2^31
    FG_SIZE,     // 1, 2, 3, ... below 2^31
    FG_FLAG,     // 0 or 1; in text, false or true
    FG_INTEGER,  // ..., -1, 0, 1, ... within 32 bits
} fg_option_kind;

// A number that a call passes by value; fg_apply refuses one that is not of its kind.
typedef struct {
    const char *name;
    fg_option_kind kind;
    double fallback;   // for callers that go by name and leave it out
    bool required;     // such callers may not leave it out
    const char *alias; // another name that they may use
} fg_option;

// Inputs, options and outputs stand in the descriptor's order.
typedef struct {
    fg_tensor inputs[FG_MAX_INPUTS];
    double options[FG_MAX_OPTIONS];
} fg_call;

// An optional output that was not made is absent. After an error, every one is a failed tensor.
typedef struct {
    fg_tensor at[FG_MAX_OUTPUTS];
} fg_outputs;

// One application of an op.
typedef struct fg_node fg_node;

// One way to compute an op. The node records which one ran forward, and runs that one's backward.
typedef struct {
    const char *name;
    bool (*supports)(const fg_node *node); // by device, dtype, sizes and options; NULL for any call
    void (*forward)(fg_node *node);
    void (*backward)(fg_node *node); // if NULL, calls that need a gradient go to a later one

    // Where a row is a multiple of 16 bytes, it starts at one: in inputs, cotangents and gradients.
    // A tensor that does not is copied, so a result never depends on where its inputs lie.
    bool aligned;
} fg_implementation;

// The descriptor: all that the tape, the gradient checker and the command line know of an op.
// It must outlive the contexts that use it.
typedef struct {
    const char *name;
    fg_port inputs[FG_MAX_INPUTS], outputs[FG_MAX_OUTPUTS];
    fg_option options[FG_MAX_OPTIONS];
    void (*forward)(fg_node *node);
    void (*backward)(fg_node *node);            // NULL if no gradient flows through the op
    fg_outputs (*compose)(const fg_call *call); // instead of both, for an op made of other ops
    const char *const *examples;                // for fg_example; ends with NULL

    // Instead of forward and backward: the first that supports a call runs it. Ends with NULL.
    const fg_implementation *const *implementations;

    // Optional, and runs before either: checks what the patterns cannot say, and derives sizes.
    bool (*check)(fg_node *node);

    int variant; // tells apart the ops that share a forward; see fg_node_variant
} fg_op;

// Checks the call against the descriptor, runs forward, and records a node if a gradient is needed.
fg_outputs fg_apply(const fg_op *op, const fg_call *call);

// Calls by name.

// A call with no inputs yet, and each option at its fallback (a required one at NaN).
fg_call fg_default_call(const fg_op *op);

// Parses `text` into the option of this name or alias. Fails if there is none, or on a bad value.
bool fg_set_option(fg_context *fg, const fg_op *op, fg_call *call, const char *name,
                   const char *text);

// The place of the input of this name, or -1.
int fg_find_input(const fg_op *op, const char *name);

// Whether gradients flow through the op: it has a backward pass, or is composed of other ops.
bool fg_is_differentiable(const fg_op *op);

// The dtype for a port of this role, in an op that computes in `op_dtype`; the wider of two.
fg_dtype fg_role_dtype(fg_role role, fg_dtype op_dtype);

// Makes a call from words such as "T=5 D=3 eps=1e-6 bias offsets=0,2,5 ids=..7": sizes, options,
// optional inputs to include, and integer inputs, listed or drawn from below a limit. Floats are
// normal, or with "g=-2:0" uniform, and require gradients; "...=2x3" gives the leading axes,
// and the shape of each "*" that has none of its own, as in "b.shape=2x1". A large input's floats
// repeat after about a million.
fg_call fg_example(fg_context *fg, const fg_op *op, const char *words);

// Normal numbers of x's shape and dtype, drawn in the same way: a cotangent for an example.
fg_tensor fg_example_like(fg_tensor x);

// Inside forward and backward. After an error these return NULL addresses and fg_launch does
// nothing, so an op needs no error handling of its own.

// The node's context, the type it computes in, and its call; `option` and `input` are places in the
// descriptor.
fg_context *fg_node_context(const fg_node *node);
fg_dtype fg_node_dtype(const fg_node *node);
fg_dtype fg_node_wide(const fg_node *node); // fg_wide of that type
double fg_node_option(const fg_node *node, int option);
int fg_node_variant(const fg_node *node);
bool fg_has_input(const fg_node *node, int input);

// Fails with the op's name in front of the message. Returns false.
bool fg_node_fail(fg_node *node, const char *format, ...) __attribute__((format(printf, 2, 3)));

// The size that a letter stands for; 0 if only absent inputs have it.
int64_t fg_size(const fg_node *node, char letter);

// Sets a size that follows from others by `formula`; fails if an input disagrees.
bool fg_derive_size(fg_node *node, char letter, int64_t size, const char *formula);

// Sets the shape of an output whose pattern is "*". Forward must, before it asks for the output.
void fg_derive_shape(fg_node *node, int output, fg_shape shape);
fg_shape fg_output_shape(const fg_node *node, int output);

// An input's shape and dtype, and the matrix that kernels see for it.
fg_shape fg_input_shape(const fg_node *node, int input);
fg_dtype fg_input_dtype(const fg_node *node, int input);
int64_t fg_input_rows(const fg_node *node, int input);
int64_t fg_input_width(const fg_node *node, int input);

// Values. In backward, only those of saved ports. Forward's first call allocates an output.
fg_rows fg_input(fg_node *node, int input);
fg_index_list fg_input_indices(fg_node *node, int input);
fg_rows fg_output(fg_node *node, int output);

// Uninitialised dense memory, until this forward or backward returns.
fg_rows fg_scratch(fg_node *node, fg_dtype dtype, int64_t rows, int64_t width);

// The same, but kept for backward: forward's first call allocates `slot`, and later ones return it.
// Asking for a slot that forward did not keep, or kept in another size or dtype, is an error. Slots
// count from 0, and there are FG_MAX_KEPT.
fg_rows fg_kept(fg_node *node, int slot, fg_dtype dtype, int64_t rows, int64_t width);

// In backward: frees a slot that no later kernel reads, so that a gradient may take its memory.
void fg_release_kept(fg_node *node, int slot);

// The node's own random numbers, the same in backward as in forward.
fg_draw fg_node_draw(fg_node *node);

// Whether an input needs a gradient. Forward may ask too, to save no more than it must.
bool fg_needs_gradient(const fg_node *node, int input);

// Whether any input does, so that backward may run and read what forward keeps.
bool fg_has_backward(const fg_node *node);

// The gradient arriving at an output, to be read only; zeros if none did.
fg_rows fg_cotangent(fg_node *node, int output);

// Where an input's gradient goes. The caller must write every element, obeying `add`.
fg_rows fg_gradient(fg_node *node, int input);

// As fg_gradient, but always to be added to, for kernels that scatter.
fg_rows fg_gradient_sum(fg_node *node, int input);

// A weight that has no master copy, such as PyTorch's, ends with its gradient rounded to the op's
// type. A kernel that writes all of it at once may ask for it in that type, which spares a pass.
bool fg_takes_narrow_gradient(const fg_node *node, int weight);
fg_rows fg_narrow_gradient(fg_node *node, int weight);

// Gives an output's cotangent to an input of the same shape, without a copy where possible.
void fg_pass_gradient(fg_node *node, int output, int input);

#ifdef __cplusplus
}
#endif
#endif
