#include "io/export/predictor.h"

#include "backend/run.h"
#include "base/random.h"
#include "compile/compile.h"
#include "graph/unroll.h"
#include "io/export/fold.h"
#include "ir/operands.h"
#include "runtime/by_slot.h"

static gt_status fold_choices(gt_arena *arena, void *graph, gt_error *err) {
    gt_node *stand_ins;
    return gt_fold_choices(arena, graph, &stand_ins, err);
}

/* Not gt_model_plan, which follows the engine that the model was given. */
static gt_status lift(const gt_graph *g, gt_program **out, gt_error *err) {
    static const gt_costs costs = {
        .dense_term = {0.15}, .most_unshared_activations = INT32_MAX, .keeps_parameter_order = true};
    gt_request request = {.purpose = GT_PREDICT,
                          .engine = GT_LIFTED,
                          .precision = GT_F32,
                          .loss = GT_NO_NODE,
                          .own_nodes = g->count,
                          .own_slots = g->slot_count,
                          .costs = &costs};
    if (!gt_has_op(g, GT_OP_TRAINING))
        return gt_program_new(g, &request, out, err);
    gt_graph folded = {0};
    gt_status status = gt_unroll_copy(g, &folded, err);
    request.own_nodes = folded.count;
    if (status == GT_OK)
        status = gt_with_arena(fold_choices, &folded, err);
    if (status == GT_OK)
        status = gt_program_new(&folded, &request, out, err);
    gt_graph_free(&folded);
    return status;
}

/* A program starts with its batch-invariant tasks. */
static gt_status run_invariant_tasks(gt_predictor *predictor, gt_device *host, gt_error *err) {
    const gt_program *whole = predictor->program;
    gt_program start = *whole;
    for (start.tasks.count = 0; whole->tasks.at[start.tasks.count].invariant;)
        start.tasks.count++;
    predictor->tasks = whole->tasks.at + start.tasks.count;
    predictor->task_count = whole->tasks.count - start.tasks.count;
    if (start.tasks.count == 0)
        return GT_OK;
    gt_executable *executable;
    GT_TRY(host->calls->load(host, &start, &executable, err));
    gt_report report = {0};
    gt_run run = {.parameters = predictor->parameters,
                  .report.memory = &report,
                  .rows = 1,
                  .step_count = 1,
                  .steps = &(gt_step){.number = 1}};
    gt_status status = host->calls->run(executable, &run, err);
    host->calls->unload(executable);
    return report.bad_index_step ? GT_FAIL(err, GT_EINVAL, "a lookup's constant index is out of range")
                                 : status;
}

static gt_status check_tasks(const gt_predictor *predictor, gt_error *err) {
    for (const gt_task *task = predictor->tasks; task < predictor->tasks + predictor->task_count; task++) {
        gt_task_kind kind = task->kind;
        bool is_forward = kind == GT_TASK_LOAD || kind == GT_TASK_STORE || kind == GT_TASK_GEMM ||
                          kind == GT_TASK_GATHER || kind == GT_TASK_MIN_MAX || kind == GT_TASK_MAP ||
                          kind == GT_TASK_NODES || (kind == GT_TASK_SPMM && !task->spmm.guarded);
        if (!is_forward || task->invariant)
            return GT_FAIL(err, GT_EINVAL, "the plan has a task (%s) that no export can write",
                           gt_task_name(kind));
    }
    return GT_OK;
}

static gt_status prepare(const gt_graph *g, gt_device *host, gt_predictor *predictor, gt_error *err) {
    if (g->outputs.count == 0)
        return GT_FAIL(err, GT_EINVAL, "the graph has no outputs; set them with g:output");
    GT_TRY(lift(g, &predictor->program, err));
    const gt_program *p = predictor->program;
    if (p->has_batch_sums)
        return GT_FAIL(err, GT_EINVAL,
                       "an export predicts each row alone, but the outputs depend on gt.batch_mean");
    size_t parameter_bytes = gt_bytes_in(p, p->parameter_count);
    GT_TRY(gt_buffer_new(host, gt_bytes_in(p, p->invariant_count), &predictor->parameters, err));
    GT_TRY(gt_buffer_write(&predictor->parameters, 0, g->values, parameter_bytes, err));
    GT_TRY(gt_write_literals(&predictor->parameters, p, err));
    GT_TRY(run_invariant_tasks(predictor, host, err));
    return check_tasks(predictor, err);
}

gt_status gt_predictor_new(const gt_graph *g, gt_device *host, gt_predictor *out, gt_error *err) {
    gt_predictor predictor = {.inputs = g->inputs.count, .outputs = g->outputs.count};
    gt_status status = prepare(g, host, &predictor, err);
    if (status == GT_OK)
        *out = predictor;
    else
        gt_predictor_free(&predictor);
    return status;
}

void gt_predictor_free(gt_predictor *predictor) {
    gt_program_free(predictor->program);
    gt_buffer_free(&predictor->parameters);
    *predictor = (gt_predictor){0};
}

bool gt_spmm_is_copy(const gt_program *program, const gt_spmm *spmm) {
    bool is_copy = !spmm->accumulate && gt_index_is_none(spmm->factor) && gt_index_is_none(spmm->bias);
    for (int32_t r = 0; is_copy && r <= spmm->count; r++)
        is_copy = gt_at(program, spmm->start, r) == r;
    return is_copy;
}

bool gt_has_absent_weights(const gt_predictor *predictor, const gt_task *task) {
    const gt_gemm *p = &task->gemm;
    for (int32_t m = 0; task->is_padded && m < p->units; m++)
        for (int32_t k = 0; k < p->sources; k++)
            if (gt_weight_of(predictor, p, k, m) == 0)
                return true;
    return false;
}

uint64_t gt_hash_weights(const gt_predictor *predictor, const gt_gemm *p) {
    uint64_t hash = gt_mix((uint64_t)p->units, (uint64_t)p->sources);
    for (int32_t m = 0; m < p->units; m++)
        for (int32_t k = 0; k < p->sources; k++) {
            const double weight = gt_weight_of(predictor, p, k, m);
            uint64_t bits;
            memcpy(&bits, &weight, sizeof bits);
            hash = gt_mix(hash, bits);
        }
    return hash;
}
