#include <stdio.h>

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

const char *gt_static_kernels(gt_arena *arena) {
    gt_string text = {.arena = arena};
    gt_append_common_files(&text);
    gt_append_kernel_files(&text, (const char *const[]){"sums.cu", "nodes.cu", "update.cu", "matmul.cu",
                                                        "steps.cu", "tensors.cu", NULL});
    return text.chars.at;
}
