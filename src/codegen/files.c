#include <stdio.h>
#include <string.h>

#include "base/embedded.h"
#include "codegen/codegen.h"

void gt_append_kernel_files(gt_string *text, const char *const names[]) {
    for (; *names; names++) {
        char path[64];
        snprintf(path, sizeof path, "kernels/%s", *names);
        gt_append(text, "#line 1 \"%s\"\n%s", path, gt_embedded_text(path));
    }
    gt_append(text, "#line 1 \"generated\"\n");
}

void gt_append_common_files(gt_string *text) {
    gt_append_kernel_files(text,
                           (const char *const[]){"ops.h", "step.h", "tasks.h", "launches.h", "op_functions.h",
                                                 "step_functions.h", "team.cu", NULL});
}

const char *gt_module_of_files(gt_arena *arena, const char *const names[]) {
    gt_string text = {.arena = arena};
    gt_append_common_files(&text);
    gt_append_kernel_files(&text, names);
    return text.chars.at;
}

/* The first has all the kernels that the others do not name. */
static const struct {
    const char *kernels, *definitions, *files[6];
    bool is_deferred;
} modules[GT_STATIC_MODULES] = {
    {"", "", .files = {"sums.cu", "update.cu", "matmul.cu", "steps.cu", "tensors.cu"}},
    {"gt_gradients_kernel gt_dots_kernel", "",
     .files = {"sums.cu", "update.cu", "matmul.cu", "dots.cu", "gradients.cu"}, .is_deferred = true},
    {"gt_nodes_kernel gt_nodes_adjoint_kernel", "", .files = {"nodes.cu"}},
    {"gt_matmul_kernel_16", "#define GT_MATMUL_TILE 16\n", .files = {"update.cu", "matmul.cu"}},
    {"gt_matmul_kernel_32", "#define GT_MATMUL_TILE 32\n", .files = {"update.cu", "matmul.cu"}},
    {"gt_matmul_kernel_64", "#define GT_MATMUL_TILE 64\n", .files = {"update.cu", "matmul.cu"}},
};

int gt_static_module_of(const char *kernel) {
    int module = GT_STATIC_MODULES - 1;
    while (module > 0 && !strstr(modules[module].kernels, kernel))
        module--;
    return module;
}

bool gt_is_deferred_module(int module) {
    return modules[module].is_deferred;
}

const char *gt_static_kernels(gt_arena *arena, int module) {
    gt_string text = {.arena = arena};
    gt_append(&text, "%s", modules[module].definitions);
    gt_append_common_files(&text);
    gt_append_kernel_files(&text, modules[module].files);
    return text.chars.at;
}
