// fusegrad._native: descriptors, contexts, forward and backward. It knows nothing of PyTorch, and
// keeps nothing between calls. fusegrad/_native.pyi describes each function.
#include "arrays.h"
#include "recommender.h"
#include <fusegrad/ops.h>
#include <fusegrad/tape.h>
#include <stdlib.h>
#include <string.h>

#define CONTEXT "fusegrad.context"

static PyObject *error_type;

// Whether all is well. If not, an exception is set: the allocator's own, or the context's error.
static bool succeeded(const fg_context *fg) {
    if (!PyErr_Occurred() && fg_error(fg)) PyErr_SetString(error_type, fg_error(fg));
    return !PyErr_Occurred();
}

// Takes over `item`. Drops the list if either is NULL.
static void append(PyObject **list, PyObject *item) {
    if (*list && (!item || PyList_Append(*list, item) < 0)) Py_CLEAR(*list);
    Py_XDECREF(item);
}

static PyObject *describe_ports(const fg_port *ports, int capacity) {
    PyObject *list = PyList_New(0);
    for (const fg_port *port = ports; port < ports + capacity && port->name; port++)
        append(&list,
               Py_BuildValue("ssiii(iz)", port->name, port->shape, (int)port->role, port->optional,
                             port->saved, port->when.option, port->when.shape));
    return list;
}

static PyObject *describe(const fg_op *op) {
    PyObject *options = PyList_New(0);
    fg_call defaults = fg_default_call(op);
    for (int i = 0; i < FG_MAX_OPTIONS && op->options[i].name; i++)
        append(&options, Py_BuildValue("sd", op->options[i].name, defaults.options[i]));
    return Py_BuildValue("sNNNi", op->name, describe_ports(op->inputs, FG_MAX_INPUTS),
                         describe_ports(op->outputs, FG_MAX_OUTPUTS), options,
                         fg_is_differentiable(op));
}

// An op made of other ops records several nodes or none, so cannot be suspended.
static PyObject *descriptors(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
    PyObject *list = PyList_New(0);
    for (int i = 0; fg_op_at(i); i++)
        if (!fg_op_at(i)->compose) append(&list, describe(fg_op_at(i)));
    return list;
}

static void close_context(PyObject *capsule) {
    fg_close(PyCapsule_GetPointer(capsule, CONTEXT));
}

static PyObject *open_context(PyObject *Py_UNUSED(module), PyObject *arguments) {
    fg_config config = {0};
    PyObject *stream = NULL;
    int deterministic = 0, tf32 = 0;
    if (!PyArg_ParseTuple(arguments, "sO!ipp", &config.device, &PyLong_Type, &stream,
                          &config.threads, &deterministic, &tf32))
        return NULL;
    config.stream = PyLong_AsVoidPtr(stream);
    config.deterministic = deterministic;
    config.tf32 = tf32;
    fg_context *fg = fg_open(config);
    PyObject *capsule = succeeded(fg) ? PyCapsule_New(fg, CONTEXT, close_context) : NULL;
    if (!capsule) fg_close(fg);
    return capsule;
}

static PyObject *set_stream(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *context = NULL, *stream = NULL;
    if (!PyArg_ParseTuple(arguments, "OO!", &context, &PyLong_Type, &stream)) return NULL;
    fg_context *fg = PyCapsule_GetPointer(context, CONTEXT);
    if (fg) fg_set_stream(fg, PyLong_AsVoidPtr(stream));
    return succeeded(fg) ? Py_NewRef(Py_None) : NULL;
}

static fg_scope begin(fg_context *fg, PyObject *allocate) {
    fg_set_allocator(fg, allocate_in_python, allocate);
    return fg_scope_open(fg);
}

static void end(fg_scope scope) {
    fg_scope_close(scope);
    fg_set_allocator(scope.context, NULL, NULL);
    fg_clear_error(scope.context);
}

// Takes over the memo.
static PyObject *memo_to_bytes(fg_memo *memo) {
    PyObject *bytes =
        PyBytes_FromStringAndSize((const char *)memo, memo ? (Py_ssize_t)fg_memo_size() : 0);
    fg_memo_free(memo);
    return bytes;
}

// A copy for the caller to free. NULL, with an exception set, on failure.
static fg_memo *memo_from_bytes(PyObject *bytes) {
    if (PyBytes_Size(bytes) != (Py_ssize_t)fg_memo_size()) {
        PyErr_SetString(PyExc_ValueError, "that is not a memo from forward");
        return NULL;
    }
    fg_memo *memo = malloc(fg_memo_size());
    if (!memo) PyErr_NoMemory();
    return memo ? memcpy(memo, PyBytes_AsString(bytes), fg_memo_size()) : NULL;
}

static bool read_options(PyObject *list, fg_call *call) {
    for (Py_ssize_t i = 0; i < PyList_Size(list) && i < FG_MAX_OPTIONS && !PyErr_Occurred(); i++)
        call->options[i] = PyFloat_AsDouble(PyList_GetItem(list, i));
    return !PyErr_Occurred();
}

// A kernel can find fault only with integers, so only calls that have some wait for the stream.
static bool has_integers(const fg_call *call) {
    for (const fg_tensor *x = call->inputs; x < call->inputs + FG_MAX_INPUTS; x++)
        if (!fg_is_absent(*x) && !fg_is_float(fg_dtype_of(*x))) return true;
    return false;
}

static PyObject *run_forward(fg_context *fg, const fg_op *op, const fg_call *call,
                             const uint64_t *seed, bool wait) {
    PyThreadState *thread = PyEval_SaveThread();
    fg_set_random_state(fg, 0);
    fg_set_random_shift(fg, seed);
    fg_outputs outputs = fg_apply(op, call);
    if (!seed && fg_random_state(fg) > 0)
        fg_fail(fg, "%s: this call draws random numbers, so needs a seed", op->name);
    if (wait && has_integers(call)) fg_synchronize(fg);
    fg_saved saved = {0};
    fg_memo *memo = fg_tape_length(fg) > 0 ? fg_suspend(fg, &saved) : NULL;
    PyEval_RestoreThread(thread);
    if (!succeeded(fg)) return NULL;
    return Py_BuildValue("NNN", result_list(outputs.at, FG_MAX_OUTPUTS), memo_to_bytes(memo),
                         result_list(saved.at + FG_MAX_SAVED - FG_MAX_KEPT, FG_MAX_KEPT));
}

static PyObject *forward(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *context = NULL, *allocate = NULL, *inputs = NULL, *options = NULL;
    const char *name = NULL;
    PyObject *seed = NULL;
    int wait = 0;
    if (!PyArg_ParseTuple(arguments, "OOsOOO!p", &context, &allocate, &name, &inputs, &options,
                          &PyLong_Type, &seed, &wait))
        return NULL;
    fg_context *fg = PyCapsule_GetPointer(context, CONTEXT);
    if (!fg) return NULL;
    fg_scope scope = begin(fg, allocate);
    fg_call call = {0};
    bool ready = adopt_list(fg, inputs, call.inputs, FG_MAX_INPUTS) && read_options(options, &call);
    PyObject *result =
        ready ? run_forward(fg, fg_find_op(name), &call, PyLong_AsVoidPtr(seed), wait) : NULL;
    end(scope);
    return result;
}

static PyObject *run_backward(fg_context *fg, const fg_memo *memo, const fg_saved *saved,
                              const fg_outputs *cotangents) {
    PyThreadState *thread = PyEval_SaveThread();
    fg_gradients gradients = fg_resume(fg, memo, saved, cotangents);
    PyEval_RestoreThread(thread);
    return succeeded(fg) ? result_list(gradients.at, FG_MAX_INPUTS) : NULL;
}

static PyObject *backward(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *context = NULL, *allocate = NULL, *bytes = NULL, *arrays = NULL, *given = NULL;
    PyObject *seed = NULL;
    if (!PyArg_ParseTuple(arguments, "OOSOOO!", &context, &allocate, &bytes, &arrays, &given,
                          &PyLong_Type, &seed))
        return NULL;
    fg_context *fg = PyCapsule_GetPointer(context, CONTEXT);
    fg_memo *memo = fg ? memo_from_bytes(bytes) : NULL;
    if (!memo) return NULL;
    fg_memo_move_shift(memo, PyLong_AsVoidPtr(seed));
    fg_scope scope = begin(fg, allocate);
    fg_saved saved = {0};
    fg_outputs cotangents = {0};
    bool ready = adopt_list(fg, arrays, saved.at, FG_MAX_SAVED) &&
                 adopt_list(fg, given, cotangents.at, FG_MAX_OUTPUTS);
    PyObject *result = ready ? run_backward(fg, memo, &saved, &cotangents) : NULL;
    end(scope);
    free(memo);
    return result;
}

static PyObject *synchronize(PyObject *Py_UNUSED(module), PyObject *context) {
    fg_context *fg = PyCapsule_GetPointer(context, CONTEXT);
    if (!fg) return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    fg_synchronize(fg);
    PyEval_RestoreThread(thread);
    bool clean = succeeded(fg);
    fg_clear_error(fg);
    return clean ? Py_NewRef(Py_None) : NULL;
}

static PyMethodDef functions[] = {
    {"descriptors", descriptors, METH_NOARGS},
    {"open_context", open_context, METH_VARARGS},
    {"forward", forward, METH_VARARGS},
    {"backward", backward, METH_VARARGS},
    {"synchronize", synchronize, METH_O},
    {"set_stream", set_stream, METH_VARARGS},
    {NULL},
};

PyMODINIT_FUNC PyInit__native(void) { // NOLINT(bugprone-reserved-identifier): Python's name for it
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "fusegrad._native", NULL, -1,
                                     functions};
    error_type = PyErr_NewException("fusegrad.Error", PyExc_RuntimeError, NULL);
    PyObject *module = error_type ? PyModule_Create(&definition) : NULL;
    if (module && (PyModule_AddFunctions(module, recommender_functions) < 0 ||
                   PyModule_AddObjectRef(module, "Error", error_type) < 0 ||
                   PyModule_AddStringConstant(module, "VERSION", FG_VERSION) < 0 ||
                   PyModule_AddIntConstant(module, "MAX_INPUTS", FG_MAX_INPUTS) < 0 ||
                   PyModule_AddIntConstant(module, "MAX_OUTPUTS", FG_MAX_OUTPUTS) < 0 ||
                   PyModule_AddIntConstant(module, "MAX_KEPT", FG_MAX_KEPT) < 0 ||
                   PyModule_AddIntConstant(module, "MEMO_BYTES", (long)fg_memo_size()) < 0))
        Py_CLEAR(module);
    return module;
}
