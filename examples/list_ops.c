// Prints the built-in ops from their descriptors, as the entries of docs/reference/ops.md.
#include <fusegrad/fusegrad.h>
#include <stdio.h>

static const char *const ROLES[] = {
    [FG_ACTIVATION] = "", [FG_WEIGHT] = " weight",    [FG_WIDE] = " wide",
    [FG_INDEX] = " i64",  [FG_UNTYPED] = " any type", [FG_MAYBE_WIDE] = " maybe wide"};

// Starts a list's line before its first entry, and separates the others.
static void separate(const char *title, int index) {
    if (index == 0)
        printf("\n- %s: ", title);
    else
        printf(", ");
}

static void print_ports(const fg_op *op, const char *title, const fg_port *ports, int capacity) {
    for (int i = 0; i < capacity && ports[i].name; i++) {
        separate(title, i);
        printf("`%s%s [%s]`%s", ports[i].name, ports[i].optional ? "?" : "", ports[i].shape,
               ROLES[ports[i].role]);
        if (ports[i].when.shape)
            printf(" (`[%s]` with `%s`)", ports[i].when.shape,
                   op->options[ports[i].when.option].name);
    }
}

static void print_option(fg_option option) {
    if (option.required)
        printf("`%s`", option.name);
    else if (option.kind == FG_FLAG)
        printf("`%s=%s`", option.name, option.fallback != 0 ? "true" : "false");
    else
        printf("`%s=%g`", option.name, option.fallback);
    if (option.alias) printf(" (or `%s`)", option.alias);
}

static void print_op(const fg_op *op) {
    printf("## %s\n", op->name);
    print_ports(op, "Inputs", op->inputs, FG_MAX_INPUTS);
    print_ports(op, "Outputs", op->outputs, FG_MAX_OUTPUTS);
    for (int i = 0; i < FG_MAX_OPTIONS && op->options[i].name; i++) {
        separate("Options", i);
        print_option(op->options[i]);
    }
    for (int i = 0; op->implementations && op->implementations[i]; i++) {
        separate("Implementations", i);
        printf("\"%s\"", op->implementations[i]->name);
    }
    if (op->compose) printf("\n- It is made of views or of other ops.");
    if (!fg_is_differentiable(op)) printf("\n- It has no backward.");
    printf("\n");
}

int main(void) {
    for (int i = 0; fg_op_at(i); i++) {
        if (i > 0) printf("\n");
        print_op(fg_op_at(i));
    }
}
