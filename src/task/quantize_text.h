#pragma once

#include <jansson.h>
#include <stdio.h>

/* Prints what `quantize` gives as JSON, for people. */
void lm_print_quantisation(FILE *stream, const json_t *document);
