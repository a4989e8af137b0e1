#include "compile/layout/dynamic_tables.h"

#include "base/random.h"
#include "base/threads.h"

static int32_t cell_of(const gt_gemm *gemm, gt_edge edge) {
    return gemm->weights + edge.source * gemm->source_stride + edge.unit;
}

/* The most partial sums that a sparse sum may need, whose rows have up to `longest` entries. */
static int32_t most_pieces(const gt_dynamic_layer *layer, int32_t longest) {
    return GT_MIN(longest, layer->count) <= GT_LONGEST_SUM
               ? 0
               : layer->count / GT_PIECE_OF_SUM + layer->count / GT_LONGEST_SUM;
}

/* Its first row reads what the sum's does, and the sum's first row then reads all of its results. */
static gt_task take_pieces(const gt_writer *w, gt_spmm *sum, int32_t length, int32_t count) {
    gt_spmm pieces = {count,
                      gt_consecutive(gt_reserve_values(w, false, count)),
                      .source = sum->source,
                      .factor = sum->factor,
                      .bias = GT_NO_INDEX,
                      .invariant_factors = true,
                      .guarded = sum->guarded};
    int32_t *words = gt_arena_filled(w->arena, (size_t)length + (size_t)count, length);
    words[0] = 0;
    pieces.start = (gt_index){.table = gt_write_table(w, words, count + 1)};
    for (int32_t e = 0; e < length + count; e++)
        words[e] = e < length ? gt_at(w->program, sum->source, e) : pieces.out.base + e - length;
    sum->source = (gt_index){.table = gt_write_table(w, words, length + count)};
    for (int32_t r = 1; r <= sum->count; r++)
        w->program->tables.at[sum->start.table + r] += count;
    gt_arena_drop(w->arena, words);
    return (gt_task){GT_TASK_SPMM, .spmm = pieces};
}

void gt_add_partial_sums(const gt_writer *w, const gt_dynamic *d) {
    gt_program *p = w->program;
    for (int32_t i = 0; i < p->tasks.count; i++) {
        gt_task *task = &p->tasks.at[i];
        if (!task->dynamic_layer || task->kind != GT_TASK_SPMM)
            continue;
        const int32_t length = gt_at(p, task->spmm.start, 1),
                      count = most_pieces(&d->layers[task->dynamic_layer - 1], length);
        if (count == 0)
            continue;
        const gt_task pieces = take_pieces(w, &task->spmm, length, count);
        gt_write_task(w, pieces);
        memmove(p->tasks.at + i + 1, p->tasks.at + i, (size_t)(p->tasks.count - 1 - i) * sizeof pieces);
        p->tasks.at[i++] = pieces;
    }
}

/* Gives whether the layer has one task forwards, and one for its weights' gradients. */
static bool find_tasks(const gt_program *p, int number, gt_dynamic_tasks *found) {
    *found = (gt_dynamic_tasks){GT_NONE, GT_NONE, GT_NONE, .pieces = {GT_NONE, GT_NONE}};
    for (int32_t i = 0; i < p->tasks.count; i++) {
        const gt_task *task = &p->tasks.at[i],
                      *forward = found->forward == GT_NONE ? NULL : &p->tasks.at[found->forward];
        if (forward && forward->kind == GT_TASK_GEMM && task->kind == GT_TASK_GEMM_GRADIENT &&
            task->gemm.weights == forward->gemm.weights + p->invariant_gradients)
            found->gradient = i;
        if (task->dynamic_layer != number)
            continue;
        if (forward && task->kind != GT_TASK_SDDMM && found->gradient == GT_NONE)
            return false;
        *(!forward                      ? &found->forward
          : task->kind == GT_TASK_SDDMM ? &found->gradient
                                        : &found->transposed) = i;
    }
    return found->gradient != GT_NONE;
}

/* A matrix must also be where its weights are kept, and no copy. */
static bool trains_all(const gt_program *p, const gt_dynamic_layer *layer, const gt_task *forward) {
    for (const gt_link *link = layer->links; link < layer->links + layer->count; link++)
        if (!((uint32_t)p->trained_slots.at[link->slot / 32] >> link->slot % 32 & 1) ||
            (forward->kind == GT_TASK_GEMM &&
             (!p->layout || p->layout->offsets[link->slot] != cell_of(&forward->gemm, link->edge))))
            return false;
    return true;
}

static int32_t *list_offsets(const gt_writer *w, gt_index index, int32_t count) {
    int32_t *offsets = GT_TAKE(w->arena, int32_t, count);
    for (int32_t i = 0; i < count; i++)
        offsets[i] = gt_at(w->program, index, i);
    gt_arena_move(w->arena, &w->program->arena, offsets);
    return offsets;
}

static gt_index reserve_table(const gt_writer *w, int32_t count) {
    gt_ints *tables = &w->program->tables;
    GT_RESERVE(w->arena, *tables, count);
    tables->count += count;
    return (gt_index){.table = tables->count - count};
}

/* The rows of the biases come after those of the edges. */
static gt_index reserve_before(const gt_writer *w, int32_t edges, int32_t first, int32_t biases) {
    gt_index index = reserve_table(w, edges + biases);
    int32_t *tables = w->program->tables.at;
    memcpy(tables + index.table + edges, tables + first, (size_t)biases * sizeof *tables);
    return index;
}

static void reserve_tables(const gt_writer *w, const gt_dynamic_layer *layer, gt_dynamic_tasks *found) {
    gt_task *tasks = w->program->tasks.at;
    const int32_t sums[] = {found->forward, found->transposed};
    for (size_t i = 0; i < GT_LENGTH(sums) && sums[i] != GT_NONE; i++) {
        const int32_t entries = layer->count + most_pieces(layer, i == 0 ? layer->inputs : layer->units);
        found->pieces[i] = entries > layer->count ? sums[i] - 1 : GT_NONE;
        tasks[sums[i]].spmm.source = reserve_table(w, entries);
        tasks[sums[i]].spmm.factor = reserve_table(w, entries);
    }
    gt_spmm *sddmm = &tasks[found->gradient].spmm;
    const int32_t biases = sddmm->count - 1, first_bias = gt_at(w->program, sddmm->start, 1);
    sddmm->out = reserve_before(w, layer->count, sddmm->out.table + 1, biases);
    sddmm->source = reserve_before(w, layer->count, sddmm->source.table + first_bias, biases);
    sddmm->factor = reserve_before(w, layer->count, sddmm->factor.table + first_bias, biases);
    sddmm->start = gt_consecutive(0);
    sddmm->count = layer->count + biases;
    w->program->words_before_update = w->program->tables.count;
}

void gt_reserve_dynamic_tables(const gt_writer *w, const gt_dynamic *d) {
    gt_program *p = w->program;
    gt_dynamic_tasks *all = GT_TAKE(w->arena, gt_dynamic_tasks, d->count);
    for (int32_t i = 0; i < d->count; i++)
        if (!find_tasks(p, i + 1, &all[i]) || !trains_all(p, &d->layers[i], &p->tasks.at[all[i].forward]))
            return;
    for (int32_t i = 0; i < d->count; i++) {
        const gt_task *task = &p->tasks.at[all[i].gradient];
        bool is_matrix = task->kind == GT_TASK_GEMM_GRADIENT;
        all[i].count = d->layers[i].count;
        all[i].inputs = d->layers[i].inputs;
        all[i].units = d->layers[i].units;
        all[i].sources = list_offsets(w, is_matrix ? gt_consecutive(task->gemm.in) : task->spmm.factor,
                                      d->layers[i].inputs);
        all[i].gradients = list_offsets(w, is_matrix ? gt_consecutive(task->gemm.out) : task->spmm.source,
                                        d->layers[i].units);
        if (!is_matrix)
            reserve_tables(w, &d->layers[i], &all[i]);
    }
    gt_arena_move(w->arena, &p->arena, all);
    p->dynamic.at = all;
    p->dynamic.count = d->count;
    p->planned_slots = GT_TAKE(w->arena, uint32_t, p->trained_slots.count);
    memcpy(p->planned_slots, p->trained_slots.at, (size_t)p->trained_slots.count * sizeof(uint32_t));
    gt_arena_move(w->arena, &p->arena, p->planned_slots);
    gt_place_edges(p, d);
}

/* The edges in the order of a sum's rows. Edge e reads offsets[ends[e * stride]]. */
typedef struct {
    const int32_t *offsets, *ends, *slots;
    size_t stride;
} edge_list;

static void write_entries(const gt_program *p, const gt_spmm *spmm, int32_t at, const edge_list *list,
                          int32_t first, int32_t end) {
    const edge_list l = *list;
    const gt_parameter_layout *layout = p->layout;
    int32_t *sources = p->tables.at + spmm->source.table + at,
            *factors = p->tables.at + spmm->factor.table + at;
    for (size_t e = (size_t)first; e < (size_t)end; e++) {
        *sources++ = l.offsets[l.ends[e * l.stride]];
        *factors++ = gt_parameter_offset(layout, l.slots[e * l.stride]);
    }
}

/* The task's table of starts comes with those of the list. A long row is added in pieces by the task before,
 * whose entries follow the sum's own. Without any, that task has one empty row. */
static void write_sum(const gt_program *p, gt_task *task, const edge_list *list, bool has_pieces) {
    const gt_spmm *sum = &task->spmm;
    int32_t *tables = p->tables.at, *starts = tables + sum->start.table, entries = 0;
    if (!has_pieces) {
        write_entries(p, sum, 0, list, 0, starts[sum->count]);
        return;
    }
    for (int32_t r = 0; r < sum->count; r++) {
        const int32_t length = starts[r + 1] - starts[r];
        entries += length > GT_LONGEST_SUM ? (length - 1) / GT_PIECE_OF_SUM + 1 : length;
    }
    gt_spmm *pieces = &task[-1].spmm;
    int32_t *piece_starts = tables + pieces->start.table, count = 0;
    pieces->source = (gt_index){.table = sum->source.table + entries};
    pieces->factor = (gt_index){.table = sum->factor.table + entries};
    piece_starts[1] = 0;
    for (int32_t r = 0, first = 0, next = 0; r < sum->count; starts[++r] = next) {
        const int32_t end = starts[r + 1];
        if (end - first <= GT_LONGEST_SUM) {
            write_entries(p, sum, next, list, first, end);
            next += end - first;
            first = end;
        }
        for (int32_t length; first < end; first += length, next++, count++) {
            length = GT_MIN(end - first, GT_PIECE_OF_SUM);
            write_entries(p, pieces, piece_starts[count], list, first, first + length);
            piece_starts[count + 1] = piece_starts[count] + length;
            tables[sum->source.table + next] = pieces->out.base + count;
            tables[sum->factor.table + next] = GT_NONE;
        }
    }
    pieces->count = GT_MAX(count, 1);
}

static void write_forward(const gt_program *p, const gt_dynamic_layer *layer, const gt_dynamic_tasks *found) {
    gt_task *task = &p->tasks.at[found->forward];
    memcpy(p->tables.at + task->spmm.start.table, layer->starts,
           (size_t)(layer->units + 1) * sizeof(int32_t));
    write_sum(p, task, &(edge_list){found->sources, layer->sources, layer->slots, 1},
              found->pieces[0] != GT_NONE);
}

static void write_transposed(const gt_program *p, const gt_dynamic_layer *layer,
                             const gt_dynamic_tasks *found) {
    gt_task *task = &p->tasks.at[found->transposed];
    int32_t *starts = p->tables.at + task->spmm.start.table, row = 0;
    for (int32_t e = 0, count = layer->count; e < count; e++)
        while (row <= layer->links[e].edge.source)
            starts[row++] = e;
    while (row <= layer->inputs)
        starts[row++] = layer->count;
    const int32_t *links = (const int32_t *)layer->links;
    const edge_list list = {found->gradients, links + offsetof(gt_link, edge.unit) / sizeof *links,
                            links + offsetof(gt_link, slot) / sizeof *links, sizeof(gt_link) / sizeof *links};
    write_sum(p, task, &list, found->pieces[1] != GT_NONE);
}

/* By unit, which is how a GPU groups them. */
static void write_gradient(const gt_program *p, const gt_dynamic_layer *layer,
                           const gt_dynamic_tasks *found) {
    const gt_spmm *sddmm = &p->tasks.at[found->gradient].spmm;
    int32_t *outs = p->tables.at + sddmm->out.table, *sources = p->tables.at + sddmm->source.table,
            *factors = p->tables.at + sddmm->factor.table;
    for (int32_t unit = 0, e = 0, distance = p->invariant_gradients; unit < layer->units; unit++)
        for (const int32_t end = layer->starts[unit + 1], gradient = found->gradients[unit]; e < end; e++) {
            outs[e] = gt_parameter_offset(p->layout, layer->slots[e]) + distance;
            sources[e] = gradient;
            factors[e] = found->sources[layer->sources[e]];
        }
}

typedef struct {
    gt_program *program;
    const gt_dynamic *dynamic;
} placing;

static void place_layers(void *context, int64_t first, int64_t end) {
    const placing *job = context;
    gt_program *p = job->program;
    for (int64_t i = first; i < end; i++) {
        const gt_dynamic_layer *layer = &job->dynamic->layers[i];
        const gt_dynamic_tasks *found = &p->dynamic.at[i];
        const gt_task forward = p->tasks.at[found->forward];
        if (forward.kind == GT_TASK_GEMM) {
            for (const gt_link *link = layer->links; link < layer->links + layer->count; link++)
                p->layout->offsets[link->slot] = cell_of(&forward.gemm, link->edge);
            continue;
        }
        write_forward(p, layer, found);
        write_gradient(p, layer, found);
        if (found->transposed != GT_NONE)
            write_transposed(p, layer, found);
    }
}

void gt_place_edges(gt_program *p, const gt_dynamic *d) {
    gt_parallel_for(d->count, gt_work_of_edges(d), place_layers, &(placing){p, d});
}

void gt_train_only(gt_program *p, const uint32_t *slots) {
    uint32_t *mask = (uint32_t *)p->tables.at + gt_update_mask(p);
    memset(mask, 0xff, (size_t)gt_words_of_set(p->parameter_count) * sizeof *mask);
    for (int32_t word = 0; word < p->trained_slots.count; word++) {
        uint32_t bits = slots[word] & p->planned_slots[word];
        p->trained_slots.at[word] = (int32_t)bits;
        if (!p->layout && bits)
            mask[word] = ~bits;
        for (; p->layout && bits; bits &= bits - 1) {
            uint32_t offset = (uint32_t)p->layout->offsets[32 * word + __builtin_ctz(bits)];
            mask[offset / 32] &= ~(1U << offset % 32);
        }
    }
    p->trained_hash = gt_hash_bytes(0, p->trained_slots.at, (size_t)p->trained_slots.count * sizeof(int32_t));
}

bool gt_has_dynamic_sums(const gt_program *p) {
    for (int32_t i = 0; i < p->dynamic.count; i++)
        if (p->tasks.at[p->dynamic.at[i].forward].kind == GT_TASK_SPMM)
            return true;
    return false;
}
