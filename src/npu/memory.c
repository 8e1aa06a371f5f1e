/* Which tensors stay on the chip: the shortest-lived first, for as long as there is room. */
#include <stdlib.h>

#include "npu/steps.h"

/* Where memory is scarce, a tensor that waits for more steps than this is not worth its room. */
enum { LONGEST_STAY = 64 };

typedef struct buffers {
    lm_value **items;
    int count;
} buffers;

/* Steps count from 1 in a buffer, so that 0 marks one that has not been seen. */
static lamina_status touch(lm_npu_network *network, buffers *found, lm_value *value, int step) {
    lm_value *buffer = lm_buffer_of(value);
    const bool from_host = !value->writer || value->writer->lead->on_host;
    if (!buffer->first_step) {
        buffer->first_step = step;
        LM_PUSH(network->arena, found->items, found->count, buffer);
    }
    buffer->last_step = step;
    buffer->pinned |= value->pinned;
    if (from_host || value->for_host)
        buffer->plain = buffer->pinned = true;
    return LAMINA_OK;
}

static lamina_status find_buffers(lm_npu_network *network, buffers *found) {
    for (int s = 0; s < network->step_count; s++) {
        const lm_npu_step *step = network->steps[s];
        for (int i = 0; i < step->input_count + step->output_count && !step->lead->on_host; i++)
            LM_TRY(touch(network, found, i < step->input_count ? step->inputs[i] : step->outputs[i - step->input_count],
                         s + 1));
    }
    /* The host may read a view that no step touches. */
    for (int n = 0; n < network->operation_count; n++)
        for (int i = 0; i < network->operations[n].output_count; i++) {
            lm_value *output = network->operations[n].outputs[i];
            if (output->for_host)
                lm_buffer_of(output)->plain = lm_buffer_of(output)->pinned = true;
        }
    return LAMINA_OK;
}

static int by_stay(const void *left, const void *right) {
    const lm_value *a = *(lm_value *const *)left, *b = *(lm_value *const *)right;
    const int longer = (a->last_step - a->first_step) - (b->last_step - b->first_step);
    return longer                           ? longer
           : a->first_step != b->first_step ? a->first_step - b->first_step
                                            : a->tensor->id - b->tensor->id;
}

/* Whether its one reader takes each stripe as it is made, so that the whole never exists. */
static bool is_streamed(const lm_npu_network *network, const lm_value *buffer) {
    const lm_selector *streams = &network->target->npu.memory.streams;
    return buffer->reader_count == 1 && buffer->last_step == buffer->first_step + 1 && !buffer->plain &&
           lm_selects(streams, &network->steps[buffer->first_step - 1]->traits) &&
           lm_selects(streams, &network->steps[buffer->last_step - 1]->traits);
}

static bool take_room(const lm_processor *npu, const lm_value *buffer, double *used) {
    const double bytes = lm_value_bytes(buffer);
    if (bytes > npu->memory.largest_tensor || buffer->last_step - buffer->first_step > LONGEST_STAY)
        return false;
    for (int s = buffer->first_step; s <= buffer->last_step; s++)
        if (used[s] + bytes > npu->memory.bytes)
            return false;
    for (int s = buffer->first_step; s <= buffer->last_step; s++)
        used[s] += bytes;
    return true;
}

lamina_status lm_npu_place(lm_npu_network *network) {
    const lm_processor *npu = &network->target->npu;
    buffers found = {0};
    double *used, *change;
    LM_TRY(find_buffers(network, &found));
    LM_NEW(network->arena, used, network->step_count + 2);
    LM_NEW(network->arena, change, network->step_count + 2);
    if (found.count)
        qsort((void *)found.items, (size_t)found.count, sizeof(lm_value *), by_stay);
    for (int i = 0; i < found.count; i++) {
        lm_value *buffer = found.items[i];
        buffer->on_chip = !buffer->pinned && (take_room(npu, buffer, used) || is_streamed(network, buffer));
        change[buffer->first_step] += lm_value_bytes(buffer);
        change[buffer->last_step + 1] -= lm_value_bytes(buffer);
    }
    double alive = 0;
    for (int s = 1; s <= network->step_count; s++)
        network->peak_bytes = fmax(network->peak_bytes, alive += change[s]);
    return LAMINA_OK;
}
