#include "graph/layout/picking.h"

#include <string.h>

#include "graph/decode.h"

/* Each of these leaves `*found` false if the node is not of its kind after all. */

static lamina_status pick_nearest(const lm_node *node, lm_arena *arena, lm_picking *pick, bool *found) {
    if (strcmp(lm_attr_string(node, "mode", "nearest"), "nearest") != 0)
        return LAMINA_OK;
    for (int axis = 0; axis < pick->shape.rank; axis++) {
        lm_resize_axis resize;
        const lamina_status status = lm_resize_axis_of(node, axis, arena, &resize);
        if (status != LAMINA_OK)
            return status == LAMINA_ERROR_UNSUPPORTED ? LAMINA_OK : status;
        pick->source[axis] = resize.index;
    }
    *found = true;
    return LAMINA_OK;
}

static lamina_status pick_padded(const lm_node *node, lm_arena *arena, lm_picking *pick, bool *found) {
    *found = !lm_input(node, 2) || node->input[2]->data;
    return *found ? lm_pad_sources(node, arena, pick->source, pick->fill) : LAMINA_OK;
}

static lamina_status pick_tiled(const lm_node *node, lm_arena *arena, lm_picking *pick, bool *found) {
    for (int axis = 0; axis < pick->shape.rank; axis++) {
        LM_NEW(arena, pick->source[axis], pick->shape.dim[axis]);
        for (int64_t i = 0; i < pick->shape.dim[axis]; i++)
            pick->source[axis][i] = i % node->input[0]->shape.dim[axis];
    }
    *found = true;
    return LAMINA_OK;
}

/* An index out of range is left for the reference to report. */
static lamina_status pick_gathered(const lm_node *node, lm_arena *arena, lm_picking *pick, bool *found) {
    const lm_tensor *indices = node->input[1];
    int axis;
    pick->shape = node->input[0]->shape;
    LM_TRY(lm_resolve_axis(lm_attr_int(node, "axis", 0), pick->shape.rank, &axis));
    const int64_t extent = pick->shape.dim[axis], count = pick->shape.dim[axis] = lm_tensor_count(indices);
    LM_NEW(arena, pick->source[axis], count);
    *found = indices->data != NULL;
    for (int64_t i = 0; i < count && *found; i++) {
        const int64_t index = lm_tensor_int(indices, i);
        *found = index >= -extent && index < extent;
        pick->source[axis][i] = index < 0 ? index + extent : index;
    }
    return LAMINA_OK;
}

lamina_status lm_picking_of(const lm_node *node, lm_arena *arena, lm_picking *pick, bool *found) {
    *found = false;
    lamina_status (*const describe)(const lm_node *, lm_arena *, lm_picking *, bool *) =
        node->op == LM_OP_RESIZE   ? pick_nearest
        : node->op == LM_OP_PAD    ? pick_padded
        : node->op == LM_OP_TILE   ? pick_tiled
        : node->op == LM_OP_GATHER ? pick_gathered
                                   : NULL;
    if (!describe)
        return LAMINA_OK;
    const lm_tensor *input = node->input[0], *output = node->output[0];
    *pick = (lm_picking){.shape = output->shape};
    LM_ALLOCATED(pick->fill = lm_arena_alloc(arena, 1, sizeof(int64_t)));
    if (lm_tensor_same_encoding(input, output) && input->quant.count <= 1 && !lm_has_clamp(node) &&
        lm_tensor_count(input))
        LM_TRY(describe(node, arena, pick, found));
    return LAMINA_OK;
}
