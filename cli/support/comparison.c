#include "comparison.h"
#include <math.h>

static void coarsen(fg_tensor x) {
    int64_t count = fg_count(x);
    float *values = fg_allocate(x.context, (size_t)count, sizeof *values), largest = 0;
    if (!values || !fg_read(x, FG_F32, values)) return;
    for (int64_t i = 0; i < count; i++) largest = fmaxf(largest, fabsf(values[i]));
    float step = largest > 0 ? ldexpf(1, ilogbf(largest) - 7) : 1;
    for (int64_t i = 0; i < count; i++) values[i] = step * rintf(values[i] / step);
    fg_write(x, FG_F32, values);
}

void coarsen_inputs(const fg_call *call) {
    for (const fg_tensor *x = call->inputs; x < call->inputs + FG_MAX_INPUTS; x++) {
        if (fg_is_absent(*x)) continue;
        fg_dtype dtype = fg_config_of(x->context).dtype;
        if ((dtype == FG_F32 || dtype == FG_F16) && fg_dtype_of(*x) == dtype) coarsen(*x);
    }
}

// The worst row's place on all axes but the last.
static fg_shape_text show_row(const fg_comparison *c) {
    if (c->worst_row < 0 || c->shape.rank < 2) return (fg_shape_text){"-"};
    fg_shape place = {c->shape.rank - 1};
    int64_t row = c->worst_row;
    for (int axis = place.rank - 1; axis >= 0; row /= c->shape.size[axis--])
        place.size[axis] = row % c->shape.size[axis];
    return fg_show_shape(place);
}

void print_comparison_heading(void) {
    printf("  %-18s %-20s %9s  %-14s %9s\n", "tensor", "shape", "error", "worst row", "its error");
}

void print_comparison(const fg_comparison *c) {
    printf("  %-18s %-20s %9.1e  %-14s %9.1e  %s\n", c->name, fg_show_shape(c->shape).text,
           c->error, show_row(c).text, c->row_error, c->passed ? "ok" : "FAILED");
    if (!c->passed) printf("    %s\n", c->diagnosis.text);
}

json_t *with_diagnosis(json_t *object, const fg_diagnosis *diagnosis) {
    json_object_update_new(object,
                           json_pack("{s:s?, s:o?}", "cause", diagnosis->cause, "message",
                                     diagnosis->cause ? json_string(diagnosis->text) : NULL));
    return object;
}

json_t *comparison_as_json(const fg_comparison *c) {
    bool measured = c->worst >= 0;
    json_t *object = json_pack(
        "{s:s, s:o, s:b, s:o?, s:o?, s:o?, s:o?, s:o?, s:o?}", "tensor", c->name, "shape",
        shape_as_json(c->shape), "passed", c->passed, "error", json_real(c->error), "row_error",
        json_real(c->row_error), "worst_row", measured ? json_integer(c->worst_row) : NULL, "worst",
        measured ? json_integer(c->worst) : NULL, "got", measured ? json_real(c->got) : NULL,
        "wanted", measured ? json_real(c->wanted) : NULL);
    return with_diagnosis(object, &c->diagnosis);
}
