/* Losses on tensors and on lists of nodes. */
#include "base/random.h"
#include "bind/fields.h"
#include "bind/module.h"
#include "bind/tensor/tensor.h"
#include "bind/train/run.h"
#include "graph/repeat.h"
#include "runtime/infer.h"

gt_loss gt_check_loss(lua_State *L, int index, gt_lua_graph *graph, const char *what) {
    luaL_checktype(L, index, LUA_TTABLE);
    lua_getfield(L, index, "kind");
    gt_loss loss = {.kind = (gt_loss_kind)gt_check_choice(L, -1, what, gt_loss_names)};
    lua_getfield(L, index, loss.kind == GT_LOSS_NODE ? "node" : "delta");
    if (loss.kind == GT_LOSS_NODE) {
        loss.node = gt_check_node_as_is(L, -1, graph, what);
        loss.id = gt_value_id(&graph->model.graph, loss.node);
    } else {
        loss.delta = lua_tonumber(L, -1);
    }
    lua_getfield(L, index, "of_prediction");
    loss.of_prediction = lua_toboolean(L, -1);
    if (loss.kind == GT_LOSS_CROSS_ENTROPY) {
        loss.steps = (int32_t)gt_number_field(L, index, "steps", 1);
        loss.smoothing = gt_number_field(L, index, "label_smoothing", 0);
        loss.ignores = gt_flag_field(L, index, "ignore");
        loss.ignored_label = gt_number_field(L, index, "ignore", 0);
    }
    if (lua_getfield(L, index, loss.kind == GT_LOSS_BCE_WITH_LOGITS ? "pos_weight" : "class_weights") !=
        LUA_TNIL) {
        const gt_tensor *weights = gt_check_tensor_as(L, -1, what, gt_host_device(L), GT_FLOAT64);
        loss.class_weights = gt_tensor_data(weights);
        loss.class_count = (int32_t)gt_shape_count(&weights->shape);
    }
    return loss;
}

void gt_check_targets(lua_State *L, int index, const gt_data *data, const gt_loss *loss, int32_t width,
                      const char *what) {
    if (loss->kind == GT_LOSS_NODE)
        return;
    if (lua_isnil(L, index))
        gt_raise(L, "%s: the loss %s needs targets, but y is nil", what, gt_loss_names[loss->kind]);
    /* To read a GPU's targets takes as long as a small step, so the same ones are tested once. */
    uint64_t *verdict =
        gt_check_tensor(L, index, what)->buffer.device->is_host ? NULL : gt_tensor_verdict(L, index);
    const int64_t sizes[] = {data->rows, data->y_columns, width, *gt_tensor_writes(L, index)};
    uint64_t test = verdict ? gt_hash_bytes(gt_hash_loss(loss), sizes, sizeof sizes) : 0;
    if (verdict && *verdict == test)
        return;
    lua_pushvalue(L, index);
    const void *y = gt_loss_limits_targets(loss) ? gt_tensor_data(gt_check_host_tensor(L, -1, what)) : NULL;
    GT_CHECK(L, what,
             gt_loss_check_targets(loss, data->y.dtype, y, data->rows, data->y_columns, width, &err));
    lua_pop(L, 1);
    if (verdict)
        *verdict = test;
}

/* That of the tensors among the two arguments, or else the default one. */
static gt_device *device_of_arguments(lua_State *L, const char *what) {
    gt_device *device = NULL;
    for (int index = 1; index <= 2; index++) {
        gt_device *own = gt_is_tensor(L, index) ? gt_check_tensor(L, index, what)->buffer.device : device;
        if (device && own != device)
            gt_raise(L, "%s: y_true is on %s, but y_pred is on %s", what, device->name, own->name);
        device = own;
    }
    return device ? device : gt_check_device(L, lua_gettop(L) + 1, what);
}

static gt_shape as_matrix(gt_shape shape, bool one_row) {
    return shape.rank > 1 ? shape : (gt_shape){2, {one_row ? 1 : shape.size[0], one_row ? shape.size[0] : 1}};
}

/* Makes rows of the steps of a rows x steps x classes prediction, if the targets are by step too. */
static void merge_steps(gt_shape *predicted, gt_shape *wanted) {
    bool has_labels =
        wanted->rank == 2 && wanted->size[0] == predicted->size[0] && wanted->size[1] == predicted->size[1];
    if (predicted->rank != 3 || !(has_labels || gt_shape_equal(predicted, wanted)))
        return;
    *predicted = (gt_shape){2, {predicted->size[0] * predicted->size[1], predicted->size[2]}};
    *wanted = (gt_shape){2, {predicted->size[0], has_labels ? 1 : predicted->size[1]}};
}

/* The share of the labels at 1, one a row, that the loss does not ignore. */
static double share_that_counts(lua_State *L, const gt_loss *loss, int32_t rows, const char *what) {
    const gt_tensor *y = gt_check_host_tensor(L, 1, what);
    int32_t count = 0;
    for (int32_t row = 0; row < rows; row++)
        count += gt_tensor_at(y, row) != loss->ignored_label;
    if (count == 0)
        gt_raise(L, "%s: no label counts, since the loss ignores %.0f", what, loss->ignored_label);
    return (double)count / rows;
}

/* (y_true, y_pred, loss) */
static int l_compute_loss(lua_State *L) {
    gt_loss loss = gt_check_loss(L, 3, NULL, "loss");
    const char *what = gt_loss_names[loss.kind];
    gt_device *device = device_of_arguments(L, what);
    gt_dtype dtype = gt_common_real_dtype(L, 1, 2, what);
    gt_data data = {.y = *gt_check_tensor_as(L, 1, what, NULL, dtype)};
    data.x = *gt_check_tensor_as(L, 2, what, NULL, dtype);
    bool classes = loss.kind == GT_LOSS_CROSS_ENTROPY;
    gt_shape predicted = as_matrix(data.x.shape, classes);
    gt_shape wanted = as_matrix(data.y.shape, classes && predicted.size[0] == 1);
    if (classes)
        merge_steps(&predicted, &wanted);
    bool labels = classes && wanted.size[0] == predicted.size[0] && gt_shape_count_from(&wanted, 1) == 1;
    if (gt_shape_count(&predicted) == 0 || gt_shape_count(&wanted) == 0)
        gt_raise(L, "%s: the input is empty", what);
    if (!labels && !gt_shape_equal(&predicted, &wanted))
        gt_raise(L, "%s: y_true is %s, but y_pred is %s", what, gt_name_shape(&data.y.shape).text,
                 gt_name_shape(&data.x.shape).text);
    if (predicted.size[0] > INT32_MAX || gt_shape_count_from(&predicted, 1) > GT_MAX_NODES)
        gt_raise(L, "%s: %s is too large; the limit is %d rows", what, gt_name_shape(&predicted).text,
                 INT32_MAX);
    int32_t width = (int32_t)gt_shape_count_from(&predicted, 1);
    data.rows = (int32_t)predicted.size[0];
    data.y_columns = labels ? 1 : width;
    gt_check_targets(L, 1, &data, &loss, width, what);
    double value = 0;
    GT_CHECK(L, what, gt_compute_loss(device, &loss, &data, width, &value, &err));
    lua_pushnumber(L, loss.ignores ? value / share_that_counts(L, &loss, data.rows, what) : value);
    return 1;
}

static void unroll_under_loss(lua_State *L, const gt_loss *loss, gt_lua_graph *graph, int32_t width,
                              const char *what) {
    gt_graph *g = &graph->model.graph;
    if (g->repeats.count == 0)
        return;
    gt_error err;
    gt_builder builder = gt_start_building(L, g, what, &err);
    const gt_node *predictions = gt_to_nodes(L, 2, width, &builder);
    bool hides_logits = false;
    for (int32_t k = 0; builder.status == GT_OK && k < width; k++)
        hides_logits |= gt_repeat_with_logit(g, loss, predictions[k]) != GT_NO_REPEAT;
    gt_build_undo(&builder);
    if (hides_logits)
        gt_unroll_graph(L, graph, what);
}

/* (y_true, y_pred, loss), of which the first two are lists with a node among them. They have equal
 * lengths, unless y_true has labels for cross entropy. */
static int l_loss_node(lua_State *L) {
    gt_loss loss = gt_check_loss(L, 3, NULL, "loss");
    const char *what = gt_loss_names[loss.kind];
    gt_owner owner = {0};
    int32_t count = gt_check_operands(L, 1, &owner, what), width = gt_check_operands(L, 2, &owner, what);
    luaL_argcheck(L, owner.graph, 2, "no nodes");
    if (count != width && loss.steps <= 1 && !gt_loss_has_labels(&loss, count))
        gt_raise(L, "%s: y_true has %d items, but y_pred has %d", what, count, width);
    GT_CHECK(L, what, gt_loss_check_columns(&loss, count, width, &err));
    unroll_under_loss(L, &loss, owner.graph, width, what);
    gt_error err;
    gt_builder builder = gt_start_building(L, &owner.graph->model.graph, what, &err);
    const gt_node *targets = gt_to_nodes(L, 1, count, &builder),
                  *predictions = gt_to_nodes(L, 2, width, &builder);
    gt_node node = GT_NO_NODE;
    if (builder.status == GT_OK)
        node = gt_lower_loss(&builder, &loss, targets, count, predictions, width);
    gt_finish_building(L, &builder, what);
    gt_push_node(L, owner.index, node);
    return 1;
}

void gt_open_loss(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"compute_loss", l_compute_loss}, {"loss_node", l_loss_node}, {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}
