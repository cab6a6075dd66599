// fusegrad gradcheck: each op's examples, and each whole model, against finite differences, on the
// CPU in f64.
#include "gradcheck_model.h"
#include "presets.h"
#include <inttypes.h>
#include <string.h>

typedef struct {
    fg_context *fg;
    json_t *rows; // NULL when printing tables
    int passed, failed;
} Tally;

static void print_probe(const fg_probe *p) {
    printf("  %-28s %-14s %8" PRId64 "  %9.1e  %s", p->name,
           fg_show_shape(fg_shape_of(p->tensor)).text, p->checked, p->error,
           p->passed ? "ok" : "FAILED");
    if (p->kinks) printf(", %" PRId64 " at a kink", p->kinks);
    if (!p->passed)
        printf(" at index %" PRId64 ": backward gives %.9g, differences %.9g", p->worst,
               p->analytic, p->numeric);
    putchar('\n');
}

static json_t *probe_as_json(const char *name, const char *example, const fg_probe *p) {
    return json_pack("{s:s, s:s, s:s, s:b, s:I, s:I, s:I, s:o?}", "op", name, "example", example,
                     "input", p->name, "passed", p->passed, "checked", (json_int_t)p->checked,
                     "kinks", (json_int_t)p->kinks, "worst", (json_int_t)p->worst, "error",
                     json_real(p->error));
}

static void report(Tally *tally, const char *name, const char *example, const fg_probe *probes,
                   int count) {
    if (fg_error(tally->fg)) return;
    if (!tally->rows)
        printf("%s: %s\n  %-28s %-14s %8s  %9s\n", name, example, "input", "shape", "elements",
               "error");
    for (const fg_probe *probe = probes; probe < probes + count; probe++) {
        *(probe->passed ? &tally->passed : &tally->failed) += 1;
        if (tally->rows)
            json_array_append_new(tally->rows, probe_as_json(name, example, probe));
        else
            print_probe(probe);
    }
    if (!tally->rows) putchar('\n');
}

static void check_example(Tally *tally, const fg_op *op, const char *example) {
    fg_scope scope = fg_scope_open(tally->fg);
    fg_call call = fg_example(tally->fg, op, example);
    fg_op_check check = fg_gradcheck_op(op, &call, (fg_gradcheck_options){0});
    report(tally, op->name, example, check.probes, check.count);
    fg_scope_close(scope);
}

static bool has_gradient(const fg_op *op) {
    return op->backward || op->compose;
}

static void check_op(Tally *tally, const fg_op *op, const char *example) {
    if (example) check_example(tally, op, example);
    for (int i = 0; !example && op->examples && op->examples[i]; i++)
        check_example(tally, op, op->examples[i]);
}

// With neither an op nor a model, all of both.
static void check_chosen(Tally *tally, const fg_op *op, const char *example, const char *model) {
    bool all = !op && !model;
    for (int i = 0; fg_op_at(i); i++)
        if (has_gradient(fg_op_at(i)) && (all || op == fg_op_at(i)))
            check_op(tally, fg_op_at(i), example);
    for (int i = 0, count = 0; preset_name(i); i++) {
        if (!all && (!model || strcmp(model, preset_name(i)) != 0)) continue;
        const fg_probe *probes = check_model(tally->fg, preset_name(i), &count);
        report(tally, preset_name(i), MODEL_EXAMPLE, probes, count);
    }
}

int gradcheck_command(int argc, char **argv) {
    fg_config config = {.device = "cpu", .dtype = FG_F64};
    const char *dtype = NULL, *model = NULL, *operands[2] = {0};
    bool json = false;
    const Flag flags[] = {
        {"model", CHOICE, &model, preset_names(), "check this whole model"},
        {"device", CHOICE, &config.device, "auto|cpu", "finite differences need f64, so the CPU"},
        {"dtype", CHOICE, &dtype, "f64", "likewise"},
        {"seed", SEED, &config.seed, "N", "of the inputs; default 0"},
        {"threads", COUNT, &config.threads, "N", "default all"},
        {"json", SWITCH, &json, NULL, "print the results as one JSON object"},
        {0},
    };
    Syntax syntax = {
        "[OP [EXAMPLE]]",
        "Holds the backward pass of one op, or of every op and model, against finite differences.\n"
        "EXAMPLE gives your own sizes and options, written as in the tables' headings.",
        flags, 0, 2};
    int status = parse_flags(argc, argv, syntax, operands);
    if (status != KEEP_GOING) return status;
    const fg_op *only = operands[0] ? fg_find_op(operands[0]) : NULL;
    if (operands[0] && !only) return unknown_op(operands[0]);
    if (only && !has_gradient(only))
        return wrong_usage("gradcheck", "%s has no backward pass of its own to check", only->name);

    Tally tally = {fg_open(config), json ? json_array() : NULL};
    check_chosen(&tally, only, operands[1], model);
    if (!fg_error(tally.fg) && json)
        print_json(json_pack("{s:i, s:i, s:O}", "passed", tally.passed, "failed", tally.failed,
                             "gradients", tally.rows));
    else if (!fg_error(tally.fg))
        printf("gradients: %d passed, %d failed\n", tally.passed, tally.failed);
    json_decref(tally.rows);
    if (tally.failed)
        fg_fail(tally.fg, "%d gradients disagree with finite differences", tally.failed);
    return finish(tally.fg);
}
