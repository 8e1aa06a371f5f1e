/* Bytes to messages and back. */
#include "format/onnx/message.h"

/* protobuf-c recurses and allocates as far as a file asks, so its allocator sets the bounds. */
enum { STACK_BUDGET = 96 * 1024, ALLOCATION_OVERHEAD = 16 };

typedef struct allowance {
    lm_arena *arena;
    uintptr_t stack_start;
    size_t bytes_left;
    lamina_status status;
} allowance;

/* Small messages take many times their size in the file; weights take four times at most. */
static size_t byte_budget(size_t file_bytes) {
    const int64_t size = (int64_t)file_bytes, mebibyte = 1 << 20;
    return (size_t)(16 * mebibyte + lm_min(48 * size, 4 * size + 1024 * mebibyte));
}

static lamina_status spend(allowance *budget, size_t size, void **memory) {
    if (budget->stack_start - (uintptr_t)__builtin_frame_address(0) > STACK_BUDGET)
        return lm_onnx_too_deep();
    if (size + ALLOCATION_OVERHEAD > budget->bytes_left)
        return lm_fail(LAMINA_ERROR_LIMIT, "holds more records than a model within the limit of %d nodes could",
                       LM_MAX_NODES);
    budget->bytes_left -= size + ALLOCATION_OVERHEAD;
    LM_ALLOCATED(*memory = lm_arena_alloc_raw(budget->arena, size, 1));
    return LAMINA_OK;
}

static void *allocate(void *context, size_t size) {
    allowance *budget = context;
    void *memory = NULL;
    if (budget->status == LAMINA_OK)
        budget->status = spend(budget, size, &memory);
    return memory;
}

static void leave_to_arena(void *context, void *memory) {
    (void)context;
    (void)memory;
}

/* The format has no signature, but writers put fields in order: the IR version, a small number, comes first. */
bool lm_onnx_recognise(lm_bytes content) {
    enum { IR_VERSION_TAG = 1 << 3 };
    return content.size && content.data[0] == IR_VERSION_TAG;
}

lamina_status lm_onnx_unpack(lm_arena *arena, lm_bytes content, onnx_model **model) {
    allowance budget = {arena, (uintptr_t)__builtin_frame_address(0), byte_budget(content.size), LAMINA_OK};
    ProtobufCAllocator allocator = {allocate, leave_to_arena, &budget};
    lm_arena_expect(arena, content.size);
    *model = lm__onnx_model__unpack(&allocator, content.size, content.data);
    LM_TRY(budget.status);
    LM_REQUIRE(*model && (*model)->graph, "%s",
               lm_onnx_recognise(content) ? "the ONNX model is truncated or damaged" : "not an ONNX or TFLite model");
    return LAMINA_OK;
}

lamina_status lm_onnx_pack(lm_arena *arena, const onnx_model *model, lm_bytes *content) {
    const size_t size = lm__onnx_model__get_packed_size(model);
    if (size >= LM_MAX_MODEL_BYTES)
        return lm_fail(LAMINA_ERROR_LIMIT, "the model would be past the limit of %zu MiB", LM_MAX_MODEL_BYTES >> 20);
    uint8_t *data;
    LM_ALLOCATED(data = lm_arena_alloc_raw(arena, size, 1));
    *content = (lm_bytes){data, lm__onnx_model__pack(model, data)};
    return LAMINA_OK;
}
