#include "ir/operands.h"

typedef struct {
    const gt_program *program;
    gt_task *task; /* not changed here */
    gt_operand_visitor *visit;
    void *context;
} visitor;

static gt_access written(bool accumulates) {
    return accumulates ? GT_ADDS_TO : GT_WRITES;
}

static void offer(const visitor *v, gt_task_operand operand) {
    if (operand.view.count > 0 && !gt_index_is_none(operand.view.index))
        v->visit(v->context, &operand);
}

static void range(const visitor *v, const char *name, gt_access access, bool invariant, int32_t *first,
                  int64_t count) {
    offer(v, (gt_task_operand){name, access, gt_range_view(invariant, *first, count), .first = first});
}

static void indexed(const visitor *v, const char *name, gt_access access, bool invariant, gt_index *index,
                    int64_t count) {
    if (gt_is_window(*index))
        range(v, name, access, invariant, &index->base, index->stride);
    else
        offer(v, (gt_task_operand){name, access, gt_indexed_view(invariant, *index, count), .index = index});
}

static void implied(const visitor *v, const char *name, gt_access access, int32_t offset) {
    offer(v, (gt_task_operand){name, access, .view = gt_range_view(v->task->invariant, offset, 1)});
}

static void visit_gemm(const visitor *v, bool is_gradient) {
    gt_gemm *p = &v->task->gemm;
    gt_index *patches = &v->task->convolution.patches;
    int64_t inputs = (int64_t)p->sources * p->positions, outputs = (int64_t)p->units * p->positions;
    if (p->in < 0)
        indexed(v, "in", GT_READS, false, patches, inputs);
    else
        range(v, "in", GT_READS, false, &p->in, inputs);
    if (is_gradient)
        range(v, "gradient", GT_READS, false, &p->out, outputs);
    range(v, "bias", GT_READS, true, &p->bias, p->units);
    if (p->weights < 0)
        indexed(v, "weights", GT_READS, true, &v->task->convolution.weights, (int64_t)p->units * p->sources);
    offer(v,
          (gt_task_operand){is_gradient ? "out" : "weights", is_gradient ? written(p->accumulate) : GT_READS,
                            gt_weights_view(p), .first = &p->weights});
    if (!is_gradient)
        range(v, "out", written(p->accumulate), false, &p->out, outputs);
}

static void visit_spmm(const visitor *v, bool over_rows) {
    gt_spmm *spmm = &v->task->spmm;
    bool invariant = v->task->invariant;
    int32_t entries = gt_at(v->program, spmm->start, spmm->count);
    indexed(v, "in", GT_READS, invariant, &spmm->source, entries);
    indexed(v, "factors", GT_READS, invariant || spmm->invariant_factors, &spmm->factor, entries);
    indexed(v, "bias", GT_READS, true, &spmm->bias, spmm->count);
    indexed(v, "out", written(spmm->accumulate), invariant || over_rows, &spmm->out, spmm->count);
}

static void visit_pairwise(const visitor *v, bool over_rows) {
    gt_pairwise *p = &v->task->pairwise;
    int64_t cells = (int64_t)p->units * p->sources;
    range(v, "in", GT_READS, false, &p->in, p->sources);
    range(v, "own", GT_READS, false, &p->own, p->units);
    range(v, "centres", GT_READS, true, &p->centres, cells);
    range(v, "weights", GT_READS, true, &p->weights, cells);
    range(v, "gradient", GT_READS, false, &p->gradient, p->units);
    range(v, "bias", GT_READS, true, &p->bias, p->units);
    range(v, "out", written(p->accumulate), over_rows, &p->out, over_rows ? cells : gt_pairwise_results(p));
}

static void visit_batched_gemm(const visitor *v) {
    gt_batched_gemm *p = &v->task->batched_gemm;
    int64_t batches = p->batches;
    indexed(v, "a", GT_READS, false, &p->a, batches * p->m * p->depth);
    indexed(v, "b", GT_READS, false, &p->b, batches * p->depth * p->n);
    indexed(v, "out", written(p->accumulate), false, &p->c, batches * p->m * p->n);
}

static void visit_lookup(const visitor *v, bool scatters) {
    gt_lookup *p = &v->task->lookup;
    bool invariant = v->task->invariant, in_parameters = invariant || p->invariant_table;
    int64_t cells = (int64_t)p->items * p->width, values = (int64_t)p->count * p->width;
    indexed(v, "index", GT_READS, invariant, &p->index, p->count);
    if (scatters)
        range(v, "gradient", GT_READS, invariant, &p->values, values);
    range(v, scatters ? "out" : "table", scatters ? written(p->accumulate) : GT_READS, in_parameters,
          &p->table, cells);
    if (!scatters)
        range(v, "out", GT_WRITES, invariant, &p->values, values);
}

static void visit_destination(const visitor *v, gt_destination *destination, int32_t count) {
    if (destination->mode != GT_SKIP)
        indexed(v, "out",
                destination->mode == GT_MERGE ? GT_MERGES : written(destination->mode == GT_ACCUMULATE),
                v->task->invariant, &destination->at, count);
}

static void visit_min_max(const visitor *v, bool is_adjoint) {
    gt_min_max *min_max = &v->task->min_max;
    bool invariant = v->task->invariant;
    int32_t entries = gt_at(v->program, min_max->start, min_max->count);
    indexed(v, "in", GT_READS, invariant, &min_max->source, entries);
    range(v, is_adjoint ? "result" : "out", is_adjoint ? GT_READS : GT_WRITES, invariant, &min_max->out,
          min_max->count);
    if (!is_adjoint)
        return;
    range(v, "gradient", GT_READS, invariant, &min_max->gradient, min_max->count);
    visit_destination(v, &min_max->destination, entries);
}

static void visit_map(const visitor *v, bool is_adjoint) {
    gt_map_task *map = &v->task->map;
    bool invariant = v->task->invariant;
    int32_t length, count = 0;
    const int32_t *code = gt_interned(&v->program->expressions, map->expression, &length);
    gt_map_operand *leaves = v->program->operands.at + map->operands;
    for (int32_t i = 0; i < length; i++) {
        gt_op op = gt_instruction_op(code[i]);
        if (op == GT_OP_INPUT || op == GT_OP_CONST)
            indexed(v, "in", GT_READS, invariant || op == GT_OP_CONST, &leaves[count].at, map->lanes);
        count += gt_op_arity[op] == 0;
    }
    range(v, "result", GT_READS, invariant, &v->task->results, is_adjoint ? map->lanes : 0);
    range(v, is_adjoint ? "gradient" : "out", is_adjoint ? GT_READS : GT_WRITES, invariant, &map->out,
          map->lanes);
    for (int32_t i = 0; is_adjoint && i < count; i++)
        visit_destination(v, &leaves[i].destination, map->lanes);
}

/* Spare operands repeat the first, and are read too. */
static void visit_instruction(const visitor *v, int32_t number, gt_access result) {
    int32_t *code = (int32_t *)gt_instruction_at(v->program, &v->task->nodes, number);
    gt_op op = (gt_op)code[GT_CODE_OP];
    for (int field = GT_CODE_A; field <= GT_CODE_C && (op == GT_OP_CONST || gt_op_arity[op] > 0); field++)
        range(v, "in", GT_READS, v->task->invariant || op == GT_OP_CONST, &code[field], 1);
    range(v, result == GT_READS ? "result" : "out", result, v->task->invariant, &code[GT_CODE_OUT], 1);
}

static void visit_pulls(const visitor *v) {
    const gt_nodes_task *nodes = &v->task->nodes;
    const int32_t *tables = v->program->tables.at, *pull = tables + nodes->pulls;
    for (int32_t left = gt_instruction_count(v->program, nodes); left > 0; left--, pull += GT_PULL_SIZE) {
        for (int64_t r = pull[GT_PULL_FIRST_READER]; r < pull[GT_PULL_SIZE + GT_PULL_FIRST_READER]; r++) {
            int32_t reader = tables[nodes->readers + 2 * r];
            visit_instruction(v, reader, GT_READS);
            implied(v, "gradient", GT_READS,
                    gt_instruction_at(v->program, nodes, reader)[GT_CODE_OUT] + nodes->gradient_offset);
        }
        implied(v, "out", written(pull[GT_PULL_ACCUMULATE]), pull[GT_PULL_OFFSET] + nodes->gradient_offset);
    }
}

static void visit_update(const visitor *v, bool updates) {
    const gt_update_task *update = &v->task->update;
    for (int32_t i = 0; i < update->count; i++) {
        int32_t offset = gt_at(v->program, update->offsets, i);
        if (update->mask >= 0 &&
            (uint32_t)v->program->tables.at[update->mask + offset / 32] >> offset % 32 & 1)
            continue;
        implied(v, "gradient", GT_READS, offset + update->gradient_offset);
        if (updates)
            implied(v, "parameters", GT_ADDS_TO, offset);
    }
}

static void visit_reference(const visitor *v) {
    const gt_program *p = v->program;
    offer(v, (gt_task_operand){"parameters", GT_READS, .view = gt_range_view(true, 0, p->parameter_count)});
    for (int32_t i = 0; i < p->reference.shown.count; i++)
        range(v, "out", GT_WRITES, false, &p->reference.shown.at[i].offset, 1);
}

void gt_visit_operands(const gt_program *program, const gt_task *task, gt_operand_visitor *visit,
                       void *context) {
    const visitor v = {program, (gt_task *)task, visit, context};
    switch (task->kind) {
    case GT_TASK_LOAD: range(&v, "out", GT_WRITES, false, &v.task->load.out, task->load.columns); break;
    case GT_TASK_STORE:
        indexed(&v, "in", GT_READS, false, &v.task->store.offsets, task->store.columns);
        break;
    case GT_TASK_GEMM:
    case GT_TASK_GEMM_GRADIENT: visit_gemm(&v, task->kind == GT_TASK_GEMM_GRADIENT); break;
    case GT_TASK_SPMM:
    case GT_TASK_SDDMM: visit_spmm(&v, task->kind == GT_TASK_SDDMM); break;
    case GT_TASK_PAIRWISE:
    case GT_TASK_PAIRWISE_GRADIENT: visit_pairwise(&v, task->kind == GT_TASK_PAIRWISE_GRADIENT); break;
    case GT_TASK_BATCHED_GEMM: visit_batched_gemm(&v); break;
    case GT_TASK_GATHER:
    case GT_TASK_SCATTER: visit_lookup(&v, task->kind == GT_TASK_SCATTER); break;
    case GT_TASK_BATCH_SUM:
        indexed(&v, "in", GT_READS, false, &v.task->batch_sum.in, task->batch_sum.count);
        range(&v, "sums", GT_WRITES, true, &v.task->batch_sum.sums, task->batch_sum.count);
        visit_destination(&v, &v.task->batch_sum.out, task->batch_sum.count);
        break;
    case GT_TASK_ASSIGN:
        range(&v, "sums", GT_READS, true, &v.task->assign.sums, task->assign.count);
        indexed(&v, "parameters", GT_ADDS_TO, true, &v.task->assign.targets, task->assign.count);
        break;
    case GT_TASK_MIN_MAX:
    case GT_TASK_MIN_MAX_ADJOINT: visit_min_max(&v, task->kind == GT_TASK_MIN_MAX_ADJOINT); break;
    case GT_TASK_MAP:
    case GT_TASK_MAP_ADJOINT: visit_map(&v, task->kind == GT_TASK_MAP_ADJOINT); break;
    case GT_TASK_NODES:
        for (int32_t i = 0; i < gt_instruction_count(program, &task->nodes); i++)
            visit_instruction(&v, i, GT_WRITES);
        break;
    case GT_TASK_NODES_ADJOINT: visit_pulls(&v); break;
    case GT_TASK_LOSS:
        range(&v, "in", GT_READS, false, &v.task->loss.offset, 1);
        range(&v, "out", GT_WRITES, false, &v.task->loss.seed, 1);
        break;
    case GT_TASK_NORM:
    case GT_TASK_UPDATE: visit_update(&v, task->kind == GT_TASK_UPDATE); break;
    case GT_TASK_REFERENCE: visit_reference(&v); break;
    }
}

static void add_traffic(void *context, const gt_task_operand *operand) {
    gt_traffic *traffic = context;
    *(operand->access == GT_READS ? &traffic->reads : &traffic->writes) += operand->view.count;
}

gt_traffic gt_traffic_of(const gt_program *program, const gt_task *task) {
    gt_traffic traffic = {0};
    gt_visit_operands(program, task, add_traffic, &traffic);
    return traffic;
}

static const struct {
    const char *name;
    bool has_scattered_operands;
} kinds[] = {
    [GT_TASK_LOAD] = {"load", false},
    [GT_TASK_STORE] = {"store", false},
    [GT_TASK_GEMM] = {"gemm", false},
    [GT_TASK_GEMM_GRADIENT] = {"gemm gradient", false},
    [GT_TASK_SPMM] = {"spmm", false},
    [GT_TASK_SDDMM] = {"sddmm", false},
    [GT_TASK_PAIRWISE] = {"pairwise", false},
    [GT_TASK_PAIRWISE_GRADIENT] = {"pairwise gradient", false},
    [GT_TASK_BATCHED_GEMM] = {"batched gemm", false},
    [GT_TASK_GATHER] = {"gather", false},
    [GT_TASK_SCATTER] = {"scatter", false},
    [GT_TASK_BATCH_SUM] = {"batch sum", false},
    [GT_TASK_ASSIGN] = {"assign", false},
    [GT_TASK_MIN_MAX] = {"min or max", false},
    [GT_TASK_MIN_MAX_ADJOINT] = {"min or max adjoint", false},
    [GT_TASK_MAP] = {"map", false},
    [GT_TASK_MAP_ADJOINT] = {"map adjoint", false},
    [GT_TASK_NODES] = {"interpret", true},
    [GT_TASK_NODES_ADJOINT] = {"interpret adjoint", true},
    [GT_TASK_LOSS] = {"loss", false},
    [GT_TASK_NORM] = {"norm", true},
    [GT_TASK_UPDATE] = {"update", true},
    [GT_TASK_REFERENCE] = {"reference", true},
};
_Static_assert(GT_LENGTH(kinds) == GT_TASK_REFERENCE + 1, "each kind has a row");

bool gt_has_scattered_operands(const gt_task *task) {
    return kinds[task->kind].has_scattered_operands;
}

const char *gt_task_name(gt_task_kind kind) {
    return kinds[kind].name;
}
