#include "session/model.h"

#include <stdlib.h>

#include "format/format.h"
#include "zoo/zoo.h"

static lamina_status list_ports(lm_arena *arena, lm_tensor *const *tensors, int count, lamina_port **ports) {
    LM_NEW(arena, *ports, count);
    for (int i = 0; i < count; i++) {
        const lm_tensor *tensor = tensors[i];
        lamina_port *port = &(*ports)[i];
        *port = (lamina_port){.name = tensor->name, .type = tensor->type, .shape = tensor->shape};
        for (int axis = 0; axis < tensor->shape.rank && tensor->dim_name; axis++)
            port->dim_name[axis] = tensor->dim_name[axis];
        if (tensor->quant.count == 1) {
            port->scale = tensor->quant.scale[0];
            port->zero_point = tensor->quant.zero[0];
        }
    }
    return LAMINA_OK;
}

static lamina_status begin(lamina_model **model) {
    if (!model)
        return lm_fail(LAMINA_ERROR_ARGUMENT, "no place was given for the model");
    LM_ALLOCATED(*model = calloc(1, sizeof **model));
    (*model)->references = 1;
    lm_weight_store_init(&(*model)->weights);
    (*model)->weights.lasting = &(*model)->arena;
    return LAMINA_OK;
}

/* Finishes a model whose source was read with `status`, or frees it. */
static lamina_status end(lamina_model **model, lamina_status status) {
    lamina_model *made = *model;
    if (status == LAMINA_OK)
        status = list_ports(&made->arena, made->source->inputs, made->source->input_count, &made->inputs);
    if (status == LAMINA_OK)
        status = list_ports(&made->arena, made->source->outputs, made->source->output_count, &made->outputs);
    if (status != LAMINA_OK) {
        lamina_model_free(made);
        *model = NULL;
    }
    return status;
}

static lamina_status read_path(lamina_model *model, const char *path) {
    if (!path)
        return lm_fail(LAMINA_ERROR_ARGUMENT, "the model's path is NULL");
    lm_graph *graph;
    LM_ALLOCATED(model->path = lm_arena_string(&model->arena, path));
    LM_TRY((lm_zoo_is_name(path) ? lm_zoo_build : lm_model_read)(&model->arena, path, &graph));
    model->source = graph;
    return LAMINA_OK;
}

lamina_status lamina_model_load(const char *path, lamina_model **model) {
    LM_TRY(begin(model));
    return end(model, read_path(*model, path));
}

static lamina_status read_memory(lamina_model *model, const void *data, size_t size, const char *folder) {
    if (!data && size)
        return lm_fail(LAMINA_ERROR_ARGUMENT, "the model's data is NULL");
    lm_graph *graph;
    LM_TRY(lm_model_parse(&model->arena, (lm_bytes){data, size}, folder, &graph));
    model->source = graph;
    return LAMINA_OK;
}

lamina_status lamina_model_load_memory(const void *data, size_t size, const char *folder, lamina_model **model) {
    LM_TRY(begin(model));
    return end(model, read_memory(*model, data, size, folder));
}

lamina_status lm_model_wrap(const lm_graph *graph, lamina_model **model) {
    LM_TRY(begin(model));
    (*model)->source = graph;
    return end(model, LAMINA_OK);
}

void lamina_model_free(lamina_model *model) {
    if (!model || --model->references > 0)
        return;
    lm_weight_store_free(&model->weights);
    lm_arena_free(&model->arena);
    free(model);
}

const lm_graph *lm_model_source(const lamina_model *model) {
    return model->source;
}

int lamina_model_input_count(const lamina_model *model) {
    return model->source->input_count;
}

int lamina_model_output_count(const lamina_model *model) {
    return model->source->output_count;
}

const lamina_port *lamina_model_input(const lamina_model *model, int index) {
    return index >= 0 && index < model->source->input_count ? &model->inputs[index] : NULL;
}

const lamina_port *lamina_model_output(const lamina_model *model, int index) {
    return index >= 0 && index < model->source->output_count ? &model->outputs[index] : NULL;
}
