/* Generates finish(): the element-wise operators that follow a kernel's own work, and the store. */
#include "gpu/planner.h"
#include "graph/op/scalar.h"

/* Of inputs x, y and z, and attributes ALPHA and BETA as lm_formula has them. */
static const char *const formulas[LM_OP_COUNT] = {
    [LM_OP_ABS] = "fabs(x)",
    [LM_OP_ADD] = "x + y",
    [LM_OP_CAST] = "x",
    [LM_OP_CEIL] = "ceil(x)",
    [LM_OP_CELU] = "x > 0.0f ? x : ALPHA * expm1(x / ALPHA)",
    [LM_OP_CLIP] = "smaller(larger(x, y), z)",
    [LM_OP_CONVERT] = "x",
    [LM_OP_COS] = "cos(x)",
    [LM_OP_DIV] = "x / y",
    [LM_OP_ELU] = "x > 0.0f ? x : ALPHA * expm1(x)",
    [LM_OP_ERF] = "erf(x)",
    [LM_OP_EXP] = "exp(x)",
    [LM_OP_FLOOR] = "floor(x)",
    [LM_OP_GELU] = "gelu(x, ALPHA != 0.0f)",
    [LM_OP_HARD_SIGMOID] = "bounded(ALPHA * x + BETA, 0.0f, 1.0f)",
    [LM_OP_HARD_SWISH] = "x * bounded(x * (1.0f / 6.0f) + 0.5f, 0.0f, 1.0f)",
    [LM_OP_LEAKY_RELU] = "x < 0.0f ? ALPHA * x : x",
    [LM_OP_LOG] = "log(x)",
    [LM_OP_MAX] = "larger(x, y)",
    [LM_OP_MIN] = "smaller(x, y)",
    [LM_OP_MISH] = "x * tanh(softplus(x))",
    [LM_OP_MUL] = "x * y",
    [LM_OP_NEG] = "-x",
    [LM_OP_POW] = "y == 2.0f ? x * x : pow(x, y)",
    [LM_OP_PRELU] = "x < 0.0f ? x * y : x",
    [LM_OP_RECIPROCAL] = "1.0f / x",
    [LM_OP_RELU] = "x < 0.0f ? 0.0f : x",
    [LM_OP_ROUND] = "rint(x)",
    [LM_OP_RSQRT] = "rsqrt(x)",
    [LM_OP_SELU] = "BETA * (x > 0.0f ? x : ALPHA * expm1(x))",
    [LM_OP_SIGMOID] = "logistic(x)",
    [LM_OP_SIN] = "sin(x)",
    [LM_OP_SOFTPLUS] = "softplus(x)",
    [LM_OP_SOFTSIGN] = "x / (1.0f + fabs(x))",
    [LM_OP_SQRT] = "sqrt(x)",
    [LM_OP_SQUARE] = "x * x",
    [LM_OP_SQUARED_DIFFERENCE] = "(x - y) * (x - y)",
    [LM_OP_SUB] = "x - y",
    [LM_OP_SUM] = "x + y",
    [LM_OP_SWISH] = "x * logistic(ALPHA * x)",
    [LM_OP_TANH] = "tanh(x)",
    [LM_OP_THRESHOLDED_RELU] = "x > ALPHA ? x : 0.0f",
};

enum { MOST_INPUTS = 3, MOST_VALUES = LM_MAX_FUSED_PARTS * (MOST_INPUTS + 1) };

bool lm_gpu_has_formula(const lm_node *node) {
    const bool is_variadic = node->op == LM_OP_SUM || node->op == LM_OP_MAX || node->op == LM_OP_MIN;
    return formulas[node->op] && (!is_variadic || node->input_count == 2);
}

/* Value i is the variable v<i>. It is a scalar constant, an operand, or the result of a part. */
typedef struct writer {
    lm_gpu_planner *planner;
    const lm_ending *ending;
    lm_node *const *parts; /* after the leader */
    int part_count;
    const lm_tensor *values[MOST_VALUES];
    int value_count, first_result;
} writer;

static int index_of(const writer *self, const lm_tensor *tensor) {
    for (int i = 0; i < self->value_count; i++)
        if (self->values[i] == tensor)
            return i;
    return -1;
}

static bool is_scalar(const lm_tensor *tensor) {
    return tensor->data && lm_tensor_count(tensor) == 1;
}

static bool is_made_here(const writer *self, const lm_tensor *tensor) {
    for (int p = 0; p < self->part_count; p++)
        if (self->parts[p]->output[0] == tensor)
            return true;
    return self->ending->leader && self->ending->leader->output[0] == tensor;
}

static lamina_status declare_input(writer *self, const lm_tensor *tensor) {
    const lamina_shape *shape = &self->ending->node->output[0]->shape;
    const char *name;
    LM_ALLOCATED(name = lm_arena_printf(self->planner->layout.graph->arena, "given%d", self->value_count));
    self->values[self->value_count++] = tensor;
    if (is_scalar(tensor)) {
        lm_gpu_define_real(self->planner, name, lm_tensor_real(tensor, 0));
        return LAMINA_OK;
    }
    lm_placed placed;
    LM_TRY(lm_gpu_read_broadcast(self->planner, tensor, shape, &placed));
    placed.shape = self->ending->space.shape; /* which differs by axes of extent 1 at most */
    lm_view_reshape(shape, &placed.view, &placed.shape, &placed.view);
    return lm_gpu_operand(self->planner, name, &placed, &self->ending->space);
}

static lamina_status declare_operands(writer *self) {
    const lm_ending *ending = self->ending;
    if (ending->scale.type)
        LM_TRY(lm_gpu_operand(self->planner, "scale", &ending->scale, &ending->space));
    if (ending->shift.type) {
        lm_gpu_define_real(self->planner, "SHIFT_FACTOR", ending->shift_factor);
        LM_TRY(lm_gpu_operand(self->planner, "shift", &ending->shift, &ending->space));
    }
    for (int p = 0; p < self->part_count; p++)
        for (int i = 0; i < self->parts[p]->input_count; i++) {
            const lm_tensor *input = self->parts[p]->input[i];
            if (input && !is_made_here(self, input) && index_of(self, input) < 0)
                LM_TRY(declare_input(self, input));
        }
    self->first_result = self->value_count;
    return lm_gpu_operand(self->planner, "output", &ending->output, &ending->space);
}

static void print_parameters(lm_gpu_planner *planner) {
    const lm_operand *operands = planner->step.operands;
    const int last = planner->step.operand_count - 1;
    lm_gpu_print(planner, "#define PARAMETERS");
    for (int i = 0; i <= last; i++) {
        const lamina_type type = operands[i].stored;
        lm_gpu_print(planner, " GLOBAL %s%s *RESTRICT %s, const int %s_at%s", i < last ? "const " : "",
                     type == LAMINA_FLOAT16 ? "halves1"
                     : type == LAMINA_INT32 ? "int"
                                            : "float",
                     operands[i].name, operands[i].name, i < last ? "," : "\n");
    }
    lm_gpu_print(planner, "#define ARGUMENTS");
    for (int i = 0; i <= last; i++)
        lm_gpu_print(planner, " %s, %s_at%s", operands[i].name, operands[i].name, i < last ? "," : "\n");
}

static void print_read(lm_gpu_planner *planner, const char *name) {
    lm_gpu_print(planner, "    float %s_run[WIDTH];\n    READ(%s, WIDTH, %s_run, AT(%s, m, c));\n", name, name, name,
                 name);
}

static void redefine(lm_gpu_planner *planner, const char *name, float value) {
    lm_gpu_print(planner, "#undef %s\n", name);
    lm_gpu_define_real(planner, name, value);
}

/* Takes `value` through the node's clamp and type, and names it. */
static void print_result(writer *self, const lm_node *node) {
    if (lm_has_clamp(node)) {
        float low, high;
        lm_clamp_of(node, &low, &high);
        redefine(self->planner, "LOW", low);
        redefine(self->planner, "HIGH", high);
        lm_gpu_print(self->planner, "        value = bounded(value, LOW, HIGH);\n");
    }
    lm_gpu_print(self->planner, "        const float v%d = %s;\n", self->value_count,
                 node->output[0]->type == LAMINA_FLOAT16 ? "value = widen(narrow(value))" : "value");
    self->values[self->value_count++] = node->output[0];
}

static lamina_status print_part(writer *self, const lm_node *part) {
    static const char *const absent[MOST_INPUTS] = {"0.0f", "-ENDLESS", "ENDLESS"}; /* Clip's bounds */
    lm_formula formula;
    LM_TRY(lm_formula_of(part, &formula));
    redefine(self->planner, "ALPHA", (float)formula.alpha);
    redefine(self->planner, "BETA", (float)formula.beta);
    for (int i = 0; i < MOST_INPUTS; i++) {
        if (lm_input(part, i))
            lm_gpu_print(self->planner, "        %c = v%d;\n", "xyz"[i], index_of(self, part->input[i]));
        else if (part->op == LM_OP_CLIP)
            lm_gpu_print(self->planner, "        %c = %s;\n", "xyz"[i], absent[i]);
    }
    lm_gpu_print(self->planner, "        value = %s;\n", formulas[part->op]);
    print_result(self, part);
    return LAMINA_OK;
}

static lamina_status print_finish(writer *self, int first_operand) {
    lm_gpu_planner *planner = self->planner;
    const lm_ending *ending = self->ending;
    lm_gpu_print(planner, "DEVICE void finish(PARAMETERS, const int m, const int c, const float *values) {\n");
    for (int i = first_operand; i < planner->step.operand_count - 1; i++)
        print_read(planner, planner->step.operands[i].name);
    lm_gpu_print(
        planner, "    float results[WIDTH];\n    EACH(i, WIDTH) {\n        float x, y, z, value = values[i]%s%s;\n",
        ending->scale.type ? " * scale_run[i]" : "", ending->shift.type ? " + SHIFT_FACTOR * shift_run[i]" : "");
    for (int i = 0; i < self->first_result; i++)
        lm_gpu_print(planner, "        const float v%d = given%d%s;\n", i, i,
                     is_scalar(self->values[i]) ? "" : "_run[i]");
    if (ending->leader)
        print_result(self, ending->leader);
    for (int p = 0; p < self->part_count; p++)
        LM_TRY(print_part(self, self->parts[p]));
    lm_gpu_print(planner,
                 "        results[i] = value;\n    }\n    WRITE(output, WIDTH, results, AT(output, m, c));\n}\n");
    return LAMINA_OK;
}

static const char *precision_of(const lm_gpu_step *step) {
    for (int i = 0; i < step->operand_count; i++)
        if (step->operands[i].stored == LAMINA_FLOAT16)
            return lamina_type_name(LAMINA_FLOAT16);
    return lamina_type_name(LAMINA_FLOAT32);
}

lamina_status lm_gpu_add_step(lm_gpu_planner *planner, const lm_family *family, const lm_problem *problem,
                              const lm_ending *ending) {
    enum { STORE_COST = 4, PART_COST = 6 };
    lm_arena *arena = planner->layout.graph->arena;
    lm_node *node = (lm_node *)ending->node;
    writer self = {.planner = planner, .ending = ending};
    if (node) {
        self.parts = (node->part_count ? node->parts : &node) + (ending->leader != NULL);
        self.part_count = (int)lm_max(node->part_count, 1) - (ending->leader != NULL);
    }
    lm_gpu_step *step = &planner->step;
    const int first_operand = step->operand_count;
    lm_gpu_define(planner, "M", problem->m);
    lm_gpu_define(planner, "N", problem->n);
    lm_gpu_define(planner, "K", problem->k);
    LM_TRY(declare_operands(&self));
    print_parameters(planner);
    LM_TRY(print_finish(&self, first_operand));
    if (fflush(planner->text) != 0 || ferror(planner->text))
        return lm_out_of_memory();
    LM_ALLOCATED(step->text = lm_arena_substring(arena, planner->written, planner->written_bytes));
    rewind(planner->text);
    step->family = family;
    step->problem = *problem;
    step->problem.finish_cost = STORE_COST + PART_COST * self.part_count;
    const char *precision = precision_of(step);
    int count = planner->layout.step_count;
    LM_PUSH(arena, planner->segment->steps, count, *step);
    *step = (lm_gpu_step){0};
    return lm_layout_add_step(&planner->layout, family->name, precision);
}
