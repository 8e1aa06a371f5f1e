/* The part of OpenCL 1.2 that is used, so that the build needs no headers. A test compares it with Khronos's. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct _cl_platform_id *cl_platform_id;
typedef struct _cl_device_id *cl_device_id;
typedef struct _cl_context *cl_context;
typedef struct _cl_command_queue *cl_command_queue;
typedef struct _cl_mem *cl_mem;
typedef struct _cl_program *cl_program;
typedef struct _cl_kernel *cl_kernel;
typedef struct _cl_event *cl_event;

#define LM_OPENCL_CONSTANTS(X) \
    X(CL_DEVICE_NOT_AVAILABLE, -2) \
    X(CL_COMPILER_NOT_AVAILABLE, -3) \
    X(CL_MEM_OBJECT_ALLOCATION_FAILURE, -4) \
    X(CL_OUT_OF_RESOURCES, -5) \
    X(CL_OUT_OF_HOST_MEMORY, -6) \
    X(CL_INVALID_BUFFER_SIZE, -61) \
    X(CL_PLATFORM_NAME, 0x0902) \
    X(CL_DEVICE_TYPE_CPU, 1 << 1) \
    X(CL_DEVICE_TYPE_GPU, 1 << 2) \
    X(CL_DEVICE_TYPE_ACCELERATOR, 1 << 3) \
    X(CL_DEVICE_TYPE, 0x1000) \
    X(CL_DEVICE_MAX_COMPUTE_UNITS, 0x1002) \
    X(CL_DEVICE_MAX_WORK_GROUP_SIZE, 0x1004) \
    X(CL_DEVICE_MAX_MEM_ALLOC_SIZE, 0x1010) \
    X(CL_DEVICE_GLOBAL_MEM_SIZE, 0x101F) \
    X(CL_DEVICE_LOCAL_MEM_TYPE, 0x1022) \
    X(CL_DEVICE_LOCAL_MEM_SIZE, 0x1023) \
    X(CL_DEVICE_NAME, 0x102B) \
    X(CL_DRIVER_VERSION, 0x102D) \
    X(CL_DEVICE_VERSION, 0x102F) \
    X(CL_LOCAL, 1) \
    X(CL_CONTEXT_PLATFORM, 0x1084) \
    X(CL_QUEUE_PROFILING_ENABLE, 1 << 1) \
    X(CL_MEM_READ_WRITE, 1) \
    X(CL_MEM_SIZE, 0x1102) \
    X(CL_PROGRAM_BINARY_SIZES, 0x1165) \
    X(CL_PROGRAM_BINARIES, 0x1166) \
    X(CL_PROGRAM_BUILD_LOG, 0x1183) \
    X(CL_KERNEL_WORK_GROUP_SIZE, 0x11B0) \
    X(CL_PROFILING_COMMAND_START, 0x1282) \
    X(CL_PROFILING_COMMAND_END, 0x1283)

#define LM_OPENCL_FUNCTIONS(X) \
    X(int, clGetPlatformIDs, (unsigned, cl_platform_id *, unsigned *)) \
    X(int, clGetPlatformInfo, (cl_platform_id, unsigned, size_t, void *, size_t *)) \
    X(int, clGetDeviceIDs, (cl_platform_id, uint64_t, unsigned, cl_device_id *, unsigned *)) \
    X(int, clGetDeviceInfo, (cl_device_id, unsigned, size_t, void *, size_t *)) \
    X(cl_context, clCreateContext, \
      (const intptr_t *, unsigned, const cl_device_id *, void (*)(const char *, const void *, size_t, void *), void *, \
       int *)) \
    X(int, clReleaseContext, (cl_context)) \
    X(cl_command_queue, clCreateCommandQueue, (cl_context, cl_device_id, uint64_t, int *)) \
    X(int, clReleaseCommandQueue, (cl_command_queue)) \
    X(int, clFinish, (cl_command_queue)) \
    X(cl_mem, clCreateBuffer, (cl_context, uint64_t, size_t, void *, int *)) \
    X(int, clGetMemObjectInfo, (cl_mem, unsigned, size_t, void *, size_t *)) \
    X(int, clReleaseMemObject, (cl_mem)) \
    X(int, clEnqueueWriteBuffer, \
      (cl_command_queue, cl_mem, unsigned, size_t, size_t, const void *, unsigned, const cl_event *, cl_event *)) \
    X(int, clEnqueueReadBuffer, \
      (cl_command_queue, cl_mem, unsigned, size_t, size_t, void *, unsigned, const cl_event *, cl_event *)) \
    X(cl_program, clCreateProgramWithSource, (cl_context, unsigned, const char **, const size_t *, int *)) \
    X(cl_program, clCreateProgramWithBinary, \
      (cl_context, unsigned, const cl_device_id *, const size_t *, const unsigned char **, int *, int *)) \
    X(int, clBuildProgram, \
      (cl_program, unsigned, const cl_device_id *, const char *, void (*)(cl_program, void *), void *)) \
    X(int, clGetProgramInfo, (cl_program, unsigned, size_t, void *, size_t *)) \
    X(int, clGetProgramBuildInfo, (cl_program, cl_device_id, unsigned, size_t, void *, size_t *)) \
    X(int, clReleaseProgram, (cl_program)) \
    X(cl_kernel, clCreateKernel, (cl_program, const char *, int *)) \
    X(int, clGetKernelWorkGroupInfo, (cl_kernel, cl_device_id, unsigned, size_t, void *, size_t *)) \
    X(int, clSetKernelArg, (cl_kernel, unsigned, size_t, const void *)) \
    X(int, clReleaseKernel, (cl_kernel)) \
    X(int, clEnqueueNDRangeKernel, \
      (cl_command_queue, cl_kernel, unsigned, const size_t *, const size_t *, const size_t *, unsigned, \
       const cl_event *, cl_event *)) \
    X(int, clGetEventProfilingInfo, (cl_event, unsigned, size_t, void *, size_t *)) \
    X(int, clReleaseEvent, (cl_event))
