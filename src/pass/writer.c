#include "pass/writer.h"

static lamina_status append(const lm_node_writer *out, lm_op op, lm_tensor *a, lm_tensor *b, lm_tensor **result) {
    lm_node *node;
    LM_TRY(lm_graph_add_tensor(out->graph, out->source->name, LAMINA_FLOAT32, LM_UNKNOWN_SHAPE, result));
    LM_TRY(lm_make_node(out->graph, out->source, op, a, b, *result, &node));
    LM_PUSH(out->graph->arena, out->expansion->nodes, out->expansion->count, node);
    return LAMINA_OK;
}

lm_tensor *lm_write(lm_node_writer *out, lm_op op, lm_tensor *a, lm_tensor *b) {
    lm_tensor *result = NULL;
    if (out->status == LAMINA_OK)
        out->status = append(out, op, a, b, &result);
    return result;
}

static lm_tensor *constant(lm_node_writer *out, lamina_type type, lamina_shape shape, const void *values) {
    lm_tensor *result = NULL;
    if (out->status == LAMINA_OK)
        out->status = lm_graph_add_constant(out->graph, out->source->name, type, shape, values, &result);
    return result;
}

lm_tensor *lm_write_ints(lm_node_writer *out, lm_tensor *result, const char *name, lamina_shape list) {
    if (out->status == LAMINA_OK)
        out->status = lm_attr_set_ints(result->producer, out->graph->arena, name, list.dim, list.rank);
    return result;
}

lm_tensor *lm_write_input(lm_node_writer *out, lm_tensor *result, lamina_shape list) {
    lm_tensor *input = constant(out, LAMINA_INT64, LM_SHAPE(list.rank), list.dim);
    if (out->status == LAMINA_OK)
        out->status = lm_node_set_input(result->producer, out->graph->arena, result->producer->input_count, input);
    return result;
}

lm_tensor *lm_write_scalar(lm_node_writer *out, float value) {
    return constant(out, LAMINA_FLOAT32, (lamina_shape){0}, &value);
}

lamina_status lm_write_last(lm_node_writer *out, lm_op op, lm_tensor *a, lm_tensor *b) {
    LM_TRY(out->status);
    LM_TRY(lm_become(out->graph, out->source, op, a, b));
    LM_PUSH(out->graph->arena, out->expansion->nodes, out->expansion->count, out->source);
    return LAMINA_OK;
}
