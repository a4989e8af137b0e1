/* Cuts a convolution's positions into halos, for kernels/cuda/gemm/halo_convolution.cu. */

#include "backend/gpu/forms/listed_gemms.h"

enum {
    LINE_BYTES = 2 * GT_MMA_SIDE,
    MOST_HALO_BYTES = 84 << 10, /* so that two blocks fit on a processor */
    HALOS_A_PROCESSOR = 2,
    GRADIENT_JOBS_A_PROCESSOR = 4,
    MOST_HELD_WEIGHTS = 40 << 10,
    MOST_GRADIENT_SOURCES = GT_HALO_THREADS / GT_WARP * GT_MMA_SIDE
};

/* Some sources of a GEMM, and for a weight gradient some of its units. */
typedef struct {
    const gt_convolution *convolution;
    int32_t first_source, sources, first_unit, units;
} slice;

typedef struct {
    int32_t listed, count, table_words, lines; /* the last two of the largest */
} halos;

static int32_t padded(int32_t count) {
    return gt_pieces(count, GT_MMA_SIDE) * GT_MMA_SIDE;
}

static int32_t pitch_of(slice part) {
    return padded(part.sources) + padded(part.units);
}

static int32_t bytes_of(halos all) {
    return all.table_words * (int32_t)sizeof(int32_t) + all.lines * LINE_BYTES;
}

/* A launch has room for the longest table and for the most lines, which may be those of different halos. */
static halos with_room_for(halos all, int32_t lines, int32_t shorts) {
    all.table_words = GT_MAX(all.table_words, gt_pieces(lines, 4) * 4 + shorts / 2);
    all.lines = GT_MAX(all.lines, lines + 1);
    return all;
}

bool gt_suits_halos(const gt_scheduler *s, const gt_task *task) {
    const gt_gemm *p = &task->gemm;
    return s->tunes && gt_uses_bf16(s) && p->in < 0 && s->run->rows % 4 == 0 &&
           MOST_HALO_BYTES <= gt_shared_room(s) &&
           bytes_of(with_room_for((halos){0}, p->sources, padded(p->sources))) <= MOST_HALO_BYTES;
}

static int32_t offset_at(const gt_program *program, slice part, int32_t position, int32_t i) {
    const gt_gemm *p = &part.convolution->gemm;
    const int32_t unit = i - padded(part.sources);
    if (i < part.sources)
        return gt_at(program, part.convolution->patches, position * p->sources + part.first_source + i);
    return unit >= 0 && unit < part.units ? p->out + (part.first_unit + unit) * p->positions + position : -1;
}

/* Takes up to `most` positions, as many as surely fit. */
static gt_halo list_halo(gt_scheduler *s, slice part, halos earlier, int32_t first, int32_t most) {
    const int32_t pitch = pitch_of(part);
    gt_ints offsets = {0};
    GT_LIST(uint16_t) places = {0};
    gt_map lines = {0};
    gt_halo halo = {.first_position = first};
    for (; halo.positions < most &&
           (halo.positions == 0 ||
            bytes_of(with_room_for(earlier, offsets.count + pitch, places.count + pitch)) <= MOST_HALO_BYTES);
         halo.positions++)
        for (int32_t i = 0; i < pitch; i++) {
            const int32_t offset = offset_at(s->program, part, first + halo.positions, i);
            int32_t zeros = 0, *line = offset < 0 ? &zeros : gt_map_entry(s->arena, &lines, (uint64_t)offset);
            if (*line < 0) {
                GT_PUSH(s->arena, offsets, offset);
                *line = offsets.count;
            }
            GT_PUSH(s->arena, places, (uint16_t)(2 * *line + (*line >> 2 & 1)));
        }
    halo.lines = offsets.count;
    halo.tables = gt_list(s, offsets.at, offsets.count);
    gt_list(s, places.at, places.count / 2);
    gt_arena_drop(s->arena, offsets.at);
    gt_arena_drop(s->arena, places.at);
    gt_map_drop(s->arena, &lines);
    return halo;
}

static halos list_halos(gt_scheduler *s, slice part, int32_t wanted) {
    const int32_t positions = part.convolution->gemm.positions,
                  most = gt_pieces(positions, GT_MAX(wanted, 1));
    GT_LIST(gt_halo) all = {0};
    halos found = {0};
    for (int32_t first = 0; first < positions;) {
        const gt_halo halo = list_halo(s, part, found, first, GT_MIN(most, positions - first));
        GT_PUSH(s->arena, all, halo);
        found = with_room_for(found, halo.lines, halo.positions * pitch_of(part));
        first += halo.positions;
    }
    found.listed = GT_LIST_RECORDS(s, all);
    found.count = all.count;
    gt_arena_drop(s->arena, all.at);
    return found;
}

static gt_launch *launch_kernel(gt_scheduler *s, const char *name, int32_t blocks, const void *argument,
                                size_t bytes) {
    const int32_t module = GT_MODULE(s, "shared/gemm_tiles.h", "cuda/copies.cu", "cuda/bfloat16.cu",
                                     "cuda/mma.cu", "cuda/gemm/halo_convolution.cu");
    gt_launch *launch = gt_add_launch(s, name, blocks, argument, bytes);
    launch->module = module;
    launch->threads = GT_HALO_THREADS;
    return launch;
}

/* In the order in which a warp's lanes hold them. Gives the first. */
static int32_t round_weights(gt_scheduler *s, const gt_convolution *c) {
    const gt_gemm *p = &c->gemm;
    const int32_t first = s->rounded.count;
    for (int32_t top = 0; top < p->units; top += GT_MMA_SIDE)
        for (int32_t left = 0; left < p->sources; left += GT_MMA_SIDE)
            for (int32_t e = 0; e < GT_MMA_SIDE * GT_MMA_SIDE; e++) {
                const int32_t lane = e / 8, m = top + lane / 4 + e / 2 % 2 * 8,
                              k = left + lane % 4 * 2 + e % 2 + e / 4 % 2 * 8;
                GT_PUSH(s->arena, s->rounded,
                        m >= p->units || k >= p->sources ? -1
                        : p->weights < 0                 ? gt_at(s->program, c->weights, k * p->units + m)
                                         : p->weights + k * p->source_stride + m * p->unit_stride);
            }
    return first;
}

void gt_launch_halo_convolution(gt_scheduler *s, const gt_task *task) {
    const gt_gemm *p = &task->gemm;
    const slice whole = {&task->convolution, .sources = p->sources};
    const int32_t chunks = gt_pieces(s->run->rows, GT_MMA_SIDE),
                  weights = padded(p->units) * padded(p->sources);
    const halos all = list_halos(s, whole, HALOS_A_PROCESSOR * s->limits->processors / chunks);
    const bool holds_weights =
        weights <= MOST_HELD_WEIGHTS && bytes_of(all) + 2 * weights <= gt_shared_room(s);
    const gt_halo_convolution argument = {*p,
                                          all.listed,
                                          pitch_of(whole),
                                          round_weights(s, &task->convolution),
                                          all.table_words,
                                          holds_weights ? weights / 2 : 0};
    gt_launch *launch =
        launch_kernel(s, "gt_halo_convolution_kernel", all.count * chunks, &argument, sizeof argument);
    launch->shared_bytes = bytes_of(all) + argument.held_weights * (int32_t)sizeof(int32_t);
    launch->spread.row_blocks = chunks;
}

void gt_launch_rounding(gt_scheduler *s, int32_t position) {
    if (s->rounded.count == 0)
        return;
    const gt_pack pack = {gt_list(s, s->rounded.at, s->rounded.count), s->rounded.count};
    launch_kernel(s, "gt_round_weights_kernel", gt_pieces(pack.count / 2, GT_BLOCK), &pack, sizeof pack)
        ->threads = GT_BLOCK;
    gt_move_last_launch(s, position);
}

typedef GT_LIST(gt_halo_gradient_job) gradient_jobs;

/* Every slice has the same number of parts, so some may have no work and write zeros. Gives the bytes that a
 * block needs. */
static int32_t add_gradient_jobs(gt_scheduler *s, const gt_task *task, int32_t blocks, gradient_jobs *jobs,
                                 gt_adding_jobs *adding) {
    const gt_gemm *p = &task->gemm;
    const gt_matmul mm = gt_matmul_of(s, task);
    const bool by_source = gt_weights_run_by_source(p);
    const int32_t chunks = gt_pieces(s->run->rows, GT_MMA_SIDE),
                  runs = gt_pieces(p->sources, MOST_GRADIENT_SOURCES),
                  sources = padded(gt_pieces(p->sources, runs)),
                  parts = GT_MAX(blocks / (runs * gt_pieces(p->units, GT_HALO_UNITS)), 1);
    const gt_adding_job partials = gt_reserve_partials(s, &mm, parts, adding);
    int32_t bytes = 0;
    for (int32_t unit = 0; unit < p->units; unit += GT_HALO_UNITS)
        for (int32_t source = 0; source < p->sources; source += sources) {
            const slice part = {&task->convolution, source, GT_MIN(sources, p->sources - source), unit,
                                GT_MIN(GT_HALO_UNITS, p->units - unit)};
            const halos all = list_halos(s, part, gt_pieces(parts, chunks));
            const int64_t pairs = (int64_t)all.count * chunks;
            const int32_t unit_stride = by_source ? mm.n : 1, source_stride = by_source ? 1 : mm.n;
            for (int32_t i = 0; i < parts; i++)
                GT_PUSH(s->arena, *jobs,
                        (gt_halo_gradient_job){
                            all.listed, (int)(pairs * i / parts), (int)(pairs * (i + 1) / parts),
                            all.table_words, part.units, part.sources, partials.partial + i * partials.pitch,
                            unit * unit_stride + source * source_stride, unit_stride, source_stride});
            bytes = GT_MAX(bytes, bytes_of(all));
        }
    return bytes;
}

static int64_t values_read(const gt_gemm *p) {
    return (int64_t)p->positions * (p->units + p->sources / 4);
}

void gt_launch_halo_gradients(gt_scheduler *s, const gt_weight_gradients *all, gt_adding_jobs *adding) {
    int64_t total = 0;
    for (const gt_calls *calls = all->at; calls < all->at + all->count; calls++)
        total += calls->at[0]->gemm.in < 0 ? values_read(&calls->at[0]->gemm) : 0;
    gradient_jobs jobs = {0};
    int32_t bytes = 0;
    for (const gt_calls *calls = all->at; calls < all->at + all->count; calls++)
        if (calls->at[0]->gemm.in < 0) {
            const int64_t blocks = GRADIENT_JOBS_A_PROCESSOR * (int64_t)s->limits->processors *
                                   values_read(&calls->at[0]->gemm) / GT_MAX(total, 1);
            const int32_t own = add_gradient_jobs(
                s, calls->at[0], (int32_t)GT_MIN(blocks, s->limits->processors), &jobs, adding);
            bytes = GT_MAX(bytes, own);
        }
    if (jobs.count == 0)
        return;
    const gt_job_list list = {.jobs = GT_LIST_RECORDS(s, jobs)};
    launch_kernel(s, "gt_halo_gradient_kernel", jobs.count, &list, sizeof list)->shared_bytes = bytes;
    gt_arena_drop(s->arena, jobs.at);
}
