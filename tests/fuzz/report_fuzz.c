/* Any bytes are either refused or read as a report, which every writer and the comparison must then take. */
#include <stdlib.h>

#include "report/compare.h"
#include "report/read.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(lamina_status status) {
    if (status != LAMINA_OK)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static FILE *sink;
    if (!sink && !(sink = fopen("/dev/null", "we")))
        abort();
    lm_arena arena = {0};
    lm_report *report;
    if (lm_report_parse(&arena, (lm_bytes){data, size}, &report) == LAMINA_OK) {
        const lm_style style = {.width = size % 2 ? 120 : 0};
        lm_comparison comparison;
        require(lm_report_finish(report));
        for (const lm_writer *writer = lm_writers; writer->name; writer++)
            require(writer->write(report, style, sink));
        require(lm_compare(report, report->next ? report->next : report, &comparison));
        for (int format = 0; lm_comparison_formats[format]; format++)
            require(lm_comparison_write(&comparison, format, style, sink));
    }
    lm_arena_free(&arena);
    return 0;
}
