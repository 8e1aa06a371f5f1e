/* Lamina: runs ONNX and TFLite vision models and times every step.
 *
 * A model is immutable and may be shared by any number of sessions and threads. A session is used by one thread at a
 * time. The library never prints, exits or aborts on bad input: it returns a status. */
#ifndef LAMINA_H
#define LAMINA_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define LAMINA_API __attribute__((visibility("default")))
#define LAMINA_VERSION "0.1.0"
#define LAMINA_MAX_RANK 8

typedef enum lamina_status {
    LAMINA_OK = 0,
    LAMINA_ERROR_IO,          /* a file could not be read or written */
    LAMINA_ERROR_INVALID,     /* a damaged or inconsistent file, or data that a model cannot take */
    LAMINA_ERROR_UNSUPPORTED, /* valid, but not something Lamina runs */
    LAMINA_ERROR_ARGUMENT,    /* the caller's mistake */
    LAMINA_ERROR_LIMIT,       /* past a documented limit */
    LAMINA_ERROR_MEMORY,
    LAMINA_ERROR_DEVICE,
} lamina_status;

/* Why this thread's latest failing call failed. Valid until the thread's next call into the library. */
LAMINA_API const char *lamina_last_error(void);

/* ---- Tensors ---- */

typedef enum lamina_type {
    LAMINA_TYPE_UNKNOWN = 0,
    LAMINA_FLOAT32,
    LAMINA_FLOAT16,
    LAMINA_FLOAT64,
    LAMINA_INT8,
    LAMINA_UINT8,
    LAMINA_INT16,
    LAMINA_UINT16,
    LAMINA_INT32,
    LAMINA_UINT32,
    LAMINA_INT64,
    LAMINA_UINT64,
    LAMINA_BOOL,
    LAMINA_TYPE_COUNT
} lamina_type;

/* NumPy's name for the type, such as "float32". */
LAMINA_API const char *lamina_type_name(lamina_type type);
LAMINA_API size_t lamina_type_size(lamina_type type);

/* A rank or an extent of -1 is not known yet. */
typedef struct lamina_shape {
    int rank;
    int64_t dim[LAMINA_MAX_RANK];
} lamina_shape;

/* Dense, row-major data in the model file's own axis order. */
typedef struct lamina_tensor {
    lamina_type type;
    lamina_shape shape;
    void *data;
    size_t bytes; /* the size of the memory at `data` */
} lamina_tensor;

/* ---- Models ---- */

typedef struct lamina_model lamina_model;

/* An input or output as the file declares it. */
typedef struct lamina_port {
    const char *name;
    lamina_type type;
    lamina_shape shape;
    const char *dim_name[LAMINA_MAX_RANK]; /* of a free dimension, or NULL */
    float scale;                           /* real = scale * (stored - zero_point); 0 when not quantised */
    int32_t zero_point;
} lamina_port;

/* Loads an ONNX or TFLite file, or a built-in network such as "zoo:mobilenet_v2". */
LAMINA_API lamina_status lamina_model_load(const char *path, lamina_model **model);

/* Loads a copy of `data`. External weights are looked up in `folder`, and refused when it is NULL. */
LAMINA_API lamina_status lamina_model_load_memory(const void *data, size_t size, const char *folder,
                                                  lamina_model **model);

/* Sessions keep their model alive, so it may be freed before them. */
LAMINA_API void lamina_model_free(lamina_model *model);

LAMINA_API int lamina_model_input_count(const lamina_model *model);
LAMINA_API int lamina_model_output_count(const lamina_model *model);

/* NULL when `index` is out of range. */
LAMINA_API const lamina_port *lamina_model_input(const lamina_model *model, int index);
LAMINA_API const lamina_port *lamina_model_output(const lamina_model *model, int index);

/* ---- Sessions ---- */

typedef struct lamina_session lamina_session;

typedef enum lamina_precision {
    LAMINA_PRECISION_DEFAULT = 0, /* any method that keeps float32 accuracy */
    LAMINA_PRECISION_STRICT,      /* float32 arithmetic only */
    LAMINA_PRECISION_FAST,        /* 16-bit floats where the device gains from them */
} lamina_precision;

typedef enum lamina_fuse {
    LAMINA_FUSE_ALL = 0, /* whole blocks */
    LAMINA_FUSE_OPS,     /* a convolution with its epilogue */
    LAMINA_FUSE_NONE,    /* a step per source node */
} lamina_fuse;

/* Steps that a GPU cannot run fall back to the CPU. */
typedef enum lamina_device {
    LAMINA_DEVICE_CPU = 0,
    LAMINA_DEVICE_OPENCL,
    LAMINA_DEVICE_CUDA,
} lamina_device;

/* All zero is the default. */
typedef struct lamina_options {
    int threads; /* 0: one per physical core that the affinity mask and the CPU quota allow, but for little ones */
    lamina_precision precision;
    lamina_fuse fuse;
    const char *isa; /* a cap, such as "avx2"; "reference" runs every operator's plain definition; NULL: the best */
    bool untuned;    /* ignore the choices that lamina_session_tune has remembered */
    lamina_device device;
    bool resizable; /* inputs may have other extents than the file fixes, as far as its operators can follow */
} lamina_options;

/* `options` may be NULL. Fails, listing every node at fault, when the model holds something that Lamina cannot run. */
LAMINA_API lamina_status lamina_session_create(lamina_model *model, const lamina_options *options,
                                               lamina_session **session);
LAMINA_API void lamina_session_free(lamina_session *session);

/* Plans for the types and shapes of `inputs`, whose data is not read, so that the first run need not. Unless `outputs`
 * is NULL, sets each one's type, shape and bytes; a shape that depends on data has rank -1. */
LAMINA_API lamina_status lamina_session_prepare(lamina_session *session, const lamina_tensor *inputs,
                                                lamina_tensor *outputs);

/* Both arrays are in the model's order. An output whose `data` is the caller's is written there. One whose `data` is
 * NULL, or as the latest run left it, is pointed at the session's own memory, valid until the session's next run or
 * prepare. Types and shapes are filled in. After the first run, a run allocates nothing while shapes stay the same and
 * none depends on data. */
LAMINA_API lamina_status lamina_session_run(lamina_session *session, const lamina_tensor *inputs,
                                            lamina_tensor *outputs);

/* ---- Profiling ---- */

/* One operator inside a step. */
typedef struct lamina_part {
    const char *name;
    const char *op;
    int64_t macs;
} lamina_part;

/* One executed step of a plan. A count that depends on data is -1 until the step has run. */
typedef struct lamina_step {
    const char *name;
    const char *op;            /* such as "Conv+Relu6" */
    const char *kernel;        /* such as "avx2/winograd4"; "reference" for the plain definition */
    const char *precision;     /* such as "int8" */
    const char *unit;          /* "cpu" or "gpu"; an "Upload" or a "Download" is the GPU's */
    const char *reason;        /* why the step is not on the GPU, or why a fall-back needs this transfer; or NULL */
    const char *const *origin; /* the names of the file's nodes that it stands for; none for a layout change */
    int origin_count;
    const lamina_part *parts;
    int part_count;
    lamina_shape shape; /* of its first output */
    int64_t macs, ops, parameters, bytes_read, bytes_written;
    int64_t live_bytes; /* working memory in use while it runs */
    double floor_us;    /* the least time that this machine's compute and memory rates allow; see below */
    double time_us;     /* in the latest timed run; NaN before one */
} lamina_step;

/* The current plan: that of the latest run or prepare. */
typedef struct lamina_plan {
    const char *isa;
    const char *gpu, *driver; /* its name, and the versions of its software; NULL on the CPU */
    int threads;
    const lamina_step *steps;
    int step_count;
    size_t arena_bytes;  /* tensors and scratch */
    size_t weight_bytes; /* packed weights, shared by the model's sessions */
} lamina_plan;

/* Turns the per-step timers on or off. They are off in a new session. */
LAMINA_API void lamina_session_set_timers(lamina_session *session, bool on);

/* NULL before the first run or prepare. Valid until the next. */
LAMINA_API const lamina_plan *lamina_session_plan(lamina_session *session);

/* Measures this machine's compute and memory rates, in some tens of milliseconds. Until then `floor_us` is NaN. */
LAMINA_API lamina_status lamina_session_measure_floors(lamina_session *session);

/* ---- Tuning ---- */

/* All zero is the default. */
typedef struct lamina_tuning {
    double seconds;                               /* the budget; 0: 30 */
    void (*progress)(void *context, double done); /* called now and then, with `done` from 0 to 1 */
    void *context;
} lamina_tuning;

/* Medians. Where tuning parts one step into several, the first has its untuned time and the others NaN. */
typedef struct lamina_tuned_step {
    double untuned_us, tuned_us, tuning_us;
} lamina_tuned_step;

/* Valid until the session is tuned again or freed. */
typedef struct lamina_tuned {
    lamina_tuned_step whole;
    const lamina_tuned_step *steps; /* of the tuned plan */
    int step_count;
    int variants_tried, variants_kept;
    int variants_wrong; /* GPU kernels that were thrown out for their results */
    bool is_complete;   /* the budget was enough to try every variant */
    const char *path;   /* of the file that remembers the choices */
} lamina_tuned;

/* Searches each step's kernels, tilings and fusions on `inputs`, and keeps the wins that are beyond noise. They are
 * remembered under $XDG_CACHE_HOME for later sessions with the same model, machine, version and options. Integer
 * results do not change. `tuning` may be NULL. */
LAMINA_API lamina_status lamina_session_tune(lamina_session *session, const lamina_tensor *inputs,
                                             const lamina_tuning *tuning, lamina_tuned *result);

#ifdef __cplusplus
}
#endif
#endif
