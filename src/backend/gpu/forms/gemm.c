/* Chooses how each GEMM runs: by the library, or by which of the kernels. */
#include "backend/gpu/forms/listed_gemms.h"
#include "backend/gpu/forms/storage.h"
#include "ir/spans.h"

int32_t gt_small_gemm_bytes(const gt_matmul *mm) {
    int32_t held = GT_MIN((mm->depth + 7) / 8 * 8, GT_PANEL_DEPTH(mm->tile));
    return GT_MAX(2 * mm->tile * (held + 4) + GT_MAX(held, mm->tile), 16 * GT_BLOCK) * (int32_t)sizeof(float);
}

bool gt_is_small_gemm(const gt_scheduler *s, const gt_matmul *mm) {
    return s->tunes && mm->tile > 0 && mm->tile <= 32 && mm->parts == 1 &&
           gt_small_gemm_bytes(mm) <= gt_shared_room(s);
}

bool gt_try_gathering(gt_scheduler *s, const gt_task *load) {
    if (!s->tunes || load->load.targets || load->load.columns == 1)
        return false;
    gt_spans loaded = {0}, spans = {0};
    gt_add_spans(s->arena, s->program, load, &loaded);
    for (int32_t i = 0; i < s->task_count; i++, spans.count = 0) {
        const gt_task *task = s->tasks[i];
        if (gt_multiplies_loaded(task, &load->load)) {
            gt_matmul mm = gt_matmul_of(s, task);
            if (!gt_is_small_gemm(s, &mm) || gt_stitch_of(s, task))
                return false;
        } else if (task != load) {
            gt_add_spans(s->arena, s->program, task, &spans);
        }
        for (int32_t n = 0; n < spans.count; n++)
            if (gt_may_overlap(&spans.at[n], loaded.at))
                return false;
    }
    s->gathered = load;
    return true;
}

void gt_launch_gemm(gt_scheduler *s, const gt_task *task) {
    gt_matmul mm = gt_matmul_of(s, task);
    if (task->kind == GT_TASK_GEMM && gt_suits_halos(s, task)) {
        gt_launch_halo_convolution(s, task);
        return;
    }
    if (task->kind == GT_TASK_GEMM && gt_suits_pipelined_gemm(s, task) && !gt_is_small_gemm(s, &mm)) {
        gt_launch_pipelined_gemms(s, &task, 1);
        return;
    }
    if (gt_suits_convolution_kernel(s, task)) {
        gt_launch_convolution(s, task);
        return;
    }
    if (gt_is_small_gemm(s, &mm)) {
        gt_launch *launch = gt_add_launch(s, "gt_small_gemm_kernel", gt_matmul_blocks(&mm), &mm, sizeof mm);
        launch->module = GT_MODULE(s, "portable/update.cu", "portable/matmul.cu", "cuda/copies.cu",
                                   "cuda/gemm/small_gemm.cu", "cuda/gemm/small_gemm_kernel.cu");
        launch->shared_bytes = gt_small_gemm_bytes(&mm);
        return;
    }
    if (mm.tile == 0) {
        gt_launch_library_gemm(s, task, mm);
        return;
    }
    gt_add_launch(s,
                  mm.tile == 16   ? "gt_matmul_kernel_16"
                  : mm.tile == 32 ? "gt_matmul_kernel_32"
                                  : "gt_matmul_kernel_64",
                  gt_matmul_blocks(&mm), &mm, sizeof mm);
    if (mm.parts > 1)
        gt_launch_adding_parts(s, &mm);
}
