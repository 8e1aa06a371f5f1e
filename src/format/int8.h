/* What a file format lets an operator do in int8. */
#pragma once

#include "graph/graph.h"

/* All zero: the operator has no int8 form. */
typedef struct lm_int8_form {
    bool exists;
    bool keeps_encoding; /* its operands and results share one scale and zero point */
    bool per_channel;    /* its weights may have a scale for each output channel */
    bool takes_bias;
    float scale; /* with `zero`, the encoding that its result must have; 0 where that is free */
    int32_t zero;
} lm_int8_form;

/* Of a node of a source graph, or of an edited clone. A built graph counts as ONNX. */
lm_int8_form lm_int8_form_of(lm_format format, const lm_node *node);
