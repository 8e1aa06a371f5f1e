#include "task/eval.h"
#include "cli/cli.h"

#define AT(member) .offset = offsetof(lm_eval_options, member)

static const cli_flag flags[] = {
    {"data", "DIR", "the photos, in class folders or with index-prefixed names or YOLO labels", CLI_TEXT, AT(data)},
    {"annotations", "FILE", "their labels as COCO JSON", CLI_TEXT, AT(annotations)},
    {"then", "TAIL", "a second model that takes this one's outputs", CLI_TEXT, AT(then)},
    {"against", "OTHER", "measure agreement with this model; needs no labels", CLI_TEXT, AT(against)},
    {"tolerance", "X", "the relative error at which two layers part (default 0.001)", CLI_NUMBER, AT(tolerance),
     .high = 1e3},
    {"format", "NAME", "text or json", CLI_TEXT, AT(common.format)},
    {"output", "FILE", "write to this file, whose extension picks the format", CLI_TEXT, AT(common.output),
     .letter = 'o'},
    {0},
};

static lamina_status run(const void *options, lm_task_io *io) {
    return lm_task_eval(options, io);
}

const cli_verb cli_eval = {
    .name = "eval",
    .operands = "MODEL --data DIR",
    .summary = "top-1 or mAP; --against OTHER gives agreement with no labels",
    .min_operands = 1,
    .max_operands = 1,
    .flags = {flags, cli_preprocess_flags, cli_decode_flags, cli_selection_flags, cli_shape_flags, cli_session_flags},
    .options_size = sizeof(lm_eval_options),
    .run = run,
};
