/* Gathers the families' rows into one table. */
#include <pthread.h>

#include "graph/op/family.h"

static lm_cost cost_of_parts(const lm_node *node) {
    lm_cost total = {0};
    for (int i = 0; i < node->part_count; i++) {
        const lm_cost part = lm_node_cost(node->parts[i]);
        total = (lm_cost){lm_saturating_add(total.macs, part.macs), lm_saturating_add(total.ops, part.ops)};
    }
    return total;
}

static const lm_op_entry placeholders[] = {
    {LM_OP_UNSUPPORTED, .row = {"Unsupported", .cost = lm_no_cost}},
    {LM_OP_FUSED, .row = {"Fused", .cost = cost_of_parts}},
};

static const lm_op_family placeholder_ops = LM_FAMILY(placeholders);

static const lm_op_family *const families[] = {&placeholder_ops,
                                               &lm_argmax_pool_ops,
                                               &lm_attention_ops,
                                               &lm_control_ops,
                                               &lm_conv_ops,
                                               &lm_detection_ops,
                                               &lm_einsum_ops,
                                               &lm_elementwise_ops,
                                               &lm_fourier_ops,
                                               &lm_generate_ops,
                                               &lm_indexing_ops,
                                               &lm_layout_ops,
                                               &lm_matrix_ops,
                                               &lm_normalize_ops,
                                               &lm_packed_ops,
                                               &lm_pad_ops,
                                               &lm_padded_suppression_ops,
                                               &lm_pool_ops,
                                               &lm_qlinear_ops,
                                               &lm_quantize_ops,
                                               &lm_rearrange_ops,
                                               &lm_recurrent_ops,
                                               &lm_reduce_ops,
                                               &lm_region_ops,
                                               &lm_resize_ops,
                                               &lm_sample_ops,
                                               &lm_select_ops,
                                               &lm_sequence_ops,
                                               &lm_sequence_lstm_ops,
                                               &lm_shape_ops,
                                               &lm_slice_ops,
                                               &lm_space_to_batch_ops,
                                               &lm_strided_slice_ops};

static lm_op_entry table[LM_OP_COUNT];

static void fill_table(void) {
    for (int op = 0; op < LM_OP_COUNT; op++)
        table[op] = placeholders[0];
    for (int f = 0; f < LM_COUNT(families); f++) {
        for (int i = 0; i < families[f]->count; i++) {
            lm_op_entry entry = families[f]->entries[i];
            if (entry.row.flags & (LM_OP_SUMS | LM_OP_MOVES))
                entry.row.flags |= LM_OP_REAL;
            table[entry.op] = entry;
        }
    }
}

const lm_op_entry *lm_op_entry_of(lm_op op) {
    static pthread_once_t filled = PTHREAD_ONCE_INIT;
    pthread_once(&filled, fill_table);
    return &table[(unsigned)op < LM_OP_COUNT ? op : LM_OP_UNSUPPORTED];
}

const lm_op_row *lm_op_row_of(lm_op op) {
    return &lm_op_entry_of(op)->row;
}

const char *lm_op_name(lm_op op) {
    return lm_op_row_of(op)->name;
}

bool lm_op_has_reference(lm_op op) {
    return lm_op_row_of(op)->reference != NULL;
}

bool lm_node_is(const lm_node *node, unsigned flags) {
    return (lm_op_row_of(node->op)->flags & flags) != 0;
}

lm_cost lm_node_cost(const lm_node *node) {
    const lm_op_row *row = lm_op_row_of(node->op);
    if (row->cost)
        return row->cost(node);
    const lm_tensor *output = lm_output_of(node, 0);
    if (row->flags & LM_OP_MOVES || !output || !lm_shape_is_known(&output->shape))
        return (lm_cost){0};
    return (lm_cost){.ops = lm_tensor_count(output)};
}
