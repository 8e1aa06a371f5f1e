/* Seeded input for a built-in network, all of which take one image and give a few outputs. */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "base/status.h"
#include "graph/tensor.h"
#include "unit/check.h"

enum { MAX_OUTPUTS = 8 };

/* Free its data afterwards. */
static inline lamina_tensor make_input(const lamina_model *model) {
    const lamina_port *port = lamina_model_input(model, 0);
    const size_t count = (size_t)lm_shape_count(&port->shape), bytes = count * lamina_type_size(port->type);
    const lamina_tensor input = {port->type, port->shape, malloc(bytes), bytes};
    assert_non_null(input.data);
    for (size_t i = 0; i < count; i++) {
        const uint8_t pixel = (uint8_t)(i * 2654435761u >> 13);
        if (port->type == LAMINA_FLOAT32)
            ((float *)input.data)[i] = pixel / 255.0f;
        else
            ((uint8_t *)input.data)[i] = pixel;
    }
    return input;
}
