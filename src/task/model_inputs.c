#include "task/model_inputs.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/random.h"
#include "format/npy.h"
#include "graph/op.h"
#include "session/session.h"

/* For dimensions that nothing sets. A side of 320 suits strides of up to 64. */
enum { DEFAULT_SIDE = 320, RANDOM_SEED = 1 };

static const lm_tensor *declared(const lm_model_inputs *self, int index) {
    return self->graph->inputs[index];
}

int lm_model_inputs_named(const lm_model_inputs *self, const char *operand, const char **rest) {
    *rest = operand;
    for (int i = 0; i < self->graph->input_count; i++) {
        const size_t length = strlen(declared(self, i)->name);
        if (strncmp(operand, declared(self, i)->name, length) == 0 && operand[length] == '=') {
            *rest = operand + length + 1;
            return i;
        }
    }
    return -1;
}

static void append_inputs(const lm_model_inputs *self) {
    for (int i = 0; i < self->graph->input_count; i++)
        lm_error_append("%s '%s' (%s)", i ? "," : "", declared(self, i)->name,
                        lm_shape_format(&declared(self, i)->shape).text);
}

static bool parse_shape(const char *text, lamina_shape *shape) {
    char *end;
    for (shape->rank = 0; shape->rank < LAMINA_MAX_RANK && isdigit((unsigned char)*text); text = end + 1) {
        shape->dim[shape->rank] = strtoll(text, &end, 10);
        if (shape->dim[shape->rank++] == 0 || (*end && *end != 'x' && *end != ','))
            return false;
        if (!*end)
            return true;
    }
    return false;
}

static bool shape_fits(const lamina_shape *shape, const lamina_shape *pattern) {
    for (int axis = 0; axis < pattern->rank && axis < shape->rank; axis++)
        if (pattern->dim[axis] >= 0 && pattern->dim[axis] != shape->dim[axis])
            return false;
    return pattern->rank < 0 || pattern->rank == shape->rank;
}

static lamina_status apply_shape(lm_model_inputs *self, const char *flag) {
    const char *text;
    int index = lm_model_inputs_named(self, flag, &text);
    if (index < 0 && (strchr(flag, '=') || self->graph->input_count != 1)) {
        lm_error_set("--shape %s names no input; the model has", flag);
        append_inputs(self);
        return LAMINA_ERROR_ARGUMENT;
    }
    index = (int)lm_max(index, 0);
    lamina_shape shape = {0};
    if (!parse_shape(text, &shape))
        return lm_fail(LAMINA_ERROR_ARGUMENT, "--shape takes up to %d extents, as in 1x3x640x640, not '%s'",
                       LAMINA_MAX_RANK, text);
    LM_TRY_IN(lm_shape_check(&shape), "--shape");
    /* A TFLite model's inputs may be resized whatever it declares; the session says whether its graph can follow. */
    if (!shape_fits(&shape, &declared(self, index)->shape) &&
        !(self->graph->format == LM_FORMAT_TFLITE && shape.rank == declared(self, index)->shape.rank))
        return lm_fail(LAMINA_ERROR_ARGUMENT, "--shape %s: input '%s' has the shape %s", flag,
                       declared(self, index)->name, lm_shape_format(&declared(self, index)->shape).text);
    self->wanted[index] = self->inputs[index].shape = shape;
    return LAMINA_OK;
}

lamina_status lm_model_inputs_open(lm_model_inputs *self, const char *path, const lm_task_options *options) {
    return lm_model_inputs_open_content(self, path, (lm_bytes){0}, options);
}

lamina_status lm_model_inputs_open_content(lm_model_inputs *self, const char *path, lm_bytes content,
                                           const lm_task_options *options) {
    *self = (lm_model_inputs){.options = options, .path = path};
    const double start = lm_now_us();
    LM_TRY(content.data ? lamina_model_load_memory(content.data, content.size, NULL, &self->model)
                        : lamina_model_load(path, &self->model));
    self->load_us = lm_now_us() - start;
    self->graph = lm_model_source(self->model);
    LM_NEW(&self->arena, self->inputs, self->graph->input_count);
    LM_NEW(&self->arena, self->wanted, self->graph->input_count);
    LM_NEW(&self->arena, self->outputs, self->graph->output_count);
    for (int i = 0; i < self->graph->input_count; i++)
        self->wanted[i] = declared(self, i)->shape;
    lm_model_inputs_clear(self);
    for (int i = 0; i < options->shapes.count; i++)
        LM_TRY(apply_shape(self, options->shapes.items[i]));
    return LAMINA_OK;
}

void lm_model_inputs_close(lm_model_inputs *self) {
    lamina_session_free(self->session);
    lamina_model_free(self->model);
    lm_arena_free(&self->data);
    lm_arena_free(&self->arena);
    *self = (lm_model_inputs){0};
}

void lm_model_inputs_clear(lm_model_inputs *self) {
    lm_arena_reset(&self->data);
    self->placement = (lm_placement){0};
    for (int i = 0; i < self->graph->input_count; i++)
        self->inputs[i] = (lamina_tensor){.type = declared(self, i)->type, .shape = self->wanted[i]};
}

static void choose_extents(lamina_shape *shape) {
    lm_image_axes axes;
    if (shape->rank == 4 && shape->dim[1] < 0 && shape->dim[3] < 0)
        shape->dim[1] = LM_RGB;
    const bool image = lm_image_axes_of(shape, &axes) || shape->rank == 4;
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dim[axis] < 0)
            shape->dim[axis] = image && axis >= shape->rank - 3 ? DEFAULT_SIDE : 1;
}

lamina_status lm_model_inputs_settle(lm_model_inputs *self, const lm_task_io *io) {
    for (int i = 0; i < self->graph->input_count; i++) {
        lamina_shape *shape = &self->inputs[i].shape;
        const char *name = declared(self, i)->name;
        if (lm_shape_is_known(shape))
            continue;
        if (shape->rank < 0)
            return lm_fail(LAMINA_ERROR_ARGUMENT, "%s: input '%s' has no stated shape; give one with --shape",
                           self->path, name);
        choose_extents(shape);
        if (io)
            lm_task_note(io, "input '%s' is %s; using %s, which --shape changes", name,
                         lm_shape_format(&self->wanted[i]).text, lm_shape_format(shape).text);
    }
    return LAMINA_OK;
}

/* Gives the input memory for its shape. */
static lamina_status allocate(lm_model_inputs *self, int index, lm_tensor *tensor) {
    lamina_tensor *input = &self->inputs[index];
    *tensor = lm_tensor_with_data(declared(self, index), input);
    LM_TRY(lm_tensor_alloc(tensor, &self->data));
    input->data = tensor->data;
    input->bytes = lm_tensor_bytes(tensor);
    return LAMINA_OK;
}

static lamina_status read_array(lm_model_inputs *self, int index, const char *path) {
    lamina_tensor array, *input = &self->inputs[index];
    LM_TRY(lm_npy_read(&self->data, path, &array));
    /* NumPy makes float64 unless told otherwise, so floats of any width are taken. */
    const bool converts = array.type != input->type && lm_type_is_float(array.type) && lm_type_is_float(input->type);
    LM_REQUIRE((array.type == input->type || converts) && shape_fits(&array.shape, &input->shape),
               "%s: it holds %s %s, but input '%s' takes %s %s", path, lamina_type_name(array.type),
               lm_shape_format(&array.shape).text, declared(self, index)->name, lamina_type_name(input->type),
               lm_shape_format(&input->shape).text);
    if (!converts) {
        *input = array;
        return LAMINA_OK;
    }
    const lm_tensor source = {.type = array.type, .shape = array.shape, .data = array.data};
    lm_tensor target;
    float *reals;
    input->shape = array.shape;
    LM_TRY(allocate(self, index, &target));
    LM_NEW(&self->data, reals, lm_tensor_count(&source));
    lm_tensor_to_reals(&source, reals);
    lm_tensor_from_reals(&target, reals);
    return LAMINA_OK;
}

static lamina_status read_photo(lm_model_inputs *self, int index, const char *path, const lm_recipe *recipe) {
    lamina_shape *shape = &self->inputs[index].shape;
    lm_image_axes axes;
    if (!lm_image_axes_of(shape, &axes))
        return lm_fail(LAMINA_ERROR_ARGUMENT,
                       "%s: input '%s' has the shape %s, which is not an image's; give it a .npy file", self->path,
                       declared(self, index)->name, lm_shape_format(shape).text);
    lm_image photo;
    lm_tensor tensor;
    LM_TRY(
        lm_photo_queue_read(self->queue, &self->data, path, lm_least_photo_side(&recipe->preprocess, shape), &photo));
    LM_TRY_IN(lm_recipe_check_photos(recipe), "%s", self->path);
    LM_TRY_IN(lm_shape_for_photo(&recipe->preprocess, &photo, shape), "%s", path);
    LM_TRY(allocate(self, index, &tensor));
    lm_placement other, *placement = index == 0 || !self->placement.photo[0] ? &self->placement : &other;
    LM_TRY_IN(lm_photo_to_tensor(&recipe->preprocess, &photo, &self->data, &tensor, placement), "%s", self->path);
    return LAMINA_OK;
}

lamina_status lm_model_inputs_read(lm_model_inputs *self, int index, const char *path, const lm_recipe *recipe) {
    if (lm_is_photo(path))
        return read_photo(self, index, path, recipe);
    LM_TRY(read_array(self, index, path));
    if (index == 0)
        self->placement = lm_placement_of_shape(&self->inputs[0].shape);
    return LAMINA_OK;
}

lamina_status lm_model_inputs_assign(lm_model_inputs *self, lm_strings files, const char **paths) {
    const int count = self->graph->input_count;
    memset(paths, 0, (size_t)count * sizeof *paths);
    for (int pass = 0; pass < 2; pass++) /* those with a name first */
        for (int i = 0; i < files.count; i++) {
            const char *path;
            int index = lm_model_inputs_named(self, files.items[i], &path);
            if ((index < 0) != pass)
                continue;
            for (index = pass ? 0 : index; pass && index < count && paths[index];)
                index++;
            if (index == count || paths[index]) {
                lm_error_set("%s: no input is left for it; the model has", files.items[i]);
                append_inputs(self);
                return LAMINA_ERROR_ARGUMENT;
            }
            paths[index] = path;
        }
    return LAMINA_OK;
}

/* Floats lie in 0..1 and bytes span their range. Wider integers are usually sizes or indices, and are 1. */
static lamina_status fill_randomly(lm_model_inputs *self, int index) {
    lm_tensor tensor;
    LM_TRY_IN(allocate(self, index, &tensor), "%s: input '%s'", self->path, tensor.name);
    lm_random random = {(uint64_t)(RANDOM_SEED + index)};
    const int64_t count = lm_tensor_count(&tensor);
    if (lm_type_is_float(tensor.type)) {
        float *reals = tensor.data;
        if (tensor.type != LAMINA_FLOAT32)
            LM_NEW(&self->data, reals, count);
        for (int64_t i = 0; i < count; i++)
            reals[i] = lm_random_float(&random, 0, 1);
        lm_tensor_from_reals(&tensor, reals);
        return LAMINA_OK;
    }
    const size_t size = lamina_type_size(tensor.type);
    const bool any_bits = tensor.quant.count || (size == 1 && tensor.type != LAMINA_BOOL);
    for (int64_t i = 0; i < count; i++) {
        const uint64_t bits = any_bits ? lm_random_bits(&random) : 1;
        memcpy((char *)tensor.data + (size_t)i * size, &bits, size);
    }
    return LAMINA_OK;
}

lamina_status lm_model_inputs_recipe(lm_model_inputs *self, const lm_graph *last, lm_recipe *recipe) {
    return lm_recipe_of(&self->arena, self->path, self->graph, last, &self->options->vision, recipe);
}

lamina_status lm_model_inputs_fill(lm_model_inputs *self, lm_strings files, const lm_task_io *io) {
    const char **paths;
    LM_NEW(&self->arena, paths, self->graph->input_count);
    LM_TRY(lm_model_inputs_assign(self, files, paths));
    lm_recipe recipe;
    if (files.count)
        LM_TRY(lm_model_inputs_recipe(self, self->graph, &recipe));
    for (int i = 0; i < self->graph->input_count && files.count; i++)
        if (paths[i])
            LM_TRY(lm_model_inputs_read(self, i, paths[i], &recipe));
    LM_TRY(lm_model_inputs_settle(self, io));
    for (int i = 0; i < self->graph->input_count; i++)
        if (!paths[i])
            LM_TRY(fill_randomly(self, i));
    return LAMINA_OK;
}

lamina_status lm_model_inputs_infer(lm_model_inputs *self, lm_graph **graph) {
    LM_TRY(lm_graph_clone(self->graph, &self->arena, graph));
    for (int i = 0; i < self->graph->input_count; i++)
        (*graph)->inputs[i]->shape = self->inputs[i].shape;
    LM_TRY_IN(lm_graph_infer(*graph), "%s", self->path);
    return LAMINA_OK;
}

/* Puts the model's path before the message, unless the session has. */
static lamina_status in_model(const lm_model_inputs *self, lamina_status status) {
    if (status != LAMINA_OK && status != LAMINA_ERROR_ARGUMENT &&
        strncmp(lamina_last_error(), self->path, strlen(self->path)) != 0)
        lm_error_prefix("%s", self->path);
    return status;
}

lamina_status lm_model_inputs_start(lm_model_inputs *self) {
    const double start = lm_now_us();
    const lamina_status status = lamina_session_create(self->model, &self->options->session, &self->session);
    self->load_us += lm_now_us() - start;
    return in_model(self, status);
}

lamina_status lm_model_inputs_ready(lm_model_inputs *self, const lm_task_options *options, const lm_task_io *io) {
    LM_TRY(lm_model_inputs_open(self, options->operands.items[0], options));
    LM_TRY(lm_model_inputs_start(self));
    return lm_model_inputs_fill(self, lm_task_inputs(options), io);
}

lamina_status lm_model_inputs_run(lm_model_inputs *self) {
    for (int i = 0; i < self->graph->output_count; i++)
        self->outputs[i].data = NULL;
    return in_model(self, lamina_session_run(self->session, self->inputs, self->outputs));
}

lamina_status lm_check_model_output(const lm_task_options *options, const lm_graph *graph, const char *path) {
    const char *extension = graph->format == LM_FORMAT_TFLITE ? ".tflite" : ".onnx";
    if ((lm_has_extension(path, ".onnx") || lm_has_extension(path, ".tflite")) && !lm_has_extension(path, extension))
        return lm_fail(LAMINA_ERROR_ARGUMENT, "%s: the model keeps its format, so name the file %s", path, extension);
    return lm_check_not_among(path, options->operands);
}
