/* A chip and its toolchain, as a target file describes them. docs/targets.md gives each field's meaning. */
#pragma once

#include <jansson.h>

#include "npu/selector.h"

/* The start of each member of a named collection. */
typedef struct lm_entry {
    const char *name;
    lm_selector selector;
} lm_entry;

#define LM_ENTRIES(type) \
    struct { \
        type *items; \
        int count; \
    }

typedef struct lm_rule {
    lm_entry entry;
    lm_conditions require;
    const char *why, *fix;
} lm_rule;

typedef struct lm_fusion {
    lm_entry entry; /* selects the operation that joins */
    lm_selector into;
    bool before, last;
    double output_cycles;
} lm_fusion;

/* How the toolchain counts arithmetic, beyond two operations to a MAC. */
typedef struct lm_counting {
    lm_entry entry;
    double per_output, per_input, channel_multiple;
} lm_counting;

/* One way of using a processor's arithmetic: it takes `cycles` over a tile of these extents. */
typedef struct lm_engine {
    lm_entry entry;
    double rows, columns, outputs, inputs, kernel, taps;
    double cycles, row_cycles, output_cycles;
    bool ignores_stride, gpu;
} lm_engine;

typedef struct lm_bus {
    double bytes_per_cycle; /* 0: it is never the limit */
    double burst;           /* a shorter transfer takes as long as this many bytes */
} lm_bus;

/* One way of sharing the working buffer, in elements. */
typedef struct lm_buffer_split {
    lm_entry entry;
    double inputs, outputs;
} lm_buffer_split;

typedef struct lm_processor {
    double mhz, macs_per_cycle, layer_cycles, overlap;
    lm_selector free;
    LM_ENTRIES(lm_engine) engines;
    struct {
        double bytes, largest_tensor;
        lm_selector streams, spills;
        lm_bus on_chip, external, weights;
    } memory;
    struct {
        const char *name, *plain;
        double lanes, granule;
    } layout;
    struct {
        double rows, columns, channels;
        LM_ENTRIES(lm_buffer_split) splits;
    } blocks;
    struct {
        double per_cycle, size_factor, channel_bytes;
        bool compressed;
    } weights;
} lm_processor;

typedef enum lm_conversion { LM_TAKES_AS_IS, LM_CONVERTS_TO_INT8, LM_CONVERTS_TO_FLOAT16 } lm_conversion;
typedef enum lm_evidence { LM_UNCALIBRATED, LM_VENDOR_ESTIMATE, LM_MEASUREMENT } lm_evidence;
extern const char *const lm_evidence_names[];

/* Medians, in percent; NaN where there was nothing to compare. */
typedef struct lm_errors {
    double in_sample, left_out;
} lm_errors;

typedef struct lm_calibration {
    lm_evidence evidence;
    const char *data;
    lm_errors totals, convolutions;
} lm_calibration;

enum { LM_MAX_FIELD_DEPTH = 6 };

/* A number that the file leaves to the fit. */
typedef struct lm_coefficient {
    const char *keys[LM_MAX_FIELD_DEPTH]; /* the way to it, ending with NULL */
    double *value;
    double start, most;
} lm_coefficient;

typedef struct lm_target {
    const char *name, *chip, *based_on, *note;
    const char *given; /* the name or path that it was loaded by */
    lm_format format;  /* LM_FORMAT_BUILT: the toolchain reads either */
    lm_conversion conversion;
    bool per_tensor, integer_io; /* how a model should be quantised for it */
    const bool *operators;
    LM_ENTRIES(lm_rule) rules;
    LM_ENTRIES(lm_fusion) fusions;
    LM_ENTRIES(lm_counting) counts;
    lm_selector stages[LM_KIND_COUNT - LM_OP_COUNT];
    lm_processor npu, host;
    struct {
        double us, bytes_per_us;
    } crossing;
    lm_calibration calibration;
    lm_coefficient *coefficients;
    int coefficient_count;
    lm_bytes file;
} lm_target;

/* The built-in targets' names; NULL past the last. */
const char *lm_target_name(int index);

/* A built-in target, or else a file. Errors name it and the field. */
lamina_status lm_target_load(lm_arena *arena, const char *name_or_path, lm_target **target);

/* Fills a zeroed target from a document whose `based_on` has been applied. */
lamina_status lm_target_parse(lm_arena *arena, json_t *document, lm_target *target);

/* Writes the target's own file with its coefficients' present values and `calibration`, which it takes over. */
lamina_status lm_target_write(const lm_target *target, json_t *calibration, FILE *out);

/* Its error on data left out of the fit: on whole networks where that is known, or else on convolutions. */
double lm_target_error(const lm_target *target);
/* What it was calibrated on, in a word or two, and in full. NULL when memory runs out. */
const char *lm_target_basis(const lm_target *target);
const char *lm_target_calibration(const lm_target *target, lm_arena *arena);
