#include "task/quantize.h"
#include "cli/cli.h"

#define AT(member) .offset = offsetof(lm_quantize_options, member)

static const char *const heads[] = {[LM_HEAD_AUTO] = "auto", [LM_HEAD_FLOAT] = "float", [LM_HEAD_INT8] = "int8", NULL};
static const char *const ports[] = {
    [LM_PORTS_AUTO] = "auto", [LM_PORTS_FLOAT] = "float", [LM_PORTS_INT8] = "int8", [LM_PORTS_UINT8] = "uint8", NULL};

static const cli_flag flags[] = {
    {"calib", "DIR", "typical photos or .npy files; NAME=DIR for each of several inputs", CLI_LIST, AT(calibration)},
    {"output", "OUT", "the int8 model's file", CLI_TEXT, AT(common.output), .letter = 'o'},
    {"target", "NAME", "quantise as this NPU needs, or the one in a target file", CLI_TEXT, AT(target),
     .names = lm_help_target},
    {"max-loss", "PERCENT", "keep the fewest layers in float that lose no more agreement than this", CLI_NUMBER,
     AT(max_loss), .high = 100},
    {"keep-float", "NAMES", "layers to keep in float, with commas between", CLI_LIST, AT(keep_float)},
    {"per-tensor", NULL, "one scale for each layer's weights, not one for each channel", CLI_SWITCH,
     AT(rules.per_tensor)},
    {"symmetric", NULL, "give activations a zero point of 0", CLI_SWITCH, AT(rules.symmetric)},
    {"head", NULL, "the type of what follows the last layers, such as box decoding", CLI_CHOICE, AT(rules.head),
     .choices = heads},
    {"io", NULL, "the type of a TFLite model's inputs and outputs", CLI_CHOICE, AT(rules.ports), .choices = ports},
    {"format", "NAME", "of the summary: text or json", CLI_TEXT, AT(common.format)},
    {0},
};

static lamina_status run(const void *options, lm_task_io *io) {
    return lm_task_quantize(options, io);
}

const cli_verb cli_quantize = {
    .name = "quantize",
    .operands = "MODEL --calib DIR -o OUT",
    .summary = "make an int8 model, and check it against the float one",
    .min_operands = 1,
    .max_operands = 1,
    .flags = {flags, cli_preprocess_flags, cli_decode_flags, cli_selection_flags, cli_shape_flags, cli_session_flags},
    .options_size = sizeof(lm_quantize_options),
    .run = run,
};
