/* A product with weights of 2 to 8 bits. Each column is cut into blocks, which have a scale and a zero point each. */
#include "graph/op/dot.h"
#include "graph/op/family.h"

enum { CODES = 1, SCALES, ZEROS, GROUPS, BIAS };

typedef struct packing {
    int64_t depth, columns, bits, block, blocks;
    int64_t zero_bytes; /* of a column, where zero points are packed like the weights */
} packing;

static lamina_status packing_of(const lm_node *node, packing *p) {
    *p = (packing){lm_attr_int(node, "K", 0), lm_attr_int(node, "N", 0), lm_attr_int(node, "bits", 4),
                   .block = lm_attr_int(node, "block_size", 0)};
    if ((p->bits != 2 && p->bits != 4 && p->bits != 8) || lm_input(node, GROUPS) ||
        lm_attr_int(node, "weight_prepacked", 0))
        return lm_unsupported("its weights are reordered, or not of 2, 4 or 8 bits");
    LM_REQUIRE(lm_min(lm_min(p->depth, p->columns), p->block) > 0 && p->block % 4 == 0 &&
                   lm_max(lm_max(p->depth, p->columns), p->block) <= 1 << 24,
               "K, N or block_size is out of range");
    p->blocks = lm_ceil_div(p->depth, p->block);
    p->zero_bytes = lm_ceil_div(p->blocks * p->bits, 8);
    const lm_tensor *zeros = lm_input(node, ZEROS);
    LM_TRY(lm_require_type(node->input[CODES], LAMINA_UINT8));
    LM_TRY(lm_require_count(node->input[CODES], p->columns * p->blocks * p->block * p->bits / 8));
    LM_TRY(lm_require_count(node->input[SCALES], p->columns * p->blocks));
    LM_TRY(lm_require_count(zeros, p->columns * (zeros && zeros->type == LAMINA_UINT8 ? p->zero_bytes : p->blocks)));
    return lm_require_count(lm_input(node, BIAS), p->columns);
}

/* The first code of a byte is in its low bits. */
static int code_at(const uint8_t *bytes, int64_t index, int64_t bits) {
    return bytes[index * bits / 8] >> index * bits % 8 & ((1 << bits) - 1);
}

static float zero_of(const lm_node *node, const packing *p, int64_t column, int64_t block) {
    const lm_tensor *zeros = lm_input(node, ZEROS);
    if (zeros && zeros->type != LAMINA_UINT8)
        return lm_tensor_real(zeros, column * p->blocks + block);
    return (float)(zeros ? code_at((const uint8_t *)zeros->data + column * p->zero_bytes, block, p->bits)
                         : 1 << (p->bits - 1));
}

lamina_status lm_unpack_weights(const lm_node *node, lm_arena *arena, lm_tensor *weights) {
    packing p;
    LM_TRY(packing_of(node, &p));
    weights->type = LAMINA_FLOAT32;
    weights->shape = LM_SHAPE(p.columns, p.depth);
    LM_TRY(lm_tensor_alloc(weights, arena));
    float *real = weights->data;
    for (int64_t column = 0; column < p.columns; column++)
        for (int64_t block = 0; block < p.blocks; block++) {
            const int64_t serial = column * p.blocks + block;
            const float scale = lm_tensor_real(node->input[SCALES], serial), zero = zero_of(node, &p, column, block);
            for (int64_t i = 0; i < lm_min(p.block, p.depth - block * p.block); i++)
                *real++ = ((float)code_at(node->input[CODES]->data, serial * p.block + i, p.bits) - zero) * scale;
        }
    return LAMINA_OK;
}

static lamina_status infer(lm_node *node) {
    packing p;
    lamina_shape shape = node->input[0]->shape;
    LM_TRY(lm_require_reals(node->input[0]));
    LM_TRY(packing_of(node, &p));
    LM_REQUIRE(shape.rank > 0 && shape.dim[shape.rank - 1] == p.depth, "shape %s does not end in K",
               lm_shape_format(&shape).text);
    shape.dim[shape.rank - 1] = p.columns;
    node->output[0]->shape = shape;
    return LAMINA_OK;
}

static lamina_status run(const lm_node *node, const lm_evaluator *evaluator) {
    const lm_tensor *bias = lm_input(node, BIAS);
    const float *x = node->input[0]->data;
    float *y = node->output[0]->data;
    lm_tensor weights = {0};
    LM_TRY(lm_unpack_weights(node, evaluator->scratch, &weights));
    const int64_t columns = weights.shape.dim[0], depth = weights.shape.dim[1];
    for (int64_t i = 0, count = lm_tensor_count(node->output[0]); i < count; i++)
        y[i] = lm_dot(x + i / columns * depth, (const float *)weights.data + i % columns * depth, depth) +
               (bias ? lm_tensor_real(bias, i % columns) : 0);
    return LAMINA_OK;
}

static lm_cost cost(const lm_node *node) {
    return lm_cost_of_macs(lm_tensor_count(node->output[0]), lm_attr_int(node, "K", 0));
}

static const lm_op_entry entries[] = {
    {LM_OP_PACKED_MATMUL, .row = {"PackedMatMul", LM_OP_REAL, 3, 6, 0, infer, run, cost}},
};

const lm_op_family lm_packed_ops = LM_FAMILY(entries);
