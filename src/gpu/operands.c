/* Tensors as a kernel's text sees them. */
#include <inttypes.h>
#include <string.h>

#include "gpu/planner.h"

lm_space lm_space_of(const lamina_shape *shape, const lm_order *order, int inner) {
    lm_space space = {.shape = *shape, .inner = inner};
    for (int i = 0; i < shape->rank; i++)
        if ((order ? order->axis[i] : i) != inner)
            space.outer[space.outer_count++] = order ? order->axis[i] : i;
    return space;
}

int64_t lm_space_rows(const lm_space *space) {
    int64_t rows = 1;
    for (int i = 0; i < space->outer_count; i++)
        rows *= space->shape.dim[space->outer[i]];
    return rows;
}

lm_order lm_placed_order(const lm_placed *placed) {
    return lm_order_of(&(lm_tensor){.shape = placed->shape}, &placed->view);
}

int lm_placed_inner(const lm_placed *placed) {
    const lm_order order = lm_placed_order(placed);
    return lm_order_inner(&(lm_tensor){.shape = placed->shape}, &order);
}

int64_t lm_placed_stride(const lm_placed *placed, int axis) {
    const bool moves = axis >= 0 && placed->shape.dim[axis] > 1;
    return moves ? placed->view.stride[axis] / (int64_t)lamina_type_size(placed->type) : 0;
}

static int64_t first_element(const lm_placed *placed) {
    return placed->view.offset / (int64_t)lamina_type_size(placed->type);
}

int lm_placed_alignment(const lm_placed *placed, int axis) {
    int64_t steps = first_element(placed);
    for (int other = 0; other < placed->shape.rank; other++)
        steps |= other == axis ? 0 : lm_placed_stride(placed, other);
    return lm_placed_stride(placed, axis) == 1 ? lm_widest_vector(steps) : 1;
}

lamina_status lm_gpu_read(lm_gpu_planner *planner, const lm_tensor *tensor, lm_placed *placed) {
    lm_tensor real = *tensor;
    if (tensor->data && tensor->type != LAMINA_FLOAT32) {
        real.type = LAMINA_FLOAT32;
        LM_TRY(lm_tensor_alloc(&real, &planner->scratch));
        lm_tensor_to_reals(tensor, real.data);
    }
    *placed = (lm_placed){.type = real.type, .shape = real.shape};
    LM_TRY(lm_layout_peek(&planner->layout, &real, &placed->view));
    real.type = lm_gpu_stored_type(planner, placed);
    return lm_layout_read(&planner->layout, &real, &placed->view);
}

lamina_status lm_gpu_read_broadcast(lm_gpu_planner *planner, const lm_tensor *tensor, const lamina_shape *shape,
                                    lm_placed *placed) {
    LM_TRY(lm_gpu_read(planner, tensor, placed));
    placed->view = lm_view_broadcast(&tensor->shape, &placed->view, shape);
    placed->shape = *shape;
    return LAMINA_OK;
}

lamina_status lm_gpu_write(lm_gpu_planner *planner, const lm_tensor *tensor, const lm_order *order, lm_placed *placed) {
    lm_layout *layout = &planner->layout;
    *placed = (lm_placed){.type = tensor->type, .shape = tensor->shape};
    LM_TRY(lm_layout_write(layout, tensor, layout->uses.is_output[tensor->id] ? NULL : order, &placed->view));
    layout->record.bytes_written =
        lm_tensor_count(tensor) * (int64_t)lamina_type_size(lm_gpu_stored_type(planner, placed));
    return LAMINA_OK;
}

lamina_type lm_gpu_stored_type(const lm_gpu_planner *planner, const lm_placed *placed) {
    const bool is_in_arena = planner->layout.buffers[placed->view.buffer].bytes;
    return is_in_arena && planner->segment->gpu->uses_halves ? LAMINA_FLOAT16 : placed->type;
}

void lm_gpu_define(lm_gpu_planner *planner, const char *name, int64_t value) {
    lm_gpu_print(planner, "#define %s (%" PRId64 ")\n", name, value);
}

/* Bits are exact, serve for infinities, and do not depend on the locale. */
void lm_gpu_define_real(lm_gpu_planner *planner, const char *name, float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    lm_gpu_print(planner, "#define %s FROM_BITS(0x%08" PRIx32 "u)\n", name, bits);
}

static int64_t stride_in(const lm_space *space, const lm_placed *placed, int axis) {
    return axis < 0 || space->still >> axis & 1U ? 0 : lm_placed_stride(placed, axis);
}

/* Axes that follow on in memory are merged, so a packed tensor costs one multiplication. */
void lm_gpu_define_rows(lm_gpu_planner *planner, const char *name, const char *suffix, const lm_placed *placed,
                        const lm_space *space) {
    const int64_t rows = lm_space_rows(space);
    lm_gpu_print(planner, "#define %s_%s(m) (0", name, suffix);
    int next = space->outer_count - 1;
    for (int64_t below = 1; below < rows;) {
        int64_t extent = 1, stride = 0;
        for (; next >= 0; next--) {
            const int axis = space->outer[next];
            if (extent == 1)
                stride = stride_in(space, placed, axis);
            else if (space->shape.dim[axis] > 1 && stride_in(space, placed, axis) != stride * extent)
                break;
            extent *= space->shape.dim[axis];
        }
        if (stride && below * extent == rows)
            lm_gpu_print(planner, " + OVER(m, %" PRId64 ") * %" PRId64, below, stride);
        else if (stride)
            lm_gpu_print(planner, " + PLACE(m, %" PRId64 ", %" PRId64 ") * %" PRId64, below, extent, stride);
        below *= extent;
    }
    lm_gpu_print(planner, ")\n");
}

static lamina_status add_operand(lm_gpu_planner *planner, const char *name, const lm_placed *placed) {
    lm_operand operand = {name, placed->view.buffer, lm_gpu_stored_type(planner, placed), first_element(placed),
                          first_element(placed) + 1};
    for (int axis = 0; axis < placed->shape.rank; axis++)
        operand.end += lm_max(lm_placed_stride(placed, axis), 0) * (placed->shape.dim[axis] - 1);
    const bool is_half = operand.stored == LAMINA_FLOAT16, is_output = strcmp(name, "output") == 0;
    if (is_output)
        lm_gpu_print(planner,
                     "#define write_output(n, from, at) STORE(GLOBAL, %s, n, output + output_at + (at), from)\n",
                     is_half ? "halves, narrow" : "floats, AS_IS");
    else if (operand.stored != LAMINA_INT32)
        lm_gpu_print(planner, "#define read_%s(n, to, at) LOAD(GLOBAL, %s, n, to, %s + %s_at + (at))\n", name,
                     is_half ? "halves, widen" : "floats, AS_IS", name, name);
    LM_PUSH(planner->layout.graph->arena, planner->step.operands, planner->step.operand_count, operand);
    return LAMINA_OK;
}

lamina_status lm_gpu_operand(lm_gpu_planner *planner, const char *name, const lm_placed *placed,
                             const lm_space *space) {
    const int64_t step = stride_in(space, placed, space->inner);
    lm_gpu_define_rows(planner, name, "ROW", placed, space);
    lm_gpu_print(planner, "#define %s_STEP (%" PRId64 ")\n#define %s_ALIGNMENT %d\n", name, step, name,
                 step ? lm_placed_alignment(placed, space->inner) : 1);
    return add_operand(planner, name, placed);
}

lamina_status lm_gpu_table(lm_gpu_planner *planner, const char *name, lamina_type type, void *data, int64_t count) {
    const int64_t size = (int64_t)lamina_type_size(type);
    lm_placed table = {type, LM_SHAPE(count), {.stride = {size}}};
    LM_TRY(lm_layout_buffer(&planner->layout, 0, data, &table.view.buffer));
    planner->layout.record.weight_bytes += count * size;
    planner->layout.record.bytes_read += count * size;
    return add_operand(planner, name, &table);
}
