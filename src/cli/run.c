#include "task/run.h"
#include "cli/cli.h"

#define AT(member) .offset = offsetof(lm_run_options, member)

static const cli_flag flags[] = {
    {"output", "FILE", "write to this file; a .png or .jpg gets the photo with its predictions", CLI_TEXT,
     AT(common.output), .letter = 'o'},
    {"format", "NAME", "text, json, png or jpg (default: by the file's extension)", CLI_TEXT, AT(common.format)},
    {"save-pictures", "DIR", "write each photo with its predictions, as a JPEG", CLI_TEXT, AT(save_pictures)},
    {"save-tensors", "DIR", "write each output as a .npy file", CLI_TEXT, AT(save_tensors)},
    {"save-inputs", "DIR", "write each input, as the model got it", CLI_TEXT, AT(save_inputs)},
    {"then", "TAIL", "a second model that takes this one's outputs", CLI_TEXT, AT(then)},
    {0},
};

static lamina_status run(const void *options, lm_task_io *io) {
    return lm_task_run(options, io);
}

const cli_verb cli_run = {
    .name = "run",
    .operands = "MODEL INPUT...",
    .summary = "photos, folders or .npy in; classes, boxes or tensors out",
    .min_operands = 2,
    .max_operands = CLI_ANY_NUMBER,
    .flags = {flags, cli_preprocess_flags, cli_decode_flags, cli_selection_flags, cli_shape_flags, cli_session_flags},
    .options_size = sizeof(lm_run_options),
    .run = run,
};
