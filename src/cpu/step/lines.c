/* Softmax, layer normalisation, ArgMax and reductions. Blocks of lines are brought into scratch as floats, unless they
 * can be used where they lie. Short lines go side by side, so that vectors are full. */
#include <math.h>
#include <string.h>

#include "cpu/step/span.h"

enum { TILE = 2048, BYTE_PIECE = 256, LONGEST_COLUMN = 1 << 14, LONGEST_LINE = 1 << 22 };

/* The input or the output. */
typedef struct side {
    lm_encoding encoding;
    int64_t size, length, stride; /* of a line's elements */
} side;

typedef struct lines_step {
    lm_line_function function;
    lm_nest nest;
    lm_view views[2];
    side in, out;
    bool as_rows;
    int64_t block; /* lines */
} lines_step;

/* A block of lines in memory, as the tile that holds it in scratch sees it. */
typedef struct block {
    lm_plane memory;
    int64_t rows, columns, pitch;
} block;

static block block_of(const lines_step *step, const side *which, lm_plane lines, int64_t count) {
    if (step->as_rows)
        return (block){{lines.data, lines.row, which->stride}, count, which->length, which->length};
    return (block){{lines.data, which->stride, lines.row}, which->length, count, lm_round_up(count, LM_LINE_GROUP)};
}

static bool gives_places(const lines_step *step) {
    return step->function.op == LM_LINE_EXTREME_PLACE;
}

static bool is_in_place(const lines_step *step, const side *which, const block *b) {
    return step->as_rows && which->encoding.storage == LM_STORE_REAL && (b->memory.column == 4 || b->columns == 1) &&
           (which == &step->in || !gives_places(step));
}

/* Whether a conversion can take the block where it lies. */
static bool has_byte_rows(const block *b) {
    return b->memory.column == 1 && b->columns == b->pitch &&
           (b->columns >= LM_LINE_GROUP || b->memory.row == b->columns);
}

static void load(const side *in, const lm_kernels *kernels, const block *b, char *tile, char *spare) {
    if (in->size == 1 && has_byte_rows(b)) {
        kernels->convert(&lm_reals, (lm_rows){tile, 4 * b->pitch}, &in->encoding,
                         (lm_rows){b->memory.data, b->memory.row}, b->rows, b->columns);
        return;
    }
    char *stored = in->size == 1 ? spare : tile;
    if (b->columns < b->pitch)
        memset(stored, 0, (size_t)(b->rows * b->pitch * in->size));
    lm_move_plane(kernels, (lm_plane){stored, b->pitch * in->size, in->size}, b->memory, b->rows, b->columns, in->size);
    if (in->size == 1)
        kernels->convert(&lm_reals, (lm_rows){tile, 0}, &in->encoding, (lm_rows){stored, 0}, 1, b->rows * b->pitch);
}

static void store(const lines_step *step, const lm_kernels *kernels, const block *b, char *tile, char *spare) {
    const int64_t count = b->rows * b->pitch, size = step->out.size;
    char *stored = spare;
    if (gives_places(step)) {
        for (int64_t i = 0; i < count && size == 8; i++)
            ((int64_t *)stored)[i] = (int64_t)((const float *)tile)[i];
        for (int64_t i = 0; i < count && size == 4; i++)
            ((int32_t *)stored)[i] = (int32_t)((const float *)tile)[i];
    } else if (size == 1 && has_byte_rows(b)) {
        kernels->convert(&step->out.encoding, (lm_rows){b->memory.data, b->memory.row}, &lm_reals,
                         (lm_rows){tile, 4 * b->pitch}, b->rows, b->columns);
        return;
    } else if (size == 1) {
        kernels->convert(&step->out.encoding, (lm_rows){stored, 0}, &lm_reals, (lm_rows){tile, 0}, 1, count);
    } else {
        stored = tile;
    }
    lm_move_plane(kernels, b->memory, (lm_plane){stored, b->pitch * size, size}, b->rows, b->columns, size);
}

static int64_t tile_bytes(const lines_step *step) {
    return lm_round_up(4 * step->block * step->in.length, LM_CACHE_LINE);
}

static void run_block(const void *work, const lm_step_run *run, lm_plane *planes, int64_t count) {
    const lines_step *step = work;
    const block in = block_of(step, &step->in, planes[0], count), out = block_of(step, &step->out, planes[1], count);
    lm_rows given = {run->scratch, 4 * in.pitch}, made = {run->scratch + tile_bytes(step), 4 * out.pitch};
    if (is_in_place(step, &step->in, &in))
        given = (lm_rows){in.memory.data, in.memory.row};
    else
        load(&step->in, run->kernels, &in, given.data, made.data);
    const bool writes_in_place = is_in_place(step, &step->out, &out);
    if (writes_in_place)
        made = (lm_rows){out.memory.data, out.memory.row};
    (step->as_rows ? run->kernels->along_rows : run->kernels->down_columns)(&step->function, made, given, count);
    if (!writes_in_place)
        store(step, run->kernels, &out, made.data, run->scratch);
}

/* Bytes are compared as they are, a piece of each line at a time. */
static void run_byte_places(const void *work, const lm_step_run *run, lm_plane *planes, int64_t count) {
    const lines_step *step = work;
    const uint8_t flip = step->in.encoding.flip ^ (step->function.alpha < 0 ? UINT8_MAX : 0);
    uint8_t best[BYTE_PIECE], peaks[BYTE_PIECE], places[BYTE_PIECE];
    for (int64_t top = 0; top < step->in.length; top += BYTE_PIECE) {
        const int64_t rows = lm_min(BYTE_PIECE, step->in.length - top);
        lm_plane from = {planes[0].data + top * step->in.stride, step->in.stride, planes[0].row};
        if (from.column != 1) {
            const lm_plane tile = {run->scratch, BYTE_PIECE, 1};
            lm_move_plane(run->kernels, tile, from, rows, count, 1);
            from = tile;
        }
        run->kernels->greatest_bytes(flip, top ? peaks : best, places, (lm_rows){from.data, from.row}, rows, count);
        const lm_plane to = planes[1];
        const bool is_wide = step->out.size == 8;
        for (int64_t i = 0; i < count; i++) {
            if (top && peaks[i] <= best[i])
                continue;
            if (top)
                best[i] = peaks[i];
            if (is_wide)
                *(int64_t *)(to.data + i * to.row) = top + places[i];
            else
                *(int32_t *)(to.data + i * to.row) = (int32_t)(top + places[i]);
        }
    }
}

static bool compares_bytes(const lines_step *step) {
    return gives_places(step) && step->in.size == 1 && step->in.encoding.scale > 0;
}

static void run_lines(const void *work, const lm_step_run *run) {
    const lines_step *step = work;
    lm_nest_run_lines(&step->nest, run, step->block, compares_bytes(step) ? run_byte_places : run_block, work);
}

static bool function_of(const lm_node *node, lm_line_function *function) {
    switch (node->op) {
    case LM_OP_SOFTMAX:
    case LM_OP_LOG_SOFTMAX:
        *function = (lm_line_function){node->op == LM_OP_SOFTMAX ? LM_LINE_SOFTMAX : LM_LINE_LOG_SOFTMAX,
                                       .alpha = lm_attr_float(node, "beta", 1)};
        return function->alpha > 0;
    case LM_OP_LAYER_NORMALIZATION:
        *function = (lm_line_function){LM_LINE_NORMALISE, .alpha = lm_attr_float(node, "epsilon", 1e-5f)};
        return !lm_output_of(node, 1) && !lm_output_of(node, 2);
    case LM_OP_ARGMAX:
    case LM_OP_ARGMIN:
        *function = (lm_line_function){LM_LINE_EXTREME_PLACE, .alpha = node->op == LM_OP_ARGMAX ? 1 : -1};
        return !lm_attr_int(node, "select_last_index", 0);
    case LM_OP_GLOBAL_MAX_POOL:
    case LM_OP_REDUCE_MAX:
    case LM_OP_REDUCE_MIN:
        *function = (lm_line_function){LM_LINE_EXTREME, .alpha = node->op == LM_OP_REDUCE_MIN ? -1 : 1};
        return true;
    case LM_OP_GLOBAL_AVERAGE_POOL:
    case LM_OP_REDUCE_MEAN:
    case LM_OP_REDUCE_SUM: *function = (lm_line_function){LM_LINE_SUM, .alpha = 1}; return !node->input[0]->quant.count;
    default: return false;
    }
}

/* Leaves `*values` NULL unless the input is absent or a constant that is one value or one line. */
static lamina_status parameter_of(lm_planner *planner, const lm_node *node, int index, const lm_span *span,
                                  const float **values) {
    const lm_tensor *given = lm_input(node, index);
    const int64_t count = given ? lm_tensor_count(given) : 1;
    if (given) {
        const int outside = given->shape.rank - (span->places.rank - span->first);
        if (!given->data || (count > 1 && (count != span->length || lm_shape_product(&given->shape, 0, outside) > 1)))
            return LAMINA_OK;
    }
    float *line;
    LM_NEW(planner->arena, line, span->length);
    for (int64_t i = 0; given && i < span->length; i++)
        line[i] = lm_tensor_real(given, i % count);
    *values = line;
    return LAMINA_OK;
}

static side side_of(const lm_tensor *tensor, int64_t length) {
    const int64_t size = (int64_t)lamina_type_size(tensor->type);
    return (side){size == 1 ? lm_encoding_of(tensor) : lm_reals, size, length, size};
}

static lamina_status connect(lm_planner *planner, const lm_node *node, const lm_span *span, lines_step *step) {
    const lm_tensor *input = node->input[0], *output = node->output[0];
    const bool keeps_lines = step->function.op >= LM_LINE_SOFTMAX;
    lm_view *from = &step->views[0], *to = &step->views[1];
    step->in = side_of(input, span->length);
    step->out = side_of(output, keeps_lines ? span->length : 1);
    LM_TRY(lm_plan_peek(planner, input, from));
    const bool is_even = lm_span_stride(span, &input->shape, from, &step->in.stride);
    LM_TRY(lm_plan_read(planner, input, is_even ? LM_ANY_LAYOUT : LM_DENSE, from));
    lm_span_stride(span, &input->shape, from, &step->in.stride);
    if (!keeps_lines)
        return lm_span_write(planner, span, output, lm_span_inner(span, from), to);
    /* A normalised line goes on to a product, which wants it along memory. */
    const lm_order order = lm_order_of(input, from);
    const bool follows = span->end - span->first == 1 && step->function.op != LM_LINE_NORMALISE;
    LM_TRY(lm_plan_write(planner, output, follows ? &order : NULL, to));
    lm_span_stride(span, &output->shape, to, &step->out.stride);
    return LAMINA_OK;
}

/* Gives the bytes of scratch that they need. */
static size_t choose_blocks(const lm_tensor *output, lines_step *step) {
    const int64_t length = step->in.length;
    if (compares_bytes(step)) {
        step->block = BYTE_PIECE;
        return (size_t)(BYTE_PIECE * lm_min(length, BYTE_PIECE));
    }
    /* The two ways sum in different orders. Fusing can change a layout, which must not change an integer. */
    const bool lies_as_rows = step->in.stride == step->in.size;
    const bool prefers_rows = lies_as_rows || output->quant.count || step->function.op == LM_LINE_NORMALISE;
    step->as_rows = length > LONGEST_COLUMN || (length >= LM_LINE_GROUP && prefers_rows);
    const bool goes_alone = length > LONGEST_COLUMN || (length > TILE && lies_as_rows);
    step->block = goes_alone ? 1 : lm_round_up(lm_max(TILE / length, 1), LM_LINE_GROUP);
    return 2 * (size_t)tile_bytes(step);
}

lamina_status lm_plan_lines(lm_planner *planner, const lm_node *node, bool *planned) {
    lm_line_function function;
    lm_span span;
    if (!function_of(node, &function) || !lm_span_of(node, &span) || span.length > LONGEST_LINE || lm_has_clamp(node))
        return LAMINA_OK;
    const lm_tensor *input = node->input[0], *output = node->output[0];
    const bool gives_indices = function.op == LM_LINE_EXTREME_PLACE;
    if (!lm_has_kernel_encoding(input) ||
        !(gives_indices ? lamina_type_size(output->type) >= 4 : lm_has_kernel_encoding(output)))
        return LAMINA_OK;
    if (function.op == LM_LINE_NORMALISE) {
        LM_TRY(parameter_of(planner, node, 1, &span, &function.scale));
        LM_TRY(parameter_of(planner, node, 2, &span, &function.bias));
        if (!function.scale || !function.bias)
            return LAMINA_OK;
    }
    function.length = span.length;
    if (function.op == LM_LINE_SUM && node->op != LM_OP_REDUCE_SUM)
        function.alpha = 1 / (float)span.length;
    lines_step *step;
    LM_NEW(planner->arena, step, 1);
    step->function = function;
    LM_TRY(connect(planner, node, &span, step));
    const size_t scratch = choose_blocks(output, step);
    step->nest = lm_nest_make(&span.places, step->views, 2);
    *planned = true;
    return lm_plan_add(
        planner, (lm_step){run_lines, step, scratch, lm_tensor_count(input), "lines", lamina_type_name(input->type)});
}
