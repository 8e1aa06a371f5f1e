/* Element-wise operators: their types and their broadcasting. The arithmetic is in scalar.c. */
#include "graph/op/family.h"
#include "graph/op/scalar.h"

enum { MAX_OPERANDS = 3, CHUNK = 256 };

/* A walk over an output in rows that are as long as its operands' broadcasting allows. */
typedef struct row_walk {
    int rank; /* of the axes that count rows */
    int64_t length, step[MAX_OPERANDS];
    int64_t extent[LAMINA_MAX_RANK], index[LAMINA_MAX_RANK], stride[MAX_OPERANDS][LAMINA_MAX_RANK];
} row_walk;

static row_walk walk_rows(const lm_tensor *const *operands, int count, const lamina_shape *shape) {
    row_walk walk = {.rank = shape->rank, .length = 1};
    memcpy(walk.extent, shape->dim, sizeof walk.extent);
    for (int i = 0; i < count; i++)
        lm_broadcast_strides(&operands[i]->shape, shape->rank, walk.stride[i]);
    for (; walk.rank > 0; walk.rank--) {
        const int axis = walk.rank - 1;
        for (int i = 0; i < count; i++) {
            if (walk.length == 1)
                walk.step[i] = walk.stride[i][axis];
            if (walk.extent[axis] > 1 && walk.stride[i][axis] != walk.step[i] * walk.length)
                return walk;
        }
        walk.length *= walk.extent[axis];
    }
    return walk;
}

/* Where an operand's element is for a column of the current row. */
static int64_t place_of(const row_walk *walk, int operand, int64_t column) {
    return lm_offset(walk->index, walk->stride[operand], walk->rank) + column * walk->step[operand];
}

typedef struct strip {
    const lm_tensor *tensor;
    int64_t first, step;
} strip;

/* These take from 1 to CHUNK elements. */
static void apply_to_reals(const lm_formula *formula, strip a, strip b, lm_tensor *y, int64_t first, int count) {
    double left[CHUNK], right[CHUNK];
    int loaded = 0;
    do {
        left[loaded] = lm_number(a.tensor, a.first + loaded * a.step);
        right[loaded] = lm_number(b.tensor, b.first + loaded * b.step);
    } while (++loaded < count);
    lm_formula_on_reals(formula, left, right, loaded);
    for (int i = 0; i < loaded && y->type == LAMINA_BOOL; i++)
        ((uint8_t *)y->data)[first + i] = left[i] != 0;
    for (int i = 0; i < loaded && y->type != LAMINA_BOOL; i++)
        lm_set_number(y, first + i, left[i]);
}

static void apply_to_integers(const lm_formula *formula, strip a, strip b, lm_tensor *y, int64_t first, int count) {
    int64_t left[CHUNK], right[CHUNK];
    int loaded = 0;
    do {
        left[loaded] = lm_tensor_int(a.tensor, a.first + loaded * a.step);
        right[loaded] = lm_tensor_int(b.tensor, b.first + loaded * b.step);
    } while (++loaded < count);
    lm_formula_on_integers(formula, left, right, loaded);
    for (int i = 0; i < loaded; i++)
        lm_store_int(y, first + i, left[i]);
}

/* y = formula(a, b), where `a` may be `y`. */
static void apply(lm_formula formula, const lm_tensor *a, const lm_tensor *b, lm_tensor *y) {
    const bool reals = lm_type_is_float(a->type) || lm_type_is_float(b->type);
    row_walk walk = walk_rows((const lm_tensor *[]){a, b}, 2, &y->shape);
    int64_t row = 0;
    do {
        for (int64_t column = 0; column < walk.length; column += CHUNK) {
            const strip left = {a, place_of(&walk, 0, column), walk.step[0]};
            const strip right = {b, place_of(&walk, 1, column), walk.step[1]};
            const int count = (int)lm_min(CHUNK, walk.length - column);
            (reals ? apply_to_reals : apply_to_integers)(&formula, left, right, y, row + column, count);
        }
        row += walk.length;
    } while (lm_next_index(walk.extent, walk.rank, walk.index));
}

static lm_formula plain_formula(lm_op op, const lm_tensor *y) {
    return (lm_formula){.op = op, .is_unsigned = y->type == LAMINA_UINT64};
}

static lamina_status infer_broadcast(lm_node *node) {
    lamina_shape *shape = &node->output[0]->shape;
    *shape = node->input[0]->shape;
    for (int i = 1; i < node->input_count; i++)
        LM_TRY(lm_broadcast(shape, &node->input[i]->shape, shape));
    lm_formula formula;
    return lm_formula_of(node, &formula);
}

static lamina_status infer_alike(lm_node *node) {
    LM_TRY(lm_require_same_types(node, 0));
    return infer_broadcast(node);
}

static lamina_status infer_floats(lm_node *node) {
    LM_TRY(lm_require_float(node->input[0]));
    return infer_alike(node);
}

static lamina_status infer_numbers(lm_node *node) {
    LM_REQUIRE(node->input[0]->type != LAMINA_BOOL, "'%s' is bool, where numbers are needed", node->input[0]->name);
    return infer_alike(node);
}

static lamina_status infer_integers(lm_node *node) {
    LM_TRY(lm_require_integer(node->input[0]));
    return infer_alike(node);
}

static lamina_status infer_bools(lm_node *node) {
    LM_TRY(lm_require_type(node->input[0], LAMINA_BOOL));
    return infer_alike(node);
}

static lamina_status run_formula(const lm_node *node, const lm_evaluator *evaluator) {
    (void)evaluator;
    lm_formula formula;
    LM_TRY(lm_formula_of(node, &formula));
    apply(formula, node->input[0], node->input[node->input_count - 1], node->output[0]);
    return LAMINA_OK;
}

static lamina_status run_variadic(const lm_node *node, const lm_evaluator *evaluator) {
    (void)evaluator;
    lm_tensor *y = node->output[0];
    const lm_op pairwise = node->op == LM_OP_MAX || node->op == LM_OP_MIN ? node->op : LM_OP_ADD;
    if (node->input_count == 1)
        lm_copy_elements(y, 0, node->input[0], 0, lm_tensor_count(y));
    for (int i = 1; i < node->input_count; i++)
        apply(plain_formula(pairwise, y), i == 1 ? node->input[0] : y, node->input[i], y);
    if (node->op == LM_OP_MEAN) {
        double count = node->input_count;
        apply(plain_formula(LM_OP_DIV, y), y, &(lm_tensor){.type = LAMINA_FLOAT64, .data = &count}, y);
    }
    return LAMINA_OK;
}

static lamina_status infer_clip(lm_node *node) {
    for (int i = 1; i < node->input_count; i++)
        LM_TRY(lm_require_count(node->input[i], 1));
    return lm_infer_same_shape(node);
}

static lamina_status run_clip(const lm_node *node, const lm_evaluator *evaluator) {
    (void)evaluator;
    lm_tensor *y = node->output[0];
    lm_copy_elements(y, 0, node->input[0], 0, lm_tensor_count(y));
    for (int i = 1; i < node->input_count; i++)
        if (node->input[i])
            apply(plain_formula(i == 1 ? LM_OP_MAX : LM_OP_MIN, y), y, node->input[i], y);
    return LAMINA_OK;
}

static lamina_type type_of_input_1(const lm_node *node, int output) {
    (void)output;
    return node->input[1]->type;
}

static lamina_status infer_where(lm_node *node) {
    LM_TRY(lm_require_type(node->input[0], LAMINA_BOOL));
    LM_TRY(lm_require_same_types(node, 1));
    return infer_broadcast(node);
}

static lamina_status run_where(const lm_node *node, const lm_evaluator *evaluator) {
    (void)evaluator;
    row_walk walk = walk_rows((const lm_tensor *const *)node->input, 3, &node->output[0]->shape);
    int64_t next = 0;
    do {
        for (int64_t column = 0; column < walk.length; column++) {
            const int chosen = lm_tensor_int(node->input[0], place_of(&walk, 0, column)) ? 1 : 2;
            lm_copy_elements(node->output[0], next++, node->input[chosen], place_of(&walk, chosen, column), 1);
        }
    } while (lm_next_index(walk.extent, walk.rank, walk.index));
    return LAMINA_OK;
}

/* The Where that a Select amounts to. `inputs` and `condition` hold its parts. */
static lm_node as_where(const lm_node *node, lm_tensor *inputs[3], lm_tensor *condition) {
    lm_node where = *node;
    *condition = *node->input[0];
    while (node->input[0]->shape.rank == 1 && condition->shape.rank < node->input[1]->shape.rank)
        condition->shape.dim[condition->shape.rank++] = 1;
    where.input = memcpy(inputs, (lm_tensor *[]){condition, node->input[1], node->input[2]}, sizeof(lm_tensor *[3]));
    return where;
}

static lamina_status infer_select(lm_node *node) {
    lm_tensor *inputs[3], condition;
    lm_node where = as_where(node, inputs, &condition);
    return infer_where(&where);
}

static lamina_status run_select(const lm_node *node, const lm_evaluator *evaluator) {
    lm_tensor *inputs[3], condition;
    const lm_node where = as_where(node, inputs, &condition);
    return run_where(&where, evaluator);
}

static lamina_type type_of_cast(const lm_node *node, int output) {
    (void)output;
    return lm_type_of_attr(node, "to", LAMINA_TYPE_UNKNOWN);
}

static lamina_status infer_cast(lm_node *node) {
    if (node->output[0]->type == LAMINA_TYPE_UNKNOWN)
        return lm_unsupported("the type to cast to is not supported");
    return lm_infer_same_shape(node);
}

static lamina_status run_cast(const lm_node *node, const lm_evaluator *evaluator) {
    (void)evaluator;
    const lm_tensor *x = node->input[0];
    lm_tensor *y = node->output[0];
    const int64_t count = lm_tensor_count(y);
    if (x->type == y->type) {
        lm_copy_elements(y, 0, x, 0, count);
    } else if (lm_type_is_float(x->type) || (x->type == LAMINA_UINT64 && lm_type_is_float(y->type))) {
        for (int64_t i = 0; i < count; i++)
            lm_set_number(y, i, lm_number(x, i));
    } else {
        for (int64_t i = 0; i < count; i++)
            lm_store_int(y, i, lm_tensor_int(x, i));
    }
    return LAMINA_OK;
}

static lamina_status infer_table(lm_node *node) {
    const lm_tensor *x = node->input[0];
    LM_REQUIRE(lamina_type_size(x->type) == 1, "'%s' is %s, where 8 bits are needed", x->name,
               lamina_type_name(x->type));
    LM_TRY(lm_require_count(node->input[1], 256));
    return lm_infer_same_shape(node);
}

static lamina_status run_table(const lm_node *node, const lm_evaluator *evaluator) {
    (void)evaluator;
    const uint8_t *bits = node->input[0]->data;
    const int64_t count = lm_tensor_count(node->output[0]);
    for (int64_t i = 0; i < count; i++)
        lm_copy_elements(node->output[0], i, node->input[1], bits[i], 1);
    return LAMINA_OK;
}

enum { ON_REALS = LM_OP_ELEMENTWISE | LM_OP_REAL };

#define FORMULA(op, name, inputs, rule) \
    { \
        op, .row = { name, ON_REALS, inputs, inputs, 0, .infer = rule, run_formula } \
    }
#define PREDICATE(op, name, inputs, rule) \
    { op, .row = {name, ON_REALS, inputs, inputs, 0, .infer = rule, run_formula}, .type = lm_gives_bool }

static const lm_op_entry entries[] = {
    FORMULA(LM_OP_ACOS, "Acos", 1, infer_floats),
    FORMULA(LM_OP_ACOSH, "Acosh", 1, infer_floats),
    FORMULA(LM_OP_ASIN, "Asin", 1, infer_floats),
    FORMULA(LM_OP_ASINH, "Asinh", 1, infer_floats),
    FORMULA(LM_OP_ATAN, "Atan", 1, infer_floats),
    FORMULA(LM_OP_ATANH, "Atanh", 1, infer_floats),
    FORMULA(LM_OP_CELU, "Celu", 1, infer_floats),
    FORMULA(LM_OP_COS, "Cos", 1, infer_floats),
    FORMULA(LM_OP_COSH, "Cosh", 1, infer_floats),
    FORMULA(LM_OP_ELU, "Elu", 1, infer_floats),
    FORMULA(LM_OP_ERF, "Erf", 1, infer_floats),
    FORMULA(LM_OP_EXP, "Exp", 1, infer_floats),
    FORMULA(LM_OP_EXPM1, "Expm1", 1, infer_floats),
    FORMULA(LM_OP_GELU, "Gelu", 1, infer_floats),
    FORMULA(LM_OP_HARD_SIGMOID, "HardSigmoid", 1, infer_floats),
    FORMULA(LM_OP_HARD_SWISH, "HardSwish", 1, infer_floats),
    FORMULA(LM_OP_LEAKY_RELU, "LeakyRelu", 1, infer_floats),
    FORMULA(LM_OP_LOG, "Log", 1, infer_floats),
    FORMULA(LM_OP_LOG1P, "Log1p", 1, infer_floats),
    FORMULA(LM_OP_MISH, "Mish", 1, infer_floats),
    FORMULA(LM_OP_RECIPROCAL, "Reciprocal", 1, infer_floats),
    FORMULA(LM_OP_RSQRT, "Rsqrt", 1, infer_floats),
    FORMULA(LM_OP_SELU, "Selu", 1, infer_floats),
    FORMULA(LM_OP_SHRINK, "Shrink", 1, infer_floats),
    FORMULA(LM_OP_SIGMOID, "Sigmoid", 1, infer_floats),
    FORMULA(LM_OP_SIN, "Sin", 1, infer_floats),
    FORMULA(LM_OP_SINH, "Sinh", 1, infer_floats),
    FORMULA(LM_OP_SOFTPLUS, "Softplus", 1, infer_floats),
    FORMULA(LM_OP_SOFTSIGN, "Softsign", 1, infer_floats),
    FORMULA(LM_OP_SQRT, "Sqrt", 1, infer_floats),
    FORMULA(LM_OP_SWISH, "Swish", 1, infer_floats),
    FORMULA(LM_OP_TAN, "Tan", 1, infer_floats),
    FORMULA(LM_OP_TANH, "Tanh", 1, infer_floats),
    FORMULA(LM_OP_THRESHOLDED_RELU, "ThresholdedRelu", 1, infer_floats),
    FORMULA(LM_OP_ABS, "Abs", 1, infer_numbers),
    FORMULA(LM_OP_CEIL, "Ceil", 1, infer_numbers),
    FORMULA(LM_OP_FLOOR, "Floor", 1, infer_numbers),
    FORMULA(LM_OP_NEG, "Neg", 1, infer_numbers),
    FORMULA(LM_OP_RELU, "Relu", 1, infer_numbers),
    FORMULA(LM_OP_ROUND, "Round", 1, infer_numbers),
    FORMULA(LM_OP_SIGN, "Sign", 1, infer_numbers),
    FORMULA(LM_OP_SQUARE, "Square", 1, infer_numbers),
    FORMULA(LM_OP_ATAN2, "Atan2", 2, infer_floats),
    FORMULA(LM_OP_ADD, "Add", 2, infer_numbers),
    FORMULA(LM_OP_DIV, "Div", 2, infer_numbers),
    FORMULA(LM_OP_FLOOR_DIV, "FloorDiv", 2, infer_numbers),
    FORMULA(LM_OP_FLOOR_MOD, "FloorMod", 2, infer_numbers),
    FORMULA(LM_OP_MOD, "Mod", 2, infer_numbers),
    FORMULA(LM_OP_MUL, "Mul", 2, infer_numbers),
    FORMULA(LM_OP_PRELU, "PRelu", 2, infer_numbers),
    FORMULA(LM_OP_SQUARED_DIFFERENCE, "SquaredDifference", 2, infer_numbers),
    FORMULA(LM_OP_SUB, "Sub", 2, infer_numbers),
    FORMULA(LM_OP_POW, "Pow", 2, infer_broadcast),
    FORMULA(LM_OP_BIT_SHIFT, "BitShift", 2, infer_integers),
    FORMULA(LM_OP_BITWISE_AND, "BitwiseAnd", 2, infer_integers),
    FORMULA(LM_OP_BITWISE_NOT, "BitwiseNot", 1, infer_integers),
    FORMULA(LM_OP_BITWISE_OR, "BitwiseOr", 2, infer_integers),
    FORMULA(LM_OP_BITWISE_XOR, "BitwiseXor", 2, infer_integers),
    PREDICATE(LM_OP_IS_INF, "IsInf", 1, infer_floats),
    PREDICATE(LM_OP_IS_NAN, "IsNaN", 1, infer_floats),
    PREDICATE(LM_OP_NOT, "Not", 1, infer_bools),
    PREDICATE(LM_OP_AND, "And", 2, infer_bools),
    PREDICATE(LM_OP_OR, "Or", 2, infer_bools),
    PREDICATE(LM_OP_XOR, "Xor", 2, infer_bools),
    PREDICATE(LM_OP_EQUAL, "Equal", 2, infer_alike),
    PREDICATE(LM_OP_NOT_EQUAL, "NotEqual", 2, infer_alike),
    PREDICATE(LM_OP_GREATER, "Greater", 2, infer_alike),
    PREDICATE(LM_OP_GREATER_OR_EQUAL, "GreaterOrEqual", 2, infer_alike),
    PREDICATE(LM_OP_LESS, "Less", 2, infer_alike),
    PREDICATE(LM_OP_LESS_OR_EQUAL, "LessOrEqual", 2, infer_alike),
    {LM_OP_MAX, .row = {"Max", ON_REALS, 1, LM_ANY_COUNT, 0, .infer = infer_alike, run_variadic}},
    {LM_OP_MEAN, .row = {"Mean", ON_REALS, 1, LM_ANY_COUNT, 0, .infer = infer_floats, run_variadic}},
    {LM_OP_MIN, .row = {"Min", ON_REALS, 1, LM_ANY_COUNT, 0, .infer = infer_alike, run_variadic}},
    {LM_OP_SUM, .row = {"Sum", ON_REALS, 1, LM_ANY_COUNT, 0, .infer = infer_numbers, run_variadic}},
    {LM_OP_CLIP, .row = {"Clip", ON_REALS, 1, 3, 0, .infer = infer_clip, run_clip}},
    {LM_OP_WHERE, .row = {"Where", ON_REALS, 3, 3, 0, .infer = infer_where, run_where}, .type = type_of_input_1},
    {LM_OP_SELECT, .row = {"Select", LM_OP_REAL, 3, 3, 0, .infer = infer_select, run_select}, .type = type_of_input_1},
    {LM_OP_CAST, .row = {"Cast", LM_OP_ELEMENTWISE, 1, 1, 0, .infer = infer_cast, run_cast}, .type = type_of_cast},
    {LM_OP_CAST_LIKE, .row = {"CastLike", 0, 2, 2, 0, .infer = infer_cast, run_cast}, .type = type_of_input_1},
    {LM_OP_CONVERT, .row = {"Convert", ON_REALS, 1, 1, 0, .infer = infer_cast, run_cast}, .type = lm_gives_float32},
    {LM_OP_TABLE, .row = {"Table", 0, 2, 2, 0, .infer = infer_table, run_table}, .type = type_of_input_1},
};

const lm_op_family lm_elementwise_ops = LM_FAMILY(entries);
