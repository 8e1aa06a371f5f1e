/* The library's records as lists and dictionaries. */
#include "core.h"

#include "session/session.h"

typedef PyObject *describe_item(const void *items, int index);

static PyObject *list_of(describe_item *describe, const void *items, int count) {
    PyObject *list = PyList_New(count);
    for (int index = 0; list && index < count; index++) {
        PyObject *item = describe(items, index);
        if (!item || PyList_SetItem(list, index, item) < 0)
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *text_at(const void *texts, int index) {
    return core_text(((const char *const *)texts)[index]);
}

static PyObject *describe_port(const lamina_port *port, const lm_tensor *tensor) {
    lamina_shape default_shape = port->shape;
    for (int axis = 0; axis < default_shape.rank; axis++)
        if (default_shape.dim[axis] < 0)
            default_shape.dim[axis] = tensor->default_dim ? tensor->default_dim[axis] : 1;
    return Py_BuildValue("{sN sN sN si ss sN sN sf si}", "name", core_text(port->name), "alias",
                         core_text(tensor->alias ? tensor->alias : port->name), "default_shape",
                         core_shape(&default_shape), "index", tensor->id, "type",
                         port->type == LAMINA_TYPE_UNKNOWN ? NULL : lamina_type_name(port->type), "shape",
                         core_shape(&port->shape), "dim_names", list_of(text_at, port->dim_name, LAMINA_MAX_RANK),
                         "scale", port->scale, "zero_point", port->zero_point);
}

static PyObject *input_at(const void *model, int index) {
    return describe_port(lamina_model_input(model, index), lm_model_source(model)->inputs[index]);
}

static PyObject *output_at(const void *model, int index) {
    return describe_port(lamina_model_output(model, index), lm_model_source(model)->outputs[index]);
}

static PyObject *metadata_at(const void *entries, int index) {
    const lm_metadata *entry = (const lm_metadata *)entries + index;
    return Py_BuildValue("NN", core_text(entry->key),
                         PyBytes_FromStringAndSize((const char *)entry->value.data, (Py_ssize_t)entry->value.size));
}

PyObject *core_describe_model(const lamina_model *model) {
    const lm_graph *graph = lm_model_source(model);
    return Py_BuildValue("{sN sN sN sN sN sN}", "name", core_text(graph->name), "signature",
                         core_text(graph->signature), "producer", core_text(graph->producer), "inputs",
                         list_of(input_at, model, lamina_model_input_count(model)), "outputs",
                         list_of(output_at, model, lamina_model_output_count(model)), "metadata",
                         list_of(metadata_at, graph->metadata, graph->metadata_count));
}

static PyObject *step_at(const void *steps, int index) {
    const lamina_step *step = (const lamina_step *)steps + index;
    return Py_BuildValue("{sN sN sN sN sN sN sN sN sL sd}", "name", core_text(step->name), "unit",
                         core_text(step->unit), "reason", core_text(step->reason), "op", core_text(step->op), "kernel",
                         core_text(step->kernel), "precision", core_text(step->precision), "origin",
                         list_of(text_at, step->origin, step->origin_count), "shape", core_shape(&step->shape), "macs",
                         (long long)step->macs, "time_us", step->time_us);
}

PyObject *core_describe_plan(const lamina_plan *plan) {
    if (!plan)
        return Py_NewRef(Py_None);
    return Py_BuildValue("{sN sN si sN sn sn}", "isa", core_text(plan->isa), "gpu", core_text(plan->gpu), "threads",
                         plan->threads, "steps", list_of(step_at, plan->steps, plan->step_count), "arena_bytes",
                         (Py_ssize_t)plan->arena_bytes, "weight_bytes", (Py_ssize_t)plan->weight_bytes);
}
