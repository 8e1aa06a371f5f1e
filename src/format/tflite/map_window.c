/* Rules for convolutions, pools, matrix products and resizing. */
#include <string.h>

#include "format/tflite/mapping.h"
#include "graph/decode.h"

/* The options of every window open with these. */
enum { PADDING, STRIDE_WIDTH, STRIDE_HEIGHT };
enum { PADDING_SAME, PADDING_VALID };

static lamina_status set_pair(const lm_tflite_mapping *m, const char *name, int64_t height, int64_t width) {
    return lm_attr_set_ints(m->node, m->arena, name, (int64_t[]){height, width}, 2);
}

/* The schema puts a width before its height. */
static lamina_status copy_pair(const lm_tflite_mapping *m, const char *name, int width_field, int fallback) {
    return set_pair(m, name, lm_flat_int(m->options, width_field + 1, fallback),
                    lm_flat_int(m->options, width_field, fallback));
}

static lamina_status set_padding(const lm_tflite_mapping *m, int padding) {
    LM_REQUIRE(padding == PADDING_SAME || padding == PADDING_VALID, "its padding is neither SAME nor VALID");
    LM_TRY(lm_attr_set_string(m->node, m->arena, "auto_pad", padding == PADDING_SAME ? "SAME_UPPER" : "VALID"));
    return lm_tflite_channels_last(m);
}

static lamina_status map_window(const lm_tflite_mapping *m, int activation_field) {
    LM_TRY(set_padding(m, lm_flat_byte(m->options, PADDING)));
    LM_TRY(copy_pair(m, "strides", STRIDE_WIDTH, 0));
    return lm_tflite_activation(m, lm_flat_byte(m->options, activation_field));
}

/* Early converters stored a hybrid operator's signed weights under the type uint8. */
static lamina_status mark_hybrid(const lm_tflite_mapping *m) {
    lm_tensor *weights = m->node->input[1];
    if (m->node->input[0]->type != LAMINA_FLOAT32 || !weights->quant.count || lamina_type_size(weights->type) != 1)
        return LAMINA_OK;
    if (weights->data && weights->quant.count == 1 && weights->quant.zero[0] == 0)
        weights->type = LAMINA_INT8;
    return lm_tflite_set_int(m, "hybrid", LM_HYBRID_BY_ITEM);
}

static lamina_status set_weight_layout(const lm_tflite_mapping *m, const char *layout) {
    LM_TRY(lm_attr_set_string(m->node, m->arena, "weight_layout", layout));
    return mark_hybrid(m);
}

static lamina_status map_conv(const lm_tflite_mapping *m, const char *layout, int activation_field) {
    LM_TRY(map_window(m, activation_field));
    LM_TRY(copy_pair(m, "dilations", activation_field + 1, 1));
    LM_TRY(lm_tflite_set_int(m, "group", 0));
    return set_weight_layout(m, layout);
}

lamina_status lm_map_conv(const lm_tflite_mapping *m) {
    return map_conv(m, "OHWI", 3);
}

lamina_status lm_map_depthwise(const lm_tflite_mapping *m) {
    return map_conv(m, "IHWO", 4);
}

/* The schema's order is depth, width, height. */
static lamina_status copy_triple(const lm_tflite_mapping *m, const char *name, int depth_field, int fallback) {
    const int64_t values[] = {lm_flat_int(m->options, depth_field, fallback),
                              lm_flat_int(m->options, depth_field + 2, fallback),
                              lm_flat_int(m->options, depth_field + 1, fallback)};
    return lm_attr_set_ints(m->node, m->arena, name, values, LM_COUNT(values));
}

static lamina_status map_volume(const lm_tflite_mapping *m, const char *layout) {
    enum { STRIDES = 1, ACTIVATION = 4, DILATIONS };
    LM_TRY(set_padding(m, lm_flat_byte(m->options, PADDING)));
    LM_TRY(copy_triple(m, "strides", STRIDES, 0));
    LM_TRY(copy_triple(m, "dilations", DILATIONS, 1));
    LM_TRY(lm_attr_set_string(m->node, m->arena, "weight_layout", layout));
    return lm_tflite_activation(m, lm_flat_byte(m->options, ACTIVATION));
}

lamina_status lm_map_conv_3d(const lm_tflite_mapping *m) {
    return map_volume(m, "HWIO");
}

lamina_status lm_map_pool(const lm_tflite_mapping *m) {
    enum { KERNEL_WIDTH = 3, ACTIVATION = 5 };
    LM_TRY(copy_pair(m, "kernel_shape", KERNEL_WIDTH, 0));
    return map_window(m, ACTIVATION);
}

/* The file's inputs are the output's shape, the weights, the image and the bias. */
static lamina_status order_transposed_inputs(const lm_tflite_mapping *m) {
    lm_tensor **input = m->node->input;
    return LM_SET_INPUTS(m, input[2], input[1], lm_input(m->node, 3), input[0]);
}

lamina_status lm_map_transposed_conv_3d(const lm_tflite_mapping *m) {
    LM_TRY(order_transposed_inputs(m));
    return map_volume(m, "HWOI");
}

lamina_status lm_map_transposed_conv(const lm_tflite_mapping *m) {
    enum { ACTIVATION = 3 };
    LM_TRY(order_transposed_inputs(m));
    LM_TRY(map_window(m, ACTIVATION));
    return set_weight_layout(m, "OHWI");
}

/* MediaPipe's operators hold the runtime's own C structs, in which paddings count from 1. */
enum { STRUCT_KERNEL_WIDTH = 3, STRUCT_KERNEL_HEIGHT, STRUCT_ACTIVATION, STRUCT_FIELDS };

static lamina_status map_struct_window(const lm_tflite_mapping *m, size_t count, int32_t field[STRUCT_FIELDS]) {
    LM_REQUIRE(m->custom_options.size >= count * sizeof *field, "its options are too short");
    memcpy(field, m->custom_options.data, count * sizeof *field);
    LM_TRY(set_padding(m, field[PADDING] > 0 ? field[PADDING] - 1 : -1));
    return set_pair(m, "strides", field[STRIDE_HEIGHT], field[STRIDE_WIDTH]);
}

lamina_status lm_map_biased_transposed_conv(const lm_tflite_mapping *m) {
    int32_t field[STRUCT_FIELDS];
    LM_TRY(map_struct_window(m, STRIDE_HEIGHT + 1, field));
    return set_weight_layout(m, "OHWI");
}

lamina_status lm_map_custom_pool(const lm_tflite_mapping *m) {
    int32_t field[STRUCT_FIELDS];
    LM_TRY(map_struct_window(m, STRUCT_FIELDS, field));
    if (field[STRUCT_KERNEL_HEIGHT] != field[STRIDE_HEIGHT] || field[STRUCT_KERNEL_WIDTH] != field[STRIDE_WIDTH])
        return lm_unsupported("its strides differ from its window");
    LM_TRY(set_pair(m, "kernel_shape", field[STRUCT_KERNEL_HEIGHT], field[STRUCT_KERNEL_WIDTH]));
    return lm_tflite_activation(m, field[STRUCT_ACTIVATION]);
}

lamina_status lm_map_fully_connected(const lm_tflite_mapping *m) {
    enum { ACTIVATION, SHUFFLED_WEIGHTS, KEEP_DIMENSIONS };
    if (lm_flat_byte(m->options, SHUFFLED_WEIGHTS))
        return lm_unsupported("its weights are stored shuffled");
    LM_TRY(lm_tflite_set_int(m, "keepdims", lm_flat_byte(m->options, KEEP_DIMENSIONS) != 0));
    LM_TRY(mark_hybrid(m));
    return lm_tflite_activation(m, lm_flat_byte(m->options, ACTIVATION));
}

lamina_status lm_map_batch_matmul(const lm_tflite_mapping *m) {
    static const char *const equations[2][2] = {{NULL, "...ik,...jk->...ij"},
                                                {"...ki,...kj->...ij", "...ki,...jk->...ij"}};
    const bool flip_left = lm_flat_byte(m->options, 0), flip_right = lm_flat_byte(m->options, 1);
    if (!flip_left && !flip_right)
        return mark_hybrid(m);
    if (!flip_left && m->node->input[1]->shape.rank == 2) {
        m->node->op = LM_OP_FULLY_CONNECTED;
        LM_TRY(lm_tflite_set_int(m, "keepdims", 1));
        return mark_hybrid(m);
    }
    m->node->op = LM_OP_EINSUM;
    return lm_attr_set_string(m->node, m->arena, "equation", equations[flip_left][flip_right]);
}

/* Input 1 holds the new height and width. */
static lamina_status map_resize(const lm_tflite_mapping *m, const char *mode, int align_corners_field) {
    const bool corners = lm_flat_byte(m->options, align_corners_field);
    const bool centres = lm_flat_byte(m->options, align_corners_field + 1);
    if (corners && centres)
        return lm_unsupported("it aligns both corners and pixel centres");
    LM_TRY(LM_SET_INPUTS(m, m->node->input[0], NULL, NULL, m->node->input[1]));
    LM_TRY(set_pair(m, "axes", 1, 2));
    LM_TRY(lm_tflite_channels_last(m));
    LM_TRY(lm_tflite_set_int(m, "by_step", 1));
    LM_TRY(lm_attr_set_string(m->node, m->arena, "mode", mode));
    LM_TRY(lm_attr_set_string(m->node, m->arena, "nearest_mode", corners || centres ? "round_prefer_ceil" : "floor"));
    return lm_attr_set_string(m->node, m->arena, "coordinate_transformation_mode",
                              corners   ? "align_corners"
                              : centres ? "half_pixel"
                                        : "asymmetric");
}

lamina_status lm_map_resize_bilinear(const lm_tflite_mapping *m) {
    return map_resize(m, "linear", 2);
}

lamina_status lm_map_resize_nearest(const lm_tflite_mapping *m) {
    return map_resize(m, "nearest", 0);
}
