#include "pass/passes.h"

static lamina_status run_passes(lm_graph *graph, const lm_lowering *lowering, lm_arena *scratch) {
    static lm_pass *const passes[] = {lm_absorb_readers,        lm_settle_encodings, lm_sink_functions,
                                      lm_prefer_sign,           lm_build_tables,     lm_hoist_functions,
                                      lm_refine_reshapes,       lm_nest_concats,     lm_rewrite_patterns,
                                      lm_absorb_readers,        lm_settle_encodings, lm_multiply_before_upsampling,
                                      lm_multiply_whole_blocks, lm_group_elementwise};
    LM_TRY(lm_graph_prune(graph));
    LM_TRY(lm_fold(graph));
    for (int i = 0; i < LM_COUNT(passes); i++) {
        lm_uses uses;
        lm_arena_reset(scratch);
        LM_TRY(lm_graph_prune(graph));
        LM_TRY(lm_uses_find(graph, scratch, &uses));
        LM_TRY(passes[i](graph, &uses, lowering));
    }
    return lm_graph_prune(graph);
}

lamina_status lm_lower(const lm_graph *source, const lamina_tensor *inputs, const lm_lowering *lowering,
                       lm_arena *arena, lm_graph **lowered) {
    LM_TRY(lm_graph_clone(source, arena, lowered));
    for (int i = 0; i < source->input_count; i++) {
        (*lowered)->inputs[i]->type = inputs[i].type;
        (*lowered)->inputs[i]->shape = inputs[i].shape;
    }
    lm_arena scratch = {0};
    const lamina_status status = run_passes(*lowered, lowering, &scratch);
    lm_arena_free(&scratch);
    return status;
}
