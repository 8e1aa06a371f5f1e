/* ONNX files, to and from the graph. */
#pragma once

#include "graph/graph.h"

enum { LM_ONNX_OLDEST_OPSET = 7, LM_ONNX_NEWEST_OPSET = 29 };

/* Where external weights may be. */
typedef struct lm_onnx_folders {
    const char *given;  /* their names are relative to this; NULL refuses them */
    const char *linked; /* where the model really lies, and so where their links may lead; or NULL */
} lm_onnx_folders;

/* Whether `content` starts as an ONNX model does. */
bool lm_onnx_recognise(lm_bytes content);

/* The graph keeps no pointer into `content`. */
lamina_status lm_onnx_parse(lm_arena *arena, lm_bytes content, lm_onnx_folders folders, lm_graph **graph);

lamina_status lm_onnx_serialize(lm_arena *arena, const lm_graph *graph, lm_bytes *content);
