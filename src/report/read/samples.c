#include "report/read/samples.h"

#include "report/read/readers.h"

lamina_status lm_samples_add(lm_samples *self, const char *key, double time_us, lm_layer **fresh) {
    lm_arena *arena = self->report->arena;
    lm_series *series = lm_map_get(&self->by_key, key);
    LM_REQUIRE(lm_known(time_us), "a layer has no time");
    *fresh = NULL;
    if (!series) {
        LM_NEW(arena, series, 1);
        LM_ALLOCATED(key = lm_arena_string(arena, key));
        *series = (lm_series){.layer = self->report->layer_count, .run = -1};
        LM_TRY(lm_map_put(&self->by_key, arena, key, series));
        LM_PUSH(arena, self->series, self->series_count, series);
        LM_TRY(lm_report_add_layer(self->report, key, fresh));
    }
    if (series->run != self->run)
        LM_PUSH(arena, series->times_us, series->count, 0);
    series->run = self->run;
    series->times_us[series->count - 1] += time_us;
    return LAMINA_OK;
}

lamina_status lm_samples_end_run(lm_samples *self, double total_us) {
    self->run++;
    if (lm_known(total_us))
        LM_PUSH(self->report->arena, self->totals.times_us, self->totals.count, total_us);
    return LAMINA_OK;
}

lamina_status lm_samples_finish(lm_samples *self) {
    lm_report *report = self->report;
    for (int i = 0; i < self->series_count; i++)
        lm_layer_set_times(&report->layers[self->series[i]->layer], self->series[i]->times_us,
                           (size_t)self->series[i]->count);
    report->latency = lm_timing_of(self->totals.times_us, (size_t)self->totals.count);
    report->total_us = report->latency.median_us;
    return self->run ? LAMINA_OK : lm_read_note_cut_short(report);
}
