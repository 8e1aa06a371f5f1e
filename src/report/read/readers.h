/* One reader per layout. Each is given the whole cleaned text, which it may change, and a place in it where its marker
 * was found. */
#pragma once

#include "report/report.h"
#include "report/text.h"

typedef lamina_status lm_read_function(lm_report *report, char *text, char *marker);

lm_read_function lm_read_lamina_json, lm_read_lamina_csv, lm_read_lamina_table;
lm_read_function lm_read_perfcheck, lm_read_ncs_table, lm_read_ncs_graph;
lm_read_function lm_read_tflite, lm_read_vlab, lm_read_zhouyi, lm_read_pyvlova;
lm_read_function lm_read_kneron, lm_read_kneron_json;
lm_read_function lm_read_onnxruntime, lm_read_trtexec, lm_read_trtexec_log;
lm_read_function lm_read_openvino_csv, lm_read_openvino_json, lm_read_openvino_log, lm_refuse_openvino_summary;
lm_read_function lm_read_vela_layers, lm_read_vela_summary, lm_read_vela_log;

/* The text that a browser would copy from a page: a line per table row, and a tab between cells. An embedded SVG
 * picture gives a line per group, starting with the y of its first label. */
lamina_status lm_html_to_text(lm_arena *arena, const char *html, char **text);

/* Adds a layer by benchmark_model's name for it. "[a, b]:12" is node 12, whose outputs are a and b; older versions give
 * no number, and `index` is then NaN. */
lamina_status lm_tflite_add_node(lm_report *report, const char *cell, lm_layer **layer, double *index);
/* Gives layers the reasons that a delegate's log states. */
void lm_tflite_read_log(lm_report *report, const char *text);

/* Adds a layer whose one source node has the same name. */
lamina_status lm_read_add_node(lm_report *report, const char *name, lm_layer **layer);

/* Adds to `names` the parts of `text` between each `separator`. */
lamina_status lm_read_split(lm_names *names, lm_arena *arena, const char *text, const char *separator);

/* Adds `op` to a fused layer's, after a plus sign. Does nothing for NULL. */
lamina_status lm_read_add_op(lm_layer *layer, lm_arena *arena, const char *op);

/* Says that only the first of several reports was read, if `more`. */
lamina_status lm_read_note_more(lm_report *report, bool more);

/* For a layout that ends with a total, when the text does not. */
lamina_status lm_read_note_cut_short(lm_report *report);
