/* Between ids and the instances of repeats. Repeats are in the order of their ends, so an inner one comes
 * before its parent. */
#include "graph/dots.h"
#include "graph/repeat.h"

/* The first whose copies end after the id, or NULL. */
static const gt_repeat *first_ending_after(const gt_graph *g, gt_id id) {
    int32_t low = 0, high = g->repeats.count;
    while (low < high) {
        int32_t middle = low + (high - low) / 2;
        if (gt_end_id(&g->repeats.at[middle]) <= id)
            low = middle + 1;
        else
            high = middle;
    }
    return low < g->repeats.count ? &g->repeats.at[low] : NULL;
}

/* That whose further instances have the id, or NULL. */
static const gt_repeat *copier_of(const gt_graph *g, gt_id id) {
    const gt_repeat *r = first_ending_after(g, id);
    return r && r->copies_id <= id ? r : NULL;
}

/* The outermost with the id in any instance, or NULL. */
static const gt_repeat *owner_of(const gt_graph *g, gt_id id) {
    const gt_repeat *r = first_ending_after(g, id);
    while (r && r->parent != GT_NO_REPEAT)
        r = &g->repeats.at[r->parent];
    return r && r->first_id <= id ? r : NULL;
}

/* The last run that starts at or before the id and the place. */
static const gt_own_run *find_own_run(const gt_repeat *r, gt_id id, gt_id place) {
    int32_t low = 0, high = r->own_run_count;
    while (low < high) {
        int32_t middle = low + (high - low) / 2;
        if (r->own_runs[middle].id <= id && r->own_runs[middle].before <= place)
            low = middle + 1;
        else
            high = middle;
    }
    return low > 0 ? &r->own_runs[low - 1] : NULL;
}

gt_id gt_own_place(const gt_repeat *r, gt_id id) {
    const gt_own_run *run = find_own_run(r, id, INT64_MAX);
    return run && run->before + id - run->id < run[1].before ? run->before + id - run->id : -1;
}

static gt_id id_at_place(const gt_repeat *r, gt_id place) {
    const gt_own_run *run = find_own_run(r, INT64_MAX, place);
    return run->id + place - run->before;
}

typedef struct {
    int32_t instance;
    gt_id place; /* -1 for a shared node */
} location;

static location locate(const gt_repeat *r, gt_id id) {
    if (id < r->copies_id)
        return (location){0, gt_own_place(r, id)};
    return (location){(int32_t)((id - r->copies_id) / r->own_ids) + 1, (id - r->copies_id) % r->own_ids};
}

static gt_id id_of_copy(const gt_repeat *r, int32_t instance, gt_id place) {
    return r->copies_id + (instance - 1) * r->own_ids + place;
}

gt_scalar gt_scalar_of(const gt_graph *g, gt_id id) {
    const gt_repeat *r = owner_of(g, id);
    bool is_repeated = r && (id >= r->copies_id || gt_own_place(r, id) >= 0);
    while (is_repeated && (r = copier_of(g, id)))
        id = id_at_place(r, locate(r, id).place);
    gt_scalar scalar = gt_stored_scalar_of(g, id);
    scalar.is_repeated = is_repeated;
    return scalar;
}

static int32_t find_result(const gt_repeat *r, gt_id place) {
    int32_t low = 0, high = r->own_result_count;
    while (low < high) {
        int32_t middle = low + (high - low) / 2;
        if (r->own_results[middle].place < place)
            low = middle + 1;
        else
            high = middle;
    }
    return low < r->own_result_count && r->own_results[low].place == place ? r->own_results[low].result : -1;
}

gt_value_name gt_name_of_id(const gt_graph *g, gt_id id) {
    const gt_repeat *r = owner_of(g, id);
    location at = r ? locate(r, id) : (location){0, -1};
    if (at.place < 0) {
        gt_scalar scalar = gt_stored_scalar_of(g, id);
        return gt_is_in_dot(scalar) ? -1 : gt_name_of_node(g, scalar.node);
    }
    int32_t result = find_result(r, at.place);
    return result < 0
               ? -1
               : gt_name_value((int32_t)(r - g->repeats.at), at.instance * gt_result_count(r) + result);
}

gt_value_name gt_name_of_far_id(const gt_graph *g, gt_id id, gt_id_cursor *cursor) {
    gt_value_name name = gt_name_of_id(g, id);
    if (name >= 0 && gt_named_repeat(name) == GT_NO_REPEAT)
        *cursor = (gt_id_cursor){id, id + gt_count_plain_from(g, gt_named_index(name)), gt_named_index(name)};
    return name;
}

/* What an id that the body has or reads stands for in an instance. */
static gt_id in_instance(const gt_graph *g, const gt_repeat *r, int32_t instance, gt_id id) {
    while (instance > 0 && id >= r->first_id && id < r->first_id + r->state_size) {
        id = r->result_ids[id - r->first_id];
        instance--;
    }
    if (id >= r->first_id && id < r->first_id + gt_argument_count(r))
        return gt_id_of_name(
            g, gt_argument_name(g, (int32_t)(r - g->repeats.at), instance, (int32_t)(id - r->first_id)));
    gt_id place = instance > 0 ? gt_own_place(r, id) : -1;
    return place < 0 ? id : id_of_copy(r, instance, place);
}

gt_id gt_id_of_name(const gt_graph *g, gt_value_name name) {
    int32_t index = gt_named_index(name);
    if (gt_named_repeat(name) == GT_NO_REPEAT)
        return gt_id_of(g, index);
    const gt_repeat *r = &g->repeats.at[gt_named_repeat(name)];
    return in_instance(g, r, index / gt_result_count(r), r->result_ids[index % gt_result_count(r)]);
}

/* A state that is only handed on would make in_instance go back through all instances each time. */
static void list_output(const gt_graph *g, const gt_repeat *r, int32_t result, gt_id *outputs) {
    gt_id id = r->result_ids[result], place = gt_own_place(r, id);
    bool is_fixed_state =
        id >= r->first_id && id < r->first_id + r->state_size && r->result_ids[id - r->first_id] == id;
    for (int32_t instance = 0; instance < r->count; instance++, outputs += r->output_size)
        *outputs = place >= 0 && instance > 0 ? id_of_copy(r, instance, place)
                                              : in_instance(g, r, is_fixed_state ? 0 : instance, id);
}

void gt_list_result_ids(const gt_graph *g, int32_t number, gt_id *last_state, gt_id *outputs) {
    const gt_repeat *r = &g->repeats.at[number];
    for (int32_t i = 0; i < r->state_size; i++)
        last_state[i] = in_instance(g, r, r->count - 1, r->result_ids[i]);
    for (int32_t i = 0; i < r->output_size; i++)
        list_output(g, r, r->state_size + i, outputs + i);
}

/* The arguments of the repeats before `outer` become those of their first instances. */
static gt_id operand_within(const gt_graph *g, gt_id id, int which, const gt_repeat *outer) {
    const gt_repeat *r = copier_of(g, id);
    if (r) {
        location at = locate(r, id);
        id = in_instance(g, r, at.instance, operand_within(g, id_at_place(r, at.place), which, r));
    } else {
        gt_scalar operand = gt_operand_of_scalar(g, gt_scalar_of(g, id), which);
        id = gt_is_in_dot(operand) ? gt_id_of_scalar(g, operand) : gt_value_id(g, operand.node);
    }
    for (gt_node node; gt_op_of(g, node = gt_scalar_of(g, id).node) == GT_OP_ARGUMENT;) {
        r = &g->repeats.at[g->first[node]];
        if (outer && r >= outer)
            break;
        id = in_instance(g, r, 0, id);
    }
    return id;
}

gt_id gt_operand_id(const gt_graph *g, gt_id id, int which) {
    return operand_within(g, id, which, NULL);
}

gt_id gt_value_id(const gt_graph *g, gt_node node) {
    bool is_result = node >= 0 && node < g->count && gt_op_of(g, node) == GT_OP_RESULT;
    return is_result ? gt_id_of_name(g, gt_name_of_node(g, node)) : gt_id_of(g, node);
}
