/* Chooses how each matrix product runs: by the library, by tiles or by panels. */
#include "device/gpu/storage.h"
#include "plan/spans.h"

enum { DEEP = 2048 }; /* a product with few results splits a depth like this */
/* Multiply-adds from which the library's products win, its loading time included. */
static const double LIBRARY_WORK = 4e8, LIBRARY_WORK_ROUNDED = 3e7;

static void choose_tiling(const gt_scheduler *s, gt_matmul *mm) {
    int32_t processors = s->limits->processors, shortest = GT_MIN(mm->m, mm->n);
    double least = s->program->precision == GT_F32 ? LIBRARY_WORK : LIBRARY_WORK_ROUNDED;
    mm->parts = 1;
    if (s->limits->has_library && (double)mm->m * mm->n * mm->depth >= least && shortest >= 32 &&
        mm->depth >= 32)
        return;
    mm->tile = shortest > 32 ? 64 : shortest > 16 ? 32 : 16;
    if (mm->depth >= DEEP && gt_matmul_blocks(mm) < processors)
        mm->parts = GT_MIN(gt_pieces(2 * processors, gt_matmul_blocks(mm)), mm->depth / 512);
    while (mm->tile > 16 && gt_matmul_blocks(mm) < processors * 3 / 4)
        mm->tile /= 2;
    /* A small tile splits the depth among its threads, which needs some depth. */
    while (mm->tile < 64 && mm->depth * mm->tile <= 512 && gt_matmul_blocks(mm) >= 4 * processors)
        mm->tile *= 2;
}

int32_t gt_matmul_blocks(const gt_matmul *mm) {
    return gt_pieces(mm->m, mm->tile) * gt_pieces(mm->n, mm->tile) * mm->parts;
}

gt_matmul gt_matmul_of(const gt_scheduler *s, const gt_task *task) {
    const gt_product *p = &task->product;
    int32_t columns = p->positions * s->run->rows;
    gt_matrix in = {GT_IN_V, p->in, columns, 1}, out = {GT_IN_V, p->out, columns, 1};
    if (gt_reads_data(s, task))
        in = (gt_matrix){GT_IN_DATA, p->in - s->gathered->load.out, 1, s->gathered->load.columns};
    gt_matmul mm = {.bias = p->bias, .accumulate = p->accumulate, .blanks = -1};
    if (task->kind == GT_TASK_PRODUCT) {
        mm.blanks = in.space == GT_IN_DATA ? s->gathered->load.blanks : -1;
        mm.m = p->units, mm.n = columns, mm.depth = p->sources;
        mm.a = (gt_matrix){GT_IN_U, p->weights, p->unit_stride, p->source_stride};
        mm.b = (gt_matrix){in.space, in.first, in.depth_stride, in.stride};
        mm.c = out;
    } else {
        bool by_source = gt_weights_run_by_source(p);
        mm.m = by_source ? p->units : p->sources, mm.n = by_source ? p->sources : p->units,
        mm.depth = columns;
        mm.a = by_source ? out : in;
        mm.b = by_source ? in : out;
        mm.c = (gt_matrix){GT_IN_U, p->weights, by_source ? p->unit_stride : p->source_stride, 1};
    }
    choose_tiling(s, &mm);
    if (task->kind == GT_TASK_OUTER && mm.parts == 1) /* the most that a gradient group takes */
        mm.tile = GT_MIN(mm.tile, 32);
    return mm;
}

int32_t gt_panel_bytes(const gt_matmul *mm) {
    int32_t held = GT_MIN((mm->depth + 7) / 8 * 8, GT_PANEL_DEPTH(mm->tile));
    return GT_MAX(2 * mm->tile * (held + 4) + GT_MAX(held, mm->tile), 16 * GT_BLOCK) * (int32_t)sizeof(float);
}

bool gt_uses_panels(const gt_scheduler *s, const gt_matmul *mm) {
    return s->tunes && mm->tile > 0 && mm->tile <= 32 && mm->parts == 1 &&
           gt_panel_bytes(mm) <= gt_shared_room(s);
}

static bool reads_only(const gt_task *task, const gt_load *load) {
    const gt_product *p = &task->product;
    return (task->kind == GT_TASK_PRODUCT || task->kind == GT_TASK_OUTER) && p->positions == 1 &&
           p->in >= load->out && p->in + p->sources <= load->out + load->columns;
}

bool gt_reads_data(const gt_scheduler *s, const gt_task *task) {
    return s->gathered && reads_only(task, &s->gathered->load);
}

bool gt_try_gathering(gt_scheduler *s, const gt_task *load) {
    if (!s->tunes || load->load.targets || load->load.columns == 1)
        return false;
    gt_spans loaded = {0}, spans = {0};
    gt_add_spans(s->arena, s->program, load, &loaded);
    for (int32_t i = 0; i < s->task_count; i++, spans.count = 0) {
        const gt_task *task = s->tasks[i];
        if (reads_only(task, &load->load)) {
            gt_matmul mm = gt_matmul_of(s, task);
            if (!gt_uses_panels(s, &mm))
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

void gt_launch_adding_parts(gt_scheduler *s, const gt_matmul *mm) {
    s->scratch_floats = GT_MAX(s->scratch_floats, (int64_t)mm->parts * mm->m * mm->n);
    gt_add_launch(s, "gt_add_parts_kernel", gt_pieces((int64_t)mm->m * mm->n, GT_BLOCK / GT_WARP), mm,
                  sizeof *mm);
}

void gt_launch_product(gt_scheduler *s, const gt_task *task) {
    gt_matmul mm = gt_matmul_of(s, task);
    if (gt_uses_panels(s, &mm)) {
        gt_launch *launch =
            gt_add_launch(s, "gt_panel_product_kernel", gt_matmul_blocks(&mm), &mm, sizeof mm);
        launch->module = GT_MODULE(s, "update.cu", "matmul.cu", "copies.cu", "panels.cu", "panel_product.cu");
        launch->shared_bytes = gt_panel_bytes(&mm);
        return;
    }
    if (mm.tile == 0) {
        gt_launch_library_product(s, task, mm);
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
