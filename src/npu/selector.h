/* How a target file picks out operations: by operator, and by conditions on their properties. */
#pragma once

#include "graph/graph.h"

/* Steps that a compiler adds. They are numbered on from the operators, so that a selector takes both. */
typedef enum lm_stage {
    LM_STAGE_RESCALE = LM_OP_COUNT, /* of each operand */
    LM_STAGE_COPY,                  /* of each operand that its producer cannot write in place */
    LM_STAGE_BIAS,
    LM_STAGE_CLAMP,        /* an activation that the file holds within the operator */
    LM_STAGE_REFORMAT_IN,  /* of what an operation on the host gives to one on the NPU */
    LM_STAGE_REFORMAT_OUT, /* of what the host takes */
    LM_KIND_COUNT
} lm_stage;

/* A kind is an lm_op or an lm_stage. */
const char *lm_kind_name(int kind);

typedef enum lm_precision {
    LM_IN_INT8,
    LM_IN_INT16,
    LM_IN_INT32,
    LM_IN_INT64,
    LM_IN_FLOAT16,
    LM_IN_FLOAT32,
    LM_IN_HYBRID,
    LM_IN_OTHER
} lm_precision;

typedef enum lm_property {
    LM_HAS_PRECISION,
    LM_HAS_OUTPUT_TYPE,
    LM_HAS_PER_CHANNEL,
    LM_HAS_RANK,
    LM_HAS_BATCH,
    LM_HAS_CHANNELS,
    LM_HAS_EXTENT,
    LM_HAS_OUTPUTS,
    LM_HAS_MULTIPLIES,
    LM_HAS_DEPTHWISE,
    LM_HAS_KERNEL,
    LM_HAS_WINDOW,
    LM_HAS_STRIDE,
    LM_HAS_STRIDE_HEIGHT,
    LM_HAS_DILATION,
    LM_HAS_PADDING,
    LM_HAS_ALONG_CHANNELS,
    LM_HAS_ALONG_BATCH,
    LM_HAS_MOVED_AXES,
    LM_HAS_SCALE,
    LM_HAS_MODE,
    LM_HAS_CONSTANT_OPERAND,
    LM_HAS_SCALAR,
    LM_PROPERTY_COUNT
} lm_property;

typedef struct lm_property_row {
    const char *name;
    const char *const *values; /* its values' names, ending with NULL; or NULL for a number */
} lm_property_row;

extern const lm_property_row lm_properties[LM_PROPERTY_COUNT];

/* What selectors see of an operation. A property that does not apply to it is NaN, and meets every condition. */
typedef struct lm_traits {
    int kind;
    double of[LM_PROPERTY_COUNT];
} lm_traits;

lm_traits lm_blank_traits(int kind);

/* One of `values`, or with none of those, from `low` to `high`. */
typedef struct lm_condition {
    lm_property property;
    double low, high;
    double *values;
    int value_count;
} lm_condition;

typedef struct lm_conditions {
    lm_condition *items;
    int count;
} lm_conditions;

typedef struct lm_selector {
    bool given;               /* one that the file leaves out selects nothing */
    const bool *ops, *except; /* by kind, or NULL */
    lm_conditions when;
} lm_selector;

bool lm_selects(const lm_selector *selector, const lm_traits *traits);
/* The first condition that is not met, or NULL. */
const lm_condition *lm_first_unmet(const lm_conditions *conditions, const lm_traits *traits);
/* "rank is 5; allowed: at most 4". NULL when memory runs out. */
const char *lm_describe_unmet(const lm_condition *condition, const lm_traits *traits, lm_arena *arena);
