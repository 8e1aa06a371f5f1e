#include "task/report_output.h"

#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { USUAL_WIDTH = 120, MOST_WRITERS = 32 };

lamina_status lm_report_writer(const lm_report_options *options, const lm_writer **writer) {
    const char *names[MOST_WRITERS] = {0};
    lm_task_options task = options->task;
    for (int i = 0; lm_writers[i].name; i++) {
        names[i] = lm_writers[i].name;
        if (!task.format && task.output && lm_writers[i].extension &&
            lm_has_extension(task.output, lm_writers[i].extension))
            task.format = names[i];
    }
    int index;
    LM_TRY(lm_task_format(&task, names, &index));
    *writer = &lm_writers[index];
    return LAMINA_OK;
}

lm_style lm_report_style(const lm_report_options *options, const lm_task_io *io) {
    struct winsize window;
    const bool terminal = !options->task.output && ioctl(fileno(io->out), TIOCGWINSZ, &window) == 0;
    const int width = terminal && window.ws_col ? window.ws_col : USUAL_WIDTH;
    return (lm_style){.width = options->wide ? 0 : width, .colour = terminal && !getenv("NO_COLOR")};
}

typedef struct job {
    const lm_writer *writer;
    const lm_report *report;
    lm_style style;
} job;

static lamina_status write_job(FILE *stream, void *context) {
    const job *self = context;
    return self->writer->write(self->report, self->style, stream);
}

lamina_status lm_report_output(lm_report *report, const lm_report_options *options, const lm_task_io *io) {
    job self = {.report = report, .style = lm_report_style(options, io)};
    LM_TRY(lm_report_writer(options, &self.writer));
    LM_TRY(lm_report_finish(report));
    return lm_task_write(&options->task, io, write_job, &self);
}
