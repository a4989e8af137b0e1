#include "backend/gpu/schedule/member.h"

#include <string.h>

#include "backend/gpu/forms/member_records.h"
#include "backend/gpu/schedule/fusion.h"

enum {
    BLOCKS_TOGETHER = 4, /* on a processor, so that some run while the others wait */
    MOST_DOTS = 256,     /* of one GEMM's gradient */
    BLOCK_OVERHEAD = GT_MEMBER_STATIC_BYTES + 1024, /* the driver takes the rest */
    ROWS_A_BLOCK = 16 /* the least tile that is worth it for each block that then fits */
};

/* A map of one op needs no interpreter's stack. */
const gt_costs gt_member_costs = {.dense_term = {0.25, 0.25, 0.25},
                                  .line_alignment = 16,
                                  .has_cheap_gemms = true,
                                  .adjoints_read_results = true,
                                  .most_map_ops = 1};

typedef struct {
    gt_member_table *table;
    gt_record_writer records;
    gt_ints words;
    GT_LIST(gt_member_task) tasks;
    GT_LIST(gt_dot_record) dots;
    bool follows_first_writer, has_failed;
} table_writer;

/* Copies its table, if it has one, so that the block needs none of those that became records. */
static void move_index(table_writer *w, gt_index *index, int32_t count) {
    if (index->table >= 0)
        index->table =
            gt_append_words(w->records.arena, &w->words, w->table->program->tables.at + index->table,
                            (size_t)count * sizeof(int32_t));
}

static void move_spmm(table_writer *w, gt_spmm *spmm) {
    int32_t entries = gt_at(w->table->program, spmm->start, spmm->count);
    move_index(w, &spmm->out, spmm->count);
    move_index(w, &spmm->start, spmm->count + 1);
    move_index(w, &spmm->source, entries);
    move_index(w, &spmm->factor, entries);
    move_index(w, &spmm->bias, spmm->count);
}

static void move_min_max(table_writer *w, gt_min_max *min_max, bool is_adjoint) {
    int32_t entries = gt_at(w->table->program, min_max->start, min_max->count);
    move_index(w, &min_max->start, min_max->count + 1);
    move_index(w, &min_max->source, entries);
    if (is_adjoint)
        move_index(w, &min_max->destination.at, entries);
}

static void move_update(table_writer *w, gt_update_task update) {
    int32_t end = 0;
    for (int32_t i = 0; update.mask >= 0 && i < update.count; i++)
        end = GT_MAX(end, gt_at(w->table->program, update.offsets, i) + 1);
    gt_index mask = {.table = update.mask};
    move_index(w, &update.offsets, update.count);
    move_index(w, &mask, gt_pieces(end, 32));
    update.mask = mask.table;
    w->table->update = update;
}

/* Loads need no barrier between them, nor do gradients that nothing has written yet. */
static void add_task(table_writer *w, gt_member_task task, int kind, bool invariant, bool is_first_writer) {
    bool follows_load = w->tasks.count > 0 && w->tasks.at[w->tasks.count - 1].head.kind == GT_MEMBER_LOAD;
    bool waits = kind == GT_MEMBER_LOAD ? !follows_load : !(is_first_writer && w->follows_first_writer);
    task.head = (gt_member_task_head){(short)kind, (char)invariant, (char)waits};
    GT_PUSH(w->records.arena, w->tasks, task);
    w->follows_first_writer = is_first_writer;
}

static void end_records(table_writer *w) {
    if (w->records.records.count > 0)
        add_task(w, (gt_member_task){.rounds = gt_write_rounds(&w->records, &w->words)}, GT_MEMBER_ROUNDS,
                 w->records.invariant, false);
    if (w->dots.count == 0)
        return;
    int32_t records =
        gt_append_words(w->records.arena, &w->words, w->dots.at, (size_t)w->dots.count * sizeof *w->dots.at);
    add_task(w, (gt_member_task){.dots = {w->dots.count, records}}, GT_MEMBER_DOTS, false, true);
    w->dots.count = 0;
}

static bool is_first_writer(const gt_task *task) {
    return gt_adds_over_rows(task) && !gt_accumulates(task) && !task->invariant;
}

static void add_dot(table_writer *w, int32_t source, int32_t factor, int32_t out) {
    int32_t one = w->table->program->activation_count + GT_SPARE_ONE;
    GT_PUSH(w->records.arena, w->dots,
            (gt_dot_record){(gt_offset)source, (gt_offset)(factor < 0 ? one : factor), (gt_offset)out, 0});
}

static bool suits_dots(const gt_task *task) {
    const gt_gemm *gemm = &task->gemm;
    return is_first_writer(task) &&
           (task->kind == GT_TASK_SDDMM ? gt_has_single_entries(&task->spmm)
                                        : task->kind == GT_TASK_GEMM_GRADIENT && gemm->positions == 1 &&
                                              gemm->units * gemm->sources <= MOST_DOTS);
}

static void add_dots(table_writer *w, const gt_task *task) {
    const gt_program *p = w->table->program;
    const gt_spmm *spmm = &task->spmm;
    const gt_gemm *gemm = &task->gemm;
    for (int32_t r = 0; task->kind == GT_TASK_SDDMM && r < spmm->count; r++)
        add_dot(w, gt_at(p, spmm->source, spmm->start.base + r), gt_at(p, spmm->factor, spmm->start.base + r),
                gt_at(p, spmm->out, r));
    for (int32_t m = 0; task->kind != GT_TASK_SDDMM && m < gemm->units; m++)
        for (int32_t k = 0; k < gemm->sources; k++)
            add_dot(w, gemm->in + k, gemm->out + m,
                    gemm->weights + k * gemm->source_stride + m * gemm->unit_stride);
}

/* The allocator lets memory rest for a task, so the map writes nothing that the GEMM reads. */
static bool try_joining_gemm(table_writer *w, const gt_operation *o) {
    gt_member_task *last = w->tasks.count > 0 ? &w->tasks.at[w->tasks.count - 1] : NULL;
    int op = o->code & GT_OP_MASK;
    if (!last || last->head.kind != GT_MEMBER_GEMM || last->mapped_gemm.code != 0 ||
        o->code & GT_ACCUMULATES || (op != GT_OP_RELU && op != GT_OP_TANH && op != GT_OP_SIGMOID) ||
        !gt_is_run(o->out))
        return false;
    int32_t in = o->gradient >= 0                              ? o->gradient
                 : gt_is_run(o->operands[0]) && !o->parameters ? o->operands[0].base
                                                               : -1;
    if (in != last->gemm.out || o->lanes != last->gemm.units * last->gemm.positions)
        return false;
    last->mapped_gemm = (gt_mapped_gemm){last->gemm, o->code, o->result, o->out.base};
    return true;
}

static bool is_apart_or_equal(gt_index a, gt_index b, int32_t lanes) {
    if (a.table >= 0 || !gt_is_run(b) || (a.stride != 0 && a.stride != 1))
        return false;
    return a.base + a.stride * (lanes - 1) < b.base || b.base + lanes <= a.base ||
           (a.base == b.base && a.stride == 1);
}

/* Whether each thread of `reader` touches, of what `writer` writes, only its own. */
static bool keeps_to_lanes(const gt_operation *reader, const gt_operation *writer) {
    const gt_index touched[] = {reader->operands[0],
                                reader->operands[1],
                                reader->operands[2],
                                reader->out,
                                {reader->result, reader->result >= 0, -1},
                                {reader->gradient, reader->gradient >= 0, -1}};
    bool keeps = reader->lanes == writer->lanes;
    for (size_t i = 0; i < GT_LENGTH(touched); i++)
        keeps &= (reader->parameters >> i & 1) || is_apart_or_equal(touched[i], writer->out, reader->lanes);
    return keeps;
}

/* The ops of one formula mostly need no barrier between them. */
static bool can_go_on(const table_writer *w, const gt_operation *o) {
    for (int32_t i = w->tasks.count - 1; i >= 0; i--) {
        const gt_member_task *earlier = &w->tasks.at[i];
        if (earlier->head.kind != GT_MEMBER_OPERATION || earlier->head.invariant ||
            !keeps_to_lanes(o, &earlier->operation) || !keeps_to_lanes(&earlier->operation, o))
            return false;
        if (earlier->head.waits)
            return true;
    }
    return false;
}

static void add_operations(table_writer *w, const gt_task *task) {
    gt_operations list = gt_operations_of(w->records.arena, w->table->program, task);
    for (gt_operation *o = list.at; o < list.at + list.count; o++) {
        if (!task->invariant && task > w->table->program->tasks.at && task[-1].kind == GT_TASK_GEMM &&
            try_joining_gemm(w, o))
            continue;
        for (int which = 0; which < 3; which++)
            move_index(w, &o->operands[which], o->lanes);
        move_index(w, &o->out, o->lanes);
        bool goes_on = !task->invariant && can_go_on(w, o);
        add_task(w, (gt_member_task){.operation = *o}, GT_MEMBER_OPERATION, task->invariant, false);
        w->tasks.at[w->tasks.count - 1].head.waits = (char)!goes_on;
    }
}

static void add_whole_task(table_writer *w, const gt_task *task) {
    gt_member_task own = {0};
    int kind = -1;
    memcpy(&own, (const char *)task + offsetof(gt_task, load), sizeof *task - offsetof(gt_task, load));
    switch (task->kind) {
    case GT_TASK_LOAD: kind = GT_MEMBER_LOAD; break;
    case GT_TASK_LOSS: kind = GT_MEMBER_LOSS; break;
    case GT_TASK_GEMM:
        kind = GT_MEMBER_GEMM;
        own.mapped_gemm = (gt_mapped_gemm){task->gemm, .code = 0};
        break;
    case GT_TASK_GEMM_GRADIENT: kind = GT_MEMBER_GEMM_GRADIENT; break;
    case GT_TASK_STORE:
        kind = GT_MEMBER_STORE;
        move_index(w, &own.store.offsets, own.store.columns);
        break;
    case GT_TASK_SPMM:
    case GT_TASK_SDDMM:
        kind = task->kind == GT_TASK_SPMM ? GT_MEMBER_SPMM : GT_MEMBER_SDDMM;
        move_spmm(w, &own.spmm);
        break;
    case GT_TASK_MIN_MAX:
    case GT_TASK_MIN_MAX_ADJOINT:
        kind = task->kind == GT_TASK_MIN_MAX ? GT_MEMBER_MIN_MAX : GT_MEMBER_MIN_MAX_ADJOINT;
        move_min_max(w, &own.min_max, task->kind != GT_TASK_MIN_MAX);
        break;
    case GT_TASK_MAP:
    case GT_TASK_MAP_ADJOINT: add_operations(w, task); break;
    case GT_TASK_UPDATE: move_update(w, task->update); break;
    case GT_TASK_NORM:
    case GT_TASK_NODES: /* these are records */
    case GT_TASK_NODES_ADJOINT: break;
    case GT_TASK_PAIRWISE:
    case GT_TASK_PAIRWISE_GRADIENT:
    case GT_TASK_BATCHED_GEMM:
    case GT_TASK_GATHER:
    case GT_TASK_SCATTER:
    case GT_TASK_BATCH_SUM:
    case GT_TASK_ASSIGN:
    case GT_TASK_REFERENCE: w->has_failed = true; break;
    }
    if (kind >= 0)
        add_task(w, own, kind, task->invariant, is_first_writer(task));
}

static void add_any_task(table_writer *w, const gt_task *task) {
    bool is_records = gt_suits_records(&w->records, task);
    if (!is_records || task->invariant != w->records.invariant)
        end_records(w);
    if (is_records)
        gt_add_records(&w->records, task);
    else
        add_whole_task(w, task);
}

/* What adds over the rows comes after them, and starts with the dots of all tasks as one. */
static gt_status write_table(gt_arena *arena, void *context, gt_error *err) {
    table_writer w = {context, .records = {.arena = arena}};
    gt_member_table *table = w.table;
    const gt_program *p = w.records.program = table->program;
    const gt_task *end = p->tasks.at + p->tasks.count;
    for (gt_stage stage = GT_BEFORE_ROWS; stage <= GT_AFTER_ROWS; stage++) {
        for (const gt_task *task = p->tasks.at; stage == GT_AFTER_ROWS && task < end; task++)
            if (suits_dots(task))
                add_dots(&w, task);
        end_records(&w);
        bool rows_begun = false;
        for (const gt_task *task = p->tasks.at; task < end; task++) {
            rows_begun |= !task->invariant;
            if (gt_stage_of(task, rows_begun) != stage)
                continue;
            table->row_work += (double)gt_block_work(p, task, GT_MEMBER_VECTOR);
            if (!suits_dots(task))
                add_any_task(&w, task);
        }
    }
    end_records(&w);
    if (w.has_failed || w.records.overflows)
        return GT_OK;
    table->tasks = gt_append_words(arena, &w.words, w.tasks.at, (size_t)w.tasks.count * sizeof *w.tasks.at);
    table->word_count = w.words.count;
    table->words = gt_allocate((size_t)w.words.count, sizeof *table->words, err);
    if (!table->words)
        return GT_ENOMEM;
    memcpy(table->words, w.words.at, (size_t)w.words.count * sizeof *table->words);
    return GT_OK;
}

gt_status gt_member_table_new(const gt_program *p, gt_member_table *out, gt_error *err) {
    *out = (gt_member_table){p, .update = {.offsets = {.table = -1}, .mask = -1}};
    bool is_small = GT_MAX(p->activation_count, p->invariant_count) < GT_NO_OFFSET - GT_SPARE_VALUES;
    return is_small && p->dtype == GT_FLOAT32 ? gt_with_arena(write_table, out, err) : GT_OK;
}

static int32_t whole_vectors(int32_t floats) {
    return gt_pieces(floats, GT_MEMBER_VECTOR) * GT_MEMBER_VECTOR;
}

static int64_t floats_for(const gt_member_table *table, int32_t rows, int32_t tile_rows) {
    const gt_program *p = table->program;
    return (int64_t)whole_vectors(table->word_count) + whole_vectors(p->invariant_count + GT_SPARE_VALUES) +
           (int64_t)(p->activation_count + GT_SPARE_VALUES) * tile_rows +
           (rows > tile_rows ? table->update.count : 0);
}

/* The largest tile down to `least` rows that fits, or 0. */
static int32_t tile_within(const gt_member_table *table, int32_t rows, int32_t least, size_t bytes) {
    int32_t tile_rows = gt_power_of_two(GT_MAX(GT_MIN(rows, GT_MEMBER_ROWS), GT_MEMBER_VECTOR));
    for (least = GT_MIN(least, tile_rows); tile_rows >= least; tile_rows /= 2)
        if ((size_t)floats_for(table, rows, tile_rows) * sizeof(float) + BLOCK_OVERHEAD <= bytes)
            return tile_rows;
    return 0;
}

gt_member_layout gt_lay_out_member(const gt_member_table *table, int32_t rows, size_t bytes) {
    const gt_program *p = table->program;
    int32_t tile_rows = 0;
    for (size_t blocks = BLOCKS_TOGETHER; table->words && tile_rows == 0 && blocks > 0; blocks /= 2)
        tile_rows = tile_within(table, rows, blocks > 1 ? ROWS_A_BLOCK * (int32_t)blocks : GT_MEMBER_VECTOR,
                                bytes / blocks);
    if (tile_rows == 0)
        return (gt_member_layout){0};
    gt_member_layout layout = {table->tasks,
                               table->word_count,
                               p->activation_count,
                               p->invariant_count,
                               .parameters = whole_vectors(table->word_count),
                               .end = (int)floats_for(table, rows, tile_rows),
                               .value_bytes = tile_rows * (int)sizeof(float),
                               .vector_bits = __builtin_ctz((unsigned)tile_rows / GT_MEMBER_VECTOR),
                               .parameter_count = p->purpose == GT_TRAIN ? p->parameter_count : 0,
                               .given_count = p->parameter_count + p->literals.count,
                               .update = table->update};
    layout.activations = layout.parameters + whole_vectors(p->invariant_count + GT_SPARE_VALUES);
    layout.sums = layout.activations + (p->activation_count + GT_SPARE_VALUES) * tile_rows;
    return layout;
}
