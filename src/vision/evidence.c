#include "vision/evidence.h"

#include <math.h>

#include "graph/op.h"

/* How many conversions and moves a trace passes: enough for any exporter, and it keeps a long chain linear. */
enum { MAX_TRACE = 32, QLINEAR_TRIPLE = 3 };

static lm_op op_of(const lm_node *node) {
    if (!node)
        return LM_OP_CONSTANT;
    return node->op == LM_OP_QLINEAR ? (lm_op)lm_attr_int(node, "op", LM_OP_UNSUPPORTED) : node->op;
}

static const lm_tensor *operand(const lm_node *node, int index) {
    if (node->op != LM_OP_QLINEAR)
        return lm_input(node, index);
    return index < node->input_count / QLINEAR_TRIPLE ? lm_input(node, index * QLINEAR_TRIPLE) : NULL;
}

static int operand_count(const lm_node *node) {
    return node->op == LM_OP_QLINEAR ? node->input_count / QLINEAR_TRIPLE : node->input_count;
}

/* Whether the node gives values of its first input, perhaps in another encoding. */
static bool passes_values(const lm_node *node) {
    switch (op_of(node)) {
    case LM_OP_CAST:
    case LM_OP_CONVERT:
    case LM_OP_DEQUANTIZE_LINEAR:
    case LM_OP_DYNAMIC_QUANTIZE_LINEAR:
    case LM_OP_QUANTIZE_LINEAR:
    case LM_OP_GATHER:
    case LM_OP_TRANSPOSE: return true;
    default: return node && (lm_node_is(node, LM_OP_RESHAPES) || lm_op_row_of(node->op)->slice);
    }
}

/* The tensor in which these values were computed. */
static const lm_tensor *source_of(const lm_tensor *tensor) {
    for (int i = 0; i < MAX_TRACE && tensor && passes_values(tensor->producer); i++)
        tensor = operand(tensor->producer, 0);
    return tensor;
}

/* The node that computed these values; NULL for a constant or a graph input. */
static const lm_node *maker_of(const lm_tensor *tensor) {
    tensor = source_of(tensor);
    return tensor ? tensor->producer : NULL;
}

static bool is_constant(const lm_tensor *tensor) {
    tensor = source_of(tensor);
    return tensor && (tensor->data || (tensor->producer && tensor->producer->op == LM_OP_CONSTANT));
}

/* The first element of a constant that is used as it stands; NaN for anything else. */
static float constant_value(const lm_tensor *tensor) {
    if (tensor && tensor->producer && tensor->producer->op == LM_OP_CONVERT)
        tensor = lm_input(tensor->producer, 0);
    if (tensor && tensor->producer && tensor->producer->op == LM_OP_CONSTANT) {
        const lm_attr *value = lm_attr_find(tensor->producer, "value", LM_ATTR_TENSOR);
        tensor = value ? value->tensor : NULL;
    }
    return tensor && tensor->data && lm_tensor_count(tensor) ? lm_tensor_real(tensor, 0) : NAN;
}

static bool is_weighted(lm_op op) {
    return op == LM_OP_CONV || op == LM_OP_CONV_INTEGER || op == LM_OP_CONV_TRANSPOSE || op == LM_OP_GEMM ||
           op == LM_OP_MATMUL || op == LM_OP_MATMUL_INTEGER || op == LM_OP_FULLY_CONNECTED;
}

/* ---- Heads ---- */

static bool is_scaled_sigmoid(const lm_tensor *tensor) {
    const lm_node *maker = maker_of(tensor);
    for (int i = 0; i < 2 && op_of(maker) == LM_OP_MUL; i++)
        if (is_constant(operand(maker, i)))
            return op_of(maker_of(operand(maker, 1 - i))) == LM_OP_SIGMOID;
    return op_of(maker) == LM_OP_SIGMOID;
}

static bool squares_sigmoid(const lm_node *node) {
    const lm_op op = op_of(node);
    const bool squares = op == LM_OP_POW || op == LM_OP_SQUARE ||
                         (op == LM_OP_MUL && source_of(operand(node, 0)) == source_of(operand(node, 1)));
    return squares && is_scaled_sigmoid(operand(node, 0));
}

/* What lies between an output and the last weighted layers. */
typedef struct head_marks {
    bool squared_sigmoid; /* YOLOv5's box sizes */
    bool distribution;    /* YOLOv8's box sides: the expectation of a softmax */
} head_marks;

static lamina_status survey_head(lm_arena *scratch, const lm_graph *graph, const lm_tensor *output, head_marks *marks) {
    bool *in_head;
    LM_NEW(scratch, in_head, graph->tensor_count);
    in_head[output->id] = true;
    *marks = (head_marks){0};
    for (int n = graph->node_count - 1; n >= 0; n--) {
        const lm_node *node = graph->nodes[n];
        bool reached = false;
        for (int i = 0; i < node->output_count; i++)
            reached |= node->output[i] && in_head[node->output[i]->id];
        if (!reached || lm_node_is(node, LM_OP_READS_SHAPE))
            continue;
        marks->squared_sigmoid |= squares_sigmoid(node);
        for (int i = 0; i < 2 && (is_weighted(op_of(node)) || op_of(node) == LM_OP_MUL); i++)
            marks->distribution |=
                op_of(maker_of(operand(node, i))) == LM_OP_SOFTMAX && is_constant(operand(node, 1 - i));
        for (int i = 0; i < node->input_count && !is_weighted(op_of(node)); i++)
            if (node->input[i])
                in_head[node->input[i]->id] = true;
    }
    return LAMINA_OK;
}

/* A rank-4 output beside a YOLO head holds mask prototypes, and the head then has more than classes in its rows. */
static bool has_prototypes(const lm_graph *graph) {
    for (int i = 0; i < graph->output_count; i++)
        if (graph->outputs[i]->shape.rank == 4)
            return true;
    return false;
}

static lamina_status find_yolo(lm_arena *scratch, const lm_graph *graph, lm_decoder *decoder, const char **why) {
    const lm_node *join = NULL;
    for (int i = 0; i < graph->output_count && !join; i++) {
        const lm_node *maker = maker_of(graph->outputs[i]);
        const int rank = graph->outputs[i]->shape.rank;
        if (op_of(maker) == LM_OP_CONCAT && (rank == 3 || rank < 0)) {
            join = maker;
            decoder->output = i;
        }
    }
    head_marks marks = {0};
    if (join && !has_prototypes(graph))
        LM_TRY(survey_head(scratch, graph, graph->outputs[decoder->output], &marks));
    if (marks.squared_sigmoid) {
        decoder->kind = LM_DECODE_YOLOV5;
        *why = "the graph ends in a YOLOv5 head";
    } else if (marks.distribution && op_of(maker_of(operand(join, operand_count(join) - 1))) == LM_OP_SIGMOID) {
        decoder->kind = LM_DECODE_YOLOV8;
        *why = "the graph ends in a YOLOv8 head";
    } else {
        decoder->output = 0;
    }
    return LAMINA_OK;
}

bool lm_find_ssd_outputs(const lm_graph *graph, lm_decoder *decoder) {
    unsigned found = 0;
    for (int i = 0; i < graph->output_count; i++) {
        const lm_node *maker = maker_of(graph->outputs[i]);
        for (int role = 0; role < LM_SSD_ROLES && op_of(maker) == LM_OP_DETECTION_POST_PROCESS; role++)
            if (lm_output_of(maker, role) == source_of(graph->outputs[i])) {
                decoder->ssd_output[role] = i;
                decoder->classes = (int)lm_clamp(lm_attr_int(maker, "num_classes", 0), 0, 1 << 20);
                found |= 1U << role;
            }
    }
    return found == (1U << LM_SSD_ROLES) - 1;
}

bool lm_is_score_vector(const lm_tensor *tensor) {
    int long_axes = 0;
    for (int axis = tensor->shape.rank > 1; axis < tensor->shape.rank; axis++)
        long_axes += tensor->shape.dim[axis] != 1;
    return long_axes == 1;
}

static bool is_fully_connected(const lm_tensor *tensor) {
    /* A bias, and the scale of a dynamically quantised product, may follow the product. */
    const lm_node *maker = maker_of(tensor);
    for (int i = 0; i < 2 && (op_of(maker) == LM_OP_ADD || op_of(maker) == LM_OP_MUL); i++)
        maker = maker_of(operand(maker, is_constant(operand(maker, 0))));
    return is_weighted(op_of(maker));
}

lamina_status lm_find_head(lm_arena *scratch, const lm_graph *graph, lm_decoder *decoder, const char **why) {
    *decoder = (lm_decoder){.kind = LM_DECODE_SSD};
    *why = "the graph ends in DetectionPostProcess";
    if (lm_find_ssd_outputs(graph, decoder))
        return LAMINA_OK;
    *decoder = (lm_decoder){0};
    *why = NULL;
    if (graph->output_count != 1 || !lm_is_score_vector(graph->outputs[0]))
        return find_yolo(scratch, graph, decoder, why);
    const lm_op last = op_of(maker_of(graph->outputs[0]));
    if (last == LM_OP_SOFTMAX || last == LM_OP_LOG_SOFTMAX)
        *why = "the graph ends in a softmax";
    else if (is_fully_connected(graph->outputs[0]))
        *why = "the graph ends in a fully connected layer, so scores are logits";
    decoder->kind = *why ? LM_DECODE_CLASSES : LM_DECODE_TENSORS;
    return LAMINA_OK;
}

/* ---- Inputs ---- */

/* Whether the graph's first arithmetic divides by about 255, or by half that. */
static bool scales_pixels(const lm_graph *graph, const lm_tensor *input) {
    for (int n = 0; n < graph->node_count; n++) {
        const lm_node *node = graph->nodes[n];
        const lm_op op = op_of(node);
        const int which = source_of(operand(node, 0)) == input ? 0 : source_of(operand(node, 1)) == input ? 1 : -1;
        if (which < 0 || passes_values(node) || lm_node_is(node, LM_OP_READS_SHAPE))
            continue;
        const float other = constant_value(operand(node, 1 - which));
        const float divisor = op == LM_OP_MUL ? 1 / other : op == LM_OP_DIV && which == 0 ? other : NAN;
        return fabsf(divisor - 255) <= 1.5f || fabsf(divisor - 127.5f) <= 1;
    }
    return false;
}

static bool spans(const lm_tensor *input, float low, float high) {
    const lm_quant *quant = &input->quant;
    const float margin = (high - low) / 64;
    return quant->count == 1 && lamina_type_size(input->type) == 1 &&
           fabsf(quant->scale[0] * (float)(lm_type_min(input->type) - quant->zero[0]) - low) < margin &&
           fabsf(quant->scale[0] * (float)(lm_type_max(input->type) - quant->zero[0]) - high) < margin;
}

const char *lm_find_input_preset(const lm_graph *graph, const lm_tensor *input, const char **why) {
    *why = "the input is quantised for the range that ImageNet's mean and std give";
    if (spans(input, -2.118f, 2.64f))
        return "imagenet";
    *why = "the input is a uint8 image";
    if (input->type == LAMINA_UINT8)
        return "raw";
    *why = "the input is an int8 image with a step for each grey level";
    if (spans(input, 0, 1) || spans(input, -1, 1) || spans(input, 0, 255))
        return "raw";
    *why = "the graph scales the pixels itself";
    return lm_type_is_float(input->type) && scales_pixels(graph, input) ? "raw" : NULL;
}

/* ---- Collapsed scores ---- */

/* The step of the node's quantised output, or 0. */
static float step_of(const lm_node *node, const lm_tensor *output) {
    if (output->quant.count == 1)
        return output->quant.scale[0];
    const bool scale_is_input = node->op == LM_OP_QUANTIZE_LINEAR || node->op == LM_OP_QLINEAR;
    const lm_tensor *scale =
        scale_is_input
            ? lm_input(node, node->op == LM_OP_QLINEAR ? node->input_count / QLINEAR_TRIPLE * QLINEAR_TRIPLE : 1)
            : NULL;
    return scale && lm_shape_is_known(&scale->shape) && lm_tensor_count(scale) == 1 ? fmaxf(constant_value(scale), 0)
                                                                                    : 0;
}

/* Among the node's outputs that lead to the graph's, and what lies `ahead` of them. */
static lm_collapse coarsest_after(const lm_node *node, const lm_collapse *ahead) {
    lm_collapse worst = {0};
    for (int i = 0; i < node->output_count; i++) {
        const lm_tensor *output = node->output[i];
        if (!output || !ahead[output->id].tensor)
            continue;
        const lm_collapse own = {.tensor = output, .step = step_of(node, output)};
        const lm_collapse coarser = own.step > ahead[output->id].step ? own : ahead[output->id];
        worst = coarser.step >= worst.step ? coarser : worst;
    }
    return worst;
}

/* Carries the coarsest step back from each output, through whatever only moves or converts values. */
lamina_status lm_find_collapsed_scores(lm_arena *arena, const lm_graph *graph, lm_collapse *collapse) {
    static const float coarsest_useful_step = 0.1f;
    lm_collapse *ahead;
    LM_NEW(arena, ahead, graph->tensor_count);
    for (int i = 0; i < graph->output_count; i++)
        ahead[graph->outputs[i]->id].tensor = graph->outputs[i];
    *collapse = (lm_collapse){0};
    for (int n = graph->node_count - 1; n >= 0; n--) {
        const lm_node *node = graph->nodes[n];
        const lm_collapse worst = coarsest_after(node, ahead);
        if (!worst.tensor)
            continue;
        const lm_op op = op_of(node);
        if ((op == LM_OP_SIGMOID || op == LM_OP_SOFTMAX) && worst.step > fmaxf(coarsest_useful_step, collapse->step))
            *collapse = worst;
        for (int i = 0; i < (op == LM_OP_CONCAT ? operand_count(node) : passes_values(node)); i++)
            if (operand(node, i) && worst.step >= ahead[operand(node, i)->id].step)
                ahead[operand(node, i)->id] = worst;
    }
    if (collapse->tensor)
        LM_ALLOCATED(collapse->text = lm_arena_printf(arena,
                                                      "the scores have collapsed: they lie in 0..1, but '%s' quantises "
                                                      "them in steps of %.3g, a scale made for "
                                                      "box coordinates. No engine can recover them; quantise the float "
                                                      "model again with the decode head left in float",
                                                      collapse->tensor->name, collapse->step));
    return LAMINA_OK;
}
