/* Predictions drawn over their photo. */
#pragma once

#include "vision/decoder.h"
#include "vision/labels.h"

/* Draws captioned boxes or, for classes, a list in the corner. The image has the photo's full size. */
void lm_draw_predictions(const lm_image *image, const lm_predictions *predictions, const lm_labels *labels, bool boxes);
