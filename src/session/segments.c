#include "session/segments.h"

#include <string.h>

#include "session/partition.h"

/* The tensor whose reason is the step's. */
static const lm_tensor *subject_of(const lm_step_record *record) {
    const lm_tensor *made = record->node_count ? lm_output_of(record->nodes[0], 0) : NULL;
    return made ? made : record->result;
}

/* `reasons` is NULL without a GPU. A transfer has a reason when a fall-back needs it. */
static lamina_status add_records(lm_segments *segments, const lm_segment *segment, const char *const *reasons) {
    int count;
    lm_step_record *records =
        segment->gpu ? lm_gpu_records(segment->gpu, &count) : lm_cpu_records(segment->cpu, &count);
    for (int i = 0; i < count; i++) {
        lm_step_record *record = &records[i];
        record->is_on_gpu = segment->gpu;
        if (reasons && (segment->cpu || record->transfer))
            record->reason = reasons[subject_of(record)->id];
        if (reasons && segment->cpu && !record->reason)
            record->reason = "it prepares the input of a fall-back";
        LM_PUSH(segments->graph->arena, segments->records, segments->record_count, record);
    }
    if (segment->gpu)
        segments->gpu_bytes += lm_gpu_arena_bytes(segment->gpu);
    else if (segments->cpu_bytes < lm_cpu_arena_bytes(segment->cpu))
        segments->cpu_bytes = lm_cpu_arena_bytes(segment->cpu);
    return LAMINA_OK;
}

/* Which tensors the host needs, and memory for those that are not the caller's. */
static lamina_status link_stages(lm_segments *segments, const lm_partition *partition, lm_gpu_link *links) {
    const lm_graph *graph = segments->graph;
    LM_NEW(graph->arena, segments->host, graph->tensor_count);
    for (int i = 0; i < graph->output_count; i++)
        links[graph->outputs[i]->id].is_for_host = true;
    for (const lm_stage *stage = partition->stages; stage < partition->stages + partition->count; stage++) {
        lm_tensor *const *lists[] = {stage->graph.inputs, stage->graph.outputs};
        const int counts[] = {stage->graph.input_count, stage->graph.output_count};
        for (int side = 0; side < 2 && !stage->is_on_gpu; side++)
            for (lm_tensor *const *tensor = lists[side]; tensor < lists[side] + counts[side]; tensor++) {
                const int id = (*tensor)->id;
                if ((*tensor)->producer && !links[id].is_for_host)
                    LM_ALLOCATED(segments->host[id] = lm_arena_alloc_raw(graph->arena, lm_tensor_bytes(*tensor), 1));
                links[id].is_for_host = true;
            }
    }
    return LAMINA_OK;
}

/* To a back end, a segment's inputs come from nowhere. */
static lamina_status plan_stage(const lm_cpu *cpu, const lm_gpu *gpu, lm_stage *stage, lm_gpu_link *links,
                                lm_segment *segment) {
    lm_graph *graph = &stage->graph;
    lm_node **producers;
    segment->graph = graph;
    LM_NEW(graph->arena, segment->inputs, graph->input_count);
    LM_NEW(graph->arena, segment->outputs, graph->output_count);
    LM_NEW(graph->arena, producers, graph->input_count);
    for (int i = 0; i < graph->input_count; i++) {
        producers[i] = graph->inputs[i]->producer;
        graph->inputs[i]->producer = NULL;
    }
    const lamina_status status =
        stage->is_on_gpu ? lm_gpu_plan(gpu, graph, links, &segment->gpu) : lm_cpu_plan(cpu, graph, &segment->cpu);
    for (int i = 0; i < graph->input_count; i++)
        graph->inputs[i]->producer = producers[i];
    return status;
}

lamina_status lm_segments_plan(const lm_cpu *cpu, const lm_gpu *gpu, lm_graph *graph, lm_segments *segments) {
    *segments = (lm_segments){.graph = graph};
    if (!gpu) {
        LM_NEW(graph->arena, segments->items, 1);
        LM_TRY(lm_cpu_plan(cpu, graph, &segments->items[segments->count++].cpu));
        return add_records(segments, segments->items, NULL);
    }
    lm_partition partition;
    lm_gpu_link *links;
    LM_TRY(lm_partition_graph(graph, &partition));
    LM_NEW(graph->arena, links, graph->tensor_count);
    LM_NEW(graph->arena, segments->items, partition.count);
    LM_TRY(link_stages(segments, &partition, links));
    for (int i = 0; i < partition.count; i++) {
        LM_TRY(plan_stage(cpu, gpu, &partition.stages[i], links, &segments->items[segments->count++]));
        LM_TRY(add_records(segments, &segments->items[i], partition.reasons));
    }
    return LAMINA_OK;
}

void lm_segments_free(lm_segments *segments) {
    for (int i = 0; i < segments->count; i++)
        lm_gpu_segment_free(segments->items[i].gpu);
}

static lamina_status run_segment(const lm_segments *segments, const lm_segment *segment, lm_cpu_memory memory,
                                 bool timed) {
    for (int i = 0; i < segment->graph->input_count; i++)
        segment->inputs[i] = segments->host[segment->graph->inputs[i]->id];
    for (int i = 0; i < segment->graph->output_count; i++)
        segment->outputs[i] = segments->host[segment->graph->outputs[i]->id];
    memory.inputs = segment->inputs;
    memory.outputs = segment->outputs;
    return segment->gpu ? lm_gpu_run(segment->gpu, segment->inputs, segment->outputs, timed)
                        : lm_cpu_run(segment->cpu, &memory, timed);
}

lamina_status lm_segments_run(const lm_segments *segments, const lm_cpu_memory *memory, bool timed) {
    if (!segments->host)
        return lm_cpu_run(segments->items->cpu, memory, timed);
    const lm_graph *graph = segments->graph;
    for (int i = 0; i < graph->output_count; i++)
        segments->host[graph->outputs[i]->id] = graph->outputs[i]->data ? graph->outputs[i]->data : memory->outputs[i];
    for (int i = 0; i < graph->input_count; i++)
        segments->host[graph->inputs[i]->id] = memory->inputs[i];
    for (int i = 0; i < segments->count; i++)
        LM_TRY(run_segment(segments, &segments->items[i], *memory, timed));
    /* An output may be a constant, an input, or another output. */
    for (int i = 0; i < graph->output_count; i++)
        if (segments->host[graph->outputs[i]->id] != memory->outputs[i] && lm_tensor_bytes(graph->outputs[i]))
            memcpy(memory->outputs[i], segments->host[graph->outputs[i]->id], lm_tensor_bytes(graph->outputs[i]));
    return LAMINA_OK;
}
