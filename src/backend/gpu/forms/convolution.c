/* Launches the GEMMs that have few weights, and many positions or rows. */
#include "backend/gpu/schedule/scheduler.h"

enum {
    MOST_WAY_BITS = 3,
    SOURCES_A_WAY = 16, /* with fewer, adding up the ways is most of the work */
    NARROW = 32,        /* such a GEMM has too little depth for tiles */
    MANY_COLUMNS = 4096
};

bool gt_suits_convolution_kernel(const gt_scheduler *s, const gt_task *task) {
    const gt_gemm *p = &task->gemm;
    return task->kind == GT_TASK_GEMM &&
           (p->in < 0 || (s->tunes && !gt_reads_data(s, task) && GT_MAX(p->units, p->sources) <= NARROW &&
                          (int64_t)p->positions * s->run->rows >= MANY_COLUMNS));
}

void gt_launch_convolution(gt_scheduler *s, const gt_task *task) {
    const gt_gemm *p = &task->gemm;
    int32_t width = s->run->rows % 4 == 0 ? 4 : 1, groups = gt_pieces(p->units, GT_CONVOLUTION_UNITS),
            way_bits = 0;
    if (p->in >= 0 &&
        (int64_t)groups * p->positions * s->run->rows / width < (int64_t)GT_BLOCK * s->limits->processors)
        width = 1;
    int64_t columns = (int64_t)p->positions * (s->run->rows / width);
    while (way_bits < MOST_WAY_BITS && SOURCES_A_WAY << (way_bits + 1) <= p->sources &&
           (int64_t)groups * gt_pieces(columns, GT_BLOCK >> way_bits) < s->limits->processors * 3 / 2)
        way_bits++;
    gt_add_launch(s, width == 4 ? "gt_convolution_kernel_4" : "gt_convolution_kernel_1",
                  groups * gt_pieces(columns, GT_BLOCK >> way_bits), &task->convolution,
                  sizeof task->convolution)
        ->spread.way_bits = way_bits;
}
