// Holds the backward pass against central finite differences. Needs f64.
#ifndef FUSEGRAD_GRADCHECK_H
#define FUSEGRAD_GRADCHECK_H

#include <fusegrad/op.h>

#ifdef __cplusplus
extern "C" {
#endif

// One tensor to check, and what the check found.
typedef struct {
    const char *name;
    fg_tensor tensor; // a parameter, or from fg_require_grad

    bool passed;
    int64_t checked;          // elements tried
    int64_t kinks;            // of those, where the slope jumps and backward lies within the jump
    int64_t worst;            // the row-major index with the largest error
    double error;             // relative, at `worst`; infinite for a gradient that is not finite
    double analytic, numeric; // backward's value and the differences' there
} fg_probe;

typedef struct {
    double step;          // default 1e-6, times the element's size where that is above 1
    double tolerance;     // relative; default 1e-5
    int64_t max_elements; // of each tensor, spread over it; by default all
} fg_gradcheck_options;

// `function` computes a tensor of any shape from the probes' tensors. It sees the same random
// numbers on every call. The tensors keep their values; their gradients are overwritten.
// Returns whether every probe passed and nothing failed.
bool fg_gradcheck(fg_tensor (*function)(void *user), void *user, fg_probe *probes, int count,
                  fg_gradcheck_options options);

// A probe for each input of a call that is a float.
typedef struct {
    bool passed;
    int count;
    fg_probe probes[FG_MAX_INPUTS];
} fg_op_check;

// Checks all outputs of an op at once, on copies of the call's inputs.
fg_op_check fg_gradcheck_op(const fg_op *op, const fg_call *call, fg_gradcheck_options options);

#ifdef __cplusplus
}
#endif
#endif
