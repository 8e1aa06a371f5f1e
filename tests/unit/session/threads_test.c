/* Sessions of one model on several threads at once. `make sanitize` runs this under ThreadSanitizer. */
#include <pthread.h>

#include "fixture.h"

enum { CALLERS = 4, RUNS = 2 };

typedef struct caller {
    pthread_t thread;
    pthread_barrier_t *start;
    lamina_model *model;
    const lamina_tensor *input;
    lamina_session *session;
    lamina_tensor outputs[MAX_OUTPUTS];
    lamina_status status;
} caller;

/* The callers meet first, so that they also plan and pack weights at the same time. */
static void *call(void *argument) {
    caller *self = argument;
    pthread_barrier_wait(self->start);
    self->status = lamina_session_create(self->model, &(lamina_options){.threads = 2}, &self->session);
    for (int run = 0; run < RUNS && self->status == LAMINA_OK; run++) {
        memset(self->outputs, 0, sizeof self->outputs);
        self->status = lamina_session_run(self->session, self->input, self->outputs);
    }
    return NULL;
}

static void *free_session(void *argument) {
    lamina_session_free(((caller *)argument)->session);
    return NULL;
}

static void on_every_thread(caller callers[CALLERS], void *(*function)(void *)) {
    for (int i = 0; i < CALLERS; i++)
        assert_int_equal(pthread_create(&callers[i].thread, NULL, function, &callers[i]), 0);
    for (int i = 0; i < CALLERS; i++)
        pthread_join(callers[i].thread, NULL);
}

static void callers_agree(void **name) {
    lamina_model *model;
    assert_ok(lamina_model_load(*name, &model));
    const lamina_tensor input = make_input(model);
    pthread_barrier_t start;
    pthread_barrier_init(&start, NULL, CALLERS);
    caller callers[CALLERS];
    for (int i = 0; i < CALLERS; i++)
        callers[i] = (caller){.start = &start, .model = model, .input = &input};
    on_every_thread(callers, call);
    for (int i = 0; i < CALLERS; i++) {
        assert_int_equal(callers[i].status, LAMINA_OK);
        for (int output = 0; output < lamina_model_output_count(model); output++) {
            const lamina_tensor *first = &callers[0].outputs[output];
            assert_true(first->bytes > 0);
            assert_memory_equal(callers[i].outputs[output].data, first->data, first->bytes);
        }
    }
    lamina_model_free(model); /* the last session to go releases it */
    on_every_thread(callers, free_session);
    pthread_barrier_destroy(&start);
    free(input.data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(callers_agree, "zoo:mobilenet_v2"),
        cmocka_unit_test_prestate(callers_agree, "zoo:mobilenet_v2_int8"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
