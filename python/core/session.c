/* The module and its one type: a session behind a lock. */
#include "core.h"

#include <pthread.h>

typedef struct session {
    PyObject ob_base;
    lamina_model *model;
    lamina_session *handle;
    PyThread_type_lock lock; /* guards `handle` and all below */
    unsigned locked_in;      /* the value of `forks` when the lock was taken */
    int input_count, output_count;
    Py_buffer *views;
    lamina_tensor *inputs, *outputs;
    PyObject *output_shapes; /* a tuple or None for each output; NULL unless planned for `inputs` */
} session;

static unsigned forks;

static void count_fork(void) {
    forks++;
}

static bool lock(session *self) {
    if (!PyThread_acquire_lock(self->lock, NOWAIT_LOCK)) {
        if (self->locked_in != forks) /* its holder did not come along */
            return core_raise(LAMINA_ERROR_ARGUMENT,
                              core_text("another thread was running this session when the process forked")) != NULL;
        PyThreadState *thread = PyEval_SaveThread();
        PyThread_acquire_lock(self->lock, WAIT_LOCK);
        PyEval_RestoreThread(thread);
    }
    self->locked_in = forks;
    return true;
}

static PyObject *unlock(session *self, PyObject *result) {
    PyThread_release_lock(self->lock);
    return result;
}

static bool call_without_gil(lamina_status (*call)(lamina_session *, const lamina_tensor *, lamina_tensor *),
                             session *self) {
    PyThreadState *thread = PyEval_SaveThread();
    const lamina_status status = call(self->handle, self->inputs, self->outputs);
    PyEval_RestoreThread(thread);
    if (status != LAMINA_OK) {
        core_raise_last(status);
        Py_CLEAR(self->output_shapes);
    }
    return status == LAMINA_OK;
}

static bool same_form(const lamina_tensor *a, const lamina_tensor *b) {
    return a->type == b->type && a->shape.rank == b->shape.rank &&
           memcmp(a->shape.dim, b->shape.dim, sizeof a->shape.dim) == 0;
}

static bool bind_input(session *self, PyObject *values, int index) {
    PyObject *value = PySequence_GetItem(values, index);
    lamina_tensor tensor;
    const bool viewed =
        value && core_view_input(value, lamina_model_input(self->model, index), &self->views[index], &tensor);
    Py_XDECREF(value);
    if (!viewed)
        return false;
    if (!same_form(&tensor, &self->inputs[index]))
        Py_CLEAR(self->output_shapes);
    self->inputs[index] = tensor;
    return true;
}

static PyObject *planned_shapes(session *self) {
    if (!self->output_shapes && call_without_gil(lamina_session_prepare, self)) {
        self->output_shapes = PyTuple_New(self->output_count);
        for (int index = 0; self->output_shapes && index < self->output_count; index++) {
            PyObject *shape = core_shape(&self->outputs[index].shape);
            if (!shape || PyTuple_SetItem(self->output_shapes, index, shape) < 0)
                Py_CLEAR(self->output_shapes);
        }
    }
    return Py_XNewRef(self->output_shapes);
}

static PyObject *copy_out(const lamina_tensor *output) {
    lamina_tensor copy = *output;
    PyObject *shape = core_shape(&output->shape);
    PyObject *array = shape ? core_new_array(shape, &copy) : NULL;
    Py_XDECREF(shape);
    if (array && copy.bytes)
        memcpy(copy.data, output->data, copy.bytes);
    return array;
}

static bool put(PyObject *list, int index, PyObject *item) {
    return item && PyList_SetItem(list, index, item) == 0;
}

/* An output of known shape is written straight into its array; any other is copied from the session's memory. */
static PyObject *run_bound(session *self) {
    PyObject *shapes = planned_shapes(self);
    PyObject *results = shapes ? PyList_New(self->output_count) : NULL;
    bool ok = results != NULL;
    for (int index = 0; ok && index < self->output_count; index++) {
        PyObject *shape = PyTuple_GetItem(shapes, index);
        self->outputs[index].data = NULL;
        ok = shape == Py_None || put(results, index, core_new_array(shape, &self->outputs[index]));
    }
    ok = ok && call_without_gil(lamina_session_run, self);
    for (int index = 0; ok && index < self->output_count; index++)
        ok = PyTuple_GetItem(shapes, index) != Py_None || put(results, index, copy_out(&self->outputs[index]));
    Py_XDECREF(shapes);
    if (!ok)
        Py_CLEAR(results);
    return results;
}

static PyObject *with_inputs(session *self, PyObject *values, PyObject *(*action)(session *)) {
    if (!lock(self))
        return NULL;
    int bound = 0;
    while (bound < self->input_count && bind_input(self, values, bound))
        bound++;
    PyObject *result = bound == self->input_count ? action(self) : NULL;
    while (bound > 0)
        PyBuffer_Release(&self->views[--bound]);
    return unlock(self, result);
}

static PyObject *session_run(PyObject *self, PyObject *values) {
    return with_inputs((session *)self, values, run_bound);
}

static PyObject *session_prepare(PyObject *self, PyObject *values) {
    return with_inputs((session *)self, values, planned_shapes);
}

static PyObject *session_plan(PyObject *object, PyObject *Py_UNUSED(unused)) {
    session *self = (session *)object;
    return lock(self) ? unlock(self, core_describe_plan(lamina_session_plan(self->handle))) : NULL;
}

static PyObject *session_set_timers(PyObject *object, PyObject *on) {
    session *self = (session *)object;
    if (!lock(self))
        return NULL;
    lamina_session_set_timers(self->handle, on == Py_True);
    return unlock(self, Py_NewRef(Py_None));
}

static PyObject *session_describe(PyObject *self, PyObject *Py_UNUSED(unused)) {
    return core_describe_model(((session *)self)->model);
}

static void session_dealloc(PyObject *object) {
    session *self = (session *)object;
    if (self->handle)
        lamina_session_free(self->handle);
    if (self->model)
        lamina_model_free(self->model);
    if (self->lock)
        PyThread_free_lock(self->lock);
    PyMem_Free(self->views);
    PyMem_Free(self->inputs);
    PyMem_Free(self->outputs);
    Py_XDECREF(self->output_shapes);
    PyObject *type = (PyObject *)Py_TYPE(object);
    PyObject_Free(object);
    Py_DECREF(type);
}

/* With `content`, `path` is the folder of external weights. */
static bool session_open(session *self, const char *path, const char *content, size_t size,
                         const lamina_options *options) {
    PyThreadState *thread = PyEval_SaveThread();
    lamina_status status =
        content ? lamina_model_load_memory(content, size, path, &self->model) : lamina_model_load(path, &self->model);
    if (status == LAMINA_OK)
        status = lamina_session_create(self->model, options, &self->handle);
    PyEval_RestoreThread(thread);
    if (status != LAMINA_OK)
        return core_raise_last(status) != NULL;
    self->input_count = lamina_model_input_count(self->model);
    self->output_count = lamina_model_output_count(self->model);
    self->views = PyMem_Calloc((size_t)self->input_count, sizeof *self->views);
    self->inputs = PyMem_Calloc((size_t)self->input_count, sizeof *self->inputs);
    self->outputs = PyMem_Calloc((size_t)self->output_count, sizeof *self->outputs);
    self->lock = PyThread_allocate_lock();
    return (self->views && self->inputs && self->outputs && self->lock) || PyErr_NoMemory();
}

static PyObject *session_new(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    const char *path, *content;
    Py_ssize_t path_size, size;
    int precision, fuse, device, resizable;
    lamina_options options = {0};
    if (!PyArg_ParseTuple(arguments, "z#z#iiizip", &path, &path_size, &content, &size, &options.threads, &precision,
                          &fuse, &options.isa, &device, &resizable))
        return NULL;
    if (path ? strlen(path) != (size_t)path_size : !content)
        return core_raise(LAMINA_ERROR_ARGUMENT, core_text("not a valid path"));
    options.precision = (lamina_precision)precision;
    options.fuse = (lamina_fuse)fuse;
    options.device = (lamina_device)device;
    options.resizable = resizable;
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (self && !session_open((session *)self, path, content, (size_t)size, &options))
        Py_CLEAR(self);
    return self;
}

static PyMethodDef session_methods[] = {
    {"run", session_run, METH_O, NULL},
    {"prepare", session_prepare, METH_O, NULL},
    {"plan", session_plan, METH_NOARGS, NULL},
    {"set_timers", session_set_timers, METH_O, NULL},
    {"describe", session_describe, METH_NOARGS, NULL},
    {0},
};

static PyType_Slot session_slots[] = {
    {Py_tp_new, (void *)session_new},
    {Py_tp_dealloc, (void *)session_dealloc},
    {Py_tp_methods, session_methods},
    {0},
};

PyMODINIT_FUNC PyInit__core(void);

PyMODINIT_FUNC PyInit__core(void) {
    static PyType_Spec spec = {"lamina._core.Session", sizeof(session), 0, Py_TPFLAGS_DEFAULT, session_slots};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "lamina._core", .m_size = -1};
    if (!core_import())
        return NULL;
    if (pthread_atfork(NULL, NULL, count_fork) != 0)
        return PyErr_NoMemory();
    PyObject *type = PyType_FromSpec(&spec);
    PyObject *module = type ? PyModule_Create(&definition) : NULL;
    if (module && (PyModule_AddObjectRef(module, "Session", type) < 0 ||
                   PyModule_AddStringConstant(module, "VERSION", LAMINA_VERSION) < 0))
        Py_CLEAR(module);
    Py_XDECREF(type);
    return module;
}
