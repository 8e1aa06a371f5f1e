/* SpaceToBatch and its inverse, with which TensorFlow spells a dilated convolution. */
#include "graph/op/family.h"

/* The spatial axes follow the batch. `wide` is the image, and `deep` holds one batch for each place in a block. */
typedef struct blocking {
    lm_int_list block, margins; /* pads or crops, in pairs */
    lamina_shape wide, deep;
} blocking;

static lamina_status blocking_of(const lm_node *node, blocking *b) {
    const lamina_shape *in = &node->input[0]->shape;
    const bool widens = node->op == LM_OP_BATCH_TO_SPACE;
    LM_TRY(lm_require_rank(node->input[0], 2, LAMINA_MAX_RANK));
    LM_TRY(lm_int_list_of(node->input[1], in->rank - 1, &b->block));
    LM_TRY(lm_require_count(node->input[2], 2 * (int64_t)b->block.count));
    LM_TRY(lm_int_list_of(node->input[2], 2 * b->block.count, &b->margins));
    b->wide = b->deep = *in;
    int64_t places = 1;
    for (int64_t i = 0; i < b->block.count; i++) {
        const int64_t block = b->block.value[i], before = b->margins.value[2 * i], after = b->margins.value[2 * i + 1];
        LM_REQUIRE(block > 0 && block <= INT16_MAX && lm_min(before, after) >= 0 && lm_max(before, after) <= INT32_MAX,
                   "a block size or a margin is out of range");
        if (widens)
            b->wide.dim[1 + i] = in->dim[1 + i] * block - before - after;
        else
            b->deep.dim[1 + i] = (in->dim[1 + i] + before + after) / block;
        LM_REQUIRE(b->wide.dim[1 + i] >= 0 && b->wide.dim[1 + i] + before + after == b->deep.dim[1 + i] * block,
                   "shape %s does not fit blocks of %" PRId64, lm_shape_format(in).text, block);
        places = lm_saturating_mul(places, block);
    }
    LM_REQUIRE(!widens || in->dim[0] % places == 0, "a batch of %" PRId64 " is not whole blocks", in->dim[0]);
    if (widens)
        b->wide.dim[0] /= places;
    else
        b->deep.dim[0] = lm_saturating_mul(in->dim[0], places);
    return LAMINA_OK;
}

static lamina_status infer(lm_node *node) {
    blocking b;
    LM_TRY(blocking_of(node, &b));
    node->output[0]->shape = node->op == LM_OP_BATCH_TO_SPACE ? b.wide : b.deep;
    return LAMINA_OK;
}

/* The pixel of the wide image for a pixel of the deep one; -1 in the margin. */
static int64_t wide_pixel(const blocking *b, const int64_t *index) {
    int64_t place = index[0] / b->wide.dim[0], pixel = 0, stride = 1;
    for (int64_t i = b->block.count - 1; i >= 0; i--) {
        const int64_t block = b->block.value[i], at = index[1 + i] * block + place % block - b->margins.value[2 * i];
        if (at < 0 || at >= b->wide.dim[1 + i])
            return -1;
        pixel += at * stride;
        stride *= b->wide.dim[1 + i];
        place /= block;
    }
    return index[0] % b->wide.dim[0] * stride + pixel;
}

static lamina_status run(const lm_node *node, const lm_evaluator *evaluator) {
    (void)evaluator;
    const lm_tensor *x = node->input[0];
    lm_tensor *y = node->output[0];
    blocking b;
    LM_TRY(blocking_of(node, &b));
    const bool widens = node->op == LM_OP_BATCH_TO_SPACE;
    const int64_t depth = lm_shape_product(&b.deep, 1 + b.block.count, b.deep.rank);
    int64_t index[LAMINA_MAX_RANK] = {0}, deep = 0;
    do {
        const int64_t wide = wide_pixel(&b, index) * depth;
        if (wide >= 0)
            lm_copy_elements(y, widens ? wide : deep, x, widens ? deep : wide, depth);
        for (int64_t i = 0; wide < 0 && !widens && i < depth; i++)
            lm_store_real(y, deep + i, 0);
        deep += depth;
    } while (lm_next_index(b.deep.dim, 1 + b.block.count, index));
    return LAMINA_OK;
}

static const lm_op_entry entries[] = {
    {LM_OP_BATCH_TO_SPACE, .row = {"BatchToSpace", LM_OP_MOVES, 3, 3, ~1U, .infer = infer, run}},
    {LM_OP_SPACE_TO_BATCH, .row = {"SpaceToBatch", LM_OP_MOVES, 3, 3, ~1U, .infer = infer, run}},
};

const lm_op_family lm_space_to_batch_ops = LM_FAMILY(entries);
