#include <stdio.h>
#include <string.h>

#include "backend/gpu/codegen/codegen.h"
#include "base/embedded.h"

void gt_append_kernel_files(gt_string *text, const char *const names[]) {
    for (; *names; names++) {
        char path[96];
        snprintf(path, sizeof path, "kernels/%s", *names);
        gt_append(text, "#line 1 \"%s\"\n%s", path, gt_embedded_text(path));
    }
    gt_append(text, "#line 1 \"generated\"\n");
}

void gt_append_whole_module(gt_string *text, const char *const prelude[], const char *module) {
    if (strncmp(module, GT_DOUBLES_MARK, strlen(GT_DOUBLES_MARK)) == 0)
        gt_append(text, GT_DOUBLES_MARK);
    gt_append_kernel_files(text, prelude);
    gt_append(text, "%s", module);
}

void gt_append_common_files(gt_string *text, gt_dtype dtype) {
    if (dtype == GT_FLOAT64)
        gt_append(text, GT_DOUBLES_MARK);
    gt_append_kernel_files(text,
                           (const char *const[]){"shared/ops.h", "shared/step.h", "shared/tasks.h",
                                                 "shared/launches.h", "shared/op_functions.h",
                                                 "shared/step_functions.h", "prelude/thread_group.cu", NULL});
}

const char *gt_module_of_files(gt_arena *arena, const char *const names[]) {
    gt_string text = {.arena = arena};
    gt_append_common_files(&text, GT_FLOAT32);
    gt_append_kernel_files(&text, names);
    return text.chars.at;
}

const char *gt_member_kernel(gt_arena *arena) {
    return gt_module_of_files(arena, (const char *const[]){"shared/members.h", "portable/update.cu",
                                                           "cuda/member/tile.cu", "cuda/member/formulas.cu",
                                                           "cuda/member/sums.cu", "cuda/member/update.cu",
                                                           "cuda/member/steps.cu", NULL});
}

/* The first has all the kernels that the others do not name. */
static const struct {
    const char *kernels, *definitions, *files[9];
    bool is_deferred;
} modules[GT_MODULES_A_DTYPE] = {
    {"", "", .files = {"portable/spmm.cu", "portable/update.cu", "portable/matmul.cu", "portable/steps.cu"}},
    {"gt_gradients_kernel gt_sddmm_kernel", "",
     .files = {"portable/spmm.cu", "portable/update.cu", "portable/matmul.cu", "portable/sddmm.cu",
               "portable/gradients.cu"},
     .is_deferred = true},
    {"gt_nodes_kernel gt_nodes_adjoint_kernel", "", .files = {"portable/nodes.cu"}},
    {"gt_matmul_kernel_16", "#define GT_MATMUL_TILE 16\n",
     .files = {"portable/update.cu", "portable/matmul.cu"}},
    {"gt_matmul_kernel_32", "#define GT_MATMUL_TILE 32\n",
     .files = {"portable/update.cu", "portable/matmul.cu"}},
    {"gt_matmul_kernel_64", "#define GT_MATMUL_TILE 64\n",
     .files = {"portable/update.cu", "portable/matmul.cu"}},
    {"gt_pairwise_kernel gt_pairwise_gradient_kernel", "", .files = {"portable/pairwise.cu"},
     .is_deferred = true},
    {"gt_batched_gemm_kernel", "", .files = {"portable/batched_gemm.cu"}, .is_deferred = true},
    {"gt_gather_kernel gt_scatter_kernel gt_scatter_rows_kernel gt_scatter_item_kernel", "",
     .files = {"portable/lookups.cu"}, .is_deferred = true},
    {"gt_sum_batch_kernel gt_spread_sums_kernel gt_assign_kernel", "", .files = {"portable/batch_sums.cu"},
     .is_deferred = true},
    {"gt_split_spmm_kernel gt_split_min_max_kernel gt_bias_gradient_kernel", "",
     .files = {"portable/spmm.cu", "portable/split_sums.cu"}, .is_deferred = true},
    {"gt_convolution_kernel_1 gt_long_gradient_kernel_1", "#define GT_ROWS_A_THREAD 1\n",
     .files = {"portable/convolution.cu"}, .is_deferred = true},
    {"gt_convolution_kernel_4 gt_long_gradient_kernel_4", "#define GT_ROWS_A_THREAD 4\n",
     .files = {"portable/convolution.cu"}, .is_deferred = true},
    {"gt_interpreted_map_kernel", "", .files = {"portable/interpreted_map.cu"}, .is_deferred = true},
    {"gt_elementwise_kernel gt_expansion_kernel gt_reduction_kernel", "",
     .files = {"shared/tensor_ops.h", "shared/tensor_functions.h", "portable/tensors.cu"},
     .is_deferred = true},
    {"gt_take_kernel gt_put_kernel gt_move_kernel gt_weakness_kernel gt_count_digits_kernel "
     "gt_tally_chunks_kernel gt_list_selected_kernel gt_taken_edges_kernel gt_drawn_edges_kernel "
     "gt_edge_gradients_kernel gt_strike_out_kernel gt_picked_cells_kernel gt_picked_candidates_kernel "
     "gt_begin_moves_kernel gt_merge_edges_kernel gt_used_sources_kernel gt_trained_slots_kernel "
     "gt_head_starts_kernel",
     "",
     .files = {"shared/tensor_ops.h", "shared/edges.h", "portable/elements.cu", "portable/scan.cu",
               "portable/rounds.cu", "portable/select.cu", "portable/choose_edges.cu",
               "portable/move_edges.cu"},
     .is_deferred = true},
};

int gt_static_module_of(const char *kernel, gt_dtype dtype) {
    int module = GT_MODULES_A_DTYPE - 1;
    while (module > 0 && !strstr(modules[module].kernels, kernel))
        module--;
    return module + (dtype == GT_FLOAT64 ? GT_MODULES_A_DTYPE : 0);
}

bool gt_is_deferred_module(int module) {
    return module >= GT_MODULES_A_DTYPE || modules[module].is_deferred;
}

const char *gt_static_kernels(gt_arena *arena, int module) {
    gt_string text = {.arena = arena};
    gt_append_common_files(&text, module < GT_MODULES_A_DTYPE ? GT_FLOAT32 : GT_FLOAT64);
    gt_append(&text, "%s", modules[module % GT_MODULES_A_DTYPE].definitions);
    gt_append_kernel_files(&text, modules[module % GT_MODULES_A_DTYPE].files);
    return text.chars.at;
}
