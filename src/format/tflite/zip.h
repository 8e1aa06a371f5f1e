/* The zip archive that is appended to a TFLite file to carry labels and the like. */
#pragma once

#include "format/tflite/flat_builder.h"
#include "format/tflite/reader.h"

/* Adds each member to the graph's metadata under its own name. A file with no archive has none. */
lamina_status lm_zip_read(lm_tflite_reader *reader, lm_graph *graph);

/* Appends an archive of uncompressed members, unless there are none. */
void lm_zip_write(lm_flat_builder *builder, const lm_metadata *members, int count);
