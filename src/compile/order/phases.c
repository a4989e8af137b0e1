#include "compile/order/phases.h"

#include "base/sort.h"
#include "ir/operands.h"

enum { BEFORE_ROWS = -1, AFTER_ROWS = INT32_MAX - 1 }; /* memory-bound phases are the even ones */

typedef struct {
    int32_t last_waiter; /* from 1 */
    bool is_fill; /* it reads no activation, so it waits until it is needed and holds no memory before */
} progress;

typedef struct {
    gt_arena *arena;
    const gt_program *program;
    int32_t *writers; /* by activation: the task that wrote it last, from 1 */
    progress *tasks;
    int32_t current; /* from 1 */
    gt_ints awaited;
} ordering;

static void note_operand(void *context, const gt_task_operand *operand) {
    ordering *o = context;
    for (int32_t i = 0; !operand->view.invariant && i < operand->view.count; i++) {
        const int32_t offset = gt_at(o->program, operand->view.index, i),
                      writer = offset < 0 ? 0 : o->writers[offset];
        if (writer > 0 && writer != o->current && o->tasks[writer - 1].last_waiter != o->current) {
            o->tasks[writer - 1].last_waiter = o->current;
            GT_PUSH(o->arena, o->awaited, writer - 1);
        }
        if (offset >= 0 && operand->access != GT_READS)
            o->writers[offset] = o->current;
    }
}

static void find_phase(ordering *o, int32_t number, int32_t *phases) {
    const gt_task *task = &o->program->tasks.at[number];
    int32_t phase = 0;
    o->current = number + 1;
    o->awaited.count = 0;
    gt_visit_operands(o->program, task, note_operand, o);
    for (const int32_t *other = o->awaited.at; other < o->awaited.at + o->awaited.count; other++)
        phase = o->tasks[*other].is_fill ? phase : GT_MAX(phase, phases[*other]);
    phase += (phase % 2 == 0) != gt_is_memory_bound(task);
    for (const int32_t *other = o->awaited.at; other < o->awaited.at + o->awaited.count; other++)
        if (o->tasks[*other].is_fill)
            phases[*other] = GT_MIN(phases[*other], phase - phase % 2);
    o->tasks[number].is_fill = o->awaited.count == 0 && gt_is_memory_bound(task);
    phases[number] = o->tasks[number].is_fill ? AFTER_ROWS - 2 : phase;
}

void gt_order_in_phases(const gt_writer *w) {
    gt_program *p = w->program;
    const int32_t count = p->tasks.count;
    ordering o = {w->arena, p, GT_TAKE(w->arena, int32_t, p->activation_count),
                  .tasks = GT_TAKE(w->arena, progress, count)};
    int32_t *phases = GT_TAKE(w->arena, int32_t, count);
    bool rows_begun = false;
    for (int32_t i = 0; i < count; i++) {
        rows_begun |= !p->tasks.at[i].invariant;
        const gt_stage stage = gt_stage_of(&p->tasks.at[i], rows_begun);
        phases[i] = stage == GT_BEFORE_ROWS ? BEFORE_ROWS : AFTER_ROWS;
        if (stage == GT_BY_ROW)
            find_phase(&o, i, phases);
    }
    int32_t *order = gt_order_by(w->arena, phases, count);
    gt_task *sorted = GT_TAKE(w->arena, gt_task, count);
    for (int32_t i = 0; i < count; i++)
        sorted[i] = p->tasks.at[order[i]];
    for (int32_t i = 0; i < count; i++)
        p->tasks.at[i] = sorted[i];
    void *lists[] = {o.writers, o.tasks, o.awaited.at, phases, order, sorted};
    for (size_t i = 0; i < GT_LENGTH(lists); i++)
        gt_arena_drop(w->arena, lists[i]);
}
