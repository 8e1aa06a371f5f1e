#include "task/task.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

void lm_task_note(const lm_task_io *io, const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0) {
        fputs("lamina: out of memory\n", io->err);
        return;
    }
    /* Later lines are indented, so that a name cannot pass for a message of its own. */
    const char *lead = "lamina: ";
    for (char *rest = text; rest; lead = "  ") {
        fputs(lead, io->err);
        lm_text_write(io->err, strsep(&rest, "\n"));
        fputc('\n', io->err);
    }
    free(text);
}

lamina_status lm_task_format(const lm_task_options *options, const char *const *names, int *format) {
    const char *wanted = options->format;
    if (!wanted && options->output) {
        const char *dot = strrchr(basename(options->output), '.');
        wanted = !dot ? NULL : strcasecmp(dot, ".txt") == 0 ? "text" : strcasecmp(dot, ".jpeg") == 0 ? "jpg" : dot + 1;
    }
    for (*format = 0; names[*format]; ++*format)
        if (!wanted || strcasecmp(wanted, names[*format]) == 0)
            return LAMINA_OK;
    lm_error_set("unknown format '%s'; choose from", wanted);
    for (int i = 0; names[i]; i++)
        lm_error_append("%s %s", i ? "," : "", names[i]);
    return LAMINA_ERROR_ARGUMENT;
}

lamina_status lm_check_writable(const char *output) {
    struct stat info;
    if (!output)
        return LAMINA_OK;
    if (stat(output, &info) == 0)
        return S_ISDIR(info.st_mode) ? lm_fail(LAMINA_ERROR_IO, "%s: %s", output, strerror(EISDIR)) : LAMINA_OK;
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s.", (int)(basename(output) - output), output);
    return access(folder, W_OK) == 0 ? LAMINA_OK : lm_fail(LAMINA_ERROR_IO, "%s: %m", output);
}

lamina_status lm_check_not_among(const char *output, lm_strings inputs) {
    const bool exists = output && lm_same_file(output, output);
    for (int i = 0; i < inputs.count && exists; i++)
        if (inputs.items[i] && lm_same_file(output, inputs.items[i]))
            return lm_fail(LAMINA_ERROR_ARGUMENT, "%s: the output would replace an input", output);
    return LAMINA_OK;
}

lamina_status lm_task_write(const lm_task_options *options, const lm_task_io *io,
                            lamina_status (*write)(FILE *stream, void *context), void *context) {
    if (!options->output) {
        LM_TRY(write(io->out, context));
        return fflush(io->out) == 0 && !ferror(io->out) ? LAMINA_OK : lm_fail(LAMINA_ERROR_IO, "standard output: %m");
    }
    LM_TRY(lm_check_not_among(options->output, options->operands));
    /* Gathered first, so that interrupting long work leaves no partial file beside the output. */
    char *content = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&content, &size);
    LM_ALLOCATED(stream);
    lamina_status status = write(stream, context);
    const bool whole = !ferror(stream);
    if ((fclose(stream) != 0 || !whole || !content) && status == LAMINA_OK)
        status = lm_out_of_memory();
    if (status == LAMINA_OK)
        status = lm_file_write(options->output, (lm_bytes){(const uint8_t *)content, size});
    free(content);
    return status;
}
