/* The device's primary context is shared with whatever else the process runs on it, and is current only inside these
 * calls, so a session can move between threads. */
#include <stdlib.h>
#include <string.h>

#include "gpu/device.h"
#include "gpu/driver/cuda_api.h"
#include "gpu/driver/library.h"
#include "gpu/kernel/sources.h"

enum { LM_CUDA_CONSTANTS(LM_ENUMERATOR) };

typedef struct cuda {
    lm_device base;
    struct {
        LM_CUDA_FUNCTIONS(LM_FUNCTION_POINTER)
    } api;
    struct {
        LM_NVRTC_FUNCTIONS(LM_FUNCTION_POINTER)
    } nvrtc;
    int id;
    int capability; /* such as 86 */
    int target;     /* the nearest that NVRTC knows; if lower, the driver compiles its PTX */
    CUcontext context;
    CUstream stream;
    CUevent copy_events[2];
} cuda;

/* A second graph, made when it is first needed, has an event before and after each kernel. */
typedef struct sequence {
    const lm_launch *launches;
    int count;
    CUgraphExec plain, timed;
    CUevent events[];
} sequence;

static lamina_status check(const cuda *self, const char *call, unsigned code) {
    if (!code)
        return LAMINA_OK;
    if (code == CUDA_ERROR_OUT_OF_MEMORY)
        return lm_fail(LAMINA_ERROR_MEMORY, "%s is out of memory", *self->base.name ? self->base.name : "the GPU");
    if (code == CUDA_ERROR_NO_DEVICE)
        return lm_fail(LAMINA_ERROR_DEVICE, "there is no CUDA device");
    const char *text = NULL;
    self->api.cuGetErrorString(code, &text);
    return lm_fail(LAMINA_ERROR_DEVICE, "%s gave CUDA error %u: %s", call, code, text ? text : "unknown");
}

static lamina_status check_nvrtc(const cuda *self, unsigned code) {
    return code ? lm_fail(LAMINA_ERROR_DEVICE, "%s", self->nvrtc.nvrtcGetErrorString(code)) : LAMINA_OK;
}

static lamina_status leave(const cuda *self, lamina_status status) {
    CUcontext popped;
    self->api.cuCtxPopCurrent_v2(&popped);
    return status;
}

#define CALL(name, ...) check(self, #name, self->api.name(__VA_ARGS__))
#define NVRTC(name, ...) check_nvrtc(self, self->nvrtc.name(__VA_ARGS__))
/* The status of `work`, done with the context current. */
#define IN_CONTEXT(work) (CALL(cuCtxPushCurrent_v2, self->context) ? LAMINA_ERROR_DEVICE : leave(self, work))
/* Frees an object, if there is one, and leaves the latest message alone. */
#define DESTROY(name, object) \
    do { \
        if ((object) && !self->api.cuCtxPushCurrent_v2(self->context)) { \
            self->api.name(object); \
            leave(self, LAMINA_OK); \
        } \
    } while (0)

/* ---- The device ---- */

static lamina_status describe(cuda *self) {
    lm_device_facts *facts = &self->base.facts;
    int major, minor;
    const struct {
        unsigned attribute;
        int *value;
    } questions[] = {{CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &major},
                     {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &minor},
                     {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &facts->units},
                     {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, &facts->resident},
                     {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, &facts->max_threads},
                     {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, &facts->shared_bytes}};
    LM_TRY(CALL(cuDeviceGetName, self->base.name, sizeof self->base.name, self->id));
    for (int i = 0; i < LM_COUNT(questions); i++)
        LM_TRY(CALL(cuDeviceGetAttribute, questions[i].value, questions[i].attribute, self->id));
    self->capability = 10 * major + minor;
    facts->lanes = major == 7 || self->capability == 60 || self->capability == 80 ? 64 : 128;
    facts->warp = 32;
    facts->registers = 168;
    facts->latency = 400;
    facts->has_shared_memory = true;
    return LAMINA_OK;
}

/* A driver runs code from its own major version of NVRTC and older ones. */
static lamina_status load_compiler(cuda *self) {
    static const char *const files[] = {"libnvrtc.so.13",
                                        "libnvrtc.so.12",
                                        "libnvrtc.so.11.2",
                                        "libnvrtc.so",
                                        "/usr/local/cuda/lib64/libnvrtc.so",
                                        NULL};
    static const char *const names[] = {LM_NVRTC_FUNCTIONS(LM_FUNCTION_NAME) NULL};
    int driver, major, minor, count, targets[256];
    LM_TRY(CALL(cuDriverGetVersion, &driver));
    LM_TRY(lm_library_load("NVRTC, CUDA's compiler library,", files + (driver < 13000) + (driver < 12000), names,
                           &self->nvrtc));
    LM_TRY(NVRTC(nvrtcVersion, &major, &minor));
    if (major > driver / 1000)
        return lm_fail(LAMINA_ERROR_DEVICE, "NVRTC %d.%d is newer than the driver, which is for CUDA %d", major, minor,
                       driver / 1000);
    LM_TRY(NVRTC(nvrtcGetNumSupportedArchs, &count));
    LM_REQUIRE(count <= LM_COUNT(targets), "NVRTC lists %d architectures", count);
    LM_TRY(NVRTC(nvrtcGetSupportedArchs, targets));
    for (int i = 0; i < count; i++)
        if (targets[i] <= self->capability && targets[i] > self->target)
            self->target = targets[i];
    if (!self->target)
        return lm_fail(LAMINA_ERROR_DEVICE, "NVRTC %d.%d no longer compiles for %s (sm_%d): install an older one",
                       major, minor, self->base.name, self->capability);
    self->base.facts.has_tensor_cores = self->target >= 70;
    snprintf(self->base.versions, sizeof self->base.versions, "sm_%d, driver for CUDA %d.%d, NVRTC %d.%d",
             self->capability, driver / 1000, driver % 1000 / 10, major, minor);
    return LAMINA_OK;
}

static lamina_status create_stream(cuda *self) {
    LM_TRY(CALL(cuStreamCreate, &self->stream, CU_STREAM_NON_BLOCKING));
    LM_TRY(CALL(cuEventCreate, &self->copy_events[0], CU_EVENT_DEFAULT));
    return CALL(cuEventCreate, &self->copy_events[1], CU_EVENT_DEFAULT);
}

static lamina_status open_device(lm_device **device) {
    static const char *const files[] = {"libcuda.so.1", NULL};
    static const char *const names[] = {LM_CUDA_FUNCTIONS(LM_FUNCTION_NAME) NULL};
    cuda *self = calloc(1, sizeof *self);
    LM_ALLOCATED(*device = (lm_device *)self);
    self->base.driver = &lm_cuda_driver;
    LM_TRY(lm_library_load("NVIDIA's driver", files, names, &self->api));
    LM_TRY(CALL(cuInit, 0));
    LM_TRY(CALL(cuDeviceGet, &self->id, 0));
    LM_TRY(describe(self));
    LM_TRY(load_compiler(self));
    LM_TRY(CALL(cuDevicePrimaryCtxRetain, &self->context, self->id));
    return IN_CONTEXT(create_stream(self));
}

static void close_device(lm_device *device) {
    cuda *self = (cuda *)device;
    DESTROY(cuEventDestroy_v2, self->copy_events[0]);
    DESTROY(cuEventDestroy_v2, self->copy_events[1]);
    DESTROY(cuStreamDestroy_v2, self->stream);
    if (self->context)
        self->api.cuDevicePrimaryCtxRelease_v2(self->id);
    free(self);
}

static lamina_status wait_for(lm_device *device) {
    const cuda *self = (cuda *)device;
    return IN_CONTEXT(CALL(cuStreamSynchronize, self->stream));
}

/* Waits, and gives the time from each of `count` events to the next. */
static lamina_status read_events(const cuda *self, const CUevent *events, int count, double *times_us) {
    LM_TRY(CALL(cuStreamSynchronize, self->stream));
    for (int i = 0; i < count; i++) {
        float milliseconds;
        LM_TRY(CALL(cuEventElapsedTime, &milliseconds, events[i], events[i + 1]));
        times_us[i] = 1000.0 * milliseconds;
    }
    return LAMINA_OK;
}

/* ---- Memory ---- */

static lamina_status allocate(lm_device *device, size_t bytes, lm_device_memory *memory) {
    const cuda *self = (cuda *)device;
    const lamina_status status = IN_CONTEXT(CALL(cuMemAlloc_v2, memory, bytes));
    if (status == LAMINA_ERROR_MEMORY)
        lm_error_append(": %zu MiB more are needed", (bytes >> 20) + 1);
    return status;
}

static void release(lm_device *device, lm_device_memory memory) {
    const cuda *self = (cuda *)device;
    DESTROY(cuMemFree_v2, memory);
}

static lamina_status transfer(const cuda *self, lm_direction direction, CUdeviceptr memory, void *host, size_t bytes,
                              double *time_us) {
    if (time_us)
        LM_TRY(CALL(cuEventRecordWithFlags, self->copy_events[0], self->stream, CU_EVENT_RECORD_DEFAULT));
    LM_TRY(direction == LM_UPLOAD ? CALL(cuMemcpyHtoDAsync_v2, memory, host, bytes, self->stream)
                                  : CALL(cuMemcpyDtoHAsync_v2, host, memory, bytes, self->stream));
    if (!time_us)
        return LAMINA_OK;
    LM_TRY(CALL(cuEventRecordWithFlags, self->copy_events[1], self->stream, CU_EVENT_RECORD_DEFAULT));
    return read_events(self, self->copy_events, 1, time_us);
}

static lamina_status copy(lm_device *device, lm_direction direction, lm_device_memory memory, void *host, size_t bytes,
                          double *time_us) {
    const cuda *self = (cuda *)device;
    return IN_CONTEXT(transfer(self, direction, memory, host, bytes, time_us));
}

/* ---- Programs ---- */

static lamina_status load_module(const cuda *self, lm_bytes binary, lm_program *program) {
    CUmodule module;
    CUfunction function;
    LM_TRY(CALL(cuModuleLoadData, &module, binary.data));
    program->handle = module;
    LM_TRY(CALL(cuModuleGetFunction, &function, module, program->name));
    return CALL(cuFuncGetAttribute, &program->max_threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function);
}

static lamina_status load(lm_device *device, lm_bytes binary, lm_program *program) {
    const cuda *self = (cuda *)device;
    return IN_CONTEXT(load_module(self, binary, program));
}

/* Division and roots are good to two units in the last place, as OpenCL's are. */
static lamina_status run_compiler(const cuda *self, nvrtcProgram unit, lm_arena *arena, lm_bytes *binary) {
    const bool is_exact = self->target == self->capability;
    char target[64], *text;
    snprintf(target, sizeof target, "--gpu-architecture=%s_%d", is_exact ? "sm" : "compute", self->target);
    const char *const options[] = {target, "--prec-div=false", "--prec-sqrt=false", "--disable-warnings"};
    const lamina_status status = NVRTC(nvrtcCompileProgram, unit, LM_COUNT(options), options);
    size_t size;
    if (status != LAMINA_OK) {
        if (!self->nvrtc.nvrtcGetProgramLogSize(unit, &size) && (text = lm_arena_alloc(arena, size + 1, 1)) &&
            !self->nvrtc.nvrtcGetProgramLog(unit, text))
            lm_error_append("\n%s", text);
        return status;
    }
    LM_TRY(is_exact ? NVRTC(nvrtcGetCUBINSize, unit, &size) : NVRTC(nvrtcGetPTXSize, unit, &size));
    LM_NEW(arena, text, size);
    *binary = (lm_bytes){(const uint8_t *)text, size};
    return is_exact ? NVRTC(nvrtcGetCUBIN, unit, text) : NVRTC(nvrtcGetPTX, unit, text);
}

static lamina_status compile(lm_device *device, const char *source, lm_program *program, lm_arena *arena,
                             lm_bytes *binary) {
    const cuda *self = (cuda *)device;
    nvrtcProgram unit;
    LM_TRY(NVRTC(nvrtcCreateProgram, &unit, source, program->name, 0, NULL, NULL));
    const lamina_status status = run_compiler(self, unit, arena, binary);
    self->nvrtc.nvrtcDestroyProgram(&unit);
    return status == LAMINA_OK ? load(device, *binary, program) : status;
}

static void unload(lm_device *device, lm_program *program) {
    const cuda *self = (cuda *)device;
    DESTROY(cuModuleUnload, program->handle);
    program->handle = NULL;
}

/* ---- Sequences ---- */

static lamina_status launch_kernel(const cuda *self, const lm_launch *launch) {
    void *parameters[2 * LM_MAX_ARGUMENTS];
    for (int a = 0; a < launch->argument_count; a++) {
        parameters[2 * a] = &launch->arguments[a].memory;
        parameters[2 * a + 1] = &launch->arguments[a].at;
    }
    CUfunction function;
    LM_TRY(CALL(cuModuleGetFunction, &function, launch->program->handle, launch->program->name));
    return CALL(cuLaunchKernel, function, (unsigned)launch->groups, 1, 1, (unsigned)launch->threads, 1, 1, 0,
                self->stream, parameters, NULL);
}

/* An external event becomes a node of the graph, and so can be timed. */
static lamina_status launch_all(const cuda *self, const sequence *list, bool timed) {
    for (int i = 0; i <= list->count; i++) {
        if (timed)
            LM_TRY(CALL(cuEventRecordWithFlags, list->events[i], self->stream, CU_EVENT_RECORD_EXTERNAL));
        if (i < list->count)
            LM_TRY(launch_kernel(self, &list->launches[i]));
    }
    return LAMINA_OK;
}

static lamina_status capture(const cuda *self, sequence *list, bool timed) {
    for (int i = 0; timed && i <= list->count; i++)
        if (!list->events[i])
            LM_TRY(CALL(cuEventCreate, &list->events[i], CU_EVENT_DEFAULT));
    LM_TRY(CALL(cuStreamBeginCapture_v2, self->stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    CUgraph graph = NULL;
    lamina_status status = launch_all(self, list, timed);
    const unsigned ended = self->api.cuStreamEndCapture(self->stream, &graph);
    if (status == LAMINA_OK)
        status = check(self, "cuStreamEndCapture", ended);
    if (status == LAMINA_OK)
        status = CALL(cuGraphInstantiateWithFlags, timed ? &list->timed : &list->plain, graph, 0);
    if (graph)
        self->api.cuGraphDestroy(graph);
    return status;
}

static lamina_status record(lm_device *device, const lm_launch *launches, int count, lm_sequence **recorded) {
    const cuda *self = (cuda *)device;
    sequence *made = calloc(1, sizeof *made + (size_t)(count + 1) * sizeof(CUevent));
    LM_ALLOCATED(*recorded = (lm_sequence *)made);
    made->launches = launches;
    made->count = count;
    return IN_CONTEXT(capture(self, made, false));
}

static lamina_status launch_graph(const cuda *self, sequence *list, double *times_us) {
    if (times_us && !list->timed)
        LM_TRY(capture(self, list, true));
    LM_TRY(CALL(cuGraphLaunch, times_us ? list->timed : list->plain, self->stream));
    return times_us ? read_events(self, list->events, list->count, times_us) : LAMINA_OK;
}

static lamina_status replay(lm_device *device, lm_sequence *recorded, double *times_us) {
    const cuda *self = (cuda *)device;
    return IN_CONTEXT(launch_graph(self, (sequence *)recorded, times_us));
}

static void discard(lm_device *device, lm_sequence *recorded) {
    const cuda *self = (cuda *)device;
    sequence *list = (sequence *)recorded;
    if (!list)
        return;
    DESTROY(cuGraphExecDestroy, list->plain);
    DESTROY(cuGraphExecDestroy, list->timed);
    for (int i = 0; i <= list->count; i++)
        DESTROY(cuEventDestroy_v2, list->events[i]);
    free(list);
}

const lm_driver lm_cuda_driver = {"cuda",  lm_source_cuda, open_device, close_device, allocate, release, copy,
                                  compile, load,           unload,      record,       replay,   discard, wait_for};
