#include "base/team.h"
#include "cli/cli.h"
#include "task/report_output.h"

#define AT(member) .offset = offsetof(lm_task_options, member)

static const char *const precisions[] = {[LAMINA_PRECISION_DEFAULT] = "default",
                                         [LAMINA_PRECISION_STRICT] = "strict",
                                         [LAMINA_PRECISION_FAST] = "fast",
                                         NULL};
static const char *const fusions[] = {
    [LAMINA_FUSE_ALL] = "all", [LAMINA_FUSE_OPS] = "ops", [LAMINA_FUSE_NONE] = "none", NULL};
static const char *const devices[] = {
    [LAMINA_DEVICE_CPU] = "cpu", [LAMINA_DEVICE_OPENCL] = "opencl", [LAMINA_DEVICE_CUDA] = "cuda", NULL};

const cli_flag cli_session_flags[] = {
    {"device", NULL, "where to run; steps that a GPU cannot take fall back to the CPU", CLI_CHOICE, AT(session.device),
     .choices = devices},
    {"threads", "N", "threads to use (default: one per physical core)", CLI_INTEGER, AT(session.threads), .low = 1,
     .high = LM_MAX_THREADS},
    {"precision", NULL, "float32 accuracy, float32 arithmetic only, or 16-bit floats", CLI_CHOICE,
     AT(session.precision), .choices = precisions},
    {"isa", "NAME", "use no instruction set above this one", CLI_TEXT, AT(session.isa), .names = lm_help_isa},
    {"fuse", NULL, "whole blocks, a convolution with its epilogue, or nothing", CLI_CHOICE, AT(session.fuse),
     .choices = fusions},
    {"untuned", NULL, "ignore the choices that `lamina tune` remembered", CLI_SWITCH, AT(session.untuned)},
    {0},
};

const cli_flag cli_shape_flags[] = {
    {"shape", "NAME=1x3x640x640", "an input's shape, where the model leaves it free or is TFLite", CLI_LIST,
     AT(shapes)},
    {0},
};

const cli_flag cli_timing_flags[] = {
    {"runs", "N", "timed runs", CLI_INTEGER, AT(runs), .low = 1, .high = 1e7},
    {"warmup", "N", "untimed runs before them", CLI_COUNT, AT(warmup), .high = 1e7},
    {0},
};

const cli_flag cli_preprocess_flags[] = {
    {"preprocess", "PRESET", "how a photo becomes a tensor (default: what the model says)", CLI_TEXT,
     AT(vision.preprocess), .names = lm_help_preset},
    {"resize", "HOW", "stretch, crop, letterbox or pad", CLI_TEXT, AT(vision.resize)},
    {"colour", "ORDER", "rgb, bgr or grey", CLI_TEXT, AT(vision.colour)},
    {"mean", "A[,B,C]", "subtracted from pixel values, which are 0..255", CLI_TEXT, AT(vision.mean)},
    {"std", "A[,B,C]", "what they are then divided by", CLI_TEXT, AT(vision.std)},
    {0},
};

const cli_flag cli_decode_flags[] = {
    {"decode", "HOW", "classes, ssd, yolov5, yolov8, yolox, boxes or tensors", CLI_TEXT, AT(vision.decode)},
    {"labels", "FILE", "class names, one a line", CLI_TEXT, AT(vision.labels)},
    {0},
};

const cli_flag cli_selection_flags[] = {
    {"score", "X", "the least score of a box", CLI_NUMBER, AT(vision.score), .high = 1},
    {"iou", "X", "the overlap above which the weaker of two boxes is dropped", CLI_NUMBER, AT(vision.iou), .high = 1},
    {"top", "N", "the most classes or boxes for one photo", CLI_INTEGER, AT(vision.top), .low = 1, .high = 1e6},
    {0},
};

const cli_flag cli_report_flags[] = {
    {"format", "NAME", "the layout", CLI_TEXT, AT(format), .names = lm_help_report_format},
    {"output", "FILE", "write to this file, whose extension picks the format", CLI_TEXT, AT(output), .letter = 'o'},
    {"wide", NULL, "text with whole names, every source node and every column", CLI_SWITCH,
     .offset = offsetof(lm_report_options, wide)},
    {0},
};
