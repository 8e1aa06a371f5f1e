/* The extension module lamina._core. It reaches arrays through the buffer protocol, so one build serves every NumPy. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <string.h>

#include "lamina.h"

/* Looks up what the module needs of NumPy and of the package. Like the rest, fails with an exception set. */
bool core_import(void);

/* Raises the package's exception for `status`, and returns NULL. The second takes the library's message. */
PyObject *core_raise(lamina_status status, PyObject *message);
PyObject *core_raise_last(lamina_status status);

/* Text from a model file, which need not be valid UTF-8. NULL gives None. */
PyObject *core_text(const char *text);

/* A tuple of extents, or None when the rank is not known. */
PyObject *core_shape(const lamina_shape *shape);

/* Points `tensor` at `value`, which is copied only if it is not a dense, aligned array. Release `view` afterwards. */
bool core_view_input(PyObject *value, const lamina_port *port, Py_buffer *view, lamina_tensor *tensor);

/* A new array of `tensor`'s type and the given shape tuple. Points `tensor` at its memory. */
PyObject *core_new_array(PyObject *shape, lamina_tensor *tensor);

/* The model's ports and metadata, and a session's plan, as plain Python values. */
PyObject *core_describe_model(const lamina_model *model);
PyObject *core_describe_plan(const lamina_plan *plan);
