/* Sequences of tensors. Packed into one tensor of bytes, a sequence passes through loops and branches like any value.
 */
#include "graph/op/family.h"

enum { ALIGNMENT = 8, MAX_ITEMS = 1000000 };

/* Comes before each item's elements. */
typedef struct item_header {
    int64_t type, rank, dim[LAMINA_MAX_RANK];
} item_header;

typedef struct sequence {
    lm_tensor *items;
    int64_t count;
} sequence;

static size_t packed_bytes(const lm_tensor *item) {
    return sizeof(item_header) + lm_round_up_size(lm_tensor_bytes(item), ALIGNMENT);
}

/* A file can pass any bytes off as a sequence. */
static bool unpack_item(char *bytes, size_t size, lm_tensor *item) {
    item_header header;
    if (size < sizeof header)
        return false;
    memcpy(&header, bytes, sizeof header);
    if (header.rank < 0 || header.rank > LAMINA_MAX_RANK || header.type != (uint8_t)header.type)
        return false;
    item->type = (lamina_type)header.type;
    item->shape.rank = (int)header.rank;
    item->data = bytes + sizeof header;
    memcpy(item->shape.dim, header.dim, sizeof header.dim);
    return lamina_type_size(item->type) && lm_shape_check(&item->shape) == LAMINA_OK && packed_bytes(item) <= size;
}

static lamina_status unpack(const lm_tensor *packed, lm_arena *arena, sequence *list) {
    const size_t size = lm_tensor_bytes(packed);
    char *bytes = packed->data;
    if ((uintptr_t)bytes % ALIGNMENT)
        LM_ALLOCATED(bytes = lm_arena_copy(arena, bytes, size, 1));
    *list = (sequence){0};
    for (size_t at = 0; at < size; at += packed_bytes(&list->items[list->count - 1])) {
        lm_tensor item = {.name = packed->name};
        LM_REQUIRE(unpack_item(bytes + at, size - at, &item), "'%s' is not a sequence", packed->name);
        LM_PUSH(arena, list->items, list->count, item);
    }
    return LAMINA_OK;
}

static lamina_status pack(const lm_node *node, sequence list, const lm_evaluator *evaluator) {
    int64_t size = 0;
    for (int64_t i = 0; i < list.count; i++)
        size = lm_saturating_add(size, (int64_t)packed_bytes(&list.items[i]));
    LM_TRY(lm_make_output(node, 0, LAMINA_UINT8, LM_SHAPE(size), evaluator));
    char *bytes = memset(node->output[0]->data, 0, (size_t)size);
    for (int64_t i = 0; i < list.count; bytes += packed_bytes(&list.items[i++])) {
        const lm_tensor *item = &list.items[i];
        item_header header = {.type = item->type, .rank = item->shape.rank};
        memcpy(header.dim, item->shape.dim, (size_t)header.rank * sizeof *header.dim);
        memcpy(bytes, &header, sizeof header);
        memcpy(bytes + sizeof header, item->data, lm_tensor_bytes(item));
    }
    return LAMINA_OK;
}

/* An omitted position is `last`, the greatest that is valid. */
static lamina_status position_of(const lm_tensor *given, int64_t count, int64_t last, int64_t *position) {
    LM_TRY(lm_require_count(given, 1));
    const int64_t value = given ? lm_tensor_int(given, 0) : last;
    *position = value < 0 ? value + count : value;
    LM_REQUIRE(*position >= 0 && *position <= last, "position %" PRId64 " is outside a sequence of %" PRId64, value,
               count);
    return LAMINA_OK;
}

static lamina_status construct(const lm_node *node, const lm_evaluator *evaluator) {
    sequence list = {0};
    for (int i = 0; i < node->input_count; i++) {
        LM_REQUIRE(node->input[i], "input %d is missing", i);
        LM_PUSH(evaluator->scratch, list.items, list.count, *node->input[i]);
    }
    return pack(node, list, evaluator);
}

static lamina_status insert(const lm_node *node, const lm_evaluator *evaluator) {
    sequence list;
    int64_t at;
    LM_TRY(unpack(node->input[0], evaluator->scratch, &list));
    LM_TRY(position_of(lm_input(node, 2), list.count, list.count, &at));
    LM_PUSH(evaluator->scratch, list.items, list.count, *node->input[1]);
    memmove(&list.items[at + 1], &list.items[at], (size_t)(list.count - 1 - at) * sizeof *list.items);
    list.items[at] = *node->input[1];
    return pack(node, list, evaluator);
}

static lamina_status erase(const lm_node *node, const lm_evaluator *evaluator) {
    sequence list;
    int64_t at;
    LM_TRY(unpack(node->input[0], evaluator->scratch, &list));
    LM_TRY(position_of(lm_input(node, 1), list.count, list.count - 1, &at));
    memmove(&list.items[at], &list.items[at + 1], (size_t)(--list.count - at) * sizeof *list.items);
    return pack(node, list, evaluator);
}

static lamina_status pick(const lm_node *node, const lm_evaluator *evaluator) {
    sequence list;
    int64_t at;
    LM_TRY(unpack(node->input[0], evaluator->scratch, &list));
    LM_TRY(position_of(node->input[1], list.count, list.count - 1, &at));
    const lm_tensor *item = &list.items[at];
    LM_TRY(lm_make_output(node, 0, item->type, item->shape, evaluator));
    lm_copy_elements(node->output[0], 0, item, 0, lm_tensor_count(item));
    return LAMINA_OK;
}

static lamina_status measure(const lm_node *node, const lm_evaluator *evaluator) {
    sequence list;
    LM_TRY(unpack(node->input[0], evaluator->scratch, &list));
    LM_TRY(lm_make_output(node, 0, LAMINA_INT64, (lamina_shape){0}, evaluator));
    lm_store_int(node->output[0], 0, list.count);
    return LAMINA_OK;
}

static lamina_status join(const lm_node *node, const lm_evaluator *evaluator) {
    sequence list;
    lm_node inner = *node;
    LM_TRY(unpack(node->input[0], evaluator->scratch, &list));
    LM_NEW(evaluator->scratch, inner.input, list.count);
    for (int64_t i = 0; i < list.count; i++)
        inner.input[i] = &list.items[i];
    inner.op = lm_attr_int(node, "new_axis", 0) ? LM_OP_STACK : LM_OP_CONCAT;
    inner.input_count = (int)list.count;
    LM_TRY(lm_node_infer(&inner));
    return lm_node_evaluate(&inner, evaluator);
}

lamina_status lm_sequence_split_of(const lm_node *node, lm_arena *arena, lm_node *split) {
    const lm_tensor *given = lm_input(node, 1);
    const bool listed = given && given->shape.rank > 0;
    int axis;
    LM_TRY(lm_axis_of(node, 0, node->input[0]->shape.rank, &axis));
    const int64_t extent = node->input[0]->shape.dim[axis], each = given && !listed ? lm_tensor_int(given, 0) : 1;
    LM_REQUIRE(each > 0, "its parts have the size %" PRId64, each);
    const int64_t count = listed ? lm_tensor_count(given) : extent / each + (extent % each != 0);
    if (count > MAX_ITEMS)
        return lm_fail(LAMINA_ERROR_LIMIT, "the sequence is past the limit of %d tensors", MAX_ITEMS);
    *split = *node;
    split->op = given || lm_attr_int(node, "keepdims", 1) ? LM_OP_SPLIT : LM_OP_UNSTACK;
    split->input_count = given ? 2 : 1;
    split->output_count = (int)count;
    LM_NEW(arena, split->output, count);
    LM_ALLOCATED(split->input = lm_arena_copy(arena, node->input, (size_t)split->input_count, sizeof(lm_tensor *)));
    if (!given || listed)
        return LAMINA_OK;
    lm_tensor sizes = {.name = given->name, .type = LAMINA_INT64, .shape = LM_SHAPE(count)};
    LM_TRY(lm_tensor_alloc(&sizes, arena));
    for (int64_t i = 0; i < count; i++)
        lm_store_int(&sizes, i, lm_min(each, extent - i * each));
    LM_ALLOCATED(split->input[1] = lm_arena_copy(arena, &sizes, 1, sizeof sizes));
    return LAMINA_OK;
}

static lamina_status split(const lm_node *node, const lm_evaluator *evaluator) {
    const lm_evaluator in_scratch = {.scratch = evaluator->scratch, .results = evaluator->scratch};
    lm_node inner;
    LM_TRY(lm_sequence_split_of(node, evaluator->scratch, &inner));
    sequence list = {.count = inner.output_count};
    LM_NEW(evaluator->scratch, list.items, list.count);
    for (int64_t i = 0; i < list.count; i++)
        (inner.output[i] = &list.items[i])->name = node->output[0]->name;
    if (list.count) {
        LM_TRY(lm_node_infer(&inner));
        LM_TRY(lm_node_evaluate(&inner, &in_scratch));
    }
    return pack(node, list, evaluator);
}

#define SEQUENCE(op, name, fewest, most, run) \
    { \
        op, .row = { name, LM_OP_DYNAMIC, fewest, most, .reference = run, lm_no_cost } \
    }

static const lm_op_entry entries[] = {
    SEQUENCE(LM_OP_CONCAT_FROM_SEQUENCE, "ConcatFromSequence", 1, 1, join),
    SEQUENCE(LM_OP_SEQUENCE_AT, "SequenceAt", 2, 2, pick),
    SEQUENCE(LM_OP_SEQUENCE_CONSTRUCT, "SequenceConstruct", 1, LM_ANY_COUNT, construct),
    SEQUENCE(LM_OP_SEQUENCE_EMPTY, "SequenceEmpty", 0, 0, construct),
    SEQUENCE(LM_OP_SEQUENCE_ERASE, "SequenceErase", 1, 2, erase),
    SEQUENCE(LM_OP_SEQUENCE_INSERT, "SequenceInsert", 2, 3, insert),
    SEQUENCE(LM_OP_SEQUENCE_LENGTH, "SequenceLength", 1, 1, measure),
    SEQUENCE(LM_OP_SPLIT_TO_SEQUENCE, "SplitToSequence", 1, 2, split),
};

const lm_op_family lm_sequence_ops = LM_FAMILY(entries);
