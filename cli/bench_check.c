// A case is held against the same op in a wider dtype, on the same inputs:
//
//   timed        reference
//   CUDA, bf16   CUDA, f32
//   CUDA, f32    CPU, f64, with both at the CPU's sizes
//   CPU          CPU, f64, without vector extensions if f64 is what is timed
#include "bench.h"
#include <math.h>
#include <stdlib.h>

typedef struct {
    fg_call call;
    fg_outputs outputs;
} Run;

typedef struct {
    double error;
    const char *prefix, *name;
} Worst;

static fg_context *open_reference(fg_context *fg) {
    fg_config timed = fg_config_of(fg);
    if (timed.dtype == FG_BF16) return fg;
    return fg_open((fg_config){.device = "cpu",
                               .dtype = FG_F64,
                               .seed = timed.seed,
                               .threads = timed.threads,
                               .cpu_level = timed.dtype == FG_F64 ? "portable" : NULL});
}

static fg_tensor widened(fg_context *reference, fg_tensor x) {
    if (fg_is_absent(x) || fg_error(x.context)) return x;
    fg_dtype dtype = is_float_tensor(x) ? fg_wide(fg_config_of(reference).dtype) : FG_I64;
    if (x.context == reference) return fg_cast(fg_detach(x), dtype);
    fg_tensor wide = fg_full(reference, dtype, fg_shape_of(x), 0);
    void *values = malloc((size_t)(fg_count(x) + 1) * fg_dtype_size(dtype));
    if (!values) fg_fail(reference, "out of memory on the host");
    if (values && fg_read(x, dtype, values)) fg_write(wide, dtype, values);
    free(values);
    return wide;
}

// Rounds to 8 bits of the largest value. A first product of such inputs is exact in f32, so a ReLU
// after it has the reference's slope everywhere; one sign in millions would outweigh all rounding.
static void coarsen(fg_tensor x) {
    int64_t count = fg_count(x);
    float *values = fg_allocate(x.context, (size_t)count, sizeof *values), largest = 0;
    if (!values || !fg_read(x, FG_F32, values)) return;
    for (int64_t i = 0; i < count; i++) largest = fmaxf(largest, fabsf(values[i]));
    float step = largest > 0 ? ldexpf(1, ilogbf(largest) - 7) : 1;
    for (int64_t i = 0; i < count; i++) values[i] = step * rintf(values[i] / step);
    fg_write(x, FG_F32, values);
}

static Run run_forward(fg_context *fg, const fg_op *op, fg_call call) {
    for (fg_tensor *x = call.inputs; x < call.inputs + FG_MAX_INPUTS; x++)
        if (is_float_tensor(*x)) *x = fg_require_grad(*x);
    fg_set_random_state(fg, 0);
    return (Run){call, fg_apply(op, &call)};
}

// Infinite if either is not finite.
static double relative_error(fg_tensor got, fg_tensor wanted) {
    fg_scope scope = fg_scope_open(wanted.context);
    fg_no_grad(wanted.context);
    double wrong = fg_item(fg_squared_error(widened(wanted.context, got), wanted));
    double size = fg_item(fg_squared_error(fg_scale(wanted, 0), wanted));
    fg_scope_close(scope);
    if (fg_count(wanted) == 0 || wrong == 0) return 0;
    return isfinite(wrong / size) ? sqrt(wrong / size) : INFINITY;
}

static void compare(Worst *worst, const char *prefix, const char *name, fg_tensor got,
                    fg_tensor wanted) {
    double error = relative_error(got, wanted);
    if (error > worst->error) *worst = (Worst){error, prefix, name};
}

static Worst compare_runs(fg_context *fg, fg_context *reference, const fg_op *op, fg_call call) {
    Worst worst = {0};
    Run got = run_forward(fg, op, call);
    fg_outputs cotangents = random_cotangents(op, got.outputs);
    run_backward_from(got.outputs, cotangents);
    if (!fg_synchronize(fg)) return worst;

    for (int i = 0; i < FG_MAX_INPUTS; i++) call.inputs[i] = widened(reference, call.inputs[i]);
    for (int i = 0; i < FG_MAX_OUTPUTS; i++)
        cotangents.at[i] = widened(reference, cotangents.at[i]);
    Run wanted = run_forward(reference, op, call);
    run_backward_from(wanted.outputs, cotangents);

    for (int i = 0; i < FG_MAX_OUTPUTS; i++)
        if (is_float_tensor(got.outputs.at[i]))
            compare(&worst, "", op->outputs[i].name, got.outputs.at[i], wanted.outputs.at[i]);
    for (int i = 0; i < FG_MAX_INPUTS; i++)
        if (is_float_tensor(got.call.inputs[i]))
            compare(&worst, "d.", op->inputs[i].name, fg_grad(got.call.inputs[i]),
                    fg_grad(wanted.call.inputs[i]));
    return worst;
}

double check_case(fg_context *fg, const Case *c) {
    if (fg_error(fg)) return NAN;
    fg_dtype dtype = fg_config_of(fg).dtype;
    double tolerance = dtype == FG_F64 ? 1e-10 : dtype == FG_F32 ? 1e-4 : 2e-2;
    fg_context *reference = open_reference(fg);
    fg_call call = case_call(fg, c, fg_device_of(reference));
    for (int i = 0; i < FG_MAX_INPUTS && dtype == FG_F32; i++)
        if (is_float_tensor(call.inputs[i])) coarsen(call.inputs[i]);
    Worst worst = compare_runs(fg, reference, fg_find_op(c->op), call);
    if (fg_error(reference)) fg_fail(fg, "%s", fg_error(reference));
    if (reference != fg) fg_close(reference);
    if (worst.error > tolerance)
        fg_fail(fg, "%s: %s%s is off by %.2g, where %s allows %g", c->name, worst.prefix,
                worst.name, worst.error, fg_dtype_name(dtype), tolerance);
    return worst.error;
}
