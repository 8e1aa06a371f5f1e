/* TensorFlow's non-maximum suppression: one class, outputs of a fixed length, and optionally soft. */
#include "graph/op/family.h"
#include "graph/suppress.h"

enum { BOXES, SCORES, LIMIT, OVERLAP, THRESHOLD, SIGMA };

static int count_output(const lm_node *node) {
    return lm_input(node, SIGMA) ? 2 : 1;
}

static lamina_type output_type(const lm_node *node, int output) {
    return output == 0 || output == count_output(node) ? LAMINA_INT32 : LAMINA_FLOAT32;
}

static lamina_status infer(lm_node *node) {
    LM_TRY(lm_require_reals(node->input[BOXES]));
    LM_TRY(lm_require_rank(node->input[SCORES], 1, 1));
    LM_TRY(lm_require_shape(node->input[BOXES], LM_SHAPE(node->input[SCORES]->shape.dim[0], 4)));
    for (int i = LIMIT; i <= SIGMA; i++)
        LM_TRY(lm_require_count(lm_input(node, i), 1));
    const int64_t limit = lm_tensor_int(node->input[LIMIT], 0);
    LM_REQUIRE(limit >= 0, "its limit is negative");
    for (int i = 0; i <= count_output(node); i++) {
        LM_REQUIRE(lm_output_of(node, i), "output %d is missing", i);
        node->output[i]->shape = i < count_output(node) ? LM_SHAPE(limit) : (lamina_shape){0};
    }
    return LAMINA_OK;
}

typedef struct contest {
    lm_candidate *candidates; /* in the order of their boxes */
    int64_t count;
    const float *boxes;
    float max_overlap, threshold, sigma;
} contest;

static lm_candidate best_of(const contest *c) {
    lm_candidate best = c->candidates[0];
    for (int64_t i = 1; i < c->count; i++)
        best = c->candidates[i].score > best.score ? c->candidates[i] : best;
    return best;
}

/* Drops the winner and what overlaps it too much, and lowers the scores of the rest by a Gaussian of their overlap. */
static void suppress_around(contest *c, lm_candidate winner) {
    const lm_corners box = lm_between_corners(c->boxes, &winner);
    int64_t kept = 0;
    for (int64_t i = 0; i < c->count; i++) {
        lm_candidate rival = c->candidates[i];
        const lm_corners other = lm_between_corners(c->boxes, &rival);
        const float overlap = lm_overlap(&box, &other);
        if (c->sigma > 0)
            rival.score *= expf(-0.5f / c->sigma * overlap * overlap);
        if (rival.index != winner.index && overlap < c->max_overlap && rival.score > c->threshold)
            c->candidates[kept++] = rival;
    }
    c->count = kept;
}

static lamina_status run(const lm_node *node, const lm_evaluator *evaluator) {
    const lm_tensor *scores = node->input[SCORES];
    contest c = {.boxes = node->input[BOXES]->data,
                 .max_overlap = lm_tensor_real(node->input[OVERLAP], 0),
                 .threshold = lm_tensor_real(node->input[THRESHOLD], 0),
                 .sigma = lm_input(node, SIGMA) ? lm_tensor_real(node->input[SIGMA], 0) : 0};
    LM_NEW(evaluator->scratch, c.candidates, scores->shape.dim[0]);
    for (int64_t i = 0; i < scores->shape.dim[0]; i++)
        if (lm_tensor_real(scores, i) > c.threshold)
            c.candidates[c.count++] = (lm_candidate){.score = lm_tensor_real(scores, i), .index = i};
    for (int i = 0; i < count_output(node); i++)
        memset(node->output[i]->data, 0, lm_tensor_bytes(node->output[i]));
    int64_t chosen = 0;
    for (; c.count && chosen < node->output[0]->shape.dim[0]; chosen++) {
        const lm_candidate winner = best_of(&c);
        lm_store_int(node->output[0], chosen, winner.index);
        if (lm_input(node, SIGMA))
            lm_store_number(node->output[1], chosen, winner.score);
        suppress_around(&c, winner);
    }
    lm_store_int(node->output[count_output(node)], 0, chosen);
    return LAMINA_OK;
}

static const lm_op_entry entries[] = {
    {LM_OP_PADDED_SUPPRESSION,
     {"PaddedSuppression", LM_OP_REAL, 5, 6, 1U << LIMIT, .infer = infer, run},
     .type = output_type},
};

const lm_op_family lm_padded_suppression_ops = LM_FAMILY(entries);
