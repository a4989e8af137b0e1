/* Follows values from the items that write them to those that read them. */
#include "backend/gpu/stitch/stitch.h"
#include "ir/operands.h"

typedef struct {
    const gt_program *program;
    int32_t *last_readers; /* by activation, or 0 */
    int32_t task;
    bool writes; /* which operands are being visited */
} liveness;

static void note_use(liveness *l, int32_t offset, bool reads) {
    if (offset >= 0)
        l->last_readers[offset] = !reads ? 0 : GT_MAX(l->last_readers[offset], l->task);
}

static void note_operand(void *context, const gt_task_operand *operand) {
    liveness *l = context;
    if (l->writes ? operand->access == GT_READS : operand->access == GT_WRITES)
        return;
    for (int32_t i = 0; !operand->view.invariant && i < operand->view.count; i++)
        note_use(l, gt_at(l->program, operand->view.index, i), !l->writes);
}

static void note_ports(gt_arena *arena, liveness *l, gt_stitched_task *task) {
    const gt_program *p = l->program;
    int64_t results = 0;
    for (const gt_port *port = task->ports; port < task->ports + task->port_count; port++)
        results += gt_is_result(port) ? gt_count_elements(p, task, port) : 0;
    uint8_t *life = task->lives = GT_TAKE(arena, uint8_t, results);
    for (const gt_port *port = task->ports; port < task->ports + task->port_count; port++)
        for (int32_t e = 0, count = gt_is_result(port) ? gt_count_elements(p, task, port) : 0; e < count;
             e++) {
            const int32_t offset = gt_element_offset(p, task, port, e);
            *life++ = (uint8_t)GT_MIN(GT_MAX(l->last_readers[offset] - l->task, 0), UINT8_MAX);
            note_use(l, offset, false);
        }
    for (const gt_port *port = task->ports; port < task->ports + task->port_count; port++)
        for (int32_t e = 0, count = gt_is_read(port) ? gt_count_elements(p, task, port) : 0; e < count; e++)
            note_use(l, gt_element_offset(p, task, port, e), true);
}

void gt_find_lives(gt_scheduler *s, gt_stitched_task *tasks) {
    liveness l = {s->program, .last_readers = GT_TAKE(s->arena, int32_t, s->program->activation_count)};
    for (l.task = s->task_count - 1; l.task >= s->first_row_task; l.task--)
        if (tasks[l.task].ports)
            note_ports(s->arena, &l, &tasks[l.task]);
        else
            for (int pass = 0; !s->tasks[l.task]->invariant && pass < 2; pass++) {
                l.writes = pass == 0;
                gt_visit_operands(s->program, s->tasks[l.task], note_operand, &l);
            }
    gt_arena_drop(s->arena, l.last_readers);
}

int32_t gt_component_of(const gt_dataflow *flow, int32_t item) {
    int32_t *parents = flow->parents.at;
    while (parents[item] != item)
        item = parents[item] = parents[parents[item]];
    return item;
}

/* The earliest item is a component's root. */
static void join(gt_dataflow *flow, int32_t a, int32_t b) {
    a = gt_component_of(flow, a);
    b = gt_component_of(flow, b);
    if (a == b)
        return;
    int32_t *work = &flow->works.at[GT_MIN(a, b)];
    flow->parents.at[GT_MAX(a, b)] = GT_MIN(a, b);
    *work = (int32_t)GT_MIN((int64_t)*work + flow->works.at[GT_MAX(a, b)], INT32_MAX);
    flow->largest_work = GT_MAX(flow->largest_work, *work);
}

static int32_t add_value(gt_dataflow *flow, int32_t offset, int32_t item, uint8_t life) {
    const int32_t number = flow->values.count;
    GT_PUSH(flow->scheduler->arena, flow->values,
            (gt_flowing_value){offset, item, number, (uint8_t)flow->task_count, life, false});
    flow->held[offset] = number + 1;
    return number;
}

/* Gives the original of what the activation holds, or -1 for zero. */
static int32_t read_value(gt_dataflow *flow, int32_t offset, int32_t item) {
    const int32_t number = flow->held[offset] ? flow->held[offset] - 1 : add_value(flow, offset, -1, 0),
                  original = flow->values.at[number].original;
    flow->values.at[number].is_read = true;
    if (original >= 0 && flow->values.at[original].item >= 0)
        join(flow, item, flow->values.at[original].item);
    return original;
}

/* Blocks run in any order, so nothing may be written where another may still have to read or write. */
static bool may_write(const gt_dataflow *flow, const gt_port *port, int32_t offset) {
    const gt_flowing_value *held = flow->held[offset] ? &flow->values.at[flow->held[offset] - 1] : NULL;
    return !held || (port->kind == GT_PORT_ADDS && !held->is_read);
}

static bool follow_port(gt_dataflow *flow, const gt_stitched_task *task, gt_port *port,
                        const uint8_t **life) {
    const gt_program *p = flow->scheduler->program;
    const int32_t count = gt_count_elements(p, task, port);
    port->values = gt_is_read(port) ? GT_TAKE(flow->scheduler->arena, int32_t, count) : NULL;
    for (int32_t i = 0, e = 0; i < task->items; i++)
        for (const int32_t end = gt_first_element(p, task, port, i + 1); e < end; e++) {
            const int32_t offset = gt_element_offset(p, task, port, e);
            if (gt_is_result(port) && !may_write(flow, port, offset))
                return false;
            if (gt_is_read(port))
                port->values[e] =
                    offset < 0 ? -1 - port->absent : read_value(flow, offset, task->first_item + i);
        }
    port->first_result = flow->values.count;
    for (int32_t i = 0, e = 0; gt_is_result(port) && i < task->items; i++)
        for (const int32_t end = gt_first_element(p, task, port, i + 1); e < end; e++)
            add_value(flow, gt_element_offset(p, task, port, e), task->first_item + i, *(*life)++);
    return true;
}

static void add_items(gt_dataflow *flow, gt_stitched_task *task) {
    const gt_program *p = flow->scheduler->program;
    int32_t fixed = task->item_work, by_entry = 0;
    for (const gt_port *port = task->ports; port < task->ports + task->port_count; port++)
        if (gt_is_read(port) || gt_is_result(port)) {
            fixed += port->width;
            by_entry += port->width == GT_BY_ENTRY;
        }
    task->first_item = flow->parents.count;
    for (int32_t i = 0; i < task->items; i++) {
        const int32_t work =
            fixed + (by_entry ? by_entry * (gt_at(p, task->start, i + 1) - gt_at(p, task->start, i)) : 0);
        GT_PUSH(flow->scheduler->arena, flow->parents, task->first_item + i);
        GT_PUSH(flow->scheduler->arena, flow->works, work);
        flow->work += work;
        flow->largest_work = GT_MAX(flow->largest_work, work);
    }
    flow->most_items =
        GT_MAX(flow->most_items, gt_count_elements(p, task, &task->ports[task->port_count - 1]));
}

bool gt_follow_task(gt_dataflow *flow) {
    gt_stitched_task *task = &flow->tasks[flow->task_count];
    const uint8_t *life = task->lives;
    bool holds = true;
    add_items(flow, task);
    for (gt_port *port = task->ports; holds && port < task->ports + task->port_count; port++)
        holds = !(gt_is_read(port) || gt_is_result(port)) || follow_port(flow, task, port, &life);
    for (int32_t i = 0; holds && task->is_copy && i < task->items; i++)
        flow->values.at[task->ports[task->port_count - 1].first_result + i].original =
            gt_is_run(task->start) ? task->ports[0].values[i] : -1;
    flow->has_batch_sum |= task->stage.kind == GT_STITCHED_BATCH_SUM;
    flow->task_count++;
    return holds;
}

void gt_reset_dataflow(gt_dataflow *flow, gt_stitched_task *tasks) {
    for (int32_t i = 0; i < flow->values.count; i++)
        flow->held[flow->values.at[i].offset] = 0;
    for (gt_stitched_task *task = flow->tasks; task < flow->tasks + flow->task_count; task++)
        for (gt_port *port = task->ports; port < task->ports + task->port_count; port++) {
            gt_arena_drop(flow->scheduler->arena, port->values);
            port->values = NULL;
        }
    flow->tasks = tasks;
    flow->task_count = flow->values.count = flow->parents.count = flow->works.count = flow->most_items = 0;
    flow->work = flow->largest_work = 0;
    flow->has_batch_sum = false;
}
