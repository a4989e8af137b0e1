#include "compile/autodiff/update.h"

#include <string.h>

#include "base/random.h"
#include "base/sort.h"
#include "compile/thresholds.h"

/* An edge of a dynamic layer may come to any cell of its matrix. */
static void mark_dynamic_cells(const gt_program *p, bool *is_trained) {
    for (const gt_task *task = p->tasks.at; task < p->tasks.at + p->tasks.count; task++) {
        gt_view cells =
            task->dynamic_layer && task->kind == GT_TASK_GEMM ? gt_weights_view(&task->gemm) : (gt_view){0};
        if (cells.index.base + gt_view_extent(&cells) <= p->parameter_count)
            memset(is_trained + cells.index.base, true, (size_t)gt_view_extent(&cells));
    }
}

bool *gt_find_trained(gt_arena *arena, const gt_graph *g, gt_node loss) {
    bool *reached = gt_reached(arena, g, &loss, 1, true), *slots = GT_TAKE(arena, bool, g->slot_count);
    for (gt_node node = 0; node < g->count; node++)
        if (reached[node] && gt_is_trainable(g, node))
            slots[gt_leaf_number(g, node)] = true;
    gt_arena_drop(arena, reached);
    return slots;
}

gt_ints gt_list_trained(const gt_writer *w, const gt_request *request, bool *slots) {
    gt_program *p = w->program;
    gt_extend_with_zeros(w->arena, &p->trained_slots, request->own_slots / 32 + 1);
    bool *is_trained = GT_TAKE(w->arena, bool, p->parameter_count);
    for (int32_t slot = 0; slot < request->own_slots; slot++)
        if (slots[slot]) {
            is_trained[gt_parameter_offset(p->layout, slot)] = true;
            p->trained_slots.at[slot / 32] |= (int32_t)(1U << slot % 32);
        }
    p->trained_hash = gt_hash_bytes(0, p->trained_slots.at, (size_t)p->trained_slots.count * sizeof(int32_t));
    mark_dynamic_cells(p, is_trained);
    gt_ints trained = {0};
    for (int32_t offset = 0; offset < p->parameter_count; offset++)
        if (is_trained[offset])
            GT_PUSH(w->arena, trained, offset);
    gt_arena_drop(w->arena, slots);
    gt_arena_drop(w->arena, is_trained);
    return trained;
}

void gt_zero_missing_gradients(const gt_gradients *g, const gt_ints *trained) {
    gt_rows zeros = {.invariant = true};
    for (const int32_t *offset = trained->at; offset < trained->at + trained->count; offset++)
        if (!gt_flagged(g, true, *offset, GT_HAS_GRADIENT))
            gt_begin_row(&g->writer, &zeros, gt_gradient_offset(g, true, *offset), GT_NONE);
    gt_write_rows(&g->writer, &zeros);
}

/* The set of a program with dynamic layers is filled later. */
static int32_t write_untrained(const gt_writer *w, const gt_ints *trained, bool is_dynamic) {
    int32_t offsets = w->program->parameter_count;
    bool *untrained = GT_TAKE(w->arena, bool, offsets);
    memset(untrained, true, (size_t)offsets);
    for (int32_t i = 0; !is_dynamic && i < trained->count; i++)
        untrained[trained->at[i]] = false;
    int32_t set = gt_write_set(w, untrained, offsets);
    gt_arena_drop(w->arena, untrained);
    return set;
}

/* Passing over the holes of a matrix is faster than listing its weights. Where tables are costly, so is
 * passing over the constants between two layers. */
void gt_write_update(const gt_request *request, const gt_gradients *g, const gt_ints *trained) {
    const gt_writer *w = &g->writer;
    const gt_program *p = w->program;
    gt_update_task update = {GT_NO_INDEX, trained->count, p->invariant_gradients, GT_NONE};
    int32_t last = trained->at[trained->count - 1],
            first = trained->at[0] / GT_PACK_ALIGNMENT * GT_PACK_ALIGNMENT, span = last - first + 1,
            with_gradients = 0;
    bool avoids_tables = gt_first_table_cost(request) > 0, has_gaps = last - trained->at[0] >= trained->count;
    bool may_mask = p->layout || (avoids_tables && has_gaps);
    for (int32_t offset = first; may_mask && offset <= last; offset++)
        with_gradients += gt_flagged(g, true, offset, GT_HAS_GRADIENT);
    bool is_run = request->dynamic ||
                  (may_mask && (with_gradients > span / 2 || (avoids_tables && span <= GT_FEW_OFFSETS)));
    if (p->layout || is_run)
        update.mask = write_untrained(w, trained, request->dynamic);
    update.count = is_run ? span : trained->count;
    update.offsets = is_run ? gt_consecutive(first) : gt_write_index(w, trained->at, trained->count);
    gt_write_task(w, (gt_task){GT_TASK_NORM, true, .update = update});
    gt_write_task(w, (gt_task){GT_TASK_UPDATE, true, .update = update});
}

static int32_t slot_assigned_by(const gt_graph *g, gt_node node) {
    return gt_leaf_number(g, gt_operand(g, node, 0));
}

gt_ints gt_find_assignments(gt_arena *arena, const gt_graph *g, gt_node loss) {
    gt_ints nodes = {0}, slots = {0};
    if (!gt_has_op(g, GT_OP_ASSIGN))
        return nodes;
    bool *reached = gt_reached(arena, g, &loss, 1, false);
    for (gt_node node = 0; node < g->count; node++)
        if (reached[node] && gt_op_of(g, node) == GT_OP_ASSIGN &&
            gt_is_parameter(g, gt_operand(g, node, 0))) {
            GT_PUSH(arena, nodes, node);
            GT_PUSH(arena, slots, slot_assigned_by(g, node));
        }
    gt_sort_by(arena, nodes.at, slots.at, nodes.count);
    gt_arena_drop(arena, reached);
    return nodes;
}

/* The sums are made as gradients are, so that ranks can add theirs up before any parameter changes. */
void gt_write_assignments(const gt_writer *w, const gt_graph *g, const gt_ints *assignments,
                          const int32_t *values) {
    gt_ints targets = {0}, terms = {0};
    for (int32_t i = 0; i < assignments->count; i++) {
        int32_t target = gt_parameter_offset(w->program->layout, slot_assigned_by(g, assignments->at[i]));
        if (targets.count == 0 || targets.at[targets.count - 1] != target) {
            GT_PUSH(w->arena, targets, target);
            GT_PUSH(w->arena, terms, 0);
        }
        terms.at[terms.count - 1]++;
    }
    gt_assign task = {targets.count, gt_reserve_values(w, true, targets.count),
                      gt_write_index(w, targets.at, targets.count), gt_write_index(w, terms.at, terms.count)};
    gt_rows sums = {.sddmm = true};
    for (int32_t i = 0; i < task.count; i++) {
        gt_begin_row(w, &sums, task.sums + i, GT_NONE);
        for (int32_t left = terms.at[i]; left > 0; left--)
            gt_add_entry(w, &sums, *values++, GT_NONE);
    }
    gt_write_rows(w, &sums);
    gt_write_task(w, (gt_task){GT_TASK_ASSIGN, true, .assign = task});
}
