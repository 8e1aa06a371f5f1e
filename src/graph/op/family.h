/* What the files of operators share. Each file holds one family and exports its rows; table.c gathers them.
 *
 * Before a shape rule runs, the number of inputs is checked, their types and shapes are known, output 0 exists, and
 * every output has the type that the entry's `type` gives. So a rule checks the rest and sets shapes; an output whose
 * shape it leaves alone is refused as one too many. A reference runs only if some output has elements, finds its
 * outputs allocated and not zeroed (LM_OP_DYNAMIC aside), and never points an output at an input's data.
 *
 * Under LM_OP_REAL neither sees a quantised or float16 tensor, nor has to clamp, unless `takes_stored` says so. A
 * reference under LM_OP_MOVES must work on any type. */
#pragma once

#include <inttypes.h>
#include <string.h>

#include "graph/decode.h"
#include "graph/op.h"
#include "graph/rounding.h"

typedef struct lm_op_entry {
    lm_op op;
    lm_op_row row;
    /* An output's type, from attributes and input types alone. NULL: input 0's, or as declared for LM_OP_DYNAMIC. */
    lamina_type (*type)(const lm_node *node, int output);
    /* True if the reference is to get this node as it is, with no conversion or clamp around it. NULL: only under
     * LM_OP_MOVES, when the encodings agree. */
    bool (*takes_stored)(const lm_node *node);
    bool may_omit_output; /* output 0 too */
} lm_op_entry;

typedef struct lm_op_family {
    const lm_op_entry *entries;
    int count;
} lm_op_family;

#define LM_FAMILY(entries) \
    { entries, LM_COUNT(entries) }

enum { LM_ANY_COUNT = INT32_MAX }; /* for max_inputs */

const lm_op_entry *lm_op_entry_of(lm_op op);
/* Whether the operator can be run. */
bool lm_op_has_reference(lm_op op);

/* Runs a subgraph the way that the evaluator asks for. */
lamina_status lm_run_subgraph(const lm_evaluator *evaluator, const lm_graph *graph, const lm_tensor *inputs,
                              lm_tensor *outputs);

/* ---- Types ---- */

/* For an entry's `type`. */
lamina_type lm_gives_bool(const lm_node *node, int output);
lamina_type lm_gives_int64(const lm_node *node, int output);
lamina_type lm_gives_float32(const lm_node *node, int output);
lamina_type lm_gives_values_and_indices(const lm_node *node, int output);

/* The lamina_type that an attribute holds. */
lamina_type lm_type_of_attr(const lm_node *node, const char *name, lamina_type fallback);

/* These pass an omitted (NULL) tensor. */
lamina_status lm_require_type(const lm_tensor *tensor, lamina_type type);
lamina_status lm_require_integer(const lm_tensor *tensor);
lamina_status lm_require_float(const lm_tensor *tensor);
lamina_status lm_require_rank(const lm_tensor *tensor, int low, int high);
lamina_status lm_require_count(const lm_tensor *tensor, int64_t count);
lamina_status lm_require_shape(const lm_tensor *tensor, lamina_shape shape);
/* For a reference that computes in float32 alone: other types are unsupported, not invalid. */
lamina_status lm_require_reals(const lm_tensor *tensor);
lamina_status lm_require_real_inputs(const lm_node *node, int count);
/* Inputs `first` onwards are all present and of one type. */
lamina_status lm_require_same_types(const lm_node *node, int first);

/* Quantised with one scale, in 8 or 16 bits. */
bool lm_is_per_tensor(const lm_tensor *tensor);

/* The clamp of a real value. A NaN stays one. */
static inline float lm_bound(float value, float low, float high) {
    const float raised = value < low ? low : value;
    return raised > high ? high : raised;
}

/* One stored element of any type. An integer wraps; a number loses its fraction, then does the same. */
void lm_store_int(lm_tensor *tensor, int64_t index, int64_t value);
void lm_store_number(lm_tensor *tensor, int64_t index, double value);

/* lm_tensor_number and lm_store_number, for inner loops. */
static inline double lm_number(const lm_tensor *tensor, int64_t index) {
    return tensor->type == LAMINA_FLOAT32 ? ((const float *)tensor->data)[index] : lm_tensor_number(tensor, index);
}

static inline void lm_set_number(lm_tensor *tensor, int64_t index, double value) {
    if (tensor->type == LAMINA_FLOAT32)
        ((float *)tensor->data)[index] = (float)value;
    else
        lm_store_number(tensor, index, value);
}

/* Below, at or above zero as the first is less, equal or greater. Exact for any one type; a NaN is the greatest. */
int lm_compare_elements(const lm_tensor *a, int64_t a_index, const lm_tensor *b, int64_t b_index);

/* A real value in the tensor's encoding, which has at most one scale. */
void lm_store_real(lm_tensor *tensor, int64_t index, double real);
/* Whether input 0's stored values can be copied to output 0 as they are. */
bool lm_keeps_encoding(const lm_node *node);

static inline char *lm_element(const lm_tensor *tensor, int64_t index) {
    return (char *)tensor->data + index * (int64_t)lamina_type_size(tensor->type);
}

void lm_fill(lm_tensor *to, const void *element);

/* Between tensors of one type. */
static inline void lm_copy_elements(lm_tensor *to, int64_t to_index, const lm_tensor *from, int64_t from_index,
                                    int64_t count) {
    const int64_t size = (int64_t)lamina_type_size(to->type);
    if (count)
        memcpy((char *)to->data + to_index * size, (const char *)from->data + from_index * size,
               (size_t)(count * size));
}

/* ---- Attributes and small inputs ---- */

typedef struct lm_int_list {
    int count;
    int64_t value[2 * LAMINA_MAX_RANK];
} lm_int_list;

/* An integer tensor's elements, at most `limit` of them. An omitted tensor gives an empty list. */
lamina_status lm_int_list_of(const lm_tensor *tensor, int limit, lm_int_list *list);
/* The same for an attribute. */
lamina_status lm_int_list_of_attr(const lm_node *node, const char *name, int limit, lm_int_list *list);
/* Makes each a distinct index below `rank`. `mask`, unless NULL, gets a bit for each. */
lamina_status lm_resolve_axes(lm_int_list *axes, int rank, unsigned *mask);
/* The mask alone, of a list that may name an axis twice. */
lamina_status lm_axes_mask(const lm_int_list *axes, int rank, unsigned *mask);
/* The attribute "axis", resolved. */
lamina_status lm_axis_of(const lm_node *node, int64_t fallback, int rank, int *axis);
/* A tensor's elements as a shape, whose extents are not checked. */
lamina_status lm_shape_from_tensor(const lm_tensor *tensor, lamina_shape *shape);
/* Which of `choices`, a list that ends in NULL, a string attribute is. The first is the default. */
lamina_status lm_choice_of(const lm_node *node, const char *name, const char *const *choices, int *choice);

/* ---- Shapes and indices ---- */

/* The shape rule of an operator whose one output is shaped like input 0. */
lamina_status lm_infer_same_shape(lm_node *node);
/* These pass over an omitted output. The second is for LM_OP_DYNAMIC, and allocates too. */
void lm_set_output_shape(lm_node *node, int output, lamina_shape shape);
lamina_status lm_make_output(const lm_node *node, int output, lamina_type type, lamina_shape shape,
                             const lm_evaluator *evaluator);
/* For a reference that does no arithmetic. */
lm_cost lm_no_cost(const lm_node *node);
/* An operation for each element of input 0. */
lm_cost lm_cost_per_input(const lm_node *node);
/* Of `sums` sums of `depth` products each. */
lm_cost lm_cost_of_macs(int64_t sums, int64_t depth);

lamina_status lm_insert_axis(lamina_shape *shape, int axis, int64_t extent);
void lm_remove_axis(lamina_shape *shape, int axis);

/* NumPy's rule. `result` may be `a` or `b`. */
lamina_status lm_broadcast(const lamina_shape *a, const lamina_shape *b, lamina_shape *result);
/* Fails unless `shape` broadcasts to exactly `target`. */
lamina_status lm_require_broadcast_to(const lamina_shape *shape, const lamina_shape *target);
/* The strides with which a dense `shape` is read along each axis of a broadcast of rank `rank`. */
void lm_broadcast_strides(const lamina_shape *shape, int rank, int64_t stride[LAMINA_MAX_RANK]);

/* An element of `indices`, which may count from the end, as an index below `extent`. */
lamina_status lm_checked_index(const lm_tensor *indices, int64_t at, int64_t extent, int64_t *index);

/* Steps an index, which starts as zeros, in row-major order. False once it has wrapped round. */
static inline bool lm_next_index(const int64_t *extent, int rank, int64_t *index) {
    for (int axis = rank; axis-- > 0;) {
        if (++index[axis] < extent[axis])
            return true;
        index[axis] = 0;
    }
    return false;
}

static inline int64_t lm_offset(const int64_t *index, const int64_t *stride, int rank) {
    int64_t offset = 0;
    for (int axis = 0; axis < rank; axis++)
        offset += index[axis] * stride[axis];
    return offset;
}

/* A dense tensor as lines that run along one axis. */
typedef struct lm_lines {
    int64_t count, length, step;
} lm_lines;

static inline lm_lines lm_lines_along(const lamina_shape *shape, int axis) {
    const int64_t step = lm_shape_product(shape, axis + 1, shape->rank);
    return (lm_lines){lm_shape_product(shape, 0, axis) * step, shape->dim[axis], step};
}

static inline int64_t lm_line_element(const lm_lines *lines, int64_t line, int64_t position) {
    return (line / lines->step * lines->length + position) * lines->step + line % lines->step;
}

/* Fills `to` in order with a box of `from`, which starts at element `first`. A stride may be 0 or negative. */
void lm_copy_box(lm_tensor *to, const lm_tensor *from, int64_t first, const lamina_shape *extent,
                 const int64_t *stride);

/* Fills `to`: its index i along an axis is `from`'s index source[axis][i], or i where source[axis] is NULL. An index of
 * -1 gives the element at `fill`. */
void lm_copy_indexed(lm_tensor *to, const lm_tensor *from, int64_t *const *source, const void *fill);

/* All of a shape but for `extent` indices from `start` along one axis, if `axis` is not negative. */
lm_slice lm_slab_of(const lamina_shape *shape, int axis, int64_t start, int64_t extent);
/* Narrows one axis of `slice`, which is whole so far, by Python's rules. */
void lm_narrow_axis(lm_slice *slice, int64_t axis, int64_t start, int64_t end, int64_t step);
void lm_copy_slice(lm_tensor *y, const lm_tensor *x, const lm_slice *slice);

/* Of a spatial operator's "channel_axis". */
lamina_status lm_channel_axis_of(const lm_node *node, int *axis);

/* Keys' interpolation kernel, whose slope at a distance of 1 is `a`. */
static inline double lm_cubic_weight(double distance, double a) {
    if (distance <= 1)
        return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
    return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

/* ---- Families ---- */

extern const lm_op_family lm_argmax_pool_ops, lm_attention_ops, lm_control_ops, lm_conv_ops, lm_detection_ops,
    lm_einsum_ops, lm_elementwise_ops, lm_fourier_ops, lm_generate_ops, lm_indexing_ops, lm_layout_ops, lm_matrix_ops,
    lm_normalize_ops, lm_packed_ops, lm_pad_ops, lm_padded_suppression_ops, lm_pool_ops, lm_qlinear_ops,
    lm_quantize_ops, lm_rearrange_ops, lm_recurrent_ops, lm_reduce_ops, lm_region_ops, lm_resize_ops, lm_sample_ops,
    lm_select_ops, lm_sequence_ops, lm_sequence_lstm_ops, lm_shape_ops, lm_slice_ops, lm_space_to_batch_ops,
    lm_strided_slice_ops;
