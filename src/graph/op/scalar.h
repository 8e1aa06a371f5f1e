/* What each element-wise operator does to one element. */
#pragma once

#include "graph/graph.h"

typedef struct lm_formula {
    lm_op op;
    double alpha, beta; /* the operator's attributes, in the order that ONNX lists them */
    bool is_unsigned;   /* of integer operands */
} lm_formula;

lamina_status lm_formula_of(const lm_node *node, lm_formula *formula);

/* These replace each x by the result; an operator of one input ignores y. Rounded to float32, a sum, product, quotient
 * or root is exactly float32's own. */
void lm_formula_on_reals(const lm_formula *formula, double *x, const double *y, int count);
/* Overflow wraps, and division by zero gives zero. */
void lm_formula_on_integers(const lm_formula *formula, int64_t *x, const int64_t *y, int count);
