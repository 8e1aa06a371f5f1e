/* Rules for the operators that move, select or make elements. */
#include <string.h>

#include "format/tflite/mapping.h"

/* The node's second input becomes the list in the first field of its options. */
static lamina_status list_option_as_input(const lm_tflite_mapping *m, const char *role, int count) {
    const lm_flat_vector list = lm_flat_list(m->options, 0, 4);
    int64_t values[LAMINA_MAX_RANK];
    if (count > LAMINA_MAX_RANK)
        return lm_fail(LAMINA_ERROR_LIMIT, "rank %d is past the limit of %d", count, LAMINA_MAX_RANK);
    for (int i = 0; i < count; i++)
        values[i] = lm_flat_int_at(list, i);
    lm_tensor *constant;
    LM_TRY(lm_tflite_int_constant(m, role, values, count, &constant));
    return LM_SET_INPUTS(m, m->node->input[0], constant);
}

/* Without a vector for its second input it takes the shape in its options, where [0] stands for a scalar. */
lamina_status lm_map_reshape(const lm_tflite_mapping *m) {
    const lm_tensor *shape = lm_input(m->node, 1);
    const lm_flat_vector list = lm_flat_list(m->options, 0, 4);
    LM_TRY(lm_tflite_set_int(m, "allowzero", 1));
    if (shape && (!shape->data || (shape->shape.rank == 1 && shape->type == LAMINA_INT32)))
        return LAMINA_OK;
    return list_option_as_input(m, "shape", list.count == 1 && lm_flat_int_at(list, 0) == 0 ? 0 : list.count);
}

lamina_status lm_map_squeeze(const lm_tflite_mapping *m) {
    const int count = lm_flat_list(m->options, 0, 4).count;
    return count ? list_option_as_input(m, "axes", count) : LAMINA_OK;
}

lamina_status lm_map_transpose(const lm_tflite_mapping *m) {
    lm_tflite_ints perm;
    LM_TRY(lm_tflite_input_ints(m, 1, "permutation", &perm));
    for (int i = 0; i < perm.count; i++)
        perm.value[i] += perm.value[i] < 0 ? perm.count : 0;
    m->node->input_count = 1;
    return lm_attr_set_ints(m->node, m->arena, "perm", perm.value, perm.count);
}

lamina_status lm_map_concat(const lm_tflite_mapping *m) {
    LM_TRY(lm_tflite_set_int(m, "axis", lm_flat_int(m->options, 0, 0)));
    return lm_tflite_activation(m, lm_flat_byte(m->options, 1));
}

lamina_status lm_map_pack(const lm_tflite_mapping *m) {
    return lm_tflite_set_int(m, "axis", lm_flat_int(m->options, 1, 0));
}

lamina_status lm_tflite_axis_input(const lm_tflite_mapping *m, int input) {
    lm_tflite_ints axis;
    LM_TRY(lm_tflite_input_ints(m, input, "axis", &axis));
    LM_REQUIRE(axis.count == 1, "it names %d axes, not one", axis.count);
    return lm_tflite_set_int(m, "axis", axis.value[0]);
}

lamina_status lm_map_split(const lm_tflite_mapping *m) {
    LM_TRY(lm_tflite_axis_input(m, 0));
    LM_TRY(lm_tflite_set_int(m, "num_outputs", m->node->output_count));
    return LM_SET_INPUTS(m, m->node->input[1]);
}

lamina_status lm_map_split_v(const lm_tflite_mapping *m) {
    LM_TRY(lm_tflite_axis_input(m, 2));
    m->node->input_count = 2;
    return LAMINA_OK;
}

lamina_status lm_map_strided_slice(const lm_tflite_mapping *m) {
    static const char *const masks[] = {"begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"};
    for (int field = 0; field < LM_COUNT(masks); field++)
        LM_TRY(lm_tflite_set_int(m, masks[field], lm_flat_int(m->options, field, 0)));
    return lm_tflite_set_int(m, "relative_end", lm_flat_byte(m->options, LM_COUNT(masks)));
}

lamina_status lm_map_reverse(const lm_tflite_mapping *m) {
    lm_tflite_ints axes, minus_one, before_first;
    LM_TRY(lm_tflite_input_ints(m, 1, "list of axes", &axes));
    for (int i = 0; i < axes.count; i++) {
        minus_one.value[i] = -1;
        before_first.value[i] = INT32_MIN;
    }
    lm_tensor *backwards, *ends;
    LM_TRY(lm_tflite_int_constant(m, "steps", minus_one.value, axes.count, &backwards));
    LM_TRY(lm_tflite_int_constant(m, "ends", before_first.value, axes.count, &ends));
    return LM_SET_INPUTS(m, m->node->input[0], backwards, ends, m->node->input[1], backwards);
}

lamina_status lm_map_pad(const lm_tflite_mapping *m) {
    return lm_tflite_set_int(m, "paired", 1);
}

lamina_status lm_map_mirror_pad(const lm_tflite_mapping *m) {
    LM_TRY(lm_attr_set_string(m->node, m->arena, "mode", lm_flat_byte(m->options, 0) ? "symmetric" : "reflect"));
    return lm_map_pad(m);
}

lamina_status lm_map_blocks(const lm_tflite_mapping *m) {
    LM_TRY(lm_tflite_set_int(m, "blocksize", lm_flat_int(m->options, 0, 0)));
    return lm_tflite_channels_last(m);
}

lamina_status lm_map_gather(const lm_tflite_mapping *m) {
    const int batch_axes = lm_flat_int(m->options, 1, 0);
    if (batch_axes) {
        m->node->op = LM_OP_BATCH_GATHER;
        LM_TRY(lm_tflite_set_int(m, "batch_dims", batch_axes));
    }
    return lm_tflite_set_int(m, "axis", lm_flat_int(m->options, 0, 0));
}

lamina_status lm_map_swapped(const lm_tflite_mapping *m) {
    return LM_SET_INPUTS(m, m->node->input[1], m->node->input[0]);
}

/* Updates are added to zeros of the shape in input 2. */
lamina_status lm_map_scatter(const lm_tflite_mapping *m) {
    lm_tflite_ints extents;
    LM_TRY(lm_tflite_input_ints(m, 2, "shape", &extents));
    lamina_shape shape = {.rank = extents.count};
    memcpy(shape.dim, extents.value, sizeof shape.dim);
    lm_tensor *zeros, *updates = m->node->input[1];
    LM_TRY(lm_tflite_constant(m, "zeros", updates->quant.count ? LAMINA_FLOAT32 : updates->type, shape, NULL, &zeros));
    LM_TRY(lm_attr_set_string(m->node, m->arena, "reduction", "add"));
    return LM_SET_INPUTS(m, zeros, m->node->input[0], updates);
}

lamina_status lm_map_one_hot(const lm_tflite_mapping *m) {
    const lm_tensor *on = m->node->input[2], *off = m->node->input[3];
    if (!on->data || !off->data)
        return lm_unsupported("its on and off values are computed, not constant");
    LM_REQUIRE(on->type == off->type && lm_tensor_count(on) == 1 && lm_tensor_count(off) == 1,
               "its on and off values are not two numbers of one type");
    lm_tensor *values;
    LM_TRY(lm_tflite_constant(m, "values", on->type, LM_SHAPE(2), NULL, &values));
    memcpy(values->data, off->data, lm_tensor_bytes(off));
    memcpy((char *)values->data + lm_tensor_bytes(off), on->data, lm_tensor_bytes(on));
    LM_TRY(lm_tflite_set_int(m, "axis", lm_flat_int(m->options, 0, 0)));
    LM_TRY(lm_tflite_set_int(m, "wrap", 0));
    return LM_SET_INPUTS(m, m->node->input[0], m->node->input[1], values);
}

lamina_status lm_map_zeros_like(const lm_tflite_mapping *m) {
    lm_tensor *x = m->node->input[0], *never, *zero;
    LM_TRY(lm_tflite_constant(m, "false", LAMINA_BOOL, (lamina_shape){0}, NULL, &never));
    LM_TRY(lm_tflite_constant(m, "zero", x->quant.count ? LAMINA_FLOAT32 : x->type, (lamina_shape){0}, NULL, &zero));
    return LM_SET_INPUTS(m, never, x, zero);
}

/* The first SELECT lines a vector of conditions up with the first axis, where broadcasting would take the last. */
lamina_status lm_map_select(const lm_tflite_mapping *m) {
    if (m->node->input[0]->shape.rank <= 1 && m->node->input[1]->shape.rank != 1)
        m->node->op = LM_OP_SELECT;
    return LAMINA_OK;
}
