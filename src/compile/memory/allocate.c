#include "compile/memory/allocate.h"

#include <string.h>

#include "base/sort.h"
#include "compile/thresholds.h"
#include "ir/operands.h"

typedef struct {
    gt_lifetime lifetime; /* `first` is INT32_MAX while nothing touches the element */
    bool follows;         /* some operand needs it right after the element before */
} element;

typedef struct {
    const gt_program *program;
    element *elements;
    int32_t time;
    bool is_movable;
} liveness;

static void note_operand(void *context, const gt_task_operand *operand) {
    liveness *l = context;
    const gt_view *view = &operand->view;
    if (view->invariant)
        return;
    l->is_movable &= operand->first || operand->index;
    bool is_run = gt_is_run(view->index);
    for (int32_t i = 0; i < view->count; i++) {
        int32_t offset = gt_at(l->program, view->index, i);
        if (offset < 0)
            continue;
        element *e = &l->elements[offset];
        e->lifetime = (gt_lifetime){GT_MIN(e->lifetime.first, l->time), GT_MAX(e->lifetime.last, l->time)};
        e->follows |= is_run && i > 0;
    }
}

/* Elements that must stay together live as one, and so do neighbours with the same lifetime. */
static void find_allocations(const gt_writer *w, const element *elements) {
    gt_program *p = w->program;
    for (int32_t first = 0, end; first < p->activation_count; first = end) {
        gt_lifetime whole = elements[first].lifetime;
        for (end = first + 1; end < p->activation_count && elements[end].follows; end++)
            whole = (gt_lifetime){GT_MIN(whole.first, elements[end].lifetime.first),
                                  GT_MAX(whole.last, elements[end].lifetime.last)};
        gt_allocation before = p->allocations.count > 0 ? p->allocations.at[p->allocations.count - 1]
                                                        : (gt_allocation){-1, .count = 0};
        if (before.offset + before.count == first && before.lifetime.first == whole.first &&
            before.lifetime.last == whole.last)
            p->allocations.at[p->allocations.count - 1].count += end - first;
        else if (whole.first != INT32_MAX)
            GT_PUSH(w->arena, p->allocations, (gt_allocation){first, end - first, whole});
    }
}

typedef struct {
    int32_t offset, count;
} hole;

typedef struct {
    hole holes[GT_MOST_HOLES + 1]; /* ascending, and never adjacent */
    int32_t count, end;
} heap;

static void remove_hole(heap *h, int32_t i) {
    memmove(h->holes + i, h->holes + i + 1, (size_t)(--h->count - i) * sizeof *h->holes);
}

/* From the smallest hole that fits, or else from the end. */
static int32_t take(heap *h, int32_t count) {
    int32_t best = -1;
    for (int32_t i = 0; i < h->count; i++)
        if (h->holes[i].count >= count && (best < 0 || h->holes[i].count < h->holes[best].count))
            best = i;
    if (best < 0) {
        bool ends_in_hole =
            h->count > 0 && h->holes[h->count - 1].offset + h->holes[h->count - 1].count == h->end;
        h->end = (ends_in_hole ? h->holes[--h->count].offset : h->end) + count;
        return h->end - count;
    }
    int32_t offset = h->holes[best].offset;
    h->holes[best] = (hole){offset + count, h->holes[best].count - count};
    if (h->holes[best].count == 0)
        remove_hole(h, best);
    return offset;
}

static void release(heap *h, hole freed) {
    int32_t at = 0, smallest = 0;
    while (at < h->count && h->holes[at].offset < freed.offset)
        at++;
    if (at < h->count && h->holes[at].offset == freed.offset + freed.count) {
        freed.count += h->holes[at].count;
        remove_hole(h, at);
    }
    if (at > 0 && h->holes[at - 1].offset + h->holes[at - 1].count == freed.offset) {
        h->holes[at - 1].count += freed.count;
        return;
    }
    memmove(h->holes + at + 1, h->holes + at, (size_t)(h->count++ - at) * sizeof *h->holes);
    h->holes[at] = freed;
    if (h->count <= GT_MOST_HOLES)
        return;
    for (int32_t i = 1; i < h->count; i++)
        smallest = h->holes[i].count < h->holes[smallest].count ? i : smallest;
    remove_hole(h, smallest);
}

/* When memory is free again. It rests for one task, so that a schedule may run two neighbours as one kernel.
 */
static int32_t time_of_release(const gt_program *p, int32_t last_use, int32_t most_stitched) {
    int32_t end = last_use;
    while (end < GT_MIN(last_use + most_stitched, p->tasks.count) && gt_is_memory_bound(&p->tasks.at[end]))
        end++;
    return GT_MAX(end, last_use + 2);
}

/* Gives each old offset's new one. */
static int32_t *place_allocations(const gt_writer *w, int32_t most_stitched) {
    gt_program *p = w->program;
    gt_allocation *all = p->allocations.at;
    int32_t count = p->allocations.count, *times = GT_TAKE(w->arena, int32_t, 2 * (int64_t)count);
    for (int32_t i = 0; i < count; i++) {
        times[i] = time_of_release(p, all[i].lifetime.last, most_stitched);
        times[count + i] = all[i].lifetime.first;
    }
    int32_t *events = gt_order_by(w->arena, times, 2 * count),
            *moved = GT_TAKE(w->arena, int32_t, p->activation_count);
    heap h = {0};
    for (const int32_t *event = events; event < events + 2 * (int64_t)count; event++) {
        gt_allocation *a = &all[*event % count];
        if (*event < count) {
            release(&h, (hole){a->offset, a->count});
            continue;
        }
        int32_t offset = take(&h, a->count);
        for (int32_t i = 0; i < a->count; i++)
            moved[a->offset + i] = offset + i;
        a->offset = offset;
    }
    gt_arena_drop(w->arena, times);
    gt_arena_drop(w->arena, events);
    p->activation_count = h.end;
    return moved;
}

void gt_allocate_activations(const gt_writer *w, int32_t most_stitched) {
    gt_program *p = w->program;
    liveness l = {p, GT_TAKE(w->arena, element, p->activation_count), .is_movable = true};
    for (int32_t offset = 0; offset < p->activation_count; offset++)
        l.elements[offset].lifetime.first = INT32_MAX;
    for (const gt_task *task = p->tasks.at; l.is_movable && task < p->tasks.at + p->tasks.count; task++) {
        l.time = gt_time_of(p, task);
        if (!task->invariant)
            gt_visit_operands(p, task, note_operand, &l);
    }
    if (l.is_movable)
        find_allocations(w, l.elements);
    gt_arena_drop(w->arena, l.elements);
    if (p->allocations.count == 0)
        return;
    int32_t *moved = place_allocations(w, most_stitched);
    gt_move_operands(w, false, moved);
    gt_arena_drop(w->arena, moved);
    p->activation_gradients = 0;
}
