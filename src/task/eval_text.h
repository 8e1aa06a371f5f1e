#pragma once

#include <jansson.h>
#include <stdio.h>

/* Prints what `eval` gives as JSON, for people. */
void lm_print_evaluation(FILE *stream, const json_t *document);
