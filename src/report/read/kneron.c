/* Kneron's model_fx_report: the page, its pasted text, and the JSON, which holds the summary alone. */
#include <ctype.h>

#include "base/map.h"
#include "report/fields.h"
#include "report/read/json.h"
#include "report/read/readers.h"
#include "report/read/table.h"
#include "report/read/words.h"
#include "report/roles.h"

static const char same_as_above[] = "\u2191";

/* From the details, whose keys are such as "kdp720/ip_eval/fps". */
static lamina_status apply_summary(lm_report *report) {
    for (const lm_detail *detail = report->details; detail < report->details + report->detail_count; detail++) {
        const double value = lm_number_after(detail->value, "");
        if (lm_starts_with(detail->key, "kdp"))
            LM_ALLOCATED(report->device = lm_arena_printf(report->arena, "KL%.*s", (int)strcspn(detail->key + 3, "/"),
                                                          detail->key + 3));
        if (lm_ends_with(detail->key, "/ITC(ms)"))
            report->total_us = 1e3 * value;
        else if (lm_ends_with(detail->key, "/fps"))
            report->fps = value;
        else if (lm_ends_with(detail->key, "/C(GOPs)"))
            report->macs = value; /* despite its name, a plain count of MACs */
        else if (lm_ends_with(detail->key, "/datapath bitwidth"))
            report->kind = detail->value;
    }
    report->remainder = "what the toolchain's total adds to its rows, less any overlap of them";
    return lm_names_add(&report->notes, report->arena, "The times are the toolchain's estimate, for the NPU alone.");
}

/* "Add: a, b//Mul: c" maps each node on the CPU to its operator. */
static lamina_status index_cpu_nodes(const lm_report *report, lm_names *nodes, lm_map *ops) {
    lm_names groups = {0};
    for (int i = 0; i < report->detail_count; i++)
        if (lm_ends_with(report->details[i].key, "/cpu_node"))
            LM_TRY(lm_read_split(&groups, report->arena, report->details[i].value, "//"));
    for (int i = 0; i < groups.count; i++) {
        char *op = (char *)groups.items[i], *list = strstr(op, ": ");
        if (!list)
            continue;
        *list = 0;
        const int first = nodes->count;
        LM_TRY(lm_read_split(nodes, report->arena, list + 2, ", "));
        for (int j = first; j < nodes->count; j++)
            LM_TRY(lm_map_put(ops, report->arena, nodes->items[j], op));
    }
    return LAMINA_OK;
}

/* With no table of nodes, the summary still names those that were not costed. */
static lamina_status add_cpu_nodes(lm_report *report) {
    lm_names nodes = {0};
    lm_map ops = {0};
    LM_TRY(index_cpu_nodes(report, &nodes, &ops));
    for (int i = 0; i < nodes.count; i++) {
        lm_layer *layer;
        LM_TRY(lm_read_add_node(report, nodes.items[i], &layer));
        layer->op = lm_map_get(&ops, layer->name);
        layer->unit = LM_UNIT_CPU;
    }
    return lm_names_add(&report->notes, report->arena,
                        "This is the summary alone; model_fx_report.html has the NPU's nodes.");
}

static lamina_status visit_summary(void *context, const json_t *root) {
    LM_TRY(lm_json_to_details(root, context));
    LM_TRY(apply_summary(context));
    return add_cpu_nodes(context);
}

lamina_status lm_read_kneron_json(lm_report *report, char *text, char *marker) {
    return lm_json_visit_object(text, marker, visit_summary, report);
}

static bool starts_key(const char *word) {
    return lm_starts_with(word, "kdp") && isdigit((unsigned char)word[3]) &&
           word[3 + strspn(word + 3, "0123456789")] == '/';
}

static const char *trimmed(lm_arena *arena, const char *from, const char *to) {
    while (from < to && strchr(" \t|\",;", *from))
        from++;
    while (to > from && strchr(" \t|\",;", to[-1]))
        to--;
    return lm_arena_substring(arena, from, (size_t)(to - from));
}

/* Each key runs on over the words that some keys end with, and its value up to the next key or line. */
static lamina_status read_summary(lm_report *report, const char *text) {
    static const char *const key_endings[] = {" bitwidth", " bandwidth GB/s"};
    for (const char *key = text; (key = strstr(key, "kdp")); key++) {
        if (!starts_key(key))
            continue;
        const char *value = key + strcspn(key, " \t\n|\",;");
        for (int i = 0; i < LM_COUNT(key_endings); i++)
            value += lm_starts_with(value, key_endings[i]) ? strlen(key_endings[i]) : 0;
        const char *end = value;
        while (*end && *end != '\n' && !starts_key(end) && !lm_starts_with(end, "gen fx"))
            end++;
        LM_TRY(lm_report_add_detail(report, trimmed(report->arena, key, value), trimmed(report->arena, value, end)));
        key = end - 1;
    }
    return apply_summary(report);
}

/* Makes tabs of the spaces between cells. A list's commas and a title's words keep theirs. */
static void restore_tabs(char *table) {
    char *end = table;
    for (const char *at = table; *at; at++) {
        const bool in_title =
            (end - table >= 2 && memcmp(end - 2, "bw", 2) == 0 && (end - table == 2 || end[-3] == '\t')) ||
            lm_starts_with(at, " origin") || lm_starts_with(at, " backend");
        if (*at != ' ' || in_title || end[-1] == ',')
            *end++ = *at;
        else if (end[-1] != '\t' && end[-1] != '\n')
            *end++ = '\t';
    }
    *end = 0;
}

/* A row is "index, node, origin, type, ...". Its index becomes a line break, so that rows start where the header does.
 */
static void restore_lines(char *table) {
    for (char *tab = table, *previous = NULL, *before = NULL; (tab = strchr(tab, '\t')); tab++) {
        const bool type =
            lm_starts_with(tab, "\tNPU\t") || lm_starts_with(tab, "\tCPU\t") || lm_starts_with(tab, "\tFUSED\t");
        if (type && before && isdigit((unsigned char)before[-1])) {
            char *index = before;
            while (isdigit((unsigned char)index[-1]))
                index--;
            if (isspace((unsigned char)index[-1])) {
                memset(index, ' ', (size_t)(before + 1 - index));
                index[-1] = '\n';
            }
        }
        before = previous;
        previous = tab;
    }
}

typedef struct node_table {
    lm_table table;
    int node, origin, type, backend;
    lm_map cpu_ops;
} node_table;

static const char *op_of(const node_table *self, const lm_row *row) {
    const char *node = lm_row_text(row, self->node), *backend = lm_row_text(row, self->backend);
    if (strstr(backend, "_REFORMAT"))
        return "Reformat";
    if (strstr(node, "_dummy_bn"))
        return "DummyBN"; /* a rescaling that the compiler inserts */
    const char *op = lm_map_get(&self->cpu_ops, node);
    if (!op && lm_starts_with(backend, "cpu_fusion_node_"))
        op = lm_map_get(&self->cpu_ops, backend + strlen("cpu_fusion_node_"));
    return op ? op : lm_op_in_name(node);
}

static double bits(const node_table *self, const lm_row *row, const char *title) {
    return lm_number_after(lm_row_text(row, lm_table_column(&self->table, title, 0)), "[");
}

static lamina_status add_member(const node_table *self, const lm_row *row, lm_arena *arena, lm_layer *layer) {
    const char *origin = lm_row_text(row, self->origin), *op = op_of(self, row);
    if (!lm_cell_is_blank(origin) &&
        !(layer->origin.count && strcmp(layer->origin.items[layer->origin.count - 1], origin) == 0))
        LM_TRY(lm_names_add(&layer->origin, arena, origin));
    LM_PUSH(arena, layer->parts, layer->part_count, (lm_layer_part){lm_row_text(row, self->node), op, NAN});
    layer->bits_out = bits(self, row, "bw out");
    return lm_read_add_op(layer, arena, op);
}

static lamina_status add_compiled(const node_table *self, const lm_row *row, lm_report *report, lm_layer **layer) {
    static const lm_binding bindings[] = {LM_BIND("MAC_cycle", mac_cycles, 1),
                                          LM_BIND("MAC_runtime(ms)", mac_us, 1e3),
                                          LM_BIND("RDMA_amount(Byte)", bytes_read, 1),
                                          LM_BIND("WDMA_amount(Byte)", bytes_written, 1),
                                          LM_BIND("Weight_amount(Byte)", weight_bytes, 1),
                                          LM_BIND("runtime(ms)", time_us, 1e3),
                                          LM_BIND("in_fmt", layout_in, 0),
                                          LM_BIND("out_fmt", layout_out, 0),
                                          {0}};
    const char *backend = lm_row_text(row, self->backend);
    LM_TRY(lm_report_add_layer(report, lm_text_or(backend, lm_row_text(row, self->node)), layer));
    lm_layer *added = *layer;
    LM_TRY(lm_row_bind(&self->table, row, bindings, added));
    added->unit = strcmp(lm_row_text(row, self->type), "CPU") == 0 ? LM_UNIT_CPU : LM_UNIT_NPU;
    added->bits_in = bits(self, row, "bw in");
    added->bits_weight = bits(self, row, "bw weight");
    if (added->unit == LM_UNIT_CPU && !(added->time_us > 0)) /* its zeros mean that it was not costed */
        added->time_us = added->mac_us = added->mac_cycles = added->bytes_read = added->bytes_written =
            added->weight_bytes = NAN;
    return add_member(self, row, report->arena, added);
}

/* A compiled node is a row with a command, or on the CPU, and those under it that point up. Others cost nothing. */
static lamina_status read_nodes(node_table *self, lm_report *report) {
    const int command = lm_table_column(&self->table, "CMD_node_idx", 0);
    const int evidence = command >= 0 ? command : self->backend >= 0 ? self->backend : self->node;
    lm_layer *layer = NULL;
    const char *type = "";
    for (const lm_row *row = self->table.rows; row < self->table.rows + self->table.row_count; row++) {
        const char *backend = lm_row_text(row, self->backend), *own_type = lm_row_text(row, self->type);
        if (strcmp(backend, same_as_above) == 0 || strcmp(backend, "\ufffd") == 0) {
            if (layer && (strcmp(own_type, type) == 0 || strcmp(own_type, "FUSED") == 0))
                LM_TRY(add_member(self, row, report->arena, layer));
        } else if (lm_cell_is_blank(lm_row_text(row, evidence)) && strcmp(own_type, "CPU") != 0) {
            layer = NULL;
        } else {
            LM_TRY(add_compiled(self, row, report, &layer));
            type = own_type;
        }
    }
    return LAMINA_OK;
}

lamina_status lm_read_kneron(lm_report *report, char *text, char *marker) {
    (void)marker;
    char *origin = strstr(text, "node origin"), *header = origin;
    while (header && header > text && (header == origin || !lm_starts_with(header, "node")) && origin - header < 64)
        header--;
    if (!header || !lm_starts_with(header, "node") || header == origin) {
        LM_TRY(read_summary(report, text));
        return add_cpu_nodes(report);
    }
    const char *summary;
    LM_ALLOCATED(summary = lm_arena_substring(report->arena, text, (size_t)(header - text)));
    LM_TRY(read_summary(report, summary));
    if (strspn(header + 4, " ") == (size_t)(origin - header - 4))
        restore_tabs(header);
    if (header[4] == '\t') {
        restore_lines(header);
        if (header > text)
            header[-1] = '\n';
    }
    node_table self = {0};
    lm_names cpu_nodes = {0};
    LM_TRY(index_cpu_nodes(report, &cpu_nodes, &self.cpu_ops));
    LM_TRY(lm_table_read(report->arena, text, header, &(lm_table_layout){"node", .least_cells = 6, .once = true},
                         &self.table));
    LM_TRY(lm_read_note_more(report, self.table.another_follows));
    LM_TRY(lm_table_require(&self.table, "node", &self.node));
    LM_TRY(lm_table_require(&self.table, "node origin", &self.origin));
    LM_TRY(lm_table_require(&self.table, "type", &self.type));
    self.backend = lm_table_column(&self.table, "node backend", 0);
    return read_nodes(&self, report);
}
