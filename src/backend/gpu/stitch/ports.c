/* Describes the tasks that can be stitched. */
#include <string.h>

#include "backend/gpu/forms/storage.h"
#include "backend/gpu/stitch/stitch.h"
#include "ir/adjoint_reads.h"
#include "ir/writer.h"

enum {
    MOST_WEIGHTED_TERMS = 1 << 20, /* in all rows; a larger sparse layer has a form of its own */
    MOST_GEMM_WEIGHTS = 1024,      /* every block reads them all */
    FEWEST_GEMM_ROWS = 1024        /* since a block then has whole rows */
};

typedef struct {
    gt_port at[GT_MOST_PORTS];
    int32_t count;
} ports;

static void add(ports *all, gt_port_kind kind, gt_index index, int32_t width) {
    all->at[all->count++] = (gt_port){kind, index, width, .absent = GT_HOLDS_ZERO};
}

static gt_port_kind written(bool accumulates) {
    return accumulates ? GT_PORT_ADDS : GT_PORT_OVERWRITES;
}

/* Such a map converts for the library. */
static bool has_own_storage(const gt_scheduler *s, const gt_task *task) {
    bool any = gt_region_at(s, task, gt_consecutive(task->map.out));
    for (int32_t i = 0; i < gt_operand_count(s->program, task); i++) {
        const gt_map_operand *leaf = &s->program->operands.at[task->map.operands + i];
        any |= (gt_leaf_op(s->program, task, i) == GT_OP_INPUT && gt_region_at(s, task, leaf->at)) ||
               (gt_delivers(s->program, task, i) && gt_region_at(s, task, leaf->destination.at));
    }
    return any && gt_is_long_map(s, task);
}

static bool describe_map(const gt_scheduler *s, const gt_task *task, gt_stitched_task *out, ports *all) {
    const gt_program *p = s->program;
    const bool is_adjoint = task->kind == GT_TASK_MAP_ADJOINT;
    const gt_map_operand *leaves = p->operands.at + task->map.operands;
    const int32_t leaf_count = gt_operand_count(p, task);
    if (leaf_count > GT_MOST_STITCHED_LEAVES || has_own_storage(s, task))
        return false;
    int32_t length, variant = 0;
    const int32_t *code = gt_interned(&p->expressions, task->map.expression, &length);
    bool has_gradient[GT_MAX_EXPRESSION], is_used[GT_MAX_EXPRESSION];
    if (is_adjoint)
        gt_find_adjoint_reads(p, &task->map, false, has_gradient, is_used);
    for (int32_t i = 0; i < length; i++) {
        const gt_op op = gt_instruction_op(code[i]);
        if (gt_op_arity[op] == 0)
            add(all,
                op == GT_OP_INPUT   ? GT_PORT_READS
                : op == GT_OP_CONST ? GT_PORT_PARAMETERS
                                    : GT_PORT_NUMBERS,
                !is_adjoint || is_used[i] ? leaves[all->count].at : GT_NO_INDEX, 1);
    }
    add(all, is_adjoint ? GT_PORT_READS : GT_PORT_SETS, gt_consecutive(task->map.out), 1);
    for (int32_t i = 0; i < leaf_count; i++)
        if (gt_delivers(p, task, i))
            add(all, written(leaves[i].destination.mode == GT_ACCUMULATE), leaves[i].destination.at, 1);
    for (const uint64_t hash = gt_variant_hash(p, task); s->variants.at[variant].hash != hash;)
        variant++;
    *out = (gt_stitched_task){{.kind = GT_STITCHED_MAP + variant}, task->map.lanes, .start = GT_NO_INDEX};
    return true;
}

static bool describe_sum(const gt_scheduler *s, const gt_task *task, gt_stitched_task *out, ports *all) {
    const gt_spmm *p = &task->spmm;
    const int32_t entries = gt_at(s->program, p->start, p->count),
                  factors = gt_index_is_none(p->factor) ? GT_NO_FACTORS
                            : p->invariant_factors      ? GT_FIXED_FACTORS
                                                        : GT_VARYING_FACTORS;
    add(all, GT_PORT_READS, p->source, GT_BY_ENTRY);
    add(all,
        factors == GT_NO_FACTORS      ? GT_PORT_NUMBERS
        : factors == GT_FIXED_FACTORS ? GT_PORT_PARAMETERS
                                      : GT_PORT_READS,
        p->factor, factors == GT_NO_FACTORS ? 1 : GT_BY_ENTRY);
    all->at[1].absent = GT_HOLDS_ONE;
    add(all, GT_PORT_PARAMETERS, p->bias, 1);
    add(all, written(p->accumulate), p->out, 1);
    *out = (gt_stitched_task){{GT_STITCHED_SUM, .sum = {factors, p->guarded}}, p->count, .start = p->start};
    out->is_copy = factors == GT_NO_FACTORS && gt_index_is_none(p->bias) && !p->accumulate &&
                   (entries == 0 || gt_has_single_entries(p));
    return factors != GT_FIXED_FACTORS || (int64_t)entries * s->run->rows < MOST_WEIGHTED_TERMS;
}

static bool describe_min_max(const gt_task *task, gt_stitched_task *out, ports *all) {
    const gt_min_max *p = &task->min_max;
    const bool is_adjoint = task->kind == GT_TASK_MIN_MAX_ADJOINT;
    add(all, GT_PORT_READS, p->source, GT_BY_ENTRY);
    add(all, is_adjoint ? GT_PORT_READS : GT_PORT_SETS, gt_consecutive(p->out), 1);
    if (is_adjoint) {
        add(all, GT_PORT_READS, gt_consecutive(p->gradient), 1);
        add(all, written(p->destination.mode == GT_ACCUMULATE), p->destination.at, GT_BY_ENTRY);
    }
    *out = (gt_stitched_task){{is_adjoint ? GT_STITCHED_MIN_MAX_ADJOINT : GT_STITCHED_MIN_MAX, .op = p->op},
                              p->count,
                              .start = p->start};
    return true;
}

static bool describe_batch_sum(const gt_scheduler *s, const gt_task *task, gt_stitched_task *out,
                               ports *all) {
    const gt_batch_sum *p = &task->batch_sum;
    add(all, GT_PORT_READS_ALL_ROWS, p->in, 1);
    add(all, GT_PORT_NUMBERS, gt_consecutive(p->sums), 1);
    add(all, written(p->out.mode == GT_ACCUMULATE), p->out.at, 1);
    *out = (gt_stitched_task){{.kind = GT_STITCHED_BATCH_SUM}, p->count, .start = GT_NO_INDEX};
    return !s->run->ranks;
}

static bool describe_gemm(const gt_scheduler *s, const gt_task *task, gt_stitched_task *out, ports *all) {
    const gt_gemm *p = &task->gemm;
    if (p->in < 0 || (int64_t)p->units * p->sources > MOST_GEMM_WEIGHTS || s->run->rows < FEWEST_GEMM_ROWS ||
        gt_matmul_of(s, task).tile == 0)
        return false;
    add(all, GT_PORT_READS, gt_consecutive(p->in), p->sources);
    add(all, written(p->accumulate), gt_consecutive(p->out), p->units);
    *out = (gt_stitched_task){{GT_STITCHED_GEMM, .gemm = {p->units, p->sources, p->weights, p->bias,
                                                          p->source_stride, p->unit_stride}},
                              p->positions,
                              GT_NO_INDEX,
                              .item_work = p->units * p->sources / 4};
    return true;
}

bool gt_describe_for_stitch(gt_scheduler *s, const gt_task *task, gt_stitched_task *out) {
    ports all = {.count = 0};
    const gt_task_kind kind = task->kind;
    const bool suits = gt_is_map(task)        ? describe_map(s, task, out, &all)
                       : kind == GT_TASK_SPMM ? describe_sum(s, task, out, &all)
                       : kind == GT_TASK_GEMM ? describe_gemm(s, task, out, &all)
                       : kind == GT_TASK_BATCH_SUM
                           ? describe_batch_sum(s, task, out, &all)
                           : gt_is_memory_bound(task) && describe_min_max(task, out, &all);
    if (suits) {
        out->port_count = all.count;
        out->ports =
            memcpy(GT_TAKE(s->arena, gt_port, all.count), all.at, (size_t)all.count * sizeof *all.at);
    }
    return suits;
}
