/* Operators whose output picks input indices axis by axis: nearest Resize, Pad, Tile and Gather by constants. The
 * innermost axes become one list of runs of bytes, which serves for every index of the outer ones. */
#include <string.h>

#include "cpu/planner.h"

#define FILL INT64_MIN

enum { FEW_RUNS = 4 };

/* Output index i on an axis is input index source[axis][i], the fill for -1, or i where there is no list. */
typedef struct picking {
    lamina_shape shape; /* the output's, in the input's axes */
    int64_t *source[LAMINA_MAX_RANK];
    void *fill; /* one stored value */
} picking;

typedef struct byte_run {
    int64_t to, from, bytes;
} byte_run;

typedef struct run_list {
    byte_run *runs;
    int count;
} run_list;

typedef struct outer_axis {
    int64_t extent, stride;
    int64_t *offset; /* in the input */
} outer_axis;

typedef struct pick_step {
    lm_view input, output;
    outer_axis outer[LAMINA_MAX_RANK]; /* innermost first */
    int outer_count;
    int64_t lines;
    run_list line;
    const char *fill; /* as long as any run that may need it */
} pick_step;

static inline void copy_ends(char *to, const char *from, int64_t bytes, size_t piece) {
    memcpy(to, from, piece);
    memcpy(to + bytes - piece, from + bytes - piece, piece);
}

static inline void copy_run(char *to, const char *from, int64_t bytes) {
    if (bytes > 256) {
        memcpy(to, from, (size_t)bytes);
    } else if (bytes >= 32) {
        for (int64_t at = 0; at < bytes - 32; at += 32)
            memcpy(to + at, from + at, 32);
        memcpy(to + bytes - 32, from + bytes - 32, 32);
    } else if (bytes >= 16) {
        copy_ends(to, from, bytes, 16);
    } else if (bytes >= 8) {
        copy_ends(to, from, bytes, 8);
    } else if (bytes >= 4) {
        copy_ends(to, from, bytes, 4);
    } else if (bytes >= 2) {
        copy_ends(to, from, bytes, 2);
    } else {
        *to = *from;
    }
}

static void run_pick(const void *work, const lm_step_run *run) {
    const pick_step *step = work;
    const byte_run *runs = step->line.runs, *end = runs + step->line.count;
    const char *fill = step->fill;
    for (lm_range lines = lm_share(run, step->lines, 1); lines.first < lines.end; lines.first++) {
        char *to = lm_view_data(run, &step->output);
        const char *from = lm_view_data(run, &step->input);
        int64_t rest = lines.first;
        for (const outer_axis *axis = step->outer; axis < step->outer + step->outer_count; rest /= axis++->extent) {
            const int64_t index = rest % axis->extent;
            to += index * axis->stride;
            from = from && axis->offset[index] != FILL ? from + axis->offset[index] : NULL;
        }
        for (const byte_run *piece = runs; piece < end; piece++)
            copy_run(to + piece->to, from && piece->from != FILL ? from + piece->from : fill, piece->bytes);
    }
}

static lamina_status append(lm_arena *arena, run_list *list, byte_run next) {
    byte_run *last = list->count ? &list->runs[list->count - 1] : NULL;
    if (last && last->to + last->bytes == next.to &&
        next.from == (last->from == FILL ? FILL : last->from + last->bytes))
        last->bytes += next.bytes;
    else
        LM_PUSH(arena, list->runs, list->count, next);
    return LAMINA_OK;
}

static lamina_status take_into_line(lm_arena *arena, const outer_axis *axis, run_list *line) {
    const run_list inner = *line;
    *line = (run_list){0};
    for (int64_t i = 0; i < axis->extent; i++)
        for (const byte_run *piece = inner.runs; piece < inner.runs + inner.count; piece++) {
            const int64_t from = piece->from == FILL || axis->offset[i] == FILL ? FILL : piece->from + axis->offset[i];
            LM_TRY(append(arena, line, (byte_run){piece->to + i * axis->stride, from, piece->bytes}));
        }
    return LAMINA_OK;
}

static lamina_status lay_out(lm_arena *arena, const picking *pick, const lm_order *order, int64_t size,
                             pick_step *step) {
    LM_TRY(append(arena, &step->line, (byte_run){0, 0, size}));
    step->lines = 1;
    for (int i = pick->shape.rank - 1, taken = 0; i >= 0; i--) {
        const int a = order->axis[i];
        outer_axis axis = {.extent = pick->shape.dim[a], .stride = step->output.stride[a]};
        LM_NEW(arena, axis.offset, axis.extent);
        for (int64_t j = 0; j < axis.extent; j++) {
            const int64_t index = pick->source[a] ? pick->source[a][j] : j;
            axis.offset[j] = index < 0 ? FILL : index * step->input.stride[a];
        }
        const bool has_work_for_threads = taken && step->line.runs[0].bytes > 1024;
        if (!step->outer_count && taken < 2 && step->line.count <= FEW_RUNS && !has_work_for_threads) {
            LM_TRY(take_into_line(arena, &axis, &step->line));
            taken += axis.extent > 1;
        } else {
            step->outer[step->outer_count++] = axis;
            step->lines *= axis.extent;
        }
    }
    int64_t longest = 0;
    for (int i = 0; i < step->line.count; i++)
        longest = lm_max(longest, step->line.runs[i].bytes);
    char *fill;
    LM_NEW(arena, fill, longest);
    for (int64_t at = 0; at < longest; at += size)
        memcpy(fill + at, pick->fill, (size_t)size);
    step->fill = fill;
    return LAMINA_OK;
}

/* Each of these leaves `*found` false if the node is not of its kind after all. */

static lamina_status pick_nearest(const lm_node *node, lm_arena *arena, picking *pick, bool *found) {
    if (strcmp(lm_attr_string(node, "mode", "nearest"), "nearest") != 0)
        return LAMINA_OK;
    for (int axis = 0; axis < pick->shape.rank; axis++) {
        lm_resize_axis resize;
        const lamina_status status = lm_resize_axis_of(node, axis, arena, &resize);
        if (status != LAMINA_OK)
            return status == LAMINA_ERROR_UNSUPPORTED ? LAMINA_OK : status;
        pick->source[axis] = resize.index;
    }
    *found = true;
    return LAMINA_OK;
}

static lamina_status pick_padded(const lm_node *node, lm_arena *arena, picking *pick, bool *found) {
    *found = !lm_input(node, 2) || node->input[2]->data;
    return *found ? lm_pad_sources(node, arena, pick->source, pick->fill) : LAMINA_OK;
}

static lamina_status pick_tiled(const lm_node *node, lm_arena *arena, picking *pick, bool *found) {
    for (int axis = 0; axis < pick->shape.rank; axis++) {
        LM_NEW(arena, pick->source[axis], pick->shape.dim[axis]);
        for (int64_t i = 0; i < pick->shape.dim[axis]; i++)
            pick->source[axis][i] = i % node->input[0]->shape.dim[axis];
    }
    *found = true;
    return LAMINA_OK;
}

/* An index out of range is left for the reference to report. */
static lamina_status pick_gathered(const lm_node *node, lm_arena *arena, picking *pick, bool *found) {
    const lm_tensor *indices = node->input[1];
    int axis;
    pick->shape = node->input[0]->shape;
    LM_TRY(lm_resolve_axis(lm_attr_int(node, "axis", 0), pick->shape.rank, &axis));
    const int64_t extent = pick->shape.dim[axis], count = pick->shape.dim[axis] = lm_tensor_count(indices);
    LM_NEW(arena, pick->source[axis], count);
    *found = indices->data != NULL;
    for (int64_t i = 0; i < count && *found; i++) {
        const int64_t index = lm_tensor_int(indices, i);
        *found = index >= -extent && index < extent;
        pick->source[axis][i] = index < 0 ? index + extent : index;
    }
    return LAMINA_OK;
}

lamina_status lm_plan_pick(lm_planner *planner, const lm_node *node, bool *planned) {
    lamina_status (*const describe)(const lm_node *, lm_arena *, picking *, bool *) =
        node->op == LM_OP_RESIZE   ? pick_nearest
        : node->op == LM_OP_PAD    ? pick_padded
        : node->op == LM_OP_TILE   ? pick_tiled
        : node->op == LM_OP_GATHER ? pick_gathered
                                   : NULL;
    if (!describe)
        return LAMINA_OK;
    const lm_tensor *input = node->input[0], *output = node->output[0];
    picking pick = {.shape = output->shape};
    LM_ALLOCATED(pick.fill = lm_arena_alloc(&planner->scratch, 1, sizeof(int64_t)));
    if (lm_tensor_same_encoding(input, output) && input->quant.count <= 1 && !lm_has_clamp(node) &&
        lm_tensor_count(input))
        LM_TRY(describe(node, &planner->scratch, &pick, planned));
    if (!*planned)
        return LAMINA_OK;
    pick_step *step;
    LM_NEW(planner->arena, step, 1);
    LM_TRY(lm_plan_read(planner, input, LM_ANY_LAYOUT, &step->input));
    const bool follows = lm_shape_equal(&pick.shape, &output->shape);
    const lm_order order = follows ? lm_order_of(input, &step->input) : lm_order_with_inner(input, -1);
    LM_TRY(lm_plan_write(planner, output, follows ? &order : NULL, &step->output));
    lm_view_reshape(&output->shape, &step->output, &pick.shape, &step->output);
    LM_TRY(lay_out(planner->arena, &pick, &order, (int64_t)lamina_type_size(input->type), step));
    return lm_plan_add(planner, (lm_step){run_pick, step, 0, (int64_t)lm_tensor_bytes(output) / 8, "pick", NULL});
}
