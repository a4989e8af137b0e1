/* Finds that the nodes just added repeat earlier ones, and takes them back, for lua/gtrain/loss_formulas.lua.
 * A formula is a range of ids, given as its first id (from 1) and its length. It has no dots. */
#include <math.h>

#include "bind/graph/graph.h"
#include "bind/module.h"
#include "graph/block.h"
#include "runtime/planning.h"

#define GT_MARK "gtrain.mark"

typedef struct {
    gt_builder builder;
    gt_id first; /* of the new nodes */
} mark;

/* Gives a number that only a change of the wiring changes, a hash of the rest, and the number of slots. */
static int l_structure(lua_State *L) {
    gt_model *model = &gt_check_graph(L, 1, luaL_checkstring(L, 2))->model;
    lua_pushinteger(L, gt_wiring_revision(&model->graph));
    lua_pushinteger(L, (lua_Integer)gt_model_switches(model));
    lua_pushinteger(L, model->graph.slot_count);
    return 3;
}

/* Whether a device has edges that the graph has not. */
static int l_is_behind(lua_State *L) {
    lua_pushboolean(L, gt_check_graph_as_is(L, 1, "plan")->model.ahead != NULL);
    return 1;
}

static int l_count_plans(lua_State *L) {
    const gt_model *model = &gt_check_graph(L, 1, "plan")->model;
    lua_pushinteger(L, model->plans);
    lua_pushinteger(L, model->forward.uses);
    return 2;
}

static int l_mark(lua_State *L) {
    gt_model *model = &gt_check_graph(L, 1, "loss")->model;
    mark *made = lua_newuserdatauv(L, sizeof *made, 0);
    *made = (mark){gt_build(&model->graph, NULL), gt_id_count(&model->graph)};
    luaL_setmetatable(L, GT_MARK);
    return 1;
}

static mark *check_mark(lua_State *L, const gt_model *model) {
    mark *m = luaL_checkudata(L, 2, GT_MARK);
    luaL_argcheck(L, m->builder.graph == &model->graph, 2, "of another graph");
    m->builder.before.count = gt_nodes_before(&model->graph, m->first); /* in case it was expanded since */
    return m;
}

/* (graph, mark): the formula added since, unless it has parameters or is held, or the graph was edited. */
static int l_formula_since(lua_State *L) {
    const gt_model *model = &gt_check_graph(L, 1, "loss")->model;
    const mark *m = check_mark(L, model);
    const gt_graph *g = &model->graph;
    const gt_graph_counts *before = &m->builder.before;
    bool is_plain =
        g->revision == before->revision && model->held_ids <= m->first && g->targets.count == before->targets;
    for (int32_t slot = before->slot_count; is_plain && slot < g->slot_count; slot++)
        is_plain = g->roles[slot] == GT_CONSTANT;
    for (int32_t i = before->block_count; is_plain && i < g->block_count; i++)
        is_plain = g->blocks[i].kind == GT_BLOCK_UNITS || g->blocks[i].kind == GT_BLOCK_SOURCES;
    if (!is_plain)
        return 0;
    gt_expand_graph(L, lua_touserdata(L, 1), m->first, "loss");
    lua_pushinteger(L, m->first + 1);
    lua_pushinteger(L, gt_id_count(g) - m->first);
    return 2;
}

/* The new nodes are those from `first` on, and the earlier formula is `distance` before them. */
typedef struct {
    gt_model *model;
    gt_node first, distance;
    gt_id first_id, earlier_id;
} comparison;

static comparison check_comparison(lua_State *L) {
    gt_model *model = &gt_check_editable(L, 1, "loss")->model;
    const mark *m = check_mark(L, model);
    gt_node first = m->builder.before.count, count = model->graph.count - first;
    gt_id id = gt_check_integer(L, 3, "the formula", 1, m->first - count + 1) - 1;
    gt_node distance = first - gt_nodes_before(&model->graph, id);
    luaL_argcheck(L, distance >= count, 3, "not a formula");
    return (comparison){model, first, distance, m->first, id};
}

static bool has_same_ops(const comparison *c) {
    const gt_graph *g = &c->model->graph;
    for (gt_node node = c->first; node < g->count; node++) {
        gt_node earlier = node - c->distance;
        if (gt_op_of(g, node) != gt_op_of(g, earlier) || gt_is_parameter(g, earlier) ||
            gt_op_of(g, node) == GT_OP_RESULT)
            return false;
        for (int which = 0; which < gt_arity_of(g, node); which++) {
            gt_node operand = gt_operand(g, node, which), other = gt_operand(g, earlier, which);
            if (operand < c->first ? other != operand || other >= c->first - c->distance
                                   : other != operand - c->distance)
                return false;
        }
    }
    return true;
}

static bool has_same_constants(const comparison *c) {
    const gt_graph *g = &c->model->graph;
    for (gt_node node = c->first; node < g->count; node++)
        if (gt_op_of(g, node) == GT_OP_CONST && gt_slot_bits(g, gt_leaf_number(g, node)) !=
                                                    gt_slot_bits(g, gt_leaf_number(g, node - c->distance)))
            return false;
    return true;
}

/* (graph, mark, an earlier formula's first id): whether the ops are the same, and the constants too. */
static int l_compare_formula(lua_State *L) {
    comparison c = check_comparison(L);
    bool same_ops = has_same_ops(&c);
    lua_pushboolean(L, same_ops);
    lua_pushboolean(L, same_ops && has_same_constants(&c));
    return 2;
}

static int32_t number_among_shared(const gt_lua_graph *graph, gt_id first) {
    int32_t number = 0;
    while (number < graph->shared_count && graph->shared[number].first != first)
        number++;
    return number;
}

/* (graph, mark, a formula's first id, the first id that may read it): whether it may get other constants. */
static int l_may_take_formula(lua_State *L) {
    comparison c = check_comparison(L);
    const gt_graph *g = &c.model->graph;
    const gt_node first = c.first - c.distance, end = g->count - c.distance;
    bool is_read = false;
    for (gt_node node = gt_nodes_before(g, gt_check_integer(L, 4, "the reader", 1, gt_id_count(g)) - 1);
         node < c.first; node++)
        for (int which = 0; which < gt_arity_of(g, node); which++)
            is_read |= gt_operand(g, node, which) >= first && gt_operand(g, node, which) < end;
    for (int32_t i = 0; i < g->outputs.count; i++)
        is_read |= g->outputs.at[i] >= first && g->outputs.at[i] < end;
    lua_pushboolean(L, !is_read &&
                           number_among_shared(lua_touserdata(L, 1), c.earlier_id) < GT_MOST_SHARED_FORMULAS);
    return 1;
}

/* A formula's slots lie together, since it has no parameters. */
static gt_status copy_constants(const comparison *c, gt_error *err) {
    gt_graph *g = &c->model->graph;
    int32_t first = g->slot_count, end = 0;
    for (gt_node node = c->first; node < g->count; node++)
        if (gt_op_of(g, node) == GT_OP_CONST) {
            int32_t slot = gt_leaf_number(g, node - c->distance);
            gt_set_slot_value(g, slot, gt_const_value(g, node));
            first = GT_MIN(first, slot);
            end = GT_MAX(end, slot + 1);
        }
    return gt_model_touch_constants(c->model, first, end, err);
}

/* (graph, mark, first id of a formula with the same ops): that one gets the new constants and handles. */
static int l_merge_formula(lua_State *L) {
    comparison c = check_comparison(L);
    gt_graph *g = &c.model->graph;
    if (!has_same_constants(&c)) {
        gt_lua_graph *graph = lua_touserdata(L, 1);
        int32_t number = number_among_shared(graph, c.earlier_id);
        luaL_argcheck(L, number < GT_MOST_SHARED_FORMULAS, 3, "too many formulas are shared");
        graph->shared[number] = (gt_shared_formula){c.earlier_id, g->count - c.first, ++graph->turns};
        graph->shared_count += number == graph->shared_count;
        GT_CHECK(L, "loss", copy_constants(&c, &err));
    }
    gt_move_handles(L, 1, c.first_id, c.first_id - c.earlier_id);
    gt_model_forget_ids(c.model, c.first_id);
    gt_build_undo(&check_mark(L, c.model)->builder);
    return 0;
}

void gt_open_formulas(lua_State *L) {
    static const luaL_Reg functions[] = {{"structure", l_structure},
                                         {"count_plans", l_count_plans},
                                         {"is_behind", l_is_behind},
                                         {"mark", l_mark},
                                         {"formula_since", l_formula_since},
                                         {"compare_formula", l_compare_formula},
                                         {"may_take_formula", l_may_take_formula},
                                         {"merge_formula", l_merge_formula},
                                         {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
    luaL_newmetatable(L, GT_MARK);
    lua_pop(L, 1);
}
