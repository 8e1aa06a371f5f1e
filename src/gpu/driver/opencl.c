#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "gpu/device.h"
#include "gpu/driver/library.h"
#include "gpu/driver/opencl_api.h"
#include "gpu/kernel/sources.h"

enum { LM_OPENCL_CONSTANTS(LM_ENUMERATOR) };
enum { MOST_PLATFORMS = 16, MOST_DEVICES = 16 };

typedef struct opencl {
    lm_device base;
    struct {
        LM_OPENCL_FUNCTIONS(LM_FUNCTION_POINTER)
    } api;
    cl_platform_id platform;
    cl_device_id id;
    cl_context context;
    cl_command_queue queue;
    uint64_t largest_bytes, memory_bytes, used_bytes;
} opencl;

/* Each launch has a kernel object of its own, so that its arguments are set once. */
typedef struct sequence {
    const lm_launch *launches;
    int count;
    struct {
        cl_kernel kernel;
        cl_event event;
    } items[];
} sequence;

static lamina_status check(const opencl *self, const char *call, int code) {
    if (!code)
        return LAMINA_OK;
    if (code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_INVALID_BUFFER_SIZE || code == CL_OUT_OF_HOST_MEMORY)
        return lm_fail(LAMINA_ERROR_MEMORY, "%s is out of memory (%s gave OpenCL error %d)", self->base.name, call,
                       code);
    const char *meaning = code == CL_OUT_OF_RESOURCES         ? ": the device is out of resources"
                          : code == CL_DEVICE_NOT_AVAILABLE   ? ": the device is not available"
                          : code == CL_COMPILER_NOT_AVAILABLE ? ": the driver has no compiler"
                                                              : "";
    return lm_fail(LAMINA_ERROR_DEVICE, "%s gave OpenCL error %d%s", call, code, meaning);
}

#define CALL(name, ...) check(self, #name, self->api.name(__VA_ARGS__))
#define CREATE(object, name, ...) \
    do { \
        int code = 0; \
        (object) = self->api.name(__VA_ARGS__, &code); \
        LM_TRY(check(self, #name, code)); \
    } while (0)
#define ASK(id, what, value) CALL(clGetDeviceInfo, id, what, sizeof(value), &(value), NULL)

/* ---- The device ---- */

/* Takes the first device of `type` whose name contains `wanted`, if there is one. */
static void find_device(opencl *self, uint64_t type, const char *wanted) {
    cl_platform_id platforms[MOST_PLATFORMS];
    cl_device_id ids[MOST_DEVICES];
    unsigned platform_count, count;
    if (self->api.clGetPlatformIDs(MOST_PLATFORMS, platforms, &platform_count))
        return;
    for (int p = 0; p < lm_min(platform_count, MOST_PLATFORMS); p++) {
        if (self->api.clGetDeviceIDs(platforms[p], type, MOST_DEVICES, ids, &count))
            continue;
        for (int d = 0; d < lm_min(count, MOST_DEVICES) && !self->id; d++)
            if (ASK(ids[d], CL_DEVICE_NAME, self->base.name) == LAMINA_OK && strcasestr(self->base.name, wanted)) {
                self->platform = platforms[p];
                self->id = ids[d];
            }
    }
}

static lamina_status choose_device(opencl *self) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* some drivers set themselves up unguarded */
    const char *wanted = secure_getenv("LAMINA_OPENCL_DEVICE");
    pthread_mutex_lock(&lock);
    find_device(self, CL_DEVICE_TYPE_GPU, wanted ? wanted : "");
    if (!self->id)
        find_device(self, CL_DEVICE_TYPE_ACCELERATOR | CL_DEVICE_TYPE_CPU, wanted ? wanted : "");
    pthread_mutex_unlock(&lock);
    if (self->id)
        return LAMINA_OK;
    return wanted && *wanted
               ? lm_fail(LAMINA_ERROR_DEVICE, "no OpenCL device has '%s' in its name (LAMINA_OPENCL_DEVICE)", wanted)
               : lm_fail(LAMINA_ERROR_DEVICE, "there is no OpenCL device: install the GPU's OpenCL driver");
}

/* OpenCL does not tell a unit's width, so that is a guess from the kind of device, which tuning corrects. */
static lamina_status describe(opencl *self) {
    static const lm_device_facts processor = {.lanes = 1, .warp = 1, .resident = 1, .registers = 72};
    static const lm_device_facts small = {.lanes = 16, .warp = 16, .resident = 512, .registers = 64, .latency = 200};
    static const lm_device_facts large = {.lanes = 64, .warp = 32, .resident = 1024, .registers = 128, .latency = 400};
    uint64_t type, shared_bytes;
    unsigned units, shared_type;
    size_t max_threads;
    char driver[1024], version[1024], platform[256];
    LM_TRY(ASK(self->id, CL_DEVICE_TYPE, type));
    LM_TRY(ASK(self->id, CL_DEVICE_MAX_COMPUTE_UNITS, units));
    LM_TRY(ASK(self->id, CL_DEVICE_MAX_WORK_GROUP_SIZE, max_threads));
    LM_TRY(ASK(self->id, CL_DEVICE_LOCAL_MEM_TYPE, shared_type));
    LM_TRY(ASK(self->id, CL_DEVICE_LOCAL_MEM_SIZE, shared_bytes));
    LM_TRY(ASK(self->id, CL_DEVICE_MAX_MEM_ALLOC_SIZE, self->largest_bytes));
    LM_TRY(ASK(self->id, CL_DEVICE_GLOBAL_MEM_SIZE, self->memory_bytes));
    LM_TRY(ASK(self->id, CL_DRIVER_VERSION, driver));
    LM_TRY(ASK(self->id, CL_DEVICE_VERSION, version));
    LM_TRY(CALL(clGetPlatformInfo, self->platform, CL_PLATFORM_NAME, sizeof platform, platform, NULL));
    if (!strncmp(version, "OpenCL 1.0", 10) || !strncmp(version, "OpenCL 1.1", 10))
        return lm_fail(LAMINA_ERROR_DEVICE, "%s has %s, and OpenCL 1.2 is needed", self->base.name, version);
    lm_device_facts *facts = &self->base.facts;
    *facts = type == CL_DEVICE_TYPE_CPU ? processor : shared_type == CL_LOCAL ? large : small;
    facts->units = (int)lm_max(units, 1);
    facts->max_threads = (int)lm_min((int64_t)max_threads, 1024);
    facts->shared_bytes = (int)lm_min((int64_t)shared_bytes, 48 << 10);
    facts->has_shared_memory = shared_type == CL_LOCAL;
    snprintf(self->base.versions, sizeof self->base.versions, "%.150s, driver %.90s", version, driver);
    /* PoCL's binaries lack the code that it makes for a work group's size. */
    const char *pocl_cache = secure_getenv("POCL_KERNEL_CACHE");
    self->base.has_own_cache = !strcmp(platform, "Portable Computing Language") && !(pocl_cache && *pocl_cache == '0');
    return LAMINA_OK;
}

static lamina_status open_device(lm_device **device) {
    static const char *const files[] = {"libOpenCL.so.1", "libOpenCL.so", "libmali.so", NULL};
    static const char *const names[] = {LM_OPENCL_FUNCTIONS(LM_FUNCTION_NAME) NULL};
    opencl *self = calloc(1, sizeof *self);
    LM_ALLOCATED(*device = (lm_device *)self);
    self->base.driver = &lm_opencl_driver;
    LM_TRY(lm_library_load("OpenCL", files, names, &self->api));
    LM_TRY(choose_device(self));
    LM_TRY(describe(self));
    const intptr_t properties[] = {CL_CONTEXT_PLATFORM, (intptr_t)self->platform, 0};
    CREATE(self->context, clCreateContext, properties, 1, &self->id, NULL, NULL);
    CREATE(self->queue, clCreateCommandQueue, self->context, self->id, CL_QUEUE_PROFILING_ENABLE);
    return LAMINA_OK;
}

static void close_device(lm_device *device) {
    opencl *self = (opencl *)device;
    if (self->queue)
        self->api.clReleaseCommandQueue(self->queue);
    if (self->context)
        self->api.clReleaseContext(self->context);
    free(self);
}

static lamina_status wait_for(lm_device *device) {
    const opencl *self = (opencl *)device;
    return CALL(clFinish, self->queue);
}

/* Releases the event, of finished work, whatever `status` is. */
static lamina_status read_event(const opencl *self, lamina_status status, cl_event event, double *time_us) {
    uint64_t start = 0, end = 0;
    if (status == LAMINA_OK)
        status = CALL(clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_START, sizeof start, &start, NULL);
    if (status == LAMINA_OK)
        status = CALL(clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL);
    *time_us = (double)(end - start) / 1000;
    if (event)
        self->api.clReleaseEvent(event);
    return status;
}

/* ---- Memory ---- */

/* Drivers allocate on first use, and some then abort, so the device's limits are kept here. */
static lamina_status allocate(lm_device *device, size_t bytes, lm_device_memory *memory) {
    opencl *self = (opencl *)device;
    if (bytes > self->largest_bytes || bytes > self->memory_bytes - self->used_bytes)
        return lm_fail(LAMINA_ERROR_MEMORY,
                       "%s is out of memory: %zu MiB more are needed, and it has %zu MiB left, in blocks of up to %zu",
                       device->name, bytes >> 20, (size_t)(self->memory_bytes - self->used_bytes) >> 20,
                       (size_t)self->largest_bytes >> 20);
    cl_mem buffer;
    CREATE(buffer, clCreateBuffer, self->context, CL_MEM_READ_WRITE, bytes, NULL);
    *memory = (uintptr_t)buffer;
    self->used_bytes += bytes;
    return LAMINA_OK;
}

static cl_mem buffer_of(lm_device_memory memory) {
    return (cl_mem)(uintptr_t)memory;
}

static void release(lm_device *device, lm_device_memory memory) {
    opencl *self = (opencl *)device;
    size_t bytes = 0;
    if (!memory)
        return;
    self->api.clGetMemObjectInfo(buffer_of(memory), CL_MEM_SIZE, sizeof bytes, &bytes, NULL);
    self->api.clReleaseMemObject(buffer_of(memory));
    self->used_bytes -= bytes;
}

static lamina_status copy(lm_device *device, lm_direction direction, lm_device_memory memory, void *host, size_t bytes,
                          double *time_us) {
    const opencl *self = (opencl *)device;
    cl_event event = NULL, *wanted = time_us ? &event : NULL;
    LM_TRY(direction == LM_UPLOAD
               ? CALL(clEnqueueWriteBuffer, self->queue, buffer_of(memory), false, 0, bytes, host, 0, NULL, wanted)
               : CALL(clEnqueueReadBuffer, self->queue, buffer_of(memory), false, 0, bytes, host, 0, NULL, wanted));
    return time_us ? read_event(self, wait_for(device), event, time_us) : LAMINA_OK;
}

/* ---- Programs ---- */

static void append_log(const opencl *self, cl_program handle) {
    size_t size = 0;
    self->api.clGetProgramBuildInfo(handle, self->id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = calloc(size + 1, 1);
    if (log && !self->api.clGetProgramBuildInfo(handle, self->id, CL_PROGRAM_BUILD_LOG, size, log, NULL))
        lm_error_append("\n%s", log);
    free(log);
}

static lamina_status build(const opencl *self, lm_program *program) {
    const lamina_status built = CALL(clBuildProgram, program->handle, 1, &self->id, "-cl-std=CL1.2 -w", NULL, NULL);
    if (built != LAMINA_OK) {
        append_log(self, program->handle);
        return built;
    }
    cl_kernel kernel;
    size_t threads = 0;
    CREATE(kernel, clCreateKernel, program->handle, program->name);
    const lamina_status status =
        CALL(clGetKernelWorkGroupInfo, kernel, self->id, CL_KERNEL_WORK_GROUP_SIZE, sizeof threads, &threads, NULL);
    self->api.clReleaseKernel(kernel);
    program->max_threads = (int)threads;
    return status;
}

static lamina_status compile(lm_device *device, const char *source, lm_program *program, lm_arena *arena,
                             lm_bytes *binary) {
    const opencl *self = (opencl *)device;
    CREATE(program->handle, clCreateProgramWithSource, self->context, 1, &source, NULL);
    LM_TRY(build(self, program));
    if (!binary)
        return LAMINA_OK;
    LM_TRY(CALL(clGetProgramInfo, program->handle, CL_PROGRAM_BINARY_SIZES, sizeof binary->size, &binary->size, NULL));
    LM_ALLOCATED(binary->data = lm_arena_alloc(arena, binary->size, 1));
    return CALL(clGetProgramInfo, program->handle, CL_PROGRAM_BINARIES, sizeof binary->data, &binary->data, NULL);
}

static lamina_status load(lm_device *device, lm_bytes binary, lm_program *program) {
    const opencl *self = (opencl *)device;
    CREATE(program->handle, clCreateProgramWithBinary, self->context, 1, &self->id, &binary.size, &binary.data, NULL);
    return build(self, program);
}

static void unload(lm_device *device, lm_program *program) {
    if (program->handle)
        ((opencl *)device)->api.clReleaseProgram(program->handle);
    program->handle = NULL;
}

/* ---- Sequences ---- */

static lamina_status record(lm_device *device, const lm_launch *launches, int count, lm_sequence **recorded) {
    const opencl *self = (opencl *)device;
    sequence *made = calloc(1, sizeof *made + (size_t)count * sizeof *made->items);
    LM_ALLOCATED(*recorded = (lm_sequence *)made);
    made->launches = launches;
    made->count = count;
    for (int i = 0; i < count; i++) {
        const lm_launch *launch = &launches[i];
        CREATE(made->items[i].kernel, clCreateKernel, launch->program->handle, launch->program->name);
        for (unsigned a = 0; a < (unsigned)launch->argument_count; a++) {
            cl_mem buffer = buffer_of(launch->arguments[a].memory);
            LM_TRY(CALL(clSetKernelArg, made->items[i].kernel, 2 * a, sizeof buffer, &buffer));
            LM_TRY(CALL(clSetKernelArg, made->items[i].kernel, 2 * a + 1, sizeof(int), &launch->arguments[a].at));
        }
    }
    return LAMINA_OK;
}

static lamina_status replay(lm_device *device, lm_sequence *recorded, double *times_us) {
    const opencl *self = (opencl *)device;
    sequence *list = (sequence *)recorded;
    lamina_status status = LAMINA_OK;
    int sent = 0;
    for (; sent < list->count && status == LAMINA_OK; sent++) {
        const size_t threads = (size_t)list->launches[sent].threads;
        const size_t all = threads * (size_t)list->launches[sent].groups;
        list->items[sent].event = NULL;
        status = CALL(clEnqueueNDRangeKernel, self->queue, list->items[sent].kernel, 1, NULL, &all, &threads, 0, NULL,
                      times_us ? &list->items[sent].event : NULL);
    }
    if (times_us && status == LAMINA_OK)
        status = wait_for(device);
    for (int i = 0; times_us && i < sent; i++)
        status = read_event(self, status, list->items[i].event, &times_us[i]);
    return status;
}

static void discard(lm_device *device, lm_sequence *recorded) {
    sequence *list = (sequence *)recorded;
    for (int i = 0; list && i < list->count && list->items[i].kernel; i++)
        ((opencl *)device)->api.clReleaseKernel(list->items[i].kernel);
    free(list);
}

const lm_driver lm_opencl_driver = {"opencl", lm_source_opencl, open_device, close_device, allocate, release,
                                    copy,     compile,          load,        unload,       record,   replay,
                                    discard,  wait_for};
