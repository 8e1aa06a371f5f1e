/* One file for each model, machine and set of options, named by their hash. It is 64-bit words: a key and a variant for
 * each choice, then a checksum that the same hash seeds. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/cache.h"
#include "base/machine.h"
#include "session/tune.h"

enum { MOST_BYTES = 64 << 20, SAMPLED_BYTES = 256 };

/* Only the start of each constant is read, which costs a new session next to nothing. */
static uint64_t with_graph(uint64_t hash, const lm_graph *graph) {
    for (int i = 0; i < graph->node_count; i++)
        hash = lm_hash_text(hash + graph->nodes[i]->op, graph->nodes[i]->name);
    for (int i = 0; i < graph->tensor_count; i++) {
        const lm_tensor *tensor = graph->tensors[i];
        hash = lm_hash(hash + tensor->type, tensor->shape.dim, (size_t)lm_max(tensor->shape.rank, 0) * sizeof(int64_t));
        if (tensor->data)
            hash = lm_hash(hash, tensor->data, (size_t)lm_min((int64_t)lm_tensor_bytes(tensor), SAMPLED_BYTES));
    }
    return hash;
}

static uint64_t identity_of(const lm_runtime *runtime, const lm_graph *graph) {
    const lm_cpu *cpu = &runtime->cpu;
    const int64_t numbers[] = {lm_team_size(cpu->team), cpu->precision, cpu->fuse, runtime->references_only,
                               (int64_t)lm_l2_cache_bytes()};
    const lm_short_text processor = lm_processor_name();
    const char *const names[] = {LAMINA_VERSION, processor.text, cpu->kernels->name};
    uint64_t hash = lm_hash(0, numbers, sizeof numbers);
    for (int i = 0; i < LM_COUNT(names); i++)
        hash = lm_hash_text(hash, names[i]);
    if (runtime->gpu.device)
        hash = lm_hash_text(lm_hash_text(hash, runtime->gpu.device->name), runtime->gpu.device->versions);
    return with_graph(hash, graph);
}

static lamina_status path_of(lm_arena *arena, const char *folder, uint64_t identity, const char **path) {
    LM_ALLOCATED(*path = lm_arena_printf(arena, "%s%016" PRIx64, folder, identity));
    return LAMINA_OK;
}

static lamina_status recall(lm_runtime *runtime, const lm_graph *graph, lm_arena *arena) {
    char *folder;
    LM_TRY(lm_cache_folder(arena, "tuning", false, &folder));
    if (access(folder, X_OK) != 0)
        return LAMINA_OK;
    const uint64_t identity = identity_of(runtime, graph);
    const char *path;
    struct stat file;
    lm_bytes content;
    LM_TRY(path_of(arena, folder, identity, &path));
    if (stat(path, &file) != 0 || !S_ISREG(file.st_mode))
        return LAMINA_OK;
    LM_TRY(lm_file_read(arena, path, MOST_BYTES, &content));
    const uint64_t *word = (const uint64_t *)content.data;
    const size_t count = content.size / sizeof *word;
    if (content.size % (2 * sizeof *word) != sizeof *word ||
        word[count - 1] != lm_hash(identity, word, content.size - sizeof *word))
        return LAMINA_OK;
    for (size_t i = 0; i + 1 < count; i += 2) {
        lm_choice *choice;
        LM_TRY(lm_choices_entry(&runtime->choices, word[i], &choice));
        choice->variant = (int)(word[i + 1] & INT32_MAX);
    }
    return LAMINA_OK;
}

void lm_choices_recall(lm_runtime *runtime, const lm_graph *graph) {
    lm_arena arena = {0};
    (void)recall(runtime, graph, &arena); /* the defaults serve */
    lm_arena_free(&arena);
}

lamina_status lm_choices_remember(const lm_runtime *runtime, const lm_graph *graph, lm_arena *arena,
                                  const char **path) {
    const lm_choices *choices = &runtime->choices;
    const uint64_t identity = identity_of(runtime, graph);
    char *folder;
    uint64_t *word;
    size_t count = 0;
    LM_TRY(lm_cache_folder(arena, "tuning", true, &folder));
    LM_TRY(path_of(arena, folder, identity, path));
    LM_NEW(arena, word, 2 * choices->count + 1);
    for (int i = 0; i < choices->count; i++) {
        if (choices->items[i].variant) {
            word[count++] = choices->items[i].key;
            word[count++] = (uint64_t)choices->items[i].variant;
        }
    }
    word[count] = lm_hash(identity, word, count * sizeof *word);
    return lm_file_write(*path, (lm_bytes){(const uint8_t *)word, (count + 1) * sizeof *word});
}
