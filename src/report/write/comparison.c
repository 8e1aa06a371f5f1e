/* A comparison as text, JSON, CSV, Markdown or a page. */
#include "report/compare.h"
#include "report/write/document.h"
#include "report/write/writers.h"

enum { TEXT, JSON, CSV, MARKDOWN, HTML };
const char *const lm_comparison_formats[] = {
    [TEXT] = "text", [JSON] = "json", [CSV] = "csv", [MARKDOWN] = "markdown", [HTML] = "html", NULL};

static const char *const side_keys[] = {"a", "b"}, *const side_names[] = {"A", "B"};

static double ratio_of(const lm_group *group) {
    return group->sides[1].time_us / group->sides[0].time_us;
}

static json_t *side_json(const lm_side *side) {
    json_t *layers = json_array();
    for (int i = 0; i < side->count; i++)
        layers = lm_json_with_item(layers, json_integer(side->layers[i]));
    return json_pack("{so so so so}", "layers", layers, "time_us", lm_json_figure(side->time_us), "spread_us",
                     lm_json_figure(side->spread_us), "macs", lm_json_figure(side->macs));
}

static json_t *group_json(const lm_group *group) {
    return json_pack("{so so so so so so}", "name", lm_json_name(group->name), "a", side_json(&group->sides[0]), "b",
                     side_json(&group->sides[1]), "change_us", lm_json_figure(lm_group_change_us(group)), "ratio",
                     lm_json_figure(ratio_of(group)), "verdict",
                     lm_json_name(lm_text_or(lm_verdict_name(group->verdict), NULL)));
}

static json_t *comparison_json(const lm_comparison *comparison) {
    json_t *lists[2] = {json_array(), json_array()}, *matched = json_object();
    for (int i = 0; i < comparison->group_count; i++) {
        json_t **list = &lists[i >= comparison->matched_count];
        *list = lm_json_with_item(*list, group_json(&comparison->groups[i]));
    }
    for (int side = 0; side < 2; side++)
        matched = lm_json_with(matched, side_keys[side],
                               json_pack("{si si si si}", "layers", comparison->matched_layers[side], "of_layers",
                                         comparison->reports[side]->layer_count, "convolutions",
                                         comparison->matched_convolutions[side], "of_convolutions",
                                         comparison->convolutions[side]));
    return json_pack("{si so so so so so so}", "schema", LM_REPORT_SCHEMA, "total", group_json(&comparison->total),
                     "matched", matched, "groups", lists[0], "unmatched", lists[1], "a",
                     lm_json_report(comparison->reports[0]), "b", lm_json_report(comparison->reports[1]));
}

/* The operators of a side's layers. */
static void add_ops(lm_grid *grid, const lm_report *report, const lm_side *side) {
    const char **ops = (const char **)lm_arena_alloc(grid->arena, (size_t)side->count, sizeof(const char *));
    for (int i = 0; ops && i < side->count; i++)
        ops[i] = lm_text_or(report->layers[side->layers[i]].op, "?");
    const char *joined = ops ? lm_text_join(grid->arena, ops, side->count, ", ") : NULL;
    grid->failed |= !joined;
    lm_grid_add(grid, joined);
}

static void add_group(lm_grid *grid, const lm_comparison *comparison, const lm_group *group, lm_time_unit unit) {
    lm_grid_add(grid, group->name);
    for (int side = 0; side < 2; side++)
        add_ops(grid, comparison->reports[side], &group->sides[side]);
    for (int side = 0; side < 2; side++)
        lm_grid_add(grid, lm_in_unit(group->sides[side].time_us, unit).text);
    lm_grid_add(grid, lm_in_unit(lm_group_change_us(group), unit).text);
    lm_grid_add(grid, lm_as_fixed(ratio_of(group), 2).text);
    lm_grid_add(grid, group->verdict == LM_VERDICT_NOISE_UNKNOWN ? NULL : lm_verdict_name(group->verdict));
}

static lamina_status write_csv(const lm_comparison *comparison, FILE *out) {
    static const lm_column columns[] = {{.title = "name"},         {.title = "a_ops"},
                                        {.title = "b_ops"},        {"a_us", .number = true},
                                        {"b_us", .number = true},  {"change_us", .number = true},
                                        {"ratio", .number = true}, {.title = "verdict"}};
    static const lm_time_unit microseconds = {"us", 1, 3};
    lm_grid grid = {.arena = comparison->reports[0]->arena, .columns = columns, .column_count = LM_COUNT(columns)};
    for (int i = 0; i < comparison->group_count; i++)
        add_group(&grid, comparison, &comparison->groups[i], microseconds);
    add_group(&grid, comparison, &comparison->total, microseconds);
    return lm_grid_csv(&grid, out);
}

static void print_side(lm_document *document, const lm_comparison *comparison, int side) {
    const lm_report *report = comparison->reports[side];
    char matched[128];
    snprintf(matched, sizeof matched, "%d of %d layers and %d of %d convolutions matched",
             comparison->matched_layers[side], report->layer_count, comparison->matched_convolutions[side],
             comparison->convolutions[side]);
    lm_document_fact(document, "", report->model, "");
    lm_document_fact(document, "", report->tool, "");
    lm_document_fact(document, "", report->device, "");
    lm_document_line(document, side_names[side]);
    lm_document_fact(document, "", lm_text_or(lm_as_time(report->total_us).text, "no total"), "");
    lm_document_fact(document, "spread ", lm_as_time(report->latency.spread_us).text, "");
    lm_document_fact(document, "", matched, "");
    lm_document_line(document, "");
}

static void print_result(lm_document *document, const lm_comparison *comparison) {
    const lm_group *total = &comparison->total;
    const double change_us = lm_group_change_us(total);
    lm_document_fact(document, "B takes ", lm_as_fixed(ratio_of(total), 3).text, " times as long as A");
    lm_document_fact(document, "", lm_as_time(fabs(change_us)).text, change_us < 0 ? " less" : " more");
    if (total->verdict == LM_VERDICT_NOISE_UNKNOWN)
        lm_document_fact(document, "", "and neither report states its noise", "");
    else if (total->verdict != LM_VERDICT_NONE)
        lm_document_fact(document, "which is ", total->verdict == LM_VERDICT_WITHIN_NOISE ? "within" : "beyond",
                         " the noise");
    lm_document_line(document, "Result");
}

/* What a group adds to the difference of the totals, unless that is only noise. */
static double contribution_us(const lm_group *group) {
    const lm_side *sides = group->sides;
    if (group->verdict == LM_VERDICT_WITHIN_NOISE)
        return 0;
    return (sides[1].count ? sides[1].time_us : 0) - (sides[0].count ? sides[0].time_us : 0);
}

/* The group whose time rose most, and the one whose time fell most. */
static void print_extremes(lm_document *document, const lm_comparison *comparison) {
    for (int sign = 1; sign >= -1 && comparison->matched_count && comparison->total.verdict; sign -= 2) {
        const lm_group *most = NULL;
        for (const lm_group *group = comparison->groups; group < comparison->groups + comparison->group_count; group++)
            if (sign * contribution_us(group) > (most ? sign * contribution_us(most) : 0))
                most = group;
        if (!most)
            continue;
        lm_document_fact(document, "", lm_as_time(fabs(contribution_us(most))).text, "");
        lm_document_fact(document, "at ", most->name, "");
        lm_document_fact(document, "which is only in ", most->sides[sign < 0].count ? NULL : side_names[sign > 0], "");
        lm_document_line(document, sign > 0 ? "Most lost" : "Most won");
    }
}

static void print_groups(lm_document *document, const lm_comparison *comparison, bool matched) {
    const lm_time_unit unit =
        lm_time_unit_for(fmin(comparison->total.sides[0].time_us, comparison->total.sides[1].time_us));
    char titles[2][8];
    for (int side = 0; side < 2; side++)
        snprintf(titles[side], sizeof titles[side], "%s %s", side_names[side], unit.name);
    const lm_column columns[] = {{"Layer", .least_width = 28}, {"In A", .least_width = 14},
                                 {"In B", .least_width = 14},  {titles[0], .number = true},
                                 {titles[1], .number = true},  {"Change", .number = true},
                                 {"B/A", .number = true},      {.title = "B is"}};
    lm_grid grid = {document->arena, columns, LM_COUNT(columns), .footer_rows = 1};
    lm_group sum = {.name = "Sum", .sides = {{.time_us = NAN}, {.time_us = NAN}}};
    const int first = matched ? 0 : comparison->matched_count;
    const int end = matched ? comparison->matched_count : comparison->group_count;
    for (const lm_group *group = comparison->groups + first; group < comparison->groups + end; group++) {
        add_group(&grid, comparison, group, unit);
        for (int side = 0; side < 2; side++)
            sum.sides[side].time_us = lm_known_sum(sum.sides[side].time_us, group->sides[side].time_us);
    }
    if (first == end)
        return;
    add_group(&grid, comparison, &sum, unit);
    lm_document_heading(document, matched ? "Matched" : "Not matched");
    lm_document_grid(document, &grid);
}

lamina_status lm_comparison_write(const lm_comparison *comparison, int format, lm_style style, FILE *out) {
    if (format == JSON || format == HTML)
        return (format == JSON ? lm_json_write : lm_html_print)(comparison_json(comparison), out);
    if (format == CSV)
        return write_csv(comparison, out);
    lm_document document = {comparison->reports[0]->arena, out, style, .markdown = format == MARKDOWN};
    lm_document_heading(&document, "Comparison");
    print_side(&document, comparison, 0);
    print_side(&document, comparison, 1);
    print_result(&document, comparison);
    print_extremes(&document, comparison);
    print_groups(&document, comparison, true);
    print_groups(&document, comparison, false);
    return document.status;
}
