#include "task/help.h"

#include "cpu/kernel/kernels.h"
#include "npu/target.h"
#include "report/write/document.h"
#include "vision/preprocess.h"
#include "zoo/zoo.h"

const char *lm_help_isa(int index) {
    return lm_isa_name(index);
}

const char *lm_help_network(int index) {
    return lm_zoo_name(index);
}

const char *lm_help_preset(int index) {
    return lm_preset_name(index);
}

const char *lm_help_report_format(int index) {
    return lm_writers[index].name;
}

const char *lm_help_target(int index) {
    return lm_target_name(index);
}

void lm_help_entry(FILE *stream, const char *term, int width, const char *meaning) {
    lm_document_paragraph(&(lm_document){.out = stream, .style.width = 110, .longest_label = width}, term, meaning);
}
