/* A max pool that remembers where each maximum was, and its inverse. Channels are last, and windows do not overlap. */
#include "graph/op/family.h"

enum { ITEM, ROW, COLUMN, CHANNEL, RANK };

typedef struct tiling {
    lm_int_list kernel;
    int64_t pad[2];
    lamina_shape fine, coarse;
} tiling;

static lamina_status tiling_of(const lm_node *node, tiling *t) {
    LM_TRY(lm_require_reals(node->input[0]));
    LM_TRY(lm_require_rank(node->input[0], RANK, RANK));
    LM_TRY(lm_int_list_of_attr(node, "kernel_shape", 2, &t->kernel));
    const bool same = strcmp(lm_attr_string(node, "auto_pad", "VALID"), "VALID") != 0;
    t->fine = t->coarse = node->input[0]->shape;
    for (int i = 0; i < 2; i++) {
        const int64_t kernel = t->kernel.value[i], extent = t->fine.dim[ROW + i];
        LM_REQUIRE(kernel > 0 && kernel <= UINT8_MAX, "a kernel size is out of range");
        if (node->op == LM_OP_UNPOOL)
            t->fine.dim[ROW + i] *= kernel;
        else
            t->coarse.dim[ROW + i] = same ? lm_ceil_div(extent, kernel) : extent / kernel;
        t->pad[i] = lm_max(t->coarse.dim[ROW + i] * kernel - t->fine.dim[ROW + i], 0) / 2;
    }
    return LAMINA_OK;
}

static lamina_status infer(lm_node *node) {
    tiling t;
    LM_TRY(tiling_of(node, &t));
    LM_TRY(lm_require_shape(lm_input(node, 1), t.coarse));
    node->output[0]->shape = node->op == LM_OP_UNPOOL ? t.fine : t.coarse;
    lm_set_output_shape(node, 1, t.coarse);
    return LAMINA_OK;
}

/* The fine element at `place` in the window of a coarse one; -1 in the padding. */
static int64_t fine_element(const tiling *t, const int64_t *index, int64_t place) {
    const int64_t *dim = t->fine.dim, height = t->kernel.value[0], width = t->kernel.value[1];
    const int64_t row = index[ROW] * height + place / width - t->pad[0];
    const int64_t column = index[COLUMN] * width + place % width - t->pad[1];
    if (row < 0 || row >= dim[ROW] || column < 0 || column >= dim[COLUMN])
        return -1;
    return ((index[ITEM] * dim[ROW] + row) * dim[COLUMN] + column) * dim[CHANNEL] + index[CHANNEL];
}

static lamina_status pool(const lm_node *node, const lm_evaluator *evaluator) {
    (void)evaluator;
    tiling t;
    LM_TRY(tiling_of(node, &t));
    const float *x = node->input[0]->data;
    float *y = node->output[0]->data;
    int64_t index[RANK] = {0};
    for (int64_t i = 0, count = lm_shape_count(&t.coarse); i < count; i++, lm_next_index(t.coarse.dim, RANK, index)) {
        int64_t best = -1;
        for (int64_t place = 0; place < t.kernel.value[0] * t.kernel.value[1]; place++) {
            const int64_t at = fine_element(&t, index, place);
            if (at >= 0 && (best < 0 || x[at] > y[i])) {
                best = place;
                y[i] = x[at];
            }
        }
        if (lm_output_of(node, 1))
            lm_store_number(node->output[1], i, (double)best);
    }
    return LAMINA_OK;
}

static lamina_status unpool(const lm_node *node, const lm_evaluator *evaluator) {
    (void)evaluator;
    tiling t;
    LM_TRY(tiling_of(node, &t));
    memset(node->output[0]->data, 0, lm_tensor_bytes(node->output[0]));
    int64_t index[RANK] = {0};
    for (int64_t i = 0, count = lm_shape_count(&t.coarse); i < count; i++, lm_next_index(t.coarse.dim, RANK, index)) {
        const int64_t place = lm_tensor_int(node->input[1], i);
        LM_REQUIRE(place >= 0 && place < t.kernel.value[0] * t.kernel.value[1],
                   "index %" PRId64 " is outside its window", place);
        lm_copy_elements(node->output[0], fine_element(&t, index, place), node->input[0], i, 1);
    }
    return LAMINA_OK;
}

static lm_cost cost_of_pool(const lm_node *node) {
    tiling t;
    if (tiling_of(node, &t) != LAMINA_OK)
        return (lm_cost){0};
    return (lm_cost){.ops = lm_saturating_mul(lm_tensor_count(node->output[0]), t.kernel.value[0] * t.kernel.value[1])};
}

static const lm_op_entry entries[] = {
    {LM_OP_ARGMAX_POOL, .row = {"ArgMaxPool", LM_OP_REAL, 1, 1, .infer = infer, pool, cost_of_pool}},
    {LM_OP_UNPOOL, .row = {"Unpool", LM_OP_REAL, 2, 2, .infer = infer, unpool, lm_no_cost}},
};

const lm_op_family lm_argmax_pool_ops = LM_FAMILY(entries);
