// Stands in for libcuda.so.1, with the toolkit's own prototypes. It holds its caller to the driver's rules, and runs
// kernels on the CPU from the sources in $LAMINA_KERNEL_SOURCES, which it compiles against simulated_device.hpp.
//
// SIMULATED_SM and SIMULATED_MEMORY describe the card, and SIMULATED_SM=0 takes it away. With SIMULATED_IDLE, kernels are
// loaded and not run. With SIMULATED_FAULTY, those loaded after that many leave a work group out.
#include <cuda.h>
#include <dlfcn.h>
#include <elf.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <map>
#include <string>
#include <vector>

using run_function = void (*)(unsigned blocks, unsigned threads, void **parameters);

struct CUmod_st {
    std::string image;
    int serial;
    run_function run;
    int parameter_count;
};

struct CUevent_st {
    double milliseconds;
};

struct graph_node {
    CUmod_st *module; // or else
    CUevent event;
    unsigned blocks, threads;
    std::vector<uint64_t> values;
};

struct CUgraph_st {
    std::vector<graph_node> nodes;
};

struct CUgraphExec_st : CUgraph_st {};

struct CUstream_st {
    CUgraph capture;
};

static thread_local int context_depth;
static std::map<CUdeviceptr, size_t> allocations;
static size_t used_bytes;
static int live_objects, modules_loaded;

#define REQUIRE(condition) \
    if (!(condition)) \
    return fprintf(stderr, "%s: not %s\n", __func__, #condition), CUDA_ERROR_INVALID_VALUE
#define IN_CONTEXT REQUIRE(context_depth > 0)

static long setting(const char *name, long usual) {
    return getenv(name) ? atol(getenv(name)) : usual;
}

static bool is_allocated(CUdeviceptr start, size_t bytes) {
    return allocations.count(start) && bytes <= allocations[start];
}

static void stamp(CUevent event) {
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    event->milliseconds = now.tv_sec * 1e3 + now.tv_nsec * 1e-6;
}

template <typename T> static CUresult create(T **object, T value = {}) {
    IN_CONTEXT;
    *object = new T(value);
    live_objects++;
    return CUDA_SUCCESS;
}

template <typename T> static CUresult destroy(T *object) {
    IN_CONTEXT;
    delete object;
    live_objects--;
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned) { return setting("SIMULATED_SM", 86) ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE; }
CUresult cuDriverGetVersion(int *version) { return *version = CUDA_VERSION, CUDA_SUCCESS; }
CUresult cuGetErrorString(CUresult, const char **text) { return *text = "refused", CUDA_SUCCESS; }
CUresult cuGetExportTable(const void **, const CUuuid *) { return CUDA_ERROR_NOT_SUPPORTED; } // NVRTC asks
CUresult cuDeviceGet(CUdevice *device, int) { return *device = 0, CUDA_SUCCESS; }
CUresult cuDeviceGetName(char *name, int size, CUdevice) { return snprintf(name, size, "Simulated"), CUDA_SUCCESS; }

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice) {
    const int sm = setting("SIMULATED_SM", 86);
    const std::map<int, int> answers = {{CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, sm / 10},
                                        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, sm % 10},
                                        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, setting("SIMULATED_UNITS", 8)},
                                        {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 1536},
                                        {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1024},
                                        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, 48 << 10}};
    REQUIRE(answers.count(attribute));
    return *value = answers.at(attribute), CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice) { return *context = (CUcontext)&used_bytes, CUDA_SUCCESS; }

CUresult cuDevicePrimaryCtxRelease(CUdevice) {
    REQUIRE(!context_depth && !live_objects && allocations.empty());
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
    REQUIRE(context == (CUcontext)&used_bytes);
    return context_depth++, CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *) {
    IN_CONTEXT;
    return context_depth--, CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned) { return create(stream); }
CUresult cuStreamDestroy(CUstream stream) { return destroy(stream); }

CUresult cuStreamSynchronize(CUstream stream) {
    REQUIRE(context_depth && !stream->capture);
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *memory, size_t bytes) {
    REQUIRE(context_depth && bytes);
    if (used_bytes + bytes > (size_t)setting("SIMULATED_MEMORY", 1 << 30))
        return CUDA_ERROR_OUT_OF_MEMORY;
    *memory = (CUdeviceptr)memset(aligned_alloc(256, (bytes + 255) / 256 * 256), 0xff, bytes);
    used_bytes += allocations[*memory] = bytes;
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr memory) {
    REQUIRE(context_depth && is_allocated(memory, 0));
    used_bytes -= allocations[memory];
    allocations.erase(memory);
    return free((void *)memory), CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
    REQUIRE(context_depth && !stream->capture && is_allocated(to, bytes));
    return memcpy((void *)to, from, bytes), CUDA_SUCCESS;
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
    REQUIRE(context_depth && !stream->capture && is_allocated(from, bytes));
    return memcpy(to, (void *)from, bytes), CUDA_SUCCESS;
}

// An image has no stated size. A cubin ends with its section or program headers, and PTX with a zero.
CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)image;
    const bool is_cubin = !memcmp(image, ELFMAG, SELFMAG);
    REQUIRE(is_cubin ? header->e_machine == EM_CUDA : !!strstr((const char *)image, ".target sm_"));
    const size_t size = is_cubin ? header->e_shoff : strlen((const char *)image);
    return create(module, {std::string((const char *)image, size), ++modules_loaded});
}

CUresult cuModuleUnload(CUmodule module) { return destroy(module); }

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    REQUIRE(context_depth && module->image.find(name) != std::string::npos);
    *function = (CUfunction)module;
    if (module->run || getenv("SIMULATED_IDLE"))
        return CUDA_SUCCESS;
    const std::string stem = std::string(getenv("LAMINA_KERNEL_SOURCES")) + "/" + name;
    const std::string command = "test -e '" + stem + ".so' || g++ -w -Og -fno-strict-aliasing -fsanitize=alignment " +
                                "-fsanitize-undefined-trap-on-error -shared -fPIC -nostdlib -DKERNEL_FILE='\"" + stem +
                                ".cl\"' -x c++ '" DEVICE_HEADER "' -o '" + stem + ".so' -lm -lc -lgcc";
    REQUIRE(system(command.c_str()) == 0);
    void *library = dlopen((stem + ".so").c_str(), RTLD_NOW);
    REQUIRE(library);
    module->run = (run_function)dlsym(library, "run_kernel");
    module->parameter_count = *(int *)dlsym(library, "parameter_count");
    return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction) {
    REQUIRE(context_depth && attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
    return *value = setting("SIMULATED_THREADS", 1024), CUDA_SUCCESS;
}

// Parameters are a pointer and an int in turn, and are copied now.
CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned grid_y, unsigned grid_z, unsigned threads,
                        unsigned block_y, unsigned block_z, unsigned, CUstream stream, void **parameters, void **) {
    REQUIRE(context_depth && stream->capture && blocks && grid_y * grid_z * block_y * block_z == 1);
    REQUIRE(threads && threads <= setting("SIMULATED_THREADS", 1024));
    graph_node node = {(CUmod_st *)function, nullptr, blocks, threads};
    for (int i = 0; i < node.module->parameter_count; i += 2) {
        REQUIRE(is_allocated(*(CUdeviceptr *)parameters[i], 0));
        node.values.insert(node.values.end(), {*(uint64_t *)parameters[i], *(uint32_t *)parameters[i + 1]});
    }
    node.blocks -= node.module->serial > setting("SIMULATED_FAULTY", 1 << 30);
    return stream->capture->nodes.push_back(node), CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
    REQUIRE(!stream->capture);
    return create(&stream->capture);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    REQUIRE(context_depth && (*graph = stream->capture));
    return stream->capture = nullptr, CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *ready, CUgraph graph, unsigned long long) { return create(ready, {*graph}); }
CUresult cuGraphDestroy(CUgraph graph) { return destroy(graph); }
CUresult cuGraphExecDestroy(CUgraphExec ready) { return destroy(ready); }

CUresult cuGraphLaunch(CUgraphExec ready, CUstream stream) {
    REQUIRE(context_depth && !stream->capture);
    for (graph_node &node : ready->nodes) {
        std::vector<void *> parameters;
        for (uint64_t &value : node.values)
            parameters.push_back(&value);
        if (node.event)
            stamp(node.event);
        else if (node.module->run)
            node.module->run(node.blocks, node.threads, parameters.data());
    }
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned) { return create(event); }
CUresult cuEventDestroy(CUevent event) { return destroy(event); }

// Only an external event becomes a node, and only a capture takes one.
CUresult cuEventRecordWithFlags(CUevent event, CUstream stream, unsigned flags) {
    REQUIRE(context_depth && (flags == CU_EVENT_RECORD_EXTERNAL) == !!stream->capture);
    stream->capture ? stream->capture->nodes.push_back({nullptr, event}) : stamp(event);
    return CUDA_SUCCESS;
}

#undef cuEventElapsedTime // the name that CUDA 11 and 12 have too
extern "C" CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    REQUIRE(context_depth && start->milliseconds && end->milliseconds);
    return *milliseconds = end->milliseconds - start->milliseconds, CUDA_SUCCESS;
}
