/* Normalisations that find their statistics in the data. */
#include "graph/functions.h"
#include "graph/op/family.h"

/* `runs` runs of `length` neighbours, `step` apart. */
typedef struct sample {
    int64_t runs, step, length;
} sample;

typedef struct moments {
    float mean, inverse_deviation;
} moments;

/* Loops over this many elements become vector code. */
enum { LANES = 4 };

/* One pass. Measuring from a member of the sample keeps the variance from cancelling. */
static moments moments_of(const lm_node *node, const float *x, sample s) {
    const bool centred = node->op != LM_OP_RMS_NORMALIZATION;
    const double count = (double)(s.runs * s.length), origin = centred && count > 0 ? x[0] : 0;
    double sums[LANES] = {0}, squares[LANES] = {0}, sum = 0, square = 0;
    for (int64_t run = 0; run < s.runs; run++, x += s.step) {
        int64_t i = 0;
        for (; i + LANES <= s.length; i += LANES) {
            for (int lane = 0; lane < LANES; lane++) {
                sums[lane] += x[i + lane] - origin;
                squares[lane] += (x[i + lane] - origin) * (x[i + lane] - origin);
            }
        }
        for (; i < s.length; i++) {
            sum += x[i] - origin;
            square += (x[i] - origin) * (x[i] - origin);
        }
    }
    for (int lane = 0; lane < LANES; lane++) {
        sum += sums[lane];
        square += squares[lane];
    }
    const double shift = centred ? sum / count : 0, variance = fabs(square / count - shift * shift);
    return (moments){(float)(origin + shift), (float)(1 / sqrt(variance + lm_attr_float(node, "epsilon", 1e-5f)))};
}

static lm_cost cost_of_normalising(const lm_node *node) {
    return (lm_cost){.ops = 7 * lm_tensor_count(node->input[0])};
}

/* ---- Over the last axes ---- */

static lamina_status infer_layer(lm_node *node) {
    lamina_shape shape = node->input[0]->shape;
    int axis;
    LM_TRY(lm_require_real_inputs(node, node->input_count));
    LM_TRY(lm_axis_of(node, -1, shape.rank, &axis));
    for (int i = 1; i < node->input_count; i++)
        if (node->input[i])
            LM_TRY(lm_require_broadcast_to(&node->input[i]->shape, &shape));
    for (; axis < shape.rank; axis++)
        shape.dim[axis] = 1;
    lm_set_output_shape(node, 1, shape);
    lm_set_output_shape(node, 2, shape);
    return lm_infer_same_shape(node);
}

/* A scale or a bias as rows of `length`: one row, or else one for each of the input's. */
typedef struct parameter {
    const float *values;
    int64_t row_step;
} parameter;

static lamina_status parameter_of(const lm_tensor *given, const lamina_shape *shape, int axis, lm_arena *arena,
                                  parameter *result) {
    *result = (parameter){given ? given->data : NULL, 0};
    const int64_t length = lm_shape_product(shape, axis, shape->rank);
    if (!given || (given->shape.rank <= shape->rank - axis && lm_tensor_count(given) == length))
        return LAMINA_OK;
    lm_tensor full = {.type = LAMINA_FLOAT32, .shape = *shape};
    int64_t stride[LAMINA_MAX_RANK];
    LM_TRY(lm_tensor_alloc(&full, arena));
    lm_broadcast_strides(&given->shape, shape->rank, stride);
    lm_copy_box(&full, given, 0, shape, stride);
    *result = (parameter){full.data, length};
    return LAMINA_OK;
}

static lamina_status normalize_layer(const lm_node *node, const lm_evaluator *evaluator) {
    const lamina_shape *shape = &node->input[0]->shape;
    int axis;
    parameter scale, bias;
    LM_TRY(lm_axis_of(node, -1, shape->rank, &axis));
    LM_TRY(parameter_of(node->input[1], shape, axis, evaluator->scratch, &scale));
    LM_TRY(parameter_of(lm_input(node, 2), shape, axis, evaluator->scratch, &bias));
    const int64_t rows = lm_shape_product(shape, 0, axis), length = lm_shape_product(shape, axis, shape->rank);
    for (int64_t row = 0; row < rows; row++) {
        const float *x = (const float *)node->input[0]->data + row * length;
        float *y = (float *)node->output[0]->data + row * length;
        const moments found = moments_of(node, x, (sample){1, 0, length});
        for (int64_t i = 0; i < length; i++)
            y[i] = (x[i] - found.mean) * found.inverse_deviation * scale.values[row * scale.row_step + i] +
                   (bias.values ? bias.values[row * bias.row_step + i] : 0);
        for (int i = 1; i < 3; i++)
            if (lm_output_of(node, i))
                lm_store_number(node->output[i], row, i == 1 ? found.mean : found.inverse_deviation);
    }
    return LAMINA_OK;
}

/* ---- Over channels ---- */

static int64_t groups_of(const lm_node *node, int64_t channels) {
    return node->op == LM_OP_GROUP_NORMALIZATION ? lm_attr_int(node, "num_groups", 0) : lm_max(channels, 1);
}

static lamina_status infer_groups(lm_node *node) {
    int axis;
    LM_TRY(lm_require_real_inputs(node, node->input_count));
    LM_TRY(lm_channel_axis_of(node, &axis));
    const int64_t channels = node->input[0]->shape.dim[axis], groups = groups_of(node, channels);
    LM_REQUIRE(groups > 0 && channels % groups == 0, "%" PRId64 " channels do not make %" PRId64 " groups", channels,
               groups);
    const int64_t count = lm_tensor_count(node->input[1]) == groups ? groups : channels; /* per group before opset 21 */
    LM_TRY(lm_require_count(node->input[1], count));
    LM_TRY(lm_require_count(node->input[2], count));
    return lm_infer_same_shape(node);
}

static lamina_status normalize_groups(const lm_node *node, const lm_evaluator *evaluator) {
    (void)evaluator;
    const lamina_shape *shape = &node->input[0]->shape;
    int axis;
    LM_TRY(lm_channel_axis_of(node, &axis));
    const int64_t channels = shape->dim[axis], groups = groups_of(node, channels), members = channels / groups;
    const int64_t plane = lm_shape_product(shape, axis + 1, shape->rank);
    const sample group = {lm_shape_product(shape, 1, axis), channels * plane, members * plane};
    const int64_t sharing = channels / lm_tensor_count(node->input[1]);
    const float *x = node->input[0]->data, *scales = node->input[1]->data, *biases = node->input[2]->data;
    float *y = node->output[0]->data;
    for (int64_t g = 0; g < shape->dim[0] * groups; g++) {
        const int64_t first = g / groups * group.runs * group.step + g % groups * group.length;
        const moments found = moments_of(node, x + first, group);
        for (int64_t member = 0; member < members; member++) {
            const int64_t own = (g % groups * members + member) / sharing;
            const float scale = found.inverse_deviation * scales[own], bias = biases[own];
            for (int64_t run = 0, at = first + member * plane; run < group.runs; run++, at += group.step)
                for (int64_t i = at; i < at + plane; i++)
                    y[i] = (x[i] - found.mean) * scale + bias;
        }
    }
    return LAMINA_OK;
}

static lamina_status infer_response(lm_node *node) {
    int axis;
    LM_TRY(lm_require_real_inputs(node, node->input_count));
    LM_TRY(lm_channel_axis_of(node, &axis));
    LM_REQUIRE(lm_attr_int(node, "size", 0) > 0, "its size is not positive");
    return lm_infer_same_shape(node);
}

static lamina_status normalize_response(const lm_node *node, const lm_evaluator *evaluator) {
    (void)evaluator;
    int axis;
    LM_TRY(lm_channel_axis_of(node, &axis));
    const lm_lines lines = lm_lines_along(&node->input[0]->shape, axis);
    const int64_t size = lm_attr_int(node, "size", 0);
    const float alpha = lm_attr_float(node, "alpha", 1e-4f) / (float)size;
    const float beta = lm_attr_float(node, "beta", 0.75f), bias = lm_attr_float(node, "bias", 1);
    for (int64_t line = 0; line < lines.count; line++) {
        const float *x = (const float *)node->input[0]->data + lm_line_element(&lines, line, 0);
        float *y = (float *)node->output[0]->data + lm_line_element(&lines, line, 0);
        for (int64_t c = 0; c < lines.length; c++) {
            float squares = 0;
            for (int64_t i = lm_max(c - (size - 1) / 2, 0); i <= lm_min(c + size / 2, lines.length - 1); i++)
                squares += x[i * lines.step] * x[i * lines.step];
            y[c * lines.step] = x[c * lines.step] * (float)lm_pow(bias + alpha * squares, -beta);
        }
    }
    return LAMINA_OK;
}

/* ---- To unit length ---- */

static lamina_status infer_length(lm_node *node) {
    const int64_t power = lm_attr_int(node, "p", 2);
    LM_TRY(lm_require_real_inputs(node, node->input_count));
    LM_REQUIRE(power == 1 || power == 2, "p is %" PRId64 ", where 1 or 2 is needed", power);
    return lm_infer_same_shape(node);
}

static lamina_status normalize_length(const lm_node *node, const lm_evaluator *evaluator) {
    (void)evaluator;
    int axis;
    LM_TRY(lm_axis_of(node, -1, node->input[0]->shape.rank, &axis));
    const lm_lines lines = lm_lines_along(&node->input[0]->shape, axis);
    const bool euclidean = lm_attr_int(node, "p", 2) == 2;
    const double least = lm_attr_float(node, "epsilon", 0);
    const float *x = node->input[0]->data;
    float *y = node->output[0]->data;
    for (int64_t line = 0; line < lines.count; line++) {
        const int64_t first = lm_line_element(&lines, line, 0), end = first + lines.length * lines.step;
        double sum = 0;
        for (int64_t i = first; i < end; i += lines.step)
            sum += euclidean ? (double)x[i] * x[i] : fabsf(x[i]);
        const double length = euclidean ? sqrt(sum) : sum, divisor = length < least ? least : length;
        for (int64_t i = first; i < end; i += lines.step)
            y[i] = divisor == 0 ? 0 : (float)(x[i] / divisor);
    }
    return LAMINA_OK;
}

#define NORMALIZATION(op, name, least, most, rule, reference) \
    { \
        op, .row = { name, LM_OP_REAL, least, most, 0, rule, reference, cost_of_normalising } \
    }

static const lm_op_entry entries[] = {
    NORMALIZATION(LM_OP_LAYER_NORMALIZATION, "LayerNormalization", 2, 3, infer_layer, normalize_layer),
    NORMALIZATION(LM_OP_RMS_NORMALIZATION, "RMSNormalization", 2, 2, infer_layer, normalize_layer),
    NORMALIZATION(LM_OP_GROUP_NORMALIZATION, "GroupNormalization", 3, 3, infer_groups, normalize_groups),
    NORMALIZATION(LM_OP_INSTANCE_NORMALIZATION, "InstanceNormalization", 3, 3, infer_groups, normalize_groups),
    NORMALIZATION(LM_OP_LRN, "LRN", 1, 1, infer_response, normalize_response),
    NORMALIZATION(LM_OP_LP_NORMALIZATION, "LpNormalization", 1, 1, infer_length, normalize_length),
};

const lm_op_family lm_normalize_ops = LM_FAMILY(entries);
