/* A pack is a run of offsets in the parameters for values that lie apart, such as the weights of a pruned
 * layer. One that holds only slots of the graph is where those are kept, and the parameters are numbered
 * anew. Any other is a copy, made in every step. */
#include "compile/lift/lifter.h"
#include "ir/operands.h"

enum { SPARE_OFFSETS = 64 };

/* What is known of a slot. */
enum {
    EXISTS = 1,
    IS_READ = 2,
    STARTS_RUN = 4, /* of those that an operand needs side by side */
    INSIDE_RUN = 8,
    IN_PLACE = STARTS_RUN | INSIDE_RUN,
    IN_PACK = 16
};

typedef struct {
    gt_lifter *lifter;
    gt_program *program;
    uint8_t *states;
    int32_t *moved; /* by offset in the parameters: its new one, or GT_NONE */
    int32_t next, used_count;
    int32_t *pack_of; /* by slot: the last that has asked for it */
    bool is_stuck;    /* an operand starts among the slots and goes on past them */
} move;

int32_t gt_pack_offsets(gt_lifter *l, const int32_t *offsets, int32_t count) {
    int32_t run = 0;
    while (run < count && offsets[0] >= 0 && offsets[run] == offsets[0] + run)
        run++;
    if (run == count)
        return offsets[0];
    int32_t number =
        gt_intern(l->arena, &l->packs, offsets, count); /* a recurrence reads one at every step */
    if (number == l->pack_offsets.count) {
        int32_t first = gt_reserve_values(&l->writer, true, count);
        GT_PUSH(l->arena, l->pack_offsets, first);
    }
    return l->pack_offsets.at[number];
}

/* Gives whether some slot has lost its node. */
static bool survey_slots(const move *m) {
    const gt_lifter *l = m->lifter;
    int32_t existing = 0;
    for (gt_node node = 0; node < l->request->own_nodes; node++)
        if (gt_op_of(l->graph, node) == GT_OP_CONST) {
            bool read = (l->marks[node] & GT_MARK_READ) && gt_is_parameter(l->graph, node);
            m->states[gt_leaf_number(l->graph, node)] = EXISTS | (read ? IS_READ : 0);
            existing++;
        }
    return existing < m->program->parameter_count;
}

static void keep_together(void *context, const gt_task_operand *operand) {
    move *m = context;
    int64_t first = operand->view.index.base, end = first + gt_view_extent(&operand->view);
    if (!operand->view.invariant || !operand->first || first >= m->program->parameter_count)
        return;
    m->is_stuck |= end > m->program->parameter_count;
    m->states[first] |= STARTS_RUN;
    for (int64_t slot = first + 1; !m->is_stuck && slot < end; slot++)
        m->states[slot] |= INSIDE_RUN;
}

/* Gives whether the slots can move at all. */
static bool keep_operands_together(move *m) {
    for (const gt_task *task = m->program->tasks.at; task < m->program->tasks.at + m->program->tasks.count;
         task++)
        if (!gt_has_scattered_operands(task))
            gt_visit_operands(m->program, task, keep_together, m);
    return !m->is_stuck;
}

static void align(move *m, int32_t multiple) {
    m->next += -m->next & (multiple - 1);
}

static bool try_adopting(move *m, int32_t pack, const int32_t *slots, int32_t count) {
    for (const int32_t *slot = slots; slot < slots + count; slot++) {
        if (*slot == GT_NONE)
            continue;
        if (*slot >= m->program->parameter_count || m->states[*slot] & (IN_PLACE | IN_PACK) ||
            m->pack_of[*slot] == pack)
            return false;
        m->pack_of[*slot] = pack;
    }
    for (const int32_t *slot = slots; slot < slots + count; slot++)
        if (*slot != GT_NONE)
            m->states[*slot] |= IN_PACK;
    return true;
}

static void place_pack(move *m, int32_t pack) {
    int32_t count;
    const int32_t *slots = gt_interned(&m->lifter->packs, pack, &count);
    align(m, GT_PACK_ALIGNMENT);
    for (int32_t i = 0; i < count; i++) {
        m->moved[m->lifter->pack_offsets.at[pack] + i] = m->next + i;
        if (slots[i] != GT_NONE)
            m->moved[slots[i]] = m->next + i;
    }
    m->next += count;
}

/* What may be trained comes first, so that the update has one run. It keeps its order, and the whole its
 * size through small edits, so that kernels with these offsets built in go on serving. */
static void place_slots(move *m) {
    for (int32_t slot = 0; slot < m->program->parameter_count; slot++) {
        unsigned state = m->states[slot];
        if (state & IN_PACK && m->moved[slot] == GT_NONE)
            place_pack(m, m->pack_of[slot]);
        if (state & IN_PACK || !(state & (IS_READ | IN_PLACE)))
            continue;
        if ((state & IN_PLACE) == STARTS_RUN)
            align(m, GT_PACK_ALIGNMENT);
        m->moved[slot] = m->next++;
    }
    m->used_count = m->next;
    for (int32_t slot = 0; slot < m->program->parameter_count; slot++)
        if (m->states[slot] & EXISTS && m->moved[slot] == GT_NONE)
            m->moved[slot] = m->next++;
    align(m, SPARE_OFFSETS);
}

gt_status gt_lay_out_parameters(gt_lifter *l, gt_error *err) {
    gt_program *p = l->writer.program;
    move m = {.lifter = l, .program = p};
    bool may_move = l->may_move_slots && (l->pack_offsets.count > 0 || l->graph->unordered), gains = false;
    if (may_move) {
        m.states = GT_TAKE(l->arena, uint8_t, p->parameter_count);
        m.moved = gt_arena_filled(l->arena, (size_t)p->invariant_count, GT_NONE);
        m.pack_of = gt_arena_filled(l->arena, (size_t)p->parameter_count, GT_NONE);
        gains = survey_slots(&m);
        may_move = keep_operands_together(&m);
    }
    for (int32_t pack = l->pack_offsets.count - 1, count; pack >= 0; pack--) { /* the shared matrices first */
        const int32_t *offsets = gt_interned(&l->packs, pack, &count);
        if (may_move && try_adopting(&m, pack, offsets, count))
            gains = true;
        else
            gt_write_copy(&l->writer, true, gt_write_index(&l->writer, offsets, count),
                          l->pack_offsets.at[pack], count);
    }
    if (!may_move || !gains)
        return GT_OK;

    place_slots(&m);
    GT_TRY(gt_layout_new(m.moved, p->parameter_count, m.next, m.used_count, p->dtype, &p->layout, err));
    for (int32_t offset = p->parameter_count; offset < p->invariant_count; offset++)
        if (m.moved[offset] == GT_NONE)
            m.moved[offset] = m.next++;
    gt_move_operands(&l->writer, true, m.moved);
    p->parameter_count = p->layout->offset_count;
    p->invariant_count = m.next;
    gt_arena_drop(l->arena, m.moved);
    gt_arena_drop(l->arena, m.states);
    gt_arena_drop(l->arena, m.pack_of);
    return GT_OK;
}
