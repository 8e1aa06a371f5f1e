/* What ONNX Runtime's optimiser and dynamic quantiser write, in standard
 * operators. A call that adds a node is never an argument beside another, so that nodes have one order. */
#include "format/onnx/spell.h"

#define INPUT(index) lm_spell_input(s, index)

static void set_int(onnx_speller *s, char *name, int64_t value) {
    lm_spell_set(s, (onnx_attribute){.name = name, .type = ONNX_INT, .i = value});
}

static void set_float(onnx_speller *s, char *name, float value) {
    lm_spell_set(s, (onnx_attribute){.name = name, .type = ONNX_FLOAT, .f = value});
}

static void set_text(onnx_speller *s, char *name, const char *text) {
    lm_spell_set(s, (onnx_attribute){.name = name, .type = ONNX_STRING, .s = {strlen(text), (uint8_t *)text}});
}

static void set_ints(onnx_speller *s, char *name, int64_t *values, size_t count) {
    lm_spell_set(s, (onnx_attribute){.name = name, .type = ONNX_INTS, .n_ints = count, .ints = values});
}

static bool flag(const onnx_speller *s, const char *name) {
    return lm_spell_attribute(s, name)->i != 0;
}

static bool finish(onnx_speller *s) {
    lm_spell_result(s, 0);
    return true;
}

static const char *plus(onnx_speller *s, const char *x, const char *optional) {
    return *optional ? SPELL(s, "Add", x, optional) : x;
}

static const char *number_like(onnx_speller *s, float value, const char *like) {
    return SPELL(s, "CastLike", lm_spell_floats(s, &value, 1, 0), like);
}

static const char *times(onnx_speller *s, const char *x, float factor) {
    return factor == 1 ? x : SPELL(s, "Mul", x, number_like(s, factor, x));
}

static const char *to_float(onnx_speller *s, const char *x) {
    const char *real = SPELL(s, "Cast", x);
    set_int(s, "to", lm_onnx_type_code(LAMINA_FLOAT32));
    return real;
}

/* `order` is a digit per axis. */
static const char *transposed(onnx_speller *s, const char *x, const char *order) {
    int64_t perm[LAMINA_MAX_RANK];
    for (size_t i = 0; order[i]; i++)
        perm[i] = order[i] - '0';
    const char *y = SPELL(s, "Transpose", x);
    set_ints(s, "perm", perm, strlen(order));
    return y;
}

/* ---- Fused activations ---- */

static bool is_named(ProtobufCBinaryData text, const char *name) {
    return text.len == strlen(name) && memcmp(text.data, name, text.len) == 0;
}

static bool clip(onnx_speller *s, const char *x, const float *bounds) {
    enum { OPSET_WITH_BOUNDS_AS_INPUTS = 11 };
    if (s->opset >= OPSET_WITH_BOUNDS_AS_INPUTS) {
        const char *low = lm_spell_floats(s, &bounds[0], 1, 0), *high = lm_spell_floats(s, &bounds[1], 1, 0);
        SPELL(s, "Clip", x, low, high);
    } else {
        SPELL(s, "Clip", x);
        set_float(s, "min", bounds[0]);
        set_float(s, "max", bounds[1]);
    }
    return finish(s);
}

static bool activate(onnx_speller *s, const char *x, const float *parameters, size_t count) {
    static const struct {
        const char *op;
        char *parameter[2];
    } activations[] = {
        {"Relu", {0}},      {"Sigmoid", {0}},         {"Tanh", {0}},
        {"HardSwish", {0}}, {"Softplus", {0}},        {"Softsign", {0}},
        {"Elu", {"alpha"}}, {"LeakyRelu", {"alpha"}}, {"HardSigmoid", {"alpha", "beta"}},
    };
    const ProtobufCBinaryData wanted = lm_spell_attribute(s, "activation")->s;
    if (is_named(wanted, "Clip"))
        return count == 2 && clip(s, x, parameters);
    for (int i = 0; i < LM_COUNT(activations); i++) {
        if (!is_named(wanted, activations[i].op))
            continue;
        SPELL(s, activations[i].op, x);
        for (size_t k = 0; k < count && k < 2 && activations[i].parameter[k]; k++)
            set_float(s, activations[i].parameter[k], parameters[k]);
        return finish(s);
    }
    return !wanted.len && finish(s);
}

static const char *unfused(onnx_speller *s, const char *op) {
    const char *y = lm_spell_node(s, op, (const char *[]){INPUT(0), INPUT(1), INPUT(2)}, *INPUT(2) ? 3 : 2);
    lm_spell_take_name(s);
    lm_spell_take_attributes(s, "activation");
    return y;
}

static bool fused_conv(onnx_speller *s) {
    const onnx_attribute *parameters = lm_spell_attribute(s, "activation_params");
    return activate(s, plus(s, unfused(s, "Conv"), INPUT(3)), parameters->floats, parameters->n_floats);
}

static bool fused_gemm(onnx_speller *s) {
    const onnx_attribute *alpha = lm_spell_attribute(s, "activation_alpha"),
                         *beta = lm_spell_attribute(s, "activation_beta");
    return activate(s, unfused(s, "Gemm"), (float[]){alpha->f, beta->f}, !alpha->type ? 0 : !beta->type ? 1 : 2);
}

/* The rank is not known yet, so the order of the axes is an equation. */
static const char *matrix_operand(onnx_speller *s, const char *x, bool transpose, bool rows_come_first) {
    static const char *const equations[2][2] = {{NULL, "...ij->...ji"}, {"i...j->...ij", "i...j->...ji"}};
    if (!transpose && !rows_come_first)
        return x;
    const char *y = SPELL(s, "Einsum", x);
    set_text(s, "equation", equations[rows_come_first][transpose]);
    return y;
}

static bool fused_matmul(onnx_speller *s) {
    const char *a = matrix_operand(s, INPUT(0), flag(s, "transA"), flag(s, "transBatchA"));
    const char *b = matrix_operand(s, INPUT(1), flag(s, "transB"), flag(s, "transBatchB"));
    const char *product = SPELL(s, "MatMul", a, b);
    lm_spell_take_name(s);
    times(s, product, lm_spell_float(s, "alpha", 1));
    return finish(s);
}

/* The unbiased operator is one of the variants. */
static bool biased_gelu(onnx_speller *s) {
    if (!*INPUT(1))
        return false;
    SPELL(s, lm_onnx_same(s->from->op_type, "BiasGelu") ? "Gelu" : "FastGelu", plus(s, INPUT(0), INPUT(1)));
    lm_spell_take_name(s);
    lm_spell_take_domain(s);
    return finish(s);
}

static bool skip_normalization(onnx_speller *s) {
    enum { MEAN = 1, DEVIATION, SUM };
    const bool centres = lm_onnx_same(s->from->op_type, "SkipLayerNormalization");
    plus(s, SPELL(s, "Add", INPUT(0), INPUT(1)), INPUT(centres ? 4 : 3));
    const char *sum = lm_spell_result(s, SUM);
    lm_spell_node(s, centres ? "LayerNormalization" : "SimplifiedLayerNormalization",
                  (const char *[]){sum, INPUT(2), INPUT(3)}, centres && *INPUT(3) ? 3 : 2);
    lm_spell_take_name(s);
    set_float(s, "epsilon", lm_spell_float(s, "epsilon", 1e-12f));
    return !*lm_spell_output(s, MEAN) && !*lm_spell_output(s, DEVIATION) && finish(s);
}

/* ---- Dynamic quantisation ---- */

typedef struct quantised {
    const char *stored, *scale, *zero;
} quantised;

static quantised quantise_as_it_arrives(onnx_speller *s, const char *x) {
    quantised q = {.stored = SPELL(s, "DynamicQuantizeLinear", x)};
    q.scale = lm_spell_further_output(s);
    q.zero = lm_spell_further_output(s);
    return q;
}

static const char *real_product(onnx_speller *s, quantised a, quantised b) {
    const char *sums = SPELL(s, "MatMulInteger", a.stored, b.stored, a.zero, b.zero);
    lm_spell_take_name(s);
    const char *real = to_float(s, sums);
    return SPELL(s, "Mul", real, SPELL(s, "Mul", a.scale, b.scale));
}

static bool dynamic_matmul(onnx_speller *s) {
    plus(s, real_product(s, quantise_as_it_arrives(s, INPUT(0)), (quantised){INPUT(1), INPUT(2), INPUT(3)}), INPUT(4));
    return finish(s);
}

static bool matmul_to_float(onnx_speller *s) {
    plus(s, real_product(s, (quantised){INPUT(0), INPUT(2), INPUT(4)}, (quantised){INPUT(1), INPUT(3), INPUT(5)}),
         INPUT(6));
    return finish(s);
}

/* Stored as directions by depth by gates, with a scale per direction or per gate. */
static const char *recurrent_weights(onnx_speller *s, quantised w) {
    const char *shape = SPELL_INTS(s, 0, 1, -1), *stored = to_float(s, w.stored);
    const char *steps = SPELL(s, "Sub", stored, SPELL(s, "Reshape", to_float(s, w.zero), shape));
    return transposed(s, SPELL(s, "Mul", steps, SPELL(s, "Reshape", w.scale, shape)), "021");
}

/* ONNX Runtime also rounds the hidden state to 8 bits at every step; here it stays in float32. */
static bool dynamic_lstm(onnx_speller *s) {
    const quantised x = quantise_as_it_arrives(s, INPUT(0));
    const char *rounded = SPELL(s, "DequantizeLinear", x.stored, x.scale, x.zero);
    const char *weights = recurrent_weights(s, (quantised){INPUT(1), INPUT(8), INPUT(9)});
    const char *recurrence = recurrent_weights(s, (quantised){INPUT(2), INPUT(10), INPUT(11)});
    SPELL(s, "LSTM", rounded, weights, recurrence, INPUT(3), INPUT(4), INPUT(5), INPUT(6), INPUT(7));
    lm_spell_take_name(s);
    lm_spell_take_attributes(s, NULL);
    lm_spell_result(s, 0);
    for (size_t state = 1; state <= 2; state++) {
        lm_spell_further_output(s);
        lm_spell_result(s, state);
    }
    return true;
}

/* ---- Attention ---- */

static const char *gather(onnx_speller *s, const char *x, int64_t axis, int64_t index) {
    const char *y = SPELL(s, "Gather", x, lm_spell_ints(s, &index, 1, 0));
    set_int(s, "axis", axis);
    return y;
}

/* Queries, keys and values are batch by token by head by size. */
static bool attend(onnx_speller *s, const char *const operands[3], const char *bias) {
    const char *query = transposed(s, operands[0], "0213"), *key = transposed(s, operands[1], "0231");
    const char *value = transposed(s, operands[2], "0213"), *scores = SPELL(s, "MatMul", query, key);
    lm_spell_take_name(s);
    if (lm_spell_float(s, "scale", 0) != 0) {
        scores = times(s, scores, lm_spell_float(s, "scale", 0));
    } else {
        const char *root = SPELL(s, "Sqrt", to_float(s, gather(s, SPELL(s, "Shape", query), 0, 3)));
        scores = SPELL(s, "Div", scores, SPELL(s, "CastLike", root, scores));
    }
    const char *shares = SPELL(s, "Softmax", plus(s, scores, bias));
    set_int(s, "axis", 3);
    const char *mixed = transposed(s, SPELL(s, "MatMul", shares, value), "0213");
    SPELL(s, "Reshape", mixed, SPELL_INTS(s, 0, 0, -1));
    return !flag(s, "unidirectional") && !flag(s, "do_rotary") && !*lm_spell_output(s, 1) && finish(s);
}

/* `projected` holds each token's query, key and value, one after another. */
static bool attend_to_itself(onnx_speller *s, const char *projected, const char *bias) {
    const onnx_attribute *sizes = lm_spell_attribute(s, "qkv_hidden_sizes");
    const char *shape = SPELL_INTS(s, 0, 0, 3, lm_spell_attribute(s, "num_heads")->i, -1), *operands[3];
    const char *packed = SPELL(s, "Reshape", projected, shape);
    for (int i = 0; i < 3; i++)
        operands[i] = gather(s, packed, 2, i);
    return (sizes->n_ints != 3 || sizes->ints[0] == sizes->ints[2]) && attend(s, operands, bias);
}

static bool attention(onnx_speller *s) {
    enum { MASK = 3, PAST, BIAS };
    return !*INPUT(MASK) && !*INPUT(PAST) &&
           attend_to_itself(s, plus(s, SPELL(s, "MatMul", INPUT(0), INPUT(1)), INPUT(2)), INPUT(BIAS));
}

static bool quantised_attention(onnx_speller *s) {
    enum { MASK = 5, PAST = 8 };
    const char *product =
        real_product(s, (quantised){INPUT(0), INPUT(3), INPUT(6)}, (quantised){INPUT(1), INPUT(4), INPUT(7)});
    return !*INPUT(MASK) && !*INPUT(PAST) && attend_to_itself(s, plus(s, product, INPUT(2)), "");
}

static bool multi_head_attention(onnx_speller *s) {
    enum { VALUE = 2, BIASES, MASK, BIAS, PAST };
    const int64_t heads = lm_spell_attribute(s, "num_heads")->i;
    const char *shape = SPELL_INTS(s, 0, 0, heads, -1), *operands[3];
    const char *biases = *INPUT(BIASES) ? SPELL(s, "Reshape", INPUT(BIASES), SPELL_INTS(s, 3, -1)) : NULL;
    for (int i = 0; i < 3; i++)
        operands[i] = SPELL(s, "Reshape", plus(s, INPUT(i), biases ? gather(s, biases, 0, i) : ""), shape);
    return *INPUT(VALUE) && !*INPUT(MASK) && !*INPUT(PAST) && attend(s, operands, INPUT(BIAS));
}

/* ---- What old converters wrote ---- */

static bool image_scaler(onnx_speller *s) {
    const onnx_attribute *bias = lm_spell_attribute(s, "bias");
    const char *scaled = SPELL(s, "Mul", INPUT(0), number_like(s, lm_spell_float(s, "scale", 1), INPUT(0)));
    lm_spell_take_name(s);
    if (bias->n_floats) {
        const char *by_channel = lm_spell_floats(s, bias->floats, bias->n_floats, 1);
        plus(s, scaled, SPELL(s, "Reshape", by_channel, SPELL_INTS(s, -1, 1, 1)));
    }
    return finish(s);
}

static bool affine(onnx_speller *s) {
    const char *scaled = times(s, INPUT(0), lm_spell_float(s, "alpha", 1));
    plus(s, scaled, number_like(s, lm_spell_float(s, "beta", 0), scaled));
    lm_spell_take_name(s);
    return finish(s);
}

/* The border is left, top, right, bottom; a scale gives a height and a width in place of the last two. */
static bool crop(onnx_speller *s) {
    enum { OPSET_WITH_BOUNDS_AS_INPUTS = 10 };
    const onnx_attribute *border = lm_spell_attribute(s, "border"), *size = lm_spell_attribute(s, "scale");
    if (border->n_ints != 4 || (size->n_ints && size->n_ints != 2) || s->opset >= OPSET_WITH_BOUNDS_AS_INPUTS)
        return false;
    int64_t starts[2], ends[2];
    for (int i = 0; i < 2; i++) {
        const int64_t after = lm_max(border->ints[3 - i], 0);
        starts[i] = border->ints[1 - i];
        ends[i] = size->n_ints ? lm_saturating_add(starts[i], size->ints[i]) : after ? -after : INT64_MAX;
    }
    SPELL(s, "Slice", INPUT(0));
    lm_spell_take_name(s);
    set_ints(s, "starts", starts, 2);
    set_ints(s, "ends", ends, 2);
    set_ints(s, "axes", (int64_t[]){2, 3}, 2);
    return finish(s);
}

static const char *mean_of(onnx_speller *s, const char *x, int64_t *axes, size_t count) {
    if (s->opset >= lm_onnx_next_moved(LM_OP_REDUCE_MEAN, NULL)->since)
        return SPELL(s, "ReduceMean", x, lm_spell_ints(s, axes, count, 1));
    const char *mean = SPELL(s, "ReduceMean", x);
    set_ints(s, "axes", axes, count);
    return mean;
}

/* Before opset 9 it had two flags in place of its axes. */
static bool standardise(onnx_speller *s) {
    const onnx_attribute *given = lm_spell_attribute(s, "axes"), *divides = lm_spell_attribute(s, "normalize_variance");
    int64_t usual[] = {0, 2, 3, 1}, *axes = given->n_ints ? given->ints : usual;
    const size_t count = given->n_ints ? given->n_ints : 3 + (size_t)flag(s, "across_channels");
    const char *centred = SPELL(s, "Sub", INPUT(0), mean_of(s, INPUT(0), axes, count));
    lm_spell_take_name(s);
    if (!divides->type || divides->i) {
        const char *deviation = SPELL(s, "Sqrt", mean_of(s, SPELL(s, "Mul", centred, centred), axes, count));
        SPELL(s, "Div", centred, plus(s, deviation, number_like(s, lm_spell_float(s, "epsilon", 1e-9f), deviation)));
    }
    return finish(s);
}

static const char plain_attention_only[] =
    "masks, past state, rotation and packed or unequal operands are not supported";
static const char unknown_activation[] = "its activation is not supported";
static const char training_outputs[] = "its mean and deviation exist only in training";

static const onnx_spelling_row rows[] = {
    {"FusedConv", fused_conv, .refusal = unknown_activation},
    {"FusedGemm", fused_gemm, .refusal = unknown_activation},
    {"FusedMatMul", .spell = fused_matmul},
    {"BiasGelu", biased_gelu, .refusal = "its bias is missing"},
    {"FastGelu", .spell = biased_gelu},
    {"SkipLayerNormalization", skip_normalization, .refusal = training_outputs},
    {"SkipSimplifiedLayerNormalization", skip_normalization, .refusal = training_outputs},
    {"DynamicQuantizeMatMul", .spell = dynamic_matmul},
    {"MatMulIntegerToFloat", .spell = matmul_to_float},
    {"DynamicQuantizeLSTM", .spell = dynamic_lstm},
    {"Attention", attention, .refusal = plain_attention_only},
    {"QAttention", quantised_attention, .refusal = plain_attention_only},
    {"MultiHeadAttention", multi_head_attention, .refusal = plain_attention_only},
    {"ImageScaler", image_scaler, .standard = true},
    {"Affine", affine, .standard = true},
    {"Crop", crop, .refusal = "its border is not four numbers, or the opset is past 9", true},
    {"MeanVarianceNormalization", standardise, .standard = true},
};

const onnx_spelling_row *lm_onnx_spelling_of(const onnx_node *node) {
    const bool standard = lm_onnx_is_standard(node->domain);
    for (int i = 0; i < LM_COUNT(rows) && (standard || lm_onnx_same(node->domain, LM_ONNX_RUNTIME_DOMAIN)); i++)
        if (rows[i].standard == standard && lm_onnx_same(rows[i].name, node->op_type))
            return &rows[i];
    return NULL;
}
