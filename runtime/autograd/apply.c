// fg_apply: checks a call against its op's descriptor, and runs forward.
#include "node.h"
#include "runtime/context.h"

static bool complain_of_shape(fg_node *node, int input, int symbol) {
    const fg_port *port = &node->op->inputs[input];
    const char *pattern = fgi_pattern_of(port, node->options);
    fg_shape_text shape = fg_show_shape(node->inputs[input].shape);
    if (symbol == SYMBOLS)
        return fg_node_fail(node, "%s has shape %s, but needs [%s]", port->name, shape.text,
                            pattern);
    int source = node->sizes.source[symbol];
    const fg_port *other = &node->op->inputs[source];
    return fg_node_fail(node, "%s [%s] has shape %s, which does not fit %s [%s] of shape %s",
                        port->name, pattern, shape.text, other->name,
                        fgi_pattern_of(other, node->options),
                        fg_show_shape(node->inputs[source].shape).text);
}

// The input's values as kernels can read them: the tensor's own, or else a dense copy.
static BufferView readable(fg_node *node, int input, BufferView values) {
    const fg_port *port = &node->op->inputs[input];
    if (fgi_port_takes(node, input, values.layout)) {
        fgi_buffer_retain(values.buffer);
        return values;
    }
    if (port->updated) fg_node_fail(node, "%s is updated in place, so must be dense", port->name);
    BufferView copy = fgi_view_new(node->context, values.dtype, values.layout.count);
    fgi_view_copy(node->context, copy, values, false);
    return copy;
}

static bool bind_input(fg_node *node, int input, fg_tensor x) {
    fg_context *fg = node->context;
    const fg_port *described = &node->op->inputs[input];
    Tensor tensor;
    Pattern pattern;
    if (fg_is_absent(x))
        return described->optional || fg_node_fail(node, "%s is missing", described->name);
    if (x.context != fg)
        return fg_node_fail(node, "%s belongs to another context (on %s; this one is on %s)",
                            described->name, fg_device_name(x.context), fg_device_name(fg));
    if (!fgi_resolve(x, node->op->name, described->name, &tensor)) return false;
    if (!fgi_parse_pattern(fgi_pattern_of(described, node->options), &pattern))
        return fg_node_fail(node, "the descriptor has no valid shape for %s", described->name);

    int row_axes = fgi_row_axes(pattern, tensor.shape);
    Port *port = &node->inputs[input];
    *port = (Port){.given = true, .shape = tensor.shape, .place = tensor.values.layout};
    int misfit = fgi_match_pattern(pattern, tensor.shape, input, &node->sizes);
    if (misfit >= 0) return complain_of_shape(node, input, misfit);
    port->rows = fgi_product(tensor.shape, 0, row_axes);
    port->width = fgi_product(tensor.shape, row_axes, tensor.shape.rank);
    port->values = readable(node, input, tensor.values);
    if (fgi_op_has_backward(node->op) && fg->tape.mode == MODE_RECORD)
        port->adjoint = fgi_adjoint_retain(tensor.adjoint);
    return !fg_error(fg);
}

fg_dtype fg_role_dtype(fg_role role, fg_dtype op_dtype) {
    if (role == FG_INDEX) return FG_I64;
    return role == FG_WIDE || role == FG_MAYBE_WIDE ? fg_wide(op_dtype) : op_dtype;
}

static bool settle_dtype(fg_node *node) {
    const fg_port *ports = node->op->inputs;
    int leader = -1;
    for (int i = FG_MAX_INPUTS - 1; i >= 0; i--)
        if (node->inputs[i].given && (ports[i].role == FG_ACTIVATION || ports[i].role == FG_WEIGHT))
            leader = i;
    node->dtype = leader < 0 ? node->context->config.dtype : node->inputs[leader].values.dtype;
    if (leader >= 0 && !fg_is_float(node->dtype))
        return fg_node_fail(node, "%s is %s, but must be a float", ports[leader].name,
                            fg_dtype_name(node->dtype));
    for (int i = 0; i < FG_MAX_INPUTS; i++) {
        fg_dtype given = node->inputs[i].values.dtype;
        fg_dtype wanted = fg_role_dtype(ports[i].role, node->dtype);
        if (ports[i].role == FG_MAYBE_WIDE && given == node->dtype) continue;
        if (node->inputs[i].given && ports[i].role != FG_UNTYPED && given != wanted)
            return fg_node_fail(node, "%s is %s, but must be %s", ports[i].name,
                                fg_dtype_name(given), fg_dtype_name(wanted));
    }
    return true;
}

static bool bind(fg_node *node, const fg_call *call) {
    const fg_op *op = node->op;
    for (int i = 0; i < FG_MAX_OPTIONS && op->options[i].name; i++)
        node->options[i] = call->options[i];
    for (int i = 0; i < FG_MAX_INPUTS && op->inputs[i].name; i++)
        if (!bind_input(node, i, call->inputs[i])) return false;
    for (int i = 0; i < FG_MAX_OPTIONS && op->options[i].name; i++)
        if (!fgi_check_option(node->context, op, &op->options[i], call->options[i])) return false;
    if (!op->forward && !op->compose && !op->implementations)
        return fg_node_fail(node, "the descriptor has no forward");
    return settle_dtype(node);
}

static fg_tensor publish(fg_node *node, int output) {
    fg_context *fg = node->context;
    const fg_port *described = &node->op->outputs[output];
    Port *port = &node->outputs[output];
    if (!port->given && described->optional) return fg_absent();
    if (!port->given) fg_node_fail(node, "forward did not make %s", described->name);
    if (fg_has_backward(node) && fg_is_float(port->values.dtype))
        port->adjoint = fgi_adjoint_new(fg, port->values.dtype, port->place.count, false);
    return fgi_handle(fg, (Tensor){port->values, port->shape, port->adjoint});
}

static fg_outputs run_forward(fg_node *node) {
    fg_outputs outputs = {0};
    fgi_node_run(node, fgi_dispatch_forward);
    for (int i = 0; i < FG_MAX_INPUTS; i++)
        if (node->inputs[i].given && node->op->inputs[i].updated)
            node->inputs[i].values.buffer->version++;
    for (int i = 0; i < FG_MAX_OUTPUTS && node->op->outputs[i].name; i++)
        outputs.at[i] = publish(node, i);
    return outputs;
}

fg_outputs fg_apply(const fg_op *op, const fg_call *call) {
    fg_context *fg = NULL;
    for (int i = 0; call && i < FG_MAX_INPUTS && !fg; i++) fg = call->inputs[i].context;
    if (!op) fg_fail(fg, "fg_apply: op is NULL");
    fg_outputs outputs = {0};
    fg_node *node = op && call ? fgi_host_allocate(fg, 1, sizeof *node) : NULL;
    if (node) {
        node->context = fg;
        node->op = op;
        if (bind(node, call)) outputs = op->compose ? op->compose(call) : run_forward(node);
        if (!fg_error(fg) && !op->compose && fg_has_backward(node))
            fgi_tape_record(node);
        else
            fgi_node_free(node);
    }
    if (fg_error(fg))
        for (int i = 0; i < FG_MAX_OUTPUTS; i++) outputs.at[i] = fgi_failed_tensor(fg);
    return outputs;
}
