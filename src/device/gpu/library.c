/* Launches a product through the library, with the bf16 copies that it needs. */
#include <string.h>

#include "device/gpu/storage.h"

enum { NARROWED_A_BLOCK = 8 * GT_BLOCK, BLOCKS_A_PROCESSOR = 32 };

static gt_launch *launch_narrowing(gt_scheduler *s, gt_narrowing n) {
    int64_t pieces = (int64_t)n.lines * gt_pieces(n.length, NARROWED_A_BLOCK);
    return gt_add_launch(s, "gt_narrow_kernel",
                         (int32_t)GT_MIN(pieces, (int64_t)s->limits->processors * BLOCKS_A_PROCESSOR), &n,
                         sizeof n);
}

/* One copy of all the parameters is made before a run's first step, and then kept up by the update. */
static bool has_lasting_copy(gt_scheduler *s, const gt_narrowing *n) {
    const gt_task *last = s->tasks[s->task_count - 1];
    int32_t count = s->program->parameter_count;
    if (n->from.space != GT_IN_U || (n->from.first | n->from.stride) % 8 != 0 ||
        n->from.first + (int64_t)(n->lines - 1) * n->from.stride + n->length > count ||
        (last->kind == GT_TASK_UPDATE && !gt_is_long_update(s, last)))
        return false;
    if (s->narrowed_parameters < 0) {
        s->narrowed_parameters = gt_reserve_workspace(s, count / 2 + 1);
        launch_narrowing(s, (gt_narrowing){{GT_IN_U, 0, 0, 1}, 1, count, {s->narrowed_parameters, 0, 0}})
            ->once = true;
    }
    return true;
}

static gt_narrowed narrow(gt_scheduler *s, gt_matrix matrix, int32_t count, int32_t depth) {
    bool by_depth = matrix.depth_stride == 1;
    gt_narrowing n = {{matrix.space, matrix.first, by_depth ? matrix.stride : matrix.depth_stride, 1},
                      by_depth ? count : depth,
                      .length = by_depth ? depth : count};
    for (const gt_region *r = s->regions.at; matrix.space == GT_IN_V && r < s->regions.at + s->regions.count;
         r++)
        if (r->storage.narrowed >= 0 && r->storage.first == matrix.first &&
            (int64_t)r->count * s->run->rows == (int64_t)count * depth)
            return (gt_narrowed){r->storage.narrowed, 0, n.from.stride};
    if (has_lasting_copy(s, &n))
        return (gt_narrowed){s->narrowed_parameters, matrix.first, n.from.stride};
    for (const gt_narrowing *made = s->narrowings.at; made < s->narrowings.at + s->narrowings.count; made++)
        if (memcmp(made, &n, offsetof(gt_narrowing, to)) == 0)
            return made->to;
    n.to.pitch = (n.length + 7) / 8 * 8;
    n.to.place = gt_reserve_workspace(s, (int64_t)n.lines * n.to.pitch / 2);
    GT_PUSH(s->arena, s->narrowings, n);
    launch_narrowing(s, n);
    return n.to;
}

/* The library adds a bias only along the other dimension. Unless its readers do, the result starts as it.
 * Its fast kernels need aligned results, so a gradient that is not takes a detour. */
void gt_launch_library_product(gt_scheduler *s, const gt_task *task, gt_matmul mm) {
    gt_library_product product = {mm, {{-1, 0, 0}, {-1, 0, 0}, {-1, 0, 0}}};
    if (gt_narrows(s)) {
        product.narrowed[0] = narrow(s, mm.a, mm.m, mm.depth);
        product.narrowed[1] = narrow(s, mm.b, mm.n, mm.depth);
    }
    gt_storage result = gt_storage_of(s, (gt_index){mm.c.space == GT_IN_V ? mm.c.first : -1, 1, -1});
    if (!result.as_floats)
        product.narrowed[2] = (gt_narrowed){result.narrowed, 0, mm.c.stride};
    if (mm.bias >= 0 && result.bias < 0) {
        gt_spread_over(s, task, gt_add_launch(s, "gt_bias_kernel", 0, &mm, sizeof mm), mm.m, GT_BLOCK);
        product.matmul.accumulate = true;
    }
    bool is_misaligned = gt_narrows(s) && mm.c.space == GT_IN_U && (mm.c.first | mm.c.stride) % 4 != 0;
    if (is_misaligned) {
        int32_t pitch = (mm.n + 7) / 8 * 8;
        product.matmul.c =
            (gt_matrix){GT_IN_WORKSPACE, gt_reserve_workspace(s, (int64_t)mm.m * pitch), pitch, 1};
        product.matmul.accumulate = false;
    }
    gt_add_launch(s, "library", 0, &product, sizeof product)->module = GT_LIBRARY;
    if (is_misaligned) {
        mm.a = product.matmul.c;
        gt_add_launch(s, "gt_realign_kernel", mm.m, &mm, sizeof mm);
    }
}
