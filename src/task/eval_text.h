#pragma once

#include <jansson.h>
#include <stdio.h>

/* Prints what `eval` gives as JSON, for people. */
void lm_print_evaluation(FILE *stream, const json_t *document);

/* Prints what lm_agreement_json gives. */
void lm_print_agreement(FILE *stream, const json_t *agreement);
