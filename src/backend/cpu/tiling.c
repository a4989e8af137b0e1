#include "backend/cpu/tiling.h"

#include <math.h>

#include "backend/cpu/prepare.h"

enum {
    LINE = 16, /* floats in a cache line */
    FEWEST_ROWS_FOR_VECTORS = 3,
    /* In floats. The narrower a tile is, the more it loses by being halved. */
    SMALL_TILE = 1 << 14,
    MIDDLING_TILE = 1 << 16,
    LARGE_TILE = 1 << 22,
    TILE_CYCLES = 60000, /* a tile with less work is not worth a thread */
    FEWEST_TILES = 4,
    WANTED_TILES = 16,
    FEWEST_GROUPS = 16,
    MOST_GROUPS = 256,
    PARTIAL_FLOATS = MOST_GROUPS * GT_FEW_PARTIALS, /* of all groups, unless they are the fewest */
    MOST_PARTIAL_FLOATS = 1 << 23                   /* of one */
};

static int64_t round_up(int64_t number, int64_t multiple) {
    return (number + multiple - 1) / multiple * multiple;
}

/* As wide as the cache allows, since each task's overhead is paid once a tile; narrower if that
 * leaves too few for the threads that the work could use. */
static int32_t ideal_width(const gt_program *p, const gt_cpu_task *tasks, int32_t rows, int32_t lanes) {
    double cycles = 0;
    for (const gt_cpu_task *t = tasks; t < tasks + p->tasks.count; t++)
        cycles += t->task->invariant ? 0 : t->cycles;
    int32_t width = GT_WIDEST_TILE, least = GT_MAX(2 * lanes, LINE);
    while (width > least && (int64_t)width * p->activation_count > (width > 64   ? SMALL_TILE
                                                                    : width > 32 ? MIDDLING_TILE
                                                                                 : LARGE_TILE))
        width /= 2;
    while (width > least && rows / width < (width > 32 ? WANTED_TILES : FEWEST_TILES) &&
           cycles * GT_MIN(width, rows) >= 2 * TILE_CYCLES)
        width /= 2;
    return width;
}

/* The width near the ideal that wastes least on padding and on a vector left over from the pairs. */
static int32_t choose_width(int32_t ideal, int32_t rows, int32_t lanes) {
    if (rows < FEWEST_ROWS_FOR_VECTORS)
        return 1;
    if (rows <= ideal)
        return (int32_t)round_up(rows, lanes);
    int32_t best = ideal;
    double least = (double)round_up(rows, ideal);
    for (int32_t width = (int32_t)round_up(ideal / 2 + 1, lanes);
         width <= GT_MIN(ideal * 3 / 2, GT_WIDEST_TILE); width += lanes) {
        double cost = (double)round_up(rows, width) * (1.04 + (width / lanes % 2 ? 0.5 * lanes / width : 0));
        if (cost < least) {
            least = cost;
            best = width;
        }
    }
    return best;
}

/* What a tile of this width costs. Runs of activations fill their vectors whatever the width, but a task that
 * takes one activation at a time pays for whole vectors, and more if they straddle lines of the cache. */
static double tile_cycles(const gt_program *p, const gt_cpu_task *tasks, int32_t width, int32_t lanes) {
    const double whole = (double)round_up(width, lanes) * (width % lanes ? 1.25 : 1);
    double cycles = 0;
    for (const gt_cpu_task *t = tasks; t < tasks + p->tasks.count; t++) {
        const gt_task_kind kind = t->task->kind;
        const gt_gemm *m = &t->task->gemm;
        if (t->task->invariant)
            continue;
        if (kind == GT_TASK_PAIRWISE && width % lanes)
            return INFINITY; /* its kernels take only whole vectors */
        if (kind == GT_TASK_GEMM && gt_packing_of(t, width, lanes) == GT_IN_STRIPS)
            cycles += t->cycles * width * 1.05;
        else if (kind == GT_TASK_GEMM && m->in >= 0)
            cycles += t->cycles * (double)round_up((int64_t)m->positions * width, lanes) / m->positions;
        else if (kind == GT_TASK_GEMM_GRADIENT && m->in >= 0)
            cycles += t->cycles * width;
        else
            cycles += t->cycles *
                      (kind == GT_TASK_MAP || kind == GT_TASK_MAP_ADJOINT ? (width + whole) / 2 : whole);
    }
    return cycles;
}

/* The same number of tiles with the rows shared evenly, if the padding that this saves is worth it. */
static int32_t trim_width(const gt_program *p, const gt_cpu_task *tasks, int32_t width, int32_t rows,
                          int32_t lanes) {
    const int32_t tiles = (rows - 1) / width + 1, even = (rows - 1) / tiles + 1;
    return even < width && tile_cycles(p, tasks, even, lanes) < 0.95 * tile_cycles(p, tasks, width, lanes)
               ? even
               : width;
}

/* How many partial sums the task should keep for each group. A weight-gradient GEMM keeps none if moving
 * them would cost more than coming back for its operands. */
static int64_t partials_of(const gt_cpu_task *prepared, const gt_tiling *t) {
    const gt_task *task = prepared->task;
    if (prepared->is_joined || t->tiles == 1 || t->width == 1 ||
        (task->kind != GT_TASK_SDDMM && task->kind != GT_TASK_GEMM_GRADIENT))
        return 0;
    if (task->kind == GT_TASK_SDDMM)
        return task->spmm.count;
    const gt_gemm *p = &task->gemm;
    int64_t weights = (int64_t)p->units * p->sources;
    int64_t depth = 0;
    for (const gt_cpu_task *term = prepared; term; term = term->next_joined)
        depth += (int64_t)p->positions * t->width;
    return (double)weights <= 2.0 * (p->units + p->sources) * (double)depth ? weights : 0;
}

gt_tiling gt_choose_tiling(gt_arena *arena, const gt_program *program, const gt_cpu_task *tasks, int32_t rows,
                           int32_t lanes) {
    gt_tiling t = {rows, .width = choose_width(ideal_width(program, tasks, rows, lanes), rows, lanes)};
    t.width = trim_width(program, tasks, t.width, rows, lanes);
    t.tiles = (rows - 1) / t.width + 1;
    /* An odd number of lines, so that one activation of many tiles does not fall into one set of the cache.
     */
    t.tile_floats = (size_t)(round_up((int64_t)program->activation_count * t.width, LINE) | LINE);
    t.partials = GT_TAKE(arena, int64_t, program->tasks.count);
    for (int32_t i = 0; i < program->tasks.count; i++) {
        size_t count = (size_t)round_up(partials_of(&tasks[i], &t), LINE);
        bool keeps =
            count > 0 && (count <= GT_FEW_PARTIALS || t.partial_floats + count <= MOST_PARTIAL_FLOATS);
        t.partials[i] = keeps ? (int64_t)t.partial_floats : -1;
        t.partial_floats += keeps ? count : 0;
    }
    t.partial_floats |= t.partial_floats ? LINE : 0;
    int32_t groups = MOST_GROUPS;
    while (groups > FEWEST_GROUPS && (size_t)groups * t.partial_floats > PARTIAL_FLOATS)
        groups /= 2;
    t.groups = GT_MIN(groups, t.tiles);
    return t;
}
