/* Two finished reports, layer beside layer. */
#pragma once

#include "report/write.h"

typedef enum lm_verdict {
    LM_VERDICT_NONE,          /* a side has no time */
    LM_VERDICT_NOISE_UNKNOWN, /* neither side says how its times vary */
    LM_VERDICT_WITHIN_NOISE,
    LM_VERDICT_FASTER,
    LM_VERDICT_SLOWER,
} lm_verdict;

/* "" for LM_VERDICT_NONE. */
const char *lm_verdict_name(lm_verdict verdict);

/* One report's layers in a group. */
typedef struct lm_side {
    int *layers;
    int count;
    double time_us, spread_us, macs;
} lm_side;

/* Layers that share source nodes, directly or through each other. One that did not match has an empty side. */
typedef struct lm_group {
    const char *name;
    lm_side sides[2];
    lm_verdict verdict; /* of the second against the first */
} lm_group;

typedef struct lm_comparison {
    const lm_report *reports[2];
    lm_group total;
    lm_group *groups; /* the matched ones first, in the first report's order */
    int group_count, matched_count;
    int matched_layers[2], convolutions[2], matched_convolutions[2];
} lm_comparison;

lamina_status lm_compare(const lm_report *first, const lm_report *second, lm_comparison *comparison);

static inline double lm_group_change_us(const lm_group *group) {
    return group->sides[1].time_us - group->sides[0].time_us;
}

/* Ends with NULL. Each is also the name of a writer of reports. */
extern const char *const lm_comparison_formats[];

/* `format` is an index in lm_comparison_formats. */
lamina_status lm_comparison_write(const lm_comparison *comparison, int format, lm_style style, FILE *out);
