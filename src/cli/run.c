#include "task/run.h"
#include "cli/cli.h"

static const cli_flag flags[] = {
    {"then", "TAIL", "a second model that takes this one's outputs", CLI_TEXT,
     .offset = offsetof(lm_run_options, then)},
    {"save-tensors", "DIR", "write each output as a .npy file", CLI_TEXT,
     .offset = offsetof(lm_run_options, save_tensors)},
    {"save-inputs", "DIR", "write each input, as the model got it", CLI_TEXT,
     .offset = offsetof(lm_run_options, save_inputs)},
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
    .flags = {cli_output_flags, flags, cli_preprocess_flags, cli_decode_flags, cli_selection_flags, cli_shape_flags,
              cli_session_flags},
    .options_size = sizeof(lm_run_options),
    .run = run,
};
