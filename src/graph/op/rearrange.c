/* Operators that repeat or regroup elements. */
#include "graph/op/window.h"

static lamina_status infer_tile(lm_node *node) {
    lamina_shape *shape = &node->output[0]->shape;
    lm_int_list repeats;
    *shape = node->input[0]->shape;
    LM_TRY(lm_require_count(node->input[1], shape->rank));
    LM_TRY(lm_int_list_of(node->input[1], LAMINA_MAX_RANK, &repeats));
    for (int axis = 0; axis < shape->rank; axis++) {
        LM_REQUIRE(repeats.value[axis] >= 0, "a count of repeats is negative");
        shape->dim[axis] = lm_saturating_mul(shape->dim[axis], repeats.value[axis]);
    }
    return LAMINA_OK;
}

static lamina_status tile(const lm_node *node, const lm_evaluator *evaluator) {
    (void)evaluator;
    const lm_tensor *x = node->input[0];
    lm_tensor *y = node->output[0];
    int tiled = x->shape.rank; /* the axes up to the last that repeats */
    while (tiled > 0 && x->shape.dim[tiled - 1] == y->shape.dim[tiled - 1])
        tiled--;
    const int outer = (int)lm_max(tiled - 1, 0);
    const int64_t run = lm_shape_product(&x->shape, outer, x->shape.rank);
    const int64_t row = lm_shape_product(&y->shape, outer, y->shape.rank);
    int64_t stride[LAMINA_MAX_RANK], index[LAMINA_MAX_RANK] = {0}, written = 0;
    lm_shape_strides(&x->shape, stride);
    do {
        int64_t source = 0;
        for (int axis = 0; axis < outer; axis++)
            source += index[axis] % x->shape.dim[axis] * stride[axis];
        for (const int64_t end = written + row; written < end; written += run)
            lm_copy_elements(y, written, x, source, run);
    } while (lm_next_index(y->shape.dim, outer, index));
    return LAMINA_OK;
}

static lamina_status infer_reverse(lm_node *node) {
    const int64_t time = lm_attr_int(node, "time_axis", 0), batch = lm_attr_int(node, "batch_axis", 1);
    LM_REQUIRE((time == 0 && batch == 1) || (time == 1 && batch == 0), "time and batch must be the first two axes");
    LM_TRY(lm_require_rank(node->input[0], 2, LAMINA_MAX_RANK));
    LM_TRY(lm_require_count(node->input[1], node->input[0]->shape.dim[batch]));
    return lm_infer_same_shape(node);
}

static lamina_status reverse_sequences(const lm_node *node, const lm_evaluator *evaluator) {
    (void)evaluator;
    const lamina_shape *shape = &node->input[0]->shape;
    const int64_t time = lm_attr_int(node, "time_axis", 0), run = lm_shape_product(shape, 2, shape->rank);
    const int64_t stride[] = {shape->dim[1] * run, run};
    int64_t index[2] = {0};
    do {
        const int64_t length = lm_tensor_int(node->input[1], index[!time]), at = lm_offset(index, stride, 2);
        LM_REQUIRE(length >= 0 && length <= shape->dim[time], "a sequence length of %" PRId64 " is out of range",
                   length);
        const int64_t shift = index[time] < length ? length - 1 - 2 * index[time] : 0;
        lm_copy_elements(node->output[0], at, node->input[0], at + shift * stride[time], run);
    } while (lm_next_index(shape->dim, 2, index));
    return LAMINA_OK;
}

/* A deep image and its wide twin are the same six axes in two orders. */
enum { ITEM, CHANNEL, ROW, COLUMN, BLOCK_ROW, BLOCK_COLUMN, BLOCK_AXES };

typedef struct block_layout {
    int64_t extent[BLOCK_AXES];
    const int *from, *to;
    lamina_shape result;
} block_layout;

static lamina_status block_layout_of(const lm_node *node, block_layout *layout) {
    static const int wide[2][BLOCK_AXES] = {{ITEM, CHANNEL, ROW, BLOCK_ROW, COLUMN, BLOCK_COLUMN},
                                            {ITEM, ROW, BLOCK_ROW, COLUMN, BLOCK_COLUMN, CHANNEL}};
    static const int deep[2][2][BLOCK_AXES] = {
        {{ITEM, BLOCK_ROW, BLOCK_COLUMN, CHANNEL, ROW, COLUMN}, {ITEM, CHANNEL, BLOCK_ROW, BLOCK_COLUMN, ROW, COLUMN}},
        {{ITEM, ROW, COLUMN, BLOCK_ROW, BLOCK_COLUMN, CHANNEL}, {ITEM, ROW, COLUMN, CHANNEL, BLOCK_ROW, BLOCK_COLUMN}}};
    int mode;
    LM_TRY(lm_choice_of(node, "mode", (const char *const[]){"DCR", "CRD", NULL}, &mode));
    LM_TRY(lm_require_rank(node->input[0], 4, 4));
    const int64_t *dim = node->input[0]->shape.dim, block = lm_attr_int(node, "blocksize", 0);
    LM_REQUIRE(block > 0 && block <= INT16_MAX, "a block size of %" PRId64 " is out of range", block);
    int channel;
    LM_TRY(lm_channel_axis_of(node, &channel));
    const bool last = channel != 1, widens = node->op == LM_OP_DEPTH_TO_SPACE;
    const int row = last ? 1 : 2;
    const int64_t depth_divisor = widens ? block * block : 1, side_divisor = widens ? 1 : block;
    LM_REQUIRE(dim[channel] % depth_divisor == 0 && dim[row] % side_divisor == 0 && dim[row + 1] % side_divisor == 0,
               "shape %s does not divide into blocks of %" PRId64, lm_shape_format(&node->input[0]->shape).text, block);
    *layout = (block_layout){
        {dim[0], dim[channel] / depth_divisor, dim[row] / side_divisor, dim[row + 1] / side_divisor, block, block},
        .from = widens ? deep[last][mode] : wide[last],
        .to = widens ? wide[last] : deep[last][mode],
        .result = node->input[0]->shape,
    };
    layout->result.dim[channel] = lm_saturating_mul(layout->extent[CHANNEL], side_divisor * side_divisor);
    layout->result.dim[row] = layout->extent[ROW] * (widens ? block : 1);
    layout->result.dim[row + 1] = layout->extent[COLUMN] * (widens ? block : 1);
    return LAMINA_OK;
}

static lamina_status infer_blocks(lm_node *node) {
    block_layout layout;
    LM_TRY(block_layout_of(node, &layout));
    node->output[0]->shape = layout.result;
    return LAMINA_OK;
}

lamina_status lm_blocks_of(const lm_node *node, lamina_shape *split, int perm[LAMINA_MAX_RANK]) {
    block_layout layout;
    LM_TRY(block_layout_of(node, &layout));
    int place[BLOCK_AXES];
    split->rank = BLOCK_AXES;
    for (int i = 0; i < BLOCK_AXES; i++) {
        split->dim[i] = layout.extent[layout.from[i]];
        place[layout.from[i]] = i;
    }
    for (int i = 0; i < BLOCK_AXES; i++)
        perm[i] = place[layout.to[i]];
    return LAMINA_OK;
}

static lamina_status move_blocks(const lm_node *node, const lm_evaluator *evaluator) {
    (void)evaluator;
    lamina_shape split, box = {.rank = BLOCK_AXES};
    int perm[LAMINA_MAX_RANK];
    int64_t source_stride[LAMINA_MAX_RANK], stride[BLOCK_AXES];
    LM_TRY(lm_blocks_of(node, &split, perm));
    lm_shape_strides(&split, source_stride);
    for (int i = 0; i < BLOCK_AXES; i++) {
        box.dim[i] = split.dim[perm[i]];
        stride[i] = source_stride[perm[i]];
    }
    lm_copy_box(node->output[0], node->input[0], 0, &box, stride);
    return LAMINA_OK;
}

/* The geometry of Col2Im is that of the convolution which would read these columns from the image. */
static lamina_status folding_of(const lm_node *node, lm_window *window) {
    lm_tensor image = {.name = "image"}, kernel = {.name = "block"};
    LM_TRY(lm_require_rank(node->input[0], 3, 3));
    LM_TRY(lm_shape_from_tensor(node->input[1], &image.shape));
    LM_TRY(lm_shape_from_tensor(node->input[2], &kernel.shape));
    for (int i = 0; i < 4; i++)
        LM_TRY(lm_insert_axis(i < 2 ? &image.shape : &kernel.shape, 0, 1));
    LM_TRY(lm_shape_check(&image.shape));
    LM_TRY(lm_shape_check(&kernel.shape));
    lm_node reader = *node;
    reader.input = (lm_tensor *[]){&image, &kernel};
    reader.input_count = 2;
    LM_TRY(lm_window_of(&reader, window));
    const int64_t *dim = node->input[0]->shape.dim, taps = lm_window_volume(window, window->kernel);
    LM_REQUIRE(dim[1] % taps == 0 && dim[2] == lm_window_volume(window, window->out),
               "columns of shape %s do not fit the image", lm_shape_format(&node->input[0]->shape).text);
    window->batch = dim[0];
    window->in_channels = dim[1] / taps;
    return LAMINA_OK;
}

static lamina_status infer_fold(lm_node *node) {
    lm_window window;
    LM_TRY(lm_require_reals(node->input[0]));
    LM_TRY(folding_of(node, &window));
    node->output[0]->shape = (lamina_shape){window.rank + 2, {window.batch, window.in_channels}};
    memcpy(node->output[0]->shape.dim + 2, window.in, sizeof window.in);
    return LAMINA_OK;
}

static lamina_status fold(const lm_node *node, const lm_evaluator *evaluator) {
    (void)evaluator;
    lm_window w;
    LM_TRY(folding_of(node, &w));
    const int64_t per_channel = lm_window_volume(&w, w.kernel) * node->input[0]->shape.dim[2];
    const float *columns = node->input[0]->data;
    float *image = memset(node->output[0]->data, 0, lm_tensor_bytes(node->output[0]));
    int64_t tap[LM_MAX_SPATIAL] = {0}, place[LM_MAX_SPATIAL] = {0};
    for (int64_t n = 0, count = lm_tensor_count(node->input[0]); n < count; n++) {
        int64_t at = n / per_channel;
        for (int i = 0; i < w.rank && at >= 0; i++) {
            const int64_t index = place[i] * w.stride[i] + tap[i] * w.dilation[i] - w.pad_begin[i];
            at = index >= 0 && index < w.in[i] ? at * w.in[i] + index : -1;
        }
        if (at >= 0)
            image[at] += columns[n];
        if (!lm_next_index(w.out, w.rank, place))
            lm_next_index(w.kernel, w.rank, tap);
    }
    return LAMINA_OK;
}

static const lm_op_entry entries[] = {
    {LM_OP_COL2IM, .row = {"Col2Im", LM_OP_REAL, 3, 3, 1 << 1 | 1 << 2, infer_fold, fold}},
    {LM_OP_REVERSE_SEQUENCE, .row = {"ReverseSequence", LM_OP_MOVES, 2, 2, 0, infer_reverse, reverse_sequences}},
    {LM_OP_TILE, .row = {"Tile", LM_OP_MOVES, 2, 2, 1 << 1, infer_tile, tile}},
    {LM_OP_DEPTH_TO_SPACE, .row = {"DepthToSpace", LM_OP_MOVES, 1, 1, 0, infer_blocks, move_blocks}},
    {LM_OP_SPACE_TO_DEPTH, .row = {"SpaceToDepth", LM_OP_MOVES, 1, 1, 0, infer_blocks, move_blocks}},
};

const lm_op_family lm_rearrange_ops = LM_FAMILY(entries);
