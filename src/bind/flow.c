/* Follows a prediction's values from step to step, for lua/gtrain/export/dot.lua. */
#include "bind/export.h"
#include "bind/module.h"

/* The step being described is on top of the stack, with its reads above it. */
typedef struct {
    lua_State *L;
    const gt_program *program;
    int32_t *origins;                /* by slot: the slot that it is a copy of, or itself */
    int32_t *writers, *last_readers; /* by slot: steps, from 1 */
    int32_t step;
} flow;

static void add_to(lua_State *L, int table, lua_Integer amount) {
    table = lua_absindex(L, table);
    lua_pushvalue(L, -1);
    lua_rawget(L, table);
    lua_Integer total = lua_tointeger(L, -1) + amount;
    lua_pop(L, 1);
    lua_pushinteger(L, total);
    lua_rawset(L, table);
}

static void set_count(const flow *f, const char *name, int64_t count) {
    lua_pushstring(f->L, name);
    add_to(f->L, -3, count);
}

static void note_reads(const flow *f, gt_index slots, int32_t count) {
    for (int32_t i = 0; i < count; i++) {
        int32_t slot = gt_at(f->program, slots, i);
        slot = slot < 0 ? slot : f->origins[slot];
        if (slot < 0 || f->last_readers[slot] == f->step || f->writers[slot] == f->step)
            continue;
        f->last_readers[slot] = f->step;
        lua_pushinteger(f->L, f->writers[slot]);
        add_to(f->L, -2, 1);
    }
}

static void note_writes(const flow *f, gt_index slots, int32_t count, bool accumulates) {
    note_reads(f, slots, accumulates ? count : 0);
    for (int32_t i = 0; i < count; i++) {
        int32_t slot = gt_at(f->program, slots, i);
        f->origins[slot] = slot;
        f->writers[slot] = f->step;
    }
    set_count(f, "lanes", count);
}

static void note_op(const flow *f, gt_op op) {
    if (gt_op_arity[op] == 0 && op != GT_OP_RANDOM)
        return;
    lua_getfield(f->L, -2, "ops");
    lua_pushstring(f->L, gt_op_names[op]);
    lua_rawseti(f->L, -2, (lua_Integer)lua_rawlen(f->L, -2) + 1);
    lua_pop(f->L, 1);
}

static void note_map(const flow *f, const gt_map_task *map) {
    int32_t length;
    const int32_t *code = gt_interned(&f->program->expressions, map->expression, &length);
    const gt_operand_places *operand = f->program->operands.at + map->operands;
    for (int32_t i = 0; i < length; i++) {
        gt_op op = gt_instruction_op(code[i]);
        if (op == GT_OP_INPUT)
            note_reads(f, operand->at, map->lanes);
        operand += gt_op_arity[op] == 0;
        note_op(f, op);
    }
    note_writes(f, gt_slots_from(map->out), map->lanes, false);
}

static void note_nodes(const flow *f, const gt_nodes_task *nodes) {
    for (int32_t i = 0; i < gt_instruction_count(f->program, nodes); i++) {
        const int32_t *code = gt_instruction_at(f->program, nodes, i);
        for (int which = 0; which < gt_op_arity[code[GT_CODE_OP]]; which++)
            note_reads(f, gt_slots_from(code[GT_CODE_A + which]), 1);
        note_writes(f, gt_slots_from(code[GT_CODE_OUT]), 1, false);
    }
}

static void note_terms(const flow *f, gt_index start, int32_t rows, gt_index source, const gt_index *factor) {
    int32_t terms = gt_at(f->program, start, rows);
    note_reads(f, source, terms);
    if (factor)
        note_reads(f, *factor, terms);
    set_count(f, "terms", terms);
}

/* Gives its kind. */
static const char *note_task(const flow *f, const gt_task *task) {
    const gt_product *p = &task->product;
    const gt_sum *sum = &task->sum;
    switch (task->kind) {
    case GT_TASK_LOAD:
        note_writes(f, gt_slots_from(task->load.out), task->load.columns, false);
        return "inputs";
    case GT_TASK_PRODUCT:
        note_reads(f, gt_slots_from(p->in), p->sources * p->positions);
        note_writes(f, gt_slots_from(p->out), p->units * p->positions, p->accumulate);
        set_count(f, "sources", p->sources);
        set_count(f, "positions", p->positions);
        return "dense";
    case GT_TASK_SUM:
        note_terms(f, sum->start, sum->count, sum->source, sum->uniform_factors ? NULL : &sum->factor);
        note_writes(f, sum->out, sum->count, sum->accumulate);
        return sum->uniform_factors ? "sparse" : "reduce";
    case GT_TASK_EXTREME:
        note_terms(f, task->extreme.start, task->extreme.count, task->extreme.source, NULL);
        note_writes(f, gt_slots_from(task->extreme.out), task->extreme.count, false);
        note_op(f, (gt_op)task->extreme.op);
        return "reduce";
    case GT_TASK_MAP: note_map(f, &task->map); return "map";
    case GT_TASK_NODES: note_nodes(f, &task->nodes); return "map";
    default:
        note_reads(f, task->store.slots, task->store.columns);
        set_count(f, "lanes", task->store.columns);
        return "outputs";
    }
}

static void push_step(const flow *f, const gt_task *task) {
    lua_State *L = f->L;
    lua_newtable(L);
    lua_newtable(L);
    lua_setfield(L, -2, "ops");
    lua_newtable(L);
    lua_pushstring(L, note_task(f, task));
    lua_setfield(L, -3, "kind");
    lua_setfield(L, -2, "reads");
}

/* What a prediction runs, with how many values each step reads from each earlier one. Copies are left out. */
static int l_flow(lua_State *L) {
    const gt_predictor *predictor = gt_push_predictor(L);
    size_t slots = (size_t)predictor->program->slot_count;
    int32_t *by_slot = gt_push_scratch(L, 3 * slots, sizeof *by_slot);
    flow f = {L, predictor->program, by_slot, by_slot + slots, by_slot + 2 * slots, 0};
    lua_newtable(L);
    for (const gt_task *task = predictor->tasks; task < predictor->tasks + predictor->task_count; task++) {
        if (task->kind != GT_TASK_SUM || !gt_sum_is_copy(f.program, &task->sum)) {
            f.step++;
            push_step(&f, task);
            lua_rawseti(L, -2, f.step);
            continue;
        }
        for (int32_t r = 0; r < task->sum.count; r++) {
            int32_t source = gt_at(f.program, task->sum.source, r);
            f.origins[gt_at(f.program, task->sum.out, r)] = source < 0 ? source : f.origins[source];
        }
    }
    return 1;
}

void gt_open_flow(lua_State *L) {
    lua_pushcfunction(L, l_flow);
    lua_setfield(L, -2, "flow");
}
