/* Cuts float32 GEMMs into the jobs of kernels/cuda/gemm/pipelined_gemm.cu. */
#include "backend/gpu/forms/listed_gemms.h"

enum {
    LARGEST_SIDE = 2 * GT_WARP_TILE,
    /* In cycles: */
    BLOCK_COST = 700,
    CLUSTER_COST = 1200,
    TERMS_A_CYCLE = 100,
    FLOATS_A_CYCLE = 24,
    JOBS_A_PROCESSOR = 2,
    SHORTEST_JOB = 4 /* stages */
};

typedef GT_LIST(gt_gemm_job) gemm_jobs;

typedef struct {
    int32_t height, width, block_bits;
} tiling;

static int32_t shared_bytes(tiling t, int64_t stages) {
    const int64_t sums = (int64_t)GT_BLOCK / GT_WARP * GT_WARP_TILE * (GT_WARP_TILE + 4);
    return (int32_t)((t.block_bits > 0 ? t.height * t.width : 0) +
                     GT_MAX(GT_MIN(stages, GT_GEMM_STAGES) * GT_STAGE_FLOATS(t.height, t.width), sums)) *
           (int32_t)sizeof(float);
}

bool gt_suits_pipelined_gemm(const gt_scheduler *s, const gt_task *task) {
    return s->tunes && s->schedule->kind == GT_STEPS_SCHEDULE &&
           (task->kind == GT_TASK_GEMM || task->kind == GT_TASK_GEMM_GRADIENT) && task->gemm.in >= 0 &&
           !gt_reads_data(s, task) && !gt_suits_convolution_kernel(s, task) &&
           gt_matmul_of(s, task).tile > 0 &&
           (task->kind == GT_TASK_GEMM_GRADIENT || gt_matmul_of(s, task).parts <= s->limits->cluster) &&
           shared_bytes((tiling){GT_WARP_TILE, GT_WARP_TILE, 1}, GT_GEMM_STAGES) <= gt_shared_room(s);
}

static double cost_of(const gt_scheduler *s, const gt_task *const *tasks, int32_t count, tiling t) {
    double longest = 0, total = 0, blocks = 0;
    for (int32_t i = 0; i < count; i++) {
        const gt_matmul mm = gt_matmul_of(s, tasks[i]);
        const double own = (double)gt_pieces(mm.m, t.height) * gt_pieces(mm.n, t.width) * (1 << t.block_bits),
                     cycles = BLOCK_COST + gt_pieces(mm.depth, 1 << t.block_bits) *
                                               ((double)t.height * t.width / TERMS_A_CYCLE +
                                                (double)t.width / FLOATS_A_CYCLE);
        longest = GT_MAX(longest, cycles);
        total += own * cycles;
        blocks += own;
    }
    const int32_t rounds = gt_pieces((int64_t)blocks, s->limits->processors);
    return longest + (rounds - 1) * total / blocks + (t.block_bits > 0 ? CLUSTER_COST : 0);
}

static tiling choose_tiling(const gt_scheduler *s, const gt_task *const *tasks, int32_t count) {
    tiling best = {GT_WARP_TILE, GT_WARP_TILE, 0};
    for (tiling t = best; 1 << t.block_bits <= GT_MAX(s->limits->cluster, 1); t.block_bits++)
        for (t.height = GT_WARP_TILE; t.height <= LARGEST_SIDE; t.height *= 2)
            for (t.width = GT_WARP_TILE; t.width <= LARGEST_SIDE; t.width *= 2)
                if (shared_bytes(t, GT_GEMM_STAGES) <= gt_shared_room(s) &&
                    cost_of(s, tasks, count, t) < cost_of(s, tasks, count, best))
                    best = t;
    return best;
}

static void add_tiles(gt_scheduler *s, gemm_jobs *jobs, gt_gemm_job job) {
    for (job.top = 0; job.top < job.matmul.m; job.top += job.height)
        for (job.left = 0; job.left < job.matmul.n; job.left += job.width)
            GT_PUSH(s->arena, *jobs, job);
}

static gt_launch *launch_jobs(gt_scheduler *s, const char *name, gemm_jobs jobs, int32_t block_bits,
                              int32_t bytes) {
    const gt_job_list list = {GT_LIST_RECORDS(s, jobs), s->schedule->launches.count > s->first_row_launch};
    const int32_t module = GT_MODULE(s, "shared/gemm_tiles.h", "portable/update.cu", "portable/matmul.cu",
                                     "cuda/copies.cu", "cuda/clusters.cu", "cuda/gemm/pipelined_gemm.cu");
    gt_launch *launch = gt_add_launch(s, name, jobs.count << block_bits, &list, sizeof list);
    launch->module = module;
    launch->shared_bytes = bytes;
    launch->cluster = 1 << block_bits;
    launch->spread.way_bits = block_bits;
    gt_arena_drop(s->arena, jobs.at);
    return launch;
}

void gt_launch_pipelined_gemms(gt_scheduler *s, const gt_task *const *tasks, int32_t count) {
    const tiling t = choose_tiling(s, tasks, count);
    gemm_jobs jobs = {0};
    int32_t deepest = 0;
    for (int32_t i = 0; i < count; i++) {
        const gt_matmul mm = gt_matmul_of(s, tasks[i]);
        add_tiles(s, &jobs, (gt_gemm_job){mm, 0, 0, t.height, t.width, 0, 2, 0, mm.depth, -1});
        deepest = GT_MAX(deepest, mm.depth);
    }
    const int32_t stages =
        gt_pieces(gt_pieces(deepest, 1 << t.block_bits), GT_STAGE_DEPTH(t.height, t.width));
    launch_jobs(s, "gt_pipelined_gemm_kernel", jobs, t.block_bits, shared_bytes(t, stages));
}

static tiling gradient_tiling(const gt_scheduler *s, const gt_matmul *mm) {
    const tiling t = {mm->m > GT_WARP_TILE ? LARGEST_SIDE : GT_WARP_TILE,
                      mm->n > GT_WARP_TILE ? LARGEST_SIDE : GT_WARP_TILE, 0};
    return shared_bytes(t, GT_GEMM_STAGES) <= gt_shared_room(s) ? t : (tiling){GT_WARP_TILE, GT_WARP_TILE, 0};
}

static int64_t count_stages(const gt_scheduler *s, const gt_task *call, tiling t) {
    return gt_pieces(gt_matmul_of(s, call).depth, GT_STAGE_DEPTH(t.height, t.width));
}

/* A part is some whole calls of one depth, or a piece of one call. */
static gemm_jobs cut_into_parts(gt_scheduler *s, const gt_calls *calls, int64_t stages_a_job) {
    const gt_matmul first = gt_matmul_of(s, calls->at[0]);
    const tiling t = gradient_tiling(s, &first);
    gt_ints starts = {0};
    for (int32_t i = 0; i < calls->count; i++) {
        const gt_matmul mm = gt_matmul_of(s, calls->at[i]);
        GT_PUSH(s->arena, starts, mm.a.first);
        GT_PUSH(s->arena, starts, mm.b.first);
    }
    const int32_t listed = gt_list(s, starts.at, starts.count);
    gemm_jobs parts = {0};
    for (int32_t i = 0, end; i < calls->count; i = end) {
        const gt_matmul mm = gt_matmul_of(s, calls->at[i]);
        const int64_t stages = count_stages(s, calls->at[i], t);
        for (end = i + 1; end < calls->count && (end + 1 - i) * stages <= stages_a_job &&
                          calls->at[end]->gemm.positions == calls->at[i]->gemm.positions;)
            end++;
        const int32_t length = gt_pieces(stages, GT_MAX((stages + stages_a_job / 2) / stages_a_job, 1)) *
                               GT_STAGE_DEPTH(t.height, t.width);
        for (int64_t begin = 0; begin < mm.depth; begin += length)
            GT_PUSH(s->arena, parts,
                    (gt_gemm_job){mm, 0, 0, t.height, t.width, listed + 2 * i, listed + 2 * end, (int)begin,
                                  (int)GT_MIN(begin + length, mm.depth), -1});
    }
    gt_arena_drop(s->arena, starts.at);
    return parts;
}

void gt_launch_pipelined_gradients(gt_scheduler *s, const gt_weight_gradients *all, gt_adding_jobs *adding) {
    int64_t stages = 0;
    for (const gt_calls *calls = all->at; calls < all->at + all->count; calls++)
        for (int32_t i = 0; calls->at[0]->gemm.in >= 0 && i < calls->count; i++) {
            const gt_matmul mm = gt_matmul_of(s, calls->at[i]);
            const tiling t = gradient_tiling(s, &mm);
            stages += count_stages(s, calls->at[i], t) * gt_pieces(mm.m, t.height) * gt_pieces(mm.n, t.width);
        }
    if (stages == 0)
        return;
    const int64_t stages_a_job =
        GT_MAX(gt_pieces(stages, (int64_t)JOBS_A_PROCESSOR * s->limits->processors * 7 / 8), SHORTEST_JOB);
    gemm_jobs jobs = {0};
    int32_t bytes = 0;
    for (const gt_calls *calls = all->at; calls < all->at + all->count; calls++) {
        if (calls->at[0]->gemm.in < 0)
            continue;
        const gemm_jobs parts = cut_into_parts(s, calls, stages_a_job);
        const gt_matmul mm = gt_matmul_of(s, calls->at[0]);
        const gt_adding_job partials = parts.count > 1 ? gt_reserve_partials(s, &mm, parts.count, adding)
                                                       : (gt_adding_job){.partial = -1};
        for (int32_t i = 0; i < parts.count; i++) {
            parts.at[i].partial = partials.partial + i * partials.pitch;
            add_tiles(s, &jobs, parts.at[i]);
        }
        bytes = GT_MAX(bytes, shared_bytes(gradient_tiling(s, &mm), GT_GEMM_STAGES));
        gt_arena_drop(s->arena, parts.at);
    }
    launch_jobs(s, "gt_pipelined_gradient_kernel", jobs, 0, bytes);
}
