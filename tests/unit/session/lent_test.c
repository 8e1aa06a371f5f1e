/* Outputs that are left in the session's own memory. */
#include "graph/builder.h"
#include "session/session.h"
#include "unit/check.h"

/* The places of the positive values, whose number changes from run to run; and the negated input. */
static lamina_session *open_session(lm_arena *arena) {
    lm_builder builder = {0};
    assert_ok(lm_graph_create(arena, "positives", &builder.graph));
    lm_tensor *x = lm_build_input(&builder, "x", LAMINA_FLOAT32, LM_SHAPE(3));
    lm_build_output(&builder, "places", LM_BUILD(&builder, LM_OP_NONZERO, {LM_BUILD(&builder, LM_OP_RELU, {x})}));
    lm_build_output(&builder, "negated", LM_BUILD(&builder, LM_OP_NEG, {x}));
    assert_ok(builder.status);
    lamina_model *model;
    lamina_session *session;
    assert_ok(lm_model_wrap(builder.graph, &model));
    assert_ok(lamina_session_create(model, &(lamina_options){.threads = 1}, &session));
    lamina_model_free(model);
    return session;
}

static void outputs_can_be_passed_again_but_not_as_inputs(void **state) {
    (void)state;
    lm_arena arena = {0};
    lamina_session *session = open_session(&arena);
    float values[] = {-1, 2, -3};
    const lamina_tensor input = {LAMINA_FLOAT32, LM_SHAPE(3), values, sizeof values};
    lamina_tensor outputs[2] = {0};
    assert_ok(lamina_session_run(session, &input, outputs));
    values[0] = values[2] = 5;
    assert_ok(lamina_session_run(session, &input, outputs));
    assert_int_equal(outputs[0].bytes, sizeof(int64_t[3]));
    assert_memory_equal(outputs[0].data, ((int64_t[]){0, 1, 2}), outputs[0].bytes);
    assert_memory_equal(outputs[1].data, ((float[]){-5, -2, -5}), sizeof values);
    assert_int_equal(lamina_session_run(session, &outputs[1], (lamina_tensor[2]){0}), LAMINA_ERROR_ARGUMENT);
    lamina_session_free(session);
    lm_arena_free(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(outputs_can_be_passed_again_but_not_as_inputs)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
