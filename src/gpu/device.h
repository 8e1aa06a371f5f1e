/* A GPU, behind the few calls that OpenCL and CUDA have in common. Their libraries are loaded when one is opened. */
#pragma once

#include "base/file.h"

/* What tiles are chosen by. */
typedef struct lm_device_facts {
    int units;                     /* multiprocessors, or shader cores */
    int lanes;                     /* multiply-adds that a unit makes in a cycle */
    int warp;                      /* threads that run in step */
    int resident;                  /* threads that a unit holds */
    int registers;                 /* that a thread can use without spilling, or crowding others out */
    int latency;                   /* cycles that a load waits */
    int max_threads, shared_bytes; /* of a work group */
    bool has_shared_memory;        /* and not a part of the ordinary cache under that name */
    bool has_tensor_cores;
} lm_device_facts;

/* The first part of a driver's own record. */
typedef struct lm_device {
    const struct lm_driver *driver;
    char name[256];
    char versions[256]; /* of all that decides what a kernel compiles to */
    lm_device_facts facts;
    bool has_own_cache; /* of compiled kernels, which serves better than ours */
} lm_device;

typedef unsigned long long lm_device_memory; /* a cl_mem or a CUdeviceptr; 0 is none */

typedef struct lm_program {
    char name[48]; /* of its one kernel */
    void *handle;
    int max_threads; /* that it can run in a work group */
} lm_program;

/* A kernel takes each as two parameters. */
typedef struct lm_argument {
    lm_device_memory memory;
    int at; /* in elements */
} lm_argument;

typedef struct lm_launch {
    const lm_program *program;
    lm_argument *arguments;
    int argument_count;
    int groups, threads;
} lm_launch;

enum { LM_MAX_ARGUMENTS = 64 };

/* Launches made ready to be repeated. */
typedef struct lm_sequence lm_sequence;

typedef enum lm_direction { LM_UPLOAD, LM_DOWNLOAD } lm_direction;

/* Work is done in order, and may be under way until `wait`. A call that is given a place for times waits, and reads
 * them from the device's own clock. */
typedef struct lm_driver {
    const char *name;
    const char *dialect;                       /* the first part of every kernel's source */
    lamina_status (*open)(lm_device **device); /* even on failure, leaves NULL or a device to close */
    void (*close)(lm_device *device);
    lamina_status (*allocate)(lm_device *device, size_t bytes, lm_device_memory *memory);
    void (*release)(lm_device *device, lm_device_memory memory);
    lamina_status (*copy)(lm_device *device, lm_direction direction, lm_device_memory memory, void *host, size_t bytes,
                          double *time_us);
    /* Makes a program that has its name. Unless `binary` is NULL, it receives what `load` can make it from again. */
    lamina_status (*compile)(lm_device *device, const char *source, lm_program *program, lm_arena *arena,
                             lm_bytes *binary);
    lamina_status (*load)(lm_device *device, lm_bytes binary, lm_program *program);
    void (*unload)(lm_device *device, lm_program *program);
    /* Keeps `launches`. Even on failure, leaves NULL or a sequence to discard. */
    lamina_status (*record)(lm_device *device, const lm_launch *launches, int count, lm_sequence **sequence);
    lamina_status (*replay)(lm_device *device, lm_sequence *sequence, double *times_us);
    void (*discard)(lm_device *device, lm_sequence *sequence);
    lamina_status (*wait)(lm_device *device);
} lm_driver;

extern const lm_driver lm_opencl_driver, lm_cuda_driver;

/* Compiles a kernel of `family`, or loads it from the user's cache. `source` calls it KERNEL_NAME. */
lamina_status lm_program_build(lm_device *device, const char *family, const char *source, lm_program *program);
/* Takes a program that will not be wanted again out of the cache. */
void lm_program_forget(const lm_program *program);

/* New device memory that holds a copy of `data`. */
lamina_status lm_device_upload(lm_device *device, const void *data, size_t bytes, lm_device_memory *memory);
