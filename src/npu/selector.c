#include "npu/selector.h"

#include <math.h>

#include "graph/op.h"

static const char *const truths[] = {"false", "true", NULL};
static const char *const precisions[] = {"int8",    "int16",  "int32", "int64", "float16",
                                         "float32", "hybrid", "other", NULL};
static const char *const modes[] = {"nearest", "linear", "linear_half_pixel", "cubic", "constant", "mirror", NULL};

const lm_property_row lm_properties[LM_PROPERTY_COUNT] = {
    [LM_HAS_PRECISION] = {"precision", precisions},
    [LM_HAS_OUTPUT_TYPE] = {"output_type", precisions},
    [LM_HAS_PER_CHANNEL] = {"per_channel", truths},
    [LM_HAS_RANK] = {.name = "rank"},
    [LM_HAS_BATCH] = {.name = "batch"},
    [LM_HAS_CHANNELS] = {.name = "channels"},
    [LM_HAS_EXTENT] = {.name = "extent"},
    [LM_HAS_OUTPUTS] = {.name = "outputs"},
    [LM_HAS_MULTIPLIES] = {"multiplies", truths},
    [LM_HAS_DEPTHWISE] = {"depthwise", truths},
    [LM_HAS_KERNEL] = {.name = "kernel"},
    [LM_HAS_WINDOW] = {.name = "window"},
    [LM_HAS_STRIDE] = {.name = "stride"},
    [LM_HAS_STRIDE_HEIGHT] = {.name = "stride_height"},
    [LM_HAS_DILATION] = {.name = "dilation"},
    [LM_HAS_PADDING] = {.name = "padding"},
    [LM_HAS_ALONG_CHANNELS] = {"along_channels", truths},
    [LM_HAS_ALONG_BATCH] = {"along_batch", truths},
    [LM_HAS_MOVED_AXES] = {.name = "moved_axes"},
    [LM_HAS_SCALE] = {.name = "scale"},
    [LM_HAS_MODE] = {"mode", modes},
    [LM_HAS_CONSTANT_OPERAND] = {"constant_operand", truths},
    [LM_HAS_SCALAR] = {.name = "scalar"},
};

const char *lm_kind_name(int kind) {
    static const char *const stages[] = {"Rescale", "Copy", "Bias", "Clamp", "ReformatIn", "ReformatOut"};
    return kind < LM_OP_COUNT ? lm_op_name((lm_op)kind) : stages[kind - LM_OP_COUNT];
}

lm_traits lm_blank_traits(int kind) {
    lm_traits traits = {.kind = kind};
    for (int i = 0; i < LM_PROPERTY_COUNT; i++)
        traits.of[i] = NAN;
    return traits;
}

static bool meets(const lm_condition *condition, double value) {
    for (int i = 0; i < condition->value_count; i++)
        if (value == condition->values[i])
            return true;
    return isnan(value) || (!condition->value_count && value >= condition->low && value <= condition->high);
}

const lm_condition *lm_first_unmet(const lm_conditions *conditions, const lm_traits *traits) {
    for (int i = 0; i < conditions->count; i++)
        if (!meets(&conditions->items[i], traits->of[conditions->items[i].property]))
            return &conditions->items[i];
    return NULL;
}

bool lm_selects(const lm_selector *selector, const lm_traits *traits) {
    return selector->given && (!selector->ops || selector->ops[traits->kind]) &&
           !(selector->except && selector->except[traits->kind]) && !lm_first_unmet(&selector->when, traits);
}

static const char *append_value(const char *text, const char *before, lm_property property, double value,
                                lm_arena *arena) {
    const char *const *names = lm_properties[property].values;
    if (!text)
        return NULL;
    return names ? lm_arena_printf(arena, "%s%s%s", text, before, names[(int)value])
                 : lm_arena_printf(arena, "%s%s%.10g", text, before, value);
}

const char *lm_describe_unmet(const lm_condition *condition, const lm_traits *traits, lm_arena *arena) {
    const lm_property property = condition->property;
    const double actual = traits->of[property];
    const char *text = append_value(lm_properties[property].name, " is ", property, actual, arena);
    for (int i = 0; i < condition->value_count; i++)
        text = append_value(text, i ? ", " : "; allowed: ", property, condition->values[i], arena);
    if (condition->value_count)
        return text;
    return actual < condition->low ? append_value(text, "; allowed: at least ", property, condition->low, arena)
                                   : append_value(text, "; allowed: at most ", property, condition->high, arena);
}
