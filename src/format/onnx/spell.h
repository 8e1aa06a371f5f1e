/* Writes an operator of ONNX Runtime's own, or a rare one, as common ones, message for message, before the graph is
 * read. After a failure every call does nothing, so the caller checks `status` once at the end. */
#pragma once

#include "format/onnx/message.h"

typedef struct onnx_speller {
    lm_arena *arena;
    const onnx_node *from;
    int opset;
    onnx_node **nodes;
    size_t count;
    lamina_status status;
} onnx_speller;

/* False for a form of the operator that it cannot spell, whereupon the nodes that it added are dropped. */
typedef bool onnx_spelling(onnx_speller *s);

typedef struct onnx_spelling_row {
    const char *name;
    onnx_spelling *spell;
    const char *refusal; /* why `spell` may return false */
    bool standard;       /* in the standard domain, else in com.microsoft */
} onnx_spelling_row;

/* NULL for an operator that has no spelling. */
const onnx_spelling_row *lm_onnx_spelling_of(const onnx_node *node);

/* Replaces every node of the graph that can be spelt out. */
lamina_status lm_onnx_spell_out(lm_arena *arena, int opset, onnx_graph *graph);

/* ---- The node being replaced; an omitted input or output is "" ---- */

const char *lm_spell_input(const onnx_speller *s, size_t index);
const char *lm_spell_output(const onnx_speller *s, size_t index);
/* All zeros when absent. */
const onnx_attribute *lm_spell_attribute(const onnx_speller *s, const char *name);
float lm_spell_float(const onnx_speller *s, const char *name, float fallback);

/* ---- New nodes: each call gives the name of the node's output ---- */

const char *lm_spell_node(onnx_speller *s, const char *op, const char *const *inputs, size_t count);
#define SPELL(s, op, ...) \
    lm_spell_node(s, op, (const char *[]){__VA_ARGS__}, sizeof((const char *[]){__VA_ARGS__}) / sizeof(char *))

/* A constant, of which `rank` 0 is one value and 1 a list. */
const char *lm_spell_floats(onnx_speller *s, const float *values, size_t count, int rank);
const char *lm_spell_ints(onnx_speller *s, const int64_t *values, size_t count, int rank);
#define SPELL_INTS(s, ...) lm_spell_ints(s, (int64_t[]){__VA_ARGS__}, LM_COUNT(((int64_t[]){__VA_ARGS__})), 1)

/* ---- The newest node ---- */

const char *lm_spell_further_output(onnx_speller *s);
/* Its last output becomes output `index` of the replaced node, if that is not omitted. Gives the output's name. */
const char *lm_spell_result(onnx_speller *s, size_t index);
/* It does the replaced node's main work, and takes its name. */
void lm_spell_take_name(onnx_speller *s);
void lm_spell_take_domain(onnx_speller *s);
/* It gets the replaced node's attributes, but for those whose names begin with `except`, which may be NULL. */
void lm_spell_take_attributes(onnx_speller *s, const char *except);
/* `attribute` needs its name, type and value alone. */
void lm_spell_set(onnx_speller *s, onnx_attribute attribute);
