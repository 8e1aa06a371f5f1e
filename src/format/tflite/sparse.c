/* Sparse constants. The tensor is a tree with one level per axis, and then one per axis that is cut into blocks. A
 * dense level has every child; a sparse one lists those that it has, as in a CSR matrix. */
#include <string.h>

#include "format/tflite/reader.h"

enum { MAX_LEVELS = 2 * LAMINA_MAX_RANK };

typedef struct level {
    bool is_sparse;
    lm_flat_vector segments, indices;
    int64_t extent, stride; /* in the dense tensor */
} level;

typedef struct sparse_tree {
    level levels[MAX_LEVELS];
    int level_count;
    lm_bytes values; /* those not placed yet */
    uint8_t *dense;
    size_t width;
} sparse_tree;

lm_flat_vector lm_tflite_sparse_list(lm_flat_table table, int field) {
    static const size_t widths[] = {4, 4, 2, 1};
    return lm_flat_list(lm_flat_child(table, field), 0, widths[lm_flat_byte(table, field - 1) % LM_COUNT(widths)]);
}

/* Block axes are numbered after the tensor's own, and divide the axis that the block map names. */
static lamina_status read_levels(lm_flat_table sparsity, const lamina_shape *shape, sparse_tree *tree) {
    const lm_flat_vector order = lm_flat_list(sparsity, SPARSITY_ORDER, 4);
    const lm_flat_vector block_map = lm_flat_list(sparsity, SPARSITY_BLOCK_MAP, 4);
    const lm_flat_vector tables = lm_flat_list(sparsity, SPARSITY_LEVELS, 4);
    LM_REQUIRE(block_map.count <= shape->rank && order.count == shape->rank + block_map.count &&
                   tables.count == order.count,
               "the sparse layout does not fit rank %d", shape->rank);
    level *of_axis[MAX_LEVELS] = {0};
    tree->level_count = order.count;
    for (int i = 0; i < order.count; i++) {
        const lm_flat_table table = lm_flat_table_at(tables, i);
        const int64_t axis = lm_flat_int_at(order, i);
        LM_REQUIRE(axis >= 0 && axis < order.count && !of_axis[axis], "the sparse traversal order is no permutation");
        of_axis[axis] = &tree->levels[i];
        tree->levels[i] = (level){
            .is_sparse = lm_flat_byte(table, LEVEL_IS_SPARSE),
            .segments = lm_tflite_sparse_list(table, LEVEL_SEGMENTS),
            .indices = lm_tflite_sparse_list(table, LEVEL_INDICES),
            .extent = axis < shape->rank ? shape->dim[axis] : lm_flat_int(table, LEVEL_DENSE_SIZE, 0),
            .stride = axis < shape->rank ? lm_shape_product(shape, (int)axis + 1, shape->rank) : 0,
        };
    }
    for (int i = 0; i < block_map.count; i++) {
        const int64_t axis = lm_flat_int_at(block_map, i);
        level *block = of_axis[shape->rank + i];
        LM_REQUIRE(axis >= 0 && axis < shape->rank && block->extent > 0 && of_axis[axis]->extent % block->extent == 0,
                   "a sparse block does not divide its axis");
        block->stride = of_axis[axis]->stride;
        of_axis[axis]->extent /= block->extent;
        of_axis[axis]->stride *= block->extent;
    }
    return LAMINA_OK;
}

/* `parent` numbers the nodes of the level above, and `offset` is the place in the dense tensor so far. */
static lamina_status scatter(lm_tflite_reader *reader, sparse_tree *tree, int depth, int64_t parent, int64_t offset) {
    LM_TRY(lm_tflite_charge(reader, 1));
    if (depth == tree->level_count) {
        LM_REQUIRE(tree->values.size >= tree->width, "the sparse layout names more values than its buffer has");
        memcpy(tree->dense + (size_t)offset * tree->width, tree->values.data, tree->width);
        tree->values = (lm_bytes){tree->values.data + tree->width, tree->values.size - tree->width};
        return LAMINA_OK;
    }
    const level *here = &tree->levels[depth];
    if (!here->is_sparse) {
        LM_REQUIRE(lm_saturating_mul(parent + 1, here->extent) < INT64_MAX, "the sparse layout is too large");
        for (int64_t i = 0; i < here->extent; i++)
            LM_TRY(scatter(reader, tree, depth + 1, parent * here->extent + i, offset + i * here->stride));
        return LAMINA_OK;
    }
    const uint64_t end = lm_flat_unsigned_at(here->segments, parent + 1);
    LM_REQUIRE(end <= (uint64_t)here->indices.count, "a sparse segment ends past its indices");
    for (int64_t child = (int64_t)lm_flat_unsigned_at(here->segments, parent); child < (int64_t)end; child++) {
        const int64_t index = (int64_t)lm_flat_unsigned_at(here->indices, child);
        LM_REQUIRE(index < here->extent, "a sparse index lies outside its axis");
        LM_TRY(scatter(reader, tree, depth + 1, child, offset + index * here->stride));
    }
    return LAMINA_OK;
}

lamina_status lm_tflite_densify(lm_tflite_reader *reader, lm_flat_table sparsity, lm_bytes values, lm_tensor *tensor) {
    sparse_tree tree = {.values = values, .dense = tensor->data, .width = lamina_type_size(tensor->type)};
    if (!lm_tensor_count(tensor))
        return LAMINA_OK;
    LM_TRY(read_levels(sparsity, &tensor->shape, &tree));
    return scatter(reader, &tree, 0, 0, 0);
}
