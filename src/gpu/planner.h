/* What a step's builder may ask of the plan being made. It describes its operands and its layer as text, and ends with
 * lm_gpu_add_step. Kernels take any strides, so nothing is ever re-laid out for them. */
#pragma once

#include "gpu/segment.h"

typedef struct lm_gpu_planner {
    lm_layout layout; /* first, so that lm_gpu_copy can find the rest */
    lm_gpu_segment *segment;
    lm_arena scratch; /* holds constants until they are uploaded */
    lm_gpu_step step; /* being built */
    FILE *text;
    char *written;
    size_t written_bytes;
} lm_gpu_planner;

/* Elements where they lie. All zero is none. */
typedef struct lm_placed {
    lamina_type type;
    lamina_shape shape;
    lm_view view;
} lm_placed;

/* A kernel's results as rows: `m` counts through the outer axes, the last fastest, and `c` along the inner one. */
typedef struct lm_space {
    lamina_shape shape;
    int outer[LAMINA_MAX_RANK], outer_count;
    int inner;      /* or -1 */
    unsigned still; /* axes, a bit each, along which an operand is not to move */
} lm_space;

/* With the other axes in `order`, or in their own for NULL. */
lm_space lm_space_of(const lamina_shape *shape, const lm_order *order, int inner);
int64_t lm_space_rows(const lm_space *space);
/* Axes from the outermost in memory to the innermost. */
lm_order lm_placed_order(const lm_placed *placed);
/* The innermost of an extent above 1, or -1. */
int lm_placed_inner(const lm_placed *placed);
/* In elements. */
int64_t lm_placed_stride(const lm_placed *placed, int axis);

/* The step reads the tensor. A constant is taken as its real values. */
lamina_status lm_gpu_read(lm_gpu_planner *planner, const lm_tensor *tensor, lm_placed *placed);
lamina_status lm_gpu_read_broadcast(lm_gpu_planner *planner, const lm_tensor *tensor, const lamina_shape *shape,
                                    lm_placed *placed);
/* The step writes the tensor: straight into an output of the graph, or else running along `order`'s innermost axis. */
lamina_status lm_gpu_write(lm_gpu_planner *planner, const lm_tensor *tensor, const lm_order *order, lm_placed *placed);
/* How the device holds it. */
lamina_type lm_gpu_stored_type(const lm_gpu_planner *planner, const lm_placed *placed);

/* ---- The layer's text ---- */

#define lm_gpu_print(planner, ...) fprintf((planner)->text, __VA_ARGS__)
void lm_gpu_define(lm_gpu_planner *planner, const char *name, int64_t value);
void lm_gpu_define_real(lm_gpu_planner *planner, const char *name, float value);
/* Defines name_suffix(m) as the offset of row `m`. */
void lm_gpu_define_rows(lm_gpu_planner *planner, const char *name, const char *suffix, const lm_placed *placed,
                        const lm_space *space);
/* Defines IN_Y, OUT_Y, KERNEL_Y, STRIDE_Y, DILATION_Y, PAD_Y and the input's STEP_Y, and the same for X. */
void lm_gpu_define_window(lm_gpu_planner *planner, const lm_window *window, const lm_placed *input);

/* The widest vector that may be taken along an axis. */
int lm_placed_alignment(const lm_placed *placed, int axis);
/* Gives the kernel an operand to read. `placed` has the rank of `space`. */
lamina_status lm_gpu_operand(lm_gpu_planner *planner, const char *name, const lm_placed *placed, const lm_space *space);
/* The same for a list in the planner's scratch. */
lamina_status lm_gpu_table(lm_gpu_planner *planner, const char *name, lamina_type type, void *data, int64_t count);
/* Gives it "weights": [group][tap][input channel][output channel], the last padded to PADDED_N, times `factor`. */
lamina_status lm_gpu_weights(lm_gpu_planner *planner, const lm_tensor *weights, const lm_window *window, float factor);

/* What happens to a kernel's results: result * scale + shift * shift_factor, the leader's clamp, then the rest of the
 * node's parts. The three tensors have the rank of `space`. */
typedef struct lm_ending {
    const lm_node *node, *leader; /* without a leader, the first part starts from its own inputs */
    lm_space space;
    lm_placed output, scale, shift;
    float shift_factor;
} lm_ending;

/* Writes finish(), and completes the step. */
lamina_status lm_gpu_add_step(lm_gpu_planner *planner, const lm_family *family, const lm_problem *problem,
                              const lm_ending *ending);

/* ---- Builders ---- */

/* One kind of kernel that can lead a fused node. Both take the leader, whose computed tensors are floats. */
typedef struct lm_gpu_builder {
    bool (*takes)(const lm_node *leader);
    /* `ending` has its node and leader. */
    lamina_status (*plan)(lm_gpu_planner *planner, const lm_node *leader, lm_ending *ending);
} lm_gpu_builder;

extern const lm_gpu_builder lm_gpu_window, lm_gpu_product, lm_gpu_lines, lm_gpu_sample;
lamina_status lm_gpu_plan_elementwise(lm_gpu_planner *planner, const lm_node *node);
lm_copier lm_gpu_copy;

/* Whether finish() knows the operator. */
bool lm_gpu_has_formula(const lm_node *node);

/* A convolution's or pool's window, with rank 1 brought to rank 2. False if it has more, or is too large to index. */
bool lm_gpu_window_of(const lm_node *node, lm_window *window);
/* Writes its output channels last, and sets the ending's space, and its shift if there is a bias. */
lamina_status lm_gpu_end_window(lm_gpu_planner *planner, const lm_window *window, lm_ending *ending);
