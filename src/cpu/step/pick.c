/* Pickings. The innermost axes become one list of runs of bytes, which serves for every index of the outer ones. */
#include <string.h>

#include "cpu/nest.h"
#include "cpu/planner.h"
#include "graph/layout/picking.h"

#define FILL INT64_MIN

enum { FEW_RUNS = 4 };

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
    int64_t repeated_bytes; /* of a line of many runs and no gaps, which is copied whole where it repeats; or 0 */
    const char *fill;       /* as long as any run that may need it */
} pick_step;

static void run_pick(const void *work, const lm_step_run *run) {
    const pick_step *step = work;
    const byte_run *runs = step->line.runs, *end = runs + step->line.count;
    const char *fill = step->fill, *last_from = NULL, *last_to = NULL;
    for (lm_range lines = lm_share(run, step->lines, 1); lines.first < lines.end; lines.first++) {
        char *to = lm_view_data(run, &step->output);
        const char *from = lm_view_data(run, &step->input);
        int64_t rest = lines.first;
        for (const outer_axis *axis = step->outer; axis < step->outer + step->outer_count; rest /= axis++->extent) {
            const int64_t index = rest % axis->extent;
            to += index * axis->stride;
            from = from && axis->offset[index] != FILL ? from + axis->offset[index] : NULL;
        }
        const bool repeats = step->repeated_bytes && from && from == last_from;
        if (repeats)
            memcpy(to, last_to, (size_t)step->repeated_bytes);
        last_from = from;
        last_to = to;
        for (const byte_run *piece = runs; piece < end && !repeats; piece++)
            lm_copy_run(to + piece->to, from && piece->from != FILL ? from + piece->from : fill, piece->bytes);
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

static lamina_status lay_out(lm_arena *arena, const lm_picking *pick, const lm_order *order, int64_t size,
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
    int64_t longest = 0, total = 0;
    bool has_gaps = false;
    for (int i = 0; i < step->line.count; total += step->line.runs[i++].bytes) {
        longest = lm_max(longest, step->line.runs[i].bytes);
        has_gaps |= step->line.runs[i].to != total;
    }
    step->repeated_bytes = step->line.count > FEW_RUNS && !has_gaps ? total : 0;
    char *fill;
    LM_NEW(arena, fill, longest);
    for (int64_t at = 0; at < longest; at += size)
        memcpy(fill + at, pick->fill, (size_t)size);
    step->fill = fill;
    return LAMINA_OK;
}

lamina_status lm_plan_pick(lm_planner *planner, const lm_node *node, bool *planned) {
    const lm_tensor *input = lm_input(node, 0), *output = node->output[0];
    lm_picking pick;
    LM_TRY(lm_picking_of(node, &planner->scratch, &pick, planned));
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
