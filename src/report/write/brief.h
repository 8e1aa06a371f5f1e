/* Shorter spellings for a narrow table. Each takes NULL too. Use as lm_brief_op(op).text inside one call. */
#pragma once

typedef struct lm_brief {
    char text[256];
} lm_brief;

/* A block of several convolutions leaves out their activations: "Conv+DwConv+Conv+Add". */
lm_brief lm_brief_op(const char *op);

/* Without the instruction set, where `device` ends with it. */
lm_brief lm_brief_kernel(const char *kernel, const char *device);
