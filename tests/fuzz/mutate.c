/* Most changes to a model's bytes only break its framing. So most of the time this keeps the framing, and gives one
 * number an awkward value instead. */
#include "base/random.h"
#include "format/onnx/message.h"
#include "format/tflite/tflite.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);

static int64_t awkward_number(lm_random *random) {
    static const int64_t edges[] = {64,        255,      1 << 16, 1 << 30, INT32_MAX, INT32_MIN, INT64_C(1) << 32,
                                    INT64_MAX, INT64_MIN};
    const int choice = lm_random_int(random, 0, 3 * LM_COUNT(edges));
    return choice < LM_COUNT(edges) ? edges[choice] : lm_random_int(random, -2, 9);
}

/* Chooses one of the numbers that it is offered, each with the same chance. */
typedef struct picker {
    lm_random random;
    int64_t *chosen;
    int seen;
} picker;

static void offer(picker *pick, int64_t *numbers, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (lm_random_int(&pick->random, 0, pick->seen++) == 0)
            pick->chosen = &numbers[i];
}

static void offer_graph(picker *pick, const onnx_graph *graph) {
    for (size_t n = 0; n < graph->n_node; n++)
        for (size_t i = 0; i < graph->node[n]->n_attribute; i++) {
            onnx_attribute *attribute = graph->node[n]->attribute[i];
            offer(pick, &attribute->i, attribute->has_i != 0);
            offer(pick, attribute->ints, attribute->n_ints);
            if (attribute->g)
                offer_graph(pick, attribute->g);
        }
    for (size_t i = 0; i < graph->n_initializer; i++) {
        const onnx_tensor *tensor = graph->initializer[i];
        if (lm_onnx_type(tensor->data_type) == LAMINA_INT64)
            offer(pick, (int64_t *)tensor->raw_data.data, tensor->raw_data.len / sizeof(int64_t));
    }
    for (size_t i = 0; i < graph->n_input; i++) {
        const Lm__OnnxType *type = graph->input[i]->type;
        const Lm__OnnxShape *shape = type && type->tensor_type ? type->tensor_type->shape : NULL;
        for (size_t axis = 0; shape && axis < shape->n_dim; axis++)
            offer(pick, &shape->dim[axis]->dim_value, 1);
    }
}

/* The new size, or 0 if nothing was changed. */
static size_t mutate_onnx(picker *pick, uint8_t *data, size_t size, size_t max_size) {
    onnx_model *model = lm__onnx_model__unpack(NULL, size, data);
    if (model && model->graph)
        offer_graph(pick, model->graph);
    if (pick->chosen)
        *pick->chosen = awkward_number(&pick->random);
    const bool fits = pick->chosen && lm__onnx_model__get_packed_size(model) <= max_size;
    size = fits ? lm__onnx_model__pack(model, data) : 0;
    if (model)
        lm__onnx_model__free_unpacked(model, NULL);
    return size;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
    picker pick = {.random = {seed}};
    const lm_bytes content = {data, size};
    if (lm_random_int(&pick.random, 0, 2) == 0)
        return LLVMFuzzerMutate(data, size, max_size);
    if (lm_tflite_recognise(content)) {
        const int32_t number = (int32_t)lm_clamp(awkward_number(&pick.random), INT32_MIN, INT32_MAX);
        const size_t word = lm_random_bits(&pick.random) % (size / sizeof number);
        memcpy(data + word * sizeof number, &number, sizeof number);
        return size;
    }
    const size_t changed = lm_onnx_recognise(content) ? mutate_onnx(&pick, data, size, max_size) : 0;
    return changed ? changed : LLVMFuzzerMutate(data, size, max_size);
}
