#include "format/onnx/spell.h"

static void *allocate(onnx_speller *s, const void *content, size_t count, size_t size) {
    void *memory = s->status == LAMINA_OK ? lm_arena_copy(s->arena, content, count, size) : NULL;
    if (!memory)
        s->status = lm_out_of_memory();
    return memory;
}

const char *lm_spell_input(const onnx_speller *s, size_t index) {
    return index < s->from->n_input ? s->from->input[index] : "";
}

const char *lm_spell_output(const onnx_speller *s, size_t index) {
    return index < s->from->n_output ? s->from->output[index] : "";
}

const onnx_attribute *lm_spell_attribute(const onnx_speller *s, const char *name) {
    static const onnx_attribute absent;
    const onnx_attribute *found = lm_onnx_find_attribute(s->from->attribute, s->from->n_attribute, name);
    return found ? found : &absent;
}

float lm_spell_float(const onnx_speller *s, const char *name, float fallback) {
    const onnx_attribute *attribute = lm_spell_attribute(s, name);
    return attribute->type == ONNX_FLOAT ? attribute->f : fallback;
}

static onnx_node *newest(const onnx_speller *s) {
    return s->nodes[s->count - 1];
}

/* "" if it has none. */
static const char *first_output(const onnx_speller *s) {
    size_t index = 0;
    while (index < s->from->n_output && !*s->from->output[index])
        index++;
    return lm_spell_output(s, index);
}

static char *name_of_replaced(const onnx_speller *s) {
    return *s->from->name ? s->from->name : (char *)first_output(s);
}

static lamina_status add_output(onnx_speller *s) {
    onnx_node *node = newest(s);
    char *name;
    LM_ALLOCATED(name = lm_arena_printf(s->arena, "%s#%zu.%zu", first_output(s), s->count, node->n_output));
    LM_PUSH(s->arena, node->output, node->n_output, name);
    return LAMINA_OK;
}

const char *lm_spell_further_output(onnx_speller *s) {
    if (s->status == LAMINA_OK)
        s->status = add_output(s);
    return s->status == LAMINA_OK ? newest(s)->output[newest(s)->n_output - 1] : "";
}

static lamina_status add_node(onnx_speller *s, const char *op, const char *const *inputs, size_t count) {
    onnx_node *node;
    LM_NEW_MESSAGE(s->arena, node, node);
    node->op_type = (char *)op;
    node->n_input = count;
    LM_ALLOCATED(node->input = lm_arena_copy(s->arena, inputs, count, sizeof(char *)));
    LM_ALLOCATED(node->name = lm_arena_printf(s->arena, "%s/%s", name_of_replaced(s), op));
    LM_PUSH(s->arena, s->nodes, s->count, node);
    return LAMINA_OK;
}

const char *lm_spell_node(onnx_speller *s, const char *op, const char *const *inputs, size_t count) {
    if (s->status == LAMINA_OK)
        s->status = add_node(s, op, inputs, count);
    return lm_spell_further_output(s);
}

static const char *constant(onnx_speller *s, lamina_type type, const void *values, size_t count, int rank) {
    const size_t size = lamina_type_size(type);
    onnx_tensor tensor = LM__ONNX_TENSOR__INIT;
    tensor.has_data_type = tensor.has_raw_data = true;
    tensor.data_type = lm_onnx_type_code(type);
    tensor.n_dims = (size_t)rank;
    tensor.dims = allocate(s, &(int64_t){(int64_t)count}, 1, sizeof(int64_t));
    tensor.raw_data = (ProtobufCBinaryData){count * size, allocate(s, values, count, size)};
    const char *name = lm_spell_node(s, "Constant", NULL, 0);
    lm_spell_set(s,
                 (onnx_attribute){.name = "value", .type = ONNX_TENSOR, .t = allocate(s, &tensor, 1, sizeof tensor)});
    return name;
}

const char *lm_spell_floats(onnx_speller *s, const float *values, size_t count, int rank) {
    return constant(s, LAMINA_FLOAT32, values, count, rank);
}

const char *lm_spell_ints(onnx_speller *s, const int64_t *values, size_t count, int rank) {
    return constant(s, LAMINA_INT64, values, count, rank);
}

const char *lm_spell_result(onnx_speller *s, size_t index) {
    if (s->status != LAMINA_OK)
        return "";
    char **last = &newest(s)->output[newest(s)->n_output - 1];
    if (*lm_spell_output(s, index))
        *last = s->from->output[index];
    return *last;
}

void lm_spell_take_name(onnx_speller *s) {
    if (s->status == LAMINA_OK)
        newest(s)->name = name_of_replaced(s);
}

void lm_spell_take_domain(onnx_speller *s) {
    if (s->status == LAMINA_OK)
        newest(s)->domain = s->from->domain;
}

static lamina_status add_attribute(onnx_speller *s, onnx_attribute *attribute) {
    LM_PUSH(s->arena, newest(s)->attribute, newest(s)->n_attribute, attribute);
    return LAMINA_OK;
}

void lm_spell_take_attributes(onnx_speller *s, const char *except) {
    for (size_t i = 0; i < s->from->n_attribute && s->status == LAMINA_OK; i++)
        if (!except || strncmp(s->from->attribute[i]->name, except, strlen(except)) != 0)
            s->status = add_attribute(s, s->from->attribute[i]);
}

void lm_spell_set(onnx_speller *s, onnx_attribute attribute) {
    const onnx_attribute blank = LM__ONNX_ATTRIBUTE__INIT;
    attribute.base = blank.base;
    attribute.ref_attr_name = blank.ref_attr_name;
    attribute.has_type = true;
    attribute.has_f = attribute.type == ONNX_FLOAT;
    attribute.has_i = attribute.type == ONNX_INT;
    attribute.has_s = attribute.type == ONNX_STRING;
    attribute.ints = allocate(s, attribute.ints, attribute.n_ints, sizeof(int64_t));
    onnx_attribute *kept = allocate(s, &attribute, 1, sizeof attribute);
    if (kept)
        s->status = add_attribute(s, kept);
}

lamina_status lm_onnx_spell_out(lm_arena *arena, int opset, onnx_graph *graph) {
    onnx_node **nodes = NULL;
    size_t count = 0;
    for (size_t i = 0; i < graph->n_node; i++) {
        onnx_speller s = {.arena = arena, .from = graph->node[i], .opset = opset};
        const onnx_spelling_row *row = lm_onnx_spelling_of(s.from);
        const bool spelt = row && *first_output(&s) && row->spell(&s);
        LM_TRY(s.status);
        for (size_t k = 0; k < (spelt ? s.count : 1); k++)
            LM_PUSH(arena, nodes, count, spelt ? s.nodes[k] : graph->node[i]);
        if (count > LM_MAX_NODES)
            return lm_onnx_too_many_nodes();
    }
    graph->node = nodes;
    graph->n_node = count;
    return LAMINA_OK;
}
