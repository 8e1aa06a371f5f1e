/* The discrete Fourier transform, by its definition: an image's side is too short for a fast one to gain much. */
#include "graph/functions.h"
#include "graph/op/family.h"

enum { LENGTH = 1, AXIS };

/* The last axis holds a real part, and maybe an imaginary one. */
typedef struct transform {
    int axis;
    int64_t length, terms; /* of the signal; and of the input, as far as it counts */
    bool is_inverse, is_one_sided;
    lamina_shape output;
} transform;

static lamina_status transform_of(const lm_node *node, transform *t) {
    const lamina_shape *shape = &node->input[0]->shape;
    LM_TRY(lm_require_rank(node->input[0], 2, LAMINA_MAX_RANK));
    LM_TRY(lm_require_count(lm_input(node, LENGTH), 1));
    LM_TRY(lm_require_count(lm_input(node, AXIS), 1));
    *t = (transform){.is_inverse = lm_attr_int(node, "inverse", 0),
                     .is_one_sided = lm_attr_int(node, "onesided", 0),
                     .output = *shape};
    const int last = shape->rank - 1;
    LM_TRY(lm_resolve_axis(lm_input(node, AXIS) ? lm_tensor_int(node->input[AXIS], 0) : -2, shape->rank, &t->axis));
    LM_REQUIRE(t->axis != last && (shape->dim[last] == 1 || shape->dim[last] == 2),
               "shape %s does not hold real or complex signals along axis %d", lm_shape_format(shape).text, t->axis);
    const bool gives_reals = t->is_inverse && t->is_one_sided;
    const int64_t given = shape->dim[t->axis];
    t->length = lm_input(node, LENGTH) ? lm_tensor_int(node->input[LENGTH], 0) : gives_reals ? 2 * (given - 1) : given;
    LM_REQUIRE(t->length > 0 && t->length <= INT32_MAX, "a length of %" PRId64 " is out of range", t->length);
    t->terms = lm_min(given, gives_reals ? t->length / 2 + 1 : t->length);
    t->output.dim[t->axis] = t->is_one_sided && !gives_reals ? t->length / 2 + 1 : t->length;
    t->output.dim[last] = gives_reals ? 1 : 2;
    return LAMINA_OK;
}

static lamina_status infer(lm_node *node) {
    transform t;
    LM_TRY(lm_require_float(node->input[0]));
    LM_TRY(transform_of(node, &t));
    node->output[0]->shape = t.output;
    return LAMINA_OK;
}

typedef struct complex_number {
    double real, imaginary;
} complex_number;

/* `roots` are the `length` powers of the transform's root of unity. */
static complex_number sum_terms(const transform *t, const complex_number *terms, const complex_number *roots,
                                int64_t frequency) {
    complex_number sum = {0};
    for (int64_t i = 0, power = 0; i < t->terms; i++) {
        sum.real += terms[i].real * roots[power].real - terms[i].imaginary * roots[power].imaginary;
        sum.imaginary += terms[i].real * roots[power].imaginary + terms[i].imaginary * roots[power].real;
        power += power + frequency < t->length ? frequency : frequency - t->length;
    }
    return sum;
}

/* In half a spectrum, a term also stands for its mirror image, if it has one. */
static double weight_of(const transform *t, int64_t term) {
    const bool is_paired = t->is_one_sided && term > 0 && 2 * term != t->length;
    return t->is_inverse ? (1.0 + is_paired) / (double)t->length : 1;
}

static lamina_status run(const lm_node *node, const lm_evaluator *evaluator) {
    const lm_tensor *x = node->input[0];
    lm_tensor *y = node->output[0];
    transform t;
    complex_number *roots, *terms;
    LM_TRY(transform_of(node, &t));
    LM_NEW(evaluator->scratch, roots, t.length);
    LM_NEW(evaluator->scratch, terms, t.terms);
    for (int64_t i = 0; i < t.length; i++) {
        const double angle = (t.is_inverse ? 2 : -2) * M_PI * (double)i / (double)t.length;
        roots[i] = (complex_number){lm_cos(angle), lm_sin(angle)};
    }
    const int64_t in_parts = x->shape.dim[x->shape.rank - 1], out_parts = y->shape.dim[y->shape.rank - 1];
    const lm_lines in = lm_lines_along(&x->shape, t.axis), out = lm_lines_along(&y->shape, t.axis);
    for (int64_t line = 0; line < in.count / in_parts; line++) {
        for (int64_t i = 0, at = lm_line_element(&in, line * in_parts, 0); i < t.terms; i++, at += in.step)
            terms[i] = (complex_number){weight_of(&t, i) * lm_number(x, at),
                                        in_parts > 1 ? weight_of(&t, i) * lm_number(x, at + 1) : 0};
        for (int64_t i = 0, at = lm_line_element(&out, line * out_parts, 0); i < out.length; i++, at += out.step) {
            const complex_number sum = sum_terms(&t, terms, roots, i);
            for (int part = 0; part < out_parts; part++)
                lm_set_number(y, at + part, part ? sum.imaginary : sum.real);
        }
    }
    return LAMINA_OK;
}

static lm_cost cost(const lm_node *node) {
    transform t;
    return transform_of(node, &t) == LAMINA_OK ? lm_cost_of_macs(lm_tensor_count(node->output[0]), 2 * t.terms)
                                               : (lm_cost){0};
}

static const lm_op_entry entries[] = {
    {LM_OP_DFT, .row = {"DFT", LM_OP_REAL, 1, 3, 1U << LENGTH | 1U << AXIS, infer, run, cost}},
};

const lm_op_family lm_fourier_ops = LM_FAMILY(entries);
