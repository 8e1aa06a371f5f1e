/* TFLite files to and from the graph. See format/format.h for what the arguments mean. */
#pragma once

#include "format/int8.h"

bool lm_tflite_recognise(lm_bytes content);
lamina_status lm_tflite_parse(lm_arena *arena, lm_bytes content, lm_graph **graph);

/* Takes a graph that lm_tflite_parse made, or an edited clone. A node without a record must be LM_OP_CONVERT. */
lamina_status lm_tflite_serialize(lm_arena *arena, const lm_graph *graph, lm_bytes *content);

lm_int8_form lm_tflite_int8_form(const lm_node *node);
