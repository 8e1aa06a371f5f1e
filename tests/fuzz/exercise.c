#include "fuzz/exercise.h"

#include "base/map.h"
#include "base/random.h"
#include "format/format.h"
#include "session/session.h"

enum { FREE_EXTENT = 4, MAX_INPUT_ELEMENTS = 1 << 20 };

/* Small whole numbers are valid as indices, extents and truth values alike. */
static lamina_status make_input(lm_arena *arena, const lamina_port *port, lm_random *random, lamina_tensor *input) {
    lm_tensor tensor = {.type = port->type, .shape = port->shape.rank < 0 ? LM_SHAPE(FREE_EXTENT) : port->shape};
    for (int axis = 0; axis < tensor.shape.rank; axis++)
        if (tensor.shape.dim[axis] < 0)
            tensor.shape.dim[axis] = FREE_EXTENT;
    LM_TRY(lm_shape_check(&tensor.shape));
    const int64_t count = lm_tensor_count(&tensor);
    if (!tensor.type || count > MAX_INPUT_ELEMENTS)
        return lm_unsupported("no input is made for \"%s\"", port->name);
    const size_t size = lamina_type_size(tensor.type);
    LM_ALLOCATED(tensor.data = lm_arena_alloc(arena, (size_t)count, size));
    float *reals;
    LM_NEW(arena, reals, count);
    for (int64_t i = 0; i < count; i++) {
        reals[i] = lm_random_float(random, -2, 2);
        ((uint8_t *)tensor.data)[i * size] = (uint8_t)lm_random_int(random, 0, tensor.type == LAMINA_BOOL ? 1 : 2);
    }
    if (lm_type_is_float(tensor.type))
        lm_tensor_from_reals(&tensor, reals);
    *input = (lamina_tensor){tensor.type, tensor.shape, tensor.data, lm_tensor_bytes(&tensor)};
    return LAMINA_OK;
}

static lamina_status plan_and_run(lamina_session *session, const lamina_tensor *inputs, lamina_tensor *outputs,
                                  int64_t max_ops) {
    LM_TRY(lamina_session_prepare(session, inputs, NULL));
    const lamina_plan *plan = lamina_session_plan(session);
    LM_ALLOCATED(plan);
    int64_t ops = 0;
    for (int i = 0; i < plan->step_count; i++)
        ops = lm_saturating_add(ops, lm_max(plan->steps[i].ops, 0));
    if (ops > max_ops)
        return lm_fail(LAMINA_ERROR_LIMIT, "the plan is too long to run");
    return lamina_session_run(session, inputs, outputs);
}

static lamina_status run_session(lm_arena *arena, lamina_session *session, const lamina_tensor *inputs,
                                 int output_count, int64_t max_ops, uint64_t *digest) {
    lamina_tensor *outputs;
    LM_NEW(arena, outputs, output_count);
    LM_TRY(plan_and_run(session, inputs, outputs, max_ops));
    *digest = 0;
    for (int i = 0; i < output_count; i++)
        *digest = lm_hash(*digest, outputs[i].data, outputs[i].bytes);
    return LAMINA_OK;
}

lamina_status exercise_inputs(lamina_model *model, const lamina_options *options, const lamina_tensor *inputs,
                              int64_t max_ops, uint64_t *digest) {
    lamina_session *session;
    lm_arena arena = {0};
    LM_TRY(lamina_session_create(model, options, &session));
    const lamina_status status =
        run_session(&arena, session, inputs, lamina_model_output_count(model), max_ops, digest);
    lamina_session_free(session);
    lm_arena_free(&arena);
    return status;
}

static lamina_status write_and_run(lm_arena *arena, lamina_model *model, const lamina_options *options, int64_t max_ops,
                                   uint64_t *digest) {
    lm_bytes written;
    if (lm_model_serialize(arena, lm_model_source(model), &written) == LAMINA_ERROR_MEMORY)
        return LAMINA_ERROR_MEMORY;
    lamina_tensor *inputs;
    lm_random random = {0};
    LM_NEW(arena, inputs, lamina_model_input_count(model));
    for (int i = 0; i < lamina_model_input_count(model); i++)
        LM_TRY(make_input(arena, lamina_model_input(model, i), &random, &inputs[i]));
    return exercise_inputs(model, options, inputs, max_ops, digest);
}

lamina_status exercise_model(lm_bytes content, const lamina_options *options, int64_t max_ops, uint64_t *digest) {
    lamina_model *model;
    lm_arena arena = {0};
    LM_TRY(lamina_model_load_memory(content.data, content.size, NULL, &model));
    const lamina_status status = write_and_run(&arena, model, options, max_ops, digest);
    lamina_model_free(model);
    lm_arena_free(&arena);
    return status;
}
