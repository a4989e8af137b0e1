/* A pack is a run of places in U for values that lie apart, such as the weights of a pruned layer. One that
 * holds only slots of the graph becomes their home, and U is numbered anew. Any other is a copy, made in
 * every step. */
#include "plan/lifter.h"

enum { SPARE_PLACES = 64 };

/* What is known of a slot. */
enum {
    EXISTS = 1,
    IS_READ = 2,
    STARTS_RUN = 4, /* of those that a product reads where they are */
    INSIDE_RUN = 8,
    IN_PLACE = STARTS_RUN | INSIDE_RUN,
    HOUSED = 16
};

typedef struct {
    gt_lifter *lifter;
    gt_program *program;
    uint8_t *states;
    int32_t *moved; /* by place in U: its new one, or GT_NONE */
    int32_t next;
    int32_t *pack_of; /* by housed slot */
} move;

int32_t gt_pack_places(gt_lifter *l, const int32_t *places, int32_t count) {
    int32_t run = 0;
    while (run < count && places[0] >= 0 && places[run] == places[0] + run)
        run++;
    if (run == count)
        return places[0];
    int32_t number = gt_intern(l->arena, &l->packs, places, count); /* a recurrence reads one at every step */
    if (number == l->pack_places.count) {
        int32_t first = gt_new_places(&l->writer, true, count);
        GT_PUSH(l->arena, l->pack_places, first);
    }
    return l->pack_places.at[number];
}

static void write_copy(gt_lifter *l, int32_t pack) {
    int32_t count;
    const int32_t *places = gt_interned(&l->packs, pack, &count);
    gt_write_copy(&l->writer, true, gt_write_index(&l->writer, places, count), l->pack_places.at[pack],
                  count);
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

/* Gives false if the run goes on past the slots, which then cannot move. */
static bool keep_in_place(const move *m, int32_t first, int32_t count) {
    if (first < 0 || first >= m->program->parameter_count)
        return true;
    if (count > m->program->parameter_count - first)
        return false;
    m->states[first] |= STARTS_RUN;
    for (int32_t slot = first + 1; slot < first + count; slot++)
        m->states[slot] |= INSIDE_RUN;
    return true;
}

static bool keep_products_in_place(const move *m) {
    for (const gt_task *task = m->program->tasks.at; task < m->program->tasks.at + m->program->tasks.count;
         task++)
        if (task->kind == GT_TASK_PRODUCT &&
            !(keep_in_place(m, task->product.weights, gt_weight_extent(&task->product)) &&
              keep_in_place(m, task->product.bias, task->product.units)))
            return false;
    return true;
}

static void align(move *m, int32_t multiple) {
    m->next += -m->next & (multiple - 1);
}

static bool try_housing(move *m, int32_t pack) {
    int32_t count, taken = 0;
    const int32_t *slots = gt_interned(&m->lifter->packs, pack, &count);
    for (; taken < count; taken++) {
        int32_t slot = slots[taken];
        if (slot == GT_NONE)
            continue;
        if (slot >= m->program->parameter_count || m->states[slot] & (IN_PLACE | HOUSED))
            break;
        m->states[slot] |= HOUSED;
        m->pack_of[slot] = pack;
    }
    for (int32_t i = 0; taken < count && i < taken; i++)
        if (slots[i] != GT_NONE)
            m->states[slots[i]] &= (uint8_t)~HOUSED;
    return taken == count;
}

static void place_pack(move *m, int32_t pack) {
    int32_t count;
    const int32_t *slots = gt_interned(&m->lifter->packs, pack, &count);
    align(m, GT_PACK_ALIGNMENT);
    for (int32_t i = 0; i < count; i++) {
        m->moved[m->lifter->pack_places.at[pack] + i] = m->next + i;
        if (slots[i] != GT_NONE)
            m->moved[slots[i]] = m->next + i;
    }
    m->next += count;
}

/* What may be trained comes first, so that the update has one run. It keeps its order, and the whole its
 * size through small edits, so that kernels with these places built in go on serving. */
static void place_slots(move *m) {
    for (int32_t slot = 0; slot < m->program->parameter_count; slot++) {
        unsigned state = m->states[slot];
        if (state & HOUSED && m->moved[slot] == GT_NONE)
            place_pack(m, m->pack_of[slot]);
        if (state & HOUSED || !(state & (IS_READ | IN_PLACE)))
            continue;
        if ((state & IN_PLACE) == STARTS_RUN)
            align(m, GT_PACK_ALIGNMENT);
        m->moved[slot] = m->next++;
    }
    for (int32_t slot = 0; slot < m->program->parameter_count; slot++)
        if (m->states[slot] & EXISTS && m->moved[slot] == GT_NONE)
            m->moved[slot] = m->next++;
    align(m, SPARE_PLACES);
}

gt_status gt_settle_packs(gt_lifter *l, gt_error *err) {
    gt_program *p = l->writer.program;
    move m = {.lifter = l, .program = p};
    bool may_move = l->may_move_slots && (l->pack_places.count > 0 || l->graph->unordered), gains = false;
    if (may_move) {
        m.states = GT_TAKE(l->arena, uint8_t, p->parameter_count);
        m.moved = gt_arena_filled(l->arena, (size_t)p->uniform_count, GT_NONE);
        m.pack_of = GT_TAKE(l->arena, int32_t, p->parameter_count);
        gains = survey_slots(&m);
        may_move = keep_products_in_place(&m);
    }
    for (int32_t pack = 0; pack < l->pack_places.count; pack++)
        if (may_move && try_housing(&m, pack))
            gains = true;
        else
            write_copy(l, pack);
    if (!may_move || !gains)
        return GT_OK;

    place_slots(&m);
    GT_TRY(gt_homes_new(m.moved, p->parameter_count, m.next, &p->homes, err));
    for (int32_t place = p->parameter_count; place < p->uniform_count; place++)
        if (m.moved[place] == GT_NONE)
            m.moved[place] = m.next++;
    gt_renumber_uniforms(&l->writer, m.moved);
    p->parameter_count = p->homes->place_count;
    p->uniform_count = m.next;
    gt_arena_drop(l->arena, m.moved);
    gt_arena_drop(l->arena, m.states);
    gt_arena_drop(l->arena, m.pack_of);
    return GT_OK;
}
