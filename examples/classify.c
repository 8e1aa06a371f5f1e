/* Prints the class that a 224x224 float classifier gives a blank image. */
#include <lamina.h>
#include <stdio.h>

static float image[3][224][224];

int main(int argc, char **argv) {
    lamina_model *model = NULL;
    lamina_session *session = NULL;
    lamina_tensor input = {LAMINA_FLOAT32, {4, {1, 3, 224, 224}}, image, sizeof image};
    lamina_tensor output = {0}; /* no memory given: the session lends its own */
    int status = 1;

    if (lamina_model_load(argc > 1 ? argv[1] : "zoo:mobilenet_v2", &model) ||
        lamina_session_create(model, NULL, &session)) {
        fprintf(stderr, "%s\n", lamina_last_error());
    } else if (lamina_model_input_count(model) != 1 || lamina_model_output_count(model) != 1 ||
               lamina_model_output(model, 0)->type != LAMINA_FLOAT32) {
        fputs("not a float classifier\n", stderr);
    } else if (lamina_session_run(session, &input, &output)) {
        fprintf(stderr, "%s\n", lamina_last_error());
    } else {
        const float *scores = output.data;
        size_t best = 0;
        for (size_t i = 1; i < output.bytes / sizeof *scores; i++)
            best = scores[i] > scores[best] ? i : best;
        printf("class %zu\n", best);
        status = 0;
    }
    lamina_session_free(session);
    lamina_model_free(model);
    return status;
}
