/* YOLO heads, for decoder.c. `size` is the input's width and height. */
#pragma once

#include "vision/decoder.h"

/* The pixels that one unit of a coordinate stands for, given `reach`, about the largest x of any box. */
void lm_yolo_unit(lm_units units, float reach, const int size[2], float unit[2]);

/* Scores, suppresses and decodes `matrix`, anchors by attributes in either order, to boxes in the input's pixels. */
lamina_status lm_yolo_decode(const lm_decoder *decoder, lm_selection selection, const lm_tensor *matrix,
                             const int size[2], lm_arena *arena, lm_predictions *found);
