#include "task/measure.h"

#include "base/clock.h"
#include "task/model_report.h"
#include "task/progress.h"
#include "task/sensors.h"

enum { MOST_RUNS = 10000000, MOST_STEP_SAMPLES = 1 << 20, FEWEST_LAYER_RUNS = 5, NOISY_PERCENT = 10 };

typedef struct measurement {
    lm_model_inputs *model;
    const lm_schedule *schedule;
    lm_report *report;
    double *totals_us, *timed_totals_us;
    double *steps_us; /* `capacity` samples for each step */
    int runs, timed_runs, capacity;
    int stride; /* runs between those with timers */
} measurement;

static void pause_for(double us) {
    if (us > 0)
        nanosleep(&(struct timespec){(time_t)(us / 1e6), (long)(fmod(us, 1e6) * 1e3)}, NULL);
}

static lamina_status run_once(const measurement *self, double *time_us) {
    const double start_us = lm_now_us();
    LM_TRY(lm_model_inputs_run(self->model));
    *time_us = lm_now_us() - start_us;
    pause_for(self->schedule->period_us > 0 ? self->schedule->period_us - *time_us : self->schedule->delay_us);
    return LAMINA_OK;
}

static bool goes_on(const lm_phase *phase, int runs, double start_us) {
    const double elapsed_us = lm_now_us() - start_us;
    return runs < MOST_RUNS && elapsed_us <= phase->most_us && (runs < phase->runs || elapsed_us < phase->least_us);
}

static lamina_status run_with_timers(measurement *self) {
    lamina_session_set_timers(self->model->session, true);
    const lamina_status status = run_once(self, &self->timed_totals_us[self->timed_runs]);
    lamina_session_set_timers(self->model->session, false);
    LM_TRY(status);
    const lamina_plan *plan = lamina_session_plan(self->model->session);
    LM_REQUIRE(plan->step_count == self->report->layer_count, "the plan changed between runs on the same input");
    for (int i = 0; i < plan->step_count; i++)
        self->steps_us[(size_t)i * (size_t)self->capacity + (size_t)self->timed_runs] = plan->steps[i].time_us;
    self->timed_runs++;
    return LAMINA_OK;
}

/* The first run is timed by itself, and the last tells how many are to come. */
static lamina_status warm_up(measurement *self, double *expected_runs) {
    const lm_schedule *schedule = self->schedule;
    const double start_us = lm_now_us();
    LM_TRY(run_once(self, &self->report->first_run_us));
    double latest_us = self->report->first_run_us, sum_us = latest_us;
    int runs = 1;
    for (; goes_on(&schedule->warmup, runs, start_us); runs++) {
        LM_TRY(run_once(self, &latest_us));
        sum_us += latest_us;
    }
    self->report->warmup_us = sum_us / runs;
    *expected_runs = fmin(MOST_RUNS, fmax(schedule->timed.runs, schedule->timed.least_us / fmax(latest_us, 0.01)));
    return LAMINA_OK;
}

static lamina_status reserve(measurement *self, double expected_runs) {
    const int steps = self->report->layer_count;
    const double room = fmax(FEWEST_LAYER_RUNS, (double)MOST_STEP_SAMPLES / (steps + 1));
    self->capacity = self->schedule->layers ? (int)fmin(room, 2 * expected_runs + 1) : 0;
    self->stride = (int)fmax(1, ceil(expected_runs / room));
    LM_NEW(self->report->arena, self->timed_totals_us, self->capacity);
    LM_NEW(self->report->arena, self->steps_us, (size_t)self->capacity * (size_t)steps);
    return LAMINA_OK;
}

static void summarise(const measurement *self) {
    lm_report *report = self->report;
    report->runs = self->runs;
    report->latency = lm_timing_of(self->totals_us, (size_t)self->runs);
    report->total_us = report->latency.median_us;
    report->timed_total_us = lm_timing_of(self->timed_totals_us, (size_t)self->timed_runs).median_us;
    for (int i = 0; i < report->layer_count; i++)
        lm_layer_set_times(&report->layers[i], self->steps_us + (size_t)i * (size_t)self->capacity,
                           (size_t)self->timed_runs);
}

static lamina_status note_noise(lm_report *report) {
    const double percent = 100 * report->latency.spread_us / report->total_us;
    if (report->runs < FEWEST_LAYER_RUNS || !(percent > NOISY_PERCENT))
        return LAMINA_OK;
    return lm_names_add(&report->notes, report->arena,
                        lm_arena_printf(report->arena,
                                        "Runs vary by %.0f%%. Is the machine busy, or its clock changing? With other "
                                        "work running, fewer `--threads` are steadier.",
                                        percent));
}

lamina_status lm_measure_latency(lm_model_inputs *model, const lm_schedule *schedule, const lm_task_io *io,
                                 lm_report *report) {
    measurement self = {.model = model, .schedule = schedule, .report = report};
    double expected_runs;
    LM_TRY(warm_up(&self, &expected_runs));
    LM_TRY(lm_report_add_plan(report, model));
    LM_TRY(reserve(&self, expected_runs));
    lm_progress progress = lm_progress_start(io->err, "timing", (int64_t)expected_runs);
    lm_sensors sensors;
    lm_sensors_start(&sensors);
    lamina_status status = LAMINA_OK;
    for (const double start_us = lm_now_us();
         status == LAMINA_OK && (!self.runs || goes_on(&schedule->timed, self.runs, start_us));) {
        LM_PUSH(report->arena, self.totals_us, self.runs, NAN);
        status = run_once(&self, &self.totals_us[self.runs - 1]);
        if (status == LAMINA_OK && (self.runs - 1) % self.stride == 0 && self.timed_runs < self.capacity)
            status = run_with_timers(&self);
        lm_sensors_sample(&sensors);
        lm_progress_update(&progress, lm_min(self.runs, progress.total));
    }
    lm_progress_clear(&progress);
    LM_TRY(status);
    lm_sensors_stop(&sensors, self.runs + self.timed_runs, report);
    summarise(&self);
    return note_noise(report);
}
