/* Arrays, text and errors between Python and the library. */
#include "core.h"

static PyObject *numpy_empty, *numpy_require, *error_types, *dtypes[LAMINA_TYPE_COUNT];

static PyObject *import_from(const char *module_name, const char *name) {
    PyObject *module = PyImport_ImportModule(module_name);
    PyObject *value = module ? PyObject_GetAttrString(module, name) : NULL;
    Py_XDECREF(module);
    return value;
}

bool core_import(void) {
    PyObject *dtype = import_from("numpy", "dtype");
    bool found = dtype != NULL;
    for (int type = LAMINA_TYPE_UNKNOWN + 1; found && type < LAMINA_TYPE_COUNT; type++)
        found = (dtypes[type] = PyObject_CallFunction(dtype, "s", lamina_type_name((lamina_type)type))) != NULL;
    Py_XDECREF(dtype);
    return found && (numpy_empty = import_from("numpy", "empty")) &&
           (numpy_require = import_from("numpy", "require")) &&
           (error_types = import_from("lamina._errors", "BY_STATUS"));
}

PyObject *core_raise(lamina_status status, PyObject *message) {
    PyObject *type = message ? PySequence_GetItem(error_types, status) : NULL;
    if (type)
        PyErr_SetObject(type, message);
    Py_XDECREF(type);
    Py_XDECREF(message);
    return NULL;
}

PyObject *core_raise_last(lamina_status status) {
    return core_raise(status, core_text(lamina_last_error()));
}

PyObject *core_text(const char *text) {
    return text ? PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "backslashreplace") : Py_NewRef(Py_None);
}

PyObject *core_shape(const lamina_shape *shape) {
    if (shape->rank < 0)
        return Py_NewRef(Py_None);
    PyObject *tuple = PyTuple_New(shape->rank);
    for (int axis = 0; tuple && axis < shape->rank; axis++) {
        PyObject *extent = PyLong_FromLongLong(shape->dim[axis]);
        if (!extent || PyTuple_SetItem(tuple, axis, extent) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

/* Only native formats are a single letter, so swapped bytes come out as unknown. */
static lamina_type type_of(const Py_buffer *view) {
    switch (view->format[1] ? '\0' : view->format[0]) {
    case 'f': return LAMINA_FLOAT32;
    case 'e': return LAMINA_FLOAT16;
    case 'd': return LAMINA_FLOAT64;
    case 'b': return LAMINA_INT8;
    case 'B': return LAMINA_UINT8;
    case 'h': return LAMINA_INT16;
    case 'H': return LAMINA_UINT16;
    case 'i':
    case 'l':
    case 'q': return view->itemsize == 4 ? LAMINA_INT32 : LAMINA_INT64;
    case 'I':
    case 'L':
    case 'Q': return view->itemsize == 4 ? LAMINA_UINT32 : LAMINA_UINT64;
    case '?': return LAMINA_BOOL;
    default: return LAMINA_TYPE_UNKNOWN;
    }
}

static bool view_dense(PyObject *value, Py_buffer *view) {
    return PyObject_GetBuffer(value, view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) == 0;
}

static bool view_in_place(PyObject *value, Py_buffer *view) {
    if (!view_dense(value, view))
        PyErr_Clear();
    else if (view->itemsize == 0 || (uintptr_t)view->buf % (size_t)view->itemsize == 0)
        return true;
    else
        PyBuffer_Release(view);
    return false;
}

/* An array keeps its type, for the library to check; a list or a number takes the input's. */
static bool view_copy(PyObject *value, const lamina_port *port, Py_buffer *view) {
    PyObject *dtype = PyObject_CheckBuffer(value) || !dtypes[port->type] ? Py_None : dtypes[port->type];
    PyObject *copy = PyObject_CallFunction(numpy_require, "OOs", value, dtype, "CA");
    const bool viewed = copy && view_dense(copy, view);
    Py_XDECREF(copy);
    return viewed;
}

bool core_view_input(PyObject *value, const lamina_port *port, Py_buffer *view, lamina_tensor *tensor) {
    if (!view_in_place(value, view) && !view_copy(value, port, view))
        return false;
    *tensor = (lamina_tensor){type_of(view), {.rank = view->ndim}, view->buf, (size_t)view->len};
    if (tensor->type == LAMINA_TYPE_UNKNOWN || view->ndim > LAMINA_MAX_RANK) {
        core_raise(LAMINA_ERROR_ARGUMENT,
                   PyUnicode_FromFormat("input '%s' takes %s in native byte order, of rank at most %d, not an array of "
                                        "format '%s' and rank %d",
                                        port->name, lamina_type_name(port->type), LAMINA_MAX_RANK, view->format,
                                        view->ndim));
        PyBuffer_Release(view);
        return false;
    }
    for (int axis = 0; axis < view->ndim; axis++)
        tensor->shape.dim[axis] = view->shape[axis];
    return true;
}

PyObject *core_new_array(PyObject *shape, lamina_tensor *tensor) {
    PyObject *array = PyObject_CallFunctionObjArgs(numpy_empty, shape, dtypes[tensor->type], NULL);
    Py_buffer view;
    if (!array || PyObject_GetBuffer(array, &view, PyBUF_WRITABLE) < 0) {
        Py_XDECREF(array);
        return NULL;
    }
    /* The memory outlives the view: nobody else holds the array, so nobody can resize it. */
    tensor->data = view.buf;
    tensor->bytes = (size_t)view.len;
    PyBuffer_Release(&view);
    return array;
}
