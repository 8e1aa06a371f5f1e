#include "graph/op/family.h"

enum { INPUT_PADS = 1, INPUT_FILL, INPUT_AXES };

lamina_status lm_pad_of(const lm_node *node, lm_pad *pad) {
    static const char *const modes[] = {"constant", "reflect", "symmetric", "edge", "wrap", NULL};
    const int64_t limit = (int64_t)LM_MAX_BYTES;
    const lamina_shape *shape = &node->input[0]->shape;
    lm_int_list pads, axes;
    int mode;
    LM_TRY(lm_choice_of(node, "mode", modes, &mode));
    LM_TRY(lm_int_list_of(node->input[INPUT_PADS], 2 * shape->rank, &pads));
    LM_TRY(lm_int_list_of(lm_input(node, INPUT_AXES), shape->rank, &axes));
    LM_TRY(lm_resolve_axes(&axes, shape->rank, NULL));
    const int count = lm_input(node, INPUT_AXES) ? axes.count : shape->rank;
    LM_TRY(lm_require_count(node->input[INPUT_PADS], 2 * (int64_t)count));
    *pad = (lm_pad){.mode = (lm_pad_mode)mode};
    const bool paired = lm_attr_int(node, "paired", 0);
    for (int i = 0; i < count; i++) {
        const int64_t axis = axes.count ? axes.value[i] : i;
        const int64_t begin = pads.value[paired ? 2 * i : i], end = pads.value[paired ? 2 * i + 1 : count + i];
        LM_REQUIRE(lm_min(begin, end) > -limit && lm_max(begin, end) < limit && shape->dim[axis] + begin + end >= 0,
                   "pads of %" PRId64 " and %" PRId64 " are out of range for shape %s", begin, end,
                   lm_shape_format(shape).text);
        pad->begin[axis] = begin;
        pad->end[axis] = end;
    }
    return LAMINA_OK;
}

/* What is left of an axis after cropping, which comes before padding. */
static int64_t kept_extent(const lm_pad *pad, const lamina_shape *shape, int axis) {
    return shape->dim[axis] + lm_min(pad->begin[axis], 0) + lm_min(pad->end[axis], 0);
}

static lamina_status infer_pad(lm_node *node) {
    const lm_tensor *fill = lm_input(node, INPUT_FILL);
    const lamina_shape *in = &node->input[0]->shape;
    lamina_shape out = *in;
    lm_pad pad;
    LM_TRY(lm_pad_of(node, &pad));
    if (fill && lm_tensor_count(fill))
        LM_TRY(lm_require_count(fill, 1));
    for (int axis = 0; axis < in->rank; axis++) {
        out.dim[axis] += pad.begin[axis] + pad.end[axis];
        LM_REQUIRE(pad.mode == LM_PAD_CONSTANT || !out.dim[axis] || kept_extent(&pad, in, axis) > 0,
                   "axis %d of shape %s has nothing to pad with", axis, lm_shape_format(in).text);
    }
    node->output[0]->shape = out;
    return LAMINA_OK;
}

static int64_t wrap(int64_t at, int64_t period) {
    return period > 0 ? (at % period + period) % period : 0;
}

/* The index that stands for `at`, which may be outside `extent`; -1 for the fill. */
static int64_t fold_index(lm_pad_mode mode, int64_t at, int64_t extent) {
    if (at >= 0 && at < extent)
        return at;
    switch (mode) {
    case LM_PAD_EDGE: return lm_clamp(at, 0, extent - 1);
    case LM_PAD_WRAP: return wrap(at, extent);
    case LM_PAD_REFLECT: at = wrap(at, 2 * extent - 2); return at < extent ? at : 2 * extent - 2 - at;
    case LM_PAD_SYMMETRIC: at = wrap(at, 2 * extent); return at < extent ? at : 2 * extent - 1 - at;
    default: return -1;
    }
}

lamina_status lm_pad_sources(const lm_node *node, lm_arena *arena, int64_t *source[LAMINA_MAX_RANK], void *stored) {
    const lm_tensor *x = node->input[0], *y = node->output[0], *given = lm_input(node, INPUT_FILL);
    lm_pad pad;
    LM_TRY(lm_pad_of(node, &pad));
    for (int axis = 0; axis < x->shape.rank; axis++) {
        if (!pad.begin[axis] && !pad.end[axis])
            continue;
        LM_NEW(arena, source[axis], y->shape.dim[axis]);
        for (int64_t i = 0; i < y->shape.dim[axis]; i++) {
            const int64_t at = fold_index(pad.mode, i - lm_max(pad.begin[axis], 0), kept_extent(&pad, &x->shape, axis));
            source[axis][i] = at < 0 ? -1 : at - lm_min(pad.begin[axis], 0);
        }
    }
    lm_tensor fill = {.type = y->type, .quant = y->quant, .data = stored};
    if (!given || !lm_tensor_count(given))
        lm_store_real(&fill, 0, 0);
    else if (lm_tensor_same_encoding(given, y))
        lm_copy_elements(&fill, 0, given, 0, 1);
    else
        lm_store_real(&fill, 0, lm_tensor_real(given, 0));
    return LAMINA_OK;
}

static lamina_status run_pad(const lm_node *node, const lm_evaluator *evaluator) {
    int64_t *source[LAMINA_MAX_RANK] = {0};
    void *fill;
    LM_ALLOCATED(fill = lm_arena_alloc(evaluator->scratch, 1, sizeof(int64_t)));
    LM_TRY(lm_pad_sources(node, evaluator->scratch, source, fill));
    lm_copy_indexed(node->output[0], node->input[0], source, fill);
    return LAMINA_OK;
}

static const lm_op_entry entries[] = {
    {LM_OP_PAD, .row = {"Pad", LM_OP_MOVES, 2, 4, 1U << INPUT_PADS | 1U << INPUT_AXES, .infer = infer_pad, run_pad},
     .takes_stored = lm_keeps_encoding},
};

const lm_op_family lm_pad_ops = LM_FAMILY(entries);
