// The gradient checker. It reduces a function's outputs y to the number sum(y * r), for fixed
// random r, and holds backward's gradient of that number against its finite differences.
#include "context.h"
#include <float.h>
#include <fusegrad/gradcheck.h>
#include <fusegrad/tape.h>
#include <math.h>
#include <stdlib.h>

typedef struct {
    fg_context *fg;
    fg_outputs (*function)(void *user);
    void *user;
    fg_gradcheck_options options;
    uint64_t random_state;
    fg_tensor cotangents[FG_MAX_OUTPUTS]; // r; absent for outputs that carry no gradient
    double value, magnitude;              // sum(y * r) and sum(|y * r|), before any nudge
} Checker;

// A host copy, for free(); NULL on failure.
static double *values_of(fg_tensor x) {
    double *values = fg_host_allocate(x.context, (size_t)fg_count(x), sizeof *values);
    if (values && fg_read(x, FG_F64, values)) return values;
    free(values);
    return NULL;
}

static fg_outputs call(const Checker *c) {
    fg_set_random_state(c->fg, c->random_state);
    return c->function(c->user);
}

static double project(const Checker *c, double *magnitude) {
    fg_scope scope = fg_scope_open(c->fg);
    fg_no_grad(c->fg);
    fg_outputs outputs = call(c);
    long double sum = 0;
    for (int k = 0; k < FG_MAX_OUTPUTS; k++) {
        int64_t count = fg_count(c->cotangents[k]);
        if (count == 0) continue;
        if (fg_count(outputs.at[k]) != count) fg_fail(c->fg, "gradcheck: an output changed shape");
        double *y = values_of(outputs.at[k]), *r = values_of(c->cotangents[k]);
        for (int64_t i = 0; y && r && i < count; i++) {
            sum += y[i] * r[i];
            if (magnitude) *magnitude += fabs(y[i] * r[i]);
        }
        free(y);
        free(r);
    }
    fg_scope_close(scope);
    return (double)sum;
}

static void run_backward(Checker *c) {
    fg_outputs outputs = call(c);
    fg_tensor seeded[FG_MAX_OUTPUTS], cotangents[FG_MAX_OUTPUTS];
    int count = 0;
    for (int k = 0; k < FG_MAX_OUTPUTS; k++) {
        fg_tensor y = outputs.at[k];
        if (fg_is_absent(y) || !fg_is_float(fg_dtype_of(y))) continue;
        seeded[count] = y;
        cotangents[count++] = c->cotangents[k] = fg_normal(c->fg, fg_shape_of(y), 1);
    }
    if (count == 0) fg_fail(c->fg, "gradcheck: the function returned no floats");
    fg_backward_from(seeded, cotangents, count);
}

typedef struct {
    double left, right; // one-sided slopes
    double floor;       // slopes smaller than this are judged by absolute error: rounding is there
} Slopes;

static Slopes measure(const Checker *c, fg_tensor element, double step) {
    double x = fg_item(element), h = step * fmax(1, fabs(x));
    fg_fill(element, x - h);
    double below = project(c, NULL);
    fg_fill(element, x + h);
    double above = project(c, NULL);
    fg_fill(element, x);
    double rounding = 16 * DBL_EPSILON * c->magnitude / h;
    return (Slopes){(c->value - below) / h, (above - c->value) / h,
                    rounding / c->options.tolerance + DBL_MIN};
}

static double relative_error(double analytic, double numeric, double floor) {
    double error = fabs(analytic - numeric) / (fmax(fabs(analytic), fabs(numeric)) + floor);
    return isfinite(error) ? error : INFINITY;
}

// Curvature parts the one-sided slopes in proportion to the step; a kink parts them at any step.
static bool is_kink(Slopes coarse, Slopes fine, double tolerance) {
    return relative_error(fine.left, fine.right, fine.floor) > 4 * tolerance &&
           fabs(fine.right - fine.left) > 0.5 * fabs(coarse.right - coarse.left);
}

static void check_element(const Checker *c, fg_probe *probe, int64_t index, double analytic) {
    double tolerance = c->options.tolerance;
    fg_scope scope = fg_scope_open(c->fg);
    fg_tensor flat = fg_reshape(fg_detach(probe->tensor), fg_shape1(-1));
    fg_tensor element = fg_slice(flat, 0, index, 1);
    Slopes slopes = measure(c, element, c->options.step);
    double numeric = (slopes.left + slopes.right) / 2;
    double error = relative_error(analytic, numeric, slopes.floor);
    if (error > tolerance) { // look closer: the step may have crossed a kink
        Slopes fine = measure(c, element, c->options.step / 8);
        bool kink = is_kink(slopes, fine, tolerance);
        numeric = (fine.left + fine.right) / 2;
        if (kink) // any slope between the two sides is a fair gradient
            numeric =
                fmin(fmax(analytic, fmin(fine.left, fine.right)), fmax(fine.left, fine.right));
        error = relative_error(analytic, numeric, fine.floor);
        probe->kinks += kink && error <= tolerance;
    }
    fg_scope_close(scope);
    if (probe->checked++ > 0 && error <= probe->error) return;
    probe->worst = index;
    probe->error = error;
    probe->analytic = analytic;
    probe->numeric = numeric;
}

// With a limit on elements, takes one at random from each of that many equal stretches.
static void check_probe(const Checker *c, fg_probe *probe) {
    double *gradient = values_of(fg_grad(probe->tensor));
    int64_t count = fg_count(probe->tensor), most = c->options.max_elements;
    int64_t stretch = most > 0 && most < count ? (count + most - 1) / most : 1;
    for (int64_t start = 0; gradient && start < count && !fg_error(c->fg); start += stretch) {
        int64_t room = count - start < stretch ? count - start : stretch;
        int64_t index = start + fg_philox(0, 0, (uint64_t)start).word[0] % room;
        check_element(c, probe, index, gradient[index]);
    }
    free(gradient);
    probe->passed = !fg_error(c->fg) && probe->error <= c->options.tolerance;
}

static void prepare_probe(fg_context *fg, fg_probe *probe) {
    Tensor tensor;
    *probe = (fg_probe){.name = probe->name ? probe->name : "a tensor", .tensor = probe->tensor};
    if (probe->tensor.context != fg)
        fg_fail(fg, "gradcheck: %s is absent or belongs to another context", probe->name);
    else if (fg_resolve(probe->tensor, "gradcheck", probe->name, &tensor) &&
             (tensor.values.dtype != FG_F64 || !fg_is_dense(tensor.values.layout)))
        fg_fail(fg, "gradcheck: %s must be a dense f64 tensor", probe->name);
    fg_zero_grad(probe->tensor);
}

static bool check(Checker c, fg_probe *probes, int count) {
    c.fg = count > 0 ? probes[0].tensor.context : NULL;
    if (c.options.step <= 0) c.options.step = 1e-6;
    if (c.options.tolerance <= 0) c.options.tolerance = 1e-5;
    c.random_state = fg_random_state(c.fg);
    for (int i = 0; i < count; i++) prepare_probe(c.fg, &probes[i]);
    if (!c.fg || fg_error(c.fg)) return false;
    fg_scope scope = fg_scope_open(c.fg);
    run_backward(&c);
    c.value = project(&c, &c.magnitude);
    bool passed = true;
    for (int i = 0; i < count; i++) {
        check_probe(&c, &probes[i]);
        passed &= probes[i].passed;
    }
    fg_scope_close(scope);
    return passed && !fg_error(c.fg);
}

typedef struct {
    fg_tensor (*function)(void *user);
    void *user;
} UserFunction;

static fg_outputs call_user(void *user) {
    const UserFunction *wrapped = user;
    return (fg_outputs){{wrapped->function(wrapped->user)}};
}

bool fg_gradcheck(fg_tensor (*function)(void *user), void *user, fg_probe *probes, int count,
                  fg_gradcheck_options options) {
    UserFunction wrapped = {function, user};
    return check((Checker){.function = call_user, .user = &wrapped, .options = options}, probes,
                 count);
}

typedef struct {
    const fg_op *op;
    fg_call call;
} OpCall;

static fg_outputs call_op(void *user) {
    const OpCall *bound = user;
    return fg_apply(bound->op, &bound->call);
}

fg_op_check fg_gradcheck_op(const fg_op *op, const fg_call *call, fg_gradcheck_options options) {
    fg_op_check result = {0};
    OpCall bound = {op, *call};
    for (int i = 0; i < FG_MAX_INPUTS; i++) {
        fg_tensor x = call->inputs[i];
        if (fg_is_absent(x) || !fg_is_float(fg_dtype_of(x))) continue;
        bound.call.inputs[i] = fg_require_grad(fg_cast(fg_detach(x), fg_dtype_of(x)));
        result.probes[result.count++] = (fg_probe){op->inputs[i].name, bound.call.inputs[i]};
    }
    Checker checker = {.function = call_op, .user = &bound, .options = options};
    result.passed = check(checker, result.probes, result.count);
    return result;
}
