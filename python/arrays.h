// Between Python's descriptions of arrays and tensors. fusegrad/_native.pyi gives their fields.
#ifndef PYTHON_ARRAYS_H
#define PYTHON_ARRAYS_H

#include <Python.h>
#include <fusegrad/interop.h>

// An allocator for fg_set_allocator. `allocate` is a callable from a number of bytes to an object
// with a data_ptr method. It takes the GIL itself, and leaves an exception set if it fails.
fg_block allocate_in_python(void *allocate, size_t bytes);

// Fills `tensors` from a list of at most `capacity` Arrays and Nones, which must outlast them.
// False, with an exception set, if it is no such list.
bool adopt_list(fg_context *fg, PyObject *list, fg_tensor *tensors, int capacity);

// A new list with a Result or None for each tensor. NULL, with an exception set, on failure.
PyObject *result_list(const fg_tensor *tensors, int count);

#endif
