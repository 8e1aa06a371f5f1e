/* The builtins that have int8 kernels, with what TFLite's quantisation specification asks of each. */
#include <string.h>

#include "format/tflite/records.h"
#include "format/tflite/tflite.h"

typedef struct int8_row {
    const char *name;
    int version; /* the first of the operator's versions that takes int8 */
    lm_int8_form form;
} int8_row;

/* clang-format off */
#define FREE {.exists = true}
#define KEEPS {.exists = true, .keeps_encoding = true}
#define FILTERS {.exists = true, .per_channel = true, .takes_bias = true}
#define FIXED(steps, zero_point) {.exists = true, .scale = 1.0f / (steps), .zero = (zero_point)}

static const int8_row rows[] = {
    {"CONV_2D", 3, FILTERS}, {"DEPTHWISE_CONV_2D", 3, FILTERS}, {"TRANSPOSE_CONV", 3, FILTERS},
    {"FULLY_CONNECTED", 4, {.exists = true, .takes_bias = true}}, {"BATCH_MATMUL", 2, FREE},

    {"LOGISTIC", 2, FIXED(256, INT8_MIN)}, {"SOFTMAX", 2, FIXED(256, INT8_MIN)}, {"TANH", 2, FIXED(128, 0)},
    {"LOG_SOFTMAX", 2, FIXED(16, INT8_MAX)}, {"L2_NORMALIZATION", 2, FIXED(128, 0)},

    {"ADD", 2, FREE}, {"SUB", 2, FREE}, {"MUL", 2, FREE}, {"MEAN", 2, FREE}, {"SUM", 2, FREE}, {"ABS", 2, FREE},
    {"RELU", 2, FREE}, {"RELU6", 2, FREE}, {"RELU_N1_TO_1", 1, FREE}, {"RELU_0_TO_1", 1, FREE}, {"PRELU", 1, FREE},
    {"LEAKY_RELU", 1, FREE}, {"HARD_SWISH", 1, FREE}, {"GELU", 2, FREE},

    {"AVERAGE_POOL_2D", 2, KEEPS}, {"MAX_POOL_2D", 2, KEEPS}, {"RESIZE_BILINEAR", 2, KEEPS},
    {"RESIZE_NEAREST_NEIGHBOR", 2, KEEPS}, {"REDUCE_MAX", 2, KEEPS}, {"REDUCE_MIN", 2, KEEPS}, {"MAXIMUM", 2, KEEPS},
    {"MINIMUM", 2, KEEPS}, {"CONCATENATION", 2, KEEPS}, {"PACK", 2, KEEPS}, {"UNPACK", 2, KEEPS}, {"PAD", 2, KEEPS},
    {"PADV2", 2, KEEPS}, {"MIRROR_PAD", 2, KEEPS}, {"RESHAPE", 1, KEEPS}, {"SQUEEZE", 1, KEEPS},
    {"EXPAND_DIMS", 1, KEEPS}, {"TRANSPOSE", 2, KEEPS}, {"SLICE", 2, KEEPS}, {"STRIDED_SLICE", 2, KEEPS},
    {"SPLIT", 2, KEEPS}, {"SPLIT_V", 2, KEEPS}, {"GATHER", 2, KEEPS}, {"TILE", 3, KEEPS}, {"REVERSE_V2", 3, KEEPS},
    {"DEPTH_TO_SPACE", 2, KEEPS}, {"SPACE_TO_DEPTH", 2, KEEPS}, {"BATCH_TO_SPACE_ND", 2, KEEPS},
    {"SPACE_TO_BATCH_ND", 2, KEEPS},
};
/* clang-format on */

static int8_row row_of(const lm_node *node) {
    for (int i = 0; i < LM_COUNT(rows) && node->record; i++)
        if (strcmp(rows[i].name, node->source_op) == 0)
            return rows[i];
    return (int8_row){0};
}

lm_int8_form lm_tflite_int8_form(const lm_node *node) {
    return row_of(node).form;
}

int lm_tflite_edited_version(const lm_node *node) {
    const lm_tensor *input = lm_input(node, 0);
    const lm_tflite_tensor *record = input ? input->record : NULL;
    const bool made_int8 = input && input->type == LAMINA_INT8 && !(record && record->as_read.type == LAMINA_INT8);
    return made_int8 ? row_of(node).version : 0;
}
