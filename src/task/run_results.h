/* What `run` says of one input, as JSON and as text. */
#pragma once

#include "task/predictor.h"

/* Of the predictor's latest run; `item` is the place in a batch, or -1. NULL when memory runs out. */
json_t *lm_json_result(const lm_predictor *predictor, const char *path, bool photo, int64_t item,
                       const lm_predictions *predictions);

void lm_print_result(FILE *stream, const json_t *result);
