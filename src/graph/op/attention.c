/* Scaled dot-product attention. */
#include <float.h>

#include "graph/op/dot.h"
#include "graph/op/sums.h"

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, LENGTHS };
enum { SCORES = 3 }; /* the output; the two before it are the keys and the values with their past */
enum { SCALED, CAPPED, MASKED, WEIGHED }; /* the stage at which scores are given */

/* Batch, heads, tokens and size, whether or not the tensor has an axis for its heads. */
typedef struct heads {
    lamina_shape shape;
    int64_t stride[LAMINA_MAX_RANK];
} heads;

typedef struct attention {
    heads of[3];
    int64_t past, keys;
    lamina_shape scores;
} attention;

static lamina_status heads_of(const lm_tensor *tensor, int64_t count, heads *result) {
    const int64_t *dim = tensor->shape.dim;
    result->shape = tensor->shape;
    lm_shape_strides(&tensor->shape, result->stride);
    if (tensor->shape.rank == 4)
        return LAMINA_OK;
    LM_REQUIRE(count > 0 && count <= dim[2] && dim[2] % count == 0, "'%s' does not divide into %" PRId64 " heads",
               tensor->name, count);
    *result = (heads){LM_SHAPE(dim[0], count, dim[1], dim[2] / count), {dim[1] * dim[2], dim[2] / count, dim[2], 1}};
    return LAMINA_OK;
}

static lamina_status attention_of(const lm_node *node, attention *a) {
    const int rank = node->input[QUERY]->shape.rank == 3 ? 3 : 4;
    for (int i = QUERY; i <= VALUE; i++) {
        LM_TRY(lm_require_rank(node->input[i], rank, rank));
        LM_TRY(heads_of(node->input[i], lm_attr_int(node, i ? "kv_num_heads" : "q_num_heads", 0), &a->of[i]));
    }
    const int64_t *q = a->of[QUERY].shape.dim, *k = a->of[KEY].shape.dim, *v = a->of[VALUE].shape.dim;
    LM_REQUIRE(q[0] == k[0] && k[1] > 0 && q[1] % k[1] == 0 && q[3] == k[3] && memcmp(k, v, 3 * sizeof *k) == 0,
               "the shapes of its queries, keys and values do not agree");
    LM_REQUIRE(!lm_input(node, PAST_KEY) == !lm_input(node, PAST_VALUE), "past keys and values must come together");
    LM_TRY(lm_require_rank(lm_input(node, PAST_KEY), 4, 4));
    a->past = lm_input(node, PAST_KEY) ? node->input[PAST_KEY]->shape.dim[2] : 0;
    a->keys = a->past + k[2];
    a->scores = LM_SHAPE(q[0], q[1], q[2], a->keys);
    return LAMINA_OK;
}

static lamina_status infer_attention(lm_node *node) {
    attention a;
    LM_TRY(lm_require_real_inputs(node, MASK));
    LM_TRY(attention_of(node, &a));
    for (int i = KEY; i <= VALUE; i++) {
        const int64_t *dim = a.of[i].shape.dim;
        LM_TRY(lm_require_reals(lm_input(node, i + PAST_KEY - KEY)));
        LM_TRY(lm_require_shape(lm_input(node, i + PAST_KEY - KEY), LM_SHAPE(dim[0], dim[1], a.past, dim[3])));
        lm_set_output_shape(node, i, LM_SHAPE(dim[0], dim[1], a.keys, dim[3]));
    }
    const int64_t *dim = a.scores.dim, size = a.of[VALUE].shape.dim[3];
    const lm_tensor *mask = lm_input(node, MASK);
    LM_TRY(lm_require_rank(mask, 1, 4));
    if (mask) /* one that is too short hides the remaining keys */
        LM_TRY(lm_require_broadcast_to(
            &mask->shape, &LM_SHAPE(dim[0], dim[1], dim[2], lm_min(mask->shape.dim[mask->shape.rank - 1], a.keys))));
    LM_TRY(lm_require_count(lm_input(node, LENGTHS), dim[0]));
    lm_set_output_shape(node, SCORES, a.scores);
    node->output[0]->shape = node->input[QUERY]->shape.rank == 3
                                 ? LM_SHAPE(dim[0], dim[2], lm_saturating_mul(dim[1], size))
                                 : LM_SHAPE(dim[0], dim[1], dim[2], size);
    return LAMINA_OK;
}

/* Keys or values after their past, head by head. */
static lamina_status join_past(const lm_node *node, const attention *a, int input, lm_arena *arena, lm_tensor *all) {
    const heads *fresh = &a->of[input];
    const int64_t *dim = fresh->shape.dim;
    *all = (lm_tensor){.type = LAMINA_FLOAT32, .shape = LM_SHAPE(dim[0], dim[1], a->keys, dim[3])};
    if (lm_output_of(node, input))
        all->data = node->output[input]->data;
    else
        LM_TRY(lm_tensor_alloc(all, arena));
    for (int64_t head = 0; head < dim[0] * dim[1]; head++) {
        const int64_t old = a->past * dim[3], first = head * a->keys * dim[3];
        lm_copy_elements(all, first, lm_input(node, input + PAST_KEY - KEY), head * old, old);
        for (int64_t token = 0; token < dim[2]; token++)
            lm_copy_elements(all, first + old + token * dim[3], node->input[input],
                             lm_offset((int64_t[]){head / dim[1], head % dim[1], token}, fresh->stride, 3), dim[3]);
    }
    return LAMINA_OK;
}

/* Adds the mask to one query's scores, and hides the keys that it may not see. `at` is its item, head and token. */
static void mask_scores(const lm_node *node, const attention *a, const int64_t *at, float *scores) {
    const lm_tensor *mask = lm_input(node, MASK), *lengths = lm_input(node, LENGTHS);
    const int64_t length = lengths ? lm_clamp(lm_tensor_int(lengths, at[0]), 0, a->keys) : a->keys;
    const int64_t place = at[2] + (lengths && !lm_input(node, PAST_KEY) ? length - a->scores.dim[2] : a->past);
    const int64_t before = lm_attr_int(node, "left_window_size", -1);
    const int64_t after = lm_attr_int(node, "is_causal", 0) ? 0 : lm_attr_int(node, "right_window_size", -1);
    int64_t stride[LAMINA_MAX_RANK] = {0}, end = length;
    if (mask) {
        lm_broadcast_strides(&mask->shape, 4, stride);
        end = lm_min(end, mask->shape.dim[mask->shape.rank - 1]);
    }
    const int64_t row = lm_offset(at, stride, 3);
    for (int64_t key = 0; key < a->keys; key++) {
        if (key >= end || (before >= 0 && place - key > before) || (after >= 0 && key - place > after))
            scores[key] = -INFINITY;
        else if (mask && mask->type == LAMINA_BOOL)
            scores[key] = lm_tensor_int(mask, row + key) ? scores[key] : -INFINITY;
        else if (mask)
            scores[key] += (float)lm_number(mask, row + key);
    }
}

/* A softmax that gives zeros where every key is hidden. */
static void weigh_scores(float *scores, int64_t count) {
    float most = -FLT_MAX, sum = 0;
    for (int64_t i = 0; i < count; i++)
        most = scores[i] > most ? scores[i] : most;
    for (int64_t i = 0; i < count; i++)
        sum += scores[i] = expf(scores[i] - most);
    for (int64_t i = 0; i < count && sum != 0; i++)
        scores[i] /= sum;
}

static void score_keys(const lm_node *node, const attention *a, const int64_t *at, const float *keys, float *scores) {
    const int64_t size = a->of[QUERY].shape.dim[3], shown = lm_attr_int(node, "qk_matmul_output_mode", SCALED);
    const float *query = (const float *)node->input[QUERY]->data + lm_offset(at, a->of[QUERY].stride, 3);
    const float scale = lm_attr_float(node, "scale", 1 / sqrtf((float)size)), cap = lm_attr_float(node, "softcap", 0);
    const int64_t row = (at[0] * a->scores.dim[1] + at[1]) * a->scores.dim[2] + at[2];
    for (int stage = SCALED; stage <= WEIGHED; stage++) {
        for (int64_t key = 0; stage == SCALED && key < a->keys; key++)
            scores[key] = lm_dot(query, keys + key * size, size) * scale;
        for (int64_t key = 0; stage == CAPPED && cap > 0 && key < a->keys; key++)
            scores[key] = cap * tanhf(scores[key] / cap);
        if (stage == MASKED)
            mask_scores(node, a, at, scores);
        if (stage == WEIGHED)
            weigh_scores(scores, a->keys);
        if (stage == lm_clamp(shown, SCALED, WEIGHED) && lm_output_of(node, SCORES))
            memcpy(lm_element(node->output[SCORES], row * a->keys), scores, (size_t)a->keys * sizeof *scores);
    }
}

static lamina_status attend(const lm_node *node, const lm_evaluator *evaluator) {
    attention a;
    heads out;
    lm_tensor keys, values;
    LM_TRY(attention_of(node, &a));
    LM_TRY(heads_of(node->output[0], a.scores.dim[1], &out));
    LM_TRY(join_past(node, &a, KEY, evaluator->scratch, &keys));
    LM_TRY(join_past(node, &a, VALUE, evaluator->scratch, &values));
    const int64_t shared = keys.shape.dim[1], size = values.shape.dim[3];
    float *scores;
    double *totals;
    LM_NEW(evaluator->scratch, scores, a.keys);
    LM_NEW(evaluator->scratch, totals, size);
    int64_t at[3] = {0};
    for (int64_t row = lm_shape_product(&a.scores, 0, 3); row > 0; row--, lm_next_index(a.scores.dim, 3, at)) {
        const int64_t first = (at[0] * shared + at[1] / (a.scores.dim[1] / shared)) * a.keys;
        score_keys(node, &a, at, (const float *)keys.data + first * keys.shape.dim[3], scores);
        memset(totals, 0, (size_t)size * sizeof *totals);
        for (int64_t key = 0; key < a.keys; key++)
            lm_sums_add(totals, scores[key], (const float *)values.data + (first + key) * size, size);
        for (int64_t i = 0; i < size; i++)
            lm_set_number(node->output[0], lm_offset(at, out.stride, 3) + i, totals[i]);
    }
    return LAMINA_OK;
}

static lm_cost cost_of_attention(const lm_node *node) {
    attention a;
    if (attention_of(node, &a) != LAMINA_OK)
        return (lm_cost){0};
    return lm_cost_of_macs(lm_tensor_count(node->input[QUERY]) + lm_tensor_count(node->output[0]), a.keys);
}

static const lm_op_entry entries[] = {
    {LM_OP_ATTENTION, .row = {"Attention", LM_OP_REAL, 3, 7, 0, infer_attention, attend, cost_of_attention}},
};

const lm_op_family lm_attention_ops = LM_FAMILY(entries);
