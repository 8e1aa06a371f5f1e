/* From planned steps to launches: tilings, programs, device memory and transfers. */
#include <math.h>

#include "gpu/kernel/sources.h"
#include "gpu/segment.h"

/* ---- Programs ---- */

lamina_status lm_gpu_build(lm_device *device, const lm_gpu_step *step, int number, lm_program *program,
                           lm_launch *launch) {
    const lm_tiling tiling = lm_tiling_of(step->family, number, NULL);
    lm_work work;
    lm_tiling_cost(step->family, &step->problem, &device->facts, number, &work);
    launch->program = program;
    launch->groups = (int)work.groups;
    launch->threads = work.threads;
    lm_arena arena = {0};
    const char *source = lm_arena_printf(
        &arena,
        "%s\n#define VECTOR %d\n#define ROWS %d\n#define COLUMNS %d\n#define ACROSS %d\n#define DOWN %d\n"
        "#define SLICES %d\n#define DEPTH %d\n#define THREADS %d\n#define SHARED_BYTES %d\n"
        "#define LOADS_WAIT %d\n%s\n%s",
        lm_source_common, tiling.vector, tiling.rows, tiling.columns, tiling.across, tiling.down, tiling.slices,
        tiling.depth, work.threads, work.shared_bytes, device->facts.latency > 0, step->text, step->family->source);
    const lamina_status status =
        source ? lm_program_build(device, step->family->name, source, program) : lm_out_of_memory();
    lm_arena_free(&arena);
    return status;
}

/* The tiling that tuning found, or -1. A variant is a tiling's number plus 1. */
static int tuned_tiling(const lm_gpu *gpu, lm_gpu_step *step, const lm_step_record *record) {
    if (!record->node_count)
        return -1;
    char topic[32];
    snprintf(topic, sizeof topic, "%llx",
             (unsigned long long)lm_hash_text(lm_hash_text(0, step->text), step->family->source));
    const int count = lm_tiling_count(step->family) + 1;
    const int number = lm_choose(gpu->choices, record->nodes[0], topic, count) - 1;
    step->choice = lm_choice_key(record->nodes[0], topic, count);
    if (number < 0)
        return -1;
    return isfinite(lm_tiling_cost(step->family, &step->problem, &gpu->device->facts, number, &(lm_work){0})) ? number
                                                                                                              : -1;
}

/* A kernel that needs many registers may not run in groups as large as the device's largest. */
static lamina_status build_step(lm_gpu_segment *segment, lm_gpu_step *step, lm_launch *launch) {
    lm_device *device = segment->gpu->device;
    lm_arena *arena = segment->layout.graph->arena;
    lm_program *program;
    LM_NEW(arena, program, 1);
    LM_PUSH(arena, segment->programs, segment->program_count, program);
    for (lm_device_facts facts = device->facts;; step->tiling = -1) {
        if (step->tiling < 0 && (step->tiling = lm_cheapest_tiling(step->family, &step->problem, &facts)) < 0)
            return lm_fail(LAMINA_ERROR_DEVICE, "no tiling fits %s", device->name);
        LM_TRY(lm_gpu_build(device, step, step->tiling, program, launch));
        if (launch->threads <= program->max_threads)
            return LAMINA_OK;
        facts.max_threads = program->max_threads;
        device->driver->unload(device, program);
    }
}

/* Such as "product/4x8x4/8x16/staged32": rows x columns x vector for each worker, then workers down x across. */
static const char *label_of(lm_arena *arena, const lm_gpu_step *step) {
    const lm_tiling t = lm_tiling_of(step->family, step->tiling, NULL);
    char staging[32] = "", slices[32] = "";
    if (t.depth)
        snprintf(staging, sizeof staging, "/%s%d", t.rows >= LM_TENSOR_BLOCK ? "tensor" : "staged", t.depth);
    if (t.slices > 1)
        snprintf(slices, sizeof slices, "/split%d", t.slices);
    return lm_arena_printf(arena, "%s/%dx%dx%d/%dx%d%s%s", step->family->name, t.rows, t.columns, t.vector, t.down,
                           t.across, staging, slices);
}

/* Equal layers with equal tunings share a program. */
static lamina_status build_steps(lm_gpu_segment *segment, lm_arena *scratch) {
    lm_map built = {0};
    for (int i = 0; i < segment->layout.step_count; i++) {
        lm_gpu_step *step = &segment->steps[i];
        lm_step_record *record = &segment->layout.records[i];
        const char *key;
        step->tiling = tuned_tiling(segment->gpu, step, record);
        LM_ALLOCATED(key = lm_arena_printf(scratch, "%d %s", step->tiling, step->text));
        const lm_gpu_step *twin = lm_map_get(&built, key);
        if (twin) {
            step->tiling = twin->tiling;
            segment->launches[i] = segment->launches[twin - segment->steps];
        } else {
            LM_TRY_IN(build_step(segment, step, &segment->launches[i]), "node '%s'",
                      record->node_count ? record->nodes[0]->name : record->result->name);
            LM_TRY(lm_map_put(&built, scratch, key, step));
        }
        LM_ALLOCATED(record->kernel = label_of(segment->layout.graph->arena, step));
    }
    return LAMINA_OK;
}

/* ---- Memory ---- */

/* With a copy of `data`, unless that is NULL. */
static lamina_status allocate(lm_gpu_segment *segment, const void *data, size_t bytes, lm_device_memory *memory) {
    lm_device *device = segment->gpu->device;
    LM_PUSH(segment->layout.graph->arena, segment->owned, segment->owned_count, 0);
    lm_device_memory *owned = &segment->owned[segment->owned_count - 1];
    LM_TRY(data ? lm_device_upload(device, data, bytes, owned) : device->driver->allocate(device, bytes, owned));
    *memory = *owned;
    return LAMINA_OK;
}

static lamina_status place_ports(lm_gpu_segment *segment, lm_gpu_link *links, lm_device_memory *memory) {
    const lm_graph *graph = segment->layout.graph;
    for (int i = 0; i < graph->input_count + graph->output_count; i++) {
        const int output = i - graph->input_count;
        const lm_tensor *tensor = output < 0 ? graph->inputs[i] : graph->outputs[output];
        lm_gpu_link *link = &links[tensor->id];
        const bool is_new = !link->memory;
        if (is_new)
            LM_TRY(allocate(segment, NULL, lm_tensor_bytes(tensor), &link->memory));
        memory[i] = link->memory;
        if (output < 0 && is_new)
            LM_PUSH(graph->arena, segment->uploads, segment->upload_count, (lm_transfer){i, link->memory});
        if (output >= 0 && link->is_for_host)
            LM_PUSH(graph->arena, segment->downloads, segment->download_count, (lm_transfer){output, link->memory});
    }
    return LAMINA_OK;
}

/* Buffers get the bytes that their operands reach, which is less than was planned where they hold halves. */
static lamina_status place_buffers(lm_gpu_segment *segment, lm_arena *scratch, lm_device_memory *memory) {
    lm_layout *layout = &segment->layout;
    size_t *reached;
    int64_t *live;
    LM_NEW(scratch, reached, layout->buffer_count);
    LM_NEW(scratch, live, layout->step_count);
    for (const lm_gpu_step *step = segment->steps; step < segment->steps + layout->step_count; step++)
        for (const lm_operand *operand = step->operands; operand < step->operands + step->operand_count; operand++)
            reached[operand->buffer] = (size_t)lm_max((int64_t)reached[operand->buffer],
                                                      operand->end * (int64_t)lamina_type_size(operand->stored));
    for (int i = 0; i < layout->buffer_count; i++) {
        if (layout->buffers[i].bytes)
            layout->buffers[i].bytes = reached[i];
        else if (layout->base[i] && reached[i])
            LM_TRY(allocate(segment, layout->base[i], reached[i], &memory[i]));
    }
    LM_TRY(lm_plan_memory(scratch, layout->buffers, layout->buffer_count, layout->step_count, &segment->arena_bytes,
                          live));
    for (int i = 0; i < layout->step_count; i++)
        layout->records[i].live_bytes = live[i];
    if (segment->arena_bytes > UINT32_MAX)
        return lm_fail(LAMINA_ERROR_LIMIT, "the plan needs %zu MiB on the GPU, over the limit of 4096",
                       segment->arena_bytes >> 20);
    lm_device_memory arena = 0;
    if (segment->arena_bytes)
        LM_TRY(allocate(segment, NULL, segment->arena_bytes, &arena));
    for (int i = 0; i < layout->buffer_count; i++)
        if (layout->buffers[i].bytes)
            memory[i] = arena;
    return LAMINA_OK;
}

static lamina_status bind(lm_gpu_segment *segment, const lm_gpu_step *step, const lm_device_memory *memory,
                          lm_launch *launch) {
    LM_NEW(segment->layout.graph->arena, launch->arguments, step->operand_count);
    launch->argument_count = step->operand_count;
    for (int i = 0; i < step->operand_count; i++) {
        const lm_operand *operand = &step->operands[i];
        const size_t start = segment->layout.buffers[operand->buffer].offset / lamina_type_size(operand->stored);
        launch->arguments[i] = (lm_argument){memory[operand->buffer], (int)((int64_t)start + operand->at)};
    }
    return LAMINA_OK;
}

/* ---- Records ---- */

static lm_step_record transfer_record(const char *op, const lm_tensor *tensor) {
    const int64_t bytes = (int64_t)lm_tensor_bytes(tensor);
    return (lm_step_record){.transfer = op,
                            .result = tensor,
                            .kernel = "transfer",
                            .precision = lamina_type_name(tensor->type),
                            .bytes_read = bytes,
                            .bytes_written = bytes,
                            .live_bytes = -1};
}

static lamina_status list_records(lm_gpu_segment *segment) {
    const lm_graph *graph = segment->layout.graph;
    LM_NEW(graph->arena, segment->records,
           segment->upload_count + segment->layout.step_count + segment->download_count);
    lm_step_record *next = segment->records;
    for (int i = 0; i < segment->upload_count; i++)
        *next++ = transfer_record("Upload", graph->inputs[segment->uploads[i].port]);
    for (int i = 0; i < segment->layout.step_count; i++)
        *next++ = segment->layout.records[i];
    for (int i = 0; i < segment->download_count; i++)
        *next++ = transfer_record("Download", graph->outputs[segment->downloads[i].port]);
    return LAMINA_OK;
}

lamina_status lm_gpu_prepare(lm_gpu_segment *segment, lm_gpu_link *links, lm_arena *scratch) {
    const int count = segment->layout.step_count;
    lm_device *device = segment->gpu->device;
    lm_device_memory *memory; /* by buffer */
    LM_NEW(scratch, memory, segment->layout.buffer_count);
    LM_NEW(segment->layout.graph->arena, segment->launches, count);
    LM_NEW(segment->layout.graph->arena, segment->times_us, count);
    LM_TRY(place_ports(segment, links, memory));
    LM_TRY(place_buffers(segment, scratch, memory));
    LM_TRY(build_steps(segment, scratch));
    for (int i = 0; i < count; i++)
        LM_TRY(bind(segment, &segment->steps[i], memory, &segment->launches[i]));
    LM_TRY(list_records(segment));
    return device->driver->record(device, segment->launches, count, &segment->sequence);
}
