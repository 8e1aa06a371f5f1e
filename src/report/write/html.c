/* One offline page: the template of src/report/page, with the JSON in it for its script to draw. */
#include <stdlib.h>
#include <string.h>

#include "report/write/writers.h"

extern const unsigned char lm_report_page[];

lamina_status lm_html_print(json_t *root, FILE *out) {
    static const char placeholder[] = "\"DATA\"";
    char *data = root ? json_dumps(root, JSON_COMPACT | JSON_REAL_PRECISION(12)) : NULL;
    json_decref(root);
    LM_ALLOCATED(data);
    const char *page = (const char *)lm_report_page, *slot = strstr(page, placeholder);
    fwrite(page, 1, (size_t)(slot - page), out);
    for (const char *at = data; *at; at++) {
        if (*at == '<') /* so that no name can end the element or open another */
            fputs("\\u003c", out);
        else
            fputc(*at, out);
    }
    fputs(slot + strlen(placeholder), out);
    free(data);
    return LAMINA_OK;
}

lamina_status lm_write_html(const lm_report *report, lm_style style, FILE *out) {
    (void)style;
    return lm_html_print(lm_json_report(report), out);
}
