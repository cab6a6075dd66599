// What forward and backward may ask of their node.
#include "node.h"
#include "runtime/context.h"
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

fg_context *fg_node_context(const fg_node *node) {
    return node ? node->context : NULL;
}

fg_dtype fg_node_dtype(const fg_node *node) {
    return node ? node->dtype : FG_F32;
}

fg_dtype fg_node_wide(const fg_node *node) {
    return fg_wide(fg_node_dtype(node));
}

double fg_node_option(const fg_node *node, int option) {
    return node ? node->options[option] : 0;
}

int fg_node_variant(const fg_node *node) {
    return node ? node->op->variant : 0;
}

bool fg_has_input(const fg_node *node, int input) {
    return node && node->inputs[input].given;
}

bool fg_needs_gradient(const fg_node *node, int input) {
    return node && node->inputs[input].adjoint;
}

bool fg_has_backward(const fg_node *node) {
    for (int input = 0; input < FG_MAX_INPUTS; input++)
        if (fg_needs_gradient(node, input)) return true;
    return false;
}

fg_shape fg_input_shape(const fg_node *node, int input) {
    return node ? node->inputs[input].shape : (fg_shape){0};
}

fg_dtype fg_input_dtype(const fg_node *node, int input) {
    return node ? node->inputs[input].values.dtype : FG_F32;
}

int64_t fg_input_rows(const fg_node *node, int input) {
    return node ? node->inputs[input].rows : 0;
}

int64_t fg_input_width(const fg_node *node, int input) {
    return node ? node->inputs[input].width : 0;
}

bool fg_node_fail(fg_node *node, const char *format, ...) {
    if (!node) return false;
    char message[sizeof node->context->error];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format ? format : "failed", arguments);
    va_end(arguments);
    return fg_fail(node->context, "%s: %s", node->op->name, message);
}

int64_t fg_size(const fg_node *node, char letter) {
    return node && letter >= 'A' && letter <= 'Z' ? node->sizes.letters[letter - 'A'] : 0;
}

bool fg_derive_size(fg_node *node, char letter, int64_t size, const char *formula) {
    if (!node) return false;
    if (letter < 'A' || letter > 'Z') return fg_node_fail(node, "'%c' names no size", letter);
    Sizes *sizes = &node->sizes;
    int symbol = letter - 'A', source = sizes->source[symbol];
    if (sizes->known[symbol] && sizes->letters[symbol] != size)
        return fg_node_fail(node, "%s [%s] has shape %s, but %c must be %s = %" PRId64,
                            node->op->inputs[source].name,
                            fgi_pattern_of(&node->op->inputs[source], node->options),
                            fg_show_shape(node->inputs[source].shape).text, letter,
                            formula ? formula : "its derived size", size);
    sizes->known[symbol] = true;
    sizes->letters[symbol] = size;
    return true;
}

void fg_derive_shape(fg_node *node, int output, fg_shape shape) {
    if (!node || node->outputs[output].given) return;
    node->outputs[output].shape = shape;
    node->outputs[output].derived = true;
}

fg_shape fg_output_shape(const fg_node *node, int output) {
    return node ? node->outputs[output].shape : (fg_shape){0};
}

bool fgi_port_takes(const fg_node *node, int input, Layout layout) {
    const fg_port *port = &node->op->inputs[input];
    if (port->role == FG_INDEX || port->dense || port->updated) return fgi_is_dense(layout);
    return fgi_has_rows(layout, node->inputs[input].width);
}

static fg_rows rows_of(fg_node *node, BufferView view, int64_t width) {
    if (fg_error(node->context)) return (fg_rows){0};
    return (fg_rows){.data = fgi_view_address(node->context, view),
                     .stride = fgi_is_dense(view.layout) ? width : view.layout.stride};
}

static fg_rows values_of(fg_node *node, const Port *port, const char *name) {
    if (!port->given) return (fg_rows){0};
    if (!port->values.buffer)
        fg_node_fail(node, "backward reads %s, which the descriptor does not mark as saved", name);
    else if (node->on_tape && port->values.buffer->version != port->version)
        fg_node_fail(node, "%s was overwritten between forward and backward", name);
    return rows_of(node, port->values, port->width);
}

fg_rows fg_input(fg_node *node, int input) {
    if (!node) return (fg_rows){0};
    return values_of(node, &node->inputs[input], node->op->inputs[input].name);
}

fg_index_list fg_input_indices(fg_node *node, int input) {
    if (!node) return (fg_index_list){0};
    const fg_port *port = &node->op->inputs[input];
    return (fg_index_list){fg_input(node, input).data, node->context->fault, node->op->name,
                           port->name, port->rule};
}

static void make_output(fg_node *node, Port *port, const fg_port *described) {
    Pattern pattern;
    if (!fgi_parse_pattern(fgi_pattern_of(described, node->options), &pattern) ||
        !(pattern.any ? port->derived : fgi_fill_pattern(pattern, &node->sizes, &port->shape))) {
        fg_node_fail(node, "the shape of %s does not follow from the inputs, or has over %d axes",
                     described->name, FG_MAX_RANK);
        return;
    }
    int64_t count = fgi_checked_count(node->context, node->op->name, port->shape);
    if (count < 0) return;
    port->given = true;
    port->width = fgi_product(port->shape, fgi_row_axes(pattern, port->shape), port->shape.rank);
    port->values = fgi_view_new(node->context, fg_role_dtype(described->role, node->dtype), count);
    port->place = port->values.layout;
}

fg_rows fg_output(fg_node *node, int output) {
    if (!node) return (fg_rows){0};
    Port *port = &node->outputs[output];
    if (!port->given && !node->on_tape) make_output(node, port, &node->op->outputs[output]);
    return values_of(node, port, node->op->outputs[output].name);
}

static BufferView new_matrix(fg_node *node, fg_dtype dtype, int64_t rows, int64_t width) {
    int64_t count = fgi_checked_count(node->context, node->op->name, fg_shape2(rows, width));
    return fgi_view_new(node->context, dtype, count);
}

fg_rows fg_scratch(fg_node *node, fg_dtype dtype, int64_t rows, int64_t width) {
    if (!node) return (fg_rows){0};
    BufferView view = new_matrix(node, dtype, rows, width);
    if (view.buffer) {
        view.buffer->next = node->scratch;
        node->scratch = view.buffer;
    }
    return rows_of(node, view, width);
}

fg_rows fg_kept(fg_node *node, int slot, fg_dtype dtype, int64_t rows, int64_t width) {
    if (!node) return (fg_rows){0};
    if ((unsigned)slot >= FG_MAX_KEPT) {
        fg_node_fail(node, "fg_kept's slot is %d, but must be from 0 to %d", slot, FG_MAX_KEPT - 1);
        return (fg_rows){0};
    }
    BufferView *kept = &node->kept[slot];
    if (!kept->buffer && !node->on_tape) *kept = new_matrix(node, dtype, rows, width);
    if (!kept->buffer)
        fg_node_fail(node, "backward reads slot %d, which forward (%s) did not keep", slot,
                     node->implementation.name);
    else if (kept->dtype != dtype || (double)kept->layout.count != (double)rows * (double)width)
        fg_node_fail(node, "slot %d was kept as %" PRId64 " of %s, but is read as %s %s", slot,
                     kept->layout.count, fg_dtype_name(kept->dtype), fg_dtype_name(dtype),
                     fg_show_shape(fg_shape2(rows, width)).text);
    return rows_of(node, *kept, width);
}

void fg_release_kept(fg_node *node, int slot) {
    if (!node || (unsigned)slot >= FG_MAX_KEPT) return;
    fgi_buffer_release(node->context, node->kept[slot].buffer);
    node->kept[slot].buffer = NULL;
}

fg_draw fg_node_draw(fg_node *node) {
    if (!node) return (fg_draw){0};
    if (!node->has_draw) node->draw = fgi_next_draw(node->context);
    node->has_draw = true;
    return node->draw;
}

static BufferView cotangent_of(fg_node *node, int output) {
    Adjoint *adjoint = node->outputs[output].adjoint;
    if (!adjoint) return (BufferView){0};
    fgi_adjoint_complete(node->context, adjoint);
    return adjoint->sum;
}

fg_rows fg_cotangent(fg_node *node, int output) {
    if (!node) return (fg_rows){0};
    return rows_of(node, cotangent_of(node, output), node->outputs[output].width);
}

// In x * x both gradients are the same memory, and a kernel may write them in any order.
static bool collides(const fg_node *node, const Port *port) {
    for (const Port *other = node->inputs; other < node->inputs + FG_MAX_INPUTS; other++)
        if (other != port && other->claimed && other->adjoint == port->adjoint &&
            fgi_layouts_overlap(other->place, port->place))
            return true;
    return false;
}

// Where the input's gradient goes, and whether to add to what is there.
static BufferView destination(fg_node *node, int input, bool narrow, bool *add) {
    Port *port = &node->inputs[input];
    fg_dtype dtype = port->values.dtype;
    if (node->op->inputs[input].role == FG_WEIGHT && !narrow) dtype = fg_wide(dtype);
    if (dtype == port->adjoint->sum.dtype && fgi_port_takes(node, input, port->place) &&
        !collides(node, port) &&
        !fgi_needs_realigning(node, fgi_adjoint_view(port->adjoint, port->place), port->width)) {
        port->claimed = true;
        *add = fgi_adjoint_claim(node->context, port->adjoint, port->place);
        return fgi_adjoint_view(port->adjoint, port->place);
    }
    *add = port->detour.buffer != NULL;
    if (!*add) port->detour = fgi_view_new(node->context, dtype, port->place.count);
    return port->detour;
}

static fg_rows gradient_rows(fg_node *node, int input, bool narrow, bool always_add) {
    if (!fg_needs_gradient(node, input) || !node->on_tape) return (fg_rows){0};
    bool add = false;
    BufferView view = destination(node, input, narrow, &add);
    if (always_add && !add) fgi_view_fill(node->context, view, 0, false);
    fg_rows rows = rows_of(node, view, node->inputs[input].width);
    rows.add = add || always_add;
    return rows;
}

fg_rows fg_gradient(fg_node *node, int input) {
    return gradient_rows(node, input, false, false);
}

fg_rows fg_gradient_sum(fg_node *node, int input) {
    return gradient_rows(node, input, false, true);
}

bool fg_takes_narrow_gradient(const fg_node *node, int weight) {
    if (!fg_needs_gradient(node, weight)) return true;
    return node->inputs[weight].adjoint->sum.dtype == node->inputs[weight].values.dtype;
}

fg_rows fg_narrow_gradient(fg_node *node, int weight) {
    return gradient_rows(node, weight, true, false);
}

void fg_pass_gradient(fg_node *node, int output, int input) {
    if (!fg_needs_gradient(node, input)) return;
    Port *port = &node->inputs[input];
    if (port->passed.buffer || port->place.count != node->outputs[output].place.count) {
        fg_node_fail(node, "%s can be passed one cotangent, of its own size",
                     node->op->inputs[input].name);
        return;
    }
    port->passed = cotangent_of(node, output);
    fgi_buffer_retain(port->passed.buffer);
}

void fgi_node_free_scratch(fg_node *node) {
    while (node->scratch) {
        Buffer *buffer = node->scratch;
        node->scratch = buffer->next;
        fgi_buffer_release(node->context, buffer);
    }
}

// The range names the pass for the device's own profilers.
void fgi_node_run(fg_node *node, void (*pass)(fg_node *node)) {
    fg_context *fg = node->context;
    const Device *device = fg->device;
    if (device->begin_range)
        device->begin_range(node->op->name, node->on_tape ? "backward" : "forward");
    if (fg->profile.running && !fg->capturing)
        fgi_node_measure(node, pass);
    else
        pass(node);
    if (device->end_range) device->end_range();
    fgi_node_free_scratch(node);
}

static void release_ports(fg_context *fg, Port *ports, int count) {
    for (int i = 0; i < count; i++) {
        fgi_buffer_release(fg, ports[i].values.buffer);
        fgi_adjoint_release(fg, ports[i].adjoint);
    }
}

void fgi_node_free(fg_node *node) {
    release_ports(node->context, node->inputs, FG_MAX_INPUTS);
    release_ports(node->context, node->outputs, FG_MAX_OUTPUTS);
    for (int i = 0; i < FG_MAX_KEPT; i++) fgi_buffer_release(node->context, node->kept[i].buffer);
    free(node);
}
