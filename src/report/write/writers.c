#include "report/write/writers.h"

const lm_writer lm_writers[] = {
    {"text", ".txt", lm_write_text},
    {"json", ".json", lm_write_json},
    {"csv", ".csv", lm_write_csv},
    {"markdown", ".md", lm_write_markdown},
    {"trace", ".trace", lm_write_trace},
    {"html", ".html", lm_write_html},
    {"perfcheck", NULL, lm_write_perfcheck},
    {"tflite", NULL, lm_write_tflite},
    {"tflite-csv", NULL, lm_write_tflite_csv},
    {"vlab", NULL, lm_write_vlab},
    {"zhouyi", NULL, lm_write_zhouyi},
    {"kneron", NULL, lm_write_kneron},
    {"pyvlova", NULL, lm_write_pyvlova},
    {0},
};
