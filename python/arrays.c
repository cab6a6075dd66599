#include "arrays.h"
#include <fusegrad/tape.h>

static void release_in_python(void *owner) {
    PyGILState_STATE gil = PyGILState_Ensure();
    Py_DECREF((PyObject *)owner);
    PyGILState_Release(gil);
}

fg_block allocate_in_python(void *allocate, size_t bytes) {
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *owner = PyObject_CallFunction(allocate, "n", (Py_ssize_t)bytes);
    PyObject *address = owner ? PyObject_CallMethod(owner, "data_ptr", NULL) : NULL;
    void *data = address ? PyLong_AsVoidPtr(address) : NULL;
    Py_XDECREF(address);
    if (!data) Py_XDECREF(owner);
    PyGILState_Release(gil);
    return data ? (fg_block){data, owner, release_in_python} : (fg_block){0};
}

static bool adopt(fg_context *fg, PyObject *array, fg_tensor *tensor) {
    PyObject *owner = NULL, *address = NULL, *sizes = NULL;
    int dtype = 0, needs_gradient = 0;
    long long run = 0, stride = 0;
    if (!PyArg_ParseTuple(array, "OOiO!LLp", &owner, &address, &dtype, &PyTuple_Type, &sizes, &run,
                          &stride, &needs_gradient))
        return false;
    fg_shape shape = {(int)PyTuple_Size(sizes)}; // fg_adopt refuses too many axes
    for (int axis = 0; axis < shape.rank && axis < FG_MAX_RANK; axis++)
        shape.size[axis] = PyLong_AsLongLong(PyTuple_GetItem(sizes, axis));
    fg_block block = {PyLong_AsVoidPtr(address), owner};
    if (PyErr_Occurred()) return false;
    *tensor = fg_adopt(fg, block, (fg_dtype)dtype, shape, run, stride);
    if (needs_gradient) *tensor = fg_require_grad(*tensor);
    return true;
}

bool adopt_list(fg_context *fg, PyObject *list, fg_tensor *tensors, int capacity) {
    Py_ssize_t count = PyList_Size(list);
    if (count > capacity) PyErr_Format(PyExc_ValueError, "there may be %d arrays", capacity);
    if (PyErr_Occurred()) return false;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *array = PyList_GetItem(list, i);
        if (array != Py_None && !adopt(fg, array, &tensors[i])) return false;
    }
    return true;
}

static PyObject *result_of(fg_tensor x) {
    if (fg_is_absent(x)) Py_RETURN_NONE;
    fg_shape shape = fg_shape_of(x);
    PyObject *sizes = PyTuple_New(shape.rank);
    for (int axis = 0; sizes && axis < shape.rank; axis++) {
        PyObject *size = PyLong_FromLongLong(shape.size[axis]);
        if (!size || PyTuple_SetItem(sizes, axis, size) < 0) Py_CLEAR(sizes);
    }
    return Py_BuildValue("OiN", fg_block_of(x).owner, (int)fg_dtype_of(x), sizes);
}

PyObject *result_list(const fg_tensor *tensors, int count) {
    PyObject *list = PyList_New(count);
    for (int i = 0; list && i < count; i++) {
        PyObject *result = result_of(tensors[i]);
        if (!result || PyList_SetItem(list, i, result) < 0) Py_CLEAR(list);
    }
    return list;
}
