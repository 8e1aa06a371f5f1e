#include <stdlib.h>
#include <string.h>

#include "session/model.h"
#include "session/tune.h"

struct lamina_session {
    lamina_model *model;
    lm_runtime runtime;
    lm_plan_cache plans;
    lm_plan *current;
    bool resizable;
    lm_arena described; /* holds `description`, which is stale while its steps are NULL */
    lamina_plan description;
    lm_arena tuned; /* holds the latest tuning's result */
};

/* Puts the model's path before the message of a failure. */
static lamina_status in_model(const lamina_model *model, lamina_status status) {
    if (status != LAMINA_OK && model->path)
        lm_error_prefix("%s", model->path);
    return status;
}

static lamina_status open_gpu(lm_runtime *runtime, const lamina_options *options) {
    if (options->device == LAMINA_DEVICE_CPU)
        return LAMINA_OK;
    if (runtime->references_only)
        return lm_fail(LAMINA_ERROR_ARGUMENT, "the reference operators run on the CPU only");
    runtime->gpu = (lm_gpu){.uses_halves = options->precision == LAMINA_PRECISION_FAST, .choices = &runtime->choices};
    return (options->device == LAMINA_DEVICE_CUDA ? &lm_cuda_driver : &lm_opencl_driver)->open(&runtime->gpu.device);
}

static lamina_status configure(lamina_session *session, const lamina_options *options) {
    if (options->threads < 0 || options->threads > LM_MAX_THREADS)
        return lm_fail(LAMINA_ERROR_ARGUMENT, "the thread count must be from 0 to %d, not %d", LM_MAX_THREADS,
                       options->threads);
    if ((unsigned)options->precision > LAMINA_PRECISION_FAST || (unsigned)options->fuse > LAMINA_FUSE_NONE ||
        (unsigned)options->device > LAMINA_DEVICE_CUDA)
        return lm_fail(LAMINA_ERROR_ARGUMENT, "unknown precision, fusion level or device");
    session->resizable = options->resizable;
    lm_runtime *runtime = &session->runtime;
    runtime->references_only = options->isa && strcmp(options->isa, "reference") == 0;
    runtime->cpu = (lm_cpu){.precision = options->precision,
                            .fuse = options->fuse,
                            .weights = &session->model->weights,
                            .choices = &runtime->choices};
    LM_TRY(lm_kernels_select(runtime->references_only ? NULL : options->isa, &runtime->cpu.kernels));
    LM_TRY(in_model(session->model, lm_graph_check_supported(session->model->source)));
    LM_TRY(lm_team_create(runtime->references_only ? 1 : options->threads, &runtime->cpu.team));
    LM_TRY(open_gpu(runtime, options));
    if (!options->untuned)
        lm_choices_recall(runtime, session->model->source);
    return LAMINA_OK;
}

lamina_status lamina_session_create(lamina_model *model, const lamina_options *options, lamina_session **session) {
    if (!model || !session)
        return lm_fail(LAMINA_ERROR_ARGUMENT, "a session needs a model and a place to be put");
    LM_ALLOCATED(*session = calloc(1, sizeof **session));
    (*session)->model = model;
    model->references++;
    const lamina_status status = configure(*session, options ? options : &(lamina_options){0});
    if (status != LAMINA_OK) {
        lamina_session_free(*session);
        *session = NULL;
    }
    return status;
}

void lamina_session_free(lamina_session *session) {
    if (!session)
        return;
    lm_plan_cache_free(&session->plans);
    lm_runtime_free(&session->runtime);
    lm_arena_free(&session->tuned);
    lm_arena_free(&session->described);
    lamina_model_free(session->model);
    free(session);
}

static lamina_status check_input(const lamina_port *port, const lamina_tensor *input, bool resizable, bool with_data) {
    if (input->type != port->type)
        return lm_invalid("it is %s, and the model takes %s", lamina_type_name(input->type),
                          lamina_type_name(port->type));
    LM_TRY(lm_shape_check(&input->shape));
    bool fits = port->shape.rank < 0 || port->shape.rank == input->shape.rank;
    for (int axis = 0; fits && !resizable && axis < port->shape.rank; axis++)
        fits = port->shape.dim[axis] < 0 || port->shape.dim[axis] == input->shape.dim[axis];
    LM_REQUIRE(fits, "it has shape %s, and the model takes %s", lm_shape_format(&input->shape).text,
               lm_shape_format(&port->shape).text);
    const size_t size = lamina_type_size(input->type), bytes = (size_t)lm_shape_count(&input->shape) * size;
    LM_REQUIRE(size, "its type is not supported");
    if (with_data && bytes && (!input->data || input->bytes < bytes || (uintptr_t)input->data % size))
        return lm_fail(LAMINA_ERROR_ARGUMENT, "its data must be %zu bytes, aligned for %s", bytes,
                       lamina_type_name(input->type));
    return LAMINA_OK;
}

/* Whether it is memory that the latest run lent the caller, and that the next will reuse. */
static bool is_lent(const lamina_session *session, const lamina_tensor *tensor) {
    return session->current && lm_arena_holds(&session->current->results, tensor->data);
}

static lamina_status select_plan(lamina_session *session, const lamina_tensor *inputs, bool with_data) {
    const lamina_model *model = session->model;
    if (!inputs && model->source->input_count)
        return lm_fail(LAMINA_ERROR_ARGUMENT, "the inputs are NULL");
    for (int i = 0; i < model->source->input_count; i++) {
        LM_TRY_IN(check_input(&model->inputs[i], &inputs[i], session->resizable, with_data), "input '%s'",
                  model->inputs[i].name);
        if (with_data && inputs[i].bytes && is_lent(session, &inputs[i]))
            return lm_fail(
                LAMINA_ERROR_ARGUMENT,
                "input '%s' is an output in the session's own memory, which this run would overwrite: copy it first",
                model->inputs[i].name);
    }
    const lm_plan *previous = session->current;
    LM_TRY(lm_plan_find(&session->plans, &session->runtime, model->source, inputs, &session->current));
    if (session->current != previous || session->current->late_count)
        session->description.steps = NULL;
    return LAMINA_OK;
}

lamina_status lamina_session_prepare(lamina_session *session, const lamina_tensor *inputs, lamina_tensor *outputs) {
    LM_TRY(in_model(session->model, select_plan(session, inputs, false)));
    const lm_graph *graph = session->current->graph;
    for (int i = 0; outputs && i < graph->output_count; i++) {
        const lm_tensor *output = graph->outputs[i];
        const bool is_known = lm_shape_is_known(&output->shape);
        outputs[i].type = output->type;
        outputs[i].shape = is_known ? output->shape : LM_UNKNOWN_SHAPE;
        outputs[i].bytes = is_known ? lm_tensor_bytes(output) : 0;
    }
    return LAMINA_OK;
}

lamina_status lamina_session_run(lamina_session *session, const lamina_tensor *inputs, lamina_tensor *outputs) {
    if (!outputs)
        return lm_fail(LAMINA_ERROR_ARGUMENT, "the outputs are NULL");
    for (int i = 0; i < session->model->source->output_count; i++)
        if (is_lent(session, &outputs[i]))
            outputs[i].data = NULL;
    LM_TRY(in_model(session->model, select_plan(session, inputs, true)));
    return in_model(session->model, lm_plan_run(session->current, inputs, outputs));
}

lamina_status lamina_session_tune(lamina_session *session, const lamina_tensor *inputs, const lamina_tuning *tuning,
                                  lamina_tuned *result) {
    if (!result)
        return lm_fail(LAMINA_ERROR_ARGUMENT, "no place was given for the result");
    const lamina_model *model = session->model;
    lm_runtime *runtime = &session->runtime;
    LM_TRY(in_model(model, select_plan(session, inputs, true)));
    lm_plan_cache_free(&session->plans);
    session->current = NULL;
    lm_arena_reset(&session->tuned);
    lm_choices_recall(runtime, model->source);
    /* A cache that cannot be written should not cost the user the whole budget. */
    LM_TRY(lm_choices_remember(runtime, model->source, &session->tuned, &result->path));
    LM_TRY(in_model(model, lm_tune(runtime, model->source, inputs, tuning ? tuning : &(lamina_tuning){0},
                                   &session->tuned, result)));
    LM_TRY(lm_choices_remember(runtime, model->source, &session->tuned, &result->path));
    return in_model(model, select_plan(session, inputs, true));
}

lamina_status lamina_session_measure_floors(lamina_session *session) {
    session->description.steps = NULL;
    return lm_rates_measure(&session->runtime.cpu, &session->runtime.rates);
}

void lamina_session_set_timers(lamina_session *session, bool on) {
    session->runtime.timed = on;
}

const lamina_plan *lamina_session_plan(lamina_session *session) {
    if (!session->current)
        return NULL;
    if (!session->description.steps) {
        lm_arena_reset(&session->described);
        if (lm_plan_describe(session->current, &session->described, &session->description) != LAMINA_OK) {
            session->description.steps = NULL;
            return NULL;
        }
    }
    lm_plan_update_times(session->current, &session->description);
    return &session->description;
}
