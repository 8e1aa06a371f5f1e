/* Normalisations. All but BatchNormalization find their statistics in the data. */
#include "graph/functions.h"
#include "graph/op/family.h"

/* `runs` runs of `length` neighbours, `step` apart. */
typedef struct sample {
    int64_t runs, step, length;
} sample;

typedef struct moments {
    float mean, variance, inverse_deviation;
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
    return (moments){(float)(origin + shift), (float)variance,
                     (float)(1 / sqrt(variance + lm_attr_float(node, "epsilon", 1e-5f)))};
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

static lamina_status infer_batch_norm(lm_node *node) {
    int axis;
    LM_TRY(lm_require_float(node->input[0]));
    LM_TRY(lm_channel_axis_of(node, &axis));
    for (int i = 1; i < node->input_count; i++)
        LM_TRY(lm_require_count(node->input[i], node->input[0]->shape.dim[axis]));
    return lm_infer_same_shape(node);
}

static lamina_status run_batch_norm(const lm_node *node, const lm_evaluator *evaluator) {
    (void)evaluator;
    const lm_tensor *x = node->input[0];
    int axis;
    LM_TRY(lm_channel_axis_of(node, &axis));
    const int64_t channels = x->shape.dim[axis], run = lm_shape_product(&x->shape, axis + 1, x->shape.rank);
    const int64_t count = lm_tensor_count(x);
    const double epsilon = lm_attr_float(node, "epsilon", 1e-5f);
    for (int64_t c = 0; c < channels; c++) {
        const double gain = lm_number(node->input[1], c) / sqrt(lm_number(node->input[4], c) + epsilon);
        const double bias = lm_number(node->input[2], c), mean = lm_number(node->input[3], c);
        for (int64_t first = c * run; first < count; first += channels * run)
            for (int64_t i = first; i < first + run; i++)
                lm_set_number(node->output[0], i, (lm_number(x, i) - mean) * gain + bias);
    }
    return LAMINA_OK;
}

static lm_cost cost_of_batch_norm(const lm_node *node) {
    return (lm_cost){.ops = 2 * lm_tensor_count(node->input[0])};
}

static lamina_status infer_standardization(lm_node *node) {
    LM_TRY(lm_require_real_inputs(node, node->input_count));
    for (int i = 1; i <= 4; i++)
        lm_set_output_shape(node, i, LM_SHAPE(lm_tensor_count(node->input[1])));
    return infer_batch_norm(node);
}

/* The further outputs are the running mean and variance, and then the batch's own. */
static lamina_status standardize_batch(const lm_node *node, const lm_evaluator *evaluator) {
    const lamina_shape *shape = &node->input[0]->shape;
    int axis;
    LM_TRY(lm_channel_axis_of(node, &axis));
    const int64_t channels = shape->dim[axis], plane = lm_shape_product(shape, axis + 1, shape->rank);
    const bool empty = !lm_tensor_count(node->input[0]); /* its other extents may still be vast */
    const sample channel = {empty ? 0 : lm_shape_product(shape, 0, axis), channels * plane, plane};
    const double momentum = lm_attr_float(node, "momentum", 0.9f);
    lm_tensor found[2] = {*node->input[3], *node->input[4]};
    for (int i = 0; i < 2; i++)
        LM_TRY(lm_tensor_alloc(&found[i], evaluator->scratch));
    for (int64_t c = 0; c < channels; c++) {
        const moments own = moments_of(node, (const float *)node->input[0]->data + (empty ? 0 : c * plane), channel);
        for (int i = 0; i < 2; i++) {
            const double value = i ? own.variance : own.mean;
            lm_set_number(&found[i], c, value);
            if (lm_output_of(node, 1 + i))
                lm_set_number(node->output[1 + i], c,
                              momentum * lm_number(node->input[3 + i], c) + (1 - momentum) * value);
            if (lm_output_of(node, 3 + i))
                lm_set_number(node->output[3 + i], c, value);
        }
    }
    lm_node inference = *node;
    inference.input = (lm_tensor *[]){node->input[0], node->input[1], node->input[2], &found[0], &found[1]};
    return empty ? LAMINA_OK : run_batch_norm(&inference, evaluator);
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

static lm_cost cost_of_response(const lm_node *node) {
    int axis;
    if (lm_channel_axis_of(node, &axis) != LAMINA_OK)
        return (lm_cost){0};
    const int64_t window = lm_min(lm_attr_int(node, "size", 0), node->input[0]->shape.dim[axis]);
    return (lm_cost){.ops = lm_saturating_mul(lm_tensor_count(node->output[0]), window)};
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
    {LM_OP_BATCH_NORMALIZATION,
     .row = {"BatchNormalization", LM_OP_REAL, 5, 5, 0, infer_batch_norm, run_batch_norm, cost_of_batch_norm}},
    NORMALIZATION(LM_OP_BATCH_STANDARDIZATION, "BatchStandardization", 5, 5, infer_standardization, standardize_batch),
    NORMALIZATION(LM_OP_LAYER_NORMALIZATION, "LayerNormalization", 2, 3, infer_layer, normalize_layer),
    NORMALIZATION(LM_OP_RMS_NORMALIZATION, "RMSNormalization", 2, 2, infer_layer, normalize_layer),
    NORMALIZATION(LM_OP_GROUP_NORMALIZATION, "GroupNormalization", 3, 3, infer_groups, normalize_groups),
    NORMALIZATION(LM_OP_INSTANCE_NORMALIZATION, "InstanceNormalization", 3, 3, infer_groups, normalize_groups),
    {LM_OP_LRN, .row = {"LRN", LM_OP_REAL, 1, 1, 0, infer_response, normalize_response, cost_of_response}},
    NORMALIZATION(LM_OP_LP_NORMALIZATION, "LpNormalization", 1, 1, infer_length, normalize_length),
};

const lm_op_family lm_normalize_ops = LM_FAMILY(entries);
