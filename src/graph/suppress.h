/* Greedy non-maximum suppression. */
#pragma once

#include "base/size.h"

/* Opposite corners, with the two axes in either order. A box with no area overlaps nothing. */
typedef struct lm_corners {
    float low[2], high[2];
} lm_corners;

/* Intersection over union. */
float lm_overlap(const lm_corners *a, const lm_corners *b);

typedef struct lm_candidate {
    float score;   /* never a NaN */
    int32_t group; /* only boxes of one group suppress each other */
    int64_t index; /* the caller's own */
} lm_candidate;

/* For `corners_of`, where `boxes` holds four floats a box: any two opposite corners. */
lm_corners lm_between_corners(const void *boxes, const lm_candidate *candidate);

typedef struct lm_suppression {
    float max_overlap; /* a box that overlaps a better one by more is dropped */
    int64_t max_kept;
    int64_t max_per_group; /* 0: no limit */
    /* Called once for each candidate that is reached, so few of the boxes that cannot matter are decoded. */
    lm_corners (*corners_of)(const void *context, const lm_candidate *candidate);
    const void *context;
} lm_suppression;

typedef struct lm_survivor {
    lm_candidate candidate;
    lm_corners corners;
} lm_survivor;

/* Fills `kept`, which has room for the lesser of `count` and `max_kept`, best first, and returns how many. Equal scores
 * go by group, then by index. Leaves `candidates` in disorder. */
int64_t lm_suppress(const lm_suppression *rule, lm_candidate *candidates, int64_t count, lm_survivor *kept);
