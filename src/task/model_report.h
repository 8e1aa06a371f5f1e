/* What a model's graph and plan put into a report. Strings stay the model's, so it must outlive the report. */
#pragma once

#include "report/report.h"
#include "task/model_inputs.h"

/* Sets the model's name, size, kind, parameters and ports. `graph` is its inferred clone. */
lamina_status lm_report_describe_model(lm_report *report, const lm_model_inputs *model, const lm_graph *graph);

/* A new report of times measured on a started model, which it describes. */
lamina_status lm_report_of_measurement(lm_model_inputs *model, lm_report **report);

/* Adds a layer for each step of the session's plan, with no times. */
lamina_status lm_report_add_plan(lm_report *report, const lm_model_inputs *model);

/* Measures the machine, and sets those layers' floors. It takes memory, so it follows any measurement of that. */
lamina_status lm_report_add_floors(lm_report *report, const lm_model_inputs *model);

/* Adds a layer for each node of an inferred graph. */
lamina_status lm_report_add_nodes(lm_report *report, const lm_graph *graph);

/* Gives the layers of another tool's report the source nodes, shapes and counts of the nodes that their names match,
 * and counts the layers that matched. */
lamina_status lm_report_match_graph(lm_report *report, const lm_graph *graph, int *matched);

/* Adds a finding if the source graph quantises scores in steps too coarse to hold them. */
lamina_status lm_report_check_scores(lm_report *report, const lm_graph *graph);
