/* Counts and refuses the library's allocations, which the linker sends through the wrappers here. */
#include <stdatomic.h>
#include <sys/mman.h>

#include "fixture.h"

static atomic_long allocations, refused_allocation = -1;

#define WRAP(name, parameters, arguments, failure) \
    void *__real_##name parameters; \
    void *__wrap_##name parameters; \
    void *__wrap_##name parameters { \
        return allocations++ == refused_allocation ? (failure) : __real_##name arguments; \
    }
WRAP(malloc, (size_t size), (size), NULL)
WRAP(calloc, (size_t count, size_t size), (count, size), NULL)
WRAP(realloc, (void *old, size_t size), (old, size), NULL)
WRAP(aligned_alloc, (size_t alignment, size_t size), (alignment, size), NULL)
WRAP(mmap, (void *at, size_t size, int access, int flags, int file, off_t start),
     (at, size, access, flags, file, start), MAP_FAILED)

static lamina_status run(lamina_session *session, const lamina_tensor *input) {
    lamina_tensor outputs[MAX_OUTPUTS] = {0};
    return lamina_session_run(session, input, outputs);
}

static void a_steady_run_allocates_nothing(void **name) {
    lamina_model *model;
    lamina_session *session;
    assert_ok(lamina_model_load(*name, &model));
    assert_ok(lamina_session_create(model, &(lamina_options){.threads = 2}, &session));
    const lamina_tensor input = make_input(model);
    assert_ok(run(session, &input));
    assert_true(allocations > 0);
    allocations = 0;
    assert_ok(lamina_session_prepare(session, &input, NULL));
    assert_ok(run(session, &input));
    assert_int_equal(allocations, 0);
    lamina_session_free(session);
    lamina_model_free(model);
    free(input.data);
}

static lamina_status load_and_prepare(const char *name) {
    lamina_model *model = NULL;
    lamina_session *session = NULL;
    lamina_status status = lamina_model_load(name, &model);
    if (status == LAMINA_OK)
        status = lamina_session_create(model, &(lamina_options){.threads = 2}, &session);
    if (status == LAMINA_OK) {
        const lamina_port *port = lamina_model_input(model, 0);
        status = lamina_session_prepare(session, &(lamina_tensor){.type = port->type, .shape = port->shape}, NULL);
    }
    lamina_session_free(session);
    lamina_model_free(model);
    return status;
}

static void a_failed_allocation_is_an_error(void **name) {
    enum { SAMPLES = 24 };
    allocations = 0;
    assert_ok(load_and_prepare(*name));
    const long total = allocations;
    for (int sample = 0; sample <= SAMPLES; sample++) {
        allocations = 0;
        refused_allocation = (total - 1) * sample / SAMPLES;
        assert_int_equal(load_and_prepare(*name), LAMINA_ERROR_MEMORY);
    }
    refused_allocation = -1;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(a_steady_run_allocates_nothing, "zoo:mobilenet_v2"),
        cmocka_unit_test_prestate(a_steady_run_allocates_nothing, "zoo:ssd_mobilenet_v1_int8"),
        cmocka_unit_test_prestate(a_steady_run_allocates_nothing, "zoo:yolov5n_int8"),
        cmocka_unit_test_prestate(a_failed_allocation_is_an_error, "zoo:mobilenet_v2_int8"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
