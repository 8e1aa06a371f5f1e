#include "report/side_by_side.h"

#include <limits.h>

#include "base/size.h"
#include "report/compare.h"
#include "report/write/document.h"
#include "report/write/writers.h"

enum { NAME_COLUMNS = 2, FOOTER_ROWS = 2 };

/* Hosts may fuse differently, so a row is a run of the first report's layers that no other report's layer straddles.
 * A layer with no match goes with the next that has one: a delegate's partition is named after its last node alone. */
typedef struct lineup {
    const lm_report *first;
    int host_count;
    bool *continues; /* by layer of the first report: it is in the row of the one before */
    double *time_us; /* by that layer, then by host */
} lineup;

/* For each layer of one side: the first report's layer that its group starts at, plus one; 0 without a match. */
static lamina_status anchors_of(const lm_comparison *pair, int side, int **anchors) {
    LM_NEW(pair->reports[0]->arena, *anchors, pair->reports[side]->layer_count);
    for (const lm_group *group = pair->groups; group < pair->groups + pair->matched_count; group++)
        for (int i = 0; i < group->sides[side].count; i++)
            (*anchors)[group->sides[side].layers[i]] = group->sides[0].layers[0] + 1;
    return LAMINA_OK;
}

static void add_time(const lineup *self, int layer, int host, double time_us) {
    double *sum = &self->time_us[(int64_t)layer * self->host_count + host];
    *sum = lm_known_sum(*sum, time_us);
}

static lamina_status add_host(const lineup *self, const lm_report *report, int host) {
    lm_comparison pair;
    int *ours, *theirs;
    LM_TRY(lm_compare(self->first, report, &pair));
    LM_TRY(anchors_of(&pair, 0, &ours));
    LM_TRY(anchors_of(&pair, 1, &theirs));
    for (int i = self->first->layer_count - 1, start = INT_MAX; i > 0; i--) {
        start = ours[i] ? (int)lm_min(start, ours[i] - 1) : start;
        self->continues[i] |= start < i || (start < INT_MAX && !ours[i - 1]);
    }
    for (int i = report->layer_count - 1, anchor = 0; i >= 0; i--) {
        anchor = theirs[i] ? theirs[i] : anchor;
        if (anchor)
            add_time(self, anchor - 1, host, report->layers[i].time_us);
    }
    return LAMINA_OK;
}

static lamina_status line_up(const lm_report *reports, lineup *self) {
    *self = (lineup){.first = reports};
    for (const lm_report *report = reports; report; report = report->next)
        self->host_count++;
    const int64_t cells = (int64_t)reports->layer_count * self->host_count;
    LM_NEW(reports->arena, self->continues, reports->layer_count);
    LM_NEW(reports->arena, self->time_us, cells);
    for (int64_t i = 0; i < cells; i++)
        self->time_us[i] = i % self->host_count ? NAN : reports->layers[i / self->host_count].time_us;
    int host = 1;
    for (const lm_report *report = reports->next; report; report = report->next)
        LM_TRY(add_host(self, report, host++));
    return LAMINA_OK;
}

static double time_of(const lineup *self, int64_t first, int64_t end, int host) {
    double time_us = NAN;
    for (int64_t layer = first; layer < end; layer++)
        time_us = lm_known_sum(time_us, self->time_us[layer * self->host_count + host]);
    return time_us;
}

static void add_footer(const lineup *self, lm_grid *grid, const char *name, bool is_total, lm_time_unit unit) {
    lm_grid_add(grid, name);
    lm_grid_add(grid, NULL);
    int host = 0;
    for (const lm_report *report = self->first; report; report = report->next, host++) {
        const double in_rows_us = is_total ? 0 : lm_known_or(time_of(self, 0, self->first->layer_count, host), 0);
        lm_grid_add(grid, lm_in_unit(report->total_us - in_rows_us, unit).text);
    }
}

static lamina_status layer_grid(const lm_report *reports, lm_time_unit unit, lm_grid *grid) {
    lineup self;
    lm_column *columns;
    LM_TRY(line_up(reports, &self));
    LM_REQUIRE(NAME_COLUMNS + self.host_count <= LM_MAX_COLUMNS, "a table holds %d hosts; use --format json",
               LM_MAX_COLUMNS - NAME_COLUMNS);
    LM_NEW(reports->arena, columns, NAME_COLUMNS + self.host_count);
    *grid = (lm_grid){reports->arena, columns, NAME_COLUMNS + self.host_count, .footer_rows = FOOTER_ROWS};
    *columns++ = (lm_column){"Layer", .least_width = 28};
    *columns++ = (lm_column){"Op", .least_width = 14};
    for (const lm_report *report = reports; report; report = report->next, columns++) {
        columns->number = true;
        LM_ALLOCATED(columns->title =
                         lm_arena_printf(reports->arena, "%s %s", lm_report_detail(report, "host"), unit.name));
    }
    for (int first = 0, end = 0; first < reports->layer_count; first = end) {
        for (end = first + 1; end < reports->layer_count && self.continues[end];)
            end++;
        const lm_layer *layer = &reports->layers[first];
        lm_grid_add(grid, layer->name);
        if (end - first > 1)
            lm_grid_printf(grid, "%s and %d more", lm_text_or(layer->op, "?"), end - first - 1);
        else
            lm_grid_add(grid, layer->op);
        for (int host = 0; host < self.host_count; host++)
            lm_grid_add(grid, lm_in_unit(time_of(&self, first, end, host), unit).text);
    }
    add_footer(&self, grid, "Remainder", false, unit);
    add_footer(&self, grid, "Total", true, unit);
    return LAMINA_OK;
}

static void print_hosts(lm_document *document, const lm_report *reports, double fastest_us) {
    static const lm_column columns[] = {{"Host", .least_width = 32}, {"Threads", .number = true},
                                        {"Time", .number = true},    {"Spread", .number = true},
                                        {"Ratio", .number = true},   {"Peak memory", .number = true}};
    lm_grid grid = {document->arena, columns, LM_COUNT(columns), .footer_rows = 0};
    for (const lm_report *report = reports; report; report = report->next) {
        lm_grid_add(&grid, report->device);
        lm_grid_add(&grid, lm_as_exact(report->threads).text);
        lm_grid_add(&grid, lm_as_time(report->total_us).text);
        lm_grid_add(&grid, lm_as_time(report->latency.spread_us).text);
        lm_grid_add(&grid, lm_as_fixed(report->total_us / fastest_us, 2).text);
        lm_grid_add(&grid, lm_as_bytes(report->peak_memory_bytes).text);
    }
    lm_document_grid(document, &grid);
}

static lamina_status write_document(const lm_report *reports, lm_document document) {
    double fastest_us = INFINITY;
    for (const lm_report *report = reports; report; report = report->next)
        fastest_us = fmin(fastest_us, report->total_us);
    lm_grid layers;
    LM_TRY(layer_grid(reports, lm_time_unit_for(fastest_us), &layers));
    lm_document_heading(&document, "Comparison");
    lm_document_paragraph(&document, "Model", reports->model);
    for (int i = 0; i < reports->notes.count; i++)
        lm_document_paragraph(&document, "Note", reports->notes.items[i]);
    lm_document_heading(&document, "Hosts");
    print_hosts(&document, reports, fastest_us);
    lm_document_heading(&document, "Layers side by side");
    lm_document_grid(&document, &layers);
    for (const lm_report *report = reports; report; report = report->next)
        if (report->finding_count) {
            lm_document_heading(&document, lm_report_detail(report, "host"));
            lm_document_paragraph(&document, "Main finding", report->findings[0].text);
        }
    return document.status;
}

static lamina_status write_text(const lm_report *reports, lm_style style, FILE *out) {
    return write_document(reports, (lm_document){reports->arena, out, style, .markdown = false});
}

static lamina_status write_markdown(const lm_report *reports, lm_style style, FILE *out) {
    return write_document(reports, (lm_document){reports->arena, out, style, .markdown = true});
}

static lamina_status write_csv(const lm_report *reports, lm_style style, FILE *out) {
    (void)style;
    lm_grid layers;
    LM_TRY(layer_grid(reports, (lm_time_unit){"us", 1, 3}, &layers));
    return lm_grid_csv(&layers, out);
}

lm_side_by_side_writer *lm_side_by_side_for(const lm_writer *writer) {
    return writer->write == lm_write_text       ? write_text
           : writer->write == lm_write_markdown ? write_markdown
           : writer->write == lm_write_csv      ? write_csv
                                                : NULL;
}
