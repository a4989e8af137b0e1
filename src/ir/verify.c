#include "ir/verify.h"

#include "base/sort.h"
#include "ir/operands.h"

typedef struct {
    int32_t reader, writer; /* the last tasks, from 1; GIVEN for a value from the start */
    gt_lifetime lifetime;   /* of what it holds, in a program with allocations */
} element;

enum { GIVEN = -1 };

typedef struct {
    const gt_program *program;
    element *memory[2]; /* the activations and the parameters */
    int32_t task, time;
    bool is_sequential; /* the task's instructions read what earlier ones wrote */
    const char *flaw, *operand;
    int32_t offset;
} verifier;

static const char *check_element(verifier *v, gt_access access, bool is_allocated, element *e) {
    if (is_allocated && !gt_is_alive(e->lifetime, v->time))
        return "is outside its lifetime";
    if (access != GT_WRITES && !e->writer)
        return "has no value yet";
    if (access == GT_READS) {
        e->reader = v->task;
        return NULL;
    }
    if (access == GT_WRITES && e->writer)
        return "has a value already";
    if (!v->is_sequential && (e->reader == v->task || e->writer == v->task))
        return "is also another operand";
    e->writer = v->task;
    return NULL;
}

static void check_operand(void *context, const gt_task_operand *operand) {
    verifier *v = context;
    const gt_program *p = v->program;
    const gt_view *view = &operand->view;
    const bool merges = operand->access == GT_MERGES;
    if (v->flaw)
        return;
    v->operand = operand->name;
    v->offset = view->index.table;
    if (view->index.table >= 0 && view->index.table + view->count > p->tables.count)
        v->flaw = "starts a table that is too short";
    for (int64_t i = 0; !v->flaw && i < view->count; i++) {
        v->offset = gt_view_at(p, view, i);
        if (v->offset < (operand->access == GT_READS || view->index.table >= 0 ? -1 : 0) ||
            v->offset >= (view->invariant ? p->invariant_count : p->activation_count))
            v->flaw = "is out of range";
        else if (v->offset >= 0 && !(merges && i > 0 && v->offset == gt_view_at(p, view, i - 1)))
            v->flaw = check_element(v, merges ? GT_WRITES : operand->access,
                                    !view->invariant && p->allocations.count > 0,
                                    &v->memory[view->invariant][v->offset]);
    }
}

static void begin_allocation(verifier *v, const gt_allocation *a) {
    v->operand = "an allocation";
    for (int32_t offset = a->offset; !v->flaw && offset < a->offset + a->count; offset++) {
        element *e = &v->memory[false][v->offset = offset];
        if (e->writer && e->lifetime.last >= a->lifetime.first)
            v->flaw = "is still in use";
        *e = (element){.lifetime = a->lifetime};
    }
}

static int32_t *order_allocations(gt_arena *arena, const gt_program *p) {
    int32_t *firsts = GT_TAKE(arena, int32_t, p->allocations.count);
    for (int32_t i = 0; i < p->allocations.count; i++)
        firsts[i] = p->allocations.at[i].lifetime.first;
    int32_t *order = gt_order_by(arena, firsts, p->allocations.count);
    gt_arena_drop(arena, firsts);
    return order;
}

gt_status gt_verify(gt_arena *arena, const gt_program *p, int32_t given, const char *pass, gt_error *err) {
    verifier v = {p, .memory = {GT_TAKE(arena, element, p->activation_count),
                                GT_TAKE(arena, element, p->invariant_count)}};
    for (int32_t i = 0; i < given; i++)
        v.memory[true][i].writer = GIVEN;
    int32_t *order = order_allocations(arena, p), begun = 0;
    while (!v.flaw && v.task < p->tasks.count) {
        while (begun < p->allocations.count && p->allocations.at[order[begun]].lifetime.first <= v.task)
            begin_allocation(&v, &p->allocations.at[order[begun++]]);
        const gt_task *task = &p->tasks.at[v.task++];
        v.time = gt_time_of(p, task);
        v.is_sequential = gt_has_scattered_operands(task);
        gt_visit_operands(p, task, check_operand, &v);
    }
    gt_arena_drop(arena, order);
    gt_arena_drop(arena, v.memory[0]);
    gt_arena_drop(arena, v.memory[1]);
    if (!v.flaw)
        return GT_OK;
    return GT_FAIL(err, GT_EINVAL,
                   "internal error after the pass '%s': in task %d (%s), offset %d of '%s' %s", pass, v.task,
                   gt_task_name(p->tasks.at[v.task - 1].kind), v.offset, v.operand, v.flaw);
}
