/* The model's named buffers and appended files, and the format-neutral keys that they imply. */
#include <string.h>

#include "format/tflite/zip.h"

/* Field numbers and codes of the flatbuffer in TFLITE_METADATA. */
enum { ABOUT_SUBGRAPHS = 3, ABOUT_INPUTS = 2, ABOUT_OUTPUTS = 3 };
enum { ABOUT_CONTENT = 3, ABOUT_PROCESS_UNITS = 4, ABOUT_FILES = 6 };
enum { FILE_NAME = 0, FILE_TYPE = 2, AXIS_LABELS = 2, VALUE_LABELS = 3 };
enum { UNION_TYPE, UNION_VALUE, NORMALIZATION = 1, IMAGE_PROPERTIES = 2 };
enum { NORMALIZATION_MEAN, NORMALIZATION_STD, IMAGE_COLOUR = 0, COLOUR_RGB = 1, COLOUR_GREY = 2 };

enum { MAX_ENTRIES = 1024, MAX_CHANNELS = 16, NUMBER_TEXT = 24 };

/* An appended file of the same name stays as it is. */
static lamina_status derive(lm_graph *graph, const char *key, const void *value, size_t size) {
    return lm_graph_metadata(graph, key) ? LAMINA_OK : lm_graph_set_metadata(graph, key, value, size);
}

static lamina_status derive_numbers(lm_graph *graph, const char *key, lm_flat_vector numbers) {
    char text[MAX_CHANNELS * NUMBER_TEXT];
    size_t length = 0;
    if (!numbers.count || numbers.count > MAX_CHANNELS)
        return LAMINA_OK;
    for (int i = 0; i < numbers.count; i++) {
        char *number = text + length;
        length += (size_t)snprintf(number, NUMBER_TEXT, "%.9g,", lm_flat_float_at(numbers, i));
        char *comma = strchr(number, ',');
        if (comma && comma[1]) /* the locale's decimal mark */
            *comma = '.';
    }
    return derive(graph, key, text, length - 1);
}

static lamina_status describe_input(lm_graph *graph, lm_flat_table about) {
    const lm_flat_vector units = lm_flat_list(about, ABOUT_PROCESS_UNITS, 4);
    for (int i = 0; i < units.count; i++) {
        const lm_flat_table unit = lm_flat_table_at(units, i), options = lm_flat_child(unit, UNION_VALUE);
        if (lm_flat_byte(unit, UNION_TYPE) != NORMALIZATION)
            continue;
        LM_TRY(derive_numbers(graph, "input_mean", lm_flat_list(options, NORMALIZATION_MEAN, 4)));
        LM_TRY(derive_numbers(graph, "input_std", lm_flat_list(options, NORMALIZATION_STD, 4)));
        break;
    }
    const lm_flat_table content = lm_flat_child(about, ABOUT_CONTENT);
    if (lm_flat_byte(content, UNION_TYPE) != IMAGE_PROPERTIES)
        return LAMINA_OK;
    const int colour = lm_flat_byte(lm_flat_child(content, UNION_VALUE), IMAGE_COLOUR);
    const char *name = colour == COLOUR_RGB ? "rgb" : colour == COLOUR_GREY ? "grey" : NULL;
    return name ? derive(graph, "input_colour", name, strlen(name)) : LAMINA_OK;
}

/* The first label file is the default; later ones are translations. */
static lamina_status describe_output(lm_tflite_reader *reader, lm_graph *graph, lm_flat_table about) {
    const lm_flat_vector files = lm_flat_list(about, ABOUT_FILES, 4);
    LM_TRY(lm_tflite_charge(reader, (size_t)files.count * (size_t)graph->metadata_count));
    for (int i = 0; i < files.count; i++) {
        const lm_flat_table file = lm_flat_table_at(files, i);
        const char *name = lm_flat_string(file, FILE_NAME);
        const lm_metadata *labels = name ? lm_graph_metadata(graph, name) : NULL;
        const int type = lm_flat_byte(file, FILE_TYPE);
        if (labels && (type == AXIS_LABELS || type == VALUE_LABELS))
            return derive(graph, "labels", labels->value.data, labels->value.size);
    }
    return LAMINA_OK;
}

static lamina_status describe(lm_tflite_reader *reader, lm_graph *graph, lm_bytes content) {
    lm_flat buffer = {.bytes = content};
    const lm_flat_vector subgraphs = lm_flat_list(lm_flat_root(&buffer), ABOUT_SUBGRAPHS, 4);
    if (subgraphs.count) {
        const lm_flat_table subgraph = lm_flat_table_at(subgraphs, 0);
        const lm_flat_vector inputs = lm_flat_list(subgraph, ABOUT_INPUTS, 4);
        const lm_flat_vector outputs = lm_flat_list(subgraph, ABOUT_OUTPUTS, 4);
        if (inputs.count)
            LM_TRY(describe_input(graph, lm_flat_table_at(inputs, 0)));
        for (int i = 0; i < outputs.count; i++)
            LM_TRY(describe_output(reader, graph, lm_flat_table_at(outputs, i)));
    }
    LM_REQUIRE(!buffer.damaged, "the model's " TFLITE_METADATA_KEY " is damaged");
    return LAMINA_OK;
}

static lamina_status read_entry(lm_tflite_reader *reader, lm_flat_table table, lm_metadata *entry) {
    entry->key = lm_flat_string(table, METADATA_NAME);
    LM_TRY(lm_tflite_buffer(reader, lm_flat_int(table, METADATA_BUFFER, 0), &entry->value));
    if (!entry->value.data)
        entry->value.data = (const uint8_t *)"";
    return lm_tflite_charge(reader, entry->value.size);
}

/* Named buffers come last, so that one which Lamina wrote, such as "labels", replaces the derived key. */
lamina_status lm_tflite_read_metadata(lm_tflite_reader *reader, lm_graph *graph) {
    lm_tflite_model *model = reader->model;
    const lm_flat_vector tables = lm_flat_list(model->table, MODEL_METADATA, 4);
    if (tables.count > MAX_ENTRIES)
        return lm_fail(LAMINA_ERROR_LIMIT, "the metadata is past the limit of %d entries", MAX_ENTRIES);
    LM_TRY(lm_zip_read(reader, graph));
    model->file_count = graph->metadata_count;

    lm_metadata *entries;
    LM_NEW(reader->arena, entries, tables.count);
    for (int i = 0; i < tables.count; i++) {
        LM_TRY_IN(read_entry(reader, lm_flat_table_at(tables, i), &entries[i]), "metadata");
        if (entries[i].key && strcmp(entries[i].key, TFLITE_METADATA_KEY) == 0 && entries[i].value.size)
            LM_TRY(describe(reader, graph, entries[i].value));
    }
    model->derived_count = graph->metadata_count - model->file_count;
    LM_ALLOCATED(model->implied =
                     lm_arena_copy(reader->arena, graph->metadata, (size_t)graph->metadata_count, sizeof(lm_metadata)));
    for (int i = 0; i < tables.count; i++)
        if (entries[i].key)
            LM_TRY(lm_graph_set_metadata(graph, entries[i].key, entries[i].value.data, entries[i].value.size));
    return LAMINA_OK;
}
