/* Writes a bundle's record, and decides which of its values lie in shared memory. One that gets no slot
 * passes through its activation, so any bundle can be run. */
#include <stdlib.h>
#include <string.h>

#include "backend/gpu/stitch/stitch.h"

enum { MOST_CONSTANTS = 2048, TERMS_A_WAY = 4, WORDS_AN_OPERAND = 4, SOON = 8 /* tasks */ };

/* What is given slots. Each is tried if the one before needs too many. */
typedef enum { ALL_VALUES, OWN_VALUES, VALUES_READ_SOON } policy;

typedef struct {
    int32_t attempt; /* for which the rest holds */
    int32_t reads;   /* that are still to come from its slot */
    int32_t slot;    /* or -1 */
    bool is_stored;  /* in its activation too */
} placement;

/* The bundle's items of one task, numbered within that. */
typedef struct {
    const gt_stitched_task *task;
    int32_t first, count;
} stage;

struct gt_recorder {
    const gt_dataflow *flow;
    gt_arena *arena;
    const gt_program *program;
    gt_block_shape shape;
    policy policy;
    placement *placements; /* by value */
    int32_t attempt, slot_count;
    bool *is_taken, has_spilled;
    GT_LIST(stage) stages;
    gt_ints items, imports, constants, released;
    gt_ints head, tables, indexed; /* the record's two parts, and the operands that point into the second */
    gt_ints elements, words, offsets;
    gt_ints spare[GT_MOST_PORTS]; /* by port and item: the slot that only this item still reads, or -1 */
};

gt_recorder *gt_begin_records(const gt_dataflow *flow, gt_block_shape shape) {
    gt_arena *arena = flow->scheduler->arena;
    gt_recorder *r = GT_TAKE(arena, gt_recorder, 1);
    *r = (gt_recorder){flow,
                       arena,
                       flow->scheduler->program,
                       shape,
                       ALL_VALUES,
                       GT_TAKE(arena, placement, flow->values.count),
                       .is_taken = GT_TAKE(arena, bool, shape.most_slots)};
    return r;
}

void gt_end_records(gt_recorder *r) {
    void *lists[] = {r->placements,   r->is_taken,    r->stages.at, r->items.at,  r->imports.at,
                     r->constants.at, r->released.at, r->head.at,   r->tables.at, r->indexed.at,
                     r->elements.at,  r->words.at,    r->offsets.at};
    for (size_t i = 0; i < GT_LENGTH(lists); i++)
        gt_arena_drop(r->arena, lists[i]);
    for (int i = 0; i < GT_MOST_PORTS; i++)
        gt_arena_drop(r->arena, r->spare[i].at);
    gt_arena_drop(r->arena, r);
}

static bool outlives_stitch(const gt_recorder *r, int32_t value) {
    const gt_flowing_value *v = &r->flow->values.at[value];
    return v->item >= 0 && v->task + v->life >= r->flow->task_count;
}

static placement *placement_of(const gt_recorder *r, int32_t value) {
    placement *own = &r->placements[value];
    if (own->attempt != r->attempt)
        *own = (placement){r->attempt, 0, -1, outlives_stitch(r, value)};
    return own;
}

/* Readers go to the original, so a copy is made only for what comes after the stitch. */
static void find_stages(gt_recorder *r, const int32_t *items, int32_t count) {
    const gt_stitched_task *task = r->flow->tasks;
    r->stages.count = r->items.count = 0;
    for (const int32_t *item = items; item < items + count; item++) {
        while (*item >= task->first_item + task->items)
            task++;
        const int32_t own = *item - task->first_item;
        if (task->is_copy && !outlives_stitch(r, task->ports[task->port_count - 1].first_result + own))
            continue;
        if (r->stages.count == 0 || r->stages.at[r->stages.count - 1].task != task)
            GT_PUSH(r->arena, r->stages, (stage){task, r->items.count, 0});
        GT_PUSH(r->arena, r->items, own);
        r->stages.at[r->stages.count - 1].count++;
    }
}

/* Lasts until the next call. */
static const gt_ints *elements_of(gt_recorder *r, const stage *st, const gt_port *port) {
    r->elements.count = 0;
    for (const int32_t *item = r->items.at + st->first; item < r->items.at + st->first + st->count; item++)
        for (int32_t e = gt_first_element(r->program, st->task, port, *item),
                     end = gt_first_element(r->program, st->task, port, *item + 1);
             e < end; e++)
            GT_PUSH(r->arena, r->elements, e);
    return &r->elements;
}

static bool is_read_from_slot(const gt_recorder *r, const stage *st, const gt_port *port, int32_t value) {
    const gt_flowing_value *v = &r->flow->values.at[value];
    return port->kind != GT_PORT_READS_ALL_ROWS &&
           (v->item < 0 ? r->policy == ALL_VALUES
                        : r->policy != VALUES_READ_SOON || st->task - r->flow->tasks - v->task <= SOON);
}

static void count_reads(gt_recorder *r, const stage *st, const gt_port *port) {
    const gt_ints *elements = elements_of(r, st, port);
    for (const int32_t *e = elements->at; e < elements->at + elements->count; e++) {
        const int32_t value = port->values[*e];
        if (value < 0)
            continue;
        placement *own = placement_of(r, value);
        if (!is_read_from_slot(r, st, port, value)) {
            own->is_stored = true;
        } else if (own->reads++ == 0 && r->flow->values.at[value].item < 0) {
            own->slot = GT_FIRST_FREE + r->imports.count;
            GT_PUSH(r->arena, r->imports, r->flow->values.at[value].offset);
        }
    }
}

/* Neighbours, so that the operands need no table. Gives the first, or -1. */
static int32_t take_slots(gt_recorder *r, int32_t count) {
    for (int32_t end = 0, first = 0; end < r->shape.most_slots;) {
        first = r->is_taken[end++] ? end : first;
        if (end - first < count)
            continue;
        memset(r->is_taken + first, true, (size_t)count);
        r->slot_count = GT_MAX(r->slot_count, end);
        return first;
    }
    r->has_spilled = true;
    return -1;
}

static void append_words(gt_recorder *r, gt_ints *to, const void *words, int64_t count) {
    GT_RESERVE(r->arena, *to, count);
    if (count > 0)
        memcpy(to->at + to->count, words, (size_t)count * sizeof(int32_t));
    to->count += (int32_t)count;
}

static void set_operand(gt_recorder *r, int32_t at, const gt_ints *words) {
    gt_stitched_operand operand = {words->count > 0 ? words->at[0] : 0,
                                   words->count > 1 ? words->at[1] - words->at[0] : 0, -1, 0};
    const bool is_far =
        (int64_t)abs(operand.stride) * GT_MAX(r->flow->scheduler->run->rows, GT_WARP * 4) > INT32_MAX / 4;
    for (int32_t i = 1; operand.table < 0 && i < words->count; i++)
        if (words->at[i] - words->at[i - 1] != operand.stride || (words->at[i] ^ operand.base) < 0 ||
            is_far) {
            operand.table = r->tables.count;
            GT_PUSH(r->arena, r->indexed, at);
            append_words(r, &r->tables, words->at, words->count);
        }
    memcpy(r->head.at + at, &operand, sizeof operand);
}

/* Empties the words. */
static void add_operand(gt_recorder *r, gt_ints *words) {
    append_words(r, &r->head, &(gt_stitched_operand){0}, WORDS_AN_OPERAND);
    set_operand(r, r->head.count - WORDS_AN_OPERAND, words);
    words->count = 0;
}

static void write_reads(gt_recorder *r, const stage *st, const gt_port *port) {
    const gt_ints *elements = elements_of(r, st, port);
    for (const int32_t *e = elements->at; e < elements->at + elements->count; e++) {
        int32_t word = port->values ? port->values[*e] : ~GT_HOLDS_ZERO;
        if (word >= 0) {
            placement *own = placement_of(r, word);
            const bool is_in_slot = own->slot >= 0 && is_read_from_slot(r, st, port, word);
            word = is_in_slot ? ~own->slot : r->flow->values.at[word].offset;
            if (is_in_slot && --own->reads == 0)
                GT_PUSH(r->arena, r->released, own->slot);
        }
        GT_PUSH(r->arena, r->words, word);
    }
    add_operand(r, &r->words);
}

static void write_numbers(gt_recorder *r, const stage *st, const gt_port *port) {
    const gt_ints *elements = elements_of(r, st, port);
    const bool is_held = r->constants.count + elements->count <= MOST_CONSTANTS;
    for (const int32_t *e = elements->at; e < elements->at + elements->count; e++) {
        int32_t word = gt_element_offset(r->program, st->task, port, *e);
        if (port->kind == GT_PORT_PARAMETERS && word < 0) {
            word = ~port->absent;
        } else if (port->kind == GT_PORT_PARAMETERS && is_held) {
            if (r->constants.count == 0 || r->constants.at[r->constants.count - 1] != word)
                GT_PUSH(r->arena, r->constants, word);
            word = ~(GT_FIRST_FREE + r->constants.count - 1);
        }
        GT_PUSH(r->arena, r->words, word);
    }
    add_operand(r, &r->words);
}

/* Before any of the stage's reads has been counted off. It is empty unless each item has such a slot. */
static void find_spare_slots(gt_recorder *r, const stage *st, const gt_port *port, gt_ints *spare) {
    spare->count = 0;
    for (int32_t i = 0; gt_is_read(port) && port->width == 1 && i < st->count; i++) {
        const int32_t value = port->values[r->items.at[st->first + i]];
        const placement *own = value < 0 ? NULL : placement_of(r, value);
        if (!own || own->slot < 0 || own->reads != 1 || !is_read_from_slot(r, st, port, value)) {
            spare->count = 0;
            return;
        }
        GT_PUSH(r->arena, *spare, own->slot);
    }
}

/* A result may lie where its own item has read, before writing anything. */
static gt_ints *choose_spare_slots(gt_recorder *r, const stage *st, int32_t result) {
    for (int32_t i = result; i >= 0 && st->task->ports[result].width == 1 && st->task->item_work == 0; i--)
        if (r->spare[i].count > 0 && (i == result || !gt_is_result(&st->task->ports[i])))
            return &r->spare[i];
    return NULL;
}

static void write_results(gt_recorder *r, const stage *st, int32_t number, gt_ints *kept) {
    const gt_port *port = &st->task->ports[number];
    const gt_ints *elements = elements_of(r, st, port);
    int32_t needed = 0;
    for (int32_t i = 0; i < elements->count; i++)
        needed += placement_of(r, port->first_result + elements->at[i])->reads > 0;
    gt_ints *spare = needed > 0 ? choose_spare_slots(r, st, number) : NULL;
    for (int32_t i = 0, next = needed > 0 && !spare ? take_slots(r, needed) : -1; i < elements->count; i++) {
        const int32_t value = port->first_result + elements->at[i];
        placement *own = placement_of(r, value);
        own->slot = own->reads == 0 ? -1 : spare ? spare->at[i] : next < 0 ? -1 : next++;
        if (own->slot >= 0)
            GT_PUSH(r->arena, *kept, own->slot);
        const bool is_stored = own->is_stored || (own->reads > 0 && own->slot < 0);
        GT_PUSH(r->arena, r->words, own->slot);
        GT_PUSH(r->arena, r->offsets, is_stored ? r->flow->values.at[value].offset : -1);
    }
    if (spare)
        spare->count = 0;
    add_operand(r, &r->words);
    add_operand(r, &r->offsets);
}

/* Gives the logarithm of the threads that share a result. */
static int32_t write_start(gt_recorder *r, const stage *st) {
    const gt_block_shape shape = r->shape;
    int32_t longest = 0, bits = 0;
    GT_PUSH(r->arena, r->words, 0);
    for (int32_t i = 0; i < st->count; i++) {
        const int32_t item = r->items.at[st->first + i],
                      entries = gt_at(r->program, st->task->start, item + 1) -
                                gt_at(r->program, st->task->start, item),
                      end = r->words.at[i] + entries;
        GT_PUSH(r->arena, r->words, end);
        longest = GT_MAX(longest, entries);
    }
    add_operand(r, &r->words);
    while (2 << (shape.vector_bits + bits) <= GT_WARP && TERMS_A_WAY << bits <= longest &&
           (int64_t)st->count << (shape.vector_bits + bits + 1) <= shape.threads)
        bits++;
    return bits;
}

static void write_stage(gt_recorder *r, const stage *st) {
    const gt_stitched_task *task = st->task;
    const int32_t at = r->head.count, length = sizeof(gt_stitched_stage) / sizeof(int32_t);
    gt_stitched_stage header = task->stage;
    gt_ints kept = {0};
    append_words(r, &r->head, &header, length);
    header.count = st->count;
    header.way_bits = gt_index_is_none(task->start) ? 0 : write_start(r, st);
    for (int32_t i = 0; i < task->port_count; i++)
        find_spare_slots(r, st, &task->ports[i], &r->spare[i]);
    for (int32_t i = 0; i < task->port_count; i++) {
        const gt_port *port = &task->ports[i];
        if (port->kind == GT_PORT_PARAMETERS || port->kind == GT_PORT_NUMBERS)
            write_numbers(r, st, port);
        else if (port->kind != GT_PORT_SETS)
            write_reads(r, st, port);
        if (gt_is_result(port))
            write_results(r, st, i, &kept);
    }
    header.operand_count = (r->head.count - at - length) / WORDS_AN_OPERAND;
    memcpy(r->head.at + at, &header, sizeof header);
    while (r->released.count > 0)
        r->is_taken[r->released.at[--r->released.count]] = false;
    for (int32_t i = 0; i < kept.count; i++)
        r->is_taken[kept.at[i]] = true;
    gt_arena_drop(r->arena, kept.at);
}

/* Gives whether every value that wants a slot has got one. */
static bool try_policy(gt_recorder *r) {
    r->attempt++;
    r->has_spilled = false;
    r->imports.count = r->constants.count = r->head.count = r->tables.count = r->indexed.count =
        r->slot_count = 0;
    memset(r->is_taken, false, (size_t)r->shape.most_slots);
    for (const stage *st = r->stages.at; st < r->stages.at + r->stages.count; st++)
        for (const gt_port *port = st->task->ports; port < st->task->ports + st->task->port_count; port++)
            if (gt_is_read(port))
                count_reads(r, st, port);
    if (take_slots(r, GT_FIRST_FREE + r->imports.count) < 0)
        return false;
    gt_extend_with_zeros(r->arena, &r->head, sizeof(gt_bundle) / sizeof(int32_t));
    for (const stage *st = r->stages.at; st < r->stages.at + r->stages.count; st++)
        write_stage(r, st);
    return !r->has_spilled;
}

void gt_write_record(gt_recorder *r, const int32_t *items, int32_t count, gt_block_needs *needs) {
    find_stages(r, items, count);
    while (!try_policy(r) &&
           r->policy < VALUES_READ_SOON) /* the bundles that follow are much like this one */
        r->policy++;
    const gt_bundle bundle = {r->stages.count, r->imports.count, .constant_count = r->constants.count};
    memcpy(r->head.at, &bundle, sizeof bundle);
    set_operand(r, offsetof(gt_bundle, imports) / sizeof(int32_t), &r->imports);
    set_operand(r, offsetof(gt_bundle, constants) / sizeof(int32_t), &r->constants);
    for (int32_t i = 0; i < r->indexed.count; i++)
        r->head.at[r->indexed.at[i] + offsetof(gt_stitched_operand, table) / sizeof(int32_t)] +=
            r->head.count;
    append_words(r, &r->head, r->tables.at, r->tables.count);
    gt_extend_with_zeros(r->arena, &r->head, (r->head.count + 3) / 4 * 4);
    gt_list(r->flow->scheduler, r->head.at, r->head.count);
    *needs =
        (gt_block_needs){GT_MAX(needs->slots, r->slot_count), GT_MAX(needs->constants, r->constants.count),
                         GT_MAX(needs->words, r->head.count)};
}
