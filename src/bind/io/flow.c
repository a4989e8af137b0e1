/* Follows a prediction's values from step to step, for lua/gtrain/export/dot.lua. */
#include "bind/graph/graph.h"
#include "bind/module.h"
#include "io/export/predictor.h"
#include "ir/operands.h"

#define PREDICTOR "gtrain.predictor"

/* The step being described is on top of the stack, with its reads above it. */
typedef struct {
    lua_State *L;
    const gt_program *program;
    int32_t *origins;                /* by activation: the activation that it is a copy of, or itself */
    int32_t *writers, *last_readers; /* by activation: steps, from 1 */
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

static void note_reads(const flow *f, gt_index offsets, int32_t count) {
    for (int32_t i = 0; i < count; i++) {
        int32_t offset = gt_at(f->program, offsets, i);
        offset = offset < 0 ? offset : f->origins[offset];
        if (offset < 0 || f->last_readers[offset] == f->step || f->writers[offset] == f->step)
            continue;
        f->last_readers[offset] = f->step;
        lua_pushinteger(f->L, f->writers[offset]);
        add_to(f->L, -2, 1);
    }
}

static void note_writes(const flow *f, gt_index offsets, int32_t count, bool accumulates) {
    note_reads(f, offsets, accumulates ? count : 0);
    for (int32_t i = 0; i < count; i++) {
        int32_t offset = gt_at(f->program, offsets, i);
        f->origins[offset] = offset;
        f->writers[offset] = f->step;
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

static void note_operand(void *context, const gt_task_operand *operand) {
    const gt_view *view = &operand->view;
    if (!view->invariant && operand->access == GT_READS)
        note_reads(context, view->index, (int32_t)view->count);
    else if (!view->invariant)
        note_writes(context, view->index, (int32_t)view->count, operand->access == GT_ADDS_TO);
}

static void note_expression(const flow *f, int32_t expression) {
    int32_t length;
    const int32_t *code = gt_interned(&f->program->expressions, expression, &length);
    for (int32_t i = 0; i < length; i++)
        note_op(f, gt_instruction_op(code[i]));
}

/* Gives its kind. A predictor has no others than these. */
static const char *note_task(const flow *f, const gt_task *task) {
    static const char *const names[] = {
        [GT_TASK_LOAD] = "inputs",   [GT_TASK_STORE] = "outputs",  [GT_TASK_GEMM] = "dense",
        [GT_TASK_SPMM] = "reduce",   [GT_TASK_MIN_MAX] = "reduce", [GT_TASK_MAP] = "map",
        [GT_TASK_GATHER] = "lookup", [GT_TASK_NODES] = "map"};
    gt_visit_operands(f->program, task, note_operand, (void *)f);
    if (task->kind == GT_TASK_STORE)
        set_count(f, "lanes", task->store.columns);
    if (task->kind == GT_TASK_GEMM) {
        set_count(f, "sources", task->gemm.sources);
        set_count(f, "positions", task->gemm.positions);
    }
    if (task->kind == GT_TASK_SPMM)
        set_count(f, "terms", gt_at(f->program, task->spmm.start, task->spmm.count));
    if (task->kind == GT_TASK_MIN_MAX) {
        set_count(f, "terms", gt_at(f->program, task->min_max.start, task->min_max.count));
        note_op(f, (gt_op)task->min_max.op);
    }
    if (task->kind == GT_TASK_MAP)
        note_expression(f, task->map.expression);
    return task->kind == GT_TASK_SPMM && task->spmm.invariant_factors ? "sparse" : names[task->kind];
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

static int l_release_predictor(lua_State *L) {
    gt_predictor_free(luaL_checkudata(L, 1, PREDICTOR));
    return 0;
}

/* What a prediction runs, with how many values each step reads from each earlier one. Copies are left out. */
static int l_flow(lua_State *L) {
    gt_predictor *predictor = gt_push_scratch(L, 1, sizeof *predictor);
    luaL_setmetatable(L, PREDICTOR);
    lua_toclose(L, -1);
    const gt_graph *g = &gt_check_graph_values(L, 1, "export")->model.graph;
    GT_CHECK(L, "export", gt_predictor_new(g, gt_host_device(L), predictor, &err));
    size_t offsets = (size_t)predictor->program->activation_count;
    int32_t *by_slot = gt_push_scratch(L, 3 * offsets, sizeof *by_slot);
    flow f = {L, predictor->program, by_slot, by_slot + offsets, by_slot + 2 * offsets, 0};
    lua_newtable(L);
    for (const gt_task *task = predictor->tasks; task < predictor->tasks + predictor->task_count; task++) {
        if (task->kind != GT_TASK_SPMM || !gt_spmm_is_copy(f.program, &task->spmm)) {
            f.step++;
            push_step(&f, task);
            lua_rawseti(L, -2, f.step);
            continue;
        }
        for (int32_t r = 0; r < task->spmm.count; r++) {
            int32_t source = gt_at(f.program, task->spmm.source, r);
            f.origins[gt_at(f.program, task->spmm.out, r)] = source < 0 ? source : f.origins[source];
        }
    }
    return 1;
}

void gt_open_flow(lua_State *L) {
    lua_pushcfunction(L, l_flow);
    lua_setfield(L, -2, "flow");
    static const luaL_Reg releasers[] = {
        {"__gc", l_release_predictor}, {"__close", l_release_predictor}, {NULL, NULL}};
    luaL_newmetatable(L, PREDICTOR);
    luaL_setfuncs(L, releasers, 0);
    lua_pop(L, 1);
}
