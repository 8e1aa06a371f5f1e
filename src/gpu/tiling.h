/* How a layer's work is shared among threads, and the cost model that ranks the ways. */
#pragma once

#include "gpu/device.h"
#include "graph/decode.h"

enum { LM_KNOBS = 7, LM_KNOB_VALUES = 8 };
/* The side of the blocks that tensor cores multiply. A tiling with this many rows uses them. */
enum { LM_TENSOR_BLOCK = 16 };

/* A kernel has these as macros, in capitals. Each template says what they mean to it. */
typedef union lm_tiling {
    struct {
        int vector, rows, columns, across, down, slices, depth;
    };
    int knob[LM_KNOBS];
} lm_tiling;

/* What the cost of a layer depends on. It makes `groups` x `m` x `n` results of `k` terms each. */
typedef struct lm_problem {
    int64_t groups, m, n, k;
    int widest;       /* vector that it can use */
    int finish_cost;  /* instructions for each result */
    bool has_halves;  /* its input and weights can go to tensor cores as they are */
    bool is_planar;   /* its input's channels are not neighbours */
    lm_window window; /* of rank 2 */
} lm_problem;

/* A problem under a tiling. */
typedef struct lm_work {
    int64_t groups;
    int threads, shared_bytes; /* of a group */
    double bytes;              /* that a group moves to or from the device's cache */
    int registers;             /* of a thread */
    double issues, waits;      /* a thread's instructions, and its loads that must follow one another */
} lm_work;

/* One kernel template. */
typedef struct lm_family {
    const char *name, *source;
    int values[LM_KNOBS][LM_KNOB_VALUES]; /* a 0 after the first ends a list */
    /* False if the template cannot take the tiling. */
    bool (*work_of)(const lm_problem *problem, const lm_device_facts *facts, const lm_tiling *tiling, lm_work *work);
} lm_family;

/* A family's tilings are numbered from 0. */
int lm_tiling_count(const lm_family *family);
/* `places`, unless NULL, receives the index of each knob's value. */
lm_tiling lm_tiling_of(const lm_family *family, int number, int places[LM_KNOBS]);

/* Estimated cycles; infinite if the tiling does not suit the problem or fit the device. */
double lm_tiling_cost(const lm_family *family, const lm_problem *problem, const lm_device_facts *facts, int number,
                      lm_work *work);
/* The number of the cheapest, or -1 if none fits. */
int lm_cheapest_tiling(const lm_family *family, const lm_problem *problem, const lm_device_facts *facts);

/* The widest of 4, 2 and 1 that divides `count`. */
static inline int lm_widest_vector(int64_t count) {
    return count % 4 == 0 ? 4 : count % 2 == 0 ? 2 : 1;
}
