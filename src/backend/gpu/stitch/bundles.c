/* Shares a stitch out among blocks, as bundles of components and chunks of rows. Work is counted in the
 * elements that items read and write. */
#include "backend/gpu/forms/storage.h"
#include "backend/gpu/stitch/stitch.h"
#include "base/sort.h"

enum {
    LAUNCH_WORK = 12 << 10, /* that a block does in the time of a launch */
    TASKS_A_LAUNCH = 4,     /* a stitch may lose that much time for so many of its tasks */
    LEAST_BLOCK_WORK = 2048,
    MOST_WORK_A_TASK = 8 << 10, /* of a block, so that several fit on a processor */
    LONG_TASK = 1 << 18,        /* values, from which memory bounds a task rather than latency */
    FEWEST_PASSES = 7,
    FEW_BLOCKS = 2,  /* on a processor at once, */
    MANY_BLOCKS = 4, /* and where there are more than that */
    FEWEST_THREADS = 4 * GT_WARP,
    MOST_HELD_WORDS = 4096,
    CONSTANT_BYTES = 9 << 10 /* at most, with what the driver keeps for a block */
};

int32_t gt_vector_for(int32_t rows, int32_t most_items) {
    return rows % 8 == 0 && (int64_t)most_items * rows >= LONG_TASK ? 4 : rows % 2 == 0 ? 2 : 1;
}

/* A long task must read whole sectors, and a cluster must have all the rows of a batch sum. */
static int32_t fewest_rows(const gt_dataflow *flow) {
    const gt_scheduler *s = flow->scheduler;
    const int32_t rows = s->run->rows, least = (int64_t)flow->most_items * rows >= LONG_TASK ? 8 : 4;
    return gt_power_of_two(GT_MAX(GT_MIN(least, rows),
                                  flow->has_batch_sum ? gt_pieces(rows, GT_MAX(s->limits->cluster, 1)) : 1));
}

static int64_t fair_share(const gt_dataflow *flow) {
    return flow->work * flow->scheduler->run->rows / flow->scheduler->limits->processors;
}

/* The most that a record has before its tables. */
static int32_t count_stage_words(const gt_dataflow *flow) {
    size_t bytes = sizeof(gt_bundle);
    for (const gt_stitched_task *task = flow->tasks; task < flow->tasks + flow->task_count; task++) {
        bytes += sizeof(gt_stitched_stage) + sizeof(gt_stitched_operand);
        for (const gt_port *port = task->ports; port < task->ports + task->port_count; port++)
            bytes += (gt_is_result(port) ? 3 : 1) * sizeof(gt_stitched_operand);
    }
    return (int32_t)(bytes / sizeof(int32_t));
}

bool gt_is_balanced(const gt_dataflow *flow, int32_t vector) {
    const int64_t allowed =
        (int64_t)LAUNCH_WORK * (1 + flow->task_count / TASKS_A_LAUNCH) + 3 * fair_share(flow);
    return count_stage_words(flow) <= MOST_HELD_WORDS && fewest_rows(flow) <= GT_WARP * vector &&
           flow->largest_work * fewest_rows(flow) <= allowed;
}

/* A long map's own kernel moves values faster, so a stitch must save several passes over them. */
bool gt_is_worth_stitching(const gt_dataflow *flow) {
    const gt_scheduler *s = flow->scheduler;
    int64_t longest = 0, all = 0;
    for (const gt_stitched_task *task = flow->tasks; task < flow->tasks + flow->task_count; task++)
        for (const gt_port *port = task->ports; !task->is_copy && port < task->ports + task->port_count;
             port++) {
            const int64_t elements =
                gt_is_read(port) || gt_is_result(port) ? gt_count_elements(s->program, task, port) : 0;
            longest = GT_MAX(longest, elements);
            all += elements;
        }
    return !gt_has_long_rows(s) || longest * s->run->rows < 2 * (int64_t)LONG_TASK ||
           all >= FEWEST_PASSES * longest;
}

/* A line of the cache if the components are small enough, and more if there are too few to fill a block. */
static int32_t choose_rows(const gt_dataflow *flow, int32_t vector, int64_t block_work) {
    const int32_t rows = flow->scheduler->run->rows, least = fewest_rows(flow);
    int32_t chunk = GT_MAX(GT_MIN(gt_power_of_two(rows), GT_WARP), least);
    while (chunk > least && (flow->largest_work * chunk > block_work || (-rows & (chunk - 1)) > rows / 4))
        chunk /= 2;
    while (chunk < GT_MIN(rows, GT_WARP * vector) && 2 * flow->work * chunk <= block_work)
        chunk *= 2;
    return chunk;
}

/* Gives each item's bundle. Neighbouring components share one if they start in the same task, since a block
 * takes its stages one after another. */
static int32_t *find_bundles(const gt_dataflow *flow, int64_t room, int32_t *count) {
    int32_t *bundles = GT_TAKE(flow->scheduler->arena, int32_t, flow->parents.count);
    int64_t filled = 0;
    *count = 1;
    for (int32_t item = 0, task = 0, first_task = 0; item < flow->parents.count; item++) {
        const int32_t root = gt_component_of(flow, item);
        task += item == flow->tasks[task].first_item + flow->tasks[task].items;
        if (item > 0 && root == item && (task != first_task || filled + flow->works.at[root] > room)) {
            ++*count;
            filled = 0;
            first_task = task;
        }
        filled += root == item ? flow->works.at[root] : 0;
        bundles[item] = root == item ? *count - 1 : bundles[root];
    }
    return bundles;
}

/* Gives where the records start. */
static int32_t write_records(const gt_dataflow *flow, const int32_t *bundles, gt_block_shape shape,
                             gt_block_needs *needs) {
    gt_scheduler *s = flow->scheduler;
    const int32_t count = flow->parents.count;
    int32_t *items = gt_order_by(s->arena, bundles, count);
    gt_recorder *recorder = gt_begin_records(flow, shape);
    gt_ints starts = {0};
    for (int32_t first = 0, end = 0; first < count; first = end) {
        while (end < count && bundles[items[end]] == bundles[items[first]])
            end++;
        GT_PUSH(s->arena, starts, gt_list(s, NULL, 0));
        gt_write_record(recorder, items + first, end - first, needs);
    }
    GT_PUSH(s->arena, starts, gt_list(s, NULL, 0));
    const int32_t listed = gt_list(s, starts.at, starts.count);
    gt_end_records(recorder);
    gt_arena_drop(s->arena, items);
    gt_arena_drop(s->arena, starts.at);
    return listed;
}

static gt_block_shape choose_shape(const gt_dataflow *flow, int32_t rows, int32_t vector, int32_t bundles) {
    const gt_scheduler *s = flow->scheduler;
    const int32_t vectors = rows / vector;
    const bool are_many =
        (int64_t)bundles * gt_pieces(s->run->rows, rows) > (int64_t)FEW_BLOCKS * s->limits->processors;
    const int64_t threads = GT_MIN((int64_t)flow->most_items * vectors / bundles,
                                   GT_STITCH_THREADS / (are_many ? MANY_BLOCKS : FEW_BLOCKS));
    const int32_t wanted = are_many ? gt_shared_room(s) / MANY_BLOCKS - CONSTANT_BYTES
                                    : gt_shared_room(s) / FEW_BLOCKS,
                  bytes = GT_MIN(wanted, gt_shared_room(s) - CONSTANT_BYTES -
                                             MOST_HELD_WORDS * (int32_t)sizeof(int32_t));
    return (gt_block_shape){__builtin_ctz((unsigned)vectors),
                            gt_power_of_two(GT_MAX(threads, FEWEST_THREADS)),
                            GT_MAX(bytes / rows / (int32_t)sizeof(float), GT_FIRST_FREE)};
}

gt_planned_stitch gt_share_out(const gt_dataflow *flow, int32_t vector) {
    gt_scheduler *s = flow->scheduler;
    const int64_t block_work =
        GT_MIN(GT_MAX(fair_share(flow), LEAST_BLOCK_WORK), (int64_t)MOST_WORK_A_TASK * flow->task_count);
    const int32_t rows = choose_rows(flow, vector, block_work), chunks = gt_pieces(s->run->rows, rows);
    int32_t bundle_count, *bundles = find_bundles(flow, block_work / rows, &bundle_count);
    const gt_block_shape shape = choose_shape(flow, rows, vector, bundle_count);
    gt_block_needs needs = {0};
    gt_stitch argument = {.starts = write_records(flow, bundles, shape, &needs)};
    argument.held_words =
        needs.words <= MOST_HELD_WORDS ? needs.words : GT_MAX(count_stage_words(flow), MOST_HELD_WORDS / 4);
    argument.constant_count = gt_pieces(GT_FIRST_FREE + needs.constants, 4) * 4;
    gt_arena_drop(s->arena, bundles);
    return (gt_planned_stitch){
        flow->task_count,
        argument,
        .blocks = bundle_count * chunks,
        .threads = shape.threads,
        .cluster = flow->has_batch_sum ? chunks : 0,
        .shared_bytes =
            (argument.held_words + argument.constant_count + needs.slots * rows) * (int32_t)sizeof(float),
        .spread = {.rows = s->run->rows, .row_bits = __builtin_ctz((unsigned)rows), .row_blocks = chunks}};
}
