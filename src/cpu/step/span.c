#include "cpu/step/span.h"

/* A pool spans its axes where its one window is the image, as in TFLite's global pools. */
static bool axes_of_pool(const lm_node *node, unsigned *axes) {
    lm_window window;
    if (lm_window_of(node, &window) != LAMINA_OK)
        return false;
    *axes = ((1U << window.rank) - 1) << window.first_spatial_axis;
    for (int i = 0; i < window.rank; i++)
        if (window.kernel[i] != window.in[i] || window.out[i] != 1 || window.dilation[i] != 1 || window.pad_begin[i])
            return false;
    return true;
}

static bool axes_of(const lm_node *node, unsigned *axes) {
    if (node->op == LM_OP_AVERAGE_POOL)
        return axes_of_pool(node, axes);
    if (node->op != LM_OP_LAYER_NORMALIZATION)
        return lm_reduced_axes(node, axes) == LAMINA_OK;
    int first;
    if (lm_resolve_axis(lm_attr_int(node, "axis", -1), node->input[0]->shape.rank, &first) != LAMINA_OK)
        return false;
    *axes = ~0U << first;
    return true;
}

bool lm_span_of(const lm_node *node, lm_span *span) {
    const lamina_shape *shape = &node->input[0]->shape;
    unsigned axes;
    if (!axes_of(node, &axes))
        return false;
    *span = (lm_span){.first = shape->rank, .length = 1, .places = *shape};
    for (int axis = 0; axis < shape->rank; axis++)
        if (axes >> axis & 1U && shape->dim[axis] > 1) {
            span->first = (int)lm_min(span->first, axis);
            span->end = axis + 1;
            span->length *= shape->dim[axis];
            span->places.dim[axis] = 1;
        }
    return span->length > 1 && span->length == lm_shape_product(shape, span->first, span->end);
}

bool lm_span_stride(const lm_span *span, const lamina_shape *shape, const lm_view *view, int64_t *stride) {
    lamina_shape merged = span->places;
    merged.dim[span->first] = span->length;
    lm_view lines;
    if (!lm_view_reshape(shape, view, &merged, &lines))
        return false;
    *stride = lines.stride[span->first];
    return true;
}

lamina_status lm_span_write(lm_planner *planner, const lm_span *span, const lm_tensor *output, int inner,
                            lm_view *view) {
    const int64_t after = lm_shape_product(&span->places, inner + 1, span->places.rank);
    int axis = output->shape.rank - 1; /* the same axis, whether or not the spanned ones are kept */
    while (axis > 0 && lm_shape_product(&output->shape, axis, output->shape.rank) <= after)
        axis--;
    const lm_order order = lm_order_with_inner(output, axis);
    LM_TRY(lm_plan_write(planner, output, inner < 0 ? NULL : &order, view));
    lm_view_reshape(&output->shape, view, &span->places, view);
    return LAMINA_OK;
}

int lm_span_inner(const lm_span *span, const lm_view *view) {
    const lm_tensor places = {.shape = span->places};
    const lm_order order = lm_order_of(&places, view);
    return lm_order_inner(&places, &order);
}
