#include "graph/layout/view.h"

#include <stdlib.h>

lm_order lm_order_with_inner(const lm_tensor *tensor, int inner) {
    lm_order order = {0};
    int count = 0;
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        if (axis != inner)
            order.axis[count++] = axis;
    if (inner >= 0)
        order.axis[count] = inner;
    return order;
}

lm_order lm_order_of(const lm_tensor *tensor, const lm_view *view) {
    lm_order order = {0};
    int64_t key[LAMINA_MAX_RANK];
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        key[axis] = tensor->shape.dim[axis] > 1 && view->stride[axis] ? llabs(view->stride[axis]) : INT64_MAX;
        int at = axis;
        for (; at > 0 && key[order.axis[at - 1]] < key[axis]; at--)
            order.axis[at] = order.axis[at - 1];
        order.axis[at] = axis;
    }
    return order;
}

int lm_order_inner(const lm_tensor *tensor, const lm_order *order) {
    for (int i = tensor->shape.rank - 1; i >= 0; i--)
        if (tensor->shape.dim[order->axis[i]] > 1)
            return order->axis[i];
    return -1;
}

lm_view lm_view_packed(const lm_tensor *tensor, const lm_order *order, int buffer) {
    lm_view view = {.buffer = buffer};
    int64_t stride = (int64_t)lamina_type_size(tensor->type);
    for (int i = tensor->shape.rank - 1; i >= 0; i--) {
        view.stride[order->axis[i]] = stride;
        stride *= tensor->shape.dim[order->axis[i]];
    }
    return view;
}

lm_view lm_view_dense(const lm_tensor *tensor, int buffer) {
    const lm_order order = lm_order_with_inner(tensor, -1);
    return lm_view_packed(tensor, &order, buffer);
}

static bool same_strides(const lm_tensor *tensor, const lm_view *a, const lm_view *b) {
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        if (tensor->shape.dim[axis] > 1 && a->stride[axis] != b->stride[axis])
            return false;
    return true;
}

bool lm_view_equal(const lm_tensor *tensor, const lm_view *a, const lm_view *b) {
    return a->buffer == b->buffer && a->offset == b->offset && same_strides(tensor, a, b);
}

bool lm_view_is_dense(const lm_tensor *tensor, const lm_view *view) {
    const lm_view dense = lm_view_dense(tensor, 0);
    return same_strides(tensor, view, &dense);
}

bool lm_view_runs_along(const lm_tensor *tensor, const lm_view *view, int axis) {
    return axis < 0 || tensor->shape.dim[axis] == 1 || view->stride[axis] == (int64_t)lamina_type_size(tensor->type);
}

/* From the last axis back, each new axis takes its extent from a run of evenly spaced old elements. */
bool lm_view_reshape(const lamina_shape *from, const lm_view *view, const lamina_shape *to, lm_view *reshaped) {
    lm_view result = {.buffer = view->buffer, .offset = view->offset};
    int64_t run = 1, stride = 0;
    int next = from->rank - 1;
    for (int axis = to->rank - 1; axis >= 0 && lm_shape_count(to); axis--) {
        for (; run % to->dim[axis] != 0; next--) {
            if (run == 1)
                stride = view->stride[next];
            else if (from->dim[next] > 1 && view->stride[next] != stride * run)
                return false;
            run *= from->dim[next];
        }
        result.stride[axis] = stride;
        stride *= to->dim[axis];
        run /= to->dim[axis];
    }
    *reshaped = result;
    return true;
}

lm_view lm_view_broadcast(const lamina_shape *from, const lm_view *view, const lamina_shape *to) {
    lm_view result = {.buffer = view->buffer, .offset = view->offset};
    for (int axis = 0; axis < from->rank; axis++)
        if (from->dim[axis] > 1)
            result.stride[axis + to->rank - from->rank] = view->stride[axis];
    return result;
}
