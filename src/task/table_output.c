#include "task/table_output.h"

typedef struct job {
    const lm_grid *grid;
    const char *format;
} job;

bool lm_is_table_format(const char *format) {
    return strcmp(format, "text") == 0 || strcmp(format, "markdown") == 0 || strcmp(format, "csv") == 0;
}

static lamina_status write_job(FILE *stream, void *context) {
    const job *self = context;
    if (strcmp(self->format, "text") == 0)
        return lm_grid_text(self->grid, 0, stream);
    return (strcmp(self->format, "csv") == 0 ? lm_grid_csv : lm_grid_markdown)(self->grid, stream);
}

lamina_status lm_table_output(const lm_grid *grid, const char *format, const lm_task_options *options,
                              const lm_task_io *io) {
    return lm_task_write(options, io, write_job, &(job){grid, format});
}
