#include "io/model/dot_runs.h"

void gt_put_dot_runs(gt_varint_writer *out, const gt_graph *g) {
    gt_put_varint(out, (uint64_t)(g->runs.count - g->repeats.count));
    gt_node end = 0;
    for (const gt_dot_run *run = g->runs.at; run < g->runs.at + g->runs.count; run++) {
        if (run->units == 0) /* a repeat's */
            continue;
        const int32_t fields[] = {run->node - end, run->lists, run->units, run->has_bias};
        for (size_t i = 0; i < GT_LENGTH(fields); i++)
            gt_put_varint(out, (uint64_t)fields[i]);
        end = gt_end_of_run(run);
    }
}

static bool is_list(const gt_graph *g, gt_node node) {
    return gt_op_of(g, node) == GT_OP_LIST;
}

/* Whether the nodes are no dots or lists, and read no list and nothing from `end` on. */
static bool are_plain(const gt_graph *g, gt_node first, gt_node end) {
    for (gt_node node = first; node < end; node++) {
        if (is_list(g, node) || gt_op_of(g, node) == GT_OP_DOT ||
            (gt_op_of(g, node) == GT_OP_REMOVED && gt_leaf_number(g, node) >= end))
            return false;
        for (int which = 0; which < gt_arity_of(g, node); which++)
            if (gt_operand(g, node, which) >= end || is_list(g, gt_operand(g, node, which)))
                return false;
    }
    return true;
}

static bool has_lists(const gt_graph *g, const gt_dot_run *run) {
    for (gt_node node = run->node; node < gt_dot_of_run(run, 0); node++) {
        if (!is_list(g, node))
            return false;
        for (int k = 0; k < gt_arity_of(g, node); k++)
            if (is_list(g, gt_operand(g, node, k)))
                return false;
    }
    return true;
}

/* Gives the run the length of its lists. */
static bool has_dots(const gt_graph *g, gt_dot_run *run) {
    for (int32_t unit = 0; unit < run->units; unit++) {
        gt_node dot = gt_dot_of_run(run, unit);
        if (gt_op_of(g, dot) != GT_OP_DOT || !are_plain(g, dot + 1, dot + 1 + run->has_bias))
            return false;
        for (int which = 0; which < 2; which++) {
            gt_node list = gt_operand(g, dot, which);
            if (list >= dot || !is_list(g, list) || (run->length && run->length != gt_arity_of(g, list)))
                return false;
            run->length = gt_arity_of(g, list);
        }
    }
    return true;
}

static bool get_run(gt_varint_reader *in, const gt_graph *g, gt_node end, gt_dot_run *run) {
    enum { GAP, LISTS, UNITS, BIAS, FIELDS };
    int64_t fields[FIELDS];
    for (int i = 0; i < FIELDS; i++) {
        uint64_t number = gt_get_varint(in);
        fields[i] = (int64_t)GT_MIN(number, (uint64_t)INT32_MAX);
    }
    if (fields[UNITS] < 1 || fields[BIAS] > 1 ||
        end + fields[GAP] + fields[LISTS] + fields[UNITS] * (1 + fields[BIAS]) > g->count)
        return false;
    gt_node first = end + (gt_node)fields[GAP];
    *run = (gt_dot_run){gt_id_of(g, first), first, (int32_t)fields[LISTS], (int32_t)fields[UNITS],
                        .has_bias = fields[BIAS]};
    return are_plain(g, end, first) && has_lists(g, run) && has_dots(g, run);
}

gt_status gt_get_dot_runs(gt_varint_reader *in, gt_graph *g, gt_error *err) {
    gt_node end = 0;
    uint64_t left = gt_get_varint(in);
    for (gt_dot_run run; left > 0 && get_run(in, g, end, &run); left--) {
        GT_TRY(GT_RESERVE_ITEMS(g->runs, (int64_t)g->runs.count + 1, err));
        g->runs.at[g->runs.count++] = run;
        end = gt_end_of_run(&run);
    }
    return left == 0 && are_plain(g, end, g->count)
               ? GT_OK
               : GT_FAIL(err, GT_EIO, "the wiring is damaged: its runs of dots do not fit its nodes");
}
