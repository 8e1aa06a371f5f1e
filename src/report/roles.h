/* What a layer does, told from any tool's name for its operator. */
#pragma once

#include "report/report.h"

typedef enum lm_role {
    LM_ROLE_OTHER,
    LM_ROLE_CONVOLUTION,
    LM_ROLE_MATRIX,
    LM_ROLE_EPILOGUE, /* element-wise work that the layer before it could do */
    LM_ROLE_PAD,
    LM_ROLE_LAYOUT, /* only moves data */
    LM_ROLE_VIEW,   /* only changes a shape */
} lm_role;

static inline bool lm_role_multiplies(lm_role role) {
    return role == LM_ROLE_CONVOLUTION || role == LM_ROLE_MATRIX;
}

/* Of the first operator in a list such as "Conv+Relu6". */
lm_role lm_op_role(const char *op);
/* The rest of such a list, or NULL. */
const char *lm_next_op(const char *op);

/* Of a fused layer: the role of its heaviest operator. */
lm_role lm_layer_role(const lm_layer *layer);

/* For tools that give no operator: the one that the last part of a name such as "net/conv2/Relu6_1" spells, or NULL. */
const char *lm_op_in_name(const char *name);
