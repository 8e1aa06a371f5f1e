/* What the parts of the TFLite writer share. */
#pragma once

#include "base/map.h"
#include "format/tflite/flat_builder.h"
#include "format/tflite/records.h"

typedef struct lm_tflite_writer {
    lm_arena *scratch;
    lm_flat_builder *out;
    const lm_tflite_model *source;
    lm_bytes *buffers;
    int buffer_count;
    int *buffer_of_source; /* the new index of each of the source's buffers, or 0 */
    lm_tflite_operator *codes;
    int code_count;
    lm_map code_index;
} lm_tflite_writer;

/* Buffer 0 is the empty one. */
lamina_status lm_tflite_add_buffer(lm_tflite_writer *writer, lm_bytes content, int *index);

lamina_status lm_tflite_write_tensor(lm_tflite_writer *writer, lm_flat_slot slot, const lm_tensor *tensor);

/* Sets `numbers` to the index in the file of each of the graph's tensors, by id; OMITTED_TENSOR if it is not used. */
lamina_status lm_tflite_write_subgraph(lm_tflite_writer *writer, lm_flat_slot slot, const lm_graph *graph,
                                       int32_t **numbers);
