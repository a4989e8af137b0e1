/* Chooses a round's moves on a GPU, as the host would. Only SET's random numbers come from the host. */
#include "base/sample.h"
#include "base/threads.h"
#include "runtime/growth/device_round.h"
#include "runtime/growth/gradients.h"

#include "kernels/shared/launches.h"

enum { SCANNED = GT_BLOCK * GT_SELECTED_RUN };

typedef struct {
    gt_device_round *round;
    gt_round_header *header;
    int32_t words; /* of the work */
    struct {
        gt_selection *at; /* in the copy of the work's start */
        int32_t count;
    } selections;
    int32_t next; /* the first of those that has not run */
} choosing;

static int32_t take_words(choosing *job, int64_t count) {
    const int32_t first = job->words;
    job->words += (int32_t)(count + count % 2);
    return first;
}

static int32_t count_chunks(const gt_selection *s) {
    return s->wanted > 0 ? (s->count - 1) / s->chunk_length + 1 : 0;
}

/* `joins` puts it in the launches of the one before. */
static void add_selection(choosing *job, bool joins, int32_t values, int32_t count, int32_t wanted,
                          int32_t out) {
    const gt_selection *last = joins ? &job->selections.at[job->selections.count - 1] : NULL;
    const gt_selection s = {values,
                            count,
                            wanted,
                            out,
                            last ? last->first_chunk + count_chunks(last) : 0,
                            .chunk_length = ((count - 1) / (SCANNED * GT_MOST_CHUNKS) + 1) * SCANNED};
    job->selections.at[job->selections.count++] = s;
}

/* The sources of a block of cells. */
static int32_t height_of(const gt_round_layer *layer) {
    return GT_MIN(GT_MOST_CELLS / layer->units, layer->inputs);
}

/* In the order in which they run. */
static void plan_selections(choosing *job) {
    const gt_round_header *h = job->header;
    const gt_round_layer *layers = job->round->layers, *end = layers + h->layer_count;
    for (const gt_round_layer *l = layers; l < end; l++)
        add_selection(job, l > layers, h->values + l->first, l->count, l->moved, h->dropped + l->first_moved);
    for (const gt_round_layer *l = layers; !job->round->round->by_gradient && l < end; l++)
        add_selection(job, l > layers, h->values + l->first, l->count, l->count, h->picks + l->first);
    for (const gt_round_layer *l = layers; job->round->round->by_gradient && l < end; l++)
        for (int32_t first = 0; l->moved > 0 && first < l->inputs; first += height_of(l)) {
            add_selection(job, false, h->values, GT_MIN(l->inputs - first, height_of(l)) * l->units, l->moved,
                          h->picks);
            if (first > 0)
                add_selection(job, false, h->candidates, 2 * l->moved, l->moved, h->picks);
        }
}

static gt_status write_work(choosing *job, gt_error *err) {
    const gt_device_round *r = job->round;
    gt_round_header *h = job->header;
    int32_t values = h->edge_count, blocks = 0, candidates = 0;
    for (const gt_round_layer *l = r->layers; r->round->by_gradient && l < r->layers + h->layer_count; l++) {
        values = GT_MAX(values, height_of(l) * l->units);
        blocks += (l->inputs - 1) / height_of(l) + 1;
        candidates = GT_MAX(candidates, height_of(l) < l->inputs ? 2 * l->moved : 0);
    }
    take_words(job, sizeof *h / sizeof(int));
    h->layers = take_words(job, h->layer_count * (int64_t)(sizeof *r->layers / sizeof(int)));
    h->selections = take_words(job, 2 * (h->layer_count + (int64_t)blocks) *
                                        (int64_t)(sizeof(gt_selection) / sizeof(int)));
    const int32_t written = job->words;
    h->tallies = take_words(job, 2 * (int64_t)h->layer_count * GT_MOST_CHUNKS);
    h->dropped = take_words(job, r->moved);
    h->grown = take_words(job, 2 * (int64_t)r->moved);
    h->sizes = take_words(job, r->moved);
    h->candidates = take_words(job, 3 * (int64_t)candidates);
    h->drawn = take_words(job, 2 * ((int64_t)r->moved + r->units));
    h->picks = take_words(job, h->edge_count);
    h->values = h->merged =
        take_words(job, GT_MAX(values, h->edge_count * (int64_t)(sizeof(gt_listed_edge) / sizeof(int))));
    int32_t *start = GT_TAKE(r->arena, int32_t, written);
    job->selections.at = (gt_selection *)(start + h->selections);
    plan_selections(job);
    memcpy(start, h, sizeof *h);
    memcpy(start + h->layers, r->layers, (size_t)h->layer_count * sizeof *r->layers);
    gt_buffer *work = &r->compiled->edges.work;
    if (work->bytes < gt_bytes_of_words(job->words))
        GT_TRY(gt_buffer_reserve(work, r->compiled->parameters.device, gt_bytes_of_words(job->words), err));
    return gt_buffer_write(work, 0, start, gt_bytes_of_words(written), err);
}

/* Runs the next selections. With no digits, they take all that is not negative. */
static gt_status run_selections(choosing *job, int32_t count, int32_t digits, gt_error *err) {
    gt_edge_task task = {.selection = job->next, .selections = count};
    const gt_selection *last = &job->selections.at[(job->next += count) - 1];
    const int64_t threads = (int64_t)(last->first_chunk + count_chunks(last)) * GT_BLOCK;
    for (; task.digit < digits; task.digit++)
        GT_TRY(gt_launch_in_round(job->round, GT_COUNT_DIGITS_KERNEL, threads, task, NULL, err));
    GT_TRY(gt_launch_in_round(job->round, GT_TALLY_CHUNKS_KERNEL, threads, task, NULL, err));
    return gt_launch_in_round(job->round, GT_LIST_SELECTED_KERNEL, threads, task, NULL, err);
}

static gt_status grow_in_block(choosing *job, gt_edge_task block, gt_error *err) {
    const gt_device_round *r = job->round;
    const gt_round_layer *layer = &r->layers[block.layer];
    const int64_t tiles =
        (int64_t)((block.sources - 1) / GT_EDGE_TILE + 1) * ((layer->units - 1) / GT_EDGE_TILE + 1);
    GT_TRY(gt_launch_in_round(r, GT_EDGE_GRADIENTS_KERNEL, tiles * GT_BLOCK, block,
                              (const gt_buffer *[3]){&r->model->values}, err));
    GT_TRY(gt_launch_in_round(r, GT_STRIKE_OUT_KERNEL, layer->count, block, NULL, err));
    for (int turn = 0; turn < (block.first > 0 ? 2 : 1); turn++) {
        block.selection = job->next;
        GT_TRY(run_selections(job, 1, GT_DIGITS, err));
        GT_TRY(gt_launch_in_round(r, turn == 0 ? GT_PICKED_CELLS_KERNEL : GT_PICKED_CANDIDATES_KERNEL,
                                  layer->moved, block, NULL, err));
    }
    return GT_OK;
}

static gt_status grow_by_gradient(choosing *job, gt_error *err) {
    const gt_device_round *r = job->round;
    GT_TRY(gt_start_factors(r->model, r->compiled, r->training, r->round, err));
    for (gt_edge_task block = {.rows = r->training->batch_size}; block.layer < job->header->layer_count;
         block.layer++) {
        const gt_round_layer *layer = &r->layers[block.layer];
        for (block.first = 0; layer->moved > 0 && block.first < layer->inputs; block.first += block.sources) {
            block.sources = GT_MIN(layer->inputs - block.first, height_of(layer));
            GT_TRY(grow_in_block(job, block, err));
        }
    }
    return gt_await_factors(r->model, err);
}

typedef struct {
    uint64_t key;
    int64_t absent, *out;
    int32_t count;
    gt_status status;
    gt_error error;
} draw;

static gt_status draw_numbers(gt_arena *arena, void *context, gt_error *err) {
    (void)err;
    const draw *d = context;
    memcpy(d->out, gt_sample(arena, d->key, d->absent, d->count), (size_t)d->count * sizeof *d->out);
    return GT_OK;
}

static void draw_for_layers(void *context, int64_t first, int64_t end) {
    for (draw *d = (draw *)context + first; d < (draw *)context + end; d++)
        d->status = d->count > 0 ? gt_with_arena(draw_numbers, d, &d->error) : GT_OK;
}

/* `ranks` is followed by the live units. */
static void rank_live_units(const gt_device_round *r, int32_t *ranks) {
    for (gt_round_layer *l = r->layers; l < r->layers + r->model->dynamic.count; l++)
        for (int32_t unit = 0; unit < l->units; unit++) {
            ranks[l->first_unit + unit] = l->live_units;
            if (r->compiled->edges.reach[l->first_unit + unit] & GT_REACHES_OUTPUT)
                ranks[r->units + l->first_unit + l->live_units++] = unit;
        }
}

/* `drawn` has room for the numbers, and then the ranks. */
static gt_status grow_at_random(choosing *job, int64_t *drawn, bool *has_chosen, gt_error *err) {
    enum { WORK_A_NUMBER = 64 };
    const gt_device_round *r = job->round;
    const gt_round_header *h = job->header;
    const gt_buffer *work = &r->compiled->edges.work;
    const gt_edge_task task = {.first = r->units, .selection = job->next};
    gt_selection *taken = &job->selections.at[job->next];
    GT_TRY(gt_launch_in_round(r, GT_TAKEN_EDGES_KERNEL, h->edge_count, task, NULL, err));
    GT_TRY(run_selections(job, h->layer_count, 0, err));
    GT_TRY(gt_buffer_read(work, gt_bytes_of_words(h->selections) + (size_t)task.selection * sizeof *taken,
                          taken, (size_t)h->layer_count * sizeof *taken, err));
    draw *draws = GT_TAKE(r->arena, draw, h->layer_count);
    uint64_t key = r->round->key;
    for (int32_t i = 0; i < h->layer_count; i++) {
        const gt_round_layer *l = &r->layers[i];
        draws[i] = (draw){key += l->moved > 0, (int64_t)l->inputs * l->live_units - taken[i].found,
                          drawn + l->first_moved, .count = l->moved};
        *has_chosen &= draws[i].absent >= l->moved;
    }
    if (!*has_chosen)
        return GT_OK;
    gt_parallel_for(h->layer_count, (int64_t)WORK_A_NUMBER * r->moved, draw_for_layers, draws);
    for (const draw *d = draws; d < draws + h->layer_count; d++)
        if (d->status != GT_OK) {
            *err = d->error;
            return d->status;
        }
    GT_TRY(gt_buffer_write(work, gt_bytes_of_words(h->drawn), drawn,
                           ((size_t)r->moved + (size_t)r->units) * sizeof *drawn, err));
    return gt_launch_in_round(r, GT_DRAWN_EDGES_KERNEL, r->moved, task, NULL, err);
}

gt_status gt_choose_on_device(gt_device_round *r, bool *has_chosen, gt_error *err) {
    choosing job = {r, .header = &r->compiled->edges.header};
    int64_t *drawn = r->round->by_gradient ? NULL : GT_TAKE(r->arena, int64_t, r->moved + r->units);
    if (drawn)
        rank_live_units(r, (int32_t *)(drawn + r->moved));
    *has_chosen = true;
    GT_TRY(write_work(&job, err));
    GT_TRY(gt_launch_in_round(r, GT_WEAKNESS_KERNEL, job.header->edge_count, (gt_edge_task){0},
                              (const gt_buffer *[3]){&r->compiled->parameters}, err));
    GT_TRY(run_selections(&job, job.header->layer_count, GT_DIGITS, err));
    return drawn ? grow_at_random(&job, drawn, has_chosen, err) : grow_by_gradient(&job, err);
}

gt_status gt_read_moves(const gt_device_round *r, const gt_move *moves, gt_error *err) {
    const gt_device_edges *edges = &r->compiled->edges;
    const gt_round_header *h = &edges->header;
    const int32_t count = h->grown + 2 * r->moved - h->dropped;
    int32_t *words = GT_TAKE(r->arena, int32_t, count);
    GT_TRY(gt_buffer_read(&edges->work, gt_bytes_of_words(h->dropped), words, gt_bytes_of_words(count), err));
    for (int32_t i = 0; i < h->layer_count; i++) {
        const size_t first = (size_t)r->layers[i].first_moved, bytes = gt_bytes_of_words(moves[i].count);
        if (bytes == 0)
            continue;
        memcpy(moves[i].dropped, words + first, bytes);
        memcpy(moves[i].grown, words + (h->grown - h->dropped) + 2 * first, 2 * bytes);
    }
    return GT_OK;
}
