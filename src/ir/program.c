#include "ir/program.h"

#include <stdlib.h>

bool gt_assumption_holds(const gt_graph *g, gt_assumption a) {
    if (a.other < 0)
        return gt_slot_value(g, a.slot) == a.value;
    return gt_slot_bits(g, a.slot) == gt_slot_bits(g, a.other);
}

void gt_program_free(gt_program *program) {
    if (!program)
        return;
    gt_graph_free(&program->reference.graph);
    gt_layout_assign(&program->layout, NULL);
    gt_arena_free(&program->arena);
    free(program);
}

void gt_program_halve(const gt_program *whole, gt_program *gradients, gt_program *update) {
    int32_t cut = 0;
    while (cut < whole->tasks.count && whole->tasks.at[cut].kind != GT_TASK_ASSIGN &&
           whole->tasks.at[cut].kind != GT_TASK_NORM)
        cut++;
    *gradients = *update = *whole;
    gradients->tasks.count = cut;
    update->tasks.at += cut;
    update->tasks.count -= cut;
    update->schedule = GT_STEPS_SCHEDULE; /* it has no rows to fuse */
}

gt_lifetime gt_lifetime_of(const gt_program *p, const gt_task *task, int32_t slot) {
    int32_t time = gt_time_of(p, task);
    for (const gt_allocation *a = p->allocations.at; a < p->allocations.at + p->allocations.count; a++)
        if (slot >= a->offset && slot < a->offset + a->count && gt_is_alive(a->lifetime, time))
            return a->lifetime;
    return (gt_lifetime){0, INT32_MAX};
}

void gt_program_keep_lists(gt_program *p, gt_arena *from, gt_arena *to) {
    void *lists[] = {p->tasks.at,
                     p->tables.at,
                     p->operands.at,
                     p->expressions.contents.at,
                     p->expressions.ends.at,
                     p->steps.at,
                     p->literals.at,
                     p->assumptions.at,
                     p->allocations.at,
                     p->trained_slots.at,
                     p->traced.at,
                     p->watched.at,
                     p->reference.order.nodes,
                     p->reference.shown.at};
    for (size_t i = 0; i < GT_LENGTH(lists); i++)
        gt_arena_move(from, to, lists[i]);
    p->expressions.by_hash = (gt_map){0};
}
