/* Lays out a tile's weighted sums as one stream of records; see gt_packed_sum. */
#include "base/sort.h"
#include "device/gpu/fusion.h"

_Static_assert(GT_LONGEST_SUM <= 2 * GT_WARP * GT_RECORD_TERMS, "the kernel knows depths of one and two");

typedef struct {
    gt_scheduler *scheduler;
    gt_ints weights, biases; /* places in U */
    GT_LIST(gt_record_places) places;
} stream;

typedef struct {
    int32_t row, part, width; /* the row is -1 for a job that only fills its warp */
} job;

bool gt_can_pack(const gt_scheduler *s, const gt_task *task) {
    const gt_sum *sum = &task->sum;
    return task->kind == GT_TASK_SUM && gt_describe_fusion(s, 0, 0, 0, 0).listed &&
           (sum->uniform_factors || gt_index_is_none(sum->factor));
}

static int32_t length_of(const gt_program *p, const gt_sum *sum, int32_t row) {
    return gt_at(p, sum->start, row + 1) - gt_at(p, sum->start, row);
}

static void push_record(stream *out, const gt_sum *sum, job j, int32_t depth, int32_t pass) {
    gt_arena *arena = out->scheduler->arena;
    const gt_program *p = out->scheduler->program;
    gt_record_places places = {.out = j.row < 0 ? 0 : gt_at(p, sum->out, j.row), .width = j.width};
    for (int32_t n = 0; n < GT_RECORD_TERMS; n++) {
        int32_t term = (j.part * depth + pass) * GT_RECORD_TERMS + n, source = -1, factor = -1;
        if (j.row >= 0 && term < length_of(p, sum, j.row)) {
            source = gt_at(p, sum->source, gt_at(p, sum->start, j.row) + term);
            factor = gt_at(p, sum->factor, gt_at(p, sum->start, j.row) + term);
        }
        places.sources[n / 2] |= (int)((uint32_t)(source < 0 ? p->slot_count : source) << n % 2 * 16);
        GT_PUSH(arena, out->weights, factor < 0 ? GT_PACK_ONE : factor);
    }
    int32_t bias = j.row < 0 ? -1 : gt_at(p, sum->bias, j.row);
    GT_PUSH(arena, out->biases, bias < 0 ? GT_PACK_ZERO : bias);
    GT_PUSH(arena, out->places, places);
}

/* With the widest results first, each one's jobs are aligned within a warp. */
static gt_packed_sum pack_sum(stream *out, const gt_sum *sum) {
    gt_arena *arena = out->scheduler->arena;
    const gt_program *p = out->scheduler->program;
    gt_packed_sum packed = {.depth = 1, .guarded = sum->guarded, .accumulate = sum->accumulate};
    for (int32_t row = 0; row < sum->count; row++)
        packed.depth = GT_MAX(packed.depth, gt_pieces(length_of(p, sum, row), GT_WARP * GT_RECORD_TERMS));
    int32_t *narrowness = GT_TAKE(arena, int32_t, sum->count);
    for (int32_t row = 0; row < sum->count; row++)
        narrowness[row] =
            GT_WARP - gt_power_of_two(gt_pieces(length_of(p, sum, row), packed.depth * GT_RECORD_TERMS));
    const int32_t *order = gt_order_by(arena, narrowness, sum->count);
    GT_LIST(job) jobs = {0};
    for (int32_t i = 0; i < sum->count; i++)
        for (job j = {order[i], 0, GT_WARP - narrowness[order[i]]}; j.part < j.width; j.part++)
            GT_PUSH(arena, jobs, j);
    while (jobs.count % GT_WARP != 0)
        GT_PUSH(arena, jobs, (job){.row = -1});
    for (int32_t first = 0; first < jobs.count; first += GT_FUSED_THREADS)
        for (int32_t pass = 0; pass < packed.depth; pass++)
            for (int32_t i = first; i < GT_MIN(first + GT_FUSED_THREADS, jobs.count); i++)
                push_record(out, sum, jobs.at[i], packed.depth, pass);
    packed.jobs = jobs.count;
    packed.widest = GT_WARP - narrowness[order[0]];
    gt_arena_drop(arena, jobs.at);
    return packed;
}

gt_packed_sum *gt_pack_sums(gt_scheduler *s, const gt_fusion *fusion, gt_fused *fused) {
    gt_packed_sum *packed = GT_TAKE(s->arena, gt_packed_sum, fusion->task_count);
    stream out = {.scheduler = s};
    int *next_jobs = &fused->first_jobs;
    for (int32_t i = 0; i < fusion->task_count; i++)
        if (gt_can_pack(s, fusion->tasks[i])) {
            packed[i] = pack_sum(&out, &fusion->tasks[i]->sum);
            *next_jobs = packed[i].jobs;
            next_jobs = &packed[i].next_jobs;
        }
    fused->records = out.places.count;
    if (fused->records == 0)
        return NULL;
    for (int32_t i = 0; i < out.biases.count; i++)
        GT_PUSH(s->arena, out.weights, out.biases.at[i]);
    fused->record_values = gt_launch_pack(s, &out.weights);
    fused->record_places =
        gt_list(s, out.places.at, fused->records * (int64_t)(sizeof(gt_record_places) / sizeof(int)));
    return packed;
}
