#include "gpu/segment.h"

static lamina_status transfer(lm_device *device, lm_direction direction, const lm_transfer *transfers, int count,
                              void *const *host, lm_step_record *records, bool timed) {
    for (int i = 0; i < count; i++)
        LM_TRY(device->driver->copy(device, direction, transfers[i].memory, host[transfers[i].port],
                                    (size_t)records[i].bytes_read, timed ? &records[i].time_us : NULL));
    return LAMINA_OK;
}

static lamina_status send_work(lm_gpu_segment *segment, void *const *inputs, void *const *outputs, bool timed) {
    lm_device *device = segment->gpu->device;
    lm_step_record *kernels = segment->records + segment->upload_count;
    const int count = segment->layout.step_count;
    LM_TRY(transfer(device, LM_UPLOAD, segment->uploads, segment->upload_count, inputs, segment->records, timed));
    LM_TRY(device->driver->replay(device, segment->sequence, timed ? segment->times_us : NULL));
    for (int i = 0; timed && i < count; i++)
        kernels[i].time_us = segment->times_us[i];
    return transfer(device, LM_DOWNLOAD, segment->downloads, segment->download_count, outputs, kernels + count, timed);
}

/* Even after a failure, nothing may still be using the caller's memory. */
lamina_status lm_gpu_run(lm_gpu_segment *segment, void *const *inputs, void *const *outputs, bool timed) {
    lm_device *device = segment->gpu->device;
    const lamina_status sent = send_work(segment, inputs, outputs, timed), done = device->driver->wait(device);
    return done == LAMINA_OK ? sent : done;
}

size_t lm_gpu_arena_bytes(const lm_gpu_segment *segment) {
    return segment->arena_bytes;
}

lm_step_record *lm_gpu_records(const lm_gpu_segment *segment, int *count) {
    *count = segment->upload_count + segment->layout.step_count + segment->download_count;
    return segment->records;
}

void lm_gpu_segment_free(lm_gpu_segment *segment) {
    if (!segment)
        return;
    lm_device *device = segment->gpu->device;
    device->driver->discard(device, segment->sequence);
    for (int i = 0; i < segment->program_count; i++)
        device->driver->unload(device, segment->programs[i]);
    for (int i = 0; i < segment->owned_count; i++)
        device->driver->release(device, segment->owned[i]);
}
