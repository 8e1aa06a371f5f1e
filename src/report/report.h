/* The one report type: a measurement, an estimate and a vendor's report are all this structure.
 *
 * An unknown number is NaN and an unknown string is NULL; the constructors start everything unknown. Counts are doubles
 * so that they can be unknown too. Strings are kept, not copied: they must live as long as the report's arena. */
#pragma once

#include <math.h>

#include "base/arena.h"

enum { LM_REPORT_SCHEMA = 1, LM_MAX_LAYERS = 1000000 };

typedef enum lm_source { LM_SOURCE_IMPORTED, LM_SOURCE_MEASURED, LM_SOURCE_ESTIMATED, LM_SOURCE_INSPECTED } lm_source;
typedef enum lm_unit { LM_UNIT_UNKNOWN, LM_UNIT_CPU, LM_UNIT_GPU, LM_UNIT_NPU } lm_unit;

typedef enum lm_finding_kind {
    LM_FINDING_FALLBACK,
    LM_FINDING_UNFUSED,
    LM_FINDING_LAYOUT,
    LM_FINDING_UNCOSTED,
    LM_FINDING_COLLAPSED_SCORES,
    LM_FINDING_FAR_FROM_FLOOR,
} lm_finding_kind;

/* Each value's name in JSON. NULL ends a list. */
extern const char *const lm_source_names[], *const lm_unit_names[], *const lm_finding_names[];

typedef struct lm_names {
    const char **items;
    int count;
} lm_names;

/* Of repeated timings. `spread_us` is the standard deviation that the interquartile range implies. */
typedef struct lm_timing {
    double min_us, median_us, mean_us, p90_us, p99_us, max_us, stddev_us, spread_us;
} lm_timing;

/* One operator of a fused layer. A measured time is never shared out among parts. */
typedef struct lm_layer_part {
    const char *name, *op;
    double macs;
} lm_layer_part;

/* One executed step: on an NPU, one fused group. */
typedef struct lm_layer {
    const char *name, *op, *kernel, *precision;
    const char *shape;     /* of its first output */
    const char *reason;    /* why it is not on the accelerator; layers with equal reasons share a finding */
    const char *caused_by; /* on a layer that was only dragged along: the name of the layer that is the root cause */
    const char *layout_in, *layout_out;
    lm_unit unit;
    lm_names origin;  /* its source nodes */
    lm_names tensors; /* their outputs, after which some tools name their layers */
    lm_layer_part *parts;
    int part_count;
    double macs, ops, parameters, bytes_read, bytes_written, weight_bytes;
    double live_bytes; /* working memory in use while it runs */
    double bits_in, bits_out, bits_weight, cycles, mac_cycles;
    double mac_us;   /* the part of its time that is spent computing */
    double time_us;  /* unknown on a layer that was not costed */
    double floor_us; /* the least that the device's compute and memory rates allow */
    double spread_us, min_us, max_us, stddev_us, tuning_us;
    double untuned_us; /* its time before tuning */
} lm_layer;

typedef struct lm_finding {
    lm_finding_kind kind;
    const char *text; /* cause and fix */
    double saves_us;
    bool upper_bound; /* `saves_us` is the time in the affected layers, not an estimate of the fixed graph */
    int *layers;
    int layer_count;
} lm_finding;

/* A model's input or output. */
typedef struct lm_report_port {
    const char *name, *type, *shape;
    double scale, zero_point;
} lm_report_port;

/* A fact that only one tool or verb states. */
typedef struct lm_detail {
    const char *key, *value;
} lm_detail;

typedef struct lm_report lm_report;
struct lm_report {
    lm_arena *arena;
    lm_source source;
    const char *tool, *model, *device;
    const char *kind;      /* "float", "hybrid" or "int8" */
    const char *remainder; /* what the time outside the layers is */
    double total_us;
    double remainder_us;   /* set by lm_report_finish */
    double timed_total_us; /* the total with per-layer timers on */
    double untuned_us;     /* the total before tuning */
    lm_timing latency, preprocess, postprocess;
    double load_us, first_run_us, warmup_us, tuning_us; /* `warmup_us` is the mean of those runs */
    double runs, threads, streams, fps, min_fps, max_fps;
    double macs, ops, parameters, ops_per_second; /* lm_report_finish derives those left unknown */
    double model_bytes, weight_bytes, arena_bytes, peak_memory_bytes, ram_bytes;
    double cpu_load;                            /* percent of all the processors that the process may use */
    double temperature_c, power_w, energy_j;    /* energy is per run */
    double peak_macs_per_us, peak_bytes_per_us; /* the device's roofline */
    const char *calibration;                    /* of an estimate: what its target was fitted to */
    double error_percent;                       /* of an estimate: its target's error on data left out of the fit */

    lm_report_port *inputs, *outputs;
    lm_layer *layers;
    lm_finding *findings;
    lm_detail *details;
    int input_count, output_count, layer_count, finding_count, detail_count;
    lm_names notes;
    lm_report *next; /* another series of the same file */
};

static inline bool lm_known(double value) {
    return !isnan(value);
}

static inline double lm_known_or(double value, double fallback) {
    return isnan(value) ? fallback : value;
}

/* A sum of what is known, which is unknown only when both terms are. */
static inline double lm_known_sum(double a, double b) {
    return isnan(a) ? b : a + lm_known_or(b, 0);
}

lamina_status lm_report_create(lm_arena *arena, lm_source source, lm_report **report);
/* `*layer` is valid until the next layer is added. */
lamina_status lm_report_add_layer(lm_report *report, const char *name, lm_layer **layer);
lamina_status lm_report_add_detail(lm_report *report, const char *key, const char *value);
/* NULL when absent. */
const char *lm_report_detail(const lm_report *report, const char *key);
/* A NULL `name`, the result of a failed allocation, gives LAMINA_ERROR_MEMORY. */
lamina_status lm_names_add(lm_names *names, lm_arena *arena, const char *name);

/* Call on a filled report before writing or comparing it. For it and each further series: makes every string printable,
 * derives the totals, adds the findings of each kind that it has none of yet, and sorts them. */
lamina_status lm_report_finish(lm_report *report);

/* The sum of one number over the layers that know it. */
#define lm_report_sum(report, member) lm_report_sum_at(report, offsetof(lm_layer, member))
double lm_report_sum_at(const lm_report *report, size_t offset);

/* What shares are taken of: the total, or the layers' sum where that is larger or there is no total. */
double lm_report_whole_us(const lm_report *report);

/* The layers of one operator type. */
typedef struct lm_op_total {
    const char *op;
    int count;
    double time_us, macs, ops;
} lm_op_total;

/* Largest first. */
lamina_status lm_report_by_op(const lm_report *report, lm_op_total **totals, int *count);

/* Sorts `samples`. All unknown when there are none, and the deviations are unknown for one. */
lm_timing lm_timing_of(double *samples, size_t count);

/* Sets a layer's time, which is the median, and its spread, least, most and deviation. Sorts `samples`. */
void lm_layer_set_times(lm_layer *layer, double *samples, size_t count);
