#include "report/report.h"

#include <stdlib.h>
#include <string.h>

#include "base/map.h"
#include "report/fields.h"
#include "report/findings.h"

lamina_status lm_report_create(lm_arena *arena, lm_source source, lm_report **report) {
    LM_NEW(arena, *report, 1);
    lm_record_init(&lm_report_record, *report);
    (*report)->arena = arena;
    (*report)->source = source;
    /* Never NULL, so that a pointer may walk an empty list. */
    LM_ALLOCATED((*report)->layers = lm_arena_grow(arena, NULL, 0, sizeof(lm_layer)));
    LM_ALLOCATED((*report)->findings = lm_arena_grow(arena, NULL, 0, sizeof(lm_finding)));
    LM_ALLOCATED((*report)->details = lm_arena_grow(arena, NULL, 0, sizeof(lm_detail)));
    return LAMINA_OK;
}

lamina_status lm_report_add_layer(lm_report *report, const char *name, lm_layer **layer) {
    if (report->layer_count == LM_MAX_LAYERS)
        return lm_fail(LAMINA_ERROR_LIMIT, "more than the limit of %d layers", LM_MAX_LAYERS);
    LM_PUSH(report->arena, report->layers, report->layer_count, (lm_layer){.name = name});
    *layer = &report->layers[report->layer_count - 1];
    lm_record_init(&lm_layer_record, *layer);
    return LAMINA_OK;
}

lamina_status lm_report_add_detail(lm_report *report, const char *key, const char *value) {
    LM_ALLOCATED(key);
    LM_ALLOCATED(value);
    LM_PUSH(report->arena, report->details, report->detail_count, (lm_detail){key, value});
    return LAMINA_OK;
}

const char *lm_report_detail(const lm_report *report, const char *key) {
    for (int i = 0; i < report->detail_count; i++)
        if (report->details[i].key && strcmp(report->details[i].key, key) == 0)
            return report->details[i].value;
    return NULL;
}

lamina_status lm_names_add(lm_names *names, lm_arena *arena, const char *name) {
    LM_ALLOCATED(name);
    LM_PUSH(arena, names->items, names->count, name);
    return LAMINA_OK;
}

double lm_report_sum_at(const lm_report *report, size_t offset) {
    double sum = NAN;
    for (int i = 0; i < report->layer_count; i++)
        sum = lm_known_sum(sum, LM_MEMBER(const double, &report->layers[i], offset));
    return sum;
}

double lm_report_whole_us(const lm_report *report) {
    const double layers_us = lm_report_sum(report, time_us);
    return report->source == LM_SOURCE_MEASURED ? lm_known_or(report->total_us, layers_us)
                                                : fmax(report->total_us, layers_us);
}

static void derive_totals(lm_report *report) {
    report->macs = lm_known_or(report->macs, lm_report_sum(report, macs));
    report->ops = lm_known_or(report->ops, lm_report_sum(report, ops));
    report->parameters = lm_known_or(report->parameters, lm_report_sum(report, parameters));
    report->tuning_us = lm_known_or(report->tuning_us, lm_report_sum(report, tuning_us));
    report->remainder_us = round((report->total_us - lm_report_sum(report, time_us)) * 1e6) / 1e6;
    if (report->total_us > 0) {
        report->fps = lm_known_or(report->fps, 1e6 / report->total_us);
        report->ops_per_second = lm_known_or(report->ops_per_second, report->ops / report->total_us * 1e6);
    }
}

lamina_status lm_report_finish(lm_report *report) {
    for (; report; report = report->next) {
        LM_TRY(lm_record_clean(&lm_report_record, report, report->arena));
        derive_totals(report);
        LM_TRY(lm_report_find(report));
    }
    return LAMINA_OK;
}

static int larger_first(const void *left, const void *right) {
    const lm_op_total *a = left, *b = right;
    const double keys[][2] = {{a->time_us, b->time_us}, {a->macs, b->macs}, {a->ops, b->ops}, {a->count, b->count}};
    for (int i = 0; i < LM_COUNT(keys); i++) {
        const double x = lm_known_or(keys[i][0], -1), y = lm_known_or(keys[i][1], -1);
        if (x != y)
            return x > y ? -1 : 1;
    }
    return strcmp(a->op, b->op);
}

lamina_status lm_report_by_op(const lm_report *report, lm_op_total **totals, int *count) {
    lm_map by_op = {0};
    LM_NEW(report->arena, *totals, report->layer_count);
    *count = 0;
    for (int i = 0; i < report->layer_count; i++) {
        const lm_layer *layer = &report->layers[i];
        const char *op = layer->op ? layer->op : "unknown";
        lm_op_total *total = lm_map_get(&by_op, op);
        if (!total) {
            total = &(*totals)[(*count)++];
            *total = (lm_op_total){.op = op, .time_us = NAN, .macs = NAN, .ops = NAN};
            LM_TRY(lm_map_put(&by_op, report->arena, op, total));
        }
        total->count++;
        total->time_us = lm_known_sum(total->time_us, layer->time_us);
        total->macs = lm_known_sum(total->macs, layer->macs);
        total->ops = lm_known_sum(total->ops, layer->ops);
    }
    qsort(*totals, (size_t)*count, sizeof **totals, larger_first);
    return LAMINA_OK;
}

static int ascending(const void *left, const void *right) {
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double quantile(const double *sorted, size_t count, double fraction) {
    const double position = fraction * (double)(count - 1);
    const size_t below = (size_t)position, above = below + 1 < count ? below + 1 : below;
    return sorted[below] + (sorted[above] - sorted[below]) * (position - (double)below);
}

lm_timing lm_timing_of(double *samples, size_t count) {
    static const double normal_interquartile_range = 1.349;
    lm_timing timing = {NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN};
    if (count == 0)
        return timing;
    qsort(samples, count, sizeof *samples, ascending);
    double sum = 0, squares = 0;
    for (size_t i = 0; i < count; i++)
        sum += samples[i] = round(samples[i] * 1e3) / 1e3; /* no clock is finer than a nanosecond */
    timing.mean_us = sum / (double)count;
    for (size_t i = 0; i < count; i++)
        squares += (samples[i] - timing.mean_us) * (samples[i] - timing.mean_us);
    timing.min_us = samples[0];
    timing.max_us = samples[count - 1];
    timing.median_us = quantile(samples, count, 0.5);
    timing.p90_us = quantile(samples, count, 0.9);
    timing.p99_us = quantile(samples, count, 0.99);
    if (count > 1) {
        timing.stddev_us = sqrt(squares / (double)(count - 1));
        timing.spread_us =
            (quantile(samples, count, 0.75) - quantile(samples, count, 0.25)) / normal_interquartile_range;
    }
    return timing;
}

void lm_layer_set_times(lm_layer *layer, double *samples, size_t count) {
    const lm_timing timing = lm_timing_of(samples, count);
    layer->time_us = timing.median_us;
    layer->spread_us = timing.spread_us;
    layer->min_us = timing.min_us;
    layer->max_us = timing.max_us;
    layer->stddev_us = timing.stddev_us;
}
