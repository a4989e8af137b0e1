#include "compile/fuse/fuse.h"

#include "ir/operands.h"

typedef struct {
    const gt_writer *writer;
    int32_t most_ops;
    uint8_t *readers; /* by activation, up to 2 */
    int32_t *writers; /* by activation: the map, from 1 */
    int32_t *steps;   /* by map: its place in the program's */
    bool *is_fused;   /* by task */
} fuser;

static void count_readers(void *context, const gt_task_operand *operand) {
    fuser *f = context;
    for (int32_t i = 0; !operand->view.invariant && operand->access != GT_WRITES && i < operand->view.count;
         i++) {
        int32_t offset = gt_at(f->writer->program, operand->view.index, i);
        if (offset != GT_NONE)
            f->readers[offset] += f->readers[offset] < 2;
    }
}

static bool is_leaf(int32_t instruction) {
    return gt_op_arity[gt_instruction_op(instruction)] == 0;
}

static int32_t count_ops(const gt_program *p, const gt_map_task *map) {
    int32_t length, ops = 0;
    const int32_t *code = gt_interned(&p->expressions, map->expression, &length);
    for (int32_t i = 0; i < length; i++)
        ops += !is_leaf(code[i]) || gt_instruction_op(code[i]) == GT_OP_RANDOM;
    return ops;
}

/* The map of which the operand is each result once, and their only reader; or GT_NONE. */
static int32_t find_feeder(const fuser *f, const gt_map_task *map, gt_index operand) {
    const gt_program *p = f->writer->program;
    const int32_t number = f->writers[gt_at(p, operand, 0)] - 1;
    const gt_map_task *feeder = number < 0 ? NULL : &p->tasks.at[number].map;
    if (!feeder || feeder->lanes != map->lanes || count_ops(p, feeder) + count_ops(p, map) > f->most_ops)
        return GT_NONE;
    for (int32_t lane = 0; lane < map->lanes; lane++)
        if (f->writers[gt_at(p, operand, lane)] != number + 1 || f->readers[gt_at(p, operand, lane)] > 1)
            return GT_NONE;
    return number;
}

typedef struct {
    int32_t code[GT_MAX_EXPRESSION];
    int32_t length;
} expression;

/* Appends the instructions of a map, but for the one at `replaced`, which stands for the last so far. */
static void append(expression *e, const gt_program *p, const gt_map_task *map, int32_t replaced) {
    int32_t length, last = e->length - 1, moved[GT_MAX_EXPRESSION];
    const int32_t *code = gt_interned(&p->expressions, map->expression, &length);
    for (int32_t i = 0; i < length; i++) {
        gt_op op = gt_instruction_op(code[i]);
        int operands[3] = {0};
        for (int which = 0; which < gt_op_arity[op]; which++)
            operands[which] = moved[gt_instruction_operand(code[i], which)];
        moved[i] = i == replaced ? last : e->length;
        if (i != replaced)
            e->code[e->length++] = gt_instruction(op, operands[0], operands[1], operands[2]);
    }
}

static int32_t count_leaves(const gt_program *p, const gt_map_task *map) {
    int32_t length, leaves = 0;
    const int32_t *code = gt_interned(&p->expressions, map->expression, &length);
    for (int32_t i = 0; i < length; i++)
        leaves += is_leaf(code[i]);
    return leaves;
}

/* The feeder's operands come first, in the order of the map's lanes. */
static void join(const fuser *f, gt_map_task *map, const gt_map_task *feeder, int32_t instruction,
                 int32_t leaf) {
    const gt_writer *w = f->writer;
    gt_program *p = w->program;
    const gt_index lanes = p->operands.at[map->operands + leaf].at;
    const int32_t first = p->operands.count;
    int32_t *offsets = GT_TAKE(w->arena, int32_t, map->lanes);
    for (int32_t i = 0; i < count_leaves(p, feeder); i++) {
        gt_map_operand operand = p->operands.at[feeder->operands + i];
        for (int32_t lane = 0; !gt_is_run(lanes) && lane < map->lanes; lane++)
            offsets[lane] = gt_at(p, operand.at, gt_at(p, lanes, lane) - feeder->out);
        operand.at = gt_is_run(lanes) ? operand.at : gt_write_index(w, offsets, map->lanes);
        GT_PUSH(w->arena, p->operands, operand);
    }
    for (int32_t i = 0; i < count_leaves(p, map); i++) {
        gt_map_operand operand = p->operands.at[map->operands + i];
        if (i != leaf)
            GT_PUSH(w->arena, p->operands, operand);
    }
    gt_arena_drop(w->arena, offsets);
    expression e = {.length = 0};
    append(&e, p, feeder, GT_NONE);
    append(&e, p, map, instruction);
    map->expression = gt_intern(w->arena, &p->expressions, e.code, e.length);
    map->operands = first;
}

static bool fuse_one(const fuser *f, int32_t number) {
    gt_program *p = f->writer->program;
    gt_map_task *map = &p->tasks.at[number].map;
    int32_t length;
    const int32_t *code = gt_interned(&p->expressions, map->expression, &length);
    for (int32_t i = 0, leaf = 0; i < length; leaf += is_leaf(code[i++])) {
        int32_t feeder = gt_instruction_op(code[i]) == GT_OP_INPUT
                             ? find_feeder(f, map, p->operands.at[map->operands + leaf].at)
                             : GT_NONE;
        if (feeder == GT_NONE)
            continue;
        join(f, map, &p->tasks.at[feeder].map, i, leaf);
        p->steps.at[f->steps[number]].nodes += p->steps.at[f->steps[feeder]].nodes;
        p->steps.at[f->steps[feeder]].lanes = GT_NONE;
        return f->is_fused[feeder] = true;
    }
    return false;
}

static bool is_step_of_map(const gt_plan_step *step) {
    return step->kind == GT_STEP_MAP && !step->invariant && !step->interpreted;
}

static void drop_fused(const fuser *f) {
    gt_program *p = f->writer->program;
    int32_t tasks = 0, steps = 0;
    for (int32_t i = 0; i < p->tasks.count; i++)
        if (!f->is_fused[i])
            p->tasks.at[tasks++] = p->tasks.at[i];
    for (int32_t i = 0; i < p->steps.count; i++)
        if (p->steps.at[i].lanes != GT_NONE)
            p->steps.at[steps++] = p->steps.at[i];
    p->tasks.count = tasks;
    p->steps.count = steps;
}

void gt_fuse_maps(const gt_writer *w, const int32_t *kept, int32_t kept_count, int32_t most_ops) {
    gt_program *p = w->program;
    fuser f = {w,
               most_ops,
               GT_TAKE(w->arena, uint8_t, p->activation_count),
               GT_TAKE(w->arena, int32_t, p->activation_count),
               GT_TAKE(w->arena, int32_t, p->tasks.count),
               GT_TAKE(w->arena, bool, p->tasks.count)};
    for (int32_t i = 0; i < kept_count; i++)
        f.readers[kept[i]] = 2;
    for (int32_t i = 0; i < p->tasks.count; i++)
        gt_visit_operands(p, &p->tasks.at[i], count_readers, &f);
    for (int32_t i = 0, step = 0; i < p->tasks.count; i++) {
        const gt_task *task = &p->tasks.at[i];
        if (task->kind != GT_TASK_MAP || task->invariant)
            continue;
        while (!is_step_of_map(&p->steps.at[step]))
            step++;
        f.steps[i] = step++;
        while (fuse_one(&f, i))
            continue;
        for (int32_t lane = 0; lane < task->map.lanes; lane++)
            f.writers[task->map.out + lane] = i + 1;
    }
    drop_fused(&f);
    void *lists[] = {f.readers, f.writers, f.steps, f.is_fused};
    for (size_t i = 0; i < GT_LENGTH(lists); i++)
        gt_arena_drop(w->arena, lists[i]);
}
