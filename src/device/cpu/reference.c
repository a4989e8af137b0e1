/* Runs the reference engine as one task, between the same loads and update as the other engines. */
#include "graph/reference.h"

#include <math.h>
#include <string.h>

#include "device/cpu/job.h"

static void run_row(const gt_job *job, size_t row, double *value, double *grad, double *totals) {
    const gt_program *p = job->program;
    const gt_graph *g = &p->reference.graph;
    const gt_order *order = &p->reference.order;
    bool has_gradients = p->slot_gradients > 0;
    gt_row leaves = {job->u,
                     p->reference.x < 0 ? NULL : gt_slot(job, p->reference.x) + row,
                     p->reference.y < 0 ? NULL : gt_slot(job, p->reference.y) + row,
                     job->width,
                     job->u[g->slot_count] != 0, /* the training flag follows the slots */
                     job->step->random_key,
                     gt_first_row(job) + (int)row};
    gt_reference_forward(g, order, &leaves, value);
    if (has_gradients) {
        memset(grad, 0, (size_t)g->count * sizeof *grad);
        grad[p->reference.loss] = job->step->row_weight;
        gt_reference_backward(g, order, value, grad);
        for (gt_node node = 0; node < g->count; node++)
            if (gt_op_of(g, node) == GT_OP_CONST && gt_leaf_number(g, node) < p->parameter_count)
                totals[gt_leaf_number(g, node)] += grad[node];
    }
    for (const gt_node_place *shown = p->reference.shown.at;
         shown < p->reference.shown.at + p->reference.shown.count; shown++) {
        gt_slot(job, shown->place)[row] = (float)value[shown->node];
        if (has_gradients)
            gt_slot(job, shown->place + p->slot_gradients)[row] = (float)grad[shown->node];
    }
}

void gt_cpu_reference(const gt_job *job) {
    const gt_program *p = job->program;
    double *value = job->reference_scratch, *grad = value + p->reference.graph.count,
           *totals = grad + p->reference.graph.count;
    gt_report *report = job->run->report.memory;
    memset(totals, 0, (size_t)p->parameter_count * sizeof *totals);
    gt_job tile = *job;
    for (size_t row = 0; row < (size_t)job->run->rows; row++) {
        tile.tile = (int32_t)(row / job->width);
        tile.v = job->v + (size_t)tile.tile * job->tile_floats;
        run_row(&tile, row % job->width, value, grad, totals);
        double loss = p->reference.loss == GT_NO_NODE ? 0 : value[p->reference.loss];
        report->loss[0] += loss;
        if (!isfinite((float)loss) && !report->failed_step)
            report->failed_step = job->step->number;
    }
    for (int32_t slot = 0; p->slot_gradients > 0 && slot < p->parameter_count; slot++)
        job->u[p->uniform_gradients + slot] = (float)totals[slot];
}
