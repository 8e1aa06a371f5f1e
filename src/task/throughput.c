/* Several requests in flight, each stream with a session and a thread of its own. */
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "base/clock.h"
#include "task/measure.h"

/* The first and last requests of each stream meet a machine that is not full, and are left out. */
enum { WINDOWS = 10, EDGE_REQUESTS = 2 };

typedef struct request {
    double start_us, end_us;
} request;

typedef struct queue {
    const lm_model_inputs *model;
    request *requests;
    int count;
    atomic_int next;
} queue;

typedef struct stream {
    queue *queue;
    lamina_session *session;
    lamina_tensor *outputs;
    pthread_t thread;
    bool started;
    lamina_status status;
    char message[256];
} stream;

static lamina_status run_request(const stream *self) {
    const lm_model_inputs *model = self->queue->model;
    memset(self->outputs, 0, (size_t)model->graph->output_count * sizeof *self->outputs);
    return lamina_session_run(self->session, model->inputs, self->outputs);
}

static void *serve(void *context) {
    stream *self = context;
    for (int index; self->status == LAMINA_OK && (index = self->queue->next++) < self->queue->count;) {
        self->queue->requests[index].start_us = lm_now_us();
        self->status = run_request(self);
        self->queue->requests[index].end_us = lm_now_us();
    }
    if (self->status != LAMINA_OK)
        snprintf(self->message, sizeof self->message, "%s", lamina_last_error());
    return NULL;
}

static lamina_status run_streams(queue *work, lm_arena *arena, stream *streams, int count) {
    const lm_model_inputs *model = work->model;
    for (stream *self = streams; self < streams + count; self++) {
        self->queue = work;
        LM_NEW(arena, self->outputs, model->graph->output_count);
        LM_TRY(lamina_session_create(model->model, &model->options->session, &self->session));
        LM_TRY(run_request(self));
    }
    for (stream *self = streams; self < streams + count; self++)
        self->started = pthread_create(&self->thread, NULL, serve, self) == 0;
    lamina_status status = LAMINA_OK;
    for (stream *self = streams; self < streams + count; self++) {
        if (!self->started)
            status = lm_fail(LAMINA_ERROR_LIMIT, "cannot start a thread for each of %d streams", count);
        else if (pthread_join(self->thread, NULL) == 0 && self->status != LAMINA_OK)
            status = lm_fail(self->status, "%s", self->message);
    }
    return status;
}

/* A request counts by the part of it that lies in the span, so that short windows are not rounded to whole frames. */
static double frame_rate(const queue *work, double from_us, double to_us) {
    double frames = 0;
    for (const request *one = work->requests; one < work->requests + work->count; one++) {
        const double inside_us = fmin(one->end_us, to_us) - fmax(one->start_us, from_us);
        frames += inside_us > 0 ? inside_us / (one->end_us - one->start_us) : 0;
    }
    return frames / (to_us - from_us) * 1e6;
}

lamina_status lm_measure_throughput(lm_model_inputs *model, int streams, int runs, lm_report *report) {
    const int edge = EDGE_REQUESTS * streams;
    queue work = {.model = model, .count = runs + 2 * edge};
    stream *all;
    LM_NEW(report->arena, work.requests, work.count);
    LM_NEW(report->arena, all, streams);
    const lamina_status status = run_streams(&work, report->arena, all, streams);
    for (int i = 0; i < streams; i++)
        lamina_session_free(all[i].session);
    LM_TRY_IN(status, "%s", model->path);
    const double from_us = work.requests[edge].start_us;
    const double window_us = (work.requests[edge + runs - 1].end_us - from_us) / WINDOWS;
    report->streams = streams;
    report->fps = frame_rate(&work, from_us, from_us + WINDOWS * window_us);
    for (int i = 0; i < WINDOWS; i++) {
        const double fps = frame_rate(&work, from_us + i * window_us, from_us + (i + 1) * window_us);
        report->min_fps = fmin(report->min_fps, fps);
        report->max_fps = fmax(report->max_fps, fps);
    }
    return LAMINA_OK;
}
