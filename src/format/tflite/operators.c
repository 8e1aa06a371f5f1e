/* The table of TFLite's operators, and the rules that are only an option or two. */
#include <math.h>
#include <string.h>

#include "format/tflite/mapping.h"

static lamina_status set_float(const lm_tflite_mapping *m, const char *name, float value) {
    return lm_attr_set_float(m->node, m->arena, name, value);
}

static lamina_status arithmetic(const lm_tflite_mapping *m) {
    return lm_tflite_activation(m, lm_flat_byte(m->options, 0));
}

static lamina_status clip(const lm_tflite_mapping *m, float low, float high) {
    lm_tensor *minimum, *maximum;
    LM_TRY(lm_tflite_constant(m, "min", LAMINA_FLOAT32, (lamina_shape){0}, &low, &minimum));
    LM_TRY(lm_tflite_constant(m, "max", LAMINA_FLOAT32, (lamina_shape){0}, &high, &maximum));
    return LM_SET_INPUTS(m, m->node->input[0], minimum, maximum);
}

static lamina_status relu6(const lm_tflite_mapping *m) {
    return clip(m, 0, 6);
}

static lamina_status relu_0_to_1(const lm_tflite_mapping *m) {
    return clip(m, 0, 1);
}

static lamina_status relu_n1_to_1(const lm_tflite_mapping *m) {
    return clip(m, -1, 1);
}

static lamina_status leaky_relu(const lm_tflite_mapping *m) {
    return set_float(m, "alpha", lm_flat_float(m->options, 0));
}

static lamina_status gelu(const lm_tflite_mapping *m) {
    return lm_attr_set_string(m->node, m->arena, "approximate", lm_flat_byte(m->options, 0) ? "tanh" : "none");
}

static lamina_status cast(const lm_tflite_mapping *m) {
    return lm_tflite_set_int(m, "to", m->node->output[0]->type);
}

/* For the few operators to which the quantisation of a 32-bit tensor means something. */
static lamina_status read_wide_quant(const lm_tflite_mapping *m, lm_tensor *tensor) {
    return tensor->type == LAMINA_INT32 && !tensor->quant.count ? lm_tflite_read_quant(m->reader, tensor) : LAMINA_OK;
}

static lamina_status convert(const lm_tflite_mapping *m) {
    lm_tensor *const tensors[] = {m->node->input[0], m->node->output[0]};
    for (int i = 0; i < LM_COUNT(tensors); i++) {
        LM_TRY(read_wide_quant(m, tensors[i]));
        LM_REQUIRE(tensors[i]->quant.count || lm_type_is_float(tensors[i]->type), "tensor '%s' has no scale",
                   tensors[i]->name);
    }
    return LAMINA_OK;
}

static lamina_status softmax(const lm_tflite_mapping *m) {
    const float beta = lm_flat_float(m->options, 0);
    return beta == 1 ? LAMINA_OK : set_float(m, "beta", beta);
}

static lamina_status reduce(const lm_tflite_mapping *m) {
    LM_TRY(lm_tflite_set_int(m, "noop_with_empty_axes", 1));
    return lm_tflite_set_int(m, "keepdims", lm_flat_byte(m->options, 0) != 0);
}

/* The last output holds indices or extents, in the type that the file declares for it. */
static lamina_status indices(const lm_tflite_mapping *m) {
    const lm_tensor *output = m->node->output[m->node->output_count - 1];
    LM_REQUIRE(output, "its last output is missing");
    if (output->type != LAMINA_INT32 && output->type != LAMINA_INT64)
        return lm_unsupported("its indices are %s", lamina_type_name(output->type));
    return lm_tflite_set_int(m, "index_type", output->type);
}

static lamina_status arg_extreme(const lm_tflite_mapping *m) {
    LM_TRY(lm_tflite_axis_input(m, 1));
    LM_TRY(lm_tflite_set_int(m, "keepdims", 0));
    m->node->input_count = 1;
    return indices(m);
}

static lamina_status coordinates(const lm_tflite_mapping *m) {
    return lm_tflite_set_int(m, "transposed", 1);
}

static lamina_status cumulative_sum(const lm_tflite_mapping *m) {
    LM_TRY(lm_tflite_set_int(m, "exclusive", lm_flat_byte(m->options, 0) != 0));
    return lm_tflite_set_int(m, "reverse", lm_flat_byte(m->options, 1) != 0);
}

static lamina_status reverse_sequence(const lm_tflite_mapping *m) {
    LM_TRY(lm_tflite_set_int(m, "time_axis", lm_flat_int(m->options, 0, 0)));
    return lm_tflite_set_int(m, "batch_axis", lm_flat_int(m->options, 1, 0));
}

static lamina_status right_shift(const lm_tflite_mapping *m) {
    return lm_attr_set_string(m->node, m->arena, "direction", "RIGHT");
}

/* ONNX divides alpha by the window's size. */
static lamina_status local_response(const lm_tflite_mapping *m) {
    enum { RADIUS, BIAS, ALPHA, BETA };
    const int64_t size = 2 * (int64_t)lm_flat_int(m->options, RADIUS, 0) + 1;
    LM_TRY(lm_tflite_set_int(m, "size", size));
    LM_TRY(set_float(m, "bias", lm_flat_float(m->options, BIAS)));
    LM_TRY(set_float(m, "alpha", lm_flat_float(m->options, ALPHA) * (float)size));
    LM_TRY(set_float(m, "beta", lm_flat_float(m->options, BETA)));
    return lm_tflite_channels_last(m);
}

static lamina_status sequence_lstm(const lm_tflite_mapping *m) {
    enum { ACTIVATION, CELL_CLIP, TIME_MAJOR = 3, DIAGONAL = 5, TANH = 4 };
    enum { PEEPHOLES = 9, BIASES = 12, PROJECTION = 16, STATES = 18, NORMALISATIONS = 20, GATES = 4 };
    lm_tensor *inputs[PEEPHOLES + GATES];
    int count = 0;
    for (int i = 0; i < lm_max(m->node->input_count, STATES); i++) {
        lm_tensor *input = lm_input(m->node, i);
        const bool needed = i < PEEPHOLES || (i >= BIASES && i < PROJECTION),
                   is_state = i >= STATES && i < NORMALISATIONS;
        if (!is_state && needed != (input != NULL))
            return lm_unsupported("it has coupled gates, peepholes, a projection or layer normalisation");
        if (is_state && input && !input->data)
            return lm_unsupported("its first state is computed");
        if (needed) {
            LM_TRY(read_wide_quant(m, input));
            inputs[count++] = input;
        }
    }
    if (lm_flat_byte(m->options, ACTIVATION) != TANH || lm_flat_byte(m->options, DIAGONAL))
        return lm_unsupported("its activation is not tanh, or its recurrent weights are diagonal");
    LM_TRY(set_float(m, "cell_clip", lm_flat_float(m->options, CELL_CLIP)));
    LM_TRY(lm_tflite_set_int(m, "time_major", lm_flat_byte(m->options, TIME_MAJOR) != 0));
    return lm_tflite_set_inputs(m, inputs, count);
}

static lamina_status set_subgraph(const lm_tflite_mapping *m, const char *name, int field) {
    lm_attr attr = {.name = name, .kind = LM_ATTR_GRAPH, .count = 1};
    LM_TRY(lm_tflite_subgraph(m->reader, lm_flat_int(m->options, field, 0), &attr.graph));
    return lm_attr_set(m->node, m->arena, attr);
}

static lamina_status set_branches(const lm_tflite_mapping *m, int then_field, int else_field) {
    LM_TRY(set_subgraph(m, "then_branch", then_field));
    LM_TRY(set_subgraph(m, "else_branch", else_field));
    return lm_tflite_set_int(m, "captures", m->node->input_count - 1);
}

static lamina_status branch(const lm_tflite_mapping *m) {
    return set_branches(m, 0, 1);
}

/* A composite runs as its decomposition: an If whose condition always holds. */
static lamina_status composite(const lm_tflite_mapping *m) {
    enum { DECOMPOSITION = 1 };
    lm_node *node = m->node;
    lm_tensor **inputs;
    LM_NEW(m->arena, inputs, node->input_count + 1);
    LM_TRY(lm_tflite_constant(m, "true", LAMINA_BOOL, (lamina_shape){0}, &(bool){true}, &inputs[0]));
    memcpy(inputs + 1, node->input, (size_t)node->input_count * sizeof(lm_tensor *));
    node->input = inputs;
    node->input_count++;
    return set_branches(m, DECOMPOSITION, DECOMPOSITION);
}

static lamina_status loop(const lm_tflite_mapping *m) {
    LM_TRY(set_subgraph(m, "condition", 0));
    return set_subgraph(m, "body", 1);
}

static lamina_status post_process(const lm_tflite_mapping *m) {
    static const char *const counts[] = {"max_detections", "max_classes_per_detection", "detections_per_class",
                                         "num_classes", "use_regular_nms"};
    static const char *const reals[] = {
        "nms_score_threshold", "nms_iou_threshold", "y_scale", "x_scale", "h_scale", "w_scale"};
    double value;
    LM_REQUIRE(lm_flex_number(m->custom_options, counts[0], &value), "its options are missing or damaged");
    for (int i = 0; i < LM_COUNT(counts); i++)
        if (lm_flex_number(m->custom_options, counts[i], &value))
            LM_TRY(lm_tflite_set_int(m, counts[i], (int64_t)fmin(fmax(value, INT32_MIN), INT32_MAX)));
    for (int i = 0; i < LM_COUNT(reals); i++)
        if (lm_flex_number(m->custom_options, reals[i], &value))
            LM_TRY(set_float(m, reals[i], (float)value));
    return LAMINA_OK;
}

/* By the schema's BuiltinOperator. A kind of options is a code of its BuiltinOptions. */
#define SAME(name, op, inputs) \
    { name, LM_OP_##op, inputs, 0, NULL }
#define RULE(name, op, inputs, options_type, rule) \
    { name, LM_OP_##op, inputs, options_type, rule }
#define NONE(name) SAME(name, UNSUPPORTED, 0)

static const lm_tflite_row builtins[] = {
    [0] = RULE("ADD", ADD, 2, 11, arithmetic),
    [1] = RULE("AVERAGE_POOL_2D", AVERAGE_POOL, 1, 5, lm_map_pool),
    [2] = RULE("CONCATENATION", CONCAT, 1, 10, lm_map_concat),
    [3] = RULE("CONV_2D", CONV, 2, 1, lm_map_conv),
    [4] = RULE("DEPTHWISE_CONV_2D", CONV, 2, 2, lm_map_depthwise),
    [5] = RULE("DEPTH_TO_SPACE", DEPTH_TO_SPACE, 1, 94, lm_map_blocks),
    [6] = RULE("DEQUANTIZE", CONVERT, 1, 0, convert),
    [7] = RULE("EMBEDDING_LOOKUP", GATHER, 2, 0, lm_map_swapped),
    [8] = SAME("FLOOR", FLOOR, 1),
    [9] = RULE("FULLY_CONNECTED", FULLY_CONNECTED, 2, 8, lm_map_fully_connected),
    [10] = NONE("HASHTABLE_LOOKUP"),
    [11] = SAME("L2_NORMALIZATION", LP_NORMALIZATION, 1),
    [12] = NONE("L2_POOL_2D"),
    [13] = RULE("LOCAL_RESPONSE_NORMALIZATION", LRN, 1, 13, local_response),
    [14] = SAME("LOGISTIC", SIGMOID, 1),
    [15] = NONE("LSH_PROJECTION"),
    [16] = NONE("LSTM"),
    [17] = RULE("MAX_POOL_2D", MAX_POOL, 1, 5, lm_map_pool),
    [18] = RULE("MUL", MUL, 2, 21, arithmetic),
    [19] = SAME("RELU", RELU, 1),
    [20] = RULE("RELU_N1_TO_1", CLIP, 1, 0, relu_n1_to_1),
    [21] = RULE("RELU6", CLIP, 1, 0, relu6),
    [22] = RULE("RESHAPE", RESHAPE, 1, 17, lm_map_reshape),
    [23] = RULE("RESIZE_BILINEAR", RESIZE, 2, 15, lm_map_resize_bilinear),
    [24] = NONE("RNN"),
    [25] = RULE("SOFTMAX", SOFTMAX, 1, 9, softmax),
    [26] = RULE("SPACE_TO_DEPTH", SPACE_TO_DEPTH, 1, 19, lm_map_blocks),
    [27] = NONE("SVDF"),
    [28] = SAME("TANH", TANH, 1),
    [29] = NONE("CONCAT_EMBEDDINGS"),
    [30] = NONE("SKIP_GRAM"),
    [31] = NONE("CALL"),
    [33] = NONE("EMBEDDING_LOOKUP_SPARSE"),
    [34] = RULE("PAD", PAD, 2, 0, lm_map_pad),
    [35] = NONE("UNIDIRECTIONAL_SEQUENCE_RNN"),
    [36] = RULE("GATHER", GATHER, 2, 23, lm_map_gather),
    [37] = SAME("BATCH_TO_SPACE_ND", BATCH_TO_SPACE, 3),
    [38] = SAME("SPACE_TO_BATCH_ND", SPACE_TO_BATCH, 3),
    [39] = RULE("TRANSPOSE", TRANSPOSE, 2, 0, lm_map_transpose),
    [40] = RULE("MEAN", REDUCE_MEAN, 2, 27, reduce),
    [41] = RULE("SUB", SUB, 2, 28, arithmetic),
    [42] = RULE("DIV", DIV, 2, 29, arithmetic),
    [43] = RULE("SQUEEZE", SQUEEZE, 1, 30, lm_map_squeeze),
    [44] = RULE("UNIDIRECTIONAL_SEQUENCE_LSTM", SEQUENCE_LSTM, 1, 71, sequence_lstm),
    [45] = RULE("STRIDED_SLICE", STRIDED_SLICE, 4, 32, lm_map_strided_slice),
    [46] = NONE("BIDIRECTIONAL_SEQUENCE_RNN"),
    [47] = SAME("EXP", EXP, 1),
    [48] = RULE("TOPK_V2", TOPK, 2, 0, indices),
    [49] = RULE("SPLIT", SPLIT, 2, 0, lm_map_split),
    [50] = SAME("LOG_SOFTMAX", LOG_SOFTMAX, 1),
    [51] = NONE("DELEGATE"),
    [52] = NONE("BIDIRECTIONAL_SEQUENCE_LSTM"),
    [53] = RULE("CAST", CAST, 1, 0, cast),
    [54] = SAME("PRELU", PRELU, 2),
    [55] = SAME("MAXIMUM", MAX, 2),
    [56] = RULE("ARG_MAX", ARGMAX, 2, 0, arg_extreme),
    [57] = SAME("MINIMUM", MIN, 2),
    [58] = SAME("LESS", LESS, 2),
    [59] = SAME("NEG", NEG, 1),
    [60] = RULE("PADV2", PAD, 2, 0, lm_map_pad),
    [61] = SAME("GREATER", GREATER, 2),
    [62] = SAME("GREATER_EQUAL", GREATER_OR_EQUAL, 2),
    [63] = SAME("LESS_EQUAL", LESS_OR_EQUAL, 2),
    [64] = RULE("SELECT", WHERE, 3, 0, lm_map_select),
    [65] = SAME("SLICE", SIZED_SLICE, 3),
    [66] = SAME("SIN", SIN, 1),
    [67] = RULE("TRANSPOSE_CONV", CONV_TRANSPOSE, 3, 49, lm_map_transposed_conv),
    [68] = NONE("SPARSE_TO_DENSE"),
    [69] = SAME("TILE", TILE, 2),
    [70] = SAME("EXPAND_DIMS", UNSQUEEZE, 2),
    [71] = SAME("EQUAL", EQUAL, 2),
    [72] = SAME("NOT_EQUAL", NOT_EQUAL, 2),
    [73] = SAME("LOG", LOG, 1),
    [74] = RULE("SUM", REDUCE_SUM, 2, 27, reduce),
    [75] = SAME("SQRT", SQRT, 1),
    [76] = SAME("RSQRT", RSQRT, 1),
    [77] = RULE("SHAPE", SHAPE, 1, 0, indices),
    [78] = SAME("POW", POW, 2),
    [79] = RULE("ARG_MIN", ARGMIN, 2, 0, arg_extreme),
    [80] = NONE("FAKE_QUANT"),
    [81] = RULE("REDUCE_PROD", REDUCE_PROD, 2, 27, reduce),
    [82] = RULE("REDUCE_MAX", REDUCE_MAX, 2, 27, reduce),
    [83] = RULE("PACK", STACK, 1, 59, lm_map_pack),
    [84] = SAME("LOGICAL_OR", OR, 2),
    [85] = RULE("ONE_HOT", ONE_HOT, 4, 61, lm_map_one_hot),
    [86] = SAME("LOGICAL_AND", AND, 2),
    [87] = SAME("LOGICAL_NOT", NOT, 1),
    [88] = RULE("UNPACK", UNSTACK, 1, 64, lm_map_pack),
    [89] = RULE("REDUCE_MIN", REDUCE_MIN, 2, 27, reduce),
    [90] = SAME("FLOOR_DIV", FLOOR_DIV, 2),
    [91] = RULE("REDUCE_ANY", REDUCE_MAX, 2, 27, reduce),
    [92] = SAME("SQUARE", SQUARE, 1),
    [93] = RULE("ZEROS_LIKE", WHERE, 1, 0, lm_map_zeros_like),
    [94] = RULE("FILL", EXPAND, 2, 0, lm_map_swapped),
    [95] = SAME("FLOOR_MOD", FLOOR_MOD, 2),
    [96] = SAME("RANGE", RANGE, 3),
    [97] = RULE("RESIZE_NEAREST_NEIGHBOR", RESIZE, 2, 74, lm_map_resize_nearest),
    [98] = RULE("LEAKY_RELU", LEAKY_RELU, 1, 75, leaky_relu),
    [99] = SAME("SQUARED_DIFFERENCE", SQUARED_DIFFERENCE, 2),
    [100] = RULE("MIRROR_PAD", PAD, 2, 77, lm_map_mirror_pad),
    [101] = SAME("ABS", ABS, 1),
    [102] = RULE("SPLIT_V", SPLIT, 3, 0, lm_map_split_v),
    [103] = NONE("UNIQUE"),
    [104] = SAME("CEIL", CEIL, 1),
    [105] = RULE("REVERSE_V2", SLICE, 2, 0, lm_map_reverse),
    [106] = SAME("ADD_N", SUM, 1),
    [107] = SAME("GATHER_ND", GATHER_ND, 2),
    [108] = SAME("COS", COS, 1),
    [109] = RULE("WHERE", NONZERO, 1, 0, coordinates),
    [110] = NONE("RANK"),
    [111] = SAME("ELU", ELU, 1),
    [112] = RULE("REVERSE_SEQUENCE", REVERSE_SEQUENCE, 2, 87, reverse_sequence),
    [113] = NONE("MATRIX_DIAG"),
    [114] = RULE("QUANTIZE", CONVERT, 1, 0, convert),
    [115] = NONE("MATRIX_SET_DIAG"),
    [116] = SAME("ROUND", ROUND, 1),
    [117] = SAME("HARD_SWISH", HARD_SWISH, 1),
    [118] = RULE("IF", IF, 1, 92, branch),
    [119] = RULE("WHILE", WHILE, 0, 93, loop),
    [120] = SAME("NON_MAX_SUPPRESSION_V4", PADDED_SUPPRESSION, 5),
    [121] = SAME("NON_MAX_SUPPRESSION_V5", PADDED_SUPPRESSION, 6),
    [122] = RULE("SCATTER_ND", SCATTER_ND, 3, 0, lm_map_scatter),
    [123] = SAME("SELECT_V2", WHERE, 3),
    [124] = SAME("DENSIFY", IDENTITY, 1),
    [125] = NONE("SEGMENT_SUM"),
    [126] = RULE("BATCH_MATMUL", MATMUL, 2, 101, lm_map_batch_matmul),
    [128] = RULE("CUMSUM", CUMSUM, 2, 102, cumulative_sum),
    [129] = NONE("CALL_ONCE"),
    [130] = SAME("BROADCAST_TO", EXPAND, 2),
    [131] = NONE("RFFT2D"),
    [132] = RULE("CONV_3D", CONV, 2, 106, lm_map_conv_3d),
    [133] = NONE("IMAG"),
    [134] = NONE("REAL"),
    [135] = NONE("COMPLEX_ABS"),
    [136] = NONE("HASHTABLE"),
    [137] = NONE("HASHTABLE_FIND"),
    [138] = NONE("HASHTABLE_IMPORT"),
    [139] = NONE("HASHTABLE_SIZE"),
    [140] = RULE("REDUCE_ALL", REDUCE_MIN, 2, 27, reduce),
    [141] = RULE("CONV_3D_TRANSPOSE", CONV_TRANSPOSE, 3, 106, lm_map_transposed_conv_3d),
    [142] = NONE("VAR_HANDLE"),
    [143] = NONE("READ_VARIABLE"),
    [144] = NONE("ASSIGN_VARIABLE"),
    [145] = SAME("BROADCAST_ARGS", BROADCAST_SHAPES, 2),
    [146] = NONE("RANDOM_STANDARD_NORMAL"),
    [147] = NONE("BUCKETIZE"),
    [148] = NONE("RANDOM_UNIFORM"),
    [149] = NONE("MULTINOMIAL"),
    [150] = RULE("GELU", GELU, 1, 116, gelu),
    [151] = SAME("DYNAMIC_UPDATE_SLICE", UPDATE_SLICE, 3),
    [152] = RULE("RELU_0_TO_1", CLIP, 1, 0, relu_0_to_1),
    [153] = NONE("UNSORTED_SEGMENT_PROD"),
    [154] = NONE("UNSORTED_SEGMENT_MAX"),
    [155] = NONE("UNSORTED_SEGMENT_SUM"),
    [156] = SAME("ATAN2", ATAN2, 2),
    [157] = NONE("UNSORTED_SEGMENT_MIN"),
    [158] = SAME("SIGN", SIGN, 1),
    [159] = NONE("BITCAST"),
    [160] = SAME("BITWISE_XOR", BITWISE_XOR, 2),
    [161] = RULE("RIGHT_SHIFT", BIT_SHIFT, 2, 0, right_shift),
    [206] = RULE("STABLEHLO_COMPOSITE", IF, 0, COMPOSITE_OPTIONS, composite),
};

static const lm_tflite_row customs[] = {
    RULE("TFLite_Detection_PostProcess", DETECTION_POST_PROCESS, 3, 0, post_process),
    RULE("Convolution2DTransposeBias", CONV_TRANSPOSE, 3, 0, lm_map_biased_transposed_conv),
    RULE("MaxPoolingWithArgmax2D", ARGMAX_POOL, 1, 0, lm_map_custom_pool),
    RULE("MaxUnpooling2D", UNPOOL, 2, 0, lm_map_custom_pool),
    SAME("FlexErf", ERF, 1),
};

const lm_tflite_row *lm_tflite_builtin(int code) {
    return code >= 0 && code < LM_COUNT(builtins) && builtins[code].name ? &builtins[code] : NULL;
}

const lm_tflite_row *lm_tflite_custom(const char *name) {
    for (int i = 0; i < LM_COUNT(customs); i++)
        if (strcmp(customs[i].name, name) == 0)
            return &customs[i];
    return NULL;
}
