/* The parts of the CUDA driver API and NVRTC that are used, so that the build needs no toolkit. All are in CUDA 11.4,
 * under the names that the libraries export. A test compares them with the toolkit's headers. */
#pragma once

#include <stddef.h>

typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st *CUcontext;
typedef struct CUmod_st *CUmodule;
typedef struct CUfunc_st *CUfunction;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;
typedef struct CUgraph_st *CUgraph;
typedef struct CUgraphExec_st *CUgraphExec;
typedef struct _nvrtcProgram *nvrtcProgram;

#define LM_CUDA_CONSTANTS(X) \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2) \
    X(CUDA_ERROR_NO_DEVICE, 100) \
    X(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1) \
    X(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, 8) \
    X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16) \
    X(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 39) \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75) \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76) \
    X(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 0) \
    X(CU_STREAM_NON_BLOCKING, 1) \
    X(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, 1) \
    X(CU_EVENT_DEFAULT, 0) \
    X(CU_EVENT_RECORD_DEFAULT, 0) \
    X(CU_EVENT_RECORD_EXTERNAL, 1)

/* Results and other enumerations are unsigned. */
#define LM_CUDA_FUNCTIONS(X) \
    X(unsigned, cuInit, (unsigned)) \
    X(unsigned, cuDriverGetVersion, (int *)) \
    X(unsigned, cuGetErrorString, (unsigned, const char **)) \
    X(unsigned, cuDeviceGet, (int *, int)) \
    X(unsigned, cuDeviceGetName, (char *, int, int)) \
    X(unsigned, cuDeviceGetAttribute, (int *, unsigned, int)) \
    X(unsigned, cuDevicePrimaryCtxRetain, (CUcontext *, int)) \
    X(unsigned, cuDevicePrimaryCtxRelease_v2, (int)) \
    X(unsigned, cuCtxPushCurrent_v2, (CUcontext)) \
    X(unsigned, cuCtxPopCurrent_v2, (CUcontext *)) \
    X(unsigned, cuStreamCreate, (CUstream *, unsigned)) \
    X(unsigned, cuStreamSynchronize, (CUstream)) \
    X(unsigned, cuStreamDestroy_v2, (CUstream)) \
    X(unsigned, cuMemAlloc_v2, (CUdeviceptr *, size_t)) \
    X(unsigned, cuMemFree_v2, (CUdeviceptr)) \
    X(unsigned, cuMemcpyHtoDAsync_v2, (CUdeviceptr, const void *, size_t, CUstream)) \
    X(unsigned, cuMemcpyDtoHAsync_v2, (void *, CUdeviceptr, size_t, CUstream)) \
    X(unsigned, cuModuleLoadData, (CUmodule *, const void *)) \
    X(unsigned, cuModuleGetFunction, (CUfunction *, CUmodule, const char *)) \
    X(unsigned, cuModuleUnload, (CUmodule)) \
    X(unsigned, cuFuncGetAttribute, (int *, unsigned, CUfunction)) \
    X(unsigned, cuLaunchKernel, \
      (CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, CUstream, void **, void **)) \
    X(unsigned, cuStreamBeginCapture_v2, (CUstream, unsigned)) \
    X(unsigned, cuStreamEndCapture, (CUstream, CUgraph *)) \
    X(unsigned, cuGraphInstantiateWithFlags, (CUgraphExec *, CUgraph, unsigned long long)) \
    X(unsigned, cuGraphLaunch, (CUgraphExec, CUstream)) \
    X(unsigned, cuGraphExecDestroy, (CUgraphExec)) \
    X(unsigned, cuGraphDestroy, (CUgraph)) \
    X(unsigned, cuEventCreate, (CUevent *, unsigned)) \
    X(unsigned, cuEventRecordWithFlags, (CUevent, CUstream, unsigned)) \
    X(unsigned, cuEventElapsedTime, (float *, CUevent, CUevent)) \
    X(unsigned, cuEventDestroy_v2, (CUevent))

#define LM_NVRTC_FUNCTIONS(X) \
    X(unsigned, nvrtcVersion, (int *, int *)) \
    X(const char *, nvrtcGetErrorString, (unsigned)) \
    X(unsigned, nvrtcGetNumSupportedArchs, (int *)) \
    X(unsigned, nvrtcGetSupportedArchs, (int *)) \
    X(unsigned, nvrtcCreateProgram, \
      (nvrtcProgram *, const char *, const char *, int, const char *const *, const char *const *)) \
    X(unsigned, nvrtcCompileProgram, (nvrtcProgram, int, const char *const *)) \
    X(unsigned, nvrtcGetProgramLogSize, (nvrtcProgram, size_t *)) \
    X(unsigned, nvrtcGetProgramLog, (nvrtcProgram, char *)) \
    X(unsigned, nvrtcGetCUBINSize, (nvrtcProgram, size_t *)) \
    X(unsigned, nvrtcGetCUBIN, (nvrtcProgram, char *)) \
    X(unsigned, nvrtcGetPTXSize, (nvrtcProgram, size_t *)) \
    X(unsigned, nvrtcGetPTX, (nvrtcProgram, char *)) \
    X(unsigned, nvrtcDestroyProgram, (nvrtcProgram *))
