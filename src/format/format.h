/* Model files to and from the graph. No other folder knows a file format. */
#pragma once

#include "graph/graph.h"

/* Tells the format from the content. The graph keeps no pointer into `content`.
 * `folder` holds external weights, or is NULL. A node that Lamina cannot run becomes LM_OP_UNSUPPORTED. */
lamina_status lm_model_parse(lm_arena *arena, lm_bytes content, const char *folder, lm_graph **graph);

/* The same from a file, which errors name. */
lamina_status lm_model_read(lm_arena *arena, const char *path, lm_graph **graph);

/* Writes a source graph, or an edited clone of one, in its own format; a built graph is written as ONNX. A node with a
 * record keeps the record's operator and options, and takes its name and tensors from the graph.
 * ONNX: a quantised tensor is written with QuantizeLinear and DequantizeLinear around it. New nodes raise the opset to
 * 13 or what else they need, as does setting a clone's `opset`; the old nodes are then brought up to it. */
lamina_status lm_model_serialize(lm_arena *arena, const lm_graph *graph, lm_bytes *content);
