#include "task/progress.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/size.h"

enum { BAR_COLUMNS = 24, REDRAW_US = 100000 };

lm_progress lm_progress_start(FILE *stream, const char *label, int64_t total) {
    const bool shown = total > 0 && isatty(fileno(stream));
    return (lm_progress){.terminal = shown ? stream : NULL, .label = label, .total = total, .start_us = lm_now_us()};
}

void lm_progress_update(lm_progress *progress, int64_t done) {
    if (!progress->terminal)
        return;
    const double now = lm_now_us();
    if (now - progress->start_us < REDRAW_US || now - progress->drawn_us < REDRAW_US)
        return;
    done = lm_clamp(done, 0, progress->total);
    fprintf(progress->terminal, "\r%s [", progress->label);
    for (int column = 0; column < BAR_COLUMNS; column++)
        fputc(column < done * BAR_COLUMNS / progress->total ? '#' : '.', progress->terminal);
    fprintf(progress->terminal, "] %" PRId64 "/%" PRId64, done, progress->total);
    if (done)
        fprintf(progress->terminal, ", %.0f s left",
                (now - progress->start_us) * 1e-6 * (double)(progress->total - done) / (double)done);
    fputs("\033[K", progress->terminal);
    fflush(progress->terminal);
    progress->drawn_us = now;
}

void lm_progress_clear(lm_progress *progress) {
    if (progress->drawn_us == 0)
        return;
    fputs("\r\033[K", progress->terminal);
    fflush(progress->terminal);
    progress->drawn_us = 0;
}
